//! Shows what `install` and `uninstall` do: as a line for each object, or as one document.

use std::cell::RefCell;

use serde::Serialize;
use serde_json::Value;

use crate::cli::console::{Console, ObjectFormat};
use crate::cli::termination::Line;
use crate::error::Result;
use crate::toolbox::operator::{Outcome, Report};

pub struct Outcomes<'a> {
    console: &'a Console,
    /// `None` for lines.
    format: Option<ObjectFormat>,
    /// A line names the namespace of an object that is not in this one.
    namespace: &'a str,
    document: RefCell<Document>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    #[serde(skip_serializing_if = "Option::is_none")]
    dry_run: Option<bool>,
    objects: Vec<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    operators: Option<Value>,
}

impl<'a> Outcomes<'a> {
    pub fn of_install(
        console: &'a Console,
        format: Option<ObjectFormat>,
        namespace: &'a str,
    ) -> Self {
        let document =
            Document { operators: Some(Value::Array(Vec::new())), ..Document::default() };
        Self { console, format, namespace, document: document.into() }
    }

    pub fn of_uninstall(
        console: &'a Console,
        format: Option<ObjectFormat>,
        namespace: &'a str,
        dry_run: bool,
    ) -> Self {
        let document = Document { dry_run: Some(dry_run), ..Document::default() };
        Self { console, format, namespace, document: document.into() }
    }

    pub fn add(&self, outcome: Outcome) -> Result<()> {
        let mut document = self.document.borrow_mut();
        if outcome.is_detail {
            if self.format.is_some() {
                document.objects.push(outcome);
            }
            return Ok(());
        }
        let mut line = outcome.to_string();
        if let Some(namespace) = &outcome.namespace
            && namespace != self.namespace
        {
            line += &format!(" in {namespace}");
        }
        if document.dry_run == Some(true) {
            line += " (dry run)";
        }
        if self.format.is_none() {
            return self.console.outcome(&line);
        }
        self.console.remember(Line::Text(line));
        document.objects.push(outcome);
        Ok(())
    }

    pub fn add_reports(&self, reports: &[Report]) -> Result<()> {
        self.document.borrow_mut().operators = Some(serde_json::to_value(reports)?);
        Ok(())
    }

    /// Prints the document, if one is wanted.
    pub fn finish(mut self) -> Result<()> {
        self.print_once()
    }

    fn print_once(&mut self) -> Result<()> {
        let Some(format) = self.format.take() else { return Ok(()) };
        self.console.object(format, &serde_json::to_value(self.document.take())?)
    }
}

/// A run that fails must still tell what it has done. A signal or the deadline drops the command
/// where it stands, so this is the only place that every failure passes.
impl Drop for Outcomes<'_> {
    fn drop(&mut self) {
        if !self.document.get_mut().objects.is_empty()
            && let Err(error) = self.print_once()
        {
            error.warn();
        }
    }
}
