//! `images`: all that a disconnected cluster must mirror.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};
use serde::Serialize;

use crate::cli::cluster_args::ClusterArgs;
use crate::cli::console::ReportFormat;
use crate::cli::context::{CONCURRENT_SOURCES, Context};
use crate::cli::failures::all_or_worst;
use crate::cli::lint_args::LintArgs;
use crate::cli::pull_args::PullArgs;
use crate::cli::values;
use crate::error::Result;
use crate::oci::mirrors::location::parse_location;
use crate::oci::reference::Reference;
use crate::source::{Fetcher, Source};
use crate::toolbox::commands::resolver_args::for_resolving;
use crate::toolbox::commands::selection_args::SelectionArgs;
use crate::toolbox::images::{images_of, with_signatures};
use crate::toolbox::oci::copy_below;

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker images ./bundle

  # Copy a package to a mirror
  bundle-unpacker images package:etcd --catalog ./catalog --to mirror.example.com/olm |
      while IFS== read -r from to; do crane copy \"$from\" \"$to\"; done";

/// List every image to mirror: the bundles', the operators', the related ones and their signatures
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES, mut_arg("allow", for_resolving))]
pub struct Args {
    #[arg(value_name = "SOURCE", required = true, help = values::SOURCE_HELP)]
    sources: Vec<String>,

    /// Print SOURCE=DESTINATION, with each destination as PREFIX/HOST/REPOSITORY
    #[arg(long, value_name = "PREFIX", value_parser = prefix)]
    to: Option<String>,

    /// The form of the result
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t = ReportFormat::Text)]
    output: ReportFormat,

    #[command(flatten)]
    selection: SelectionArgs,

    #[command(flatten)]
    lint: LintArgs,

    #[command(flatten)]
    pull: PullArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Serialize)]
struct Report {
    images: Vec<String>,
    /// The name of each image's copy, with `--to`.
    #[serde(skip_serializing_if = "Option::is_none")]
    destinations: Option<BTreeMap<String, String>>,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let sources = values::sources(&self.sources)?;
        let (loader, _) = context.loader(&self.pull, &self.cluster)?;
        let sources = Source::distinct(self.selection.pin(&loader, sources, &self.lint).await?);
        let fetcher = Fetcher::sharing(&loader);
        let results = stream::iter(&sources)
            .map(async |source| images_of(&context.load_quietly(&fetcher, source).await?))
            .buffered(CONCURRENT_SOURCES)
            .collect()
            .await;
        let report_failure = |error: &_| context.report_failure(error);
        let images = all_or_worst(results, "source", report_failure)?.concat();
        let images = with_signatures(&loader, images, report_failure).await?;

        let report = Report::new(&images, self.to.as_deref())?;
        match self.output {
            ReportFormat::Text => context.console.print(&report.to_text()),
            ReportFormat::Json => context.console.json(&report),
        }
    }
}

impl Report {
    fn new(images: &[Reference], prefix: Option<&str>) -> Result<Self> {
        let names = images.iter().map(Reference::to_string).collect();
        let Some(prefix) = prefix else { return Ok(Self { images: names, destinations: None }) };
        let mut destinations = BTreeMap::new();
        for image in images {
            destinations.insert(image.to_string(), copy_below(prefix, image)?.to_string());
        }
        Ok(Self { images: names, destinations: Some(destinations) })
    }

    fn to_text(&self) -> String {
        match &self.destinations {
            Some(copies) => {
                copies.iter().map(|(image, copy)| format!("{image}={copy}\n")).collect()
            }
            None => self.images.iter().map(|image| format!("{image}\n")).collect(),
        }
    }
}

fn prefix(text: &str) -> Result<String, String> {
    let location =
        parse_location(text.trim_start_matches("docker://")).map_err(|error| error.message)?;
    if location.split_once('/').is_some_and(|(_, path)| path.contains([':', '@'])) {
        return Err("give HOST[/PATH], with no tag or digest".into());
    }
    Ok(location)
}
