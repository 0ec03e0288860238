//! A problem that a check has found in a bundle.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::Serialize;

use super::code::{Code, Severity};
use super::location::Location;
use crate::text::{count, printable};

/// Each finding takes time to locate and memory to keep, and nobody reads more of one code.
pub const MAX_FINDINGS_PER_CODE: usize = 100;
/// The messages of these codes quote at most a file's name and an object's kind and name. Any other
/// message about a possible Secret is withheld, unless it has a wording without values.
const CODES_WITHOUT_VALUES: [Code; 14] = [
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
    pub(crate) fn with_redacted_message(self, message: impl AsRef<str>) -> Self {
        Self { without_values: Some(printable(message.as_ref()).into_owned()), ..self }
    }

    /// Replaces the message by one that cannot hold a value from the document.
    pub(super) fn drop_quoted_text(&mut self) {
        if let Some(message) = &self.without_values {
            self.message.clone_from(message);
        } else if !CODES_WITHOUT_VALUES.contains(&self.code) {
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

/// Counts the findings of each code, so that only the first ones are kept.
#[derive(Default)]
pub struct FindingCounts(BTreeMap<Code, usize>);

impl FindingCounts {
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
