#![doc = include_str!("../docs/library.md")]
// No input may cause a panic.
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![cfg_attr(not(test), deny(clippy::indexing_slicing, clippy::string_slice))]
// Only `cli` prints, through its console, and only `main` ends the process.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr, clippy::exit))]

mod bundle;
mod catalog;
#[cfg(feature = "cli")]
mod cli;
mod cluster;
mod error;
#[cfg(fuzzing)]
pub mod fuzz;
mod k8s;
mod machine;
mod names;
mod net;
mod oci;
mod olm;
mod pack;
#[cfg(feature = "cli")]
mod program;
mod reason;
mod retry;
mod source;
mod store;
mod text;
#[cfg(feature = "toolbox")]
mod toolbox;
mod yaml;

pub use {k8s_openapi, kube};

pub use crate::bundle::{Bundle, CheckOptions, Checked, Files, Finding, Severity};
pub use crate::error::{Error, ErrorKind};
pub use crate::k8s::{Change, Stored};
pub use crate::oci::registry::PullOptions;
pub use crate::pack::{Encoding, PackOptions, Packed};
#[cfg(feature = "cli")]
pub use crate::program::run;
pub use crate::reason::Reason;
pub use crate::source::{Fetcher, Source};
pub use crate::store::Store;
