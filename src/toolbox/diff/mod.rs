//! Finds what changes in meaning from one version of an operator to another. No I/O.
//!
//! The rules explain the differences that they understand. `rest` reports all others by their
//! paths, except for what `left_out` lists.

mod apis;
mod change;
mod conversion;
mod coverage;
mod crd;
mod csv;
mod deployments;
mod images;
mod json;
mod left_out;
mod objects;
mod pair;
mod permissions;
mod pod_security;
mod rest;
mod run;
mod schema;
mod secrets;
mod selector;
mod shape;
mod shapes;
mod summary;
mod updates;
mod webhooks;
mod workloads;

pub use self::change::{Change, Code, Severity};
pub use self::crd::compare_stored_versions;
pub use self::json::{Difference, differences};
pub use self::pair::Pair;
pub use self::run::diff;
pub use self::shapes::CSV as CSV_SHAPE;
pub use self::summary::{Line, summarise};
