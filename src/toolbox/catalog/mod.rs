//! What only the toolbox asks of a catalog: upgrades, a strict check, and a new catalog.

pub mod build;
mod check;
mod documents;
mod faults;
mod select;
mod upgrade;
mod validate;

pub use self::documents::Spool;
pub use self::select::{Operators, Selection, select};
pub use self::upgrade::upgrade_path;
pub use self::validate::findings;
