//! `validate`: findings, for people and for CI.

use std::pin::pin;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::cluster_args::ClusterArgs;
use super::context::Context;
use super::lint_args::LintArgs;
use super::pack_args::PackArgs;
use super::progress::Progress;
use super::pull_args::PullArgs;
use super::{findings, log, values};
use crate::bundle::{Checked, Code, Finding, Lint};
use crate::cluster::Cluster;
use crate::error::{Error, ErrorKind, Result};
use crate::pack::{self, Fit};
use crate::source::{Loader, Source};
use crate::text::{count, grouped, printable};
use crate::unpack::tally;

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

    /// Also have the API server check each object in a dry run, as install does
    #[arg(long)]
    server: bool,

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

/// All that is known of a source that could be read.
struct Review {
    source: Source,
    findings: Vec<Finding>,
    fit: Option<Fit>,
}

pub trait ServerCheck: AsyncFn(&Cluster, &crate::Bundle) -> Result<Vec<Finding>> {}
impl<F: AsyncFn(&Cluster, &crate::Bundle) -> Result<Vec<Finding>>> ServerCheck for F {}

impl Args {
    pub async fn run(self, on_server: impl ServerCheck, context: &Context) -> Result<()> {
        let (loader, connection) = context.loader(&self.pull, &self.cluster)?;
        let cluster = if self.server { Some(connection.open().await?) } else { None };
        let namespace = cluster.map(|it| &it.namespace).or(self.cluster.namespace.as_ref());
        let lint = self.lint.refusing(namespace.map(String::as_str));
        let progress = Progress::of_items("validating", self.sources.len() as u64);
        let review =
            async |typed| (typed, self.review(&loader, &lint, cluster, &on_server, typed).await);
        let reviews = stream::iter(self.sources.iter().map(String::as_str)).map(review);
        let mut reviews = pin!(reviews.buffered(rayon::current_num_threads() * SOURCES_PER_CORE));

        let (mut failures, mut records) = (Vec::new(), Vec::new());
        while let Some((typed, review)) = reviews.next().await {
            progress.advance(1);
            let failure = review.as_ref().map_or_else(|it| Some(it.kind), |it| self.verdict(it));
            failures.extend(failure);
            match (self.output, &review) {
                (Format::Json, _) => records.push(record(typed, &review, failure)),
                (Format::Text, Ok(review)) => {
                    context.console.print(&as_text(typed, review, failure))?
                }
                (Format::Github, _) => context.console.print(&as_annotations(typed, &review))?,
                (Format::Text, Err(error)) if self.sources.len() == 1 => return Err(error.clone()),
                (Format::Text, Err(error)) => log::error(error),
            }
        }
        drop(progress);
        if self.output == Format::Json {
            context.console.json(&json!({"sources": records}))?;
        }
        let (failed, all) = (grouped(failures.len()), count(self.sources.len(), "source"));
        let summary = format!("{failed} of {all} failed validation");
        ErrorKind::worst(failures).map_or(Ok(()), |kind| Err(kind.because(summary)))
    }

    async fn review(
        &self,
        loader: &Loader,
        lint: &Lint,
        cluster: Option<&Cluster>,
        on_server: &impl ServerCheck,
        typed: &str,
    ) -> Result<Review> {
        let (source, options, offline) = (typed.parse()?, self.storage.options(), lint.clone());
        let files = loader.load(&source).await?;
        let check = move || {
            let Checked { mut findings, bundle, .. } = offline.apply(files.check()?);
            let (of_size, fit) =
                bundle.as_ref().map(|it| pack::size_findings(it, options)).unwrap_or_default();
            findings.extend(of_size);
            Ok::<_, Error>((findings, fit, bundle))
        };
        let (mut findings, fit, bundle) =
            spawn_blocking(check).await?.map_err(|it| it.context(&source))?;
        findings.retain(|finding| lint.reports(finding));
        // The server would only repeat an error.
        if let Some((cluster, bundle)) =
            cluster.zip(bundle).filter(|_| !findings.iter().any(Finding::is_error))
        {
            let more = on_server(cluster, &bundle).await.map_err(|it| it.context(&source))?;
            findings.extend(more.into_iter().filter(|finding| lint.reports(finding)));
        }
        Ok(Review { source, findings, fit })
    }

    fn verdict(&self, review: &Review) -> Option<ErrorKind> {
        let counts = |finding: &&Finding| finding.is_error() || self.strict;
        let size = |it: &Finding| (it.code == Code::TooLarge).then_some(ErrorKind::TooLarge);
        let kinds = review.findings.iter().filter(counts).map(size);
        ErrorKind::worst(kinds.map(|kind| kind.unwrap_or(ErrorKind::Invalid)))
    }
}

fn as_annotations(typed: &str, review: &Result<Review>) -> String {
    match review {
        Ok(Review { source, findings, .. }) => {
            findings.iter().map(|finding| findings::workflow_annotation(source, finding)).collect()
        }
        Err(error) => {
            let title = format!("title={}", findings::escape_property(typed));
            findings::workflow_command("error", &title, &error.to_string())
        }
    }
}

fn as_text(
    typed: &str,
    Review { source, findings, fit }: &Review,
    failure: Option<ErrorKind>,
) -> String {
    let details = String::from_iter(findings.iter().map(|it| findings::render(source, it)));
    let verdict = match failure {
        None => "valid",
        Some(_) if findings.iter().any(Finding::is_error) => "invalid",
        Some(_) => "fails --strict",
    };
    let with = if findings.is_empty() { "" } else { " with " };
    let fit = fit.as_ref().map(|fit| format!("; fits as {}", fit.describe())).unwrap_or_default();
    format!("{details}{}: {verdict}{with}{}{fit}\n", printable(typed), tally(findings))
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
