//! Shows findings: as a compiler does for people, and as annotations for a GitHub workflow.

use std::borrow::Cow;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet, Title};

use super::log::{self, LogFormat};
use crate::bundle::{Finding, Location, Severity};
use crate::source::Source;
use crate::text::{count, printable, without_commands};

/// Shows a finding on standard error.
pub fn log(format: LogFormat, source: &Source, finding: &Finding) {
    if format == LogFormat::Text {
        return log::write(&render(source, finding));
    }
    let Finding { code, location, message, .. } = finding;
    let (code, file, help) = (code.name(), location.file.as_str(), finding.remedy());
    let (line, column) = (location.line, location.column);
    match finding.severity {
        Severity::Error => tracing::error!(%source, code, file, line, column, help, "{message}"),
        Severity::Warning => tracing::warn!(%source, code, file, line, column, help, "{message}"),
    }
}

pub fn render(source: &Source, finding: &Finding) -> String {
    let path = path_of(source, finding);
    let level = if finding.is_error() { Level::ERROR } else { Level::WARNING };
    let title = level.primary_title(&finding.message).id(finding.code.name());
    let report = with_location(title, printable(&path), &finding.location)
        .element(Level::HELP.message(finding.remedy()));
    let text = Renderer::styled().render(&[report]);
    // The excerpt may look like a command to a CI system. A bracket of the same width defuses that,
    // and keeps the marker below it in its place.
    without_commands(text, "⁅") + "\n\n"
}

fn with_location<'a>(title: Title<'a>, path: Cow<'a, str>, location: &'a Location) -> Group<'a> {
    let Some(line) = location.line else {
        return title.element(Origin::path(path));
    };
    let column = location.column.unwrap_or(1);
    let origin = Origin::path(path.clone()).line(line).char_column(column);
    let excerpt = location.excerpt.as_deref().unwrap_or_default();
    if excerpt.trim().is_empty() {
        return title.element(origin);
    }

    let marker = AnnotationKind::Primary.span(word_at(excerpt, location.excerpt_offset));
    let snippet = Snippet::source(excerpt).line_start(line).annotation(marker);
    // A snippet counts its column from the excerpt's start, which is wrong if the line was cut.
    let is_cut = column > location.excerpt_offset + 1;
    if is_cut { title.element(origin).element(snippet) } else { title.element(snippet.path(path)) }
}

/// The bytes of the key or value that begins at `start`.
fn word_at(excerpt: &str, start: usize) -> Range<usize> {
    let rest = excerpt.get(start..).unwrap_or_default();
    let word = rest.split([' ', ',']).next().unwrap_or_default().trim_end_matches(':');
    start..start + word.len()
}

pub fn workflow_annotation(source: &Source, finding: &Finding) -> String {
    let mut properties = format!("file={}", escape_property(&path_of(source, finding)));
    if let Some(line) = finding.location.line {
        properties += &format!(",line={line}");
    }
    if let Some(column) = finding.location.column {
        properties += &format!(",col={column}");
    }
    let level = if finding.is_error() { "error" } else { "warning" };
    let message = format!("{}\nhelp: {}", finding.message, finding.remedy());
    workflow_command(level, &format!("{properties},title={}", finding.code.name()), &message)
}

/// The result is one line whatever `message` holds, so that a bundle cannot issue commands of its
/// own.
pub fn workflow_command(level: &str, properties: &str, message: &str) -> String {
    let lines = message.split('\n').map(|line| printable(line).replace('%', "%25"));
    format!("::{level} {properties}::{}\n", lines.collect::<Vec<_>>().join("%0A"))
}

pub fn escape_property(value: &str) -> String {
    printable(value).replace('%', "%25").replace(':', "%3A").replace(',', "%2C")
}

/// For a directory, the path that an editor or a workflow can open.
fn path_of(source: &Source, finding: &Finding) -> String {
    let Some(root) = source.as_directory() else { return finding.file().into() };
    // A catalog may be a single file.
    let root = if root.is_file() { root.parent().unwrap_or(root) } else { root };
    root.join(finding.file()).display().to_string().trim_start_matches("./").to_owned()
}

/// For example, `2 errors, 1 warning`. It is empty if there are no findings.
pub fn tally(findings: &[Finding]) -> String {
    let errors = findings.iter().filter(|finding| finding.is_error()).count();
    let warnings = findings.len() - errors;
    let mut counts = Vec::new();
    if errors > 0 {
        counts.push(count(errors, "error"));
    }
    if warnings > 0 {
        counts.push(count(warnings, "warning"));
    }
    counts.join(", ")
}
