//! The checks that need more than one file.

use std::collections::{BTreeMap, BTreeSet};

use super::annotations::Layout;
use super::code::Code;
use super::csv::{CheckedCsv, OwnedCrd};
use super::entry::{CRD_KIND, CSV_KIND, Entry, Object};
use super::files::{File, Files, Lookalike, base_name};
use super::finding::{Finding, Location, MAX_OF_A_CODE, Rules};
use super::manifest::Contents;
use crate::oci::tree::NonFileKind;
use crate::text::count;

/// Takes the CSV that OLM would, from entries that are sorted by key.
pub fn choose_csv(contents: &mut Contents, rules: Rules) -> Option<CheckedCsv> {
    let is_csv = |entry: &&Entry| entry.is_of_kind(CSV_KIND);
    let chosen = contents.entries.iter().filter(is_csv).max_by_key(|it| it.is_seen_by_olm)?.clone();
    for other in contents.entries.iter().filter(is_csv).filter(|entry| entry.key != chosen.key) {
        let message = format!("the bundle has another {CSV_KIND}, in {}", chosen.location);
        let finding = Finding::new(Code::SeveralCsvs, other.location.clone(), message);
        contents.findings.push(rules.forgive(finding));
    }
    // One that stock OLM never saw must not win now.
    contents.entries.retain(|it| !is_csv(&it) || it.is_seen_by_olm || it.key == chosen.key);
    let mut csv = contents.csvs.drain(..).find(|csv| csv.location == chosen.location)?;
    contents.findings.append(&mut csv.findings);
    Some(csv)
}

pub fn missing_annotations(files: &Files) -> Finding {
    let finding = |text| {
        Finding::new(Code::MissingAnnotations, Location::file("metadata/annotations.yaml"), text)
    };
    match files.resembles.filter(|_| files.manifests.is_empty()) {
        None => finding("the bundle has no annotations.yaml"),
        Some(Lookalike::Catalog) => finding("this is a catalog, and not a bundle")
            .with_remedy("give it as --catalog, and name one of its packages as package:NAME"),
        Some(Lookalike::Program) => {
            finding("this image runs a program, such as the operator itself, and is not a bundle")
                .with_remedy("name the operator's bundle image, whose name often ends in -bundle")
        }
    }
}

pub fn is_unread(finding: &Finding) -> bool {
    matches!(finding.code, Code::NotText | Code::UnparsableManifest) && finding.is_error()
}

/// `None` where another error is the cause.
pub fn missing_csv(files: &Files, layout: &Layout, findings: &[Finding]) -> Option<Finding> {
    let finding = |text| Finding::new(Code::MissingCsv, Location::folder(&layout.manifests), text);
    let lack = format!("the bundle has no {CSV_KIND}");
    let unread =
        findings.iter().filter(|it| matches!(it.code, Code::NotText | Code::UnparsableManifest));
    let unread = BTreeMap::from_iter(unread.map(|it| (it.file(), it.is_error())));
    let holds_the_csv = |file: &File| {
        unread.get(&*file.path) == Some(&true)
            && memchr::memmem::find(&file.content, CSV_KIND.as_bytes()).is_some()
    };
    if files.manifests.is_empty() {
        let is_explained =
            findings.iter().any(|it| it.code == Code::MissingAnnotations && it.is_error());
        let finding =
            finding(format!("the manifests folder is missing or has no files, so {lack}"));
        let remedy = "put the manifests in this folder, or name theirs in annotations.yaml";
        (!is_explained).then(|| finding.with_remedy(remedy))
    } else if files.manifests.iter().any(holds_the_csv) {
        None
    } else if !unread.is_empty() {
        Some(finding(format!("{lack} among the files that could be read")))
    } else {
        Some(finding(lack))
    }
}

