//! The flag that silences findings.

use crate::bundle::{CheckOptions, Code};
use crate::catalog::ResolveContext;
use crate::text::closest;

#[derive(clap::Args, Debug)]
pub struct LintArgs {
    /// Accept what has this code: a finding such as unknown-field, data-loss or cel-constraint
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = code, env = "BUNDLE_UNPACKER_ALLOW")]
    allow: Vec<Code>,
}

impl LintArgs {
    /// For a command that installs the bundle, or says whether it can be installed.
    pub fn strict(&self, namespace: Option<&str>) -> CheckOptions {
        CheckOptions {
            allowed: self.allow.clone(),
            namespace: namespace.map(str::to_owned),
            ..CheckOptions::default()
        }
    }

    /// For a command that only stores or shows the bundle.
    pub fn lenient(&self, namespace: Option<&str>) -> CheckOptions {
        CheckOptions { lenient: true, ..self.strict(namespace) }
    }

    /// Has the resolver take CEL rules as met, if the user has allowed that.
    pub fn with_allowed_cel_rules(&self, present: ResolveContext) -> ResolveContext {
        ResolveContext { meets_cel_rules: self.allow.contains(&Code::CelConstraint), ..present }
    }
}

/// The flag's help in a command that reports no findings of its own.
pub fn for_resolving(allow: clap::Arg) -> clap::Arg {
    allow.help("With cel-constraint, take the CEL rules among the requirements as met")
}

fn code(text: &str) -> Result<Code, String> {
    match Code::ALL.iter().find(|code| code.name() == text.trim()) {
        Some(code) if code.prevents_storing() => {
            Err("a bundle with this error cannot be stored at all".into())
        }
        Some(code) => Ok(*code),
        None => Err(match closest(text, Code::ALL.iter().map(|code| code.name())) {
            Some(meant) => format!("there is no such code; did you mean {meant}?"),
            None => "there is no such code; each finding shows its own in brackets".into(),
        }),
    }
}
