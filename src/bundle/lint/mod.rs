//! Finds what would keep a bundle from being installed, although OLM can load it.
//!
//! The rules are those of the API server and of OLM. Each file has the rules for one kind of
//! object, or for one part of it. Rules are written in terms of [`field::Field`], so read that
//! first. `shape` checks every field's name and type, so rules say only what a type cannot.

mod container;
mod context;
mod crd;
mod csv;
mod data;
mod dependencies;
mod deployment;
mod environment;
mod field;
mod metadata;
mod network;
mod objects;
mod options;
mod pod;
mod probe;
mod rbac;
mod references;
mod release;
mod resources;
mod run;
mod scheduling;
mod schema;
mod security;
mod service;
mod shape;
mod values;
mod volume;
mod webhook;

pub use self::options::CheckOptions;
