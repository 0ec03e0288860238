//! The options of `launch`.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use k8s_openapi::api::core::v1::Toleration;

use super::proxies::ProxyFlags;
use crate::cli::log::LogFormat;
use crate::k8s::ExtraMetadata;
use crate::oci::registry::PullOptions;
use crate::pack::PackOptions;
use crate::source::Source;
use crate::toolbox::subscription_config::SubscriptionConfig;

pub struct LaunchOptions {
    /// If this is empty, the images are those that OLM has listed in the plan.
    pub images: Vec<Source>,
    pub install_plan: String,
    pub install_plan_uid: Option<String>,
    pub namespace: Option<String>,
    pub extra_metadata: ExtraMetadata,
    pub job: JobOptions,
    /// Whether to try an image volume before the method that `job` names.
    pub try_image_volume: bool,
    pub pull: PullOptions,
    pub proxy_flags: ProxyFlags,
    pub parallel: NonZeroUsize,
    /// Whether to wait for the Jobs to end.
    pub wait: bool,
    /// How long to wait for a pod that cannot start.
    pub pending_timeout: Duration,
    /// Whether to run a Job even for a bundle that looks up to date.
    pub refresh: bool,
    pub dry_run: bool,
}

/// The options that go into a Job's spec.
#[derive(Clone, Debug)]
pub struct JobOptions {
    pub unpacker_image: String,
    pub method: PullMethod,
    pub pack: PackOptions,
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<Toleration>,
    pub priority_class: Option<String>,
    pub config: SubscriptionConfig,
    pub log_format: LogFormat,
    pub timeout: Duration,
    pub ttl: Duration,
}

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
