//! Each object that an install brings about, and what the cluster has to say of it. No I/O.

use serde_json::{Value, json};

use super::release::{Release, Shipped};
use crate::cluster::Rejection;
use crate::error::Result;
use crate::k8s::{Json, Kind, Manifest, merge};
use crate::olm::{Csv, Step};
use crate::toolbox::olm::generated;
use crate::toolbox::operator::live::Live;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// With its file.
    Shipped(String),
    /// OLM makes it from the CSV, under this name.
    Generated,
    /// It only stands for what OLM or a Deployment will make, such as a pod.
    Sample,
    /// We write it ourselves.
    Own,
}

#[derive(Debug)]
pub struct Wanted {
    pub manifest: Manifest,
    pub origin: Origin,
    /// What has its name now, and the whole of that.
    pub found: Option<(Live, Value)>,
    /// The outcome of its dry run, if it had one.
    pub verdict: Option<Result<Value, Rejection>>,
    /// For a CRD that exists: its resources, in each version that it serves now.
    pub resources: Vec<(String, Vec<Value>)>,
    /// Why some of those could not be listed.
    pub list_error: Option<String>,
}

impl Wanted {
    pub fn new(manifest: Manifest, origin: Origin) -> Self {
        Self {
            manifest,
            origin,
            found: None,
            verdict: None,
            resources: Vec::new(),
            list_error: None,
        }
    }

    pub fn step(&self) -> Step {
        Step::of(&self.manifest)
    }

    /// An object whose kind is not `served` yet has none. `all` are the releases of this run.
    pub fn all_of(release: &Release, served: &[Kind], all: &[Release]) -> Result<Vec<Self>> {
        let brings = |class: &str| all.iter().any(|it| it.has(&Kind::PRIORITY_CLASS, class));
        Self::of_bundle(&release.csv, &release.shipped, &release.namespace, served, &brings)
    }

    /// `brings` tells whether the install creates a PriorityClass of this name.
    pub fn of_bundle(
        csv: &Csv,
        shipped: &[Shipped],
        namespace: &str,
        served: &[Kind],
        brings: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<Self>> {
        let mut objects =
            Vec::from_iter(shipped.iter().filter_map(|it| Self::of_shipped(it, served, namespace)));
        let json =
            shipped.iter().find(|it| it.step.is(&Kind::CSV)).map_or(&Value::Null, |it| &it.json);
        let deployments = generated::deployments(csv, json, namespace, generated::secret_name);
        let pods = deployments.iter().zip(&csv.strategy().deployments).map(|(it, described)| {
            let class = described.priority_class();
            pod_of(it, brings(class), namespace)
        });
        let samples: Vec<_> = generated::webhooks(csv, namespace).into_iter().chain(pods).collect();
        for manifest in generated::permissions(csv, namespace)?.into_iter().chain(deployments) {
            // OLM takes the bundle's own ServiceAccount for both steps.
            if objects.iter().all(|it| it.step() != Step::of(&manifest)) {
                objects.push(Self::new(manifest, Origin::Generated));
            }
        }
        objects.extend(samples.into_iter().map(|it| Self::new(it, Origin::Sample)));
        Ok(objects)
    }

    fn of_shipped(
        Shipped { step, file, json }: &Shipped,
        served: &[Kind],
        namespace: &str,
    ) -> Option<Self> {
        let is_it =
            |it: &&Kind| step.is(it) && it.group == step.group && it.version == step.version;
        let kind = step
            .built_in_kind()
            .or_else(|| served.iter().chain([&Kind::CRD]).find(is_it).cloned())?;
        let mut json = json.clone();
        json.as_object_mut()?.remove("status");
        // OLM sets the namespace, and the owners' UIDs.
        let metadata = json!({"namespace": null, "ownerReferences": null, "uid": null});
        merge(&mut json, json!({"apiVersion": kind.api_version(), "metadata": metadata}));
        let manifest = Manifest { kind, name: step.name.clone(), json }.within(namespace);
        Some(Self::new(manifest, Origin::Shipped(file.clone())))
    }
}

/// Admission would turn a pod away for the ServiceAccount or PriorityClass that is still to come.
fn pod_of(deployment: &Manifest, brings_its_class: bool, namespace: &str) -> Manifest {
    let mut pod = deployment.json.at("spec/template").clone();
    let name = format!("{}-dry-run", deployment.name);
    let spec = json!({"serviceAccountName": null, "serviceAccount": null});
    merge(&mut pod, json!({"metadata": {"name": name, "ownerReferences": null}, "spec": spec}));
    if brings_its_class {
        merge(&mut pod, json!({"spec": {"priorityClassName": null}}));
    }
    Manifest::bare(Kind::POD, namespace, &deployment.name, pod)
}
