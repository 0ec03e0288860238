//! The flag that silences findings.

use crate::bundle::{Code, Lint};
use crate::text::closest;

#[derive(clap::Args, Debug)]
pub struct LintArgs {
    /// Ignore the findings with this code, such as unknown-field
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = code, env = "BUNDLE_UNPACKER_ALLOW")]
    allow: Vec<Code>,
}

impl LintArgs {
    /// For a command that stores or shows the bundle.
    pub fn warning(&self, namespace: Option<&str>) -> Lint {
        Lint {
            refuses: false,
            allowed: self.allow.clone(),
            namespace: namespace.map(Into::into),
            ..Lint::default()
        }
    }

    pub fn refusing(&self, namespace: Option<&str>) -> Lint {
        Lint { refuses: true, ..self.warning(namespace) }
    }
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
