//! One bundle that is packed for a namespace, with the InstallPlan that installs it. No I/O.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::apis::BundleApis;
use super::crd::{Crd, CrdNames};
use super::properties;
use crate::bundle::{Bundle, Entry};
use crate::error::Result;
use crate::k8s::{Json, Kind, ObjectExt, view};
use crate::names;
use crate::oci::signature::Verification;
use crate::olm::{ApiKind, Csv, InstallPlan, InstallPlanSpec, Property, Step};
use crate::pack::{self, ConfigMapExt, PackOptions, Packed};
use crate::toolbox::manifest::Manifest;
use crate::toolbox::operator::inventory::Inventory;
use crate::toolbox::operator::steps::{step_for, steps};
use crate::toolbox::operator::{fingerprint, labels};

/// OLM itself records whose these objects are, so they need no annotation of ours. It gives RBAC
/// objects and ServiceAccounts no owner. It gives other cluster-scoped objects only labels, which the
/// plan of a second user overwrites.
const KINDS_TRACKED_BY_OLM: [&str; 10] = [
    "ClusterServiceVersion",
    "CustomResourceDefinition",
    "BundleSecret",
    "ConfigMap",
    "NetworkPolicy",
    "PodDisruptionBudget",
    "PrometheusRule",
    "Service",
    "ServiceMonitor",
    "VerticalPodAutoscaler",
];

#[derive(Debug)]
pub struct Release {
    pub package: String,
    pub namespace: String,
    /// The bundle without our annotations.
    pub bundle: Bundle,
    pub csv: Csv,
    pub fingerprint: String,
    /// The bundle with our annotations, as it is stored.
    pub packed: Packed,
    pub verified: Option<Verification>,
    pub steps: Vec<Step>,
    pub shipped: Vec<ShippedObject>,
    /// The API group and the names of each CRD.
    pub crd_names: Vec<(String, CrdNames)>,
    /// The CRDs that have a conversion webhook, either in the CSV or in the CRD itself.
    pub converting_crds: Vec<String>,
    /// The properties and dependencies that the bundle declares.
    pub declared: Vec<Property>,
    pub apis: BundleApis,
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
    pub fn new(bundle: Bundle, namespace: String, options: PackOptions) -> Result<Self> {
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
        for entry in &mut marked.entries {
            // An object that cannot be marked is kept, and named, when the operator is removed.
            if let Err(error) = add_mark(entry, &mark) {
                tracing::debug!("{}", error.message);
            }
        }

        Ok(Self {
            fingerprint: fingerprint::of_objects(
                &package,
                shipped.iter().map(|object| &object.json),
            ),
            packed: marked.pack(options)?,
            steps: steps(&bundle, &namespace)?,
            apis: BundleApis::of(&bundle, &crds, &declared),
            crd_names: crds.into_iter().map(|crd| (crd.spec.group, crd.spec.names)).collect(),
            verified: marked.origin.verified,
            csv: marked.csv,
            bundle,
            package,
            namespace,
            shipped,
            converting_crds,
            declared,
        })
    }

    /// The name of the plan, and of its first ConfigMap.
    pub fn name(&self) -> String {
        names::generated(self.csv.name(), &self.fingerprint)
    }

    /// The ConfigMaps that hold the bundle.
    pub fn configmaps(&self) -> Vec<Step> {
        let name = self.name();
        let indexes = 0..self.packed.parts.len();
        indexes.map(|index| Step::new(&Kind::CONFIG_MAP, &pack::part_name(&name, index))).collect()
    }

    /// The same ConfigMaps in full, without their owner.
    pub fn configmap_manifests(&self) -> Vec<Manifest> {
        let mut manifests = Vec::new();
        for configmap in self.packed.configmaps(&self.name(), Some(&self.namespace), None) {
            manifests.push(Manifest::of(&configmap));
        }
        manifests
    }

    /// Every object that results from the plan and whose name we know.
    pub fn objects(&self) -> Vec<Step> {
        let mut objects = self.steps.clone();
        for deployment in &self.csv.strategy().deployments {
            objects.push(Step::new(&Kind::DEPLOYMENT, &deployment.name));
        }
        objects
    }

    pub fn objects_and_configmaps(&self) -> Vec<Step> {
        [self.objects(), self.configmaps()].concat()
    }

    /// Whether the plan has a step for this object.
    pub fn creates(&self, kind: &Kind, name: &str) -> bool {
        self.steps.iter().any(|step| step.is(kind) && step.name == name)
    }

    /// Whether `csv` is a version of this operator. A CSV that was applied by hand has no package.
    pub fn is_same_operator(&self, csv: &Csv) -> bool {
        match csv.package() {
            Some(package) => package == self.package,
            None => csv.name() == self.csv.name() || csv.name() == self.csv.replaces(),
        }
    }

    pub fn provisions(&self) -> Vec<Property> {
        properties::provisions(&self.package, &self.csv, &self.apis.provided)
    }

    /// The index of the ConfigMap that holds the step's object. OLM generates the other objects from
    /// the CSV, which is in the first.
    pub fn part_of(&self, step: &Step) -> usize {
        let mut objects = self.bundle.objects();
        let Some((entry, _)) = objects.find(|(_, object)| step_for(object) == *step) else {
            return 0;
        };
        let mut parts = self.packed.parts.iter();
        parts.position(|part| part.keys().contains(entry.key.as_str())).unwrap_or(0)
    }

    /// The plan without its steps. It has no `spec.generation`, because OLM would take a plan with
    /// one for a Subscription's.
    pub fn plan(&self) -> InstallPlan {
        let mut plan = InstallPlan {
            metadata: labels::our_metadata(Some(&self.namespace), &self.name()),
            spec: InstallPlanSpec {
                approval: "Automatic".into(),
                approved: true,
                csv_names: vec![self.csv.name().into()],
            },
            ..InstallPlan::default()
        };
        let annotations = plan.annotations_mut();
        annotations.insert(labels::PACKAGE.into(), self.package.clone());
        annotations.insert(labels::FINGERPRINT.into(), self.fingerprint.clone());
        annotations.insert(labels::MARKS_OBJECTS.into(), "true".into());
        plan
    }
}

/// Adds the annotation [`labels::INSTALL`] to a manifest that needs it.
fn add_mark(entry: &mut Entry, mark: &str) -> Result<()> {
    let Some(object) = &entry.object else { return Ok(()) };
    if KINDS_TRACKED_BY_OLM.contains(&step_for(object).kind.as_str()) {
        return Ok(());
    }
    let has_annotations = entry.value()?.members("metadata/annotations").next().is_some();
    if has_annotations {
        entry.set(&["metadata", "annotations"], labels::INSTALL, mark.into())
    } else {
        entry.set(&["metadata"], "annotations", json!({labels::INSTALL: mark}))
    }
}
