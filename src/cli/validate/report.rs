//! The outcome of each source as text, as annotations for GitHub, and as JSON.

use serde::Serialize;

use super::review::Review;
use crate::bundle::Finding;
use crate::cli::findings::{self, tally};
use crate::error::{Error, ErrorKind, Result};
use crate::pack::Encoding;
use crate::pack::size::Fit;
use crate::text::printable;

/// What became of one source.
pub struct Outcome<'a> {
    /// The source as the user typed it.
    typed: &'a str,
    pub review: Result<Review>,
    /// `None` if the source has passed.
    pub failure: Option<ErrorKind>,
}

impl<'a> Outcome<'a> {
    pub fn new(typed: &'a str, review: Result<Review>, strict: bool) -> Self {
        let failure = match &review {
            Ok(review) => review.failure(strict),
            Err(error) => Some(error.kind),
        };
        Self { typed, review, failure }
    }

    pub fn to_annotations(&self) -> String {
        match &self.review {
            Ok(review) => review
                .findings
                .iter()
                .map(|finding| findings::workflow_annotation(&review.source, finding))
                .collect(),
            Err(error) => {
                let title = format!("title={}", findings::escape_property(self.typed));
                findings::workflow_command("error", &title, &error.to_string())
            }
        }
    }

    pub fn to_text(&self, review: &Review) -> String {
        let mut text = String::new();
        for finding in &review.findings {
            text += &findings::render(&review.source, finding);
        }
        text + &self.summary(review) + "\n"
    }

    pub fn summary(&self, review: &Review) -> String {
        let result = match self.failure {
            None => "valid",
            Some(_) if review.has_errors() => "invalid",
            Some(_) => "fails --strict",
        };
        let mut text = format!("{}: {result}", printable(self.typed));
        if !review.findings.is_empty() {
            text += &format!(" with {}", tally(&review.findings));
        }
        if let Some(fit) = &review.fit {
            text += &format!("; fits as {}", fit.describe());
        }
        text
    }
}

/// What `-o json` prints.
#[derive(Serialize)]
pub struct Report<'a> {
    pub sources: Vec<SourceReport<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceReport<'a> {
    error: Option<ErrorReport>,
    exit_code: u8,
    findings: Vec<Finding>,
    fit: Option<FitReport>,
    passed: bool,
    source: &'a str,
}

#[derive(Serialize)]
struct ErrorReport {
    help: Option<String>,
    message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FitReport {
    bytes: usize,
    config_maps: usize,
    encoding: Encoding,
    limit: usize,
}

impl<'a> From<Outcome<'a>> for SourceReport<'a> {
    fn from(outcome: Outcome<'a>) -> Self {
        let mut report = Self {
            error: None,
            exit_code: outcome.failure.map_or(0, ErrorKind::exit_code),
            findings: Vec::new(),
            fit: None,
            passed: outcome.failure.is_none(),
            source: outcome.typed,
        };
        match outcome.review {
            Ok(review) => {
                report.findings = review.findings;
                report.fit = review.fit.map(FitReport::from);
            }
            Err(Error { message, help, .. }) => report.error = Some(ErrorReport { help, message }),
        }
        report
    }
}

impl From<Fit> for FitReport {
    fn from(fit: Fit) -> Self {
        Self {
            bytes: fit.size(),
            config_maps: fit.sizes.len(),
            encoding: fit.form.encoding,
            limit: fit.options.max_size,
        }
    }
}
