//! The checks of a ClusterServiceVersion.

mod check;
mod report;
mod schema;
mod shape;
mod typed;

pub use self::check::{CheckedCsv, decoded, lesser_faults, respelled};
