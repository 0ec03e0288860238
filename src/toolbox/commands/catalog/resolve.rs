//! `catalog resolve`: the bundles that OLM would choose.

use std::collections::BTreeSet;

use semver::Version;
use serde::Serialize;
use tokio::task::spawn_blocking;

use crate::catalog::{Choice, Request, ResolveContext};
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::console::ReportFormat;
use crate::cli::context::Context;
use crate::cli::lint_args::LintArgs;
use crate::cli::pull_args::PullArgs;
use crate::error::{ErrorKind, Result};
use crate::source::{Source, packages};
use crate::text::printable;
use crate::toolbox::catalog::upgrade_path;
use crate::toolbox::commands::resolver_args::for_resolving;
use crate::toolbox::commands::table::table;

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker catalog resolve package:etcd/stable --catalog quay.io/example/catalog:v1
  bundle-unpacker catalog resolve 'package:etcd@>=0.9.0 <1.0.0' --catalog ./catalog -o json

  # The upgrades that a Subscription would make
  bundle-unpacker catalog resolve package:etcd --from 0.9.0 --catalog ./catalog";

/// Find the bundles for packages and all that they require, or an upgrade path
///
/// It chooses as OLM would in an empty namespace, and lists dependencies first.
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES, mut_arg("allow", for_resolving))]
pub struct Args {
    /// package:NAME[/CHANNEL][@VERSION], where VERSION may be a range; or a bundle, for what it
    /// requires
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,

    /// Give the upgrades that a Subscription at this version would make
    #[arg(long, value_name = "VERSION", value_parser = parse_version)]
    from: Option<Version>,

    /// The form of the result
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t = ReportFormat::Text)]
    output: ReportFormat,

    #[command(flatten)]
    lint: LintArgs,

    #[command(flatten)]
    pull: PullArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Serialize)]
struct ResolveReport<'a> {
    bundles: Vec<ResolvedBundle<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ResolvedBundle<'a> {
    catalog: &'a str,
    channel: &'a str,
    image: &'a str,
    name: &'a str,
    package: &'a str,
    reason: &'a str,
    required_by: &'a [String],
    version: String,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let mut sources = Vec::new();
        for text in &self.sources {
            sources.push(Source::preferring_a_package(text)?);
        }
        let (loader, _) = context.loader(&self.pull, &self.cluster)?;
        let empty_namespace = self.lint.with_allowed_cel_rules(ResolveContext::default());
        let resolution = match self.from {
            None => packages::resolve(&loader, &sources, empty_namespace).await?,
            Some(from) => {
                let request = only_package(&sources)?;
                let catalogs = loader.catalogs().await?;
                spawn_blocking(move || upgrade_path(&catalogs, &request, &from, &empty_namespace))
                    .await??
            }
        };

        let choices = resolution.log_warnings();
        let catalogs: BTreeSet<_> = choices.iter().map(|choice| &choice.catalog).collect();
        for catalog in catalogs {
            tracing::info!("from the catalog {}", printable(catalog));
        }
        match self.output {
            ReportFormat::Json => {
                let bundles = choices.iter().map(ResolvedBundle::new).collect();
                context.console.json(&ResolveReport { bundles })
            }
            ReportFormat::Text if choices.is_empty() => {
                tracing::info!("no further bundle is needed");
                Ok(())
            }
            ReportFormat::Text => context.console.print(&choices_table(choices)),
        }
    }
}

fn parse_version(text: &str) -> Result<Version, &'static str> {
    Request::version(text).ok_or("give a version with three numbers, such as 1.2.0")
}

fn only_package(sources: &[Source]) -> Result<Request> {
    if let [source] = sources
        && let Some(request) = source.request()
    {
        return Ok(request.clone());
    }
    Err(ErrorKind::Usage.because("--from takes one package"))
}

fn choices_table(choices: Vec<Choice>) -> String {
    let heading = ["PACKAGE", "VERSION", "CHANNEL", "IMAGE", "REASON"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for Choice { package, version, channel, image, reason, .. } in choices {
        rows.push(vec![package, version.to_string(), channel, image, reason]);
    }
    table(rows)
}

impl<'a> ResolvedBundle<'a> {
    fn new(choice: &'a Choice) -> Self {
        Self {
            catalog: &choice.catalog,
            channel: &choice.channel,
            image: &choice.image,
            name: &choice.name,
            package: &choice.package,
            reason: &choice.reason,
            required_by: &choice.required_by,
            version: choice.version.to_string(),
        }
    }
}
