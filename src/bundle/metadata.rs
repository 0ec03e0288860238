//! Reads one file of the metadata folder.
//!
//! These files share the ConfigMap with the manifests, and OLM's reader cannot tell them apart.
//! So one is stored only in a form that the reader passes over.

use std::borrow::Cow;

use bytes::Bytes;

use super::code::Code;
use super::declarations;
use super::documents::{self, Limits};
use super::entry::{Entry, Folder};
use super::files::File;
use super::finding::{Finding, Location, Locator, Rules};
use super::manifest::{self, Contents};
use super::object;
use crate::error::Result;
use crate::yaml::{self, BadStartKind, Detail, ParseBudget};

/// A list that a stray `---` has cut off is near the top of its file.
const MAX_SEARCHED_DOCUMENTS: usize = 4;

pub fn read(file: &File, rules: Rules, limits: &Limits) -> Result<Contents> {
    if let Some(finding) = documents::leftover(file) {
        return Ok(Contents::of_finding(finding));
    }
    let mut contents = Contents::default();
    let location = Location::file(&file.path);
    let text = match documents::decode(file) {
        Ok(text) => text,
        Err(why) => {
            if declarations::is_meant(file.name(), &file.content) {
                contents.findings.push(why.into_finding(Code::UnparsableMetadata));
            }
            contents.entries.push(Entry::new(Folder::Metadata, location, file.content.clone()));
            return Ok(contents);
        }
    };
    let crate::yaml::Split { documents, bad_start: mut obstacle } =
        limits.split(&file.path, &text)?;
    if declarations::is_meant(file.name(), &file.content) {
        // Such a file is read to its end, so all of it counts against the bundle's limits.
        for &document in documents.iter().skip(1) {
            limits.parse(&Locator { path: &file.path, document }, Detail::Outline)?.ok();
        }
    }
    for document in documents {
        let locator = Locator { path: &file.path, document };
        match limits.parse(&locator, Detail::Outline)? {
            Ok(parsed) if parsed.root.is_null() => {
                obstacle.get_or_insert(crate::yaml::BadStart {
                    kind: BadStartKind::EmptyDocument,
                    offset: document.offset,
                });
                continue;
            }
            Ok(parsed) if object::kind(&parsed.root).is_some() => {
                if rules == Rules::Opm {
                    return manifest::read(file, rules, limits);
                }
                let message = "opm would have OLM install this as an object; it is left out";
                let finding = locator.finding(Code::ObjectInMetadata, parsed.root.at, message);
                contents.findings.push(finding);
                // opm takes the lists from it all the same.
                if let Some(lists) = lists_in(&text) {
                    contents.entries.push(Entry::new(Folder::Metadata, location, lists.into()));
                }
                return Ok(contents);
            }
            Ok(_) | Err(_) => {}
        }
        let mut stored = text.as_ref();
        if let Some(obstacle @ yaml::BadStart { kind: BadStartKind::EmptyDocument, .. }) = obstacle
        {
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
        let entry = Entry { lines_before, ..Entry::new(Folder::Metadata, location, content) };
        if let Err(fault) = declarations::read(&entry)
            && fault.code == Code::UnparsableMetadata
        {
            contents.findings.push(*fault);
        }
        contents.entries.push(entry);
        return Ok(contents);
    }
    Ok(Contents::of_finding(documents::empty_file(file)))
}

/// The lists in `annotations.yaml`, as a file of their own, since that one is not stored.
pub fn lists_among_annotations(annotations: &File) -> Option<File> {
    let lists = lists_in(&documents::decode(annotations).ok()?)?;
    let stem = annotations.path.strip_suffix(".yaml")?;
    Some(File::new(format!("{stem}.lists.yaml"), lists))
}

/// For a stored file whose folder is not known, as in a ConfigMap that opm wrote.
pub fn looks_like_metadata(name: &str, content: &[u8]) -> bool {
    let has_lists = || str::from_utf8(content).ok().and_then(lists_in).is_some();
    declarations::USUAL_FILES.contains(&name)
        || (declarations::is_meant(name, content) && has_lists())
}

fn lists_in(text: &str) -> Option<String> {
    if !declarations::mentions_a_list(text) && !declarations::names_a_dependency_type(text) {
        return None;
    }
    let (documents, budget) =
        (yaml::split(text, MAX_SEARCHED_DOCUMENTS).documents, ParseBudget::default());
    documents.iter().find_map(|document| {
        declarations::lists_alone(&yaml::parse(document, Detail::Whole, &budget).ok()?.root)
    })
}
