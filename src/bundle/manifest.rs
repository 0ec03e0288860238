//! Reads one file of the manifests folder into entries, and repairs what stock OLM would fail on.

use rayon::prelude::*;

use super::code::Code;
use super::csv::CheckedCsv;
use super::documents::{self, Limits, MAX_DOCUMENT_BYTES, Text, Unreadable};
use super::entry::{CSV_KIND, Entry, Folder, Object};
use super::files::{File, FileType};
use super::finding::Finding;
use super::location::{Location, Locator};
use super::rules::Rules;
use super::{annotations, object};
use crate::error::Result;
use crate::k8s::mentions_secret_kind;
use crate::text::count;
use crate::yaml::{BadStart, Detail, Document, Parsed, Split};

/// The result of reading one file, or all the files of a bundle.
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

    pub fn append(&mut self, other: Self) {
        self.entries.extend(other.entries);
        self.csvs.extend(other.csvs);
        self.findings.extend(other.findings);
    }
}

/// A document that is not empty.
struct ReadDocument<'a> {
    document: Document<'a>,
    result: Result<Manifest, Unreadable>,
}

/// What a readable document holds.
struct Manifest {
    location: Location,
    object: Option<Object>,
    csv: Option<CheckedCsv>,
    findings: Vec<Finding>,
}

pub fn read(file: &File, rules: Rules, limits: &Limits) -> Result<Contents> {
    // opm stores an editor's backup like any other file, and OLM installs what it holds.
    if rules == Rules::Standard
        && let Some(finding) = documents::check_leftover(file)
    {
        return Ok(Contents::of_finding(finding));
    }
    let text = match Text::decode(file) {
        Ok(text) => text,
        Err(unreadable) => {
            return Ok(unreadable_file(file, unreadable.into_finding(Code::NotText), rules));
        }
    };

    let Split { documents, mut bad_start } = limits.split(&file.path, text.as_str())?;
    let results: Vec<Option<ReadDocument<'_>>> = documents
        .par_iter()
        .map(|&document| read_document(&Locator { path: &file.path, document }, limits))
        .collect::<Result<_>>()?;
    if let Some(first) = documents.first()
        && let Some(None) = results.first()
    {
        bad_start.get_or_insert(documents::empty_start(first));
    }

    let documents: Vec<ReadDocument<'_>> = results.into_iter().flatten().collect();
    let Some(first) = documents.first() else {
        return Ok(Contents::of_finding(documents::empty_file(file)));
    };
    match &first.result {
        Err(unreadable) if rules == Rules::Opm || !looks_like_manifest(file) => {
            let finding = unreadable.clone().into_finding(Code::UnparsableManifest);
            Ok(unreadable_file(file, finding, rules))
        }
        Ok(Manifest { object: None, .. }) if file.name() == annotations::FILE_NAME => {
            Ok(not_a_manifest(file, "opm takes this for the bundle's annotations; it is left out"))
        }
        _ => Ok(make_entries(file, &text, documents, bad_start, rules)),
    }
}

/// Makes one entry of each document.
fn make_entries(
    file: &File,
    text: &Text<'_>,
    documents: Vec<ReadDocument<'_>>,
    bad_start: Option<BadStart>,
    rules: Rules,
) -> Contents {
    let stores_whole_file = documents.len() == 1 && bad_start.is_none();
    let is_beside_secret = documents.len() > 1 && mentions_secret_kind(text.as_str().as_bytes());

    let mut contents = Contents::default();
    for (index, ReadDocument { document, result }) in documents.into_iter().enumerate() {
        let Manifest { location, object, csv, findings } = match result {
            Ok(manifest) => manifest,
            Err(unreadable) => {
                let finding = unreadable.into_finding(Code::UnparsableManifest);
                contents.findings.push(rules.warn_if_opm(finding));
                continue;
            }
        };

        // An object that opm never showed to OLM must not start to fail an InstallPlan.
        let is_seen_by_olm = index == 0 && bad_start.is_none() && !text.is_converted();
        if rules == Rules::Opm && !is_seen_by_olm && findings.iter().any(fails_install_plan) {
            contents.findings.extend(findings.into_iter().map(Finding::into_warning));
            continue;
        }

        let stored = if stores_whole_file { text.as_str() } else { document.text };
        contents.entries.push(Entry {
            lines_before: if stores_whole_file { 0 } else { document.lines_before },
            index,
            is_seen_by_olm,
            is_beside_secret,
            object,
            ..Entry::new(Folder::Manifests, location, text.bytes_of(stored))
        });
        if let Some(mut csv) = csv {
            csv.start = if stores_whole_file { document.offset } else { 0 };
            contents.csvs.push(csv);
        }
        contents.findings.extend(findings);
    }

    if text.is_converted() {
        let message = "the file is converted from UTF-16; stock OLM would skip it";
        contents.findings.push(Finding::new(Code::Utf16, Location::file(&file.path), message));
    }
    if let Some(bad_start) = bad_start {
        contents.findings.push(documents::bad_start_finding(&file.path, text.as_str(), bad_start));
    }
    if let Some(finding) = check_several_objects(&contents.entries) {
        contents.findings.push(finding);
    }
    contents
}

