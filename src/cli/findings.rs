//! Shows findings: as a compiler does for people, and as annotations for a GitHub workflow.

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};

use super::Context;
use super::log::{self, LogFormat};
use crate::bundle::{Finding, Severity};
use crate::source::Source;
use crate::text::{count, printable};

/// Shows findings on standard error, and keeps the errors for the termination log.
pub fn report(context: &Context, source: &Source, findings: &[Finding]) {
    for finding in findings {
        if finding.is_error() {
            context.console.remember(&finding.to_string());
        }
        match context.log_format {
            LogFormat::Text => log::write(&render(source, finding)),
            LogFormat::Json => log_as_event(source, finding),
        }
    }
}

fn log_as_event(source: &Source, finding: &Finding) {
    let Finding { code, place, message, remedy: help, .. } = finding;
    let (code, file) = (code.name(), place.file.as_str());
    let (line, column) =
        (place.line.map(|line| line as u64), place.column.map(|column| column as u64));
    match finding.severity {
        Severity::Error => tracing::error!(%source, code, file, line, column, help, "{message}"),
        Severity::Warning => tracing::warn!(%source, code, file, line, column, help, "{message}"),
    }
}

/// `2 errors, 1 warning`, or nothing.
pub fn tally(findings: &[Finding]) -> String {
    let errors = findings.iter().filter(|finding| finding.is_error()).count();
    let counts = [(errors, "error"), (findings.len() - errors, "warning")];
    counts
        .into_iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, noun)| count(number, noun))
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn render(source: &Source, finding: &Finding) -> String {
    let Finding { place, .. } = finding;
    let path = path_of(source, finding);
    let path = printable(&path);
    let level = if finding.is_error() { Level::ERROR } else { Level::WARNING };
    let title = level.primary_title(&finding.message).id(finding.code.name());
    let group = match (place.line, &place.excerpt) {
        (Some(line), Some(excerpt)) if !excerpt.trim().is_empty() => {
            let word = excerpt
                .get(place.mark..)
                .and_then(|rest| rest.split([' ', ',']).next())
                .unwrap_or_default();
            let spot = AnnotationKind::Primary
                .span(place.mark..place.mark + word.trim_end_matches(':').len());
            let snippet = Snippet::source(excerpt).line_start(line).annotation(spot);
            match place.column {
                // A snippet counts its column from the start of the excerpt, which here was cut.
                Some(column) if column > place.mark + 1 => title
                    .element(Origin::path(path).line(line).char_column(column))
                    .element(snippet),
                _ => title.element(snippet.path(path)),
            }
        }
        (Some(line), _) => title.element(Origin::path(path).line(line)),
        (None, _) => title.element(Origin::path(path)),
    };
    Renderer::styled().render(&[group.element(Level::HELP.message(finding.remedy))]) + "\n\n"
}

pub fn workflow_annotation(source: &Source, finding: &Finding) -> String {
    let mut properties = format!("file={}", escape_property(&path_of(source, finding)));
    properties.extend(finding.place.line.map(|line| format!(",line={line}")));
    properties.extend(finding.place.column.map(|column| format!(",col={column}")));
    let level = if finding.is_error() { "error" } else { "warning" };
    let message = format!("{}\nhelp: {}", finding.message, finding.remedy);
    workflow_command(level, &format!("{properties},title={}", finding.code.name()), &message)
}

/// One line, whatever `message` holds, so that a bundle cannot issue commands of its own.
pub fn workflow_command(level: &str, properties: &str, message: &str) -> String {
    let lines: Vec<_> =
        message.split('\n').map(|line| printable(line).replace('%', "%25")).collect();
    format!("::{level} {properties}::{}\n", lines.join("%0A"))
}

pub fn escape_property(value: &str) -> String {
    printable(value).replace('%', "%25").replace(':', "%3A").replace(',', "%2C")
}

/// For a directory, the path that an editor or a workflow can open.
fn path_of(source: &Source, finding: &Finding) -> String {
    match source {
        Source::Directory(root) => {
            let path = root.join(&finding.place.file).display().to_string();
            path.trim_start_matches("./").to_owned()
        }
        _ => finding.place.file.clone(),
    }
}
