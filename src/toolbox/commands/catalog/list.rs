//! `catalog list`: the packages, or one package's channels, versions and upgrade edges.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::catalog::{Catalog, Channel, Entry, Package, Request, deprecation, find_package};
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::console::ReportFormat;
use crate::cli::context::Context;
use crate::cli::log;
use crate::cli::pull_args::PullArgs;
use crate::error::{ErrorKind, Result};
use crate::text::{count, printable};
use crate::toolbox::commands::table::table;

/// Some entries skip hundreds. The JSON has them all.
const SKIPS_SHOWN: usize = 3;

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker catalog list --catalog quay.io/example/catalog:v1
  bundle-unpacker catalog list etcd --catalog ./catalog -o json";

/// List the packages, or one package's channels, versions and upgrade edges
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The package to show [default: a line for each]
    #[arg(value_parser = package)]
    package: Option<String>,

    /// The form of the result
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t = ReportFormat::Text)]
    output: ReportFormat,

    #[command(flatten)]
    pull: PullArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ListedPackage<'a> {
    name: &'a str,
    catalog: &'a str,
    default_channel: &'a str,
    deprecation: Option<&'a str>,
    channels: Vec<ListedChannel<'a>>,
}

#[derive(Serialize)]
struct ListedChannel<'a> {
    name: &'a str,
    head: &'a str,
    deprecation: Option<&'a str>,
    entries: Vec<ListedEntry<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ListedEntry<'a> {
    name: &'a str,
    version: String,
    image: &'a str,
    replaces: Option<&'a str>,
    skips: &'a [String],
    skip_range: Option<&'a str>,
    skipped: bool,
    deprecation: Option<&'a str>,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (loader, _) = context.loader(&self.pull, &self.cluster)?;
        let Some(name) = &self.package else {
            return self.all(&loader.read_catalogs().await?, context);
        };
        let catalogs = loader.catalogs().await?;
        let mut found = find_package(&catalogs, name)?.into_iter();
        let first = found.next().inspect(|(_, package)| package.warn_of_slips());
        let first = Vec::from_iter(first.map(ListedPackage::of));
        for (catalog, _) in found {
            tracing::info!(
                "{}",
                printable(&format!("{} has {name} too, with less priority", catalog.name))
            );
        }
        first.iter().flat_map(ListedPackage::deprecations).for_each(|it| tracing::warn!("{it}"));
        self.print(&first, || first.iter().map(ListedPackage::details).collect(), context)
    }

    fn all(&self, catalogs: &[Catalog], context: &Context) -> Result<()> {
        let all = catalogs
            .iter()
            .rev()
            .flat_map(|it| it.packages.iter().map(move |(name, package)| (name, (it, package))));
        let sound = BTreeMap::from_iter(all).into_values().filter(|(_, it)| it.fault.is_none());
        let packages = Vec::from_iter(sound.map(ListedPackage::of));
        self.print(&packages, || overview(&packages, catalogs.len() > 1), context)?;

        let faults = Vec::from_iter(catalogs.iter().flat_map(Catalog::faults));
        faults.iter().copied().for_each(log::error);
        let summary = format!("the list may be incomplete: {}", count(faults.len(), "fault"));
        ErrorKind::worst(faults.iter().map(|it| it.kind))
            .map_or(Ok(()), |kind| Err(kind.because(summary)))
    }

    fn print(
        &self,
        packages: &[ListedPackage<'_>],
        text: impl Fn() -> String,
        context: &Context,
    ) -> Result<()> {
        match self.output {
            ReportFormat::Json => context.console.json(&BTreeMap::from([("packages", packages)])),
            ReportFormat::Text if packages.is_empty() => Ok(()),
            ReportFormat::Text => context.console.print(&text()),
        }
    }
}

fn package(text: &str) -> Result<String, &'static str> {
    match text.parse() {
        Ok(Request { package, channel: None, versions: None }) => Ok(package),
        _ => Err("give a package's name, with no channel or version"),
    }
}

