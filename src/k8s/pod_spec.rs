//! Questions about a pod's spec that take more than one field to answer.

use k8s_openapi::api::core::v1::{Container, PodSpec};

pub trait PodSpecExt {
    /// The name of the ServiceAccount that the pod runs as.
    fn effective_service_account(&self) -> &str;

    /// The init containers, followed by the main containers.
    fn all_containers(&self) -> impl Iterator<Item = &Container>;
}

impl PodSpecExt for PodSpec {
    fn effective_service_account(&self) -> &str {
        // `serviceAccount` is the deprecated name of the field, which Kubernetes still honours.
        for field in [&self.service_account_name, &self.service_account] {
            if let Some(name) = field
                && !name.is_empty()
            {
                return name;
            }
        }
        "default"
    }

    fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().flatten().chain(&self.containers)
    }
}
