//! What validation found, and where.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::Serialize;

use super::code::{Code, Severity};
use crate::k8s::is_plain_name;
use crate::text::{count, is_unprintable, line_breaks, printable};
use crate::yaml::Document;

/// How much of a line an excerpt shows on each side of the spot. Minified JSON is one long line.
const EXCERPT_REACH: usize = 160;
/// Of one code in a bundle. Each takes time to place and room to keep, and nobody reads more.
pub const MAX_OF_A_CODE: usize = 100;
/// Their messages quote at most a file's name and an object's kind and name. Any other message is
/// withheld where it may be about a Secret, unless it comes with a wording that quotes nothing.
const QUOTE_NO_VALUES: [Code; 14] = [
    Code::CrowdedSeparator,
    Code::DuplicateObject,
    Code::EmptyDocument,
    Code::KeyCollision,
    Code::MisplacedMetadata,
    Code::MissingApiVersion,
    Code::MissingKind,
    Code::ObjectInMetadata,
    Code::SeveralCsvs,
    Code::SeveralObjects,
    Code::UnparsableManifest,
    Code::UnsupportedKind,
    Code::V1beta1Crd,
    Code::YamlDirective,
];
const WITHHELD: &str =
    "something is wrong here, and is not quoted since it may be a Secret's value";

/// One thing that is wrong with a bundle. It displays as `FILE:LINE:COLUMN: MESSAGE [CODE]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    pub(crate) code: Code,
    /// Whether it keeps the bundle from being stored.
    pub severity: Severity,
    #[serde(flatten)]
    pub(crate) location: Location,
    /// What is wrong, with any control character escaped.
    pub message: String,
    remedy: Cow<'static, str>,
    /// The message for a place that may hold a Secret.
    #[serde(skip)]
    without_values: Option<String>,
}

impl Finding {
    pub(crate) fn new(code: Code, location: Location, message: impl AsRef<str>) -> Self {
        let message = printable(message.as_ref()).into_owned();
        let (severity, remedy) = (code.severity(), code.remedy().into());
        Self { code, severity, location, message, remedy, without_values: None }
    }

    /// Gives the message to show if its place may hold a Secret.
    pub(crate) fn or_without_values(self, message: impl AsRef<str>) -> Self {
        Self { without_values: Some(printable(message.as_ref()).into_owned()), ..self }
    }

    pub(super) fn drop_quoted_text(&mut self) {
        if let Some(message) = &self.without_values {
            self.message.clone_from(message);
        } else if !QUOTE_NO_VALUES.contains(&self.code) {
            self.message = WITHHELD.into();
        }
    }

    pub(crate) fn with_remedy(self, remedy: impl Into<Cow<'static, str>>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }

    /// What to do about it.
    pub fn remedy(&self) -> &str {
        &self.remedy
    }

    /// Its stable name, such as `missing-csv`.
    pub fn code(&self) -> &'static str {
        self.code.name()
    }

    /// The file or folder that it is about, from the root of the source.
    pub fn file(&self) -> &str {
        &self.location.file
    }

    /// The line in that file, from 1. `None` if it is about all of the file.
    pub fn line(&self) -> Option<usize> {
        self.location.line
    }

    /// For a command that stores the bundle all the same.
    pub(crate) fn into_warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    pub(crate) fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub(crate) fn by_place(&self, other: &Self) -> Ordering {
        (&self.location, self.code).cmp(&(&other.location, other.code))
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} [{}]", self.location, self.message, self.code.name())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Location {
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

impl Location {
    pub fn file(path: &str) -> Self {
        Self { file: path.to_owned(), ..Self::default() }
    }

    pub fn folder(path: &str) -> Self {
        Self::file(&format!("{}/", if path.is_empty() { "." } else { path }))
    }

    /// Keeps only a line that has no room for a value: `---`, or one such as `kind: Secret`.
    pub(super) fn drop_excerpt(&mut self) {
        let line = self.excerpt.as_deref().unwrap_or_default();
        if line != "---" && !line.strip_prefix("kind: ").is_some_and(is_plain_name) {
            (self.excerpt, self.mark) = (None, 0);
        }
    }

    /// The spot at `offset` in `text`, which follows `lines_before` lines of the file.
    pub(super) fn at(path: &str, text: &str, lines_before: usize, offset: usize) -> Self {
        // The end of the text has no line to show.
        let offset = text.floor_char_boundary(offset.min(text.trim_end().len()));
        let (before, after) = text.split_at_checked(offset).unwrap_or_default();
        let line_start = memchr::memrchr2(b'\n', b'\r', before.as_bytes()).map_or(0, |at| at + 1);
        let left = before.get(line_start..).unwrap_or_default().trim_start_matches('\u{feff}');
        let column = left.chars().count();
        let visible = |c| match c {
            '\t' => ' ',
            _ if is_unprintable(c) => char::REPLACEMENT_CHARACTER,
            _ => c,
        };
        let reach = left.char_indices().nth_back(EXCERPT_REACH - 1).map_or(0, |(at, _)| at);
        let mut excerpt: String =
            left.get(reach..).unwrap_or_default().chars().map(visible).collect();
        let mark = excerpt.len();
        let right = after.chars().take(EXCERPT_REACH).take_while(|c| !matches!(c, '\n' | '\r'));
        excerpt.extend(right.map(visible));
        let line = Some(lines_before + line_breaks(before) + 1);
        Self { file: path.into(), line, column: Some(column + 1), excerpt: Some(excerpt), mark }
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file))?;
        self.line.iter().chain(&self.column).try_for_each(|number| write!(f, ":{number}"))
    }
}

/// A document and its file, to turn offsets into places.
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

/// Counts the findings of each code, to keep only the first.
#[derive(Default)]
pub struct Tally(BTreeMap<Code, usize>);

impl Tally {
    pub fn admits(&mut self, code: Code) -> bool {
        let seen = self.0.entry(code).or_default();
        *seen += 1;
        *seen <= MAX_OF_A_CODE
    }

    pub fn omissions(self) -> impl Iterator<Item = Finding> {
        self.0.into_iter().filter(|(_, seen)| *seen > MAX_OF_A_CODE).map(|(code, seen)| {
            let more = count(seen - MAX_OF_A_CODE, "more finding");
            Finding::new(
                Code::MoreFindings,
                Location::folder(""),
                format!("{}: {more} left out", code.name()),
            )
        })
    }
}

/// Whose rules a bundle is held to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rules {
    Ours,
    /// For standing in for opm, where a bundle that installs today must go on installing.
    Opm,
}

impl Rules {
    /// For an error that opm and OLM pass over.
    pub fn forgive(self, finding: Finding) -> Finding {
        match self {
            Self::Ours => finding,
            Self::Opm => finding.into_warning(),
        }
    }
}
