//! The checks of a ClusterServiceVersion.

mod check;
mod schema;
mod shape;
mod typed;

pub use self::check::CheckedCsv;
pub use self::schema::CSV as SCHEMA;
