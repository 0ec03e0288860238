//! `unpack` with no cluster: printing, and how a run ends.

use std::fs;
use std::io::Read;
use std::net::TcpListener;
use std::process::{Command, Stdio};

use crate::support::{Run, Scratch, fixture, unpacker};

fn unpack(bundle: &Scratch) -> Command {
    let mut command = unpacker();
    command.arg("unpack").arg(bundle.path());
    command
}

#[test]
fn prints_a_configmap_in_olms_format() {
    let demo = Scratch::demo();
    let configmap = unpack(&demo)
        .args(["--encoding", "plain", "-o", "json", "-n", "ops"])
        .run()
        .exits(0)
        .json();
    assert_eq!(configmap["data"]["demo.clusterserviceversion.yaml"], demo.read(Scratch::DEMO_CSV));
    assert_eq!(configmap["data"].as_object().unwrap().len(), 3);
    let metadata = &configmap["metadata"];
    assert_eq!(metadata["namespace"], "ops");
    assert_eq!(metadata["labels"]["olm.managed"], "true");
    assert_eq!(metadata["annotations"]["operators.operatorframework.io.bundle.package.v1"], "demo");
    assert!(metadata["annotations"].get("olm.contentEncoding").is_none());

    let yaml = unpack(&demo)
        .run()
        .exits(0)
        .prints("olm.contentEncoding: gzip+base64")
        .says("3 objects as gzip");
    assert_eq!(unpack(&demo).run().stdout, yaml.stdout);
}

#[test]
fn several_sources_print_as_a_list_and_one_bad_one_prints_nothing() {
    let (one, other) = (Scratch::demo(), Scratch::demo());
    let list = unpack(&one).arg(other.path()).args(["-o", "json"]).run().exits(0).json();
    assert_eq!(list["kind"], "List");
    assert_ne!(list["items"][0]["metadata"]["name"], list["items"][1]["metadata"]["name"]);

    other.write("manifests/broken.yaml", "a: [");
    let ran = unpack(&one).arg(other.path()).arg("./absent").run().exits(5);
    assert_eq!(
        ran.says("broken.yaml:1").says("no such directory").says("2 of 3 sources failed").stdout,
        ""
    );
}

#[test]
fn a_dry_run_with_the_plans_uid_needs_no_cluster() {
    let flags = ["--install-plan", "plan", "--install-plan-uid", "1234", "--dry-run", "-o", "json"];
    let metadata = &unpack(&Scratch::demo()).args(flags).run().exits(0).json()["metadata"];
    assert!(metadata["name"].as_str().unwrap().starts_with("plan-"));
    assert_eq!(metadata["ownerReferences"][0]["uid"], "1234");
    unpack(&Scratch::demo())
        .args(["--configmap", "a"])
        .run()
        .exits(6)
        .says("no cluster is configured");
}

#[test]
fn a_proxy_for_the_api_server_never_shows_its_password() {
    let (bundle, server) = (Scratch::demo(), TcpListener::bind("127.0.0.1:0").unwrap());
    // Loopback would not go through a proxy.
    let address = format!("0.0.0.0:{}", server.local_addr().unwrap().port());
    let kubeconfig = format!(
        "{{current-context: c, contexts: [{{name: c, context: {{cluster: c}}}}], \
        clusters: [{{name: c, cluster: {{server: 'http://{address}'}}}}]}}"
    );
    let mut command = unpack(bundle.write("kubeconfig", kubeconfig));
    command.args(["--configmap", "a"]).env("KUBECONFIG", bundle.path().join("kubeconfig"));
    let ran = command.env("HTTP_PROXY", format!("http://{address}#hunter2@{address}")).run();
    assert!(!ran.exits(2).says("cannot use HTTP_PROXY").stderr.contains("hunter2"));
}

#[test]
fn a_pull_secrets_content_in_place_of_its_name_is_not_shown() {
    let pasted = r#"{"auths": {"registry.example": {"auth": "hunter2"}}}"#;
    unpack(&Scratch::demo()).args(["--pull-secret", pasted]).run().exits(2).never_shows("hunter2");
}

