//! Decides which files to write and to remove, given the record and what the directory holds.
//! No I/O.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::record::{self, Entry, Record};
use crate::text::some_of;

/// The files that one run wants in the directory.
pub struct Output {
    /// The packages of this run. A file that only they needed, and that is not among `files`, is
    /// removed. `render` adds the namespace to each name, since a package may be rendered for
    /// several.
    pub packages: BTreeSet<String>,
    pub files: Vec<File>,
    /// Tells from its path whether a file must stay even when no package needs it.
    pub is_never_removed: fn(&str) -> bool,
    /// What `--force` would do, for a refusal's advice.
    pub effect_of_force: &'static str,
}

pub struct File {
    pub path: String,
    pub content: Bytes,
    pub needed_by: BTreeSet<String>,
}

/// What the directory has at a path.
#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    File {
        sha256: String,
    },
    /// A folder, a link or anything else that we never write.
    Other,
}

impl Found {
    fn has_hash(&self, hash: Option<&String>) -> bool {
        matches!(self, Self::File { sha256 } if Some(sha256) == hash)
    }
}

/// Why a file may be overwritten or removed only by force.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Conflict {
    /// The record does not list it.
    NotOurs,
    /// Its content differs from what the record says that we wrote.
    Edited,
    /// It seems to be ours, but the record has no hash for it.
    NoHash,
    /// These other packages need its present content.
    Shared(String),
    /// These packages were written with no record of what they need.
    PerhapsShared(String),
}

#[derive(Default)]
pub struct Plan {
    pub to_write: Vec<(String, Bytes)>,
    pub to_remove: Vec<String>,
    /// The files that this run stops needing, and that are never removed.
    pub retained: Vec<String>,
    /// The paths that each kind of conflict applies to.
    pub conflicts: BTreeMap<Conflict, Vec<String>>,
    /// The record as it is to be afterwards.
    pub record: Record,
}

impl Plan {
    /// `found` has an entry for each path of the output and of the record that exists.
    pub fn new(output: &Output, record: &Record, found: &BTreeMap<String, Found>) -> Self {
        let mut plan = Self { record: record.clone(), ..Self::default() };
        let mut dropped = BTreeSet::new();
        for (path, entry) in &mut plan.record.files {
            if !entry.needed_by.is_disjoint(&output.packages) {
                entry.needed_by.retain(|package| !output.packages.contains(package));
                dropped.insert(path.clone());
            }
        }
        for file in &output.files {
            dropped.remove(&file.path);
            plan.plan_write(file, found.get(&file.path));
        }
        let without_hashes = plan.packages_without_hashes(found);
        for path in dropped {
            let is_never_removed = (output.is_never_removed)(&path);
            let found = found.get(&path);
            plan.plan_removal(path, found, is_never_removed, &without_hashes);
        }
        plan
    }

    fn plan_write(&mut self, file: &File, found: Option<&Found>) {
        let sha256 = Some(record::hash(&file.content));
        let earlier = self.record.files.remove(&file.path);
        let mut needed_by = earlier.clone().unwrap_or_default().needed_by;

        let is_up_to_date = found.is_some_and(|found| found.has_hash(sha256.as_ref()));
        if !is_up_to_date {
            self.to_write.push((file.path.clone(), file.content.clone()));
            let is_new_content = earlier.as_ref().is_some_and(|earlier| earlier.sha256 != sha256);
            if is_new_content && !needed_by.is_empty() {
                self.note_conflict(Conflict::Shared(some_of(&needed_by)), &file.path);
                // If the run is forced, the content that the other packages needed is gone.
                needed_by.clear();
            } else if let Some(found) = found {
                self.note_conflict_if_changed(&file.path, earlier.as_ref(), found);
            }
        }

        needed_by.extend(file.needed_by.iter().cloned());
        self.record.files.insert(file.path.clone(), Entry { sha256, needed_by });
    }

    /// Plans the removal of a file that this run's packages no longer need.
    fn plan_removal(
        &mut self,
        path: String,
        found: Option<&Found>,
        is_never_removed: bool,
        without_hashes: &BTreeSet<String>,
    ) {
        if self.record.files.get(&path).is_some_and(|entry| !entry.needed_by.is_empty()) {
            return;
        }
        if is_never_removed {
            self.retained.push(path);
            return;
        }
        let earlier = self.record.files.remove(&path);
        if let Some(found) = found {
            self.note_conflict_if_changed(&path, earlier.as_ref(), found);
            if !without_hashes.is_empty() {
                self.note_conflict(Conflict::PerhapsShared(some_of(without_hashes)), &path);
            }
        }
        self.to_remove.push(path);
    }

    fn note_conflict_if_changed(&mut self, path: &str, earlier: Option<&Entry>, found: &Found) {
        let Some(earlier) = earlier else {
            self.note_conflict(Conflict::NotOurs, path);
            return;
        };
        if earlier.sha256.is_none() {
            self.note_conflict(Conflict::NoHash, path);
        } else if !found.has_hash(earlier.sha256.as_ref()) {
            self.note_conflict(Conflict::Edited, path);
        }
    }

    fn packages_without_hashes(&self, found: &BTreeMap<String, Found>) -> BTreeSet<String> {
        let mut packages = BTreeSet::new();
        for (path, entry) in &self.record.files {
            if entry.sha256.is_none() && found.contains_key(path) {
                packages.extend(entry.needed_by.iter().cloned());
            }
        }
        packages
    }

    fn note_conflict(&mut self, conflict: Conflict, path: &str) {
        self.conflicts.entry(conflict).or_default().push(path.to_owned());
    }
}

impl Conflict {
    pub fn describe(&self) -> String {
        match self {
            Self::NotOurs => "these files were not written by bundle-unpacker".into(),
            Self::Edited => "these files were edited".into(),
            Self::NoHash => {
                "no record tells who wrote these files, or whether they were edited".into()
            }
            Self::Shared(packages) => format!("these files have another object, from {packages}"),
            Self::PerhapsShared(packages) => {
                format!("no record tells whether {packages} needs these files")
            }
        }
    }

    pub fn remedy(&self) -> &'static str {
        match self {
            Self::NotOurs | Self::Edited => "move those files out of the directory",
            Self::NoHash => {
                "move those files out of the directory; if an earlier release wrote them for another version, \
                 you can instead write that version once more, which records them"
            }
            Self::Shared(_) => {
                "give each install its own --output-dir, or render together versions that agree"
            }
            Self::PerhapsShared(_) => "render that package once more, which records its files",
        }
    }
}
