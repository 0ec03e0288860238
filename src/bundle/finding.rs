//! What validation found, and where.

use std::fmt::{self, Display};

use serde::Serialize;

use super::{Code, Severity};
use crate::text::{is_unprintable, printable};
use crate::yaml::Document;

/// How much of a line an excerpt shows on each side of the spot. Minified JSON is one long line.
const EXCERPT_REACH: usize = 160;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    #[serde(flatten)]
    pub place: Place,
    pub message: String,
    pub remedy: &'static str,
}

impl Finding {
    pub fn new(code: Code, place: Place, message: impl AsRef<str>) -> Self {
        let message = printable(message.as_ref()).into_owned();
        Self { code, severity: code.severity(), place, message, remedy: code.remedy() }
    }

    pub fn remedy(self, remedy: &'static str) -> Self {
        Self { remedy, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} [{}]", self.place, self.message, self.code.name())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    /// From the root of the source.
    pub file: String,
    /// From 1. Absent when the finding is about the whole file or folder.
    pub line: Option<usize>,
    /// From 1, in characters.
    pub column: Option<usize>,
    /// The line, or the part of it around the column.
    pub excerpt: Option<String>,
    /// The offset of the spot in `excerpt`.
    #[serde(skip)]
    pub mark: usize,
}

impl Place {
    pub fn file(path: &str) -> Self {
        Self { file: path.to_owned(), ..Self::default() }
    }

    pub fn folder(path: &str) -> Self {
        Self::file(&format!("{}/", if path.is_empty() { "." } else { path }))
    }

    /// The spot at `offset` in `text`, which follows `lines_before` lines of the file.
    pub(super) fn at(path: &str, text: &str, lines_before: usize, offset: usize) -> Self {
        // The end of the text has no line to show.
        let offset = text.floor_char_boundary(offset.min(text.trim_end().len()));
        let (before, after) = text.split_at_checked(offset).unwrap_or_default();
        let left = before.rsplit('\n').next().unwrap_or_default().trim_start_matches('\u{feff}');
        let column = left.chars().count();
        let visible = |c| match c {
            '\t' => ' ',
            _ if is_unprintable(c) => char::REPLACEMENT_CHARACTER,
            _ => c,
        };
        let mut excerpt: String =
            left.chars().skip(column.saturating_sub(EXCERPT_REACH)).map(visible).collect();
        let mark = excerpt.len();
        excerpt.extend(
            after
                .chars()
                .take(EXCERPT_REACH)
                .take_while(|c| !matches!(c, '\n' | '\r'))
                .map(visible),
        );
        let line = lines_before + memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1;
        Self {
            file: path.to_owned(),
            line: Some(line),
            column: Some(column + 1),
            excerpt: Some(excerpt),
            mark,
        }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file))?;
        self.line.iter().chain(&self.column).try_for_each(|number| write!(f, ":{number}"))
    }
}

/// A document and its file, to turn offsets into places.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub path: &'a str,
    pub document: Document<'a>,
}

impl Site<'_> {
    pub fn place(&self, offset: usize) -> Place {
        Place::at(self.path, self.document.text, self.document.lines_before, offset)
    }

    pub fn finding(&self, code: Code, offset: usize, message: impl AsRef<str>) -> Finding {
        Finding::new(code, self.place(offset), message)
    }
}
