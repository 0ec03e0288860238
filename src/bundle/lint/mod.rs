//! Finds what would keep a bundle from being installed, although OLM can load it.
//!
//! The rules are those of the API server and of OLM. Each file has one family of them.

mod container;
mod context;
mod crd;
mod csv;
mod dependencies;
mod deployment;
mod field;
mod meta;
mod network;
mod objects;
mod options;
mod pattern;
mod rbac;
mod run;
mod schema;
mod webhook;

pub use self::options::CheckOptions;
