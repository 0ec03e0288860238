//! A file's content, given to a setting that wants its path, is never shown.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::image::Image;
use super::pull;
use crate::support::{Ran, Run, unpacker};

const CONTENTS: [&str; 5] = [
    r#"{"auths":{"a.example":{"username":"u","password":"hunter2"}}}"#,
    "{\n  \"auths\": {\n    \"a.example\": {\"auth\": \"hunter2\"}\n  }\n}",
    "apiVersion: v1\nusers:\n- user:\n    token: hunter2\n",
    "-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----",
    "eyJhdXRocyI6eyJhIjp7fX19hunter2=",
];
/// Each also has a variable.
const FLAGS: [&str; 9] = [
    "auth-file",
    "ca-file",
    "catalog",
    "mirror-sets",
    "output-dir",
    "registries-conf",
    "signature-policy",
    "termination-log",
    "verify-key",
];

#[track_caller]
fn assert_is_refused(ran: Ran) {
    ran.exits(2).says("not the path of a file").never_shows("hunter2");
}

#[test]
fn content_in_a_variable_is_refused_unquoted() {
    let server = Image::demo().serve();
    let ours =
        FLAGS.map(|flag| format!("BUNDLE_UNPACKER_{}", flag.to_uppercase().replace('-', "_")));
    let others = ["REGISTRY_AUTH_FILE", "DOCKER_CONFIG", "SSL_CERT_FILE"].map(String::from);
    for content in CONTENTS {
        for name in ours.iter().chain(&others) {
            let mut command = unpacker();
            command
                .args(["unpack", &server.image(), "--plain-http", &server.host])
                .env(name, content);
            assert_is_refused(command.run());
            command.arg("--help").run().exits(0).never_shows("hunter2");
        }
        let mut command = unpacker();
        command.args(["unpack", "./tests/fixtures/demo", "--configmap=a"]);
        assert_is_refused(command.env("KUBECONFIG", content).run());
        assert_is_refused(unpacker().arg("unpack").env("BUNDLE_UNPACKER_SOURCE", content).run());
    }
    assert!(server.requests().is_empty());
}

#[test]
fn content_after_a_flag_is_refused_unquoted_however_the_shell_splits_it() {
    for content in CONTENTS {
        for flag in FLAGS.iter().chain(&["kubeconfig"]) {
            let command = || {
                let mut command = unpacker();
                command.args(["unpack", "./tests/fixtures/demo"]);
                command
            };
            assert_is_refused(command().arg(format!("--{flag}={content}")).run());
            assert_is_refused(command().arg(format!("--{flag}")).arg(content).run());
            assert_is_refused(
                command().arg(format!("--{flag}")).args(content.split_whitespace()).run(),
            );
        }
        for line in ["validate", "diff ./tests/fixtures/demo", "alpha bundle extract -c a -k"] {
            assert_is_refused(unpacker().args(line.split(' ')).arg(content).run());
        }
    }
}

#[test]
fn a_bare_secret_is_not_shown_as_a_missing_file() {
    let server = Image::demo().serve();
    for secret in ["user:hunter2".into(), "ghp_hunter2".into(), BASE64_STANDARD.encode("u:hunter2")]
    {
        for flag in ["--auth-file", "--ca-file", "--verify-key", "--signature-policy"] {
            pull(&server).args([flag, &secret]).run().exits(2).never_shows(&secret);
        }
    }
}

#[test]
fn an_empty_variable_does_not_turn_signatures_off() {
    for name in ["BUNDLE_UNPACKER_VERIFY_KEY", "BUNDLE_UNPACKER_SIGNATURE_POLICY"] {
        for line in ["validate ./tests/fixtures/demo", "alpha bundle extract -m ./absent -c a"] {
            let mut command = unpacker();
            command.args(line.split(' ')).env(name, "");
            command.run().exits(2).says(&format!("{name} is set, but empty"));
            command.arg("--help").run().exits(0);
        }
    }
}
