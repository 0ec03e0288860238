//! `catalog resolve`: the bundles that OLM would choose.

use semver::Version;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use crate::catalog::{Choice, Present, Request, upgrade_path};
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::console::ReportFormat;
use crate::cli::context::Context;
use crate::cli::lint_args::{LintArgs, for_resolving};
use crate::cli::pull_args::PullArgs;
use crate::error::{ErrorKind, Result};
use crate::source::{Source, packages};
use crate::text::printable;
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
    /// package:NAME[/CHANNEL][@VERSION], where VERSION may be a range; or a bundle, for what it requires
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,

    /// Give the upgrades that a Subscription at this version would make
    #[arg(long, value_name = "VERSION", value_parser = version)]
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

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let sources: Vec<_> = self
            .sources
            .iter()
            .map(|it| Source::preferring_a_package(it))
            .collect::<Result<_>>()?;
        let (loader, _) = context.loader(&self.pull, &self.cluster)?;
        let present = self.lint.with_allowed_cel_rules(Present::default());
        let resolution = match (self.from, &Vec::from_iter(sources.iter().map(Source::request))[..])
        {
            (None, _) => packages::resolve(&loader, &sources, present).await?,
            (Some(from), [Some(request)]) => {
                let (catalogs, request) = (loader.catalogs().await?, Request::clone(request));
                spawn_blocking(move || upgrade_path(&catalogs, &request, &from, &present)).await??
            }
            (Some(_), _) => return Err(ErrorKind::Usage.because("--from takes one package")),
        };
        let choices = resolution.tell();
        for catalog in std::collections::BTreeSet::from_iter(choices.iter().map(|it| &it.catalog)) {
            tracing::info!("from the catalog {}", printable(catalog));
        }
        match self.output {
            ReportFormat::Json => context
                .console
                .json(&json!({"bundles": Value::from_iter(choices.iter().map(record))})),
            ReportFormat::Text if choices.is_empty() => {
                tracing::info!("no further bundle is needed");
                Ok(())
            }
            ReportFormat::Text => {
                let heading =
                    ["PACKAGE", "VERSION", "CHANNEL", "IMAGE", "REASON"].map(String::from);
                let row = |it: Choice| {
                    [it.package, it.version.to_string(), it.channel, it.image, it.reason]
                };
                context.console.print(&table(
                    [heading].into_iter().chain(choices.into_iter().map(row)).map(Vec::from),
                ))
            }
        }
    }
}

fn version(text: &str) -> Result<Version, &'static str> {
    Request::version(text).ok_or("give a version with three numbers, such as 1.2.0")
}

fn record(it: &Choice) -> Value {
    json!({
        "package": it.package,
        "name": it.name,
        "version": it.version.to_string(),
        "image": it.image,
        "requiredBy": it.required_by,
        "reason": it.reason,
        "channel": it.channel,
        "catalog": it.catalog,
    })
}
