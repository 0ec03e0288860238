//! End-to-end tests against a real registry, API server and kubelet.
//!
//! They show as ignored under `cargo test`. `e2e/run` starts what they need and runs them.

#[path = "../support/mod.rs"]
mod support;

// The scripted server of the black-box tests, of which these need only a part.
#[allow(dead_code)]
#[path = "../cli/operators.rs"]
mod operators;
#[allow(dead_code)]
#[path = "../cli/protobuf.rs"]
mod protobuf;
#[allow(dead_code)]
#[path = "../cli/server.rs"]
mod server;

mod beside_kubectl;
mod copies;
mod faults;
mod guide;
mod harness;
mod install;
mod job;
mod launch;
mod opm;
mod registries;
mod render;
mod secrets;
mod signatures;
mod unpack;
mod validate;

/// These compare our rules with the API server's on generated cases, and print their figures.
mod measured {
    mod breaking;
    mod validate;
}

/// These also need OLM's own programs, in the folder that `OLM_BIN` names.
mod with_olm {
    mod availability;
    mod built_catalogs;
    mod catalog;
    mod configured;
    mod conversion;
    mod crds;
    mod dependencies;
    mod guide;
    mod in_place;
    mod install;
    mod measured_rights;
    mod named_plan;
    mod neighbours;
    mod olm;
    mod preview;
    mod publishing;
    mod resolver;
    mod settings;
    mod strict_cluster;
    mod subscription;
    mod takeover;
    mod upgrade;
    mod verify;
    mod verify_upgrades;
}
