//! `catalog build` and `validate` beside opm's own loading of a catalog.

use std::path::Path;
use std::process::Command;

use super::olm::program;
use crate::harness::{seeds, unpacker};
use crate::support::catalogs::{blobs, folder_of, generated_channel, mistakes, saved_forms};
use crate::support::{Ran, Run, fixture};

fn load_with_opm(catalog: &Path) -> Ran {
    let scratch = tempfile::tempdir().unwrap();
    let mut opm = Command::new(program("opm-serve"));
    opm.current_dir(&scratch).arg("serve").arg(catalog);
    opm.args(["--cache-only", "--cache-dir=cache", "--pprof-addr=", "--termination-log=log"]).run()
}

#[test]
#[ignore = "needs OLM_BIN"]
fn opm_refuses_just_the_mistakes_that_are_errors() {
    for (code, words, documents) in mistakes() {
        let ran = load_with_opm(folder_of(&documents).path());
        assert_eq!(ran.code != Some(0), code == "invalid-catalog", "{words}: {}", ran.stderr);
    }
    for (content, loads) in saved_forms() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.yaml"), &content).unwrap();
        assert_eq!(
            load_with_opm(folder.path()).code == Some(0),
            loads,
            "{}",
            String::from_utf8_lossy(&content)
        );
    }
}

#[test]
#[ignore = "needs OLM_BIN"]
fn opm_loads_each_trimmed_channel_and_a_bundle_from_a_folder() {
    for seed in seeds(20) {
        let (notation, kept) = generated_channel(seed);
        let (original, trimmed) = (folder_of(&blobs(&notation)), tempfile::tempdir().unwrap());
        let mut build = unpacker(["catalog", "build", "--output-dir"]);
        build.arg(trimmed.path()).arg("--catalog").arg(original.path()).arg(fixture("demo"));
        build.args(kept.iter().map(|version| format!("package:a@{version}"))).run().exits(0);
        load_with_opm(trimmed.path()).exits(0);
    }
}
