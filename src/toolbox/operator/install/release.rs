//! One bundle that is packed for a namespace, with the InstallPlan that installs it. No I/O.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::apis::BundleApis;
use super::crd::{Crd, CrdNames};
use super::options::InstallOptions;
use super::{properties, pull_secrets, remembered, untouched};
use crate::bundle::{Bundle, CSV_KIND, Entry};
use crate::cluster::PullSecret;
use crate::error::{ErrorKind, Result};
use crate::k8s::{ExtraMetadata, Json, Kind, ObjectExt, view};
use crate::names;
use crate::oci::signature::Verification;
use crate::olm::{ApiKind, Csv, InstallPlan, InstallPlanSpec, Property, Step};
use crate::pack::{self, ConfigMapExt, Packed};
use crate::store::target::Target;
use crate::toolbox::manifest::Manifest;
use crate::toolbox::operator::inventory::{Digests, Inventory};
use crate::toolbox::operator::steps::{deployments_of, step_for, steps};
use crate::toolbox::operator::{fingerprint, labels};
use crate::toolbox::settings::Settings;

#[derive(Debug)]
pub struct Release {
    pub package: String,
    pub namespace: String,
    /// The bundle with the settings and the pull Secrets, and without our annotations.
    pub bundle: Bundle,
    pub csv: Csv,
    pub fingerprint: String,
    pub settings: Settings,
    pub storage: Storage,
    /// The objects that differ from the stored ones, so that their steps must hold them.
    pub inline: BTreeMap<Step, Value>,
    /// The objects that need our annotation, and that OLM will create without it.
    pub unmarked: Vec<Step>,
    /// The name of the user's plan, if the steps go there.
    named_plan: Option<String>,
    pub verified: Option<Verification>,
    pub steps: Vec<Step>,
    pub shipped: Vec<ShippedObject>,
    /// Those of the shipped objects that a plan may leave as they are.
    pub digests: Digests,
    /// The API group and the names of each CRD.
    pub crd_names: Vec<(String, CrdNames)>,
    /// The CRDs that have a conversion webhook, either in the CSV or in the CRD itself.
    pub converting_crds: Vec<String>,
    /// The properties and dependencies that the bundle declares.
    pub declared: Vec<Property>,
    pub apis: BundleApis,
}

/// The ConfigMaps from which OLM reads the bundle.
#[derive(Debug)]
pub enum Storage {
    /// We write them.
    Packed(Packed),
    /// They exist, and are used where they stand.
    Reused(Vec<ConfigMap>),
}

/// One of the objects in a bundle.
#[derive(Debug)]
pub struct ShippedObject {
    pub step: Step,
    pub file: String,
    pub json: Value,
}

pub fn shipped_objects(bundle: &Bundle) -> Result<Vec<ShippedObject>> {
    let mut objects = Vec::new();
    for (entry, object) in bundle.objects() {
        objects.push(ShippedObject {
            step: step_for(object),
            file: entry.location.file.clone(),
            json: entry.respelled()?,
        });
    }
    Ok(objects)
}

pub fn all_steps(releases: &[Release]) -> Vec<Step> {
    releases.iter().flat_map(|release| release.steps.iter().cloned()).collect()
}

pub fn all_provided_apis(releases: &[Release]) -> Vec<ApiKind> {
    releases.iter().flat_map(|release| release.apis.provided.iter().cloned()).collect()
}

impl Release {
    /// `reused` holds the ConfigMaps of the `original`, if they are to be used where they stand.
    pub fn new(
        original: Bundle,
        reused: Option<Vec<ConfigMap>>,
        settings: Settings,
        secrets: &[PullSecret],
        namespace: String,
        options: &InstallOptions,
    ) -> Result<Self> {
        let mut bundle = original.clone();
        settings.apply_to(&mut bundle)?;
        remembered::record(&mut bundle, &settings)?;
        pull_secrets::add_to_csv(&mut bundle, secrets, &namespace)?;
        let package = bundle.package().to_owned();
        let shipped = shipped_objects(&bundle)?;
        let declared = bundle.properties()?;

        let mut crds: Vec<Crd> = Vec::new();
        for object in &shipped {
            if object.step.is(&Kind::CRD) {
                crds.push(view(&object.json)?);
            }
        }
        let mut converting_crds: Vec<String> = bundle.csv.converted_crds().cloned().collect();
        for crd in &crds {
            if crd.converts_by_webhook() {
                converting_crds.push(crd.name().to_owned());
            }
        }

        let mut marked = bundle.clone();
        let mark = Inventory::empty(&namespace, &package).mark();
        let mut unmarked = Vec::new();
        for entry in &mut marked.entries {
            let Some(step) = entry.object.as_ref().map(step_for) else { continue };
            if !labels::needs_mark(&step.kind) {
                continue;
            }
            if let Err(error) = add_mark(entry, &mark) {
                tracing::debug!("{}", error.message);
                unmarked.push(step);
            } else if options.named_plan.is_some() && entry.minified().is_none() {
                // The mark would have to be in the step, and a step holds only JSON.
                unmarked.push(step);
            }
        }

        let named_plan = options.named_plan.as_ref().map(|plan| plan.name().to_owned());
        let stored = if named_plan.is_some() { &original } else { &marked };
        let storage = match reused {
            Some(parts) => Storage::Reused(parts),
            None => Storage::Packed(stored.pack(options.pack)?),
        };

        Ok(Self {
            fingerprint: fingerprint::of_objects(
                &package,
                shipped.iter().map(|object| &object.json),
            ),
            inline: changed_objects(stored, &marked)?,
            settings,
            unmarked,
            storage,
            named_plan,
            steps: steps(&bundle, &namespace)?,
            apis: BundleApis::of(&bundle, &crds, &declared),
            crd_names: crds.into_iter().map(|crd| (crd.spec.group, crd.spec.names)).collect(),
            verified: marked.origin.verified,
            csv: marked.csv,
            bundle,
            package,
            namespace,
            digests: untouched::digests(&shipped),
            shipped,
            converting_crds,
            declared,
        })
    }

