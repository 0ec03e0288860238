//! What the toolbox asks of a cluster beyond the Job's reads and writes.

mod diagnosis;
mod lossless;
#[cfg(test)]
mod tests;
mod watch;
mod write;

pub use self::diagnosis::{Diagnosis, DiagnosisKind, container_statuses, latest_event, pull_cause};
pub use self::lossless::Lossless;
pub use self::watch::watch;
