//! Has us and other clients pull the image of a scripted server.

use std::process::Command;

use super::quirky::{PASSWORD, auth_file};
use super::{Daemon, closed_address, skopeo};
use crate::harness::{crane, unique, unpacker};
use crate::server::Server;
use crate::support::{Ran, Run};

#[derive(Clone, Copy)]
pub enum Client<'a> {
    Ours,
    Crane,
    Skopeo,
    Ctr(&'a Containerd),
}

impl<'a> Client<'a> {
    /// The quickest is first.
    pub fn peers(containerd: &'a Containerd) -> [Self; 3] {
        [Self::Crane, Self::Skopeo, Self::Ctr(containerd)]
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ours => "bundle-unpacker",
            Self::Crane => "crane",
            Self::Skopeo => "skopeo",
            Self::Ctr(_) => "containerd",
        }
    }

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
            Self::Ctr(containerd) => return containerd.pull(&image),
        };
        command.current_dir(home.path()).env("HOME", home.path());
        command.env("DOCKER_CONFIG", home.path()).run()
    }
}

/// A containerd for one test. Each pull has a namespace of its own, which shares no blobs.
pub struct Containerd(Daemon);

impl Containerd {
    pub fn start() -> Self {
        let (folder, address) = (tempfile::tempdir().unwrap(), closed_address());
        let path = folder.path().display();
        let config = format!(
            "version = 2
            root = '{path}/root'
            state = '{path}/state'
            disabled_plugins = ['io.containerd.grpc.v1.cri', 'io.containerd.internal.v1.opt']
            grpc.address = '{path}/socket'
            metrics.address = '{address}'
            [plugins.'io.containerd.metadata.v1.bolt']
            content_sharing_policy = 'isolated'"
        );
        std::fs::write(folder.path().join("config.toml"), config).unwrap();
        let mut command = Command::new("unshare");
        command.args(["--mount", "containerd", "--config=./config.toml"]);
        Self(Daemon::start(&mut command, folder, &address))
    }

    fn pull(&self, image: &str) -> Ran {
        let mut ctr = Command::new("ctr");
        ctr.arg("--address").arg(self.0.path("socket")).args(["-n", &unique("pull")]);
        ctr.args(["images", "pull", "--plain-http", "--platform=linux/amd64"]);
        ctr.args(["--snapshotter=native", &format!("--user=user:{PASSWORD}"), image]).run()
    }
}
