//! `images`: all that a disconnected cluster must mirror.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::cli::cluster_args::ClusterArgs;
use crate::cli::console::ReportFormat;
use crate::cli::context::Context;
use crate::cli::dependency_args::DependencyArgs;
use crate::cli::lint_args::{LintArgs, for_resolving};
use crate::cli::pull_args::PullArgs;
use crate::cli::values;
use crate::error::{Result, all_or_worst};
use crate::oci::mirrors::{copy_below, parse_location};
use crate::oci::reference::Reference;
use crate::source::{Loader, Source};
use crate::text::printable;
use crate::unpack::{self, CONCURRENT_SOURCES, Observer};

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker images ./bundle

  # Copy a package to a mirror
  bundle-unpacker images package:etcd --catalog ./catalog --to mirror.example.com/olm |
      while IFS== read -r from to; do skopeo copy --all \"docker://$from\" \"docker://$to\"; done";

/// List every image to mirror: the bundles', the operators' and the related ones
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
    dependencies: DependencyArgs,

    #[command(flatten)]
    lint: LintArgs,

    #[command(flatten)]
    pull: PullArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let sources = self.sources.iter().map(|text| text.parse()).collect::<Result<_>>()?;
        let (loader, _) = context.loader(&self.pull, &self.cluster)?;
        let sources = Source::distinct(self.dependencies.pin(&loader, sources, &self.lint).await?);
        let each = stream::iter(&sources).map(|source| images_of(&loader, source, context));
        let results = each.buffered(CONCURRENT_SOURCES).collect().await;
        let mut images = all_or_worst(results, "source", |error| context.failed(error))?.concat();
        images.sort_by_cached_key(Reference::to_string);
        images.dedup_by_key(|image| image.to_string());

        let copy = |image| self.to.as_ref().map(|prefix| copy_below(prefix, image)).transpose();
        let copies: Vec<_> = images.iter().map(copy).collect::<Result<_>>()?;
        let pairs = images
            .iter()
            .map(Reference::to_string)
            .zip(copies.iter().map(|it| it.as_ref().map(Reference::to_string)));
        if self.output == ReportFormat::Text {
            let line = |(image, copy): (String, Option<String>)| {
                Vec::from_iter([image].into_iter().chain(copy)).join("=") + "\n"
            };
            return context.console.print(&String::from_iter(pairs.map(line)));
        }
        let names = Vec::from_iter(pairs.clone().map(|(image, _)| image));
        context.console.json(&match self.to {
            None => json!({"images": names}),
            Some(_) => json!({"images": names, "destinations": std::collections::BTreeMap::from_iter(pairs)}),
        })
    }
}

async fn images_of(loader: &Loader, source: &Source, context: &Context) -> Result<Vec<Reference>> {
    let bundle = unpack::load_quietly(loader, source, context).await?;
    // A mirror that lacks an unnoticed dependency shows its gap only once it is cut off.
    bundle.properties()?;
    let related = bundle.origin.listing.iter().flat_map(|it| &it.related_images);
    let named = related.chain(&bundle.origin.image).map(String::as_str).chain(bundle.images());
    let parse = |text: &str| {
        let warn = |why: &&str| {
            tracing::warn!(
                "{}",
                printable(&format!(
                    "{} names \"{text:.300}\", which is no image: {why}",
                    bundle.name()
                ))
            )
        };
        Reference::parse(text.trim_start_matches("docker://")).inspect_err(warn).ok()
    };
    let distinct = BTreeSet::from_iter(named.map(str::trim).filter(|it| !it.is_empty()));
    Ok(distinct.into_iter().filter_map(parse).collect())
}

fn prefix(text: &str) -> Result<String, String> {
    let location =
        parse_location(text.trim_start_matches("docker://")).map_err(|error| error.message)?;
    match location.split_once('/').is_some_and(|(_, path)| path.contains([':', '@'])) {
        true => Err("give HOST[/PATH], with no tag or digest".into()),
        false => Ok(location),
    }
}
