//! The metadata of an object of any kind that exists on the cluster.

use std::fmt::{self, Display};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{Api, DynamicObject, ListParams, ObjectMeta, PartialObjectMeta};

use crate::cluster::{Cluster, list_all};
use crate::error::Result;
use crate::k8s::Kind;
use crate::k8s::kind::Scope;
use crate::olm::Step;
use crate::text::printable;
use crate::toolbox::cluster::{Discovery, get_if_exists};
use crate::toolbox::olm::labels::{
    INSTALLED_ALONGSIDE, MANAGED, OWNER, OWNER_KIND, OWNER_NAMESPACE,
};

pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";

/// An `Api` for any kind that transfers only the objects' metadata.
pub type MetadataApi = Api<PartialObjectMeta<DynamicObject>>;

/// Displays as `kind/name`. As in Go, the accessors give an empty string for a missing value.
#[derive(Clone, Debug)]
pub struct LiveObject {
    pub kind: Kind,
    pub metadata: ObjectMeta,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CsvName<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

impl LiveObject {
    pub fn of<K: k8s_openapi::Metadata<Ty = ObjectMeta, Scope: Scope>>(object: &K) -> Self {
        Self { kind: Kind::of::<K>(), metadata: object.metadata().clone() }
    }

    pub fn of_each<K>(objects: &[&K]) -> Vec<Self>
    where
        K: k8s_openapi::Metadata<Ty = ObjectMeta, Scope: Scope>,
    {
        objects.iter().copied().map(Self::of).collect()
    }

    /// Reads an object that is cluster-scoped or in the chosen namespace.
    pub async fn get(cluster: &Cluster, kind: Kind, name: &str) -> Result<Option<Self>> {
        let api: MetadataApi = cluster.api_of_kind(&kind, Some(&cluster.namespace));
        let object = get_if_exists(&api, name).await?;
        Ok(object.map(|object| Self { kind, metadata: object.metadata }))
    }

    /// Lists the objects that match a label selector, in `namespace` or else in all namespaces.
    pub async fn list(
        cluster: &Cluster,
        kind: Kind,
        namespace: Option<&str>,
        selector: &str,
    ) -> Result<Vec<Self>> {
        let api: MetadataApi = cluster.api_of_kind(&kind, namespace);
        let mut objects = Vec::new();
        for object in list_all(&api, ListParams::default().labels(selector)).await? {
            objects.push(Self { kind: kind.clone(), metadata: object.metadata });
        }
        Ok(objects)
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> &str {
        let value = self.metadata.labels.as_ref().and_then(|labels| labels.get(key));
        value.map_or("", String::as_str)
    }

    pub fn annotation(&self, key: &str) -> &str {
        let value = self.metadata.annotations.as_ref().and_then(|annotations| annotations.get(key));
        value.map_or("", String::as_str)
    }

    pub fn owners(&self) -> &[OwnerReference] {
        self.metadata.owner_references.as_deref().unwrap_or_default()
    }

    pub fn step(&self) -> Step {
        Step::new(&self.kind, self.name())
    }

    /// Whether the object is in another namespace. A cluster-scoped object is not.
    pub fn is_outside(&self, namespace: &str) -> bool {
        self.kind.namespaced && self.namespace() != namespace
    }

    pub fn is_managed_by_olm(&self) -> bool {
        self.label(MANAGED) == "true"
    }

    pub fn helm_release(&self) -> Option<&str> {
        let release = self.annotation(HELM_RELEASE);
        if release.is_empty() { None } else { Some(release) }
    }

    /// The name of the owner in OLM's labels, if that owner has this kind and namespace.
    pub fn labelled_owner(&self, kind: &Kind, namespace: &str) -> Option<&str> {
        if self.label(OWNER_KIND) == kind.name && self.label(OWNER_NAMESPACE) == namespace {
            Some(self.label(OWNER))
        } else {
            None
        }
    }

    /// The names of the CSVs among the owners. An OperatorCondition is named after its CSV.
    pub fn owning_csvs(&self) -> impl Iterator<Item = &str> {
        self.owners()
            .iter()
            .filter(|owner| {
                owner.kind == Kind::CSV.name || owner.kind == Kind::OPERATOR_CONDITION.name
            })
            .map(|owner| owner.name.as_str())
    }

    /// The CSVs whose plans have written this CRD.
    pub fn installed_alongside(&self) -> Vec<CsvName<'_>> {
        let Some(annotations) = &self.metadata.annotations else { return Vec::new() };
        let mut csvs = Vec::new();
        for (key, value) in annotations {
            if key.starts_with(INSTALLED_ALONGSIDE)
                && let Some((namespace, name)) = value.split_once('/')
            {
                csvs.push(CsvName { namespace, name: without_part_suffix(name) });
            }
        }
        csvs
    }
}

impl Display for LiveObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind.with_name(&printable(self.name())))
    }
}

/// For a CRD in a later part of a split bundle, OLM records `CSV-part-N` in place of the CSV.
pub fn without_part_suffix(name: &str) -> &str {
    match name.rsplit_once("-part-") {
        Some((csv, number)) if number.parse::<u32>().is_ok() => csv,
        _ => name,
    }
}

/// The kind of a step's object, or `None` if the cluster does not serve it.
pub async fn served_kind(discovery: &mut Discovery<'_>, step: &Step) -> Result<Option<Kind>> {
    if step.is(&Kind::CRD) {
        return Ok(Some(Kind::CRD));
    }
    if let Some(kind) = step.built_in_kind() {
        return Ok(Some(kind));
    }
    let served = discovery.kinds(&step.group, &step.version).await?;
    Ok(served.iter().find(|kind| step.is(kind)).cloned())
}
