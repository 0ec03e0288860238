//! Finding a cluster and logging in to it.

mod kubeconfig;
mod oidc;
mod plugins;
mod refusals;
pub mod tls;

use std::process::Command;

use serde_json::{Value, json};

use crate::server::{Reply, Request, Server};
use crate::support::{Run, Scratch, fixture, unpacker};

const TOKEN: &str = "t0ken";

/// Has no ConfigMap, and takes a new one.
fn reply_to(request: &Request) -> Reply {
    let absent = json!({"details": {"name": "bundle", "kind": "configmaps"}});
    match request.method.as_str() {
        "GET" => Reply::new(404, absent.to_string()),
        _ => Reply::new(201, request.body.clone()),
    }
}

/// An API server, and a folder with a kubeconfig for it.
struct Setup {
    server: Server,
    folder: Scratch,
}

impl Setup {
    /// The server accepts any bearer token that ends in `TOKEN`.
    fn new(user: Value) -> Self {
        let is_good = |it: &str| it.starts_with("Bearer ") && it.ends_with(TOKEN);
        Self::with(user, move |request| match request.authorization() {
            Some(header) if is_good(header) => reply_to(request),
            _ => Reply::new(401, ""),
        })
    }

    fn with(user: Value, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let (server, folder) = (Server::start(script), Scratch::demo());
        let mut config = server.kubeconfig(user);
        config["clusters"][0]["cluster"] = json!({
            "server": tls::in_front_of(&server),
            "tls-server-name": tls::NAME,
            "certificate-authority": tls::pem("ca"),
        });
        folder.write("config", config.to_string());
        Self { server, folder }
    }

    fn edit(&self, change: impl FnOnce(&mut Value)) -> &Self {
        let mut config = serde_json::from_str(&self.folder.read("config")).unwrap();
        change(&mut config);
        self.folder.write("config", config.to_string());
        self
    }

    /// Runs in another folder, so that a path must be taken from its kubeconfig.
    fn unpack_with(&self, files: &[&str]) -> Command {
        let list = std::env::join_paths(files.iter().map(|file| self.folder.path().join(file)));
        let mut command = unpacker();
        command.args(["unpack", "--configmap=bundle", "-v"]).arg(fixture("demo"));
        command.env("KUBECONFIG", list.unwrap());
        command
    }

    fn unpack(&self) -> Command {
        self.unpack_with(&["config"])
    }
}

#[test]
fn each_request_names_the_program_and_whom_it_acts_as() {
    let setup = Setup::new(json!({"token": TOKEN, "as": "alias", "as-groups": ["team"]}));
    setup.unpack().run().exits(0).never_shows(TOKEN);
    assert!(setup.server.requests().len() >= 2);
    for Request { headers, .. } in setup.server.requests() {
        assert_eq!(headers["user-agent"], concat!("bundle-unpacker/", env!("CARGO_PKG_VERSION")));
        assert_eq!(
            [&headers["impersonate-user"], &headers["impersonate-group"]],
            ["alias", "team"]
        );
    }
}

#[test]
fn a_server_that_refuses_protobuf_gets_the_same_in_json() {
    let setup = Setup::with(json!({}), |request| match request.headers.get("content-type") {
        Some(it) if it != "application/json" => Reply::new(415, ""),
        _ => reply_to(request),
    });
    setup.unpack().run().exits(0).prints("configmap/bundle created");
    let writes = setup.server.requests().into_iter().filter(|request| request.method == "POST");
    let bodies = writes
        .map(|request| serde_json::from_str::<Value>(&request.body).unwrap())
        .collect::<Vec<_>>();
    assert!(bodies.len() == 2 && bodies[0] == bodies[1], "{bodies:?}");
}

#[test]
fn a_proxy_that_refuses_is_not_waited_for() {
    let (setup, proxy) = (Setup::new(json!({})), Server::start(|_| Reply::new(407, "")));
    setup.edit(|config| {
        let (server, proxy) = (&setup.server.host, format!("http://u:hunter2@{}", proxy.host));
        config["clusters"][0]["cluster"] =
            json!({"server": format!("https://{server}"), "proxy-url": proxy});
    });
    setup.unpack().run().exits(6).says("the proxy answered 407").never_shows("hunter2");
}
