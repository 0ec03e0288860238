//! Black-box tests of the real binary that need nothing installed.

#[path = "../support/mod.rs"]
mod support;

mod authors;
mod catalog;
mod cluster;
mod connect;
mod copy_bundle;
mod corpus;
mod diff;
mod interface;
mod json_log;
mod launch;
mod lint;
mod operators;
mod opm;
mod output_dir;
mod protobuf;
mod pull;
mod render;
mod same_findings;
mod secrets;
mod server;
mod steps;
mod stopping;
mod unpack;
