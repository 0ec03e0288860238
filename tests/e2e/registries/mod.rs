//! Pulls from Debian's docker-registry behind TLS and a password, through tinyproxy, from a mirror,
//! and from archives that skopeo wrote.

mod beside_skopeo;
mod generated_chains;
mod generated_confs;
mod generated_images;
mod generated_layers;
#[allow(dead_code)]
#[path = "../../cli/pull/image.rs"]
mod image;
mod names;
mod peers;
mod quirks;
#[allow(dead_code)]
#[path = "../../cli/pull/quirky.rs"]
mod quirky;
pub mod servers;
mod tls;

use std::process::Command;

use serde_json::{Value, json};

pub use self::servers::{Daemon, PASSWORD, PrivateRegistry, Proxy, Socks, closed_address};
pub use self::tls::Tls;
use crate::harness::{
    Namespace, crane, kubectl, manifests_of, push_bundle, registry, stored_files, unique, unpacker,
    unpacker_image, variable,
};
use crate::support::{Ran, Run, Scratch, fixture};

fn unpack(source: &str) -> Command {
    unpacker(["unpack", source, "-o=json", "-v"])
}

/// The current one, with nothing from the environment.
fn skopeo() -> Command {
    let mut command = Command::new("skopeo-1.22");
    command.env_clear().env("PATH", variable("PATH")).arg("--insecure-policy");
    command
}

/// `HOST:PORT`.
pub fn api_server() -> String {
    let view = ["config", "view", "--minify", "-o=jsonpath={.clusters[0].cluster.server}"];
    let server: url::Url = kubectl(view).run().exits(0).stdout.parse().unwrap();
    format!("{}:{}", server.host().unwrap(), server.port().unwrap_or(443))
}

#[track_caller]
fn assert_is_demo(configmap: &Value) {
    assert_eq!(stored_files(configmap), manifests_of(&fixture("demo")));
}

#[track_caller]
fn gives_the_demo(command: &mut Command) -> Ran {
    let ran = command.run().exits(0);
    assert_is_demo(&ran.json());
    assert!(!ran.stderr.contains(PASSWORD));
    ran
}

#[test]
#[ignore = "needs a cluster, docker-registry and openssl"]
fn a_private_registry_needs_its_ca_and_a_password() {
    let private = PrivateRegistry::start();
    let image = private.push(&fixture("demo"), "demo");
    let with_ca = |path| {
        let mut command = unpack(&image);
        command.arg("--ca-file").arg(path);
        command
    };
    let with_login = || {
        let mut command = unpack(&image);
        command.arg("--auth-file").arg(private.auth_file());
        command
    };
    with_login().run().exits(5).says("is not trusted").says("--ca-file");
    with_ca(private.ca_file()).run().exits(5).says("401 Unauthorized").says("--pull-secret");
    gives_the_demo(with_login().arg("--ca-file").arg(private.ca_file()));
    gives_the_demo(with_login().env("SSL_CERT_FILE", private.ca_file()));
    gives_the_demo(with_login().args(["--insecure-skip-tls-verify", &private.host]));
    with_login()
        .args(["--insecure-skip-tls-verify", &registry()])
        .run()
        .exits(5)
        .says("not trusted");

    let (home, ca) = (Scratch::demo(), std::fs::read(private.ca_file()).unwrap());
    home.write("roots/any-name", &ca).write(".config/containers/certs.d/other.example/ca.crt", &ca);
    gives_the_demo(with_login().arg("--ca-file").arg(home.path().join("roots")));
    with_login().env("HOME", home.path()).run().exits(5).says("not trusted");
    home.write(&format!(".config/containers/certs.d/{}/ca.crt", private.host), &ca);
    gives_the_demo(with_login().env("HOME", home.path()));
}

#[test]
#[ignore = "needs a cluster, docker-registry and openssl"]
fn a_client_certificate_comes_from_certs_d() {
    let private = PrivateRegistry::with(Tls::Mutual, false);
    let image = private.push(&fixture("demo"), "demo");
    let ran = unpack(&image).arg("--ca-file").arg(private.ca_file()).run();
    ran.exits(5).says("client certificate");
    gives_the_demo(unpack(&image).arg("--ca-file").arg(private.certs_d()));
}

#[test]
#[ignore = "needs a cluster, docker-registry and openssl"]
fn a_self_signed_certificate_is_trusted_only_when_named() {
    let private = PrivateRegistry::with(Tls::SelfSigned, false);
    let image = private.push(&fixture("demo"), "demo");
    unpack(&image).run().exits(5).says("it is self-signed").says("--ca-file");
    gives_the_demo(unpack(&image).arg("--ca-file").arg(private.ca_file()));
}

#[test]
#[ignore = "needs a cluster, docker-registry and openssl"]
fn a_job_pulls_with_each_type_of_pull_secret() {
    let (private, namespace) = (PrivateRegistry::start(), Namespace::new("pull-secret"));
    let image = private.push(&fixture("demo"), "demo");
    let kubectl = |line: String| namespace.kubectl(line.split(' ')).run().exits(0);
    kubectl(format!("create configmap ca --from-file={}", private.ca_file().display()));
    kubectl("create role unpack --verb=get,create,update --resource=configmaps,secrets".into());
    let account = format!("--serviceaccount={}:default", namespace.name);
    kubectl(format!("create rolebinding unpack --role=unpack {account}"));

    let config = private.docker_config();
    let secrets = [("dockerconfigjson", &config), ("dockercfg", &config["auths"])];
    for (name, logins) in secrets {
        let secret = format!("create secret generic {name} --type=kubernetes.io/{name}");
        kubectl(format!("{secret} --from-literal=.{name}={logins}"));
        let secrets = format!("--pull-secret=absent,{}/{name}", namespace.name);
        namespace.apply(&job(name, &["unpack", &image, "--configmap", name, &secrets]));
    }
    namespace.apply(&job("denied", &["unpack", &image, "--pull-secret=absent"]));

    for (name, _) in secrets {
        let end = namespace.wait_for_job(name);
        assert!(end.succeeded, "{end:?}");
        assert_is_demo(&namespace.get(&format!("configmap/{name}")));
    }
    let end = namespace.wait_for_job("denied");
    let cause = format!("tried the Secret {}/absent: it does not exist", namespace.name);
    assert!(end.exit_code == Some(5) && end.message.contains(&cause), "{end:?}");
}

