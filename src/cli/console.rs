//! Results go to standard output, and in a pod to the termination log as well.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use super::progress;
use crate::cli::termination::{Line, TerminationMessage};
use crate::error::{Error, ErrorKind, Result};
use crate::text;

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReportFormat {
    Text,
    Json,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ObjectFormat {
    #[default]
    Yaml,
    Json,
}

impl ObjectFormat {
    /// The text of one item of a `List`.
    pub fn item(self, json: &Value) -> String {
        match self {
            Self::Yaml => crate::yaml::to_yaml(&Value::Array(vec![json.clone()])),
            Self::Json => text::printable_json(format!("{json:#}")).replace('\n', "\n    "),
        }
    }
}

#[derive(Debug, Default)]
pub struct Console {
    /// Set when standard output is for objects, so that results go to the log.
    pub prints_objects: Cell<bool>,
    remembered: RefCell<TerminationMessage>,
}

impl Console {
    /// Prints a line such as `configmap/NAME created`, and keeps it for the termination log.
    pub fn result(&self, line: Line) -> Result<()> {
        self.remember(line.clone());
        if !self.prints_objects.get() {
            return self.print(&format!("{line}\n"));
        }
        tracing::info!("{line}");
        Ok(())
    }

    pub fn outcome(&self, line: &str) -> Result<()> {
        self.result(Line::Text(line.into()))
    }

    /// Keeps a line for the termination log only.
    pub fn remember(&self, line: Line) {
        self.remembered.borrow_mut().0.push(line);
    }

    /// Prints text as it is. Its colours reach a terminal only.
    pub fn print(&self, styled: &str) -> Result<()> {
        finish(progress::suspended(io::stdout(), || {
            anstream::stdout().lock().write_all(styled.as_bytes())
        }))
    }

    pub fn json(&self, value: &impl Serialize) -> Result<()> {
        self.data(text::printable_json(serde_json::to_string_pretty(value)?) + "\n")
    }

    /// Prints Kubernetes objects: one as it is, and several as a `List`.
    pub fn objects(
        &self,
        format: ObjectFormat,
        objects: impl Iterator<Item: Serialize>,
    ) -> Result<()> {
        let mut objects = objects.peekable();
        match (objects.next(), objects.peek()) {
            (Some(only), None) => self.object(format, &serde_json::to_value(only)?),
            (first, _) => self.list(format, first.into_iter().chain(objects)),
        }
    }

    /// Item by item, so that a long list is never in memory as text.
    pub fn list(
        &self,
        format: ObjectFormat,
        items: impl IntoIterator<Item: Serialize>,
    ) -> Result<()> {
        self.items(format, items.into_iter().map(|it| Ok(format.item(&serde_json::to_value(it)?))))
    }

    /// Prints a `List` of what [`ObjectFormat::item`] gave.
    pub fn items(
        &self,
        format: ObjectFormat,
        items: impl Iterator<Item = Result<String>>,
    ) -> Result<()> {
        let mut items = items.peekable();
        if items.peek().is_none() {
            return self.object(format, &json!({"apiVersion": "v1", "kind": "List", "items": []}));
        }
        let [mut before, between, end] = match format {
            ObjectFormat::Yaml => ["apiVersion: v1\nitems:\n", "", "kind: List\n"],
            ObjectFormat::Json => [
                "{\n  \"apiVersion\": \"v1\",\n  \"items\": [\n    ",
                ",\n    ",
                "\n  ],\n  \"kind\": \"List\"\n}\n",
            ],
        };
        for item in items {
            self.data(format!("{}{}", std::mem::replace(&mut before, between), item?))?;
        }
        self.data(end.into())
    }

    /// Prints a stream of YAML documents.
    pub fn documents(&self, documents: impl Iterator<Item = String>) -> Result<()> {
        for document in documents {
            self.data(format!("---\n{document}"))?;
        }
        Ok(())
    }

    fn object(&self, format: ObjectFormat, object: &Value) -> Result<()> {
        match format {
            ObjectFormat::Json => self.json(object),
            ObjectFormat::Yaml => self.data(crate::yaml::to_yaml(object)),
        }
    }

    fn data(&self, data: String) -> Result<()> {
        finish(progress::suspended(io::stdout(), || io::stdout().lock().write_all(data.as_bytes())))
    }

    /// Writes only to a file that exists, as the kubelet's does in a pod.
    pub fn write_termination_log(&self, path: &Path, failure: Option<&Error>) {
        let message =
            failure.into_iter().fold(self.remembered.take(), TerminationMessage::failed_with);
        let file = std::fs::File::options().write(true).truncate(true).open(path);
        if let Err(error) = file.and_then(|mut file| file.write_all(message.to_string().as_bytes()))
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::debug!("cannot write {}: {error}", path.display());
        }
    }
}

/// A reader such as `head` may leave early, which is no error.
fn finish(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(ErrorKind::Unforeseen.because(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}
