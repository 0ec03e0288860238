//! What the toolbox asks of a cluster beyond the Job's reads and writes.

mod diagnosis;
mod discovery;
mod dry_run;
mod lossless;
mod pull_failure;
mod pull_secret;
mod read;
#[cfg(test)]
mod tests;
mod watch;
mod write;

pub use self::diagnosis::{Diagnosis, DiagnosisKind, container_statuses, latest_event, text};
pub use self::discovery::Discovery;
pub use self::dry_run::{DryRunResult, Rejection};
pub use self::lossless::{Lossless, with_changes};
pub use self::pull_failure::{may_pass, pull_cause, reason_of_pull};
pub use self::pull_secret::DOCKER_CONFIG_TYPE;
pub use self::read::{get_if_exists, unless_forbidden};
pub use self::watch::watch;
