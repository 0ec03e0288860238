//! What kubectl refuses, or keeps to itself. `tests/e2e` holds the verdicts to kubectl's.

use serde_json::{Value, json};

use super::{Setup, TOKEN, reply_to, tls};
use crate::server::{Reply, Server};
use crate::support::{Run, unpacker};

#[test]
fn no_credentials_go_to_a_server_without_tls_nor_loopback_through_a_proxy() {
    let plugin =
        json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "./absent"});
    let proxy = Server::start(|_| Reply::new(403, ""));
    for user in [json!({"token": TOKEN}), json!({"username": "u"}), json!({"exec": plugin})] {
        let setup = Setup::with(json!({}), reply_to);
        setup.edit(|config| *config = setup.server.kubeconfig(user));
        setup.unpack().run().exits(0).says("no credentials are sent");
        setup.unpack().env("HTTP_PROXY", &proxy.host).run().exits(0);
        assert!(setup.server.requests().iter().all(|request| request.authorization().is_none()));
    }
    assert!(proxy.requests().is_empty());
}

#[test]
fn settings_that_contradict_each_other_are_refused_before_any_request() {
    let exec = |version: &str| json!({"apiVersion": version, "command": "./absent"});
    for (noun, key, value, cause) in [
        ("cluster", "insecure-skip-tls-verify", json!(true), "and insecure-skip-tls-verify"),
        ("cluster", "certificate-authority-data", json!("YQ=="), "both certificate-authority and"),
        ("user", "username", json!("u"), "both a token and"),
        ("user", "as-groups", json!(["viewers"]), "but no as"),
        ("user", "exec", exec("v1"), "no apiVersion"),
        ("user", "exec", exec("client.authentication.k8s.io/v1"), "no interactiveMode"),
    ] {
        let setup = Setup::new(json!({"token": TOKEN}));
        setup.edit(|config| config[format!("{noun}s")][0][noun][key] = value);
        setup.unpack().run().exits(6).says(cause);
        assert!(setup.server.requests().is_empty());
    }
}

#[test]
fn a_name_that_one_file_defines_twice_is_refused() {
    let setup = Setup::new(json!({"token": TOKEN}));
    setup.edit(|config| {
        let cluster = &config["clusters"][0];
        config["clusters"] = Value::from(vec![cluster.clone(), cluster.clone()]);
    });
    setup.unpack().run().exits(6).says("two of its clusters have the name it");
}

#[test]
fn a_context_needs_a_kubeconfig_even_in_a_pod() {
    let mut command = unpacker();
    command.args(["uninstall", "demo", "--context", "staging"]);
    command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").run().exits(6).says("no context staging");
}

/// Each has the name and the key of `ca`.
#[test]
fn a_root_must_be_a_current_ca() {
    let setup = Setup::new(json!({"token": TOKEN}));
    setup.edit(|config| config["clusters"][0]["cluster"]["certificate-authority"] = "roots".into());
    let mut roots = String::new();
    for (name, cause) in [
        ("ca-false", "its CA is not marked as a CA"),
        ("ca-expired", "its CA has expired"),
        ("ca-for-clients", "does not include TLS servers"),
    ] {
        let root = std::fs::read_to_string(tls::pem(name)).unwrap();
        setup.folder.write("roots", &root);
        setup.unpack().run().exits(6).says(cause);
        roots += &root;
    }
    assert!(setup.server.requests().is_empty());
    for sound in ["ca", "p256"] {
        setup
            .folder
            .write("roots", roots.clone() + &std::fs::read_to_string(tls::pem(sound)).unwrap());
        setup.unpack().run().exits(0);
    }
}
