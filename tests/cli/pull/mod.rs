//! Pulls from scripted registries on loopback, and from archives.

mod archives;
mod as_on_a_node;
mod blocks;
mod credentials;
mod faults;
pub mod image;
mod manifests;
mod mirrors;
mod pasted;
mod quirks;
mod quirky;
mod reasons;
pub mod signatures;

use std::process::Command;

use crate::server::Server;
use crate::support::{Ran, fixture, unpacker};

/// Prints the ConfigMap of `source`, with plain HTTP allowed for `servers`.
fn unpack(source: &str, servers: &[&Server]) -> Command {
    let mut command = unpacker();
    command.args(["unpack", source, "--encoding=plain", "-o=json", "-v"]);
    command.args(servers.iter().map(|server| format!("--plain-http={}", server.host)));
    // So that no test depends on this machine's roots, or on a login that podman left.
    command.env("SSL_CERT_FILE", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/pull/root.pem"));
    command.env("XDG_RUNTIME_DIR", "/nonexistent");
    command
}

fn pull(server: &Server) -> Command {
    unpack(&server.image(), &[server])
}

impl Ran {
    #[track_caller]
    fn gives_the_demo(self) -> Self {
        let ran = self.exits(0);
        let data = &ran.json()["data"];
        for entry in std::fs::read_dir(fixture("demo/manifests")).unwrap().flatten() {
            let content = std::fs::read_to_string(entry.path()).unwrap();
            assert_eq!(data[entry.file_name().to_str().unwrap()], content);
        }
        ran
    }
}
