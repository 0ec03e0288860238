//! Each test has skopeo pull from the same server, in the same way.

use std::process::Command;

use serde_json::json;

use super::{PASSWORD, PrivateRegistry, Socks, Tls, closed_address, gives_the_demo, unpack};
use crate::harness::{Namespace, crane, kubectl, push_bundle, registry, unique, unpacker_image};
use crate::support::{Run, Scratch, fixture};

fn skopeo(image: &str) -> Command {
    let mut command = Command::new("skopeo");
    command.env_clear().args(["inspect", "--raw", &format!("docker://{image}")]);
    command
}

#[test]
#[ignore = "needs a cluster, docker-registry, openssl and skopeo"]
fn every_certificate_works_where_it_does_for_skopeo() {
    for tls in Tls::ALL {
        println!("{tls:?}");
        let private = PrivateRegistry::with(tls, false);
        let image = private.push(&fixture("demo"), "demo");
        let (mut theirs, mut ours) = (skopeo(&image), unpack(&image));
        theirs.arg("--cert-dir").arg(private.certs_d().join(&private.host));
        ours.arg("--ca-file").arg(private.certs_d());
        if tls == Tls::Version1 {
            theirs.run().exits(1);
            ours.run().exits(5).says("version 1").says("--insecure-skip-tls-verify");
            theirs.arg("--tls-verify=false");
            ours.args(["--insecure-skip-tls-verify", &private.host]);
        } else {
            skopeo(&image).run().exits(1);
            unpack(&image).run().exits(5).says("is not trusted");
        }
        theirs.run().exits(0);
        gives_the_demo(&mut ours);
    }
}

#[test]
#[ignore = "needs a cluster, docker-registry, openssl and skopeo"]
fn an_insecure_registry_that_answers_over_tls_is_not_asked_without() {
    let (private, folder) = (PrivateRegistry::with(Tls::PrivateCa, false), Scratch::demo());
    folder.write("conf", format!("[[registry]]\nlocation = '{}'\ninsecure = true", private.host));
    let mut ours = unpack(&format!("{}/absent:v1", private.host));
    let ran = ours.arg("--registries-conf").arg(folder.path().join("conf")).run();
    ran.exits(5).says("404 Not Found").never_shows("http://");
}

#[test]
#[ignore = "needs a cluster, docker-registry, openssl and skopeo"]
fn leftovers_in_certs_d_are_passed_over() {
    let private = PrivateRegistry::with(Tls::PrivateCa, false);
    let (image, own) =
        (private.push(&fixture("demo"), "demo"), private.certs_d().join(&private.host));
    std::fs::write(own.join("empty.crt"), "").unwrap();
    std::os::unix::fs::symlink("gone", own.join("dangling.crt")).unwrap();
    skopeo(&image).arg("--cert-dir").arg(&own).run().exits(0);
    gives_the_demo(unpack(&image).arg("--ca-file").arg(private.certs_d())).says("dangling.crt");
}

#[test]
#[ignore = "needs a cluster, docker-registry, openssl and skopeo"]
fn a_key_in_certs_d_needs_its_certificate() {
    let private = PrivateRegistry::with(Tls::PrivateCa, false);
    let (image, own) =
        (private.push(&fixture("demo"), "demo"), private.certs_d().join(&private.host));
    std::fs::remove_file(own.join("me.cert")).unwrap();
    skopeo(&image).arg("--cert-dir").arg(&own).run().exits(1);
    unpack(&image).arg("--ca-file").arg(private.certs_d()).run().exits(2).says("me.key");
}

#[test]
#[ignore = "needs a cluster, docker-registry, openssl and skopeo"]
fn registry_auth_file_hides_the_other_auth_files() {
    let (private, home) = (PrivateRegistry::start(), Scratch::demo());
    let image = private.push(&fixture("demo"), "demo");
    home.write(".docker/config.json", private.docker_config().to_string())
        .write("empty.json", "{}");
    let mut theirs = super::skopeo();
    theirs.args(["inspect", "--raw", &format!("docker://{image}")]);
    for mut command in [theirs, unpack(&image)] {
        command.env("HOME", home.path()).env("SSL_CERT_FILE", private.ca_file()).run().exits(0);
        let ran = command.env("REGISTRY_AUTH_FILE", home.path().join("empty.json")).run();
        assert_ne!(ran.code, Some(0), "{command:?}");
    }
}