fn overview(packages: &[ListedPackage<'_>], with_catalogs: bool) -> String {
    let mut rows = vec![
        ["PACKAGE", "VERSION", "DEFAULT CHANNEL", "OTHER CHANNELS", "CATALOG"].map(String::from),
    ];
    for package in packages {
        let head = package.channels.first().and_then(|it| it.entries.first());
        let others = Vec::from_iter(package.channels.iter().skip(1).map(|it| it.name));
        rows.push([
            noted(package.name, &[("deprecated", package.deprecation.is_some())]),
            head.map(|it| it.version.clone()).unwrap_or_default(),
            package.default_channel.into(),
            others.join(", "),
            package.catalog.into(),
        ]);
    }
    table(
        rows.into_iter().map(|row| row.into_iter().take(4 + usize::from(with_catalogs)).collect()),
    )
}

/// `stable (default, deprecated)`.
fn noted(name: &str, notes: &[(&str, bool)]) -> String {
    let notes = Vec::from_iter(notes.iter().filter(|(_, holds)| *holds).map(|(note, _)| *note));
    if notes.is_empty() { name.into() } else { format!("{name} ({})", notes.join(", ")) }
}

impl<'a> ListedPackage<'a> {
    fn of((catalog, package): (&'a Catalog, &'a Package)) -> Self {
        let filled = |text: &'a str| Some(text).filter(|it| !it.is_empty());
        let entry = |(it, skipped): (&'a Entry, bool)| {
            let bundle = package.bundle(it)?;
            Some(ListedEntry {
                name: &it.name,
                version: bundle.operator.provides.version.to_string(),
                image: &bundle.image,
                replaces: filled(&it.replaces),
                skips: &it.skips,
                skip_range: filled(&it.skip_range),
                skipped,
                deprecation: bundle.deprecation.as_deref(),
            })
        };
        let channel = |it: &'a Channel| ListedChannel {
            name: &it.name,
            head: it.head(),
            deprecation: it.deprecation.as_deref(),
            entries: it
                .entries()
                .zip((0..).map(|at| at >= it.chain.len()))
                .filter_map(entry)
                .collect(),
        };
        Self {
            name: &package.name,
            catalog: &catalog.name,
            default_channel: package.default_channel(),
            deprecation: package.deprecation.as_deref(),
            channels: package.channels.iter().map(channel).collect(),
        }
    }

    fn deprecations(&self) -> Vec<String> {
        let channels =
            self.channels.iter().map(|it| (format!("channel {}", it.name), it.deprecation));
        let bundles = self
            .channels
            .iter()
            .flat_map(|it| &it.entries)
            .map(|it| (it.name.to_owned(), it.deprecation));
        let all = [(format!("package {}", self.name), self.deprecation)]
            .into_iter()
            .chain(channels)
            .chain(BTreeMap::from_iter(bundles));
        all.filter_map(|(what, message)| Some(deprecation(&what, message?))).collect()
    }

    fn details(&self) -> String {
        let mut rows = vec![["CHANNEL", "VERSION", "NAME", "REPLACES", "SKIPS"].map(String::from)];
        for channel in &self.channels {
            let notes = [
                ("default", channel.name == self.default_channel),
                ("deprecated", channel.deprecation.is_some()),
            ];
            for it in &channel.entries {
                let more = it.skips.len().saturating_sub(SKIPS_SHOWN);
                let skips = it
                    .skip_range
                    .map(String::from)
                    .into_iter()
                    .chain(it.skips.iter().take(SKIPS_SHOWN).cloned());
                let skips =
                    Vec::from_iter(skips.chain((more > 0).then(|| format!("and {more} more"))));
                rows.push([
                    noted(channel.name, &notes),
                    noted(
                        &it.version,
                        &[
                            ("head", it.name == channel.head),
                            ("skipped", it.skipped),
                            ("deprecated", it.deprecation.is_some()),
                        ],
                    ),
                    it.name.into(),
                    it.replaces.unwrap_or_default().into(),
                    skips.join(", "),
                ]);
            }
        }
        table(rows.into_iter().map(Vec::from))
    }
}
