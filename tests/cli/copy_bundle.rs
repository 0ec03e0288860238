//! The command that `launch` runs in a container of the bundle's image.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::support::{Run, Scratch, files_in, fixture, unpacker};

fn copy(root: &Path, volume: &Path) -> Command {
    let mut command = unpacker();
    command.arg("copy-bundle").args([root, volume]);
    command
}

#[test]
fn it_copies_only_the_bundle_whatever_the_images_variables_say() {
    let (image, volume) = (Scratch::demo(), tempfile::tempdir().unwrap());
    image.write("bin/docker-credential-a", "").write("log", "as it was");
    let mut command = copy(image.path(), volume.path());
    for name in ["TIMEOUT", "VERBOSE", "LOG_FORMAT", "SOURCE", "OUTPUT_DIR", "AUTH_FILE"] {
        command.env(format!("BUNDLE_UNPACKER_{name}"), "nonsense");
    }
    command.env("BUNDLE_UNPACKER_TERMINATION_LOG", image.path().join("log"));
    let ran = command.env("RUST_MIN_STACK", "1").env("TOKIO_WORKER_THREADS", "0").run().exits(0);
    assert_eq!(ran.stdout + &ran.stderr, "");
    assert_eq!(files_in(volume.path()), files_in(&fixture("demo")));
    assert_eq!(image.read("log"), "as it was");
}

#[test]
fn the_copy_has_the_same_faults_and_no_link_that_leads_anywhere() {
    let (image, volume) = (Scratch::demo(), tempfile::tempdir().unwrap());
    image.write("shared", "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: a}\n");
    image.write("manifests/folder/a.yaml", "");
    let manifests = image.path().join("manifests");
    symlink("../shared", manifests.join("inside.yaml")).unwrap();
    symlink("/var/run/secrets/absent/token", manifests.join("token.yaml")).unwrap();
    Command::new("mkfifo").arg(manifests.join("pipe.yaml")).run().exits(0);
    copy(image.path(), volume.path()).run().exits(0);

    let copied = volume.path().join("manifests");
    assert!(copied.join("inside.yaml").symlink_metadata().unwrap().is_file());
    assert_eq!(copied.join("token.yaml").read_link().unwrap(), Path::new("token.yaml"));
    let findings = |bundle: &Path| {
        let report = unpacker().args(["validate", "-o=json"]).arg(bundle).run().exits(3).json();
        let findings = report["sources"][0]["findings"].as_array().unwrap().iter();
        findings.map(|finding| format!("{} {}", finding["file"], finding["code"])).collect()
    };
    let original: Vec<String> = findings(image.path());
    assert_eq!((original.len(), findings(volume.path())), (3, original));
}

#[test]
fn a_bundle_past_the_limits_is_not_copied() {
    let (image, volume) = (Scratch::demo(), tempfile::tempdir().unwrap());
    std::fs::File::create(image.path().join("manifests/a")).unwrap().set_len(1 << 36).unwrap();
    copy(image.path(), volume.path()).run().exits(4).says("past the limit");
    assert!(files_in(volume.path()).is_empty());
}
