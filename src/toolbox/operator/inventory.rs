//! The list of the objects that were installed for a package, which is kept in a ConfigMap.
//!
//! A plan's steps are lost when OLM deletes the plan. An object is listed from before it is created
//! until it is gone, so an interrupted run never loses track of one. Many users may edit a
//! ConfigMap, so the list says only where to look, and never that an object may be deleted.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::ListParams;

use super::labels;
use crate::cluster::{Cluster, list_all};
use crate::error::{ErrorKind, Result};
use crate::k8s::{ExtraMetadata, Kind, ObjectExt};
use crate::names;
use crate::olm::Step;
use crate::toolbox::object_ext::MetadataExt;

const DATA_KEY: &str = "objects.json";
const DIGESTS_KEY: &str = "digests.json";
const HAS_SETTINGS_KEY: &str = "has-settings";

/// For each `kind/name`, a digest of the manifest that was last written to it.
pub type Digests = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inventory {
    pub namespace: String,
    pub package: String,
    pub objects: Vec<Step>,
    /// An object has none while a plan is changing it.
    pub digests: Digests,
    /// The settings themselves are not safe here.
    pub has_settings: bool,
}

impl Inventory {
    pub fn empty(namespace: &str, package: &str) -> Self {
        Self { namespace: namespace.into(), package: package.into(), ..Self::default() }
    }

    /// The inventory is empty for a package that we have not installed.
    pub async fn read(cluster: &Cluster, package: &str) -> Result<Self> {
        let mut inventory = Self::empty(&cluster.namespace, package);
        if let Some(configmap) = cluster.api().get_opt(&inventory.name()).await? {
            inventory = Self { package: package.into(), ..Self::from_configmap(&configmap)? };
        }
        Ok(inventory)
    }

    /// Reads the inventories of all namespaces. A damaged one is skipped, so that another package
    /// cannot block ours.
    pub async fn read_all(cluster: &Cluster) -> Result<Vec<Self>> {
        let params = ListParams::default().labels(labels::INVENTORY);
        let configmaps = list_all(&cluster.api_all(), params).await?;
        Ok(configmaps.iter().filter_map(|configmap| Self::from_configmap(configmap).ok()).collect())
    }

    fn from_configmap(configmap: &ConfigMap) -> Result<Self> {
        let namespace = configmap.namespace_name();
        let value =
            |key| configmap.data.as_ref().and_then(|data| data.get(key)).map(String::as_str);
        let damaged = |error: serde_json::Error| {
            let name = configmap.name();
            ErrorKind::Refused
                .because(format!("configmap/{name} in {namespace} is damaged: {error}"))
                .help("delete it, and install again")
        };
        Ok(Self {
            objects: serde_json::from_str(value(DATA_KEY).unwrap_or("")).map_err(damaged)?,
            digests: serde_json::from_str(value(DIGESTS_KEY).unwrap_or("{}")).map_err(damaged)?,
            has_settings: value(HAS_SETTINGS_KEY).is_some(),
            ..Self::empty(namespace, configmap.annotation(labels::PACKAGE))
        })
    }

    pub fn to_configmap(&self, extra: &ExtraMetadata) -> Result<ConfigMap> {
        let mut data = BTreeMap::from([(DATA_KEY.into(), serde_json::to_string(&self.objects)?)]);
        if !self.digests.is_empty() {
            data.insert(DIGESTS_KEY.into(), serde_json::to_string(&self.digests)?);
        }
        if self.has_settings {
            data.insert(HAS_SETTINGS_KEY.into(), "true".into());
        }
        let mut configmap = ConfigMap {
            metadata: labels::our_metadata(Some(&self.namespace), &self.name(), extra),
            data: Some(data),
            ..ConfigMap::default()
        };
        configmap.labels_mut().insert(labels::INVENTORY.into(), "true".into());
        configmap.annotations_mut().insert(labels::PACKAGE.into(), self.package.clone());
        Ok(configmap)
    }

    /// The name of the ConfigMap.
    pub fn name(&self) -> String {
        names::generated(&format!("installed-{}", self.package), &self.package)
    }

    /// The value of the annotation [`labels::INSTALL`] on this package's objects.
    pub fn mark(&self) -> String {
        format!("{}/{}", self.namespace, self.name())
    }

    pub fn lists(&self, object: &Step) -> bool {
        object.is_among(&self.objects)
    }

    pub fn names_of(&self, kind: &Kind) -> Vec<&str> {
        self.objects.iter().filter(|step| step.is(kind)).map(|step| step.name.as_str()).collect()
    }

    pub fn add(&mut self, object: Step) {
        self.objects.retain(|listed| !listed.is_same_object(&object));
        self.objects.push(object);
        self.objects.sort();
    }

    /// An inventory of the same package that lists `objects`.
    pub fn with_objects(&self, objects: Vec<Step>) -> Self {
        Self { objects, ..Self::empty(&self.namespace, &self.package) }
    }

    pub fn filtered(&self, keep: impl Fn(&Step) -> bool) -> Self {
        self.with_objects(self.objects.iter().filter(|step| keep(step)).cloned().collect())
    }
}
