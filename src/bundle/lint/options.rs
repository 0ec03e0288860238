//! How a command treats the findings about installing a bundle.

use super::context::Context;
use super::run::lint;
use crate::bundle::check::Checked;
use crate::bundle::code::Code;
use crate::bundle::finding::Finding;
use crate::bundle::valid::Bundle;

#[derive(Clone, Debug, Default)]
pub struct Lint {
    /// Otherwise the command only stores or shows the bundle, and each such finding is a warning.
    pub refuses: bool,
    /// These are not reported.
    pub allowed: Vec<Code>,
    /// Where the operator is to be installed, if that is known.
    pub namespace: Option<String>,
    /// Whether the objects go straight to the API server, so that OLM's mistakes do not count.
    pub without_olm: bool,
}

impl Lint {
    /// Adds the findings to those of a bundle that can be stored.
    pub fn apply(&self, checked: Checked) -> Checked {
        let mut checked = checked.retaining(|it| self.reports(it));
        checked.findings.extend(checked.bundle.iter().flat_map(|it| self.findings(it)));
        checked.findings.sort_by(Finding::by_place);
        checked
    }

    pub fn findings(&self, bundle: &Bundle) -> Vec<Finding> {
        let context = Context::of(bundle, self.namespace.as_deref());
        let context = Context { without_olm: self.without_olm, ..context };
        let all = lint(bundle, &context, &self.allowed).into_iter();
        let all = all.map(|it| if self.refuses { it } else { it.into_warning() });
        let mut all = Vec::from_iter(all.filter(|it| self.reports(it)));
        all.sort_by(Finding::by_place);
        all
    }

    pub fn reports(&self, finding: &Finding) -> bool {
        let counts = |code: &Code| {
            finding.code == Code::MoreFindings
                && finding.message.split(':').next() == Some(code.name())
        };
        !self.allowed.iter().any(|code| *code == finding.code || counts(code))
    }
}
