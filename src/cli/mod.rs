//! Arguments in; text, JSON and exit codes out.

mod cluster_args;
mod console;
mod context;
mod findings;
mod generate;
mod help;
mod inspect;
mod install;
mod launch;
mod lint_args;
mod log;
mod opm;
mod pack_args;
mod progress;
mod pull_args;
mod run;
mod supervisor;
mod uninstall;
mod unpack;
mod validate;
mod values;
mod verify;

pub use self::run::run;
