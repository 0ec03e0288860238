//! Checks what a server-side dry run does not tell about a CRD: whether it will be served, and
//! whether it suits the resources and the operators that exist. No I/O.

mod change;
mod data_loss;
mod defaults;
mod definition;
mod names;
mod pruning;

pub use self::change::CrdChange;
pub use self::definition::Crd;
pub use self::names::{CrdNames, ServedNames, name_conflicts};
pub use self::pruning::member_schema;
