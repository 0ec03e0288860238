//! `unpack --output-dir`, as a folder that people also use.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{BINARY, Ran, Run, Scratch, files_in, fixture, unpacker};

pub const RECORD: &str = ".bundle-unpacker-record";
const SETTINGS: &str = "manifests/settings.configmap.yaml";
const CRD: &str = "manifests/greetings.crd.yaml";

fn unpack(bundle: &Scratch, directory: &Path, flags: &str) -> Ran {
    let mut command = unpacker();
    command.arg("unpack").arg(bundle.path()).arg("--output-dir").arg(directory);
    command.args(flags.split_whitespace()).run()
}

/// The binary, on a disk that has no room for a file of over 16 KiB.
pub fn on_a_full_disk() -> Command {
    let mut command = Command::new("/bin/sh");
    command.env_clear().args(["-c", r#"trap '' XFSZ; ulimit -f 32; exec "$0" "$@""#, BINARY]);
    command
}

pub fn without_record(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = files_in(directory);
    files.remove(Path::new(RECORD));
    files
}

/// 0.2.0 wrote the same files, and no record.
fn written_with_no_record() -> Scratch {
    Scratch::demo()
}

fn written() -> Scratch {
    let out = Scratch::demo();
    for folder in ["manifests", "metadata"] {
        fs::remove_dir_all(out.path().join(folder)).unwrap();
    }
    unpack(&Scratch::demo(), out.path(), "").exits(0).prints("4 files written to");
    out
}

/// It changes the CSV, drops the settings and adds a file.
fn next_version() -> Scratch {
    let bundle = Scratch::demo();
    bundle.replace(Scratch::DEMO_CSV, "0.1.0", "0.2.0");
    bundle.write("manifests/a:b.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: a}}");
    fs::remove_file(bundle.path().join(SETTINGS)).unwrap();
    bundle
}

#[track_caller]
fn assert_refused(bundle: &Scratch, out: &Scratch, words: &str) {
    let before = files_in(out.path());
    for flags in ["", "--dry-run"] {
        unpack(bundle, out.path(), flags).exits(2).says(words);
    }
    assert_eq!(files_in(out.path()), before);
}

#[test]
fn the_next_version_replaces_our_files_and_leaves_all_others() {
    let (out, next) = (written(), next_version());
    let own = ["other", "manifests/mine.yaml", "manifests/drafts/a", "metadata/.notes"];
    for path in own {
        out.write(path, "mine");
    }
    unpack(&next, out.path(), "").exits(0).says("manifests/mine.yaml");
    for path in own {
        next.write(path, "mine");
    }
    assert_eq!(without_record(out.path()), files_in(next.path()));
}

#[test]
fn an_edit_or_a_file_in_the_way_is_lost_only_by_force() {
    for path in
        [Scratch::DEMO_CSV, SETTINGS, CRD, "metadata/annotations.yaml", "manifests/a:b.yaml"]
    {
        let (out, next) = (written(), next_version());
        assert_refused(&next, out.write(path, "mine"), path);
        unpack(&next, out.path(), "--force").exits(0);
        assert_eq!(without_record(out.path()), files_in(next.path()));
    }
}

#[test]
fn other_line_ends_and_a_deleted_file_are_no_edit() {
    let (out, next) = (written(), next_version());
    for path in [Scratch::DEMO_CSV, SETTINGS, RECORD] {
        out.write(path, format!("\u{feff}{}", out.read(path).replace('\n', "\r\n")));
    }
    fs::remove_file(out.path().join(CRD)).unwrap();
    unpack(&next, out.path(), "").exits(0);
    assert_eq!(without_record(out.path()), files_in(next.path()));
}

#[test]
fn another_package_is_replaced_only_by_force() {
    let (out, other) = (written(), Scratch::demo());
    other.replace("metadata/annotations.yaml", "v1: demo", "v1: other");
    assert_refused(&other, &out, "holds a bundle of the package demo");
    unpack(&other, out.path(), "--force").exits(0);
    assert_eq!(without_record(out.path()), files_in(other.path()));
    unpack(&other, &out.path().join(CRD), "--dry-run").exits(2).says("is not a directory");
}

#[test]
fn a_folder_with_no_record_gets_one_from_the_version_that_it_holds() {
    let (out, next) = (written_with_no_record(), next_version());
    assert_refused(&next, &out, "once more");
    let smaller = Scratch::demo();
    fs::remove_file(smaller.path().join(SETTINGS)).unwrap();
    assert_refused(&smaller, &out, SETTINGS);

    unpack(&Scratch::demo(), out.path(), "").exits(0);
    unpack(&next, out.path(), "").exits(0);
    assert_eq!(without_record(out.path()), files_in(next.path()));
}

#[test]
fn a_record_whose_files_are_all_gone_guards_nothing() {
    let (out, other) = (written(), Scratch::demo());
    for folder in ["manifests", "metadata"] {
        fs::remove_dir_all(out.path().join(folder)).unwrap();
    }
    unpack(other.replace("metadata/annotations.yaml", "v1: demo", "v1: other"), out.path(), "")
        .exits(0);
    assert!(!out.read(RECORD).contains("\"demo\""));
}

#[test]
fn a_folder_of_the_users_is_not_taken_for_our_stage() {
    let out = written();
    out.write(".bundle-unpacker/notes", "mine");
    unpack(&next_version(), out.path(), "").exits(1).says("holds notes");
    assert_eq!(out.read(".bundle-unpacker/notes"), "mine");
}

#[test]
fn a_failure_a_dry_run_and_a_full_disk_leave_the_directory_alone() {
    let (out, next) = (written(), next_version());
    let before = files_in(out.path());
    next.write("metadata/large", "a".repeat(50_000));
    for directory in [out.path(), &out.path().join("new")] {
        unpack(&next, directory, "--dry-run").exits(0).prints("(dry run)");
        let mut command = on_a_full_disk();
        command.arg("unpack").arg(next.path()).arg("--output-dir").arg(directory);
        command.run().exits(1).says("cannot write to");
    }
    unpack(&next, next.path(), "").exits(2).says("is the source itself");
    unpack(next.write("manifests/broken.yaml", "a: ["), out.path(), "").exits(3);
    assert_eq!(files_in(out.path()), before);
    assert_eq!(fs::read_dir(out.path()).unwrap().count(), 3);
}

#[test]
fn nothing_is_written_through_a_link() {
    for path in [Scratch::DEMO_CSV, "manifests"] {
        let (out, elsewhere, next) = (written(), Scratch::demo(), next_version());
        fs::rename(out.path().join(path), out.path().join("moved")).unwrap();
        symlink(elsewhere.path().join(path), out.path().join(path)).unwrap();
        assert_refused(&next, &out, path);
        unpack(&next, out.path(), "--force").exits(0);
        assert_eq!(files_in(elsewhere.path()), files_in(&fixture("demo")));
    }
}

#[test]
fn a_record_that_is_damaged_or_names_other_places_removes_nothing() {
    for path in ["../outside", ".git/config", "/etc/absent"] {
        let (out, next) = (written(), next_version());
        out.write(".git/config", out.read(SETTINGS)).replace(RECORD, SETTINGS, path);
        assert_refused(&next, &out, "cannot be read");
        unpack(&next, out.path(), "--force").exits(0);
        assert!(out.path().join(".git/config").exists());
    }
    assert_refused(&next_version(), written().write(RECORD, "<<<<<<< HEAD"), "cannot be read");
}

#[test]
fn what_a_killed_run_of_0_2_0_left_is_finished_by_the_same_bundle_and_by_no_other() {
    let (out, other) = (written_with_no_record(), next_version());
    fs::create_dir(out.path().join(".bundle-unpacker")).unwrap();
    fs::rename(out.path().join("metadata"), out.path().join(".bundle-unpacker/metadata")).unwrap();
    unpack(&other, out.path(), "").exits(2).says(SETTINGS);
    unpack(&Scratch::demo(), out.path(), "").exits(0);
    assert_eq!(without_record(out.path()), files_in(&fixture("demo")));
}
