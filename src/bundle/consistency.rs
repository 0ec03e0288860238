//! The checks that look at more than one file.

use std::collections::{BTreeMap, BTreeSet};

use super::annotations::Layout;
use super::code::Code;
use super::csv::{CheckedCsv, OwnedCrd};
use super::entry::{CRD_KIND, CSV_KIND, Entry, Object};
use super::files::{File, Files, Lookalike, NonFile, base_name};
use super::finding::{Finding, MAX_FINDINGS_PER_CODE};
use super::location::Location;
use super::manifest::Contents;
use super::rules::Rules;
use crate::oci::tree::NonFileKind;
use crate::text::{count, printable};

/// Takes the CSV that OLM would take: the last by key, of those that it can see. The entries must
/// be sorted by key.
pub fn choose_csv(contents: &mut Contents, rules: Rules) -> Option<CheckedCsv> {
    let csvs = contents.entries.iter().filter(|entry| entry.is_of_kind(CSV_KIND));
    let chosen = csvs.clone().max_by_key(|entry| entry.is_seen_by_olm)?.clone();
    for other in csvs {
        if other.key != chosen.key {
            let message = format!("the bundle has another {CSV_KIND}, in {}", chosen.location);
            let finding = Finding::new(Code::SeveralCsvs, other.location.clone(), message);
            contents.findings.push(rules.warn_if_opm(finding));
        }
    }

    // Once stored, a CSV that stock OLM never saw could win over the chosen one.
    contents.entries.retain(|entry| {
        !entry.is_of_kind(CSV_KIND) || entry.is_seen_by_olm || entry.key == chosen.key
    });
    let mut csv = contents.csvs.drain(..).find(|csv| csv.location == chosen.location)?;
    contents.findings.append(&mut csv.findings);
    Some(csv)
}

pub fn missing_annotations(files: &Files) -> Finding {
    let finding = |message| {
        let location = Location::file("metadata/annotations.yaml");
        Finding::new(Code::MissingAnnotations, location, message)
    };
    match files.resembles {
        Some(Lookalike::Catalog) if files.manifests.is_empty() => {
            finding("this is a catalog, and not a bundle")
                .with_remedy("give it as --catalog, and name one of its packages as package:NAME")
        }
        Some(Lookalike::Program) if files.manifests.is_empty() => {
            finding("this image runs a program, such as the operator itself, and is not a bundle")
                .with_remedy("name the operator's bundle image, whose name often ends in -bundle")
        }
        _ => finding("the bundle has no annotations.yaml"),
    }
}

/// Whether the finding says that a manifest could not be read.
pub fn is_about_unread_manifest(finding: &Finding) -> bool {
    matches!(finding.code, Code::NotText | Code::UnparsableManifest)
}

/// The finding for a bundle without a CSV. Returns `None` if one of `findings` explains that.
pub fn missing_csv(files: &Files, layout: &Layout, findings: &[Finding]) -> Option<Finding> {
    let finding =
        |message| Finding::new(Code::MissingCsv, Location::folder(&layout.manifests), message);
    let no_csv = format!("the bundle has no {CSV_KIND}");

    if files.manifests.is_empty() {
        let is_not_a_bundle = findings
            .iter()
            .any(|finding| finding.code == Code::MissingAnnotations && finding.is_error());
        if is_not_a_bundle {
            return None;
        }
        if let Some(Lookalike::Bundles { count: bundles, pattern }) = &files.resembles {
            let message =
                format!("this folder holds {}, and is not one itself", count(*bundles, "bundle"));
            let remedy = format!("name the folder of each bundle, as in: {}", printable(pattern));
            return Some(
                Finding::new(Code::MissingCsv, Location::folder(""), message).with_remedy(remedy),
            );
        }
        let message = format!("the manifests folder is missing or has no files, so {no_csv}");
        let remedy = "put the manifests in this folder, or name theirs in annotations.yaml";
        return Some(finding(message).with_remedy(remedy));
    }

    let unread: BTreeMap<&str, &Finding> = findings
        .iter()
        .filter(|finding| is_about_unread_manifest(finding))
        .map(|finding| (finding.file(), finding))
        .collect();
    for file in &files.manifests {
        let has_error = unread.get(file.path.as_str()).is_some_and(|finding| finding.is_error());
        if has_error && file.contains(CSV_KIND) {
            return None;
        }
    }
    if unread.is_empty() {
        Some(finding(no_csv))
    } else {
        Some(finding(format!("{no_csv} among the files that could be read")))
    }
}

