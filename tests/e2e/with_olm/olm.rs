//! Runs an unmodified OLM beside the tests, with our image as its `--opmImage`.
//!
//! `OLM_BIN` names a folder with OLM's programs and CRDs; docs/architecture.md lists them.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::json;

use crate::harness::{
    Feed, Namespace, crane, eventually, kubectl, registry, unpacker_image, variable,
};
use crate::support::Run;

/// Starts OLM's two operators, once for the whole test process, and waits until they work.
pub fn start() {
    static OLM: LazyLock<[Daemon; 2]> = LazyLock::new(start_operators);
    LazyLock::force(&OLM);
}

/// A file in the folder that `OLM_BIN` names.
pub fn program(name: &str) -> PathBuf {
    let path = Path::new(&variable("OLM_BIN")).join(name);
    assert!(
        path.exists(),
        "{} is missing: docs/architecture.md says what OLM_BIN holds",
        path.display()
    );
    path
}

/// A program that runs until this value is dropped or the test process ends, however it ends.
pub struct Daemon(Child);

impl Daemon {
    /// Its output goes to `target/tmp/NAME.log`.
    pub fn start(name: &str, arguments: &[&str]) -> Self {
        // OLM's operators exit when they want a restart, as a Deployment would give them. The
        // shell's input closes when we are gone, and it then kills its own process group.
        const SUPERVISOR: &str = r#"while :; do "$@"; sleep 1; done & read -r _; kill -KILL 0"#;

        let log = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.log"));
        fs::write(&log, "").unwrap();
        let log = File::options().append(true).open(log).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", SUPERVISOR, name]).arg(program(name)).args(arguments).process_group(0);
        shell.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log);
        Self(shell.spawn().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Waiting closes the input first.
        let _ = self.0.wait();
    }
}

fn start_operators() -> [Daemon; 2] {
    let crds = program("crds");
    kubectl(["apply", "--server-side", "--force-conflicts", "-f"]).arg(&crds).run().exits(0);
    kubectl(["wait", "--for=condition=Established", "--timeout=4m", "-f"])
        .arg(&crds)
        .run()
        .exits(0);
    let home = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "olm"}});
    kubectl(["apply", "-f", "-"]).feed(home).run().exits(0);

    let shared = ["--namespace=olm", "--writeStatusName="];
    let opm_image = format!("--opmImage={}", unpacker_image());
    let util_image = format!("--util-image={}", push_util_image());
    let catalog_flags = [opm_image.as_str(), &util_image, "--set-workload-user-id=true"];
    let operators = [
        Daemon::start("olm", &[&shared[..], &["--writePackageServerStatusName="]].concat()),
        Daemon::start("catalog", &[&shared[..], &catalog_flags].concat()),
    ];
    wait_until_both_work();
    operators
}

/// Gives each operator an object, and waits for it to write that object's status.
fn wait_until_both_work() {
    let namespace = Namespace::new("olm-probe");
    namespace.apply(&json!({
        "apiVersion": "operators.coreos.com/v1",
        "kind": "OperatorGroup",
        "metadata": {"name": "probe"},
        "spec": {"targetNamespaces": [namespace.name]},
    }));
    namespace.apply(&json!({
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "CatalogSource",
        "metadata": {"name": "probe"},
        "spec": {"sourceType": "grpc"},
    }));
    for (operator, object) in [("olm", "operatorgroup/probe"), ("catalog", "catalogsource/probe")] {
        let what = format!("OLM's {operator} operator (see target/tmp/{operator}.log)");
        eventually(&what, || namespace.get(object).get("status").map(drop));
    }
}

/// All that OLM's unpack Job needs of OLM's own image: `/bin/cpb`, and a `/bin/cp` to copy it.
fn push_util_image() -> String {
    let root = tempfile::tempdir().unwrap();
    let bin = root.path().join("bin");
    fs::create_dir(&bin).unwrap();
    fs::copy(program("cpb"), bin.join("cpb")).unwrap();
    std::os::unix::fs::symlink("busybox", bin.join("cp")).unwrap();
    let layer = root.path().join("layer.tar");
    Command::new("tar").arg("-cf").arg(&layer).arg("-C").arg(root.path()).arg("bin").run().exits(0);
    let image = format!("{}/olm-util:v1", registry());
    // The testbed's pause image is busybox.
    let pause = format!("{}/pause:3.10", registry());
    crane(["append", "--base", &pause, "-t", &image, "-f"]).arg(layer).run().exits(0);
    image
}
