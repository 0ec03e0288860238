//! Installs bundles in two phases: first every check, without any write, and then the writes.
//!
//! 1. `release` packs each bundle, and `snapshot` reads the cluster.
//! 2. `preflight` checks the bundles against the snapshot, and makes a `task` for each.
//! 3. `dry_run` sends each object to the API server, and `object_checks` judges the answers.
//! 4. `actions` orders the writes, and `executor` carries them out.
//!
//! Only `snapshot`, `dry_run`, `removed_objects`, `preview`, `server_findings`, `named_plan`,
//! `plan_limit`, `executor`, `run` and `workarounds` talk to the cluster.

mod actions;
mod apis;
mod conflicts;
mod crd;
mod desired;
mod dry_run;
mod executor;
mod group;
mod named_plan;
mod object_checks;
mod olm_version;
mod options;
mod packages;
mod plan_limit;
mod plan_steps;
mod preflight;
mod preview;
mod properties;
mod pull_secrets;
mod rejections;
mod release;
mod removed_objects;
mod run;
mod server_findings;
mod sharing;
mod snapshot;
mod task;
mod transition;
mod workarounds;

pub use self::named_plan::{find_named_plan, sources_of_plan};
pub use self::options::InstallOptions;
pub use self::run::Installer;
pub use self::server_findings::server_findings;
