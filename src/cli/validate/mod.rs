//! `validate`: findings, for people and for CI.

mod names;
mod report;
mod review;

use std::pin::pin;

use futures_util::{StreamExt, stream};

use self::names::CsvNames;
use self::report::{Outcome, Report};
use self::review::Validator;
pub use self::review::{CatalogCheck, ServerCheck};
use super::cluster_args::ClusterArgs;
use super::context::Context;
use super::lint_args::LintArgs;
use super::pack_args::PackArgs;
use super::progress::Progress;
use super::pull_args::PullArgs;
use super::{log, values};
use crate::cli::findings;
use crate::cli::log::LogFormat;
use crate::cli::termination::Line;
use crate::error::{ErrorKind, Result};
use crate::text::{count, grouped};

/// Keeps every core busy while some sources wait for a disk or a registry.
const SOURCES_PER_CORE: usize = 3;

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker validate ./bundle

  # In a GitHub workflow, failing on warnings too
  bundle-unpacker validate --strict -o github operators/my-operator/[0-9]*/

  # Have a cluster's API server check each object too
  bundle-unpacker validate --server ./bundle";

/// Find what would make OLM fail on a bundle, or install the wrong thing
///
/// It also checks that each bundle fits a ConfigMap, here and in a stock OLM. A source may also be a
/// catalog, which is checked as opm loads it.
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(value_name = "SOURCE", required = true, help = values::SOURCE_HELP)]
    sources: Vec<String>,

    /// The form of the findings
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t = Format::Text)]
    output: Format,

    /// Fail on warnings too
    #[arg(long)]
    strict: bool,

    /// Also have the API server check each object in a dry run, as install does
    #[arg(long)]
    pub server: bool,

    #[command(flatten)]
    lint: LintArgs,

    #[command(flatten)]
    storage: PackArgs,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    pull: PullArgs,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Text,
    Json,
    /// Annotations for a GitHub workflow
    Github,
}

impl Args {
    /// `server_check` is given for `--server`.
    pub async fn run(
        self,
        server_check: Option<ServerCheck>,
        catalog_check: Option<CatalogCheck>,
        context: &Context,
    ) -> Result<()> {
        let (loader, connection) = context.loader(&self.pull, &self.cluster)?;
        let mut namespace = self.cluster.namespace.as_deref();
        let mut server = None;
        if let Some(check) = server_check {
            let cluster = connection.open().await?;
            namespace = Some(&cluster.namespace);
            server = Some((cluster, check));
        }
        let validator = Validator {
            loader: &loader,
            catalog_check,
            check_options: self.lint.strict(namespace),
            pack_options: self.storage.options(),
            server,
        };

        let failures = self.validate_all(&validator, context).await?;
        let total = count(self.sources.len(), "source");
        let summary = format!("{} of {total} failed validation", grouped(failures.len()));
        match ErrorKind::worst(failures) {
            Some(kind) => Err(kind.because(summary)),
            None => Ok(()),
        }
    }

    /// Prints the outcome of each source in order, and gives the kind of each failure.
    async fn validate_all(
        &self,
        validator: &Validator<'_>,
        context: &Context,
    ) -> Result<Vec<ErrorKind>> {
        let progress = Progress::of_items("validating", self.sources.len() as u64);
        let reviews = stream::iter(&self.sources)
            .map(async |typed| (typed, validator.review(typed).await))
            .buffered(rayon::current_num_threads() * SOURCES_PER_CORE);
        let mut reviews = pin!(reviews);

        let mut failures = Vec::new();
        let mut report = Report { sources: Vec::new() };
        let mut names = CsvNames::default();
        while let Some((typed, mut review)) = reviews.next().await {
            progress.advance(1);
            if let Ok(review) = &mut review {
                validator.check_name(typed, review, &mut names);
            }
            let outcome = Outcome::new(typed, review, self.strict);
            if let Some(kind) = outcome.failure {
                failures.push(kind);
            }
            match (self.output, &outcome.review) {
                (Format::Json, _) => report.sources.push(outcome.into()),
                (Format::Github, _) => context.console.print(&outcome.to_annotations())?,
                (Format::Text, Ok(review)) if context.log_format == LogFormat::Json => {
                    for finding in &review.findings {
                        findings::log(LogFormat::Json, &review.source, finding);
                    }
                    context.console.result(Line::Text(outcome.summary(review)))?;
                }
                (Format::Text, Ok(review)) => context.console.print(&outcome.to_text(review))?,
                (Format::Text, Err(error)) if self.sources.len() == 1 => return Err(error.clone()),
                (Format::Text, Err(error)) => log::error(error),
            }
        }
        drop(progress);
        if self.output == Format::Json {
            context.console.json(&report)?;
        }
        Ok(failures)
    }
}
