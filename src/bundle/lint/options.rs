//! Which findings a check reports, and which of them are errors.

use crate::bundle::{Code, Finding};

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
    /// Whether a finding that the first stage gives as a warning is an error for this install.
    pub(crate) fn stops_install(&self, code: Code) -> bool {
        match code {
            Code::V1beta1Crd => !self.lenient,
            Code::UnsupportedKind => !self.lenient && !self.without_olm,
            _ => false,
        }
    }

    pub(crate) fn keeps(&self, finding: &Finding) -> bool {
        // A warning that findings were left out goes with those findings.
        let is_about_allowed =
            finding.omitted_code.is_some_and(|code| self.allowed.contains(&code));
        !self.allowed.contains(&finding.code) && !is_about_allowed
    }
}
