//! How a command treats the findings about installing a bundle.

use super::run::lint;
use crate::bundle::check::Checked;
use crate::bundle::code::Code;
use crate::bundle::finding::Finding;

#[derive(Clone, Debug, Default)]
pub struct Lint {
    /// Otherwise the command only stores or shows the bundle, and each such finding is a warning.
    pub refuses: bool,
    /// These are not reported.
    pub allowed: Vec<Code>,
    /// Where the operator is to be installed, if that is known.
    pub namespace: Option<String>,
}

impl Lint {
    /// Adds the findings to those of a bundle that can be stored.
    pub fn apply(&self, mut checked: Checked) -> Checked {
        let more =
            checked.bundle.iter().flat_map(|it| lint(it, self.namespace.as_deref(), &self.allowed));
        checked.findings.extend(more.map(|it| if self.refuses { it } else { it.into_warning() }));
        checked.findings.retain(|it| self.reports(it));
        checked.findings.sort_by(|a, b| (&a.location, a.code).cmp(&(&b.location, b.code)));
        checked
    }

    pub fn reports(&self, finding: &Finding) -> bool {
        let counts = |code: &Code| {
            finding.code == Code::MoreFindings
                && finding.message.split(':').next() == Some(code.name())
        };
        !self.allowed.iter().any(|code| *code == finding.code || counts(code))
    }
}
