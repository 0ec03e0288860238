//! With `--log-format json`, each line of both outputs of the Job's commands is JSON.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{Run, Scratch, unpacker};

fn records(log: &str) -> Vec<Value> {
    log.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

#[test]
fn results_findings_and_failures_are_lines_of_json() {
    let (warned, broken, output) = (Scratch::demo(), Scratch::demo(), Scratch::demo());
    warned.write("manifests/kindless.yaml", "a: b\n");
    broken.write("manifests/broken.yaml", "a: [");
    let [warned, broken, output] = [&warned, &broken, &output].map(|at| at.path().display());
    for (words, code, reason) in [
        (format!("unpack {warned}"), 0, None),
        (format!("unpack {warned} ./tests/fixtures/demo -o json -v"), 0, None),
        (format!("unpack {warned} --output-dir {output}/new"), 0, None),
        (format!("unpack {broken}"), 3, Some("InvalidBundle")),
        (format!("validate {warned} {broken}"), 3, Some("InvalidBundle")),
        (format!("validate {warned} -o json"), 0, None),
        ("unpack --no-such-flag".into(), 2, Some("InvalidArgument")),
        ("unpack ./a --timeout=soon".into(), 2, Some("InvalidArgument")),
        ("alpha bundle extract --no-such-flag".into(), 2, Some("InvalidArgument")),
        ("copy-self ./nowhere/a".into(), 1, Some("InternalError")),
    ] {
        let command = || {
            let mut command = unpacker();
            command.args(words.split(' '));
            command
        };
        for ran in [
            command().arg("--log-format=json").run(),
            command().args(["--log-format", "json"]).run(),
            command().env("BUNDLE_UNPACKER_LOG_FORMAT", "json").run(),
        ] {
            let ran = ran.exits(code);
            assert!(code != 0 || !ran.stdout.is_empty(), "{words}");
            let records = records(&(ran.stdout + &ran.stderr));
            assert_eq!(records.last().unwrap()["reason"].as_str(), reason, "{words}");
        }
    }
}

#[test]
fn so_is_the_failure_to_copy_a_bundle() {
    let (image, volume) = (Scratch::demo(), tempfile::tempdir().unwrap());
    std::fs::File::create(image.path().join("manifests/a")).unwrap().set_len(1 << 36).unwrap();
    let mut command = unpacker();
    command.arg("copy-bundle").args([image.path(), volume.path()]).arg("--log-format=json");
    assert_eq!(records(&command.run().exits(4).stderr)[0]["reason"], "LimitExceeded");
}

#[test]
fn so_is_a_signal() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap().to_string();
    let mut command = unpacker();
    command.args(["unpack", &format!("{host}/a:1"), "--plain-http", &host, "--log-format=json"]);
    let child = command.stderr(Stdio::piped()).spawn().unwrap();
    let _connection = listener.accept().unwrap();
    Command::new("sh").args(["-c", &format!("kill {}", child.id())]).run().exits(0);
    let log = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert_eq!(records(&log).last().unwrap()["reason"], "Interrupted");
}
