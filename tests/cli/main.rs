//! Black-box tests of the real binary that need nothing installed.

#[path = "../support/mod.rs"]
mod support;

mod authors;
mod corpus;
mod interface;
mod launch;
mod opm;
mod pull;
mod steps;
mod unpack;
