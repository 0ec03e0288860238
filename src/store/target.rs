//! Where a bundle is to be written, and how.

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::owner::Owner;
use crate::k8s::ExtraMetadata;
use crate::pack::Packed;

/// The ConfigMap to write, in the cluster's chosen namespace.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub name: String,
    pub owner: Option<OwnerReference>,
    pub extra_metadata: ExtraMetadata,
    /// Whether to replace content that is someone else's.
    pub force: bool,
    /// Whether to fail if the ConfigMap does not exist.
    pub must_exist: bool,
    pub dry_run: bool,
}

impl Target {
    /// The bundle's ConfigMaps, as they are to be created.
    pub fn configmaps(&self, packed: &Packed, namespace: Option<&str>) -> Vec<ConfigMap> {
        let mut configmaps = packed.configmaps(&self.name, namespace, self.owner.as_ref());
        for configmap in &mut configmaps {
            self.extra_metadata.add_to(&mut configmap.metadata);
        }
        configmaps
    }

    /// The owner, if it is an InstallPlan. A user of the library may give any kind.
    pub(super) fn plan(&self) -> Option<Owner> {
        self.owner.as_ref().and_then(Owner::named_by)
    }

    pub(super) fn is_owner(&self, reference: &OwnerReference) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.uid == reference.uid)
    }
}
