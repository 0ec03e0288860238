//! Runs the real binary, for the black-box suites.

pub mod catalogs;
pub mod mistakes;
pub mod odd_tar;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const BINARY: &str = env!("CARGO_BIN_EXE_bundle-unpacker");

/// The binary with nothing from the developer's environment: no credentials, proxies or cluster.
pub fn unpacker() -> Command {
    let mut command = Command::new(BINARY);
    command.env_clear().env("HOME", "/nonexistent").current_dir(env!("CARGO_MANIFEST_DIR"));
    command
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// A path in the public test data, which is not part of the project.
pub fn corpus(path: &str) -> PathBuf {
    let root = std::env::var_os("BUNDLE_CORPUS").expect("BUNDLE_CORPUS names the public test data");
    Path::new(&root).join(path)
}

/// How a program ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub trait Run {
    fn run(&mut self) -> Ran;
}

impl Run for Command {
    fn run(&mut self) -> Ran {
        let output =
            self.output().unwrap_or_else(|error| panic!("{:?}: {error}", self.get_program()));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            Some(code),
            "stdout:\n{:.2000}\nstderr:\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Asserts that standard error holds `words`.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "no {words:?} in stderr:\n{}", self.stderr);
        self
    }

    /// Asserts that standard output holds `words`.
    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        assert!(self.stdout.contains(words), "no {words:?} in stdout:\n{:.4000}", self.stdout);
        self
    }

    #[track_caller]
    pub fn never_shows(self, secret: &str) -> Self {
        assert!(!self.stdout.contains(secret) && !self.stderr.contains(secret), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// A copy of a bundle directory for a test to change.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub const DEMO_CSV: &str = "manifests/demo.clusterserviceversion.yaml";

    pub fn demo() -> Self {
        Self::copy_of(&fixture("demo"))
    }

    pub fn copy_of(bundle: &Path) -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        for folder in ["manifests", "metadata"] {
            for entry in std::fs::read_dir(bundle.join(folder)).unwrap() {
                let entry = entry.unwrap();
                scratch.write(
                    &format!("{folder}/{}", entry.file_name().display()),
                    std::fs::read(entry.path()).unwrap(),
                );
            }
        }
        scratch
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path().join(file)).unwrap()
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    /// By way of `install`: a file that this process wrote may still be open in a child of another
    /// test, and could then not be run.
    pub fn write_script(&self, file: &str, script: &str) -> &Self {
        self.write("draft", format!("#!/bin/sh\n{script}\n"));
        Command::new("install").args(["draft", file]).current_dir(self.path()).run().exits(0);
        self
    }

    #[track_caller]
    pub fn replace(&self, file: &str, old: &str, new: &str) -> &Self {
        let text = self.read(file);
        assert!(text.contains(old), "no {old:?} in {file}");
        self.write(file, text.replace(old, new))
    }
}

/// Every file under `root`, by its path from there.
pub fn files_in(root: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let (mut files, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else {
                files.insert(
                    path.strip_prefix(root).unwrap().to_owned(),
                    std::fs::read(&path).unwrap(),
                );
            }
        }
    }
    files
}
