//! Puts images in the cluster's registry, with tools that share no code with ours.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use super::variable;
use crate::support::Run;
use crate::support::catalogs::CONFIGS_LABEL;

/// `HOST:PORT`.
pub fn registry() -> String {
    variable("REGISTRY")
}

/// crane, with plain HTTP allowed.
pub fn crane(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new("crane");
    command.arg("--insecure").args(arguments);
    command
}

/// Pushes a bundle directory as `REGISTRY/name:v1`, and returns that reference. Pushing to the same
/// name again moves the tag.
pub fn push_bundle(directory: &Path, name: &str) -> String {
    push(directory, &["manifests", "metadata"], name, &[])
}

/// The same for a directory that holds a catalog.
pub fn push_catalog(directory: &Path, name: &str) -> String {
    let label = format!("--label={CONFIGS_LABEL}=/configs");
    push(directory, &["--transform=s,^.,configs,", "."], name, &[&label])
}

fn push(directory: &Path, members: &[&str], name: &str, changes: &[&str]) -> String {
    let reference = format!("{}/{name}:v1", registry());
    let layer = tempfile::NamedTempFile::new().unwrap();
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--mode=a+rX", "--sort=name", "--mtime=@0", "-cf"]);
    tar.arg(layer.path()).arg("-C").arg(directory).args(members).run().exits(0);

    // The kubelet runs no image without a platform, and the tag must never name such a one.
    let draft = format!("{reference}-draft");
    let draft = crane(["append", "-t", &draft, "-f"]).arg(layer.path()).run().exits(0).stdout;
    let platform = if cfg!(target_arch = "aarch64") { "linux/arm64" } else { "linux/amd64" };
    crane(["mutate", draft.trim(), "--set-platform", platform, "-t", &reference])
        .args(changes)
        .run()
        .exits(0);
    reference
}
