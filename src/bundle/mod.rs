//! Parses and validates a bundle's files, and gives findings with their places. No I/O.

mod annotations;
mod code;
mod csv;
mod entry;
mod files;
mod finding;
mod images;
mod keys;
mod manifest;
mod metadata;
mod object;
mod reading;
#[cfg(test)]
pub mod tests;
mod whole;

use std::cmp::Reverse;

use rayon::prelude::*;

pub use self::annotations::{Annotations, FILE_NAME as ANNOTATIONS_FILE, Layout, PACKAGE_KEY};
pub use self::code::{Code, Severity};
pub use self::entry::{CRD_KIND, CSV_KIND, Entry, Folder, Object};
pub use self::files::{Budget, File, Files, MAX_BUNDLE_BYTES, Stray, StrayKind};
pub use self::finding::{Finding, Place};
pub use self::keys::PART_CSV_KEY;
use self::manifest::Harvest;
pub use self::metadata::KNOWN_FILES as KNOWN_METADATA_FILES;
pub use self::object::SUPPORTED_KINDS;
use self::reading::Limits;
use crate::error::Result;
pub use crate::olm::parse_version;

/// A bundle with no errors, mended where it needed to be.
#[derive(Clone, Debug)]
pub struct Bundle {
    pub annotations: Annotations,
    pub csv: serde_json::Value,
    /// Sorted by key, which is the order in which OLM reads them.
    pub entries: Vec<Entry>,
}

impl Bundle {
    pub fn objects(&self) -> impl Iterator<Item = (&Entry, &Object)> {
        self.entries.iter().filter_map(|entry| Some((entry, entry.object.as_ref()?)))
    }

    pub fn csv_name(&self) -> &str {
        self.csv_text("/metadata/name")
            .or_else(|| self.csv_text("/metadata/generateName"))
            .unwrap_or_default()
    }

    /// As the CSV has it. OLM takes a missing one for 0.0.0.
    pub fn version(&self) -> Option<&str> {
        self.csv_text("/spec/version")
    }

    fn csv_text(&self, pointer: &str) -> Option<&str> {
        self.csv.pointer(pointer)?.as_str()
    }
}

#[derive(Debug)]
pub struct Checked {
    /// Sorted by place.
    pub findings: Vec<Finding>,
    /// `None` if any finding is an error.
    pub bundle: Option<Bundle>,
}

/// Finds all that is wrong with a bundle. Only a limit makes it fail outright.
pub fn check(files: &Files) -> Result<Checked> {
    check_by(Rules::Ours, files)
}

/// [`check`] for standing in for opm, where a bundle that installs today must go on installing.
pub fn check_as_olm_would(files: &Files) -> Result<Checked> {
    check_by(Rules::Opm, files)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rules {
    Ours,
    Opm,
}

impl Rules {
    /// For an error that opm and OLM pass over.
    fn forgive(self, finding: Finding) -> Finding {
        match self {
            Self::Ours => finding,
            Self::Opm => Finding { severity: Severity::Warning, ..finding },
        }
    }
}

fn check_by(rules: Rules, files: &Files) -> Result<Checked> {
    let limits = Limits::default();
    let mut harvest = read_all(files, rules, &limits)?;
    let (annotations, findings) = match &files.annotations {
        Some(file) => annotations::read(file, &files.labels, rules, &limits)?,
        None => {
            let place = Place::file("metadata/annotations.yaml");
            let finding =
                Finding::new(Code::MissingAnnotations, place, "the bundle has no annotations.yaml");
            (Annotations::default(), vec![rules.forgive(finding)])
        }
    };
    harvest.findings.extend(findings);
    harvest.findings.extend(keys::assign(&mut harvest.entries));
    let csv = whole::choose_csv(&mut harvest, rules);

    let Harvest { mut entries, mut findings, .. } = harvest;
    let layout = annotations.layout();
    match &csv {
        Some(csv) => findings.extend(whole::missing_crds(csv, &entries)),
        None => findings.extend(whole::missing_csv(files, &layout, &findings)),
    }
    findings.extend(whole::metadata_elsewhere(files, &layout).filter(|_| rules == Rules::Ours));
    findings.extend(whole::duplicate_objects(&entries));
    if rules == Rules::Opm {
        whole::drop_unseen_duplicates(&mut entries);
    }
    findings.extend(whole::strays(files).chain(whole::unreadable_files(files)));
    findings.sort_by(|a, b| (&a.place, a.code).cmp(&(&b.place, b.code)));
    let csv = csv.filter(|_| !findings.iter().any(Finding::is_error));
    Ok(Checked { findings, bundle: csv.map(|csv| Bundle { annotations, csv: csv.value, entries }) })
}

fn read_all(files: &Files, rules: Rules, limits: &Limits) -> Result<Harvest> {
    let is_manifest =
        |file: &File| files.manifests.binary_search_by(|other| other.path.cmp(&file.path)).is_ok();
    let manifests = files.manifests.iter().map(|file| (file, Folder::Manifests));
    // A bundle may name one folder for both.
    let metadata = files
        .metadata
        .iter()
        .filter(|file| !is_manifest(file))
        .map(|file| (file, Folder::Metadata));
    let annotations = files.annotations.as_ref().map(|file| &file.path);
    let mut queue: Vec<_> =
        manifests.chain(metadata).filter(|(file, _)| Some(&file.path) != annotations).collect();
    // The largest first, so that no core is left alone with one at the end.
    queue.sort_by_key(|(file, _)| Reverse(file.content.len()));
    let read = |(file, folder)| match folder {
        Folder::Manifests => manifest::read(file, rules, limits),
        Folder::Metadata => metadata::read(file, rules, limits),
    };
    let harvests: Vec<_> = queue.into_iter().par_bridge().map(read).collect::<Result<_>>()?;
    let mut all = Harvest::default();
    harvests.into_iter().for_each(|harvest| all.absorb(harvest));
    Ok(all)
}

/// Checks `data` as a manifest, and that what we would store of it reads back the same.
#[cfg(fuzzing)]
#[allow(clippy::unwrap_used)]
pub fn fuzz(data: &[u8]) {
    let file = File::new("manifests/fuzzed.yaml", data.to_vec());
    let Ok(harvest) = manifest::read(&file, Rules::Ours, &Limits::default()) else { return };
    for entry in harvest.entries.iter().filter(|entry| entry.object.is_some()) {
        let value = entry.value().unwrap();
        if let Some(json) = entry.minified() {
            assert_eq!(Entry { content: json.into(), ..entry.clone() }.value().unwrap(), value);
        }
    }
}
