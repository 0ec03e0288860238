//! Catalogs: reading them, choosing from them, and packages as sources.

mod build;
mod declared;
mod images;
mod reading;
mod resolving;
mod search;
pub mod sources;
mod upgrades;
mod validating;

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::catalogs::{blobs, folder_of};
use crate::support::{Ran, Run, unpacker};

pub struct Catalog(pub TempDir);

impl Catalog {
    pub fn of(notation: &str) -> Self {
        Self(folder_of(&blobs(notation)))
    }

    fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, file: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.0.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    pub fn flag(&self) -> String {
        format!("--catalog={}", self.0.path().display())
    }

    /// An underscore stands for a space within an argument.
    pub fn command(&self, words: &str) -> Command {
        let mut command = unpacker();
        command.args(words.split(' ').map(|word| word.replace('_', " "))).arg(self.flag());
        command
    }

    fn resolve(&self, words: &str) -> Ran {
        self.command(&format!("catalog resolve -o json {words}")).run()
    }

    #[track_caller]
    fn chooses(&self, words: &str, names: &str) -> Ran {
        self.resolve(words).chose(names)
    }
}

impl Ran {
    #[track_caller]
    fn chose(self, names: &str) -> Self {
        let ran = self.exits(0);
        assert_eq!(names_in(&ran.json()["bundles"]).join(" "), names, "{}", ran.stderr);
        ran
    }
}

fn names_in(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}
