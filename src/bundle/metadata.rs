//! Reads one file of the metadata folder.
//!
//! These files share the ConfigMap with the manifests, and OLM's reader cannot tell them apart.
//! So one is stored only in a form that the reader passes over.

use std::borrow::Cow;

use bytes::Bytes;

use super::finding::Site;
use super::manifest::{self, Harvest};
use super::reading::{self, Limits};
use super::{Code, Entry, File, Finding, Folder, Place, Rules, object};
use crate::error::Result;
use crate::yaml::{Detail, Opening};

/// The files that catalog builders read.
pub const KNOWN_FILES: [&str; 2] = ["dependencies.yaml", "properties.yaml"];

pub fn read(file: &File, rules: Rules, limits: &Limits) -> Result<Harvest> {
    if let Some(finding) = reading::leftover(file) {
        return Ok(Harvest::of_finding(finding));
    }
    let mut harvest = Harvest::default();
    let place = Place::file(&file.path);
    let is_known = KNOWN_FILES.contains(&file.name());
    let text = match reading::decode(file) {
        Ok(text) => text,
        Err(flaw) => {
            harvest.findings.extend(is_known.then(|| flaw.into_finding(Code::UnparsableMetadata)));
            harvest.entries.push(Entry::new(Folder::Metadata, place, file.content.clone()));
            return Ok(harvest);
        }
    };
    let (documents, mut obstacle) = limits.split(&file.path, &text)?;
    for document in documents {
        let site = Site { path: &file.path, document };
        match limits.parse(&site, Detail::Outline)? {
            Ok(parsed) if parsed.root.is_null() => {
                obstacle.get_or_insert((Opening::EmptyDocument, document.offset));
                continue;
            }
            Ok(parsed) if object::kind(&parsed.root).is_some() => {
                if rules == Rules::Opm {
                    return manifest::read(file, rules, limits);
                }
                let message = "opm would have OLM install this as an object; it is left out";
                return Ok(Harvest::of_finding(site.finding(
                    Code::ObjectInMetadata,
                    parsed.root.at,
                    message,
                )));
            }
            Ok(_) => {}
            Err(flaw) => harvest
                .findings
                .extend(is_known.then(|| flaw.into_finding(Code::UnparsableMetadata))),
        }
        let mut stored = text.as_ref();
        if let Some(obstacle @ (Opening::EmptyDocument, _)) = obstacle {
            harvest.findings.push(reading::obstacle(&file.path, &text, obstacle));
            stored = text.get(document.offset..).unwrap_or(stored);
        }
        if matches!(text, Cow::Owned(_)) {
            harvest.findings.push(Finding::new(
                Code::Utf16,
                place.clone(),
                "the file is converted from UTF-16",
            ));
        }
        harvest.entries.push(Entry::new(
            Folder::Metadata,
            place,
            Bytes::copy_from_slice(stored.as_bytes()),
        ));
        return Ok(harvest);
    }
    Ok(Harvest::of_finding(reading::empty_file(file)))
}
