//! Talks to the API server, with every refusal explained. Knows nothing of bundles.
//!
//! [`Cluster`] hands out kube's own `Api`. Beneath it, `policy` retries and explains each request,
//! and `transport` sends the request with credentials that are still good.

mod auth;
mod client;
mod configmap;
mod connect;
mod kubeconfig;
mod list;
mod operation;
mod policy;
mod protobuf;
pub mod pull_secret;
mod quota;
mod refusal;
mod secret_refusal;
#[cfg(test)]
pub mod tests;
mod transport;
mod unreachable;
mod validation;

pub use self::client::Cluster;
pub use self::connect::{ClusterOptions, Connection};
pub use self::list::list_all;
pub use self::pull_secret::PullSecret;
pub use self::quota::Quotas;
pub use self::refusal::missing_namespace;
#[cfg(feature = "toolbox")]
pub use self::refusal::{QUOTA_NOT_READY, reason_of_refusal};
