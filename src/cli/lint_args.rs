//! The flag that silences findings.

use crate::bundle::{CheckOptions, Code};
use crate::catalog::ResolveContext;

#[derive(clap::Args, Debug)]
pub struct LintArgs {
    /// Accept what has this code: a finding such as unknown-field, data-loss or outage
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = allowable_code, env = "BUNDLE_UNPACKER_ALLOW")]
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

fn allowable_code(text: &str) -> Result<Code, String> {
    let code: Code = text.parse()?;
    if code.prevents_storing() {
        return Err("a bundle with this error cannot be stored at all".into());
    }
    Ok(code)
}
