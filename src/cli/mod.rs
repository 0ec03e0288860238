//! The commands that a Job runs, and the flags, output and log that every command shares.

pub mod cluster_args;
pub mod console;
pub mod context;
pub mod copy_bundle;
pub mod copy_self;
pub mod dependency_args;
pub mod failures;
pub mod findings;
pub mod help;
mod kept_warnings;
pub mod lint_args;
pub mod log;
pub mod metadata_args;
pub mod opm;
pub mod pack_args;
pub mod progress;
pub mod pull_args;
pub mod settings;
pub mod supervisor;
pub mod termination;
pub mod unpack;
pub mod validate;
pub mod values;
#[cfg(not(feature = "toolbox"))]
pub mod without_toolbox;
