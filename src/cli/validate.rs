//! `validate`: findings, for people and for CI.

use std::pin::pin;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::cluster_args::ClusterArgs;
use super::pack_args::PackArgs;
use super::pull_args::PullArgs;
use super::{Context, findings, log_error, values};
use crate::bundle::{self, Bundle, Checked, Code, Files, Finding, Place};
use crate::error::{Error, ErrorKind, Result};
use crate::pack::{self, Fit, MAX_CONFIGMAP_BYTES, PackOptions};
use crate::progress::Progress;
use crate::source::{Fetcher, Source};
use crate::text::{count, grouped, printable};

/// Keeps every core busy while some sources wait for a disk or a registry.
const SOURCES_PER_CORE: usize = 3;

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker validate ./bundle

  # In a GitHub workflow, failing on warnings too
  bundle-unpacker validate --strict -o github operators/*/*/";

/// Find what would make OLM fail on a bundle, or install the wrong thing
///
/// It also checks that each bundle fits a ConfigMap, here and in a stock OLM.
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

/// All that is known of a source that could be read.
struct Review {
    source: Source,
    findings: Vec<Finding>,
    fit: Option<Fit>,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let fetcher = Fetcher::new(
            self.pull.options(),
            self.cluster.connection(context.deadline),
            context.deadline,
        )?;
        let progress = Progress::of_items("validating", self.sources.len() as u64);
        let reviews = stream::iter(&self.sources)
            .map(async |typed| (typed, self.review(&fetcher, typed).await));
        let mut reviews = pin!(reviews.buffered(rayon::current_num_threads() * SOURCES_PER_CORE));

        let (mut failures, mut records) = (Vec::new(), Vec::new());
        while let Some((typed, review)) = reviews.next().await {
            progress.advance(1);
            let failure = review
                .as_ref()
                .map_or_else(|error| Some(error.kind), |review| self.verdict(review));
            failures.extend(failure);
            match (self.output, &review) {
                (Format::Json, _) => records.push(record(typed, &review, failure)),
                (Format::Text, Ok(review)) => context.console.print(&as_text(typed, review))?,
                (Format::Github, Ok(Review { source, findings, .. })) => {
                    context.console.print(
                        &findings
                            .iter()
                            .map(|finding| findings::workflow_annotation(source, finding))
                            .collect::<String>(),
                    )?;
                }
                (Format::Github, Err(error)) => {
                    let title = format!("title={}", findings::escape_property(typed));
                    context.console.print(&findings::workflow_command(
                        "error",
                        &title,
                        &error.to_string(),
                    ))?;
                }
                (Format::Text, Err(error)) if self.sources.len() == 1 => return Err(error.clone()),
                (Format::Text, Err(error)) => log_error(error),
            }
        }
        drop(progress);
        if self.output == Format::Json {
            context.console.json(&json!({"sources": records}))?;
        }
        let failed = |kind: ErrorKind| {
            kind.because(format!(
                "{} of {} failed validation",
                grouped(failures.len()),
                count(self.sources.len(), "source")
            ))
        };
        ErrorKind::worst(failures.iter().copied()).map(failed).map_or(Ok(()), Err)
    }

    async fn review(&self, fetcher: &Fetcher, typed: &str) -> Result<Review> {
        let source = Source::parse(typed)?;
        let files = fetcher.fetch(&source).await?.files;
        let options = self.storage.options();
        let examined = tokio::task::spawn_blocking(move || examine(&files, options)).await?;
        let (findings, fit) = examined.map_err(|error| error.context(&source))?;
        Ok(Review { source, findings, fit })
    }

    fn verdict(&self, review: &Review) -> Option<ErrorKind> {
        let counts = |finding: &&Finding| finding.is_error() || self.strict;
        let kind = |finding: &Finding| {
            if finding.code == Code::TooLarge { ErrorKind::TooLarge } else { ErrorKind::Invalid }
        };
        ErrorKind::worst(review.findings.iter().filter(counts).map(kind))
    }
}

fn examine(files: &Files, options: PackOptions) -> Result<(Vec<Finding>, Option<Fit>)> {
    let Checked { mut findings, bundle } = bundle::check(files)?;
    let Some(bundle) = bundle else { return Ok((findings, None)) };
    let fit = pack::fit(&bundle, options);
    findings.extend(size_findings(&bundle, fit.as_ref()));
    Ok((findings, fit.ok()))
}

fn size_findings(bundle: &Bundle, fit: Result<&Fit, &Error>) -> impl Iterator<Item = Finding> {
    let finding = |code, message: &str| {
        Finding::new(code, Place::folder(&bundle.annotations.layout().manifests), message)
    };
    let ours = fit.map_or_else(
        |error| Some(finding(Code::TooLarge, &error.message)),
        |fit| fit.warning(bundle),
    );
    let stock = pack::size_in_stock_olm(bundle, fit.ok()).map(|size| {
        let message = format!(
            "stock OLM cannot unpack this bundle: opm needs about {} bytes, and has {}",
            grouped(size),
            grouped(MAX_CONFIGMAP_BYTES)
        );
        finding(Code::TooLargeForOlm, &message)
    });
    ours.into_iter().chain(stock)
}

fn as_text(typed: &str, review: &Review) -> String {
    let details: String =
        review.findings.iter().map(|finding| findings::render(&review.source, finding)).collect();
    let verdict = if review.findings.iter().any(Finding::is_error) { "invalid" } else { "valid" };
    let tally = Some(findings::tally(&review.findings))
        .filter(|tally| !tally.is_empty())
        .map(|tally| format!(" with {tally}"));
    let fit = review.fit.as_ref().map(|fit| format!("; fits as {}", fit.describe()));
    format!(
        "{details}{}: {verdict}{}{}\n",
        printable(typed),
        tally.unwrap_or_default(),
        fit.unwrap_or_default()
    )
}

fn record(typed: &str, review: &Result<Review>, failure: Option<ErrorKind>) -> Value {
    let fit = review.as_ref().ok().and_then(|review| review.fit.as_ref());
    json!({
        "source": typed,
        "passed": failure.is_none(),
        "exitCode": failure.map_or(0, ErrorKind::exit_code),
        "findings": review.as_ref().map_or(&[][..], |review| &review.findings),
        "fit": fit.map(|fit| json!({
            "encoding": fit.form.encoding,
            "bytes": fit.size(),
            "limit": fit.options.max_size,
            "configMaps": fit.sizes.len(),
        })),
        "error": review.as_ref().err().map(|error| json!({"message": error.message, "help": error.help})),
    })
}
