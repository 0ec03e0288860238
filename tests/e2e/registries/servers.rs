//! Real servers for one test, at an address that pods can reach. Each stops when it is dropped.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::tls::Tls;
use crate::harness::{eventually_ok, host_address, push_bundle, unique};
use crate::support::Run;

pub const USER: &str = "puller";
pub const PASSWORD: &str = "correct-horse";

/// `HOST:PORT`, at which nothing listens yet.
pub fn closed_address() -> String {
    TcpListener::bind((host_address(), 0)).unwrap().local_addr().unwrap().to_string()
}

pub struct Daemon {
    process: Child,
    folder: TempDir,
}

impl Daemon {
    pub fn start(command: &mut Command, folder: TempDir, address: &str) -> Self {
        let log = fs::File::create(folder.path().join("output")).unwrap();
        command.current_dir(&folder).stdout(log.try_clone().unwrap()).stderr(log);
        let process = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let mut daemon = Self { process, folder };
        eventually_ok("the server to listen", || {
            assert!(daemon.process.try_wait().unwrap().is_none(), "{}", daemon.read("output"));
            TcpStream::connect(address)
        });
        daemon
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A registry on plain HTTP, with no password.
pub fn plain_registry(host: &str) -> Daemon {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": host}});
    fs::write(folder.path().join("config.yaml"), config.to_string()).unwrap();
    Daemon::start(Command::new("docker-registry").args(["serve", "config.yaml"]), folder, host)
}

pub struct PrivateRegistry {
    /// `HOST:PORT`.
    pub host: String,
    daemon: Daemon,
}

impl PrivateRegistry {
    /// With TLS from a private CA, and a password.
    pub fn start() -> Self {
        Self::with(Tls::PrivateCa, true)
    }

    pub fn with(tls: Tls, has_password: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        tls.issue(folder.path());
        let mut htpasswd = Command::new("htpasswd");
        htpasswd.args(["-Bbc", "htpasswd", USER, PASSWORD]).current_dir(&folder).run().exits(0);

        let host = closed_address();
        let https = json!({"certificate": "server.crt", "key": "server.key"});
        let mut config = json!({
            "version": "0.1",
            "storage": {"inmemory": {}},
            "http": {"addr": host, "tls": https},
        });
        if tls.is_mutual() {
            config["http"]["tls"]["clientcas"] = json!(["ca.crt"]);
        }
        if has_password {
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": "htpasswd"}});
        }
        fs::write(folder.path().join("config.yaml"), config.to_string()).unwrap();
        let mut command = Command::new("docker-registry");
        let daemon = Daemon::start(command.args(["serve", "config.yaml"]), folder, &host);

        let registry = Self { host, daemon };
        fs::write(registry.auth_file(), registry.docker_config().to_string()).unwrap();
        let own = registry.certs_d().join(&registry.host);
        fs::create_dir_all(&own).unwrap();
        for (from, to) in
            [("trusted.crt", "ca.crt"), ("client.crt", "me.cert"), ("client.key", "me.key")]
        {
            fs::copy(registry.daemon.path(from), own.join(to)).unwrap();
        }
        registry
    }

    pub fn ca_file(&self) -> PathBuf {
        self.daemon.path("trusted.crt")
    }

    pub fn auth_file(&self) -> PathBuf {
        self.daemon.path("auth.json")
    }

    /// Has a folder for this host, with the CA and a client certificate.
    pub fn certs_d(&self) -> PathBuf {
        self.daemon.path("certs.d")
    }

    pub fn docker_config(&self) -> Value {
        json!({"auths": {&self.host: {"auth": BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}"))}}})
    }

    /// Pushes a bundle directory as `HOST/name:v1`, and returns that reference.
    pub fn push(&self, directory: &Path, name: &str) -> String {
        let (from, to) =
            (push_bundle(directory, &unique(name)), format!("{}/{name}:v1", self.host));
        let mut skopeo = Command::new("skopeo");
        skopeo.args(["--insecure-policy", "copy", "--src-tls-verify=false", "--authfile"]);
        skopeo.arg(self.auth_file()).arg("--dest-cert-dir").arg(self.certs_d().join(&self.host));
        skopeo.arg("--dest-tls-verify=false");
        skopeo.args([format!("docker://{from}"), format!("docker://{to}")]).run().exits(0);
        to
    }
}

/// tinyproxy, with a password.
pub struct Proxy {
    pub url: String,
    daemon: Daemon,
}

impl Proxy {
    pub fn start() -> Self {
        let (folder, address) = (tempfile::tempdir().unwrap(), closed_address());
        let (host, port) = address.rsplit_once(':').unwrap();
        let config = format!(
            "Listen {host}\nPort {port}\nBasicAuth {USER} {PASSWORD}\nLogFile \"log\"\nLogLevel Connect\n"
        );
        fs::write(folder.path().join("config"), config).unwrap();
        let mut command = Command::new("tinyproxy");
        let daemon = Daemon::start(command.args(["-d", "-c", "config"]), folder, &address);
        Self { url: format!("http://{USER}:{PASSWORD}@{address}"), daemon }
    }

    /// Has a line for each request, such as `CONNECT HOST:PORT HTTP/1.1`.
    pub fn log(&self) -> String {
        self.daemon.read("log")
    }
}

/// microsocks, with a password.
pub struct Socks {
    pub url: String,
    daemon: Daemon,
}

impl Socks {
    pub fn start() -> Self {
        let address = closed_address();
        let (host, port) = address.rsplit_once(':').unwrap();
        let mut command = Command::new("microsocks");
        command.args(["-i", host, "-p", port, "-u", USER, "-P", PASSWORD]);
        let daemon = Daemon::start(&mut command, tempfile::tempdir().unwrap(), &address);
        Self { url: format!("socks5://{USER}:{PASSWORD}@{address}"), daemon }
    }

    pub fn connections(&self) -> usize {
        self.daemon.read("output").matches("connected to").count()
    }
}
