//! Works out what `--version` says: the package's version, and the commit where it is known.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// For builds that see no repository, such as the Containerfile's.
const COMMIT_VARIABLE: &str = "BUNDLE_UNPACKER_COMMIT";

fn main() {
    // With this line, cargo no longer runs the script again for every file that changes.
    println!("cargo::rerun-if-env-changed={COMMIT_VARIABLE}");
    let given = env::var(COMMIT_VARIABLE).ok().filter(|commit| !commit.is_empty());
    let commit = given.or_else(packaged_commit).or_else(checked_out_commit);
    let suffix = commit.map(|commit| format!(" ({commit:.12})")).unwrap_or_default();
    println!("cargo::rustc-env=FULL_VERSION={}{suffix}", env!("CARGO_PKG_VERSION"));
}

/// What `cargo package` recorded.
fn packaged_commit() -> Option<String> {
    let record = fs::read_to_string(".cargo_vcs_info.json").ok()?;
    let (_, rest) = record.split_once("\"sha1\"")?;
    rest.split('"').nth(1).map(str::to_owned)
}

fn checked_out_commit() -> Option<String> {
    // A debug build in a working tree names none, or each commit would compile the crate again.
    // `.cargo-ok` marks a checkout of cargo's own, which never changes.
    let worth_it = env::var("PROFILE").ok()? == "release" || Path::new(".cargo-ok").exists();
    // Without `.git` here, git would answer for whichever repository lies above.
    if !worth_it || !Path::new(".git").exists() {
        return None;
    }
    for moves_with_the_commit in ["HEAD", "logs/HEAD"] {
        let path = git(&["rev-parse", "--git-path", moves_with_the_commit])?;
        if Path::new(&path).exists() {
            println!("cargo::rerun-if-changed={path}");
        }
    }
    git(&["rev-parse", "HEAD"])
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
