//! Writes everything that is not a result to standard error, as text or as JSON lines.
//!
//! The subscriber is our own, because it must escape text that comes from a bundle or a registry,
//! and print each error's `help:` line.

use std::ffi::OsString;
use std::fmt::Debug;
use std::io::Write;
use std::panic::PanicHookInfo;
use std::sync::OnceLock;
use std::time::SystemTime;

use anstream::stream::IsTerminal;
use clap::builder::styling::{AnsiColor, Style};
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use super::{kept_warnings, progress};
use crate::error::{Error, ErrorKind};
use crate::text;

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

pub const JSON_FLAG: &str = "--log-format=json";
pub const FORMAT_VARIABLE: &str = "BUNDLE_UNPACKER_LOG_FORMAT";

static FORMAT: OnceLock<LogFormat> = OnceLock::new();

impl LogFormat {
    /// The format that a command line asks for, even one that clap has refused.
    pub fn asked_for(arguments: &[OsString]) -> Self {
        let mut is_json = std::env::var_os(FORMAT_VARIABLE).is_some_and(|value| value == "json");
        let mut words = arguments.iter().take_while(|word| *word != "--");
        while let Some(word) = words.next() {
            if word == "--log-format" {
                is_json = words.next().is_some_and(|value| value == "json");
            } else if word.to_string_lossy().starts_with("--log-format=") {
                is_json = word == JSON_FLAG;
            }
        }
        if is_json { Self::Json } else { Self::Text }
    }
}

pub fn start(format: LogFormat, most_detailed: Level) {
    FORMAT.get_or_init(|| format);
    if format == LogFormat::Json {
        std::panic::set_hook(Box::new(end_with_json_error));
    }
    if format == LogFormat::Json || most_detailed < Level::INFO || !std::io::stderr().is_terminal()
    {
        progress::hide();
    }
    // A program that embeds this one may have set its own, which then stays.
    let _ = tracing::subscriber::set_global_default(Logger { format, most_detailed });
}

#[expect(clippy::exit, reason = "it takes the place of main's hook, which ends in the same way")]
fn end_with_json_error(fault: &PanicHookInfo<'_>) {
    write_json_error(&ErrorKind::Unforeseen.because(fault.to_string()));
    std::process::exit(ErrorKind::Unforeseen.exit_code().into());
}

/// A pod's log mixes both outputs, so standard output must then be lines of JSON too.
pub fn is_json() -> bool {
    FORMAT.get() == Some(&LogFormat::Json)
}

/// A result in the form of a line of the JSON log.
pub fn json_result(message: &str) -> String {
    let mut fields = Fields::default();
    fields.0.insert("message".into(), message.into());
    fields.json(Level::INFO)
}

/// Writes what [`error`] would write as JSON, but needs no running log and reads no variable.
pub fn write_json_error(error: &Error) {
    let mut fields = Map::new();
    fields.insert("exitCode".into(), error.kind.exit_code().into());
    fields.insert("reason".into(), error.reason.to_string().into());
    fields.insert("message".into(), error.message.clone().into());
    if let Some(help) = &error.help {
        fields.insert("help".into(), help.clone().into());
    }
    write_plain(Fields(fields).json(Level::ERROR).trim_end());
}

pub fn error(error: &Error) {
    let exit_code = u64::from(error.kind.exit_code());
    let Error { reason, help, message, .. } = error;
    tracing::error!(exitCode = exit_code, %reason, help = help.as_deref(), "{message}");
}

/// Writes text that is already styled and safe to print.
pub fn write(styled: &str) {
    // With standard error gone, there is nowhere to say so.
    let _ = progress::suspended(std::io::stderr(), || {
        anstream::stderr().lock().write_all(styled.as_bytes())
    });
}

/// Writes a line without reading the variables that choose colours.
pub fn write_plain(line: &str) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

struct Logger {
    format: LogFormat,
    most_detailed: Level,
}

impl Subscriber for Logger {
    /// Dependencies stay silent at every level, since their events hold tokens and signed URLs.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event()
            && *metadata.level() <= self.most_detailed
            && metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn event(&self, event: &Event<'_>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let level = *event.metadata().level();
        // A finding has a code, and gets into the termination message by another way.
        if level == Level::WARN
            && !fields.0.contains_key("code")
            && let Some(Value::String(message)) = fields.0.get("message")
        {
            kept_warnings::add(message);
        }
        write(&match self.format {
            LogFormat::Text => fields.text(level),
            LogFormat::Json => fields.json(level),
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Fields {
    /// People get the message and its help. The other fields repeat it for machines.
    fn text(&self, level: Level) -> String {
        let (label, style) = match level {
            Level::ERROR => ("error: ", AnsiColor::Red.on_default().bold()),
            Level::WARN => ("warning: ", AnsiColor::Yellow.on_default().bold()),
            Level::INFO => ("", Style::new()),
            _ => ("debug: ", Style::new().dimmed()),
        };
        let help_style = AnsiColor::Cyan.on_default().bold();
        self.paragraph("message", label, style) + &self.paragraph("help", "help: ", help_style)
    }

    /// Gives an empty text if the event has no such field.
    fn paragraph(&self, field: &str, label: &str, style: Style) -> String {
        let Some(Value::String(value)) = self.0.get(field) else { return String::new() };
        let lines: Vec<_> = value.split('\n').map(text::printable).collect();
        format!("{style}{label}{style:#}{}\n", lines.join("\n"))
    }

    fn json(mut self, level: Level) -> String {
        let time = humantime::format_rfc3339_millis(SystemTime::now());
        self.0.insert("time".into(), time.to_string().into());
        self.0.insert("level".into(), level.as_str().to_lowercase().into());
        text::printable_json(Value::Object(self.0).to_string()) + "\n"
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
