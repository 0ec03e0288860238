//! Finds what changes in meaning from one version of an operator to another. No I/O.

mod change;
mod coverage;
mod crd;
mod csv;
mod deployments;
mod grants;
mod json;
mod objects;
mod pair;
mod permissions;
mod pod_security;
mod run;
mod schema;
mod secrets;
mod selector;
mod summary;
mod updates;
mod webhooks;

pub use self::change::{Change, Severity};
pub use self::crd::compare_stored_versions;
pub use self::json::{Difference, differences};
pub use self::pair::Pair;
pub use self::run::diff;
pub use self::summary::{Line, summarise};
