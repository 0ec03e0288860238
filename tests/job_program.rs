//! What differs in the Job's program, which is built without the toolbox. The tests of its commands
//! are in `cli`, and the end-to-end tests run it in every pod.
#![cfg(not(feature = "toolbox"))]

use std::process::{Command, Output};

const DEMO: &str = "tests/fixtures/demo";

fn run(line: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bundle-unpacker"));
    command.env_clear().current_dir(env!("CARGO_MANIFEST_DIR"));
    command.args(line.split_whitespace()).output().unwrap()
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

#[test]
fn it_unpacks_and_validates() {
    let unpacked = run(&format!("unpack {DEMO}"));
    assert!(unpacked.status.success(), "{unpacked:?}");
    assert!(text(&unpacked.stdout).contains("kind: ConfigMap"));
    assert!(run(&format!("validate --strict {DEMO}")).status.success());
}

#[test]
fn a_toolbox_command_says_which_image_has_it() {
    let lines = [
        "inspect ./bundle -o json",
        "diff ./old ./new",
        "catalog list --catalog ./catalog",
        "images ./bundle",
        "launch ./bundle --install-plan plan",
        "install ./bundle -n operators",
        "install --help",
        "verify demo",
        "uninstall demo",
        "render ./bundle",
        "completions bash",
        "man",
        "validate ./bundle --server",
    ];
    for line in lines {
        let ran = run(line);
        assert_eq!(ran.status.code(), Some(2), "{line}: {ran:?}");
        assert!(text(&ran.stderr).contains("is only in the full image"), "{line}: {ran:?}");
        assert!(ran.stdout.is_empty(), "{line}: {ran:?}");
    }
}

#[test]
fn the_help_lists_only_its_own_commands() {
    let ran = run("--help");
    let help = text(&ran.stdout);
    assert!(help.contains("  unpack ") && help.contains("  validate "), "{help}");
    assert!(!help.contains("  install ") && !help.contains("Commands to run"), "{help}");
}
