//! Runs `unpack` as Kubernetes Jobs that an InstallPlan owns, and tells how each ended.
//!
//! `template` builds the objects, `decide` chooses what to do for a bundle, `status` explains a Job
//! and `wait` says when to give up, all without I/O. `launcher` puts them to work for each bundle.

mod decide;
mod follow;
mod launcher;
mod logins;
mod network_policy;
mod options;
mod places;
mod plan;
mod proxies;
mod pull_config;
mod run;
mod signatures;
mod status;
mod tags;
mod template;
mod token;
mod wait;

pub use self::options::{JobOptions, PullMethod};
pub use self::proxies::ProxyFlags;
pub use self::run::{Launch, LaunchOptions};
