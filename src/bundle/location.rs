//! Where in a bundle's files a finding is.

use std::fmt::{self, Display};

use serde::Serialize;

use super::code::Code;
use super::finding::Finding;
use crate::k8s::is_plain_name;
use crate::text::{is_unprintable, line_breaks, printable};
use crate::yaml::Document;

/// How many characters an excerpt shows on each side of the column. Minified JSON is one long line.
const EXCERPT_REACH: usize = 160;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Location {
    /// The path from the root of the source.
    pub file: String,
    /// Counted from 1. `None` if the finding is about the whole file or folder.
    pub line: Option<usize>,
    /// Counted from 1, in characters.
    pub column: Option<usize>,
    /// The line, or the part of it around the column.
    pub excerpt: Option<String>,
    /// The byte offset of the column in `excerpt`.
    #[serde(skip)]
    pub excerpt_offset: usize,
}

impl Location {
    pub fn file(path: &str) -> Self {
        Self { file: path.to_owned(), ..Self::default() }
    }

    pub fn folder(path: &str) -> Self {
        Self::file(&format!("{}/", if path.is_empty() { "." } else { path }))
    }

    /// Drops the excerpt unless it cannot hold a value, like `---` or `kind: Secret`.
    pub(super) fn drop_excerpt(&mut self) {
        let line = self.excerpt.as_deref().unwrap_or_default();
        if line != "---" && !line.strip_prefix("kind: ").is_some_and(is_plain_name) {
            self.excerpt = None;
            self.excerpt_offset = 0;
        }
    }

    /// The location of `offset` in `text`, which follows `lines_before` lines of the file.
    pub(super) fn at(path: &str, text: &str, lines_before: usize, offset: usize) -> Self {
        // An offset at the end of the text is shown on the last line.
        let offset = text.floor_char_boundary(offset.min(text.trim_end().len()));
        let (before, after) = text.split_at_checked(offset).unwrap_or_default();
        let line_start = memchr::memrchr2(b'\n', b'\r', before.as_bytes()).map_or(0, |at| at + 1);
        let left = before.get(line_start..).unwrap_or_default().trim_start_matches('\u{feff}');

        let shown_from = left.char_indices().nth_back(EXCERPT_REACH - 1).map_or(0, |(at, _)| at);
        let shown_left = left.get(shown_from..).unwrap_or_default();
        let mut excerpt: String = shown_left.chars().map(visible).collect();
        let excerpt_offset = excerpt.len();
        for character in after.chars().take(EXCERPT_REACH) {
            if matches!(character, '\n' | '\r') {
                break;
            }
            excerpt.push(visible(character));
        }

        Self {
            file: path.into(),
            line: Some(lines_before + line_breaks(before) + 1),
            column: Some(left.chars().count() + 1),
            excerpt: Some(excerpt),
            excerpt_offset,
        }
    }
}

/// Replaces a character that a terminal would act on by one that takes a single column.
fn visible(character: char) -> char {
    if character == '\t' {
        ' '
    } else if is_unprintable(character) {
        char::REPLACEMENT_CHARACTER
    } else {
        character
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file))?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        if let Some(column) = self.column {
            write!(f, ":{column}")?;
        }
        Ok(())
    }
}

/// Turns offsets in one document into locations in its file.
#[derive(Clone, Copy)]
pub struct Locator<'a> {
    pub path: &'a str,
    pub document: Document<'a>,
}

impl Locator<'_> {
    pub fn location(&self, offset: usize) -> Location {
        Location::at(self.path, self.document.text, self.document.lines_before, offset)
    }

    pub fn finding(&self, code: Code, offset: usize, message: impl AsRef<str>) -> Finding {
        Finding::new(code, self.location(offset), message)
    }
}