/// With the ConfigMap `ca` as its roots.
fn job(name: &str, arguments: &[&str]) -> Value {
    let container = json!({
        "name": "unpack",
        "image": unpacker_image(),
        "args": arguments,
        "env": [{"name": "BUNDLE_UNPACKER_CA_FILE", "value": "/ca"}],
        "volumeMounts": [{"name": "ca", "mountPath": "/ca"}],
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let pod = json!({
        "restartPolicy": "Never",
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [{"name": "ca", "configMap": {"name": "ca"}}],
    });
    let spec = json!({"backoffLimit": 0, "template": {"spec": pod}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
}

#[test]
#[ignore = "needs a cluster, docker-registry, openssl and tinyproxy"]
fn a_proxy_carries_the_registry_and_the_api_server() {
    let (private, proxy) = (PrivateRegistry::with(Tls::PrivateCa, false), Proxy::start());
    let (image, namespace) = (private.push(&fixture("demo"), "demo"), Namespace::new("proxy"));
    let api_server = api_server();
    let tunnels = |host: &str| proxy.log().matches(&format!("CONNECT {host} ")).count();
    let mut command = namespace.unpacker(["unpack", &image, "--configmap=bundle", "-v"]);
    command.arg("--ca-file").arg(private.ca_file()).env("HTTPS_PROXY", &proxy.url);

    let address = |host: &str| host.rsplit_once(':').unwrap().0.to_owned();
    let direct = format!("{}/32,{}/32", address(&private.host), address(&api_server));
    command.env("NO_PROXY", direct).run().exits(0).prints("created");
    assert_eq!((tunnels(&private.host), tunnels(&api_server)), (0, 0));

    namespace.delete("configmap/bundle");
    command.env_remove("NO_PROXY").run().exits(0).prints("created");
    assert!(tunnels(&private.host) > 0 && tunnels(&api_server) > 0, "{}", proxy.log());
    assert_is_demo(&namespace.get("configmap/bundle"));
}

#[test]
#[ignore = "needs a cluster"]
fn a_mirror_serves_while_the_origin_is_down() {
    let name = unique("mirrored");
    push_bundle(&fixture("demo"), &format!("copy/{name}"));
    let origin = closed_address();
    let image = format!("{origin}/{name}:v1");
    let refused = format!("cannot connect to {origin}");
    unpack(&image).arg("--timeout=3s").run().exits(75).says(&refused);

    let ran = gives_the_demo(unpack(&image).arg(format!("--mirror={origin}={}/copy", registry())));
    assert_eq!(ran.json()["metadata"]["annotations"]["olm.sourceImage"], image);
}

#[test]
#[ignore = "needs a cluster and skopeo"]
fn what_skopeo_wrote_is_read() {
    let image = format!("docker://{}", push_bundle(&fixture("demo"), &unique("skopeo")));
    let folder = tempfile::tempdir().unwrap();
    for (format, name, flags) in [
        ("oci", "plain:v1", &[][..]),
        ("oci", "zstd", &["--dest-compress-format=zstd"]),
        ("oci-archive", "oci.tar", &[]),
        ("docker-archive", "docker.tar:a.example/demo:v1", &[]),
        ("docker-archive", "untagged.tar", &[]),
    ] {
        let archive = format!("{format}:{}/{name}", folder.path().display());
        let mut skopeo = Command::new("skopeo");
        skopeo.args(["--insecure-policy", "copy", "--src-tls-verify=false"]).args(flags);
        skopeo.args([&image, &archive]).run().exits(0);
        gives_the_demo(&mut unpack(&archive));
    }
    let archive = folder.path().join("crane.tar");
    crane(["pull", image.trim_start_matches("docker://")]).arg(&archive).run().exits(0);
    gives_the_demo(&mut unpack(&format!("docker-archive:{}", archive.display())));
}

#[test]
#[ignore = "needs a cluster"]
fn a_bundle_on_a_base_of_200_mb_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let (base, bundle) = (folder.path().join("base.tar.gz"), folder.path().join("bundle.tar"));
    let stored = flate2::Compression::none();
    let file = std::fs::File::create(&base).unwrap();
    let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(file, stored));
    for number in 0..10_000 {
        let mut header = tar::Header::new_gnu();
        header.set_size(20_000);
        builder.append_data(&mut header, format!("usr/lib/{number}"), &[0; 20_000][..]).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap();
    let mut tar = Command::new("tar");
    tar.arg("-cf").arg(&bundle).arg("-C").arg(fixture("demo")).arg(".").run().exits(0);

    let image = format!("{}/large-base:{}", registry(), unique("v1"));
    crane(["append", "-t", &image, "-f"]).arg(base).arg("-f").arg(bundle).run().exits(0);
    gives_the_demo(&mut unpack(&image));
}
