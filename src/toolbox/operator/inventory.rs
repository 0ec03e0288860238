//! The list of what was installed for a package, kept in a ConfigMap.
//!
//! OLM forgets a plan's steps with the plan. An object is listed before it is made and until it is
//! gone, so an interrupted run never loses track of one. Many may edit a ConfigMap, so the list
//! says only where to look, and never that an object may be deleted.

use serde_json::json;

use super::labels;
use crate::cluster::{Cluster, list_all};
use crate::error::{ErrorKind, Result};
use crate::k8s::{Kind, Manifest, ObjectExt};
use crate::names;
use crate::olm::Step;
use crate::pack::ConfigMapExt;
use k8s_openapi::api::core::v1::ConfigMap;

const KEY: &str = "objects.json";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inventory {
    pub namespace: String,
    pub package: String,
    pub objects: Vec<Step>,
}

impl Inventory {
    pub fn empty(namespace: &str, package: &str) -> Self {
        Self { namespace: namespace.into(), package: package.into(), objects: Vec::new() }
    }

    /// Empty for a package that we have not installed.
    pub async fn read(cluster: &Cluster, package: &str) -> Result<Self> {
        let empty = Self::empty(&cluster.namespace, package);
        let Some(stored) = cluster.api().get_opt(&empty.name()).await? else { return Ok(empty) };
        Ok(Self { objects: Self::parse(&stored)?.objects, ..empty })
    }

    /// Those of every namespace. A damaged one of somebody else's must not stop us.
    pub async fn read_all(cluster: &Cluster) -> Result<Vec<Self>> {
        let all = list_all(
            &cluster.api_all(),
            kube::api::ListParams::default().labels(labels::INVENTORY),
        )
        .await?;
        Ok(all.iter().filter_map(|stored| Self::parse(stored).ok()).collect())
    }

    fn parse(stored: &ConfigMap) -> Result<Self> {
        let namespace = stored.metadata.namespace.clone().unwrap_or_default();
        let json = stored.text_values().get(KEY).map_or("", String::as_str);
        let objects = serde_json::from_str(json).map_err(|error| {
            let what = format!("configmap/{} in {namespace} is damaged: {error}", stored.name());
            ErrorKind::Refused.because(what).help("delete it, and install again")
        })?;
        let package = stored.annotation(labels::PACKAGE).to_owned();
        Ok(Self { namespace, package, objects })
    }

    pub fn name(&self) -> String {
        names::generated(&format!("installed-{}", self.package), &self.package)
    }

    /// The value of [`labels::INSTALL`].
    pub fn mark(&self) -> String {
        format!("{}/{}", self.namespace, self.name())
    }

    pub fn lists(&self, object: &Step) -> bool {
        self.objects.iter().any(|listed| listed.is_same_object(object))
    }

    /// The same install, with only the objects that are `wanted`.
    pub fn filtered(&self, wanted: impl Fn(&Step) -> bool) -> Self {
        let objects = self.objects.iter().filter(|it| wanted(it)).cloned().collect();
        Self { objects, ..self.clone() }
    }

    pub fn add(&mut self, object: Step) {
        self.objects.retain(|listed| !listed.is_same_object(&object));
        self.objects.push(object);
        self.objects.sort();
    }

    pub fn names_of(&self, kind: &Kind) -> Vec<&str> {
        self.objects.iter().filter(|it| it.is(kind)).map(|it| it.name.as_str()).collect()
    }

    pub fn manifest(&self) -> Result<Manifest> {
        let metadata = json!({
            "labels": {labels::INVENTORY: "true"},
            "annotations": {labels::PACKAGE: self.package},
        });
        let body =
            json!({"metadata": metadata, "data": {KEY: serde_json::to_string(&self.objects)?}});
        Ok(Manifest::new(Kind::CONFIG_MAP, Some(&self.namespace), &self.name(), body))
    }
}
