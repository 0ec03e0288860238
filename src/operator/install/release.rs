//! One bundle, packed and with the InstallPlan that has OLM install it. No I/O.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::apis::Api;
use crate::bundle::{Bundle, parse_version};
use crate::cluster::Kind;
use crate::error::Result;
use crate::json::Fields;
use crate::names;
use crate::operator::steps::{Step, steps};
use crate::operator::{csv, marks};
use crate::pack::{self, Origin, PackOptions, Packed};

/// 64 bits tell one author's builds apart, and keep the pods' annotations short.
const FINGERPRINT_DIGITS: usize = 16;

#[derive(Debug)]
pub struct Release {
    pub package: String,
    pub csv: Value,
    /// The same wherever the bundle came from, and however it is stored.
    pub fingerprint: String,
    /// Of the plan and of its first ConfigMap.
    pub name: String,
    pub packed: Packed,
    namespace: String,
    steps: Vec<Step>,
    provides: Vec<Api>,
}

impl Release {
    pub fn new(
        bundle: Bundle,
        origin: &Origin,
        provides: Vec<Api>,
        namespace: String,
        options: PackOptions,
    ) -> Result<Self> {
        let package = bundle.annotations.package().to_owned();
        let mut hash = Sha256::new_with_prefix(&package);
        for entry in bundle.entries.iter().filter(|entry| entry.object.is_some()) {
            hash.update(Sha256::digest(&entry.content));
        }
        let mut fingerprint = hex::encode(hash.finalize());
        fingerprint.truncate(FINGERPRINT_DIGITS);
        Ok(Self {
            name: names::generated(bundle.csv.name(), &fingerprint),
            packed: pack::pack(&bundle, origin, PackOptions { split: true, ..options })?,
            steps: steps(&bundle, &namespace)?,
            csv: bundle.csv,
            package,
            fingerprint,
            namespace,
            provides,
        })
    }

    pub fn configmap_names(&self) -> impl Iterator<Item = String> {
        (0..self.packed.parts.len()).map(|index| pack::part_name(&self.name, index))
    }

    /// All that the plan brings about and that we can name.
    pub fn objects(&self) -> Vec<Step> {
        let deployments = self.csv.items(csv::DEPLOYMENTS).iter();
        let deployments = deployments.map(|it| Step::new(&Kind::DEPLOYMENT, it.text("/name")));
        self.steps.iter().cloned().chain(deployments).collect()
    }

    /// It has no `spec.generation`: OLM would take a plan with one for a Subscription's.
    pub fn plan(&self) -> Value {
        let annotations =
            json!({marks::PACKAGE: self.package, marks::FINGERPRINT: self.fingerprint});
        let body = json!({
            "metadata": {"annotations": annotations},
            "spec": {
                "approval": "Automatic",
                "approved": true,
                "clusterServiceVersionNames": [self.csv.name()],
            },
        });
        marks::object(&Kind::INSTALL_PLAN, &self.namespace, &self.name, body)
    }

    /// The status that sets OLM to work.
    pub fn plan_status(&self, replaces: &str) -> Value {
        // OLM loads a part once a round, by the first step that names it, even if that is done.
        // On every step, the properties of a bundle with many CRDs would outgrow the plan.
        let mut properties = Some(self.properties());
        let step = |step: &Step| {
            let holds = |part: &pack::Part| part.objects.iter().any(|it| Step::of(it) == *step);
            // What OLM generates comes from the real CSV, in the first part.
            let index = self.packed.parts.iter().position(holds).unwrap_or_default();
            let reference = json!({
                "kind": "ConfigMap",
                "name": pack::part_name(&self.name, index),
                "namespace": self.namespace,
                "catalogSourceName": marks::US,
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
                    "sourceName": marks::US,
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
        let version = parse_version(self.csv.text("/spec/version"));
        let version = version.map_or("0.0.0".into(), |version| version.to_string());
        let package = json!({"packageName": self.package, "version": version});
        let mut properties = vec![
            json!({"type": csv::PACKAGE_PROPERTY, "value": package}),
            json!({"type": csv::FINGERPRINT_PROPERTY, "value": self.fingerprint}),
        ];
        properties.extend(self.provides.iter().map(|Api { group, version, kind, .. }| {
            json!({"type": "olm.gvk", "value": {"group": group, "version": version, "kind": kind}})
        }));
        json!({"properties": properties}).to_string()
    }
}
