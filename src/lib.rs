//! Unpacks OLM operator bundles into ConfigMaps: one container, nothing lost, every cause named.
//!
//! Data flows one way, and only the two ends do I/O:
//!
//! ```text
//! source ──files──▶ bundle ──validated bundle──▶ pack ──ConfigMaps──▶ cluster, stdout or a directory
//! ```
//!
//! The command line is the supported interface, so [`run`] is all that the library exports.

// No input may cause a panic.
#![cfg_attr(
    not(test),
    deny(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::indexing_slicing,
        clippy::string_slice
    )
)]

mod bundle;
mod cli;
mod cluster;
mod error;
#[cfg(fuzzing)]
pub mod fuzz;
mod json;
mod k8s;
mod launch;
mod names;
mod olm;
mod operator;
mod pack;
mod progress;
mod proxy;
mod retry;
mod source;
mod text;
mod yaml;

pub use cli::run;