/// Returns `None` for an empty document.
fn read_document<'a>(locator: &Locator<'a>, limits: &Limits) -> Result<Option<ReadDocument<'a>>> {
    let result = match parse_as_needed(locator, limits)? {
        Ok(parsed) if parsed.root.is_null() => return Ok(None),
        Ok(parsed) => match object::check_decodable(locator, &parsed) {
            Ok(()) => Ok(read_manifest(locator, &parsed, limits)?),
            Err(unreadable) => Err(unreadable),
        },
        Err(unreadable) => Err(unreadable),
    };
    Ok(Some(ReadDocument { document: locator.document, result }))
}

/// Parses a CSV whole, and only the outline of any other document.
fn parse_as_needed<'a>(
    locator: &Locator<'a>,
    limits: &Limits,
) -> Result<Result<Parsed<'a>, Unreadable>> {
    // A CSV's kind is nearly always near the top. Looking there first saves parsing it twice.
    let text = locator.document.text;
    let looks_like_csv = text.len() <= MAX_DOCUMENT_BYTES
        && text.lines().take(5).any(|line| line.ends_with(CSV_KIND));
    let detail = if looks_like_csv { Detail::Whole } else { Detail::Outline };
    let parsed = limits.parse(locator, detail)?;

    if parsed.as_ref().is_ok_and(is_csv) {
        limits.count_csv_bytes(locator)?;
        if !looks_like_csv {
            return limits.parse(locator, Detail::Whole);
        }
    }
    Ok(parsed)
}

fn read_manifest(locator: &Locator<'_>, parsed: &Parsed<'_>, limits: &Limits) -> Result<Manifest> {
    let mut findings = documents::duplicate_keys(locator, parsed);
    let location = locator.location(parsed.root.get("kind").unwrap_or(&parsed.root).at);
    let object = object::identify(locator, &parsed.root, &location, &mut findings);
    if let Some(object) = &object {
        documents::check_name_lengths(object, &location)?;
    }

    let mut csv = None;
    if is_csv(parsed) {
        limits.count_csv_values(locator, parsed)?;
        csv = Some(CheckedCsv::read(locator, &parsed.root, &location)?);
    }
    Ok(Manifest { location, object, csv, findings })
}

fn is_csv(parsed: &Parsed<'_>) -> bool {
    object::kind(&parsed.root) == Some(CSV_KIND)
}

fn fails_install_plan(finding: &Finding) -> bool {
    finding.is_error() || matches!(finding.code, Code::UnsupportedKind | Code::MissingApiVersion)
}

fn check_several_objects(entries: &[Entry]) -> Option<Finding> {
    let objects: Vec<_> = entries.iter().filter(|entry| entry.object.is_some()).collect();
    let first_lost = objects.iter().find(|entry| entry.index > 0)?;
    let message = format!(
        "the file holds {}, and each gets a key of its own; stock OLM would read only the first \
         document",
        count(objects.len(), "object")
    );
    Some(Finding::new(Code::SeveralObjects, first_lost.location.clone(), message))
}

/// Leaving out a README or a logo does no harm, but leaving out a broken manifest loses an object.
fn unreadable_file(file: &File, finding: Finding, rules: Rules) -> Contents {
    if !looks_like_manifest(file) {
        return not_a_manifest(file, "the file holds no object and is left out");
    }
    let mut contents = Contents::of_finding(rules.warn_if_opm(finding));
    if rules == Rules::Opm {
        // Store it as opm does, so that OLM treats it as it always has.
        contents.entries.push(Entry::of_file(Folder::Manifests, file));
    }
    contents
}

fn not_a_manifest(file: &File, message: &str) -> Contents {
    Contents::of_finding(Finding::new(Code::NotAManifest, Location::file(&file.path), message))
}

fn looks_like_manifest(file: &File) -> bool {
    match FileType::of(&file.name().to_ascii_lowercase()) {
        FileType::Data => true,
        FileType::Prose => false,
        FileType::Unknown => file.contains("kind:") || file.contains("\"kind\""),
    }
}
