//! Has us and other clients pull the image of a scripted server.

use std::process::Command;

use super::quirky::{PASSWORD, auth_file};
use super::skopeo;
use crate::harness::{crane, unique, unpacker};
use crate::server::Server;
use crate::support::{Ran, Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    Ours,
    Crane,
    Skopeo,
    Containerd,
}

impl Client {
    /// The quickest is first.
    pub const PEERS: [Self; 3] = [Self::Crane, Self::Skopeo, Self::Containerd];

    /// Pulls the whole image. The client has a login, for a server that wants one.
    pub fn pull(self, server: &Server) -> Ran {
        let (image, home) = (server.image(), auth_file(server, PASSWORD));
        let mut command = match self {
            Self::Ours => unpacker(["unpack", &image, "-o=json", "--plain-http", &server.host]),
            Self::Crane => crane(["export", "--platform=linux/amd64", &image, "files.tar"]),
            Self::Skopeo => {
                let mut skopeo = skopeo();
                skopeo.args(["--override-arch=amd64", "copy", "--src-tls-verify=false"]);
                skopeo.args([&format!("docker://{image}"), "dir:./copy"]);
                skopeo
            }
            Self::Containerd => return pull_with_containerd(&image),
        };
        command.current_dir(home.path()).env("HOME", home.path());
        command.env("DOCKER_CONFIG", home.path()).run()
    }
}

/// Each pull has a namespace of its own, and takes its blobs away again, so that the next one has
/// to fetch them too.
fn pull_with_containerd(image: &str) -> Ran {
    let namespace = unique("peer");
    let ctr =
        |arguments: &[&str]| Command::new("ctr").args(["-n", &namespace]).args(arguments).run();
    let login = format!("--user=user:{PASSWORD}");
    let ran = ctr(&["images", "pull", "--plain-http", "--platform=linux/amd64", &login, image]);
    ctr(&["images", "remove", "--sync", image]);
    ran
}
