//! The types of Secret that the kubelet pulls with.

use k8s_openapi::api::core::v1::Secret;

use crate::cluster::PullSecret;

pub const DOCKER_CONFIG_TYPE: &str = "kubernetes.io/dockerconfigjson";
const DOCKERCFG_TYPE: &str = "kubernetes.io/dockercfg";

impl PullSecret {
    /// The Secret, if the kubelet would pull with it.
    pub fn usable_by_kubelet(&self) -> Option<&Secret> {
        let secret = self.found.as_ref()?;
        let types = [DOCKER_CONFIG_TYPE, DOCKERCFG_TYPE];
        types.contains(&secret.type_.as_deref()?).then_some(secret)
    }
}
