//! Arguments in; text, JSON and exit codes out.

mod catalog;
mod cluster_args;
mod console;
mod context;
mod copy_bundle;
mod dependency_args;
mod diff;
mod findings;
mod generate;
mod help;
mod images;
mod inspect;
mod install;
mod launch;
mod lint_args;
mod log;
mod opm;
mod pack_args;
mod progress;
mod pull_args;
mod render;
mod run;
mod settings;
mod supervisor;
mod table;
mod uninstall;
mod unpack;
mod validate;
mod values;
mod verify;

pub use self::run::run;
