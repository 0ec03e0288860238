//! Has OLM install a bundle with no catalog, says how it went, and removes it again.
//!
//! OLM does the installing: we hand it an InstallPlan whose steps point at ConfigMaps. It keeps only
//! five plans in a namespace, so what must last is kept elsewhere: a fingerprint on the CSV says
//! which bundle runs, an inventory says what to look for, and each object shows whose it is.

mod conversion;
mod footprint;
mod identity;
mod install;
mod inventory;
mod labels;
mod live;
mod operators;
mod present;
mod problem;
mod removal;
mod running;
mod steps;
mod uninstall;
mod verify;

pub use self::install::{InstallOptions, Installation, rehearse};
pub use self::present::present;
pub use self::removal::Removal;
pub use self::running::diff_plan;
pub use self::steps::steps;
pub use self::uninstall::uninstall;
pub use self::verify::{Report, Sought, survey, verify};
