//! The findings and warnings about one bundle, which a launch repeats since a pod's log is soon
//! gone.

use serde::Serialize;

use crate::bundle::{CheckOptions, Code, Severity};
use crate::cli::termination::{BriefFinding, Line, TerminationMessage};
use crate::source::Source;
use crate::store::StoredBundle;
use crate::text::{count, printable};

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Remarks {
    pub findings: Vec<BriefFinding>,
    /// The pod's warnings that are not findings.
    pub warnings: Vec<String>,
    /// How many warnings of either kind did not fit the pod's termination message.
    pub warnings_left_out: usize,
}

impl Remarks {
    pub fn of_pod(message: &TerminationMessage) -> Self {
        let mut remarks = Self::default();
        let mut total = 0;
        for line in &message.0 {
            match line {
                Line::Finding(finding) => remarks.findings.push(finding.clone()),
                Line::Warning(warning) => remarks.warnings.push(warning.clone()),
                Line::WarningCount(count) => total = *count,
                _ => {}
            }
        }
        remarks.warnings_left_out = total.saturating_sub(remarks.warning_count());
        remarks
    }

    /// For a bundle whose pod is gone. It checks the stored files as `unpack` checks a source.
    pub fn of_stored(stored: &StoredBundle) -> Self {
        let options = CheckOptions { lenient: true, ..CheckOptions::default() };
        match stored.files().and_then(|files| files.check_with(&options)) {
            Ok(checked) => Self {
                findings: checked.findings.iter().map(Into::into).collect(),
                ..Self::default()
            },
            Err(error) => Self { warnings: vec![error.message], ..Self::default() },
        }
    }

    pub fn warning_findings(&self) -> impl Iterator<Item = &BriefFinding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Warning)
    }

    pub fn warning_count(&self) -> usize {
        let shown = self.warning_findings().count() + self.warnings.len();
        shown.saturating_add(self.warnings_left_out)
    }

    /// The findings that are errors are left to the failure's own message.
    pub fn log_warnings(&self, source: &Source) {
        for finding in self.warning_findings() {
            let BriefFinding { code, file, line, column, .. } = finding;
            let help = code.parse().ok().map(Code::remedy);
            let text = finding.to_string();
            tracing::warn!(%source, code, file, line, column, help, "{source}: {}", printable(&text));
        }
        for warning in &self.warnings {
            tracing::warn!(%source, "{source}: {}", printable(warning));
        }
        if self.warnings_left_out > 0 {
            let more = count(self.warnings_left_out, "more warning");
            let help = format!("to see all findings, run: bundle-unpacker validate {source}");
            tracing::warn!(%source, help, "{source}: {more} did not fit the pod's message");
        }
    }
}
