//! Runs the commands of docs/guide.md as they stand there, and compares what they print.
//!
//! Each `sh` block is run, and must print the `text` block after it, in which `…` stands for any
//! text. The guide's registry is the only thing that is replaced.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{kubectl, registry, unpacker, unpacker_image, variable};
use crate::support::Run;

pub const GUIDE: &str = include_str!("../../docs/guide.md");
const EXAMPLE_REGISTRY: &str = "registry.example.com:5000";
const BY_HAND: &str = "## Do the same step by step";
const NEEDS_OLM: &str = "From here on, OLM must be running";

/// Each command of `page`, with its output.
fn steps(page: &str) -> Vec<(&str, &str)> {
    let blocks: Vec<_> = page.split("```").skip(1).step_by(2).collect();
    let steps = blocks.chunks(2).map(|pair| {
        let output = pair.get(1).and_then(|block| block.strip_prefix("text\n"));
        let step = pair[0].strip_prefix("sh\n").zip(output);
        step.unwrap_or_else(|| panic!("this is not a command and its output: {pair:#?}"))
    });
    steps.collect()
}

fn matches(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('…');
    let Some(rest) = text.strip_prefix(pieces.next().unwrap()) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

/// The guide names its namespace, so an earlier run's must be gone.
fn remove_the_namespace() {
    kubectl(["delete", "namespace", "demo", "--ignore-not-found", "--timeout=4m"]).run().exits(0);
}

/// Someone who types a page's commands into one shell.
pub struct Reader {
    home: tempfile::TempDir,
    folder: PathBuf,
    variables: Vec<(&'static str, String)>,
}

impl Reader {
    pub fn in_folder(folder: &Path) -> Self {
        let home = tempfile::tempdir().unwrap();
        symlink(unpacker([""; 0]).get_program(), home.path().join("bundle-unpacker")).unwrap();
        std::fs::write(home.path().join("state"), "").unwrap();
        let variables = vec![
            ("PATH", format!("{}:{}", home.path().display(), variable("PATH"))),
            ("KUBECONFIG", variable("KUBECONFIG")),
            ("REGISTRY", registry()),
            ("UNPACKER_IMAGE", unpacker_image()),
        ];
        Self { home, folder: folder.into(), variables }
    }

    pub fn set(&mut self, name: &'static str, value: &str) {
        self.variables.push((name, value.into()));
    }

    pub fn follow(&self, page: &str, mut after_each_step: impl FnMut()) {
        for (command, expected) in steps(page) {
            let script = format!("exec 2>&1\n. ~/state\n{command}(declare -f; export -p) >~/state");
            let mut shell = Command::new("bash");
            shell.args(["-euo", "pipefail", "-c", &script]).current_dir(&self.folder);
            shell.env_clear().env("HOME", self.home.path()).envs(self.variables.clone());
            let ran = shell.run();
            let printed = ran.stdout.replace(&registry(), EXAMPLE_REGISTRY);
            println!("$ {command}{printed}");
            ran.exits(0);
            assert!(matches(expected, &printed), "the page shows this instead:\n{expected}");
            after_each_step();
        }
    }
}

pub fn follow(page: &str) {
    remove_the_namespace();
    Reader::in_folder(env!("CARGO_MANIFEST_DIR").as_ref()).follow(page, || {});
}

#[test]
#[ignore = "needs a cluster"]
fn the_guide_leads_to_a_configmap_that_the_plan_owns() {
    let (_, by_hand) = GUIDE.split_once(BY_HAND).expect("the guide has steps to take by hand");
    follow(by_hand.split_once(NEEDS_OLM).expect("the guide says where OLM is needed").0);

    let get = |object| kubectl(["get", "-n", "demo", "-o", "json", object]).run().exits(0).json();
    let (plan, configmap) = (get("installplan/install-demo"), get("configmap/bundle"));
    assert_eq!(configmap["metadata"]["ownerReferences"][0]["uid"], plan["metadata"]["uid"]);
    assert_eq!(plan["status"]["phase"], "Installing");
    remove_the_namespace();
}

#[test]
fn only_an_ellipsis_lets_output_differ() {
    assert!(
        matches("a\n", "a\n") && matches("a-… on …\n", "a-1 on b\n") && matches("…\nb", "a\nb")
    );
    for text in ["a-1 on b", "x\na-1 on b\n", "a-1 at b\n", ""] {
        assert!(!matches("a-… on …\n", text), "{text:?}");
    }
    assert!(!matches("a\n", "a\nb\n"));
}
