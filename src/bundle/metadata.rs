//! Reads one file of the metadata folder.
//!
//! These files share the ConfigMap with the manifests, and OLM's reader cannot tell them apart.
//! So one is stored only in a form that the reader passes over.

use std::borrow::Cow;

use bytes::Bytes;

use super::code::Code;
use super::documents::{self, Limits, Unreadable};
use super::entry::{Entry, Folder};
use super::files::File;
use super::finding::{Finding, Location, Locator, Rules};
use super::manifest::{self, Contents};
use super::object;
use crate::error::Result;
use crate::text::closest;
use crate::yaml::{Detail, Opening};

/// The files that catalog builders read.
pub const KNOWN_FILES: [&str; 2] = ["dependencies.yaml", "properties.yaml"];

pub fn read(file: &File, rules: Rules, limits: &Limits) -> Result<Contents> {
    if let Some(finding) = documents::leftover(file) {
        return Ok(Contents::of_finding(finding));
    }
    let mut contents = Contents::default();
    let location = Location::file(&file.path);
    let is_known = KNOWN_FILES.contains(&file.name());
    if let Some(meant) = closest(file.name(), KNOWN_FILES).filter(|_| !is_known) {
        let finding = Finding::new(
            Code::MisplacedMetadata,
            location.clone(),
            format!("this file is read only as {meant}"),
        );
        contents.findings.push(finding.with_remedy("rename the file"));
    }
    let unparsable = |why: Unreadable| is_known.then(|| why.into_finding(Code::UnparsableMetadata));
    let text = match documents::decode(file) {
        Ok(text) => text,
        Err(why) => {
            contents.findings.extend(unparsable(why));
            contents.entries.push(Entry::new(Folder::Metadata, location, file.content.clone()));
            return Ok(contents);
        }
    };
    let (documents, mut obstacle) = limits.split(&file.path, &text)?;
    for document in documents {
        let locator = Locator { path: &file.path, document };
        match limits.parse(&locator, Detail::Outline)? {
            Ok(parsed) if parsed.root.is_null() => {
                obstacle.get_or_insert((Opening::EmptyDocument, document.offset));
                continue;
            }
            Ok(parsed) if object::kind(&parsed.root).is_some() => {
                if rules == Rules::Opm {
                    return manifest::read(file, rules, limits);
                }
                let message = "opm would have OLM install this as an object; it is left out";
                let finding = locator.finding(Code::ObjectInMetadata, parsed.root.at, message);
                return Ok(Contents::of_finding(finding));
            }
            Ok(_) => {}
            Err(why) => contents.findings.extend(unparsable(why)),
        }
        let mut stored = text.as_ref();
        if let Some(obstacle @ (Opening::EmptyDocument, _)) = obstacle {
            contents.findings.push(documents::obstacle(&file.path, &text, obstacle));
            stored = text.get(document.offset..).unwrap_or(stored);
        }
        if matches!(text, Cow::Owned(_)) {
            let message = "the file is converted from UTF-16";
            contents.findings.push(Finding::new(Code::Utf16, location.clone(), message));
        }
        let lines_before = if stored.len() < text.len() { document.lines_before } else { 0 };
        let content = match &text {
            Cow::Borrowed(_) => file.content.slice_ref(stored.as_bytes()),
            Cow::Owned(_) => Bytes::copy_from_slice(stored.as_bytes()),
        };
        contents
            .entries
            .push(Entry { lines_before, ..Entry::new(Folder::Metadata, location, content) });
        return Ok(contents);
    }
    Ok(Contents::of_finding(documents::empty_file(file)))
}
