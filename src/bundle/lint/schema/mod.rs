//! The rules for a CRD's OpenAPI schema, which Kubernetes requires to be structural.
//!
//! As in Kubernetes' documentation, a junctor is one of `allOf`, `anyOf`, `oneOf` and `not`.

mod cel;
mod defaults;
mod junctors;
mod keywords;
mod lists;
mod paths;
mod root;
mod structural;

pub use self::paths::{Lookup, find};
pub use self::root::check;
