//! Checks that OLM can load a ClusterServiceVersion.

mod check;
mod schema;
mod types;

pub use self::check::{CheckedCsv, OwnedCrd};
pub use self::schema::CSV_SCHEMA;
#[cfg(feature = "toolbox")]
pub use self::types::check_against;
pub use self::types::{check_types, expected_instead};
