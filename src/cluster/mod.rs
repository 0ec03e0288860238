//! Talks to the API server, with every refusal explained. Knows nothing of bundles.

mod api;
mod auth;
mod client;
mod collection;
mod connect;
mod discovery;
mod dry_run;
mod kubeconfig;
mod pull_secret;
mod quota;
mod refusal;
mod secret_refusal;
#[cfg(test)]
mod tests;
mod transport;
mod trouble;
mod validation;
mod watch;

pub use self::api::Api;
pub use self::client::Cluster;
pub use self::connect::{ClusterOptions, Connection};
pub use self::discovery::Discovery;
pub use self::dry_run::{Cause, Rejection};
pub use self::pull_secret::{DOCKER_CONFIG, PullSecret};
pub use self::quota::Quotas;
pub use self::refusal::missing_namespace;
pub use self::trouble::{Trouble, TroubleKind, pull_cause};
