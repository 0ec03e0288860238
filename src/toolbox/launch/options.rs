//! What the user chose for the Jobs.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use crate::pack::PackOptions;

/// How the bundle's files get into the pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullMethod {
    /// Our container pulls them from the registry.
    Registry,
    /// The node pulls the image and mounts it in our container.
    ImageVolume,
    /// The node pulls the image, and an init container copies the files out of it.
    InitContainer,
}

#[derive(Clone, Debug)]
pub struct JobOptions {
    pub unpacker_image: String,
    pub method: PullMethod,
    pub pack: PackOptions,
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<Value>,
    pub priority_class: Option<String>,
    pub timeout: Duration,
    pub ttl: Duration,
}
