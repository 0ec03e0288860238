//! The checks of a ClusterServiceVersion.

mod check;
mod report;
mod schema;
mod shape;
mod typed;

pub use self::check::{CheckedCsv, lesser_faults, respelled};
