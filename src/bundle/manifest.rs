//! Reads one file of the manifests folder into entries, repairing what stock OLM would stumble on.

use std::borrow::Cow;

use rayon::prelude::*;

use super::code::Code;
use super::csv::CheckedCsv;
use super::documents::{self, Limits, MAX_DOCUMENT_BYTES, Read};
use super::entry::{CSV_KIND, Entry, Folder, Object};
use super::files::File;
use super::finding::{Finding, Location, Locator, Rules};
use super::{annotations, object};
use crate::error::Result;
use crate::k8s::mentions_secret_kind;
use crate::yaml::{BadStartKind, Detail};

/// What one file, or all of them, came to.
#[derive(Default)]
pub struct Contents {
    pub entries: Vec<Entry>,
    pub csvs: Vec<CheckedCsv>,
    pub findings: Vec<Finding>,
}

impl Contents {
    pub fn of_finding(finding: Finding) -> Self {
        Self { findings: vec![finding], ..Self::default() }
    }

    pub fn absorb(&mut self, other: Self) {
        self.entries.extend(other.entries);
        self.csvs.extend(other.csvs);
        self.findings.extend(other.findings);
    }
}

/// What a document that could be read holds.
struct Examined {
    location: Location,
    object: Option<Object>,
    csv: Option<CheckedCsv>,
    findings: Vec<Finding>,
}

pub fn read(file: &File, rules: Rules, limits: &Limits) -> Result<Contents> {
    // opm stores a backup like any other file, and OLM installs what it holds.
    if let Some(finding) = documents::leftover(file).filter(|_| rules == Rules::Ours) {
        return Ok(Contents::of_finding(finding));
    }
    let text = match documents::decode(file) {
        Ok(text) => text,
        Err(why) => return Ok(left_out(file, why.into_finding(Code::NotText), rules)),
    };
    let crate::yaml::Split { documents, bad_start: mut obstacle } =
        limits.split(&file.path, &text)?;
    let examine = |&document| examine(&Locator { path: &file.path, document }, limits);
    let examined: Vec<_> = documents.par_iter().map(examine).collect::<Result<_>>()?;
    if let (Some(document), Some(None)) = (documents.first(), examined.first()) {
        obstacle.get_or_insert(crate::yaml::BadStart {
            kind: BadStartKind::EmptyDocument,
            offset: document.offset,
        });
    }
    let examined = documents.iter().zip(examined);
    let examined: Vec<_> = examined.filter_map(|(document, it)| Some((document, it?))).collect();
    match examined.first() {
        None => return Ok(Contents::of_finding(documents::empty_file(file))),
        Some((_, Err(unreadable))) if rules == Rules::Opm || !means_to_be_a_manifest(file) => {
            let finding = unreadable.clone().into_finding(Code::UnparsableManifest);
            return Ok(left_out(file, finding, rules));
        }
        Some((_, Ok(Examined { object: None, .. }))) if file.name() == annotations::FILE_NAME => {
            let message = "opm takes this for the bundle's annotations; it is left out";
            return Ok(no_manifest(file, message));
        }
        Some(_) => {}
    }

    let mut contents = Contents::default();
    let is_converted = matches!(text, Cow::Owned(_));
    let is_intact = examined.len() == 1 && obstacle.is_none();
    let is_beside_secret = examined.len() > 1 && mentions_secret_kind(text.as_bytes());
    for (index, (document, content)) in examined.into_iter().enumerate() {
        let is_seen_by_olm = index == 0 && obstacle.is_none() && !is_converted;
        let Examined { location, object, csv, findings } = match content {
            Ok(examined) => examined,
            Err(why) => {
                contents.findings.push(rules.forgive(why.into_finding(Code::UnparsableManifest)));
                continue;
            }
        };
        // What opm never showed OLM must not start to fail its plan now.
        if rules == Rules::Opm && !is_seen_by_olm && findings.iter().any(object::fails_a_plan) {
            contents.findings.extend(findings.into_iter().map(|finding| rules.forgive(finding)));
            continue;
        }
        let stored = if is_intact { text.as_bytes() } else { document.text.as_bytes() };
        let content =
            if is_converted { stored.to_vec().into() } else { file.content.slice_ref(stored) };
        let lines_before = if is_intact { 0 } else { document.lines_before };
        let entry = Entry::new(Folder::Manifests, location, content);
        contents.entries.push(Entry {
            lines_before,
            index,
            is_seen_by_olm,
            is_beside_secret,
            object,
            ..entry
        });
        let start = if is_intact { document.offset } else { 0 };
        contents.csvs.extend(csv.map(|csv| CheckedCsv { start, ..csv }));
        contents.findings.extend(findings);
    }
    if is_converted {
        let message = "the file is converted from UTF-16; stock OLM would skip it";
        contents.findings.push(Finding::new(Code::Utf16, Location::file(&file.path), message));
    }
    contents.findings.extend(obstacle.map(|it| documents::obstacle(&file.path, &text, it)));
    contents.findings.extend(several_objects(&contents.entries));
    Ok(contents)
}