#[test]
#[ignore = "needs a cluster, docker-registry, openssl, skopeo and microsocks"]
fn a_socks_proxy_carries_a_pull() {
    let (private, socks) = (PrivateRegistry::with(Tls::PrivateCa, false), Socks::start());
    let image = private.push(&fixture("demo"), "demo");
    let (mut theirs, mut ours) = (skopeo(&image), unpack(&image));
    for (variable, is_used) in [("ALL_PROXY", false), ("HTTPS_PROXY", true)] {
        for command in [&mut theirs, &mut ours] {
            let before = socks.connections();
            command.env("SSL_CERT_FILE", private.ca_file()).env(variable, &socks.url);
            command.run().exits(0).never_shows(PASSWORD);
            assert_eq!(socks.connections() > before, is_used, "{command:?}");
        }
    }
    ours.env("HTTPS_PROXY", socks.url.replace(PASSWORD, "wrong"))
        .run()
        .exits(5)
        .says("credentials");
}

#[test]
#[ignore = "needs a cluster and skopeo"]
fn registries_conf_has_drop_ins_and_may_have_an_idle_table() {
    let (name, origin, home) = (unique("drop-in"), closed_address(), Scratch::demo());
    push_bundle(&fixture("demo"), &name);
    let (conf, image) = (".config/containers/registries.conf", format!("{origin}/{name}:v1"));
    home.write(conf, "[[registry]]\nlocation = 'odd_host'\n");
    let mirror = format!("mirror = [{{location = '{}', insecure = true}}]", registry());
    home.write(
        &format!("{conf}.d/a.conf"),
        format!("[[registry]]\nlocation = '{origin}'\n{mirror}"),
    );
    skopeo(&image).env("HOME", home.path()).run().exits(0);
    let ran = gives_the_demo(unpack(&image).arg("--registries-conf").arg(home.path().join(conf)));
    ran.says("odd_host");
}

/// The kubelet, not skopeo, is the peer in the rest.
#[test]
#[ignore = "needs a cluster, docker-registry and openssl"]
fn a_forbidden_pull_secret_fails_only_a_pull_that_needs_it() {
    let (private, namespace) = (PrivateRegistry::start(), Namespace::new("forbidden"));
    let account = namespace.kubeconfig_of("default");
    let pull = |image: String| {
        let mut command = unpack(&image);
        command
            .args(["--pull-secret=mine", "-n", &namespace.name])
            .env("KUBECONFIG", account.path());
        command.arg("--ca-file").arg(private.ca_file());
        command
    };
    gives_the_demo(&mut pull(push_bundle(&fixture("demo"), &namespace.name)));
    pull(private.push(&fixture("demo"), "demo")).run().exits(6).says(r#"resources: ["secrets"]"#);
}

mod alone {
    use super::*;

    const CRD: &str = "imagedigestmirrorsets.config.openshift.io";

    #[test]
    #[ignore = "needs a cluster"]
    fn the_clusters_mirror_sets_serve_a_pull_and_a_job() {
        let (namespace, origin) = (Namespace::new("mirror-sets"), closed_address());
        let copy = push_bundle(&fixture("demo"), &format!("copy/{}", namespace.name));
        let digest = crane(["digest", &copy]).run().exits(0).stdout;
        let image = format!("{origin}/{}@{}", namespace.name, digest.trim());
        kubectl(["delete", "crd", CRD, "--ignore-not-found"]).run().exits(0);
        unpack(&image).arg("--cluster-mirror-sets").run().exits(6).says("only OpenShift has them");

        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        namespace.apply(&json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": CRD},
            "spec": {
                "group": "config.openshift.io",
                "scope": "Cluster",
                "names": {"kind": "ImageDigestMirrorSet", "plural": "imagedigestmirrorsets"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
            },
        }));
        kubectl(["wait", "--for=condition=Established", "crd", CRD]).run().exits(0);
        let mirrors = [format!("{}/copy", registry())];
        namespace.apply(&json!({
            "apiVersion": "config.openshift.io/v1",
            "kind": "ImageDigestMirrorSet",
            "metadata": {"name": "copy"},
            "spec": {"imageDigestMirrors": [{"source": origin, "mirrors": mirrors}]},
        }));
        gives_the_demo(unpack(&image).arg("--cluster-mirror-sets"));
        namespace.install_plan("plan");
        let mut launch = namespace.unpacker(["launch", &image, "--install-plan=plan"]);
        launch.args(["--cluster-mirror-sets", "--unpacker-image", &unpacker_image()]);
        launch.run().exits(0).prints("configmap/");
        kubectl(["delete", "crd", CRD]).run().exits(0);
    }
}