    pub fn plan_name(&self) -> String {
        match &self.named_plan {
            Some(name) => name.clone(),
            None => names::generated(self.csv.name(), &self.fingerprint),
        }
    }

    /// The name of the ConfigMap that holds the part at `index`.
    pub fn configmap_name(&self, index: usize) -> String {
        if let Some(part) = self.reused_parts().get(index) {
            return part.name().into();
        }
        let first = match &self.named_plan {
            Some(plan) => names::generated(
                &format!("{plan}-{}", self.csv.name()),
                &format!("{plan}\n{}", self.fingerprint),
            ),
            None => self.plan_name(),
        };
        pack::part_name(&first, index)
    }

    fn parts(&self) -> &[ConfigMap] {
        match &self.storage {
            Storage::Packed(packed) => &packed.parts,
            Storage::Reused(parts) => parts,
        }
    }

    pub fn reused_parts(&self) -> &[ConfigMap] {
        match &self.storage {
            Storage::Packed(_) => &[],
            Storage::Reused(parts) => parts,
        }
    }

    /// The bundle's ConfigMaps that go with the operator. Those of the user's plan go with that
    /// plan.
    pub fn configmaps(&self) -> Vec<Step> {
        if self.named_plan.is_some() {
            return Vec::new();
        }
        let indexes = 0..self.parts().len();
        indexes.map(|index| Step::new(&Kind::CONFIG_MAP, &self.configmap_name(index))).collect()
    }

    /// The ConfigMaps that we write, without their owner.
    pub fn configmap_manifests(&self, extra: &ExtraMetadata) -> Vec<Manifest> {
        let Storage::Packed(packed) = &self.storage else { return Vec::new() };
        let target = Target {
            name: self.configmap_name(0),
            extra_metadata: extra.clone(),
            ..Target::default()
        };
        target.configmaps(packed, Some(&self.namespace)).iter().map(Manifest::of).collect()
    }

    /// Every object that results from the plan and whose name we know.
    pub fn objects(&self) -> Vec<Step> {
        let mut objects = self.steps.clone();
        objects.extend(deployments_of(&self.csv));
        objects
    }

    pub fn objects_and_configmaps(&self) -> Vec<Step> {
        [self.objects(), self.configmaps()].concat()
    }

    /// Whether the plan has a step for this object.
    pub fn creates(&self, kind: &Kind, name: &str) -> bool {
        self.steps.iter().any(|step| step.is(kind) && step.name == name)
    }

    pub fn provisions(&self) -> Vec<Property> {
        properties::provisions(&self.package, &self.csv, &self.apis.provided)
    }

    /// The index of the ConfigMap that holds the step's object. OLM generates the other objects
    /// from the CSV, which is in the first.
    pub fn part_of(&self, step: &Step) -> usize {
        let mut objects = self.bundle.objects();
        let Some((entry, _)) = objects.find(|(_, object)| step_for(object) == *step) else {
            return 0;
        };
        let mut parts = self.parts().iter();
        parts.position(|part| part.keys().contains(entry.key.as_str())).unwrap_or(0)
    }

    /// Our own plan, without its steps. It has no `spec.generation`, because OLM would take a plan
    /// with one for a Subscription's.
    pub fn plan(&self, extra: &ExtraMetadata) -> InstallPlan {
        let mut plan = InstallPlan {
            metadata: labels::our_metadata(Some(&self.namespace), &self.plan_name(), extra),
            spec: InstallPlanSpec {
                approval: "Automatic".into(),
                approved: true,
                csv_names: vec![self.csv.name().into()],
            },
            ..InstallPlan::default()
        };
        labels::annotate_plan(&mut plan, &self.package, &self.fingerprint);
        if !self.settings.is_empty()
            && let Some(settings) = self.csv.spec.annotations.get(labels::SETTINGS)
        {
            plan.annotations_mut().insert(labels::SETTINGS.into(), settings.clone());
        }
        plan
    }
}

/// The objects of `wanted` that are not the same in `stored`, which has the same entries.
fn changed_objects(stored: &Bundle, wanted: &Bundle) -> Result<BTreeMap<Step, Value>> {
    let mut changed = BTreeMap::new();
    for ((stored_entry, _), (entry, object)) in stored.objects().zip(wanted.objects()) {
        if entry.content == stored_entry.content {
            continue;
        }
        // A step holds only JSON. Any other object gets its mark once it exists.
        if entry.minified().is_some() {
            changed.insert(step_for(object), entry.respelled()?);
        } else if entry.is_of_kind(CSV_KIND) {
            return Err(ErrorKind::Invalid
                .because(format!(
                    "{}: cannot add settings or pull Secrets, since OLM might read this YAML otherwise as JSON",
                    entry.location
                ))
                .help("write them in the CSV itself, or leave out --install-plan"));
        }
    }
    Ok(changed)
}

/// Adds the annotation [`labels::INSTALL`] to a manifest.
fn add_mark(entry: &mut Entry, mark: &str) -> Result<()> {
    let has_annotations = entry.value()?.members("metadata/annotations").next().is_some();
    if has_annotations {
        entry.set(&["metadata", "annotations"], labels::INSTALL, mark.into())
    } else {
        entry.set(&["metadata"], "annotations", json!({labels::INSTALL: mark}))
    }
}