/// `None` for a document that is null.
fn examine(locator: &Locator<'_>, limits: &Limits) -> Result<Option<Read<Examined>>> {
    // Only the CSV is needed whole. Its kind is nearly always near the top, which saves a pass.
    let looks_like_csv = locator.document.text.lines().take(5).any(|line| line.ends_with(CSV_KIND));
    let looks_like_csv = looks_like_csv && locator.document.text.len() <= MAX_DOCUMENT_BYTES;
    let detail = if looks_like_csv { Detail::Whole } else { Detail::Outline };
    let mut parsed = limits.parse(locator, detail)?;
    let is_csv = parsed.as_ref().is_ok_and(|parsed| object::kind(&parsed.root) == Some(CSV_KIND));
    if is_csv {
        limits.admit_csv_bytes(locator)?;
    }
    if is_csv && !looks_like_csv {
        parsed = limits.parse(locator, Detail::Whole)?;
    }
    let parsed = match parsed {
        Ok(parsed) if parsed.root.is_null() => return Ok(None),
        Ok(parsed) => parsed,
        Err(unreadable) => return Ok(Some(Err(unreadable))),
    };
    if let Some(unreadable) = object::skipped_by_olm(locator, &parsed) {
        return Ok(Some(Err(unreadable)));
    }
    let mut findings = documents::duplicate_keys(locator, &parsed);
    let (location, object) = object::identify(locator, &parsed.root, &mut findings);
    object.iter().try_for_each(|object| documents::admit_names(object, &location))?;
    if is_csv {
        limits.admit_csv_values(locator, &parsed)?;
    }
    let csv = is_csv.then(|| CheckedCsv::read(locator, &parsed.root, &location)).transpose()?;
    Ok(Some(Ok(Examined { location, object, csv, findings })))
}

fn several_objects(entries: &[Entry]) -> Option<Finding> {
    let objects: Vec<_> = entries.iter().filter(|entry| entry.object.is_some()).collect();
    let lost = objects.iter().find(|entry| entry.index > 0)?;
    let holds = format!("the file holds {}", crate::text::count(objects.len(), "object"));
    let message =
        holds + ", and each gets a key of its own; stock OLM would read only the first document";
    Some(Finding::new(Code::SeveralObjects, lost.location.clone(), message))
}

/// A README or a logo costs the installation nothing, but a broken manifest costs it an object.
fn left_out(file: &File, finding: Finding, rules: Rules) -> Contents {
    if !means_to_be_a_manifest(file) {
        return no_manifest(file, "the file holds no object and is left out");
    }
    let mut contents = Contents::of_finding(rules.forgive(finding));
    if rules == Rules::Opm {
        // Stored as opm stores it, OLM makes of it what it always did.
        let location = Location::file(&file.path);
        contents.entries.push(Entry::new(Folder::Manifests, location, file.content.clone()));
    }
    contents
}

fn no_manifest(file: &File, message: &str) -> Contents {
    Contents::of_finding(Finding::new(Code::NotAManifest, Location::file(&file.path), message))
}

fn means_to_be_a_manifest(file: &File) -> bool {
    let extension = file.name().rsplit_once('.').map(|(_, it)| it.to_ascii_lowercase());
    let holds = |words: &[u8]| memchr::memmem::find(&file.content, words).is_some();
    match extension.as_deref() {
        Some("yaml" | "yml" | "json") => true,
        // Prose quotes manifests.
        Some("md" | "adoc" | "rst" | "html") => false,
        _ => holds(b"kind:") || holds(b"\"kind\""),
    }
}
