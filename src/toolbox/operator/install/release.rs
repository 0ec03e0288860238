//! One bundle, packed and with the InstallPlan that has OLM install it. No I/O.

use serde_json::{Value, json};

use super::apis::Apis;
use super::{fingerprint, properties};
use crate::bundle::{Bundle, Entry};
use crate::error::Result;
use crate::k8s::{Crd, Kind, Manifest, Names, ObjectExt, view};
use crate::names;
use crate::oci::signature::Verification;
use crate::olm::{Csv, Property, Step};
use crate::pack::{self, PackOptions, Packed, Part};
use crate::toolbox::operator::inventory::Inventory;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::steps::{step_for, steps};

/// The kinds whose objects need no mark of ours. OLM gives RBAC objects and ServiceAccounts no owner,
/// and other cluster-scoped objects only labels, which a second user's plan overwrites.
const TRACED_BY_OLM: [&str; 10] = [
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
    /// As it was before its objects were marked.
    pub bundle: Bundle,
    pub csv: Csv,
    /// The same wherever the bundle came from, and however it is written and stored.
    pub fingerprint: String,
    /// What the first release would have taken for that.
    pub fingerprint_of_bytes: String,
    pub packed: Packed,
    pub verified: Option<Verification>,
    pub namespace: String,
    pub steps: Vec<Step>,
    pub shipped: Vec<Shipped>,
    /// The API group and the names of each of its CRDs.
    pub crd_names: Vec<(String, Names)>,
    /// The CRDs that it converts, by a webhook of its CSV or by one that the CRD itself names.
    pub converting_crds: Vec<String>,
    pub declared: Vec<Property>,
    pub apis: Apis,
}

/// One of the bundle's objects.
#[derive(Debug)]
pub struct Shipped {
    pub step: Step,
    pub file: String,
    pub json: Value,
}

impl Shipped {
    pub fn all_in(bundle: &Bundle) -> Result<Vec<Self>> {
        let shipped = |(entry, object): (&Entry, _)| {
            Ok(Self {
                step: step_for(object),
                file: entry.location.file.clone(),
                json: entry.respelled()?,
            })
        };
        bundle.objects().map(shipped).collect()
    }
}

impl Release {
    pub fn new(
        mut bundle: Bundle,
        namespace: String,
        options: PackOptions,
        has_pull_secrets: bool,
    ) -> Result<Self> {
        let (package, shipped) = (bundle.package().to_owned(), Shipped::all_in(&bundle)?);
        let crds = shipped.iter().filter(|it| it.step.is(&Kind::CRD)).map(|it| view(&it.json));
        let crds: Vec<Crd> = crds.collect::<Result<_>>()?;
        let fingerprint_of_bytes = fingerprint::of_bytes(&bundle, has_pull_secrets)?;
        let (declared, unmarked) = (bundle.properties()?, bundle.clone());
        let install = Inventory::empty(&namespace, &package).mark();
        for entry in &mut bundle.entries {
            // One that cannot be marked is left and named when the operator goes.
            let _ = mark(entry, &install).inspect_err(|error| tracing::debug!("{}", error.message));
        }
        let mut converting_crds: Vec<_> = bundle.csv.converted_crds().cloned().collect();
        for crd in crds.iter().filter(|crd| crd.converts_by_webhook()) {
            converting_crds.push(crd.name().to_owned());
        }
        Ok(Self {
            fingerprint: fingerprint::of_meaning(&package, shipped.iter().map(|it| &it.json)),
            packed: bundle.pack(PackOptions { split: true, ..options })?,
            steps: steps(&bundle, &namespace)?,
            apis: Apis::of(&bundle, &crds, &declared),
            crd_names: crds.into_iter().map(|it| (it.spec.group, it.spec.names)).collect(),
            verified: bundle.origin.verified,
            csv: bundle.csv,
            bundle: unmarked,
            package,
            fingerprint_of_bytes,
            namespace,
            shipped,
            converting_crds,
            declared,
        })
    }

    /// Of the plan and of its first ConfigMap.
    pub fn name(&self) -> String {
        names::generated(self.csv.name(), &self.fingerprint)
    }

    pub fn configmaps(&self) -> Vec<Step> {
        let names = (0..self.packed.parts.len()).map(|index| pack::part_name(&self.name(), index));
        names.map(|name| Step::new(&Kind::CONFIG_MAP, &name)).collect()
    }

    /// All that the plan brings about and that we can name.
    pub fn objects(&self) -> Vec<Step> {
        let deployments = self.csv.strategy().deployments.iter();
        let deployments = deployments.map(|it| Step::new(&Kind::DEPLOYMENT, &it.name));
        self.steps.iter().cloned().chain(deployments).collect()
    }

    /// Those, and the ConfigMaps.
    pub fn objects_and_parts(&self) -> Vec<Step> {
        [self.objects(), self.configmaps()].concat()
    }

    pub fn has(&self, kind: &Kind, name: &str) -> bool {
        self.steps.iter().any(|step| step.is(kind) && step.name == name)
    }

    /// Whether `csv` is a version of this operator. One that was applied by hand has no package.
    pub fn continues(&self, csv: &Csv) -> bool {
        let is_named = [self.csv.name(), self.csv.replaces()].contains(&csv.name());
        csv.package().map_or(is_named, |package| package == self.package)
    }

    pub fn provisions(&self) -> Vec<Property> {
        properties::provisions(&self.package, &self.csv, &self.apis.provided)
    }

    /// The index of the ConfigMap that holds it. What OLM generates comes from the CSV, in the first.
    pub fn part_of(&self, step: &Step) -> usize {
        let holds = |part: &Part| part.objects.iter().any(|it| step_for(it) == *step);
        self.packed.parts.iter().position(holds).unwrap_or_default()
    }

    /// It has no `spec.generation`: OLM would take a plan with one for a Subscription's.
    pub fn plan(&self) -> Manifest {
        let annotations = json!({
            labels::PACKAGE: self.package,
            labels::FINGERPRINT: self.fingerprint,
            labels::MARKS_OBJECTS: "true",
        });
        let csvs = [self.csv.name()];
        let spec =
            json!({"approval": "Automatic", "approved": true, "clusterServiceVersionNames": csvs});
        let body = json!({"metadata": {"annotations": annotations}, "spec": spec});
        Manifest::new(Kind::INSTALL_PLAN, Some(&self.namespace), &self.name(), body)
    }
}

fn mark(entry: &mut Entry, install: &str) -> Result<()> {
    if entry.object.as_ref().is_none_or(|it| TRACED_BY_OLM.contains(&&*step_for(it).kind)) {
        return Ok(());
    }
    let annotations = entry.value()?.pointer_mut("/metadata/annotations").map(Value::take);
    match annotations.is_some_and(|it| it.as_object().is_some_and(|all| !all.is_empty())) {
        true => entry.set(&["metadata", "annotations"], labels::INSTALL, install.into()),
        false => entry.set(&["metadata"], "annotations", json!({labels::INSTALL: install})),
    }
}
