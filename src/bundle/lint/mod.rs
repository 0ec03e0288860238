//! Finds what would keep a bundle from being installed, although OLM can load it.
//!
//! The rules are those of the API server and of OLM. Each file has the rules for one kind of
//! object, or for one part of it. Rules are written in terms of [`field::Field`], so read that
//! first.

mod container;
mod context;
mod crd;
mod csv;
mod dependencies;
mod deployment;
mod field;
mod metadata;
mod network;
mod objects;
mod options;
mod pattern;
mod pod;
mod rbac;
mod references;
mod release;
mod run;
mod schema;
mod values;
mod webhook;

pub use self::options::CheckOptions;
