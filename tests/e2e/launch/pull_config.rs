//! Logins, roots, mirrors and proxies on their way into the pod, and the rights that a launch needs.

use std::net::{TcpListener, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::Plan;
use crate::harness::{Namespace, eventually, registry};
use crate::registries::{PASSWORD, PrivateRegistry, Proxy};
use crate::support::{Run, Scratch};

#[test]
#[ignore = "needs a cluster"]
fn a_dockercfg_secret_of_another_namespace_is_converted_and_goes_with_the_plan() {
    let (plan, bundle, private) = (Plan::new(), Scratch::demo(), PrivateRegistry::start());
    let other = Namespace::new("logins");
    other.apply(&json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "old"},
        "type": "kubernetes.io/dockercfg",
        "stringData": {".dockercfg": private.docker_config()["auths"].to_string()},
    }));
    let image = private.push(bundle.path(), "demo");
    let launch = |secret: &str| {
        let mut command = plan.launch(&[&image, &format!("--pull-secret={}/{secret}", other.name)]);
        command.arg("--ca-file").arg(private.ca_file()).run()
    };
    launch("absent").exits(6).says("secret/absent");
    launch("old").exits(0).prints("created");
    plan.holds(&bundle);

    let copy = plan.0.list("secrets", "").pop().unwrap();
    let config = BASE64_STANDARD.decode(copy["data"][".dockerconfigjson"].as_str().unwrap());
    assert_eq!(config.unwrap(), private.docker_config().to_string().into_bytes());
    plan.leaves_nothing();
    other.get("secret/old");
}

#[test]
#[ignore = "needs a cluster"]
fn local_files_take_the_job_to_a_private_mirror() {
    let (plan, bundle, mirror) = (Plan::new(), Scratch::demo(), PrivateRegistry::start());
    mirror.push(bundle.path(), "demo");
    let origin = format!("{}/{}", registry(), plan.0.name);
    let conf = format!(
        "[[registry]]\nlocation = \"{origin}\"\n[[registry.mirror]]\nlocation = \"{}\"\n",
        mirror.host
    );
    let files = Scratch::demo();
    files.write("registries.conf", conf);
    let mut launch = plan.launch(&[&format!("{origin}/demo:v1")]);
    launch.arg("--registries-conf").arg(files.path().join("registries.conf"));
    launch.arg("--ca-file").arg(mirror.ca_file()).arg("--auth-file").arg(mirror.auth_file());
    launch.run().exits(0).prints("created");
    plan.holds(&bundle);
}

#[test]
#[ignore = "needs a cluster"]
fn the_job_pulls_through_a_proxy_whose_password_is_only_in_a_secret() {
    let (plan, bundle, proxy) = (Plan::new(), Scratch::demo(), Proxy::start());
    let host = registry_on_loopback();
    let image = plan.push(&bundle).replace(&registry(), &host);
    plan.launch(&[&image, "--plain-http", &host, "--http-proxy", &proxy.url]).run().exits(0);
    plan.holds(&bundle);
    assert!(proxy.log().contains(&host), "{}", proxy.log());
    assert!(!json!(plan.0.list("jobs,pods,configmaps", "")).to_string().contains(PASSWORD));
}

/// An address of the registry that the proxy beside us can reach, and a pod cannot.
fn registry_on_loopback() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    // An address that is written as loopback would not go through the proxy.
    let address = format!("0.0.0.0:{}", listener.local_addr().unwrap().port());
    std::thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let server = TcpStream::connect(registry()).unwrap();
            let upward = (client.try_clone().unwrap(), server.try_clone().unwrap());
            for (mut from, mut to) in [upward, (server, client)] {
                std::thread::spawn(move || {
                    let _ = std::io::copy(&mut from, &mut to);
                    to.shutdown(std::net::Shutdown::Write)
                });
            }
        }
    });
    address
}

#[test]
#[ignore = "needs a cluster"]
fn the_rules_in_the_manual_are_enough() {
    let (plan, bundle) = (Plan::new(), Scratch::demo());
    let manual = include_str!("../../../docs/job.md");
    let rules = manual.rsplit_once("```yaml\n").unwrap().1.split_once("```").unwrap().0;
    let head = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: launch}";
    plan.0.apply(&format!("{head}\n{rules}"));
    let account = format!("--serviceaccount={}:default", plan.0.name);
    plan.0.kubectl(["create", "rolebinding", "launch", "--role=launch", &account]).run().exits(0);
    let login = plan.0.kubeconfig_of("default");
    let may_launch = ["auth", "can-i", "create", "jobs", "--kubeconfig"];
    eventually("the Role", || {
        plan.0.kubectl(may_launch).arg(login.path()).run().code.filter(|&code| code == 0)
    });

    let logins = json!({"auths": {registry(): {"username": "a", "password": "b"}}});
    bundle.write("auth.json", logins.to_string());
    let image = plan.push(&bundle);
    for flag in ["--split", "--pull-by=node"] {
        let mut launch = plan.launch(&[&image, flag, "--auth-file=auth.json"]);
        let ran = launch.env("KUBECONFIG", login.path()).current_dir(bundle.path()).run().exits(0);
        assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    }

    let without_plans = r#"--patch=[{"op": "remove", "path": "/rules/0"}]"#;
    plan.0.kubectl(["patch", "role", "launch", "--type=json", without_plans]).run().exits(0);
    let launch = || {
        let mut launch = plan.launch(&[&image, "--no-wait"]);
        launch.env("KUBECONFIG", login.path());
        launch
    };
    eventually("the narrower Role", || launch().run().code.filter(|&code| code == 6));
    let uid = plan.0.get("installplan/plan")["metadata"]["uid"].take();
    launch().args(["--install-plan-uid", uid.as_str().unwrap()]).run().exits(0);
}
