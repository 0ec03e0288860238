//! Has OLM install a bundle without a catalog, reports whether the operator runs, and removes it.
//!
//! OLM does the installing: we give it an InstallPlan whose steps point at ConfigMaps. OLM keeps
//! only five plans in a namespace, so anything that must last is recorded elsewhere:
//!
//! - A fingerprint on the CSV says which bundle is installed.
//! - An inventory ConfigMap lists the objects to look for.
//! - Each object shows which install it belongs to, by an owner, OLM's labels or our annotation.
//!
//! The plan is one of our own, or the user's. `shares` lets most of the code read both alike.

mod cleanup;
mod conversion;
mod fingerprint;
mod hand_written;
mod install;
mod installed;
mod inventory;
mod labels;
mod live;
mod live_diff;
mod migration;
mod operators;
mod outcome;
mod pods;
mod problem;
mod remover;
mod resolve_context;
mod shares;
mod steps;
mod stored_bundle;
mod uninstall;
mod verify;

pub use self::install::{
    InstallOptions, Installer, find_named_plan, server_findings, sources_of_plan,
};
pub use self::live_diff::diff_plan;
pub use self::outcome::Outcome;
pub use self::remover::Remover;
pub use self::resolve_context::resolve_context;
pub use self::steps::steps;
pub use self::uninstall::uninstall;
pub use self::verify::{OperatorQuery, Report, list_operators, verify};
