//! A problem that a check has found in a bundle, and its location.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::Serialize;

use super::code::{Code, Severity};
use crate::k8s::is_plain_name;
use crate::text::{count, is_unprintable, line_breaks, printable};
use crate::yaml::Document;

/// How many characters an excerpt shows on each side of the column. Minified JSON is one long line.
const EXCERPT_REACH: usize = 160;
/// Each finding takes time to locate and memory to keep, and nobody reads more of one code.
pub const MAX_FINDINGS_PER_CODE: usize = 100;
/// The messages of these codes quote at most a file's name and an object's kind and name. Any other
/// message about a possible Secret is withheld, unless it has a wording without values.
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
    /// The message to show instead if the document may be a Secret.
    #[serde(skip)]
    without_values: Option<String>,
    /// For a `more-findings` warning, the code of the findings that were left out.
    #[serde(skip)]
    pub(super) omitted_code: Option<Code>,
}

impl Finding {
    pub(crate) fn new(code: Code, location: Location, message: impl AsRef<str>) -> Self {
        Self {
            code,
            severity: code.severity(),
            location,
            message: printable(message.as_ref()).into_owned(),
            remedy: code.remedy().into(),
            without_values: None,
            omitted_code: None,
        }
    }

    /// Sets the message to show instead if the document may be a Secret.
    pub(crate) fn or_without_values(self, message: impl AsRef<str>) -> Self {
        Self { without_values: Some(printable(message.as_ref()).into_owned()), ..self }
    }

    /// Replaces the message by one that cannot hold a value from the document.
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

    /// For a command that stores the bundle despite this finding.
    pub(crate) fn into_warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    pub(crate) fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub(crate) fn by_location(&self, other: &Self) -> Ordering {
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
    pub mark: usize,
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
            self.mark = 0;
        }
    }

    /// The location of `offset` in `text`, which follows `lines_before` lines of the file.
    pub(super) fn at(path: &str, text: &str, lines_before: usize, offset: usize) -> Self {
        // The very end of the text has no line to show, so the last line stands for it.
        let offset = text.floor_char_boundary(offset.min(text.trim_end().len()));
        let (before, after) = text.split_at_checked(offset).unwrap_or_default();
        let line_start = memchr::memrchr2(b'\n', b'\r', before.as_bytes()).map_or(0, |at| at + 1);
        let left = before.get(line_start..).unwrap_or_default().trim_start_matches('\u{feff}');

        let shown_from = left.char_indices().nth_back(EXCERPT_REACH - 1).map_or(0, |(at, _)| at);
        let shown_left = left.get(shown_from..).unwrap_or_default();
        let mut excerpt: String = shown_left.chars().map(visible).collect();
        let mark = excerpt.len();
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
            mark,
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

/// Counts the findings of each code, so that only the first ones are kept.
#[derive(Default)]
pub struct Tally(BTreeMap<Code, usize>);

impl Tally {
    /// Counts one finding, and returns whether it should be kept.
    pub fn count(&mut self, code: Code) -> bool {
        let total = self.0.entry(code).or_default();
        *total += 1;
        *total <= MAX_FINDINGS_PER_CODE
    }

    /// A warning for each code of which findings were left out.
    pub fn omissions(self) -> Vec<Finding> {
        let mut warnings = Vec::new();
        for (code, total) in self.0 {
            if total > MAX_FINDINGS_PER_CODE {
                let more = count(total - MAX_FINDINGS_PER_CODE, "more finding");
                let message = format!("{}: {more} left out", code.name());
                let warning = Finding::new(Code::MoreFindings, Location::folder(""), message);
                warnings.push(Finding { omitted_code: Some(code), ..warning });
            }
        }
        warnings
    }
}

/// Which rules a bundle is checked by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rules {
    Ours,
    /// For standing in for opm. Any bundle that installs with opm must install with us too.
    Opm,
}

impl Rules {
    /// For an error that opm and OLM ignore: under opm's rules it is only a warning.
    pub fn warn_if_opm(self, finding: Finding) -> Finding {
        match self {
            Self::Ours => finding,
            Self::Opm => finding.into_warning(),
        }
    }
}
