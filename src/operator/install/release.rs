//! One bundle, packed and with the InstallPlan that has OLM install it. No I/O.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::apis::Apis;
use crate::bundle::Bundle;
use crate::error::Result;
use crate::k8s::{Kind, Manifest, US};
use crate::names;
use crate::olm::{Api, Csv, Property, Step, parse_version};
use crate::operator::labels;
use crate::operator::steps::{step_for, steps};
use crate::pack::{self, PackOptions, Packed, Part};

/// 64 bits tell one author's builds apart, and keep the pods' annotations short.
const FINGERPRINT_DIGITS: usize = 16;

#[derive(Debug)]
pub struct Release {
    pub package: String,
    pub csv: Csv,
    /// The same wherever the bundle came from, and however it is stored.
    pub fingerprint: String,
    /// Of the plan and of its first ConfigMap.
    pub name: String,
    pub packed: Packed,
    namespace: String,
    steps: Vec<Step>,
    pub apis: Apis,
}

impl Release {
    pub fn new(bundle: Bundle, namespace: String, options: PackOptions) -> Result<Self> {
        let package = bundle.package().to_owned();
        let mut hash = Sha256::new_with_prefix(&package);
        for entry in bundle.entries.iter().filter(|entry| entry.object.is_some()) {
            hash.update(Sha256::digest(&entry.content));
        }
        let mut fingerprint = hex::encode(hash.finalize());
        fingerprint.truncate(FINGERPRINT_DIGITS);
        Ok(Self {
            name: names::generated(bundle.csv.name(), &fingerprint),
            packed: bundle.pack(PackOptions { split: true, ..options })?,
            steps: steps(&bundle, &namespace)?,
            apis: Apis::of(&bundle)?,
            csv: bundle.csv,
            package,
            fingerprint,
            namespace,
        })
    }

    pub fn configmaps(&self) -> Vec<Step> {
        let names = (0..self.packed.parts.len()).map(|index| pack::part_name(&self.name, index));
        names.map(|name| Step::new(&Kind::CONFIG_MAP, &name)).collect()
    }

    /// All that the plan brings about and that we can name.
    pub fn objects(&self) -> Vec<Step> {
        let deployments = self.csv.strategy().deployments.iter();
        let deployments = deployments.map(|it| Step::new(&Kind::DEPLOYMENT, &it.name));
        self.steps.iter().cloned().chain(deployments).collect()
    }

    /// It has no `spec.generation`: OLM would take a plan with one for a Subscription's.
    pub fn plan(&self) -> Manifest {
        let annotations =
            json!({labels::PACKAGE: self.package, labels::FINGERPRINT: self.fingerprint});
        let csvs = [self.csv.name()];
        let spec =
            json!({"approval": "Automatic", "approved": true, "clusterServiceVersionNames": csvs});
        let body = json!({"metadata": {"annotations": annotations}, "spec": spec});
        Manifest::new(Kind::INSTALL_PLAN, Some(&self.namespace), &self.name, body)
    }

    /// The status that sets OLM to work.
    pub fn plan_status(&self, replaces: &str) -> Value {
        // OLM loads a part once a round, by the first step that names it, even if that is done.
        // On every step, the properties of a bundle with many CRDs would outgrow the plan.
        let mut properties = Some(self.properties());
        let step = |step: &Step| {
            let holds = |part: &Part| part.objects.iter().any(|it| step_for(it) == *step);
            // What OLM generates comes from the real CSV, in the first part.
            let index = self.packed.parts.iter().position(holds).unwrap_or_default();
            let reference = json!({
                "kind": "ConfigMap",
                "name": pack::part_name(&self.name, index),
                "namespace": self.namespace,
                "catalogSourceName": US,
                "catalogSourceNamespace": self.namespace,
                "replaces": replaces,
                "properties": properties.take_if(|_| index == 0).unwrap_or_default(),
            });
            json!({
                "resolving": self.packed.parts.get(index).map(|part| &part.csv_name),
                "status": "Unknown",
                "resource": {
                    "group": step.group,
                    "version": step.version,
                    "kind": step.kind,
                    "name": step.name,
                    "sourceName": US,
                    "sourceNamespace": self.namespace,
                    "manifest": reference.to_string(),
                },
            })
        };
        let plan: Vec<_> = self.steps.iter().map(step).collect();
        json!({"phase": "Installing", "catalogSources": [], "plan": plan})
    }

    /// What a catalog would say of the bundle, so that OLM's resolver can count on this operator
    /// when a Subscription in the namespace needs it.
    fn properties(&self) -> String {
        // A CSV's version may be spelled loosely, and a property's may not.
        let version = parse_version(&self.csv.spec.version);
        let version = version.map_or("0.0.0".into(), |version| version.to_string());
        let package = json!({"packageName": self.package, "version": version});
        let mut properties = vec![
            json!({"type": Property::PACKAGE, "value": package}),
            json!({"type": labels::FINGERPRINT_PROPERTY, "value": self.fingerprint}),
        ];
        properties.extend(self.apis.provided.iter().map(|Api { group, version, kind, .. }| {
            json!({"type": Property::GVK, "value": {"group": group, "version": version, "kind": kind}})
        }));
        json!({"properties": properties}).to_string()
    }
}
