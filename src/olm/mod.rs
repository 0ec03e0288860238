//! OLM's objects, labels and generated names. No I/O.

mod csv;
mod csv_faults;
pub mod generated;
mod install_plan;
pub mod labels;
mod operator;
mod operator_condition;
mod operator_group;
mod properties;
mod range;
mod rbac;
mod requirement;
mod subscription;
mod version;
mod webhook;

pub use self::csv::{Csv, RequirementStatus};
pub use self::csv_faults::{CsvFault, Subject};
pub use self::install_plan::{InstallPlan, Step};
pub use self::operator::Operator;
pub use self::operator_condition::OperatorCondition;
pub use self::operator_group::{InstallMode, OperatorGroup, OperatorGroupSpec, Targets};
pub use self::properties::{Api, Properties, Property};
pub use self::range::{Range, is_range};
pub use self::rbac::{Permission, Rule};
pub use self::requirement::{Gvk, Predicate, Requirement};
pub use self::subscription::Subscription;
pub use self::version::parse_version;
pub use self::webhook::Webhook;
