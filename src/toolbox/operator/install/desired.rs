//! The objects that an install creates, each with what the cluster says about it. No I/O.

use serde_json::Value;

use super::crd::CrdChange;
use super::release::ShippedObject;
use crate::error::Result;
use crate::k8s::{Json, Kind};
use crate::olm::{Csv, Step};
use crate::toolbox::cluster::{DryRunResult, Rejection};
use crate::toolbox::json::{remove, set};
use crate::toolbox::manifest::Manifest;
use crate::toolbox::olm::generated;
use crate::toolbox::operator::live::LiveObject;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The object is in this file of the bundle.
    Shipped(String),
    /// OLM generates the object from the CSV, under this very name.
    Generated,
    /// The object only resembles one that OLM or a Deployment will create, such as a pod.
    Sample,
    /// We write the object ourselves.
    Ours,
}

#[derive(Debug)]
pub struct DesiredObject {
    pub manifest: Manifest,
    pub origin: Origin,
    /// The object that has the same name on the cluster.
    pub existing: Option<ExistingObject>,
    /// `None` if there was no dry run, because nothing will be written.
    pub dry_run: Option<DryRunResult>,
    /// Whether the dry run tried to update the existing object, and not to create one.
    pub is_update: bool,
    /// Whether the dry run passed only with the user's labels and annotations, which OLM will not
    /// add.
    pub needs_extra_metadata: bool,
    /// Set for a CRD that exists.
    pub crd_change: Option<CrdChange>,
}

#[derive(Debug)]
pub struct ExistingObject {
    pub live: LiveObject,
    pub json: Value,
}

impl DesiredObject {
    pub fn new(manifest: Manifest, origin: Origin) -> Self {
        Self {
            manifest,
            origin,
            existing: None,
            dry_run: None,
            is_update: false,
            needs_extra_metadata: false,
            crd_change: None,
        }
    }

    pub fn step(&self) -> Step {
        Step::of(&self.manifest)
    }

    pub fn is(&self, kind: &Kind) -> bool {
        self.manifest.kind == *kind
    }

    /// We also write a CSV that is changed in place. OLM writes all the rest.
    pub fn is_written_by_us(&self) -> bool {
        self.origin == Origin::Ours || (self.is_update && self.is(&Kind::CSV))
    }

    pub fn rejection(&self) -> Option<&Rejection> {
        self.dry_run.as_ref()?.as_ref().err()
    }

    /// The object with the API server's defaults if the dry run passed, and else the manifest.
    pub fn as_stored(&self) -> &Value {
        match &self.dry_run {
            Some(Ok(stored)) => stored,
            _ => &self.manifest.json,
        }
    }
}

/// A bundle's own objects, and those that OLM generates from its CSV. An object whose kind is not
/// `served` is left out. `planned` holds the steps of all bundles that are installed together.
pub fn objects_of_bundle(
    csv: &Csv,
    shipped: &[ShippedObject],
    namespace: &str,
    served: &[Kind],
    planned: &[Step],
) -> Result<Vec<DesiredObject>> {
    let mut objects = Vec::new();
    for object in shipped {
        if let Some(manifest) = manifest_as_olm_writes_it(object, served, namespace) {
            objects.push(DesiredObject::new(manifest, Origin::Shipped(object.file.clone())));
        }
    }

    let shipped_csv = shipped.iter().find(|object| object.step.is(&Kind::CSV));
    let csv_json = shipped_csv.map_or(&Value::Null, |object| &object.json);
    let deployments = generated::deployments(csv, csv_json, namespace, generated::secret_name);

    let mut samples = generated::webhooks(csv, namespace);
    for (deployment, description) in deployments.iter().zip(&csv.strategy().deployments) {
        let class = Step::new(&Kind::PRIORITY_CLASS, description.priority_class());
        samples.push(sample_pod(deployment, class.is_among(planned), namespace));
    }

    for manifest in generated::permissions(csv, namespace)?.into_iter().chain(deployments) {
        // If the bundle ships a ServiceAccount that OLM would generate, OLM uses the bundle's.
        let step = Step::of(&manifest);
        if objects.iter().all(|object| object.step() != step) {
            objects.push(DesiredObject::new(manifest, Origin::Generated));
        }
    }
    for sample in samples {
        objects.push(DesiredObject::new(sample, Origin::Sample));
    }
    Ok(objects)
}

fn manifest_as_olm_writes_it(
    object: &ShippedObject,
    served: &[Kind],
    namespace: &str,
) -> Option<Manifest> {
    let step = &object.step;
    let is_its_kind =
        |kind: &&Kind| step.is(kind) && kind.group == step.group && kind.version == step.version;
    let kind = match step.built_in_kind() {
        Some(kind) => kind,
        None => served.iter().chain([&Kind::CRD]).find(is_its_kind)?.clone(),
    };

    let mut json = object.json.clone();
    // OLM sets the namespace, and the owners' UIDs.
    for path in ["status", "metadata/namespace", "metadata/ownerReferences", "metadata/uid"] {
        remove(&mut json, path);
    }
    // OLM has no type for the other kinds, and drops all their labels if one is not a string.
    let is_untyped = step.built_in_kind().is_none() && kind != Kind::CRD;
    let is_readable = |(_, label): (_, &Value)| label.is_string() || label.is_null();
    if is_untyped && !json.members("metadata/labels").all(is_readable) {
        remove(&mut json, "metadata/labels");
    }
    set(&mut json, "apiVersion", kind.api_version().into());
    Some(Manifest { kind, name: step.name.clone(), json }.within(namespace))
}

/// Admission would reject a pod whose ServiceAccount or PriorityClass is yet to be created, so the
/// sample leaves those out. It stays JSON, because the template may have fields that `Pod` lacks.
fn sample_pod(deployment: &Manifest, class_is_planned: bool, namespace: &str) -> Manifest {
    let mut pod = deployment.json.at("spec/template").clone();
    set(&mut pod, "metadata/name", format!("{}-dry-run", deployment.name).into());
    for path in ["metadata/ownerReferences", "spec/serviceAccountName", "spec/serviceAccount"] {
        remove(&mut pod, path);
    }
    if class_is_planned {
        remove(&mut pod, "spec/priorityClassName");
    }
    Manifest::new(Kind::POD, namespace, &deployment.name, pod)
}
