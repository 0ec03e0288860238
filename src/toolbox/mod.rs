//! Every command that the Job does not run, with all the code that only those commands need.

mod cluster;
mod commands;
mod diff;
mod kustomization;
mod launch;
mod olm;
mod operator;
mod render;

pub use self::commands::Command;
pub use self::operator::rehearse as check_on_server;
