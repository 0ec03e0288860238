//! Installs bundles: first every check, with no write, and then the writes.
//!
//! `snapshot`, `first_release`, `losses` and `preview` read the cluster, `rehearsal` and
//! `server_findings` put each object to the API server in a dry run, and `run` and `workarounds`
//! write. All else is without I/O.

mod actions;
mod apis;
mod conflicts;
mod crds;
mod data_loss;
mod defaults;
mod fingerprint;
mod first_release;
mod group;
mod losses;
mod object_checks;
mod olm_version;
mod options;
mod packages;
mod preflight;
mod preview;
mod properties;
mod pruning;
mod pull_secrets;
mod rehearsal;
mod rejections;
mod release;
mod run;
mod schema;
mod server_findings;
mod sharing;
mod snapshot;
mod task;
mod transition;
mod wanted;
mod workarounds;

pub use self::options::Options as InstallOptions;
pub use self::run::Installation;
pub use self::server_findings::rehearse;