#[test]
fn wrong_usage_exits_2() {
    let demo = Scratch::demo();
    for flags in [
        ["--max-size", "2Mi"],
        ["--configmap", "Upper"],
        ["--install-plan-uid", "1"],
        ["--timeout", "5"],
        ["--source-image", "x@junk"],
        ["--source-image", "x@sha256:12"],
        ["--source-image", "not an image"],
    ] {
        unpack(&demo).args(flags).run().exits(2);
    }
    unpack(&demo)
        .arg(fixture("demo"))
        .args(["--configmap", "a"])
        .run()
        .exits(2)
        .says("takes one source");
}

#[test]
fn the_cause_goes_to_the_termination_log_as_text() {
    let bundle = Scratch::demo();
    bundle.write("log", "").write("manifests/\x1b[2J\n.yaml", "a: [");
    let log = bundle.path().join("log");
    let mut job = unpacker();
    job.arg("unpack")
        .env("BUNDLE_UNPACKER_SOURCE", bundle.path())
        .env("BUNDLE_UNPACKER_TERMINATION_LOG", &log);
    assert!(!job.run().exits(3).stderr.contains('\x1b'));
    let cause = bundle.read("log");
    assert!(cause.lines().next().unwrap().ends_with("is not a valid bundle: 1 error"), "{cause}");
    assert!(cause.contains(r"manifests/\u{1b}[2J\n.yaml:1:"), "{cause}");

    job.env("BUNDLE_UNPACKER_SOURCE", fixture("demo"))
        .env("BUNDLE_UNPACKER_MAX_SIZE", "100")
        .run()
        .exits(4);
    assert!(bundle.read("log").contains("over the limit of 100"));
}

#[test]
fn an_empty_variable_counts_as_unset() {
    let names =
        ["VERBOSE", "TIMEOUT", "NAMESPACE", "SPLIT", "CA_FILE", "INSTALL_PLAN", "OUTPUT_DIR"];
    let empty = names.map(|name| (format!("BUNDLE_UNPACKER_{name}"), ""));
    unpack(&Scratch::demo()).envs(empty).run().exits(0).prints("kind: ConfigMap");
}

#[test]
fn a_bundle_in_other_folders_is_written_out_in_the_usual_ones() {
    let (bundle, out) = (Scratch::demo(), tempfile::tempdir().unwrap());
    fs::rename(bundle.path().join("manifests"), bundle.path().join("deploy")).unwrap();
    bundle.replace("metadata/annotations.yaml", "manifests/", "deploy/");
    unpack(&bundle).arg("--output-dir").arg(out.path()).run().exits(0);
    unpacker().args(["validate", "--strict"]).arg(out.path()).run().exits(0);
}

#[test]
fn sigterm_ends_a_run_that_is_waiting() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = silent.local_addr().unwrap().to_string();
    let mut command = unpacker();
    command.args(["unpack", &format!("{host}/bundle:1"), "--plain-http", &host, "--timeout", "0"]);
    let child = command.stderr(Stdio::piped()).spawn().unwrap();
    let (mut connection, _) = silent.accept().unwrap();
    connection.read_exact(&mut [0]).unwrap();
    Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).run().exits(0);
    let ended = child.wait_with_output().unwrap();
    assert_eq!(
        (ended.status.code(), &ended.stderr[..]),
        (Some(75), &b"error: stopped by SIGTERM\n"[..])
    );
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    unpack(&Scratch::demo()).stdout(writer).run().exits(0);
}

#[test]
fn names_that_would_overflow_etcd_count_against_the_limit() {
    let bundle = Scratch::demo();
    for index in 0..4000 {
        let object = format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s{index}}}}}");
        bundle.write(&format!("manifests/{index:0195}.yaml"), format!("---\n{object:180}"));
    }
    let run = |words: &str| unpacker().args(words.split(' ')).arg(bundle.path()).run();
    run("unpack --encoding=plain").exits(4).says("1.5 MiB that etcd takes");
    assert_eq!(run("inspect -o json").exits(0).json()["sizes"]["plain"]["fits"], false);
}
