//! The InstallPlan: the objects that OLM is to create, one step for each.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::k8s::{Conditions, Json, Kind, Manifest, Object, ObjectRef, merge, resource, view};

pub type InstallPlan = Object<InstallPlanSpec, InstallPlanStatus>;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct InstallPlanSpec {
    pub approved: bool,
    #[serde(rename = "clusterServiceVersionNames")]
    pub csv_names: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct InstallPlanStatus {
    pub phase: String,
    pub message: String,
    pub start_time: String,
    pub conditions: Conditions,
    #[serde(rename = "plan")]
    pub steps: Vec<StepStatus>,
    pub bundle_lookups: Vec<BundleLookup>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct StepStatus {
    pub status: String,
    /// The name of the CSV that it is for.
    pub resolving: String,
    pub resource: StepResource,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct StepResource {
    group: String,
    version: String,
    pub kind: String,
    pub name: String,
    /// The object as JSON, or a reference to the ConfigMap that holds it.
    manifest: String,
}

/// A bundle that OLM has to unpack before it can make the steps.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct BundleLookup {
    /// The name of its CSV.
    pub identifier: String,
    /// Its image.
    pub path: String,
    pub properties: String,
}

resource!(InstallPlan, Kind::INSTALL_PLAN);

impl InstallPlan {
    pub fn awaits_approval(&self) -> bool {
        self.status.phase == "RequiresApproval" && !self.spec.approved
    }

    pub fn objects(&self) -> impl Iterator<Item = Step> {
        self.status.steps.iter().map(|step| step.resource.object())
    }

    /// Those that it creates for the CSV `name`.
    pub fn objects_for(&self, name: &str) -> impl Iterator<Item = Step> {
        self.resources_for(name).map(StepResource::object)
    }

    /// The same objects, where the plan holds them itself and points at no ConfigMap.
    pub fn manifests_for(&self, name: &str) -> Vec<Value> {
        let inline = |it: &StepResource| {
            let (mut json, step) = (it.json(), it.object());
            // Go leaves these out of a typed object.
            let api_version = format!("{}/{}", it.group, it.version);
            let kind = if step.is(&Kind::SECRET) { "Secret" } else { &it.kind };
            merge(
                &mut json,
                json!({"apiVersion": api_version.trim_start_matches('/'), "kind": kind}),
            );
            json
        };
        self.resources_for(name).map(inline).collect()
    }

    /// A catalog's pull Secrets and a dependency's Subscription are no part of a bundle.
    fn resources_for(&self, name: &str) -> impl Iterator<Item = &StepResource> {
        let resources =
            self.status.steps.iter().filter(move |it| it.resolving == name).map(|it| &it.resource);
        resources.filter(|it| !matches!(&*it.kind, "Secret" | "Subscription"))
    }

    pub fn step_for(&self, object: &Step) -> Option<&StepStatus> {
        let is_it = |it: &StepResource| it.kind == object.kind && it.name == object.name;
        self.status.steps.iter().find(|step| is_it(&step.resource))
    }

    /// The ConfigMap that OLM takes the CSV `name` from.
    pub fn configmap_of(&self, name: &str) -> Option<ObjectRef> {
        let reference: ObjectRef = view(&self.manifest_of(name)).ok()?;
        (reference.kind == Kind::CONFIG_MAP.name).then_some(reference)
    }

    /// What OLM writes into `spec.replaces` of the CSV `name` as it takes that from the ConfigMap.
    pub fn replaced_by(&self, name: &str) -> String {
        self.manifest_of(name).text("replaces").into()
    }

    fn manifest_of(&self, csv: &str) -> Value {
        self.step_for(&Step::new(&Kind::CSV, csv)).map(|it| it.resource.json()).unwrap_or_default()
    }
}

impl StepResource {
    fn object(&self) -> Step {
        let [group, version, kind, name] =
            [&self.group, &self.version, &self.kind, &self.name].map(Clone::clone);
        Step { group, version, kind, name }
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.manifest).unwrap_or_default()
    }
}

/// In a plan, `Secret` means a catalog's pull secret, so OLM calls a bundle's own this.
const BUNDLE_SECRET: &str = "BundleSecret";

/// One object that OLM is to create.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Step {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub name: String,
}

impl Step {
    pub fn new(kind: &Kind, name: &str) -> Self {
        Self::from_parts(&kind.api_version(), &kind.name, name)
    }

    pub fn of(manifest: &Manifest) -> Self {
        Self::new(&manifest.kind, &manifest.name)
    }

    pub fn from_parts(api_version: &str, kind: &str, name: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = if kind == "Secret" { BUNDLE_SECRET } else { kind };
        Self { group: group.into(), version: version.into(), kind: kind.into(), name: name.into() }
    }

    pub fn is(&self, kind: &Kind) -> bool {
        self.kind == kind.name || (self.kind == BUNDLE_SECRET && *kind == Kind::SECRET)
    }

    /// Two versions of a bundle may spell one object's `apiVersion` differently.
    pub fn is_same_object(&self, other: &Self) -> bool {
        self.kind == other.kind && self.name == other.name
    }

    /// The kind, where OLM has a client of its own for it and ignores the manifest's `apiVersion`.
    pub fn built_in_kind(&self) -> Option<Kind> {
        let olm = [Kind::CSV, Kind::SUBSCRIPTION];
        let core = [Kind::CONFIG_MAP, Kind::SECRET, Kind::SERVICE_ACCOUNT, Kind::SERVICE];
        let rbac = [Kind::ROLE, Kind::ROLE_BINDING, Kind::CLUSTER_ROLE, Kind::CLUSTER_ROLE_BINDING];
        olm.into_iter().chain(core).chain(rbac).find(|kind| self.is(kind))
    }
}
