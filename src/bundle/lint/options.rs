//! Which findings a check reports, and which of them are errors.

use super::context::Context;
use super::run::lint;
use crate::bundle::code::Code;
use crate::bundle::finding::Finding;
use crate::bundle::valid::Bundle;

/// How to check a bundle. By default it is checked as by `bundle-unpacker validate`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CheckOptions {
    /// Makes a warning of each finding that would stop an install but does not keep the bundle from
    /// being stored. `bundle-unpacker unpack` checks this way.
    pub lenient: bool,
    /// The namespace in which the operator is to be installed, if that is known.
    pub namespace: Option<String>,
    /// Findings with these codes are not reported.
    pub(crate) allowed: Vec<Code>,
    /// Whether the objects go straight to the API server, so that OLM's limits do not count.
    pub(crate) without_olm: bool,
    /// Leaves out the rules about installing, for a caller that only reads or stores the bundle.
    pub(crate) skip_lint: bool,
}

impl CheckOptions {
    pub(crate) fn reports(&self, finding: &Finding) -> bool {
        let counts = |code: &Code| {
            finding.code == Code::MoreFindings
                && finding.message.split(':').next() == Some(code.name())
        };
        !self.allowed.iter().any(|code| *code == finding.code || counts(code))
    }
}

impl Bundle {
    /// Finds what would stop an install of the bundle, sorted by file and line.
    pub(crate) fn lint(&self, options: &CheckOptions) -> Vec<Finding> {
        let context = Context {
            without_olm: options.without_olm,
            ..Context::of(self, options.namespace.as_deref())
        };
        let mut findings = lint(self, &context, &options.allowed);
        findings.retain(|finding| options.reports(finding));
        if options.lenient {
            findings = findings.into_iter().map(Finding::into_warning).collect();
        }
        findings.sort_by(Finding::by_place);
        findings
    }
}
