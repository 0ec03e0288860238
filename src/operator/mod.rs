//! Has OLM install a bundle with no catalog, says how it went, and removes it again.
//!
//! OLM does the installing: we hand it an InstallPlan whose steps point at ConfigMaps. It keeps only
//! five plans in a namespace, so what must last is kept elsewhere: a fingerprint on the CSV says
//! which bundle runs, and a [`record`] says what to remove.

mod csv;
mod discovery;
mod group;
mod install;
mod marks;
mod rbac;
mod record;
mod removal;
mod steps;
mod uninstall;
mod verify;

pub use self::group::{InstallMode, Selector};
pub use self::install::{InstallOptions, Installation};
pub use self::steps::{Step, steps};
pub use self::uninstall::{UninstallOptions, uninstall};
pub use self::verify::{Report, verify};
use crate::error::{Error, ErrorKind, Result};
use crate::text::printable;

/// Takes a line such as `installplan/NAME created` as soon as it is true.
pub type Tell<'a> = &'a dyn Fn(&str) -> Result<()>;

/// Something in an operator's way, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Problem {
    what: String,
    help: String,
}

impl Problem {
    fn new(what: impl Into<String>, help: impl Into<String>) -> Self {
        Self { what: what.into(), help: help.into() }
    }
}

impl From<Problem> for Error {
    fn from(Problem { what, help }: Problem) -> Self {
        ErrorKind::Refused.because(printable(&what)).help(printable(&help))
    }
}
