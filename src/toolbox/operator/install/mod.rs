//! Installs bundles in two phases: first every check, without any write, and then the writes.
//!
//! 1. `release` packs each bundle, and `snapshot` reads the cluster.
//! 2. `preflight` checks the bundles against the snapshot, and makes a `task` for each.
//! 3. `dry_run` sends each object to the API server, and `object_checks` judges the answers.
//! 4. `actions` orders the writes, and `executor` carries them out.
//!
//! `transition` chooses between a first install, an upgrade, and a change `in_place`. A module that
//! does not talk to the cluster says "No I/O".

mod actions;
mod apis;
mod completion;
mod conflicts;
mod crd;
mod desired;
mod dry_run;
mod edits;
mod executor;
mod exposure;
mod group;
mod in_place;
mod installed_state;
mod named_plan;
mod object_checks;
mod olm_version;
mod options;
mod outage;
mod outline;
mod packages;
mod plan_limit;
mod plan_steps;
mod preflight;
mod preview;
mod properties;
mod pull_secrets;
mod rejections;
mod release;
mod remembered;
mod removed_objects;
mod run;
mod server_findings;
mod sharing;
mod snapshot;
mod stale_tokens;
mod takeover;
mod task;
mod transition;
mod untouched;
mod workarounds;

pub use self::named_plan::{find_named_plan, sources_of_plan};
pub use self::options::InstallOptions;
pub use self::run::Installer;
pub use self::server_findings::server_findings;
