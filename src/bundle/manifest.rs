//! Reads one file of the manifests folder into entries, mending what stock OLM would stumble on.

use std::borrow::Cow;

use bytes::Bytes;
use rayon::prelude::*;

use super::csv::Csv;
use super::finding::Site;
use super::reading::{self, Flaw, Limits};
use super::{
    CSV_KIND, Code, Entry, File, Finding, Folder, Object, Place, Rules, annotations, object,
};
use crate::error::Result;
use crate::yaml::{Detail, Opening};

/// What one file, or all of them, came to.
#[derive(Default)]
pub struct Harvest {
    pub entries: Vec<Entry>,
    pub csvs: Vec<Csv>,
    pub findings: Vec<Finding>,
}

impl Harvest {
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
struct Content {
    place: Place,
    object: Option<Object>,
    csv: Option<Csv>,
    findings: Vec<Finding>,
}

pub fn read(file: &File, rules: Rules, limits: &Limits) -> Result<Harvest> {
    // opm stores a backup like any other file, and OLM installs what it holds.
    if let Some(finding) = reading::leftover(file).filter(|_| rules == Rules::Ours) {
        return Ok(Harvest::of_finding(finding));
    }
    let text = match reading::decode(file) {
        Ok(text) => text,
        Err(flaw) => return Ok(unreadable(file, flaw.into_finding(Code::NotText), rules)),
    };
    let (documents, mut obstacle) = limits.split(&file.path, &text)?;
    let examine = |&document| examine(&Site { path: &file.path, document }, limits);
    let contents: Vec<_> = documents.par_iter().map(examine).collect::<Result<_>>()?;
    if let (Some(document), Some(None)) = (documents.first(), contents.first()) {
        obstacle.get_or_insert((Opening::EmptyDocument, document.offset));
    }
    let contents: Vec<_> = documents
        .iter()
        .zip(contents)
        .filter_map(|(document, content)| Some((document, content?)))
        .collect();
    match contents.first() {
        None => return Ok(Harvest::of_finding(reading::empty_file(file))),
        Some((_, Err(flaw))) if rules == Rules::Opm || !means_to_be_a_manifest(file) => {
            return Ok(unreadable(
                file,
                flaw.clone().into_finding(Code::UnparsableManifest),
                rules,
            ));
        }
        Some((_, Ok(Content { object: None, .. }))) if file.name() == annotations::FILE_NAME => {
            return Ok(no_manifest(
                file,
                "opm takes this for the bundle's annotations; it is left out",
            ));
        }
        Some(_) => {}
    }

    let mut harvest = Harvest::default();
    let is_converted = matches!(text, Cow::Owned(_));
    let is_intact = contents.len() == 1 && obstacle.is_none();
    for (index, (document, content)) in contents.into_iter().enumerate() {
        let is_seen_by_olm = index == 0 && obstacle.is_none() && !is_converted;
        match content {
            Err(flaw) => {
                harvest.findings.push(rules.forgive(flaw.into_finding(Code::UnparsableManifest)))
            }
            // What opm never showed OLM must not start to fail its plan now.
            Ok(Content { findings, .. })
                if rules == Rules::Opm
                    && !is_seen_by_olm
                    && findings.iter().any(object::fails_a_plan) =>
            {
                harvest.findings.extend(findings.into_iter().map(|finding| rules.forgive(finding)));
            }
            Ok(Content { place, object, csv, findings }) => {
                let stored = if is_intact { text.as_bytes() } else { document.text.as_bytes() };
                let content = if is_converted {
                    Bytes::copy_from_slice(stored)
                } else {
                    file.content.slice_ref(stored)
                };
                harvest.entries.push(Entry {
                    index,
                    is_seen_by_olm,
                    object,
                    ..Entry::new(Folder::Manifests, place, content)
                });
                harvest.csvs.extend(csv);
                harvest.findings.extend(findings);
            }
        }
    }
    if is_converted {
        let message = "the file is converted from UTF-16; stock OLM would skip it";
        harvest.findings.push(Finding::new(Code::Utf16, Place::file(&file.path), message));
    }
    harvest.findings.extend(obstacle.map(|it| reading::obstacle(&file.path, &text, it)));
    harvest.findings.extend(several_objects(&harvest.entries));
    Ok(harvest)
}

/// `None` for a document that is null.
fn examine(site: &Site<'_>, limits: &Limits) -> Result<Option<Result<Content, Flaw>>> {
    // Only the CSV is needed whole. Its kind is nearly always near the top, which saves a pass.
    let looks_like_csv = site.document.text.lines().take(5).any(|line| line.ends_with(CSV_KIND));
    let mut parsed =
        limits.parse(site, if looks_like_csv { Detail::Whole } else { Detail::Outline })?;
    let is_csv = parsed.as_ref().is_ok_and(|parsed| object::kind(&parsed.root) == Some(CSV_KIND));
    if is_csv && !looks_like_csv {
        parsed = limits.parse(site, Detail::Whole)?;
    }
    let parsed = match parsed {
        Ok(parsed) if parsed.root.is_null() => return Ok(None),
        Ok(parsed) => parsed,
        Err(flaw) => return Ok(Some(Err(flaw))),
    };
    if let Some(flaw) = object::skipped_by_olm(site, &parsed) {
        return Ok(Some(Err(flaw)));
    }
    let mut findings = reading::duplicate_keys(site, &parsed);
    let (place, object) = object::identify(site, &parsed.root, &mut findings);
    let csv = is_csv.then(|| Csv::read(site, &parsed.root, &place)).transpose()?;
    Ok(Some(Ok(Content { place, object, csv, findings })))
}

fn several_objects(entries: &[Entry]) -> Option<Finding> {
    let objects: Vec<_> = entries.iter().filter(|entry| entry.object.is_some()).collect();
    let lost = objects.iter().find(|entry| entry.index > 0)?;
    let message = format!(
        "the file holds {}, and each gets a key of its own; stock OLM would read only the first document",
        crate::text::count(objects.len(), "object")
    );
    Some(Finding::new(Code::SeveralObjects, lost.place.clone(), message))
}

/// A README or a logo costs the installation nothing, but a broken manifest costs it an object.
fn unreadable(file: &File, finding: Finding, rules: Rules) -> Harvest {
    if !means_to_be_a_manifest(file) {
        return no_manifest(file, "the file holds no object and is left out");
    }
    let mut harvest = Harvest::of_finding(rules.forgive(finding));
    if rules == Rules::Opm {
        // Stored as opm stores it, OLM makes of it what it always did.
        harvest.entries.push(Entry::new(
            Folder::Manifests,
            Place::file(&file.path),
            file.content.clone(),
        ));
    }
    harvest
}

fn no_manifest(file: &File, message: &str) -> Harvest {
    Harvest::of_finding(Finding::new(Code::NotAManifest, Place::file(&file.path), message))
}

fn means_to_be_a_manifest(file: &File) -> bool {
    let extension =
        file.name().rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
    let holds = |words: &[u8]| memchr::memmem::find(&file.content, words).is_some();
    match extension.as_deref() {
        Some("yaml" | "yml" | "json") => true,
        // Prose quotes manifests.
        Some("md" | "adoc" | "rst" | "html") => false,
        _ => holds(b"kind:") || holds(b"\"kind\""),
    }
}
