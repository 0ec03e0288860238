//! Runs `unpack` as Kubernetes Jobs that an InstallPlan owns, and reports how each one ended.
//!
//! These parts do no I/O: `template` builds the objects, `decide` chooses what to do for a bundle,
//! `status` tells the state of a Job, `causes` explains its failure, `wait` says when to give up,
//! and `report` holds the result. `launcher` uses them for one bundle, and `run` for all of them.

mod causes;
mod decide;
mod docker_config;
mod event;
mod follow;
mod job_ext;
mod launcher;
mod locations;
mod logins;
mod network_policy;
mod options;
mod plan;
mod pod;
mod proxies;
mod pull_config;
mod rbac;
mod remarks;
mod report;
mod run;
mod signatures;
mod status;
mod tags;
mod template;
mod token;
mod wait;

pub use self::options::{JobOptions, LaunchOptions, PullMethod};
pub use self::proxies::ProxyFlags;
pub use self::report::{Report, Summary};
pub use self::run::Launch;
