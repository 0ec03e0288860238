//! Each test has kubectl reach the same API server, with the same kubeconfig.

use std::ffi::OsString;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::{Namespace, kubectl};
use crate::registries::{Daemon, Socks, Tls, api_server, closed_address};
use crate::support::{Run, Scratch, fixture};

/// A kubeconfig for a service account that may write ConfigMaps.
struct Login {
    namespace: Namespace,
    token: String,
    config: Value,
    folder: Scratch,
}

impl Login {
    fn new() -> Self {
        let namespace = Namespace::new("kubeconfig");
        let run = |line: &str| namespace.kubectl(line.split(' ')).run().exits(0).stdout;
        run("create role it --verb=get,list,create,update --resource=configmaps");
        run(&format!(
            "create rolebinding it --role=it --serviceaccount={}:default",
            namespace.name
        ));
        let token = run("create token default").trim().to_owned();
        let view = ["config", "view", "--flatten", "--minify", "-o=json"];
        let mut config = kubectl(view).run().exits(0).json();
        config["users"][0]["user"] = json!({"token": token});
        Self { namespace, token, config, folder: Scratch::demo() }
    }

    fn list(&self, files: &[&str]) -> OsString {
        self.folder.write("config", self.config.to_string());
        std::env::join_paths(files.iter().map(|file| self.folder.path().join(file))).unwrap()
    }

    fn both(&self, files: &[&str]) -> [Command; 2] {
        let mut theirs = Command::new("kubectl");
        theirs
            .args(["get", "configmaps", "-n", &self.namespace.name])
            .env("HOME", self.folder.path());
        let mut ours = self.namespace.unpacker(["unpack", "--configmap=bundle"]);
        ours.arg(fixture("demo")).env("PATH", "/bin");
        [theirs, ours].map(|mut command| {
            command.env("KUBECONFIG", self.list(files));
            command
        })
    }

    #[track_caller]
    fn works(&self, files: &[&str]) {
        for mut command in self.both(files) {
            command.run().exits(0).never_shows(&self.token);
        }
    }

    #[track_caller]
    fn fails(&self, cause: &str) {
        let [mut theirs, mut ours] = self.both(&["config"]);
        theirs.run().exits(1);
        ours.run().exits(6).says(cause);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_list_may_have_missing_files_and_flawed_entries_that_are_not_used() {
    let login = Login::new();
    login.folder.write(
        "first",
        "current-context: ''\n\
         contexts: [{name: bare, context: {namespace: other}}]\n\
         users: [{name: old, user: {auth-provider: {name: oidc, config: null}}}]\n",
    );
    login.works(&["missing", "first", "config"]);
}

#[test]
#[ignore = "needs a cluster"]
fn every_way_to_give_a_token_works() {
    let mut login = Login::new();
    let (token, version) = (login.token.clone(), "client.authentication.k8s.io/v1beta1");
    let reply =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}});
    login.folder.write("token", format!("{token}\n"));
    login.folder.write_script("plugin", &format!("echo >>\"$0.runs\"; echo '{reply}'"));
    let oidc =
        json!({"idp-issuer-url": "https://127.0.0.1:1", "client-id": "id", "id-token": token});
    for user in [
        json!({"tokenFile": "token"}),
        json!({"token": "", "exec": {"apiVersion": version, "command": "./plugin"}}),
        json!({"auth-provider": {"name": "oidc", "config": oidc}}),
    ] {
        login.config["users"][0]["user"] = user;
        login.works(&["config"]);
    }
    assert_eq!(login.folder.read("plugin.runs"), "\n\n", "one run for each program");
}

#[test]
#[ignore = "needs a cluster and microsocks"]
fn a_socks_proxy_carries_the_requests() {
    let (mut login, socks) = (Login::new(), Socks::start());
    login.config["clusters"][0]["cluster"]["proxy-url"] = socks.url.clone().into();
    for mut command in login.both(&["config"]) {
        let before = socks.connections();
        command.run().exits(0);
        assert!(socks.connections() > before);
    }
}

/// socat, which shows a certificate of this kind in front of the API server.
fn front(tls: Tls, address: &str) -> Daemon {
    let (folder, (host, port)) = (tempfile::tempdir().unwrap(), address.rsplit_once(':').unwrap());
    tls.issue(folder.path());
    let shown = format!(
        "cert=server.crt,key=server.key,cafile=ca.crt,verify={}",
        u8::from(tls.is_mutual())
    );
    let mut command = Command::new("socat");
    command.arg(format!("OPENSSL-LISTEN:{port},bind={host},fork,{shown}"));
    Daemon::start(command.arg(format!("OPENSSL:{},verify=0", api_server())), folder, address)
}

#[test]
#[ignore = "needs a cluster, openssl and socat"]
fn every_certificate_works_where_it_does_for_kubectl() {
    let mut login = Login::new();
    for tls in Tls::ALL {
        println!("{tls:?}");
        let address = closed_address();
        let (front, server) = (front(tls, &address), format!("https://{address}"));
        login.config["users"][0]["user"] = json!({
            "token": login.token,
            "client-certificate": front.path("client.crt"),
            "client-key": front.path("client.key"),
        });
        login.config["clusters"][0]["cluster"] = json!({"server": server});
        login.fails("no trusted connection");
        login.config["clusters"][0]["cluster"] = match tls {
            Tls::Version1 => json!({"server": server, "insecure-skip-tls-verify": true}),
            _ => json!({"server": server, "certificate-authority": front.path("trusted.crt")}),
        };
        login.works(&["config"]);
        if tls == Tls::PrivateCa {
            login.config["clusters"][0]["cluster"]["tls-server-name"] = "other.test".into();
            login.fails("other.test");
        }
    }
}

