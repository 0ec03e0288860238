//! What the steps of an InstallPlan say.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::k8s::Kind;
use crate::olm::{InstallPlan, PlanStep, Step, StepResource};
use crate::toolbox::json::merge;
use crate::toolbox::manifest::Manifest;

/// What a step holds in place of a manifest when the object is in a bundle's ConfigMap.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BundleReference {
    pub catalog_source_name: String,
    pub catalog_source_namespace: String,
    /// Always `ConfigMap`.
    pub kind: String,
    pub name: String,
    pub namespace: String,
    /// JSON that OLM puts into the CSV's annotation of properties.
    pub properties: String,
    /// OLM writes this into the CSV's `spec.replaces`, whatever the bundle says.
    pub replaces: String,
}

impl InstallPlan {
    pub fn awaits_approval(&self) -> bool {
        self.status.phase == "RequiresApproval" && !self.spec.approved
    }

    pub fn is_installing(&self) -> bool {
        self.status.phase == "Installing"
    }

    /// The name of a Subscription that owns the plan.
    pub fn subscription(&self) -> Option<&str> {
        let mut owners = self.metadata.owner_references.iter().flatten();
        Some(&owners.find(|owner| owner.kind == Kind::SUBSCRIPTION.name)?.name)
    }

    /// The CSVs that have a step. The spec may name others.
    pub fn planned_csvs(&self) -> impl Iterator<Item = &str> {
        let resources = self.status.steps.iter().map(|step| &step.resource);
        resources.filter(|resource| resource.kind == Kind::CSV.name).map(|csv| csv.name.as_str())
    }

    /// OLM executes the steps in order, so this is the one that it has failed at, if any.
    pub fn first_unfinished_step(&self) -> Option<Step> {
        let mut steps = self.status.steps.iter();
        let step = steps.find(|step| !step.is_done() && step.status != "WaitingForApi")?;
        Some(step.resource.object())
    }

    /// Every object that the plan creates.
    pub fn objects(&self) -> impl Iterator<Item = Step> {
        self.status.steps.iter().map(|step| step.resource.object())
    }

    /// The objects that the plan creates for the bundle of the CSV `csv`.
    pub fn objects_for(&self, csv: &str) -> impl Iterator<Item = Step> {
        self.resources_for(csv).map(StepResource::object)
    }

    /// The manifests of the same objects, for a plan that holds them itself and has no ConfigMap.
    pub fn manifests_for(&self, csv: &str) -> Vec<Value> {
        self.resources_for(csv).map(StepResource::inline_manifest).collect()
    }

    fn resources_for(&self, csv: &str) -> impl Iterator<Item = &StepResource> {
        let steps = self.status.steps.iter().filter(move |step| step.resolving == csv);
        // A catalog's pull Secrets and a dependency's Subscription are not part of a bundle.
        let resources = steps.map(|step| &step.resource);
        resources.filter(|resource| !matches!(resource.kind.as_str(), "Secret" | "Subscription"))
    }

    pub fn step_for(&self, object: &Step) -> Option<&PlanStep> {
        let mut steps = self.status.steps.iter();
        steps.find(|step| step.resource.kind == object.kind && step.resource.name == object.name)
    }

    /// The names of the ConfigMaps that the steps point at.
    pub fn configmaps(&self) -> BTreeSet<String> {
        let references =
            self.status.steps.iter().filter_map(|step| step.resource.bundle_reference());
        references.map(|reference| reference.name).collect()
    }

    /// Where OLM reads the CSV `csv` from, unless the plan holds the manifest itself.
    pub fn bundle_reference(&self, csv: &str) -> Option<BundleReference> {
        self.step_for(&Step::new(&Kind::CSV, csv))?.resource.bundle_reference()
    }
}

impl PlanStep {
    /// Whether OLM has nothing more to do for the step.
    pub fn is_done(&self) -> bool {
        matches!(self.status.as_str(), "Created" | "Present")
    }
}

impl StepResource {
    /// Returns `None` if the step holds the manifest itself.
    pub fn bundle_reference(&self) -> Option<BundleReference> {
        let reference: BundleReference = serde_json::from_str(&self.manifest).ok()?;
        (reference.kind == Kind::CONFIG_MAP.name).then_some(reference)
    }

    fn object(&self) -> Step {
        Step {
            group: self.group.clone(),
            version: self.version.clone(),
            kind: self.kind.clone(),
            name: self.name.clone(),
        }
    }

    fn inline_manifest(&self) -> Value {
        let mut manifest = serde_json::from_str(&self.manifest).unwrap_or(Value::Null);
        // Go leaves the `apiVersion` and the `kind` out when it writes a typed object.
        let api_version = kube::core::GroupVersion::gv(&self.group, &self.version).api_version();
        let kind = if self.object().is(&Kind::SECRET) { "Secret" } else { &self.kind };
        merge(&mut manifest, json!({"apiVersion": api_version, "kind": kind}));
        manifest
    }
}

/// Displays as `kind/name`.
impl Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is(&Kind::SECRET) { "Secret" } else { &self.kind };
        write!(f, "{}/{}", kind.to_lowercase(), self.name)
    }
}

impl Step {
    pub fn new(kind: &Kind, name: &str) -> Self {
        Self::from_parts(&kind.api_version(), &kind.name, name)
    }

    pub fn of(manifest: &Manifest) -> Self {
        Self::new(&manifest.kind, &manifest.name)
    }

    /// Ignores the `apiVersion`, which two versions of a bundle may spell differently.
    pub fn is_same_object(&self, other: &Self) -> bool {
        self.kind == other.kind && self.name == other.name
    }

    pub fn is_among(&self, others: &[Self]) -> bool {
        others.iter().any(|other| self.is_same_object(other))
    }
}
