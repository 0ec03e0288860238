//! The program under the name `opm`, as far as it goes without a cluster.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::server::{Reply, Server};
use crate::support::{BINARY, Run, Scratch, unpacker};

/// A folder like the image's `/bin`.
struct Bin(tempfile::TempDir);

impl Bin {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        symlink(BINARY, folder.path().join("opm")).unwrap();
        Self(folder)
    }

    fn with_upstream() -> Self {
        let bin = Self::new();
        symlink("/bin/echo", bin.0.path().join("opm.upstream")).unwrap();
        bin
    }

    fn opm(&self, arguments: &str) -> Command {
        let mut command = Command::new("opm");
        command.env_clear().env("PATH", self.0.path()).env("HOME", "/nonexistent");
        command.args(arguments.split_whitespace());
        command
    }
}

#[test]
fn the_small_image_says_that_it_has_one_command() {
    for other in ["serve /configs", "alpha bundle unpack x", "version", "validate .", ""] {
        Bin::new().opm(other).run().exits(2).says("only `opm alpha bundle extract`");
    }
}

#[test]
fn every_other_command_goes_to_the_real_opm() {
    let bin = Bin::with_upstream();
    bin.opm("serve /configs --cache-dir=/x").run().exits(0).prints("serve /configs --cache-dir=/x");
    let mut by_path = Command::new(bin.0.path().join("opm"));
    by_path.env_clear().args(["alpha", "bundle", "unpack"]).run().exits(0).prints("bundle unpack");
    bin.opm("alpha bundle extract --help").run().exits(0).prints("--manifestsdir");
}

#[test]
fn a_real_opm_that_cannot_run_is_named() {
    let bin = Bin::new();
    let upstream = bin.0.path().join("opm.upstream");
    fs::write(&upstream, "").unwrap();
    fs::set_permissions(&upstream, Permissions::from_mode(0o644)).unwrap();
    bin.opm("serve").run().exits(2).says("opm.upstream");
}

/// Each gets as far as looking for a cluster, which it does only for a bundle that fits.
#[test]
fn go_spellings_of_the_flags_are_understood() {
    let bundle = Scratch::demo();
    for line in [
        "alpha bundle extract -m ./ -n ns -c name -z",
        "alpha bundle extract -m=. -n=ns -c=name -z=false --debug",
        "alpha bundle extract -m. -zcname -l 0x100000 --debug=F",
        "alpha bundle extract --manifestsdir . --configmapname a --configmapname=b --gzip=True",
        "alpha bundle extract -m . -c name --datalimit=18446744073709551615 --kubeconfig=",
        "--skip-tls alpha -c serve bundle --use-http=true extract -m . --skip-tls-verify",
    ] {
        let ran = Bin::new().opm(line).current_dir(bundle.path()).run();
        ran.exits(6).says("no cluster is configured");
    }
}

#[test]
fn the_cause_goes_to_the_termination_log() {
    let bundle = Scratch::demo();
    fs::remove_file(bundle.path().join(Scratch::DEMO_CSV)).unwrap();
    bundle.write("log", "");
    let mut command = unpacker();
    command.args(["alpha", "bundle", "extract", "-c", "name", "-m"]).arg(bundle.path());
    command.env("BUNDLE_UNPACKER_TERMINATION_LOG", bundle.path().join("log")).run().exits(3);
    assert!(bundle.read("log").contains("ClusterServiceVersion"), "{}", bundle.read("log"));
}

#[test]
fn a_bundle_past_the_datalimit_is_not_sent_to_a_flag_that_opm_lacks() {
    let bundle = Scratch::demo();
    let bin = Bin::new();
    let ran =
        bin.opm("alpha bundle extract -m . -c name -z -l 100").current_dir(bundle.path()).run();
    assert!(!ran.exits(4).stderr.contains("pass --split"));
}

#[test]
fn an_invalid_bundle_is_reported_while_the_api_server_is_down() {
    let (bundle, server) =
        (Scratch::demo(), Server::start(|_| Reply::new(503, "").header("retry-after", "60")));
    fs::remove_file(bundle.path().join(Scratch::DEMO_CSV)).unwrap();
    bundle.write("config", server.kubeconfig(serde_json::json!({})).to_string());
    let mut command = unpacker();
    command.args(["alpha", "bundle", "extract", "-c=name", "-m=.", "-k=config"]);
    command.env("BUNDLE_UNPACKER_TIMEOUT", "90s").current_dir(bundle.path()).run().exits(3);
    assert!(server.requests().len() < 2, "it waited for the server");
}