/// A slip in the path can lose the other metadata files without a word.
pub fn metadata_elsewhere(files: &Files, layout: &Layout) -> Option<Finding> {
    let (annotations, folder) = (files.annotations.as_ref()?, &layout.metadata);
    let is_in_folder = |file: &File| {
        file.path.ends_with(format!("{folder}/{}", file.name()).trim_start_matches('/'))
    };
    if is_in_folder(annotations) || files.metadata.iter().any(is_in_folder) {
        return None;
    }
    let message = format!("the metadata folder {folder}/ is missing or has no files");
    Some(Finding::new(Code::MetadataElsewhere, Location::file(&annotations.path), message))
}

pub fn missing_crds(csv: &CheckedCsv, entries: &[Entry]) -> Vec<Finding> {
    let crds = entries.iter().filter(|entry| entry.is_of_kind(CRD_KIND));
    // A CRD is listed once for each of its versions, and reported once.
    let mut settled = BTreeSet::from_iter(crds.flat_map(|it| &it.object).map(|it| &it.name));
    let missing =
        csv.owned_crds.iter().filter(|crd| !crd.name.is_empty() && settled.insert(&crd.name));
    let entry = entries.iter().find(|entry| entry.location == csv.location);
    let finding = |OwnedCrd { name, at }: &OwnedCrd| {
        let message = format!("the CSV owns the CRD {name:.253}, which is not in the bundle");
        Some(Finding::new(Code::MissingOwnedCrd, entry?.place(csv.start + at), message))
    };
    missing.take(MAX_OF_A_CODE).filter_map(finding).collect()
}

pub fn duplicate_objects(entries: &[Entry]) -> Vec<Finding> {
    let mut firsts = BTreeMap::new();
    let mut findings = Vec::new();
    for Entry { object, location, .. } in entries {
        let Some(object @ Object { kind, name, .. }) = object else { continue };
        let first = *firsts.entry(object.identity()).or_insert(location);
        if first != location && kind != CSV_KIND && !name.is_empty() {
            let message = format!("the {kind:.60} {name:.253} is also in {first}");
            findings.push(Finding::new(Code::DuplicateObject, location.clone(), message));
        }
    }
    findings
}

/// For standing in for opm: an object that stock OLM never saw must not replace one that it did.
pub fn drop_unseen_duplicates(entries: &mut Vec<Entry>) {
    let identity = |entry: &Entry| Some(entry.object.as_ref()?.identity().map(str::to_owned));
    let seen = entries.iter().filter(|entry| entry.is_seen_by_olm);
    let seen: BTreeSet<_> = seen.filter_map(identity).collect();
    entries.retain(|it| it.is_seen_by_olm || identity(it).is_none_or(|it| !seen.contains(&it)));
}

pub fn non_files(files: &Files) -> impl Iterator<Item = Finding> {
    files.non_files.iter().map(|entry| {
        let what = match entry.kind {
            NonFileKind::Folder => "a folder",
            NonFileKind::BrokenLink => "a link that leads to no file inside the bundle",
            NonFileKind::Special => "a device, a pipe or a socket",
        };
        // Emacs locks a file with a dangling link.
        let is_lock = base_name(&entry.path).starts_with(".#");
        use Code::*;
        let (code, consequence) = match entry.kind {
            _ if is_lock => (LeftoverFile, "an editor left it behind, and it is left out"),
            _ if !entry.among_manifests => {
                (StrayInMetadata, "it is left out, but opm would fail on it")
            }
            NonFileKind::Folder => (FolderInManifests, "OLM reads no folders among the manifests"),
            _ => (UnreadableManifest, "there is no manifest to read"),
        };
        Finding::new(code, Location::file(&entry.path), format!("this is {what}; {consequence}"))
    })
}

/// OLM's helper reads the manifests and `annotations.yaml` as a user that the image does not know.
pub fn unreadable_files(files: &Files) -> Option<Finding> {
    let read = files.annotations.iter().chain(&files.manifests);
    let unreadable: Vec<_> = read.filter(|file| !file.readable_by_all).collect();
    let which = format!("{}, this one first", count(unreadable.len(), "file"));
    let message =
        format!("the image's modes keep stock OLM's non-root helper from reading {which}");
    Some(Finding::new(Code::NotWorldReadable, Location::file(&unreadable.first()?.path), message))
}
