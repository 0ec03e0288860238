//! `diff`: what an upgrade changes, worst first.

use clap::builder::styling::{AnsiColor, Style};
use serde_json::json;
use tokio::task::spawn_blocking;

use crate::cli::cluster_args::ClusterArgs;
use crate::cli::context::Context;
use crate::cli::pull_args::PullArgs;
use crate::cli::values;
use crate::error::{ErrorKind, Result};
use crate::source::{Fetcher, Source};
use crate::text::{code_span, count, grouped, printable};
use crate::toolbox::diff::{Change, Line, Severity, diff, summarise};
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

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (title, changes) = self.compare(context).await?;
        let lines = summarise(&changes, self.all);
        match self.output {
            Format::Text => context.console.print(&text(&title, &changes, &lines))?,
            Format::Markdown => context.console.print(&markdown(&title, &changes, &lines))?,
            Format::Json => context.console.json(&json!({"changes": changes}))?,
        }
        let failing =
            Vec::from_iter(changes.into_iter().filter(|it| self.fail_on.contains(&it.severity)));
        match failing.is_empty() {
            true => Ok(()),
            false => {
                Err(ErrorKind::Changed.because(format!("--fail-on matches {}", tally(&failing))))
            }
        }
    }

    /// With a title for the report.
    async fn compare(&self, context: &Context) -> Result<(String, Vec<Change>)> {
        let (loader, connection) = context.loader(&self.pull, &self.cluster)?;
        if let Some(name) = &self.install_plan {
            let changes = operator::diff_plan(connection.open().await?, &loader, name).await?;
            return Ok((format!("installplan/{name}"), changes));
        }
        let [old, new] = [&self.old, &self.new].map(|it| it.as_deref().unwrap_or_default().parse());
        let (old, new): (Source, Source) = (old?, new?);
        let fetcher = Fetcher::sharing(&loader);
        let load = |source| context.load_quietly(&fetcher, source);
        let (old, new) = tokio::join!(load(&old), load(&new));
        let (old, new) = (old?, new?);
        let title = format!("{} to {}", old.name(), new.name());
        Ok((title, spawn_blocking(move || diff(&old, &new)).await??))
    }
}

/// `3 changes (2 breaking, 1 info)`.
fn tally(changes: &[Change]) -> String {
    let runs = changes.chunk_by(|a, b| a.severity == b.severity);
    let runs = runs
        .filter_map(|run| Some(format!("{} {}", grouped(run.len()), run.first()?.severity.name())));
    match changes.len() {
        0 => "no changes".into(),
        all => format!("{} ({})", count(all, "change"), Vec::from_iter(runs).join(", ")),
    }
}

fn text(title: &str, changes: &[Change], lines: &[Line<'_>]) -> String {
    let mut text = printable(&format!("{title}: {}", tally(changes))).into_owned() + "\n";
    let mut before: Option<&Line<'_>> = None;
    for line @ Line { severity, code, .. } in lines {
        let style = match severity {
            Severity::Breaking => AnsiColor::Red.on_default().bold(),
            Severity::Privilege => AnsiColor::Yellow.on_default().bold(),
            Severity::Info => Style::new().bold(),
        };
        if before.replace(line).is_none_or(|it| it.code != *code) {
            text += &format!("\n{style}{}[{code}]{style:#}\n", severity.name());
        }
        text.extend(["  ", &printable(&line.to_string()), "\n"]);
    }
    text
}

/// All that comes from a bundle is in a code span, where it can be no link, mention or markup.
fn markdown(title: &str, changes: &[Change], lines: &[Line<'_>]) -> String {
    let mut text = format!("### {}: {}\n", code_span(title), tally(changes));
    for section in lines.chunk_by(|a, b| a.severity == b.severity) {
        let list = String::from_iter(section.chunk_by(|a, b| a.code == b.code).flat_map(|run| {
            let heading = run.first().map(|it| format!("- **{}**\n", it.code));
            heading.into_iter().chain(run.iter().map(|it| match it.subject {
                "" => format!("  - {}\n", it.message),
                subject => format!("  - {}: {}\n", code_span(subject), code_span(&it.message)),
            }))
        }));
        text += &match section.first().map(|it| it.severity) {
            Some(Severity::Breaking) => format!("\n#### Breaking\n\n{list}"),
            Some(Severity::Privilege) => format!("\n#### Privilege\n\n{list}"),
            _ => format!("\n<details><summary>Info</summary>\n\n{list}\n</details>\n"),
        };
    }
    text
}