/// A typo in the path of the metadata folder would silently lose the other metadata files.
pub fn metadata_elsewhere(files: &Files, layout: &Layout) -> Option<Finding> {
    let annotations = files.annotations.as_ref()?;
    let folder = &layout.metadata;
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
    let Some(csv_entry) = entries.iter().find(|entry| entry.location == csv.location) else {
        return Vec::new();
    };
    let objects = entries.iter().filter_map(|entry| entry.object.as_ref());
    let shipped: BTreeSet<&String> =
        objects.filter(|object| object.kind == CRD_KIND).map(|object| &object.name).collect();

    // The CSV lists a CRD once for each of its versions, but it is reported only once.
    let mut reported = BTreeSet::new();
    let mut findings = Vec::new();
    for OwnedCrd { name, at } in &csv.owned_crds {
        if name.is_empty() || shipped.contains(name) || !reported.insert(name) {
            continue;
        }
        let message = format!("the CSV owns the CRD {name:.253}, which is not in the bundle");
        let location = csv_entry.locate(csv.start + at);
        findings.push(Finding::new(Code::MissingOwnedCrd, location, message));
        if findings.len() == MAX_FINDINGS_PER_CODE {
            break;
        }
    }
    findings
}

pub fn duplicate_objects(entries: &[Entry]) -> Vec<Finding> {
    let mut first_locations = BTreeMap::new();
    let mut findings = Vec::new();
    for Entry { object, location, .. } in entries {
        let Some(object) = object else { continue };
        let Object { kind, name, .. } = object;
        let first = *first_locations.entry(object.identity()).or_insert(location);
        if first != location && kind != CSV_KIND && !name.is_empty() {
            let message = format!("the {kind:.60} {name:.253} is also in {first}");
            findings.push(Finding::new(Code::DuplicateObject, location.clone(), message));
        }
    }
    findings
}

/// When we stand in for opm, an object that stock OLM never saw must not replace one that it did.
pub fn drop_unseen_duplicates(entries: &mut Vec<Entry>) {
    let seen: Vec<Object> = entries
        .iter()
        .filter(|entry| entry.is_seen_by_olm)
        .filter_map(|entry| entry.object.clone())
        .collect();
    let seen: BTreeSet<_> = seen.iter().map(Object::identity).collect();
    entries.retain(|entry| match &entry.object {
        Some(object) => entry.is_seen_by_olm || !seen.contains(&object.identity()),
        None => true,
    });
}

pub fn non_file(entry: &NonFile) -> Finding {
    let what = match entry.kind {
        NonFileKind::Folder => "a folder",
        NonFileKind::BrokenLink => "a link that leads to no file inside the bundle",
        NonFileKind::Special => "a device, a pipe or a socket",
    };
    // Emacs locks a file with a dangling link.
    let is_emacs_lock = base_name(&entry.path).starts_with(".#");
    let (code, consequence) = if is_emacs_lock {
        (Code::LeftoverFile, "an editor left it behind, and it is left out")
    } else if !entry.among_manifests {
        (Code::StrayInMetadata, "it is left out, but opm would fail on it")
    } else if entry.kind == NonFileKind::Folder {
        (Code::FolderInManifests, "OLM reads no folders among the manifests")
    } else {
        (Code::UnreadableManifest, "there is no manifest to read")
    };
    Finding::new(code, Location::file(&entry.path), format!("this is {what}; {consequence}"))
}

/// OLM's helper reads the manifests and `annotations.yaml` as a user that the image does not know.
pub fn not_world_readable(files: &Files) -> Option<Finding> {
    let read_by_helper = files.annotations.iter().chain(&files.manifests);
    let unreadable: Vec<_> = read_by_helper.filter(|file| !file.readable_by_all).collect();
    let first = unreadable.first()?;
    let message = format!(
        "the image's modes keep stock OLM's non-root helper from reading {}, this one first",
        count(unreadable.len(), "file")
    );
    Some(Finding::new(Code::NotWorldReadable, Location::file(&first.path), message))
}
