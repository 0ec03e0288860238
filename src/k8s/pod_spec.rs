//! Iterates over all the containers of a pod.

use k8s_openapi::api::core::v1::{Container, PodSpec};

pub trait PodSpecExt {
    /// The init containers, followed by the main containers.
    fn all_containers(&self) -> impl Iterator<Item = &Container>;
}

impl PodSpecExt for PodSpec {
    fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().flatten().chain(&self.containers)
    }
}