#[test]
#[ignore = "needs a cluster, openssl and socat"]
fn a_plugin_may_give_a_client_certificate() {
    let (mut login, address) = (Login::new(), closed_address());
    let (front, version) = (front(Tls::Mutual, &address), "client.authentication.k8s.io/v1beta1");
    let read = |name| std::fs::read_to_string(front.path(name)).unwrap();
    let status = json!({
        "token": login.token,
        "clientCertificateData": read("client.crt"),
        "clientKeyData": read("client.key"),
    });
    let reply = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
    login.folder.write("reply", reply.to_string());
    login.config["clusters"][0]["cluster"] = json!({"server": format!("https://{address}"), "certificate-authority": front.path("ca.crt")});
    login.fails("client certificate");
    let args = [login.folder.path().join("reply")];
    login.config["users"][0]["user"] =
        json!({"exec": {"apiVersion": version, "command": "cat", "args": args}});
    login.works(&["config"]);
}

#[test]
#[ignore = "needs a cluster and socat"]
fn no_credentials_go_to_a_server_without_tls() {
    let (mut login, address) = (Login::new(), closed_address());
    let (host, port) = address.rsplit_once(':').unwrap();
    let mut socat = Command::new("socat");
    socat.arg(format!("TCP-LISTEN:{port},bind={host},fork"));
    socat.arg(format!("OPENSSL:{},verify=0", api_server()));
    let _front = Daemon::start(&mut socat, tempfile::tempdir().unwrap(), &address);
    login.config["clusters"][0]["cluster"] = json!({"server": format!("http://{address}")});
    login.fails("no credentials are sent");
}

#[test]
#[ignore = "needs a cluster and openssl"]
fn generated_kubeconfigs_get_kubectls_verdicts() {
    const CASES: u64 = 120;

    let mut login = Login::new();
    let (sound, token) = (login.config.clone(), login.token.clone());
    let ca_data = sound["clusters"][0]["cluster"]["certificate-authority-data"].as_str().unwrap();
    login.folder.write("real-ca", BASE64_STANDARD.decode(ca_data).unwrap()).write("token", &token);
    Tls::Mutual.issue(login.folder.path());
    let data = |file| BASE64_STANDARD.encode(login.folder.read(file));
    let exec = |version: &str, mode: Value| {
        let version = format!("client.authentication.k8s.io/{version}");
        let reply =
            json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}});
        json!({"apiVersion": version, "command": "echo", "args": [reply.to_string()], "interactiveMode": mode})
    };
    let oidc =
        json!({"idp-issuer-url": "https://127.0.0.1:1", "client-id": "id", "id-token": token});
    let twice = |list: &str| json!([sound[list][0], sound[list][0]]);
    let (cluster, user) = ("/clusters/0/cluster", "/users/0/user");
    let changes = [
        (cluster, json!({"insecure-skip-tls-verify": true})),
        (cluster, json!({"insecure-skip-tls-verify": false})),
        (cluster, json!({"insecure-skip-tls-verify": true, "certificate-authority-data": ""})),
        (cluster, json!({"Insecure-Skip-TLS-Verify": true, "certificate-authority-data": null})),
        (cluster, json!({"certificate-authority": "real-ca"})),
        (cluster, json!({"certificate-authority": "real-ca", "certificate-authority-data": null})),
        (user, json!({"tokenFile": "token"})),
        (user, json!({"tokenFile": "token", "token": ""})),
        (user, json!({"username": "u", "password": "p"})),
        (user, json!({"as-groups": ["viewers"]})),
        (user, json!({"as-groups": []})),
        (user, json!({"as-uid": "1"})),
        (user, json!({"client-certificate": "client.crt", "client-key": "client.key"})),
        (
            user,
            json!({"client-certificate-data": data("client.crt"), "client-key-data": data("client.key")}),
        ),
        (user, json!({"exec": exec("v1", json!("Never"))})),
        (user, json!({"exec": exec("v1", json!(null))})),
        (user, json!({"exec": exec("v1beta1", json!(null))})),
        (user, json!({"exec": exec("v1alpha1", json!(null))})),
        (user, json!({"auth-provider": {"name": "oidc", "config": oidc}})),
        ("", json!({"current-context": "absent"})),
        ("", json!({"contexts": twice("contexts")})),
        ("", json!({"kind": "Pod"})),
        ("", json!({"kind": null, "apiVersion": null})),
    ];
    let (mut accepted, mut differences) = (0, Vec::new());
    for seed in 0..CASES {
        let mut random = Rng::with_seed(seed);
        let chosen = [(); 2].map(|()| random.usize(..changes.len()));
        login.config = sound.clone();
        for (pointer, fields) in chosen.map(|number| changes[number].clone()) {
            let object = login.config.pointer_mut(pointer).unwrap().as_object_mut().unwrap();
            object.extend(fields.as_object().unwrap().clone());
        }
        let [mut theirs, mut ours] = login.both(&["config"]);
        let (theirs, ours) = (theirs.run(), ours.arg("--timeout=20s").run());
        if ours.code != Some(if theirs.code == Some(0) { 0 } else { 6 }) {
            differences.push((chosen, theirs.stderr, ours.stderr));
        }
        accepted += u64::from(theirs.code == Some(0));
    }
    assert!(differences.is_empty(), "{differences:#?}");
    assert!(accepted > CASES / 8 && accepted < CASES * 7 / 8, "{accepted} were accepted");
}
