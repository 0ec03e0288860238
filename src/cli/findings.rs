//! Shows findings: as a compiler does for people, and as annotations for a GitHub workflow.

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};

use super::log::{self, LogFormat};
use crate::bundle::{Finding, Severity};
use crate::source::Source;
use crate::text::{count, printable, without_commands};

/// Shows a finding on standard error.
pub fn log(format: LogFormat, source: &Source, finding: &Finding) {
    if format == LogFormat::Text {
        return log::write(&render(source, finding));
    }
    let Finding { code, location, message, .. } = finding;
    let (code, file, help) = (code.name(), location.file.as_str(), finding.remedy());
    let [line, column] = [location.line, location.column].map(|it| it.map(|it| it as u64));
    match finding.severity {
        Severity::Error => tracing::error!(%source, code, file, line, column, help, "{message}"),
        Severity::Warning => tracing::warn!(%source, code, file, line, column, help, "{message}"),
    }
}

pub fn render(source: &Source, finding: &Finding) -> String {
    let Finding { location, .. } = finding;
    let path = path_of(source, finding);
    let path = printable(&path);
    let level = if finding.is_error() { Level::ERROR } else { Level::WARNING };
    let title = level.primary_title(&finding.message).id(finding.code.name());
    let group = match (location.line, &location.excerpt) {
        (Some(line), Some(excerpt)) if !excerpt.trim().is_empty() => {
            let rest = excerpt.get(location.mark..).unwrap_or_default();
            let word = rest.split([' ', ',']).next().unwrap_or_default().trim_end_matches(':');
            let spot = AnnotationKind::Primary.span(location.mark..location.mark + word.len());
            let snippet = Snippet::source(excerpt).line_start(line).annotation(spot);
            match location.column {
                // A snippet counts its column from the start of the excerpt, which here was cut.
                Some(column) if column > location.mark + 1 => title
                    .element(Origin::path(path).line(line).char_column(column))
                    .element(snippet),
                _ => title.element(snippet.path(path)),
            }
        }
        (Some(line), _) => {
            let column = location.column.unwrap_or(1);
            title.element(Origin::path(path).line(line).char_column(column))
        }
        (None, _) => title.element(Origin::path(path)),
    };
    let text = Renderer::styled().render(&[group.element(Level::HELP.message(finding.remedy()))]);
    // The excerpt is as it was typed. A bracket of the same width keeps the marker in its place.
    without_commands(text, "⁅") + "\n\n"
}

pub fn workflow_annotation(source: &Source, finding: &Finding) -> String {
    let mut properties = format!("file={}", escape_property(&path_of(source, finding)));
    properties.extend(finding.location.line.map(|line| format!(",line={line}")));
    properties.extend(finding.location.column.map(|column| format!(",col={column}")));
    let level = if finding.is_error() { "error" } else { "warning" };
    let message = format!("{}\nhelp: {}", finding.message, finding.remedy());
    workflow_command(level, &format!("{properties},title={}", finding.code.name()), &message)
}

/// One line, whatever `message` holds, so that a bundle cannot issue commands of its own.
pub fn workflow_command(level: &str, properties: &str, message: &str) -> String {
    let lines = Vec::from_iter(message.split('\n').map(|it| printable(it).replace('%', "%25")));
    format!("::{level} {properties}::{}\n", lines.join("%0A"))
}

pub fn escape_property(value: &str) -> String {
    printable(value).replace('%', "%25").replace(':', "%3A").replace(',', "%2C")
}

/// For a directory, the path that an editor or a workflow can open.
fn path_of(source: &Source, finding: &Finding) -> String {
    let Some(root) = source.as_directory() else { return finding.file().into() };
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
