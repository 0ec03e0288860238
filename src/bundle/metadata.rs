//! Reads one file of the metadata folder.
//!
//! These files share the ConfigMap with the manifests, and OLM's reader cannot tell them apart.
//! So a metadata file is stored only in a form that the reader skips.

use super::code::Code;
use super::declarations::{self, ListHint, extract_lists};
use super::documents::{self, Limits, Text};
use super::entry::{Entry, Folder};
use super::files::File;
use super::finding::Finding;
use super::location::{Location, Locator};
use super::manifest::{self, Contents};
use super::object;
use super::rules::Rules;
use crate::error::Result;
use crate::yaml::{BadStart, BadStartKind, Detail, Document, Split};

pub fn read(file: &File, rules: Rules, limits: &Limits) -> Result<Contents> {
    if let Some(finding) = documents::check_leftover(file) {
        return Ok(Contents::of_finding(finding));
    }
    let may_hold_lists = ListHint::of(file.name(), &file.content).is_some();
    let text = match Text::decode(file) {
        Ok(text) => text,
        Err(unreadable) => {
            let mut contents = Contents::default();
            if may_hold_lists {
                contents.findings.push(unreadable.into_finding(Code::UnparsableMetadata));
            }
            contents.entries.push(Entry::of_file(Folder::Metadata, file));
            return Ok(contents);
        }
    };

    let Split { documents, mut bad_start } = limits.split(&file.path, text.as_str())?;
    if may_hold_lists {
        // Such a file is later read to its end, so all of it counts against the bundle's limits.
        for &document in documents.iter().skip(1) {
            limits.parse(&Locator { path: &file.path, document }, Detail::Outline)?.ok();
        }
    }

    // The first document that is not empty decides what the file is.
    for document in documents {
        let locator = Locator { path: &file.path, document };
        match limits.parse(&locator, Detail::Outline)? {
            Ok(parsed) if parsed.root.is_null() => {
                bad_start.get_or_insert(documents::empty_start(&document));
            }
            Ok(parsed) if object::kind(&parsed.root).is_some() => {
                return match rules {
                    Rules::Opm => manifest::read(file, rules, limits),
                    Rules::Standard => Ok(leave_out_object(&locator, parsed.root.at, &text)),
                };
            }
            Ok(_) | Err(_) => return Ok(keep_file(file, &text, &document, bad_start)),
        }
    }
    Ok(Contents::of_finding(documents::empty_file(file)))
}

fn leave_out_object(locator: &Locator<'_>, at: usize, text: &Text<'_>) -> Contents {
    let message = "opm would have OLM install this as an object; it is left out";
    let mut contents = Contents::of_finding(locator.finding(Code::ObjectInMetadata, at, message));
    // opm still takes the lists from such a file.
    if let Some(lists) = extract_lists(text.as_str()) {
        let location = Location::file(locator.path);
        contents.entries.push(Entry::new(Folder::Metadata, location, lists.into()));
    }
    contents
}

/// Stores the file as UTF-8, without any empty documents before `first`.
fn keep_file(
    file: &File,
    text: &Text<'_>,
    first: &Document<'_>,
    bad_start: Option<BadStart>,
) -> Contents {
    let location = Location::file(&file.path);
    let whole = text.as_str();
    let mut findings = Vec::new();

    let mut stored = whole;
    if let Some(bad_start @ BadStart { kind: BadStartKind::EmptyDocument, .. }) = bad_start {
        findings.push(documents::bad_start_finding(&file.path, whole, bad_start));
        stored = whole.get(first.offset..).unwrap_or(whole);
    }
    if text.is_converted() {
        let message = "the file is converted from UTF-16";
        findings.push(Finding::new(Code::Utf16, location.clone(), message));
    }

    let mut entry = Entry::new(Folder::Metadata, location, text.bytes_of(stored));
    if stored.len() < whole.len() {
        entry.lines_before = first.lines_before;
    }
    Contents { entries: vec![entry], findings, ..Contents::default() }
}

/// Makes a file of the lists in `annotations.yaml`, because that file itself is not stored.
pub fn lists_among_annotations(annotations: &File) -> Option<File> {
    let lists = extract_lists(Text::decode(annotations).ok()?.as_str())?;
    let stem = annotations.path.strip_suffix(".yaml")?;
    Some(File::new(format!("{stem}.lists.yaml"), lists))
}

/// Guesses the folder of a stored file. A ConfigMap that opm wrote does not record it.
pub fn looks_like_metadata(name: &str, content: &[u8]) -> bool {
    if declarations::USUAL_FILES.contains(&name) {
        return true;
    }
    ListHint::of(name, content).is_some()
        && str::from_utf8(content).is_ok_and(|text| extract_lists(text).is_some())
}
