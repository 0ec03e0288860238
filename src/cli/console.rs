//! Writes results to standard output. In a pod they go to the termination log as well.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use super::termination::{Line, TerminationMessage};
use super::{kept_warnings, log, progress};
use crate::error::{Error, ErrorKind, Result};
use crate::text;

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReportFormat {
    Text,
    Json,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectFormat {
    Yaml,
    Json,
}

impl Default for ObjectFormat {
    fn default() -> Self {
        if log::is_json() { Self::Json } else { Self::Yaml }
    }
}

impl ObjectFormat {
    /// Formats one item of a `List`.
    pub fn item(self, json: &Value) -> String {
        match self {
            Self::Yaml => crate::yaml::to_yaml(&Value::Array(vec![json.clone()])),
            Self::Json if log::is_json() => text::printable_json(json.to_string()),
            Self::Json => text::printable_json(format!("{json:#}")).replace('\n', "\n    "),
        }
    }
}

/// The text around and between the items of a `List`.
struct ListFrame {
    start: &'static str,
    separator: &'static str,
    end: &'static str,
}

const YAML_LIST: ListFrame =
    ListFrame { start: "apiVersion: v1\nitems:\n", separator: "", end: "kind: List\n" };
const JSON_LIST: ListFrame = ListFrame {
    start: "{\n  \"apiVersion\": \"v1\",\n  \"items\": [\n    ",
    separator: ",\n    ",
    end: "\n  ],\n  \"kind\": \"List\"\n}\n",
};

const ONE_LINE_JSON_LIST: ListFrame = ListFrame {
    start: r#"{"apiVersion":"v1","items":["#,
    separator: ",",
    end: "],\"kind\":\"List\"}\n",
};

#[derive(Debug, Default)]
pub struct Console {
    /// Set when standard output is for objects, so that results go to the log.
    pub prints_objects: Cell<bool>,
    /// The lines for the termination log.
    remembered: RefCell<TerminationMessage>,
}

impl Console {
    /// Prints a line such as `configmap/NAME created`, and keeps it for the termination log.
    pub fn result(&self, line: Line) -> Result<()> {
        self.remember(line.clone());
        if self.prints_objects.get() {
            tracing::info!("{line}");
            return Ok(());
        }
        if log::is_json() {
            return self.write_data(&log::json_result(&line.to_string()));
        }
        self.print(&format!("{line}\n"))
    }

    /// Keeps a line for the termination log only.
    pub fn remember(&self, line: Line) {
        self.remembered.borrow_mut().0.push(line);
    }

    /// Prints text as it is. Its colours reach a terminal only.
    pub fn print(&self, styled: &str) -> Result<()> {
        ignore_closed_pipe(progress::suspended(io::stdout(), || {
            anstream::stdout().lock().write_all(styled.as_bytes())
        }))
    }

    pub fn json(&self, value: &impl Serialize) -> Result<()> {
        let json = if log::is_json() {
            serde_json::to_string(value)?
        } else {
            serde_json::to_string_pretty(value)?
        };
        self.write_data(&(text::printable_json(json) + "\n"))
    }

    /// Prints Kubernetes objects: one as it is, and several as a `List`.
    pub fn objects(
        &self,
        format: ObjectFormat,
        objects: impl Iterator<Item: Serialize>,
    ) -> Result<()> {
        let mut objects = objects.peekable();
        let first = objects.next();
        if objects.peek().is_none()
            && let Some(only) = first
        {
            return self.object(format, &serde_json::to_value(only)?);
        }
        self.list(format, first.into_iter().chain(objects))
    }

    /// Prints a `List` item by item, so that a long one is never in memory as text.
    pub fn list(
        &self,
        format: ObjectFormat,
        items: impl IntoIterator<Item: Serialize>,
    ) -> Result<()> {
        let format_item = |item| Ok(format.item(&serde_json::to_value(item)?));
        self.items(format, items.into_iter().map(format_item))
    }

    /// Prints a `List` of texts from [`ObjectFormat::item`].
    pub fn items(
        &self,
        format: ObjectFormat,
        mut items: impl Iterator<Item = Result<String>>,
    ) -> Result<()> {
        let Some(first) = items.next().transpose()? else {
            return self.object(format, &json!({"apiVersion": "v1", "kind": "List", "items": []}));
        };
        let frame = match format {
            ObjectFormat::Yaml => YAML_LIST,
            ObjectFormat::Json if log::is_json() => ONE_LINE_JSON_LIST,
            ObjectFormat::Json => JSON_LIST,
        };
        self.write_data(&format!("{}{first}", frame.start))?;
        for item in items {
            self.write_data(&format!("{}{}", frame.separator, item?))?;
        }
        self.write_data(frame.end)
    }

    pub fn object(&self, format: ObjectFormat, object: &Value) -> Result<()> {
        match format {
            ObjectFormat::Json => self.json(object),
            ObjectFormat::Yaml => self.write_data(&crate::yaml::to_yaml(object)),
        }
    }

    /// Prints YAML or JSON. Unlike [`Self::print`], this does not look for colours to take out.
    pub fn write_data(&self, data: &str) -> Result<()> {
        let write = || io::stdout().lock().write_all(data.as_bytes());
        ignore_closed_pipe(progress::suspended(io::stdout(), write))
    }

    /// Writes only to a file that exists, as the kubelet's does in a pod.
    pub fn write_termination_log(&self, path: &Path, failure: Option<&Error>) {
        let mut message = self.remembered.take();
        if let Some(error) = failure {
            message = message.failed_with(error);
        }
        let message = message.with_warnings(kept_warnings::take());
        let file = std::fs::File::options().write(true).truncate(true).open(path);
        if let Err(error) = file.and_then(|mut file| file.write_all(message.to_string().as_bytes()))
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::debug!("cannot write {}: {error}", path.display());
        }
    }
}

/// A reader such as `head` may leave early, which is no error.
fn ignore_closed_pipe(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(ErrorKind::Unforeseen.because(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}
