//! OLM's objects, labels and version ranges. No I/O.
//!
//! The structs hold only the fields that this crate uses. The objects and rules that only the
//! toolbox needs, such as Subscriptions and OperatorGroups, are in the toolbox's own `olm` module.

pub mod api_kind;
#[cfg(feature = "cli")]
mod apis;
mod condition;
mod csv;
mod csv_faults;
pub mod generated;
mod install_plan;
pub mod labels;
#[cfg(feature = "cli")]
mod matching;
mod operator;
mod permission;
mod properties;
mod range;
pub mod requirement;
mod resource;
mod step;
mod version;
mod webhook;

pub use self::api_kind::ApiKind;
pub use self::condition::*;
pub use self::csv::*;
pub use self::csv_faults::{CsvFault, CsvFaultKind};
pub use self::install_plan::*;
pub use self::operator::Operator;
pub use self::permission::*;
pub use self::properties::{Properties, Property};
pub use self::range::{Range, is_range};
pub use self::requirement::Predicate;
pub(crate) use self::resource::olm_resource;
pub use self::resource::{TypeMetaOf, null_as_default};
pub use self::step::Step;
pub use self::version::parse_version;
pub use self::webhook::Webhook;
