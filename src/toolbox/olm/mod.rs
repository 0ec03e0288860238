//! The part of OLM's model that only the toolbox needs: more kinds of object, what an installed CSV
//! or a plan says, and the objects that OLM generates from a CSV. No I/O.

mod conditions;
mod csv;
pub mod generated;
mod install_mode;
mod install_plan;
pub mod labels;
mod operator_condition;
mod operator_group;
mod properties;
mod role_names;
mod selector;
mod subscription;

pub use self::install_mode::{InstallMode, Targets};
pub use self::install_plan::BundleReference;
pub use self::operator_condition::OperatorCondition;
pub use self::operator_group::{OperatorGroup, OperatorGroupSpec};
pub use self::properties::PackageValue;
pub use self::selector::{compile_selector, parse_selector};
pub use self::subscription::Subscription;
