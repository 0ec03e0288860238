//! Installs bundles: first every check, with no write, and then the writes.
//!
//! `snapshot` reads the cluster and `run` writes to it. All between them is without I/O.

mod actions;
mod apis;
mod conflicts;
mod group;
mod options;
mod preflight;
mod pull_secrets;
mod release;
mod run;
mod snapshot;
mod transition;

pub use self::options::Options as InstallOptions;
pub use self::run::Installation;
