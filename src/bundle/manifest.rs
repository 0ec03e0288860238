//! Reads one file of the manifests folder into entries, mending what stock OLM would stumble on.

use std::borrow::Cow;

use bytes::Bytes;
use rayon::prelude::*;

use super::csv::Csv;
use super::finding::Site;
use super::reading::{self, Flaw, Limits};
use super::yaml::{Detail, Opening};
use super::{CSV_KIND, Code, Entry, File, Finding, Folder, Object, Place, Rules, object};
use crate::error::Result;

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

    pub fn keep(&mut self, folder: Folder, place: Place, content: Bytes) {
        self.entries.push(Entry {
            key: String::new(),
            folder,
            place,
            index: 0,
            content,
            object: None,
        });
    }
}

enum Content {
    Null,
    Unreadable(Flaw),
    Read { place: Place, object: Option<Object>, csv: Option<Box<Csv>>, findings: Vec<Finding> },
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
    let examine =
        |&document| Ok((document, examine(&Site { path: &file.path, document }, limits)?));
    let mut contents: Vec<_> = documents.par_iter().map(examine).collect::<Result<_>>()?;
    if let Some((document, Content::Null)) = contents.first() {
        obstacle.get_or_insert((Opening::EmptyDocument, document.offset));
    }
    contents.retain(|(_, content)| !matches!(content, Content::Null));

    let mut harvest = Harvest::default();
    let is_converted = matches!(text, Cow::Owned(_));
    let is_intact = contents.len() == 1 && obstacle.is_none();
    let bytes_of = |text: &str| {
        if is_converted {
            Bytes::copy_from_slice(text.as_bytes())
        } else {
            file.content.slice_ref(text.as_bytes())
        }
    };
    if contents.is_empty() {
        return Ok(Harvest::of_finding(reading::empty_file(file)));
    }
    for (index, (document, content)) in contents.into_iter().enumerate() {
        match content {
            Content::Null => {}
            Content::Unreadable(flaw)
                if index == 0 && (rules == Rules::Opm || !means_to_be_a_manifest(file)) =>
            {
                return Ok(unreadable(file, flaw.into_finding(Code::UnparsableManifest), rules));
            }
            Content::Unreadable(flaw) => {
                harvest.findings.push(rules.forgive(flaw.into_finding(Code::UnparsableManifest)))
            }
            Content::Read { object: None, .. } if file.name() == super::annotations::FILE_NAME => {
                let message = "opm takes this for the bundle's annotations; it is left out";
                return Ok(Harvest::of_finding(Finding::new(
                    Code::NotAManifest,
                    Place::file(&file.path),
                    message,
                )));
            }
            // opm never showed OLM a later document, so one that OLM would fail on must not now.
            Content::Read { findings, .. }
                if rules == Rules::Opm
                    && index > 0
                    && findings.iter().any(object::fails_a_plan) =>
            {
                harvest.findings.extend(findings.into_iter().map(|finding| rules.forgive(finding)));
            }
            Content::Read { place, object, csv, findings } => {
                let content = bytes_of(if is_intact { &text } else { document.text });
                harvest.entries.push(Entry {
                    key: String::new(),
                    folder: Folder::Manifests,
                    place,
                    index,
                    content,
                    object,
                });
                harvest.csvs.extend(csv.map(|csv| *csv));
                harvest.findings.extend(findings);
            }
        }
    }
    if is_converted {
        let message = "the file is converted from UTF-16; stock OLM would skip it";
        harvest.findings.push(Finding::new(Code::Utf16, Place::file(&file.path), message));
    }
    harvest
        .findings
        .extend(obstacle.map(|obstacle| reading::obstacle(&file.path, &text, obstacle)));
    harvest.findings.extend(several_objects(&harvest.entries));
    Ok(harvest)
}

fn examine(site: &Site<'_>, limits: &Limits) -> Result<Content> {
    // Only the CSV is needed whole. Its kind is nearly always near the top, which saves a pass.
    let top = site.document.text.as_bytes().iter().take(200).copied().collect::<Vec<_>>();
    let looks_like_csv = memchr::memmem::find(&top, CSV_KIND.as_bytes()).is_some();
    let mut parsed =
        limits.parse(site, if looks_like_csv { Detail::Whole } else { Detail::Outline })?;
    let is_csv = parsed.as_ref().is_ok_and(|parsed| object::kind(&parsed.root) == Some(CSV_KIND));
    if is_csv && !looks_like_csv {
        parsed = limits.parse(site, Detail::Whole)?;
    }
    let parsed = match parsed {
        Ok(parsed) if parsed.root.is_null() => return Ok(Content::Null),
        Ok(parsed) => parsed,
        Err(flaw) => return Ok(Content::Unreadable(flaw)),
    };
    if let Some(flaw) = object::skipped_by_olm(site, &parsed) {
        return Ok(Content::Unreadable(flaw));
    }
    let mut findings = reading::duplicate_keys(site, &parsed);
    let (place, object) = object::identify(site, &parsed.root, &mut findings);
    let csv = is_csv.then(|| Csv::read(site, &parsed.root, &place).map(Box::new)).transpose()?;
    Ok(Content::Read { place, object, csv, findings })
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
        let message = "the file holds no object and is left out";
        return Harvest::of_finding(Finding::new(
            Code::NotAManifest,
            Place::file(&file.path),
            message,
        ));
    }
    let mut harvest = Harvest::of_finding(rules.forgive(finding));
    if rules == Rules::Opm {
        // Stored as opm stores it, OLM makes of it what it always did.
        harvest.keep(Folder::Manifests, Place::file(&file.path), file.content.clone());
    }
    harvest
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
