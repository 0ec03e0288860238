//! The `diff` command, which shows what an upgrade changes, worst first.

use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;
use tokio::task::spawn_blocking;

use crate::cli::cluster_args::ClusterArgs;
use crate::cli::context::Context;
use crate::cli::pull_args::PullArgs;
use crate::cli::values;
use crate::error::{ErrorKind, Result};
use crate::source::{Fetcher, Source};
use crate::text::{count, grouped, printable};
use crate::toolbox::diff::{Change, Code, Line, Severity, diff, summarise};
use crate::toolbox::kustomization::RenderedDirectory;
use crate::toolbox::operator;

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker diff quay.io/example/bundle:v1 ./bundle
  bundle-unpacker diff package:etcd@0.9.2 package:etcd --catalog ./catalog --fail-on breaking

  # Before you approve an upgrade
  bundle-unpacker diff --install-plan install-x7k2p -n operators";

/// Show what an upgrade breaks, what it may newly do, and what else it changes
///
/// It compares meaning, so reordered rules, renamed files and reformatted YAML are no change.
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
#[command(
    override_usage = "bundle-unpacker diff [OPTIONS] <OLD> <NEW>\n       bundle-unpacker diff [OPTIONS] --install-plan <NAME>"
)]
pub struct Args {
    #[arg(required_unless_present = "install_plan", help = values::SOURCE_HELP)]
    old: Option<String>,

    /// The version to upgrade to, as any such source
    #[arg(required_unless_present = "install_plan")]
    new: Option<String>,

    /// Compare what runs with what this plan, which awaits approval, would install
    #[arg(long, value_name = "NAME", value_parser = values::object_name, conflicts_with = "old")]
    install_plan: Option<String>,

    /// Exit with 8 if a change has exactly this severity; may be repeated
    #[arg(long, value_name = "SEVERITY", value_enum, value_delimiter = ',')]
    fail_on: Vec<Severity>,

    /// Accept the changes with this code: they are listed, and --fail-on passes them
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    allow: Vec<Code>,

    /// List every change, as JSON always does
    #[arg(long)]
    all: bool,

    /// The form of the result
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t = Format::Text)]
    output: Format,

    #[command(flatten)]
    pull: PullArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Format {
    Text,
    Json,
    Markdown,
}

#[derive(Serialize)]
struct Report {
    #[serde(skip)]
    title: String,
    /// Sorted by code, and so by severity.
    changes: Vec<Change>,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let report = self.compare(context).await?;
        let lines = summarise(&report.changes, self.all);
        match self.output {
            Format::Text => context.console.print(&to_text(&report, &lines, &self.allow))?,
            Format::Markdown => {
                context.console.print(&to_markdown(&report, &lines, &self.allow))?
            }
            Format::Json => context.console.json(&report)?,
        }

        let mut failing = report.changes;
        failing.retain(|change| {
            self.fail_on.contains(&change.severity) && !self.allow.contains(&change.code)
        });
        if !failing.is_empty() {
            let message = format!("--fail-on matches {}", count_by_severity(&failing));
            let mut codes: Vec<&str> = failing.iter().map(|change| change.code.name()).collect();
            codes.dedup();
            let help = format!("once you have reviewed them, add --allow {}", codes.join(","));
            return Err(ErrorKind::Changed.because(message).help(help));
        }
        Ok(())
    }

    async fn compare(&self, context: &Context) -> Result<Report> {
        let (loader, connection) = context.loader(&self.pull, &self.cluster)?;
        if let Some(name) = &self.install_plan {
            let changes = operator::diff_plan(connection.open().await?, &loader, name).await?;
            return Ok(Report { title: format!("installplan/{name}"), changes });
        }

        // Without --install-plan, clap requires both sources.
        let old: Source = self.old.as_deref().unwrap_or_default().parse()?;
        let new: Source = self.new.as_deref().unwrap_or_default().parse()?;
        let fetcher = Fetcher::sharing(&loader);
        let load = async |source: &Source| context.load_quietly(&fetcher, source).await;
        let (old, new) = if let Some(rendered) = RenderedDirectory::at(&old) {
            let new = load(&new).await?;
            (load(&rendered.source_of(new.package())?).await?, new)
        } else {
            let (old, new) = tokio::join!(load(&old), load(&new));
            (old?, new?)
        };

        let title = format!("{} to {}", old.name(), new.name());
        let changes = spawn_blocking(move || diff(&old, &new)).await??;
        Ok(Report { title, changes })
    }
}

/// Gives words such as `3 changes (2 breaking, 1 info)`.
fn count_by_severity(changes: &[Change]) -> String {
    if changes.is_empty() {
        return "no changes".into();
    }
    let mut counts = Vec::new();
    for run in changes.chunk_by(|a, b| a.severity == b.severity) {
        if let Some(first) = run.first() {
            counts.push(format!("{} {}", grouped(run.len()), first.severity.name()));
        }
    }
    format!("{} ({})", count(changes.len(), "change"), counts.join(", "))
}

fn allowed_mark(code: &str, allowed: &[Code]) -> &'static str {
    if allowed.iter().any(|allowed| allowed.name() == code) { " (allowed)" } else { "" }
}

fn to_text(report: &Report, lines: &[Line<'_>], allowed: &[Code]) -> String {
    let heading = format!("{}: {}", report.title, count_by_severity(&report.changes));
    let mut text = format!("{}\n", printable(&heading));
    for run in lines.chunk_by(|a, b| a.code == b.code) {
        let Some(Line { severity, code, .. }) = run.first() else { continue };
        let style = match severity {
            Severity::Breaking => AnsiColor::Red.on_default().bold(),
            Severity::Privilege => AnsiColor::Yellow.on_default().bold(),
            Severity::Info => Style::new().bold(),
        };
        let mark = allowed_mark(code, allowed);
        text += &format!("\n{style}{}[{code}]{style:#}{mark}\n", severity.name());
        for line in run {
            text += &format!("  {}\n", printable(&line.to_string()));
        }
    }
    text
}

/// All text from a bundle goes into code spans, where it cannot be a link, a mention or markup.
fn to_markdown(report: &Report, lines: &[Line<'_>], allowed: &[Code]) -> String {
    let counts = count_by_severity(&report.changes);
    let mut text = format!("### {}: {counts}\n", code_span(&report.title));
    for section in lines.chunk_by(|a, b| a.severity == b.severity) {
        let Some(first) = section.first() else { continue };
        let (before, after) = match first.severity {
            Severity::Breaking => ("\n#### Breaking\n\n", ""),
            Severity::Privilege => ("\n#### Privilege\n\n", ""),
            Severity::Info => ("\n<details><summary>Info</summary>\n\n", "\n</details>\n"),
        };
        text += before;
        add_markdown_list(section, allowed, &mut text);
        text += after;
    }
    text
}

fn add_markdown_list(lines: &[Line<'_>], allowed: &[Code], text: &mut String) {
    for run in lines.chunk_by(|a, b| a.code == b.code) {
        let Some(first) = run.first() else { continue };
        *text += &format!("- **{}**{}\n", first.code, allowed_mark(first.code, allowed));
        for Line { subject, message, .. } in run {
            *text += &match subject {
                Some(subject) => format!("  - {}: {}\n", code_span(subject), code_span(message)),
                None => format!("  - {message}\n"),
            };
        }
    }
}

/// Makes a Markdown code span. Its fence is longer than any run of backticks in `text`, so nothing
/// in `text` is read as markup.
fn code_span(text: &str) -> String {
    let text = printable(text);
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}
