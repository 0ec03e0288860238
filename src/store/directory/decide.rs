//! Which files to write and to remove, given the record and what the directory holds. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::record::{self, Entry, Record};
use crate::text::some_of;

/// What one run has for the directory.
pub struct Output {
    /// Those of this run. What only they needed before, and is not among the `files`, is removed.
    pub packages: BTreeSet<String>,
    pub files: Vec<File>,
    /// Says by its path whether a file stays even when no package needs it.
    pub is_never_removed: fn(&str) -> bool,
    /// What `--force` would do, for a refusal's advice.
    pub effect_of_force: &'static str,
}

pub struct File {
    pub path: String,
    pub content: Bytes,
    pub needed_by: BTreeSet<String>,
}

/// What stands at a path.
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
    NotOurs,
    Edited,
    Unrecorded,
    /// These packages need its present content.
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
    /// With the paths of each kind.
    pub conflicts: BTreeMap<Conflict, Vec<String>>,
    /// As it is to be afterwards.
    pub record: Record,
}

impl Plan {
    /// `found` has each path of the output and of the record at which something stands.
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
            plan.write(file, found.get(&file.path));
        }
        let unrecorded = plan.packages_without_hashes(found);
        for path in dropped {
            let is_never_removed = (output.is_never_removed)(&path);
            let found = found.get(&path);
            plan.drop(path, found, is_never_removed, &unrecorded);
        }
        plan
    }

    fn write(&mut self, file: &File, found: Option<&Found>) {
        let sha256 = Some(record::hash(&file.content));
        let earlier = self.record.files.remove(&file.path);
        let mut others = earlier.clone().unwrap_or_default().needed_by;
        if !found.is_some_and(|found| found.has_hash(sha256.as_ref())) {
            self.to_write.push((file.path.clone(), file.content.clone()));
            if earlier.as_ref().is_some_and(|earlier| earlier.sha256 != sha256)
                && !others.is_empty()
            {
                self.conflict(Conflict::Shared(some_of(&others)), &file.path);
                // Where that is forced, what they needed is gone.
                others.clear();
            } else if let Some(found) = found {
                self.require_untouched(&file.path, earlier.as_ref(), found);
            }
        }
        let needed_by = others.into_iter().chain(file.needed_by.iter().cloned()).collect();
        self.record.files.insert(file.path.clone(), Entry { sha256, needed_by });
    }

    fn drop(
        &mut self,
        path: String,
        found: Option<&Found>,
        is_never_removed: bool,
        unrecorded: &BTreeSet<String>,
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
            self.require_untouched(&path, earlier.as_ref(), found);
            if !unrecorded.is_empty() {
                self.conflict(Conflict::PerhapsShared(some_of(unrecorded)), &path);
            }
        }
        self.to_remove.push(path);
    }

    fn require_untouched(&mut self, path: &str, earlier: Option<&Entry>, found: &Found) {
        match earlier.map(|entry| entry.sha256.as_ref()) {
            None => self.conflict(Conflict::NotOurs, path),
            Some(None) => self.conflict(Conflict::Unrecorded, path),
            Some(written) if !found.has_hash(written) => self.conflict(Conflict::Edited, path),
            Some(_) => {}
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

    fn conflict(&mut self, conflict: Conflict, path: &str) {
        self.conflicts.entry(conflict).or_default().push(path.to_owned());
    }
}

impl Conflict {
    pub fn describe(&self) -> String {
        match self {
            Self::NotOurs => "these files were not written by bundle-unpacker".into(),
            Self::Edited => "these files were edited".into(),
            Self::Unrecorded => {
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
            Self::Unrecorded => {
                "move those files out of the directory; if 0.2.0 wrote them for another version, \
                 you can instead write that version once more, which records them"
            }
            Self::Shared(_) => {
                "give each install its own --output-dir, or render together versions that agree"
            }
            Self::PerhapsShared(_) => "render that package once more, which records its files",
        }
    }
}
