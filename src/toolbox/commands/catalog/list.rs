//! `catalog list`: the packages, or one package's channels, versions and upgrade edges.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::catalog::channel::{Channel, ChannelEntry};
use crate::catalog::choice::deprecation_warning;
use crate::catalog::model::find_package;
use crate::catalog::package::{Fault, Package};
use crate::catalog::{Catalog, Request};
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::console::ReportFormat;
use crate::cli::context::Context;
use crate::cli::log;
use crate::cli::pull_args::PullArgs;
use crate::error::{Error, Result};
use crate::text::{count, printable};
use crate::toolbox::commands::table::table;
use crate::toolbox::json::non_empty;

/// Some entries skip hundreds of bundles. The JSON has them all.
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
    #[arg(value_parser = parse_package_name)]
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
struct ListReport<'a> {
    packages: &'a [ListedPackage<'a>],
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
        match &self.package {
            Some(name) => self.show_package(name, &loader.catalogs().await?, context),
            None => self.list_packages(&loader.read_catalogs(None).await?, context),
        }
    }

    fn show_package(&self, name: &str, catalogs: &[Catalog], context: &Context) -> Result<()> {
        let found = find_package(catalogs, name)?;
        let Some((&(catalog, package), others)) = found.split_first() else { return Ok(()) };
        package.warn_of_unreadable_fields();
        for (other, _) in others {
            let note = format!("{} has {name} too, with less priority", other.name);
            tracing::info!("{}", printable(&note));
        }
        let listed = ListedPackage::new(catalog, package);
        for warning in listed.deprecation_warnings() {
            tracing::warn!("{warning}");
        }
        match self.output {
            ReportFormat::Json => context.console.json(&ListReport { packages: &[listed] }),
            ReportFormat::Text => context.console.print(&listed.entries_table()),
        }
    }

    fn list_packages(&self, catalogs: &[Catalog], context: &Context) -> Result<()> {
        // The first catalog that has a package has the priority.
        let mut by_name = BTreeMap::new();
        for catalog in catalogs {
            for (name, package) in &catalog.packages {
                by_name.entry(name).or_insert((catalog, package));
            }
        }
        let packages: Vec<_> = by_name
            .into_values()
            .filter(|(_, package)| package.fault.is_none())
            .map(|(catalog, package)| ListedPackage::new(catalog, package))
            .collect();
        match self.output {
            ReportFormat::Json => context.console.json(&ListReport { packages: &packages })?,
            ReportFormat::Text if packages.is_empty() => {}
            ReportFormat::Text => context.console.print(&packages_table(&packages, catalogs))?,
        }

        let faults: Vec<_> =
            catalogs.iter().flat_map(Catalog::faults).map(Fault::to_error).collect();
        for fault in &faults {
            log::error(fault);
        }
        let message = format!("the list may be incomplete: {}", count(faults.len(), "fault"));
        Error::summing_up(&faults.iter().collect::<Vec<_>>(), message).map_or(Ok(()), Err)
    }
}

fn parse_package_name(text: &str) -> Result<String, &'static str> {
    match text.parse() {
        Ok(Request { package, channel: None, versions: None }) => Ok(package),
        _ => Err("give a package's name, with no channel or version"),
    }
}

fn packages_table(packages: &[ListedPackage<'_>], catalogs: &[Catalog]) -> String {
    let heading = ["PACKAGE", "VERSION", "DEFAULT CHANNEL", "OTHER CHANNELS", "CATALOG"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for package in packages {
        let head = package.channels.first().and_then(|channel| channel.entries.first());
        let other_channels: Vec<_> =
            package.channels.iter().skip(1).map(|channel| channel.name).collect();
        rows.push(vec![
            with_notes(package.name, &[("deprecated", package.deprecation.is_some())]),
            head.map_or("", |entry| &entry.version).into(),
            package.default_channel.into(),
            other_channels.join(", "),
            package.catalog.into(),
        ]);
    }
    // With one catalog, the last column would be the same in every row.
    if catalogs.len() == 1 {
        for row in &mut rows {
            row.pop();
        }
    }
    table(rows)
}

/// Adds each note that applies, as in `stable (default, deprecated)`.
fn with_notes(name: &str, notes: &[(&str, bool)]) -> String {
    let notes: Vec<_> =
        notes.iter().filter(|(_, applies)| *applies).map(|(note, _)| *note).collect();
    if notes.is_empty() { name.into() } else { format!("{name} ({})", notes.join(", ")) }
}

impl<'a> ListedPackage<'a> {
    fn new(catalog: &'a Catalog, package: &'a Package) -> Self {
        let channels = package.channels.iter().map(|channel| ListedChannel::new(package, channel));
        Self {
            name: &package.name,
            catalog: &catalog.name,
            default_channel: package.default_channel(),
            deprecation: package.deprecation.as_deref(),
            channels: channels.collect(),
        }
    }

    fn deprecation_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(message) = self.deprecation {
            warnings.push(deprecation_warning(&format!("package {}", self.name), message));
        }
        // A bundle can be in several channels.
        let mut bundles = BTreeMap::new();
        for channel in &self.channels {
            if let Some(message) = channel.deprecation {
                warnings.push(deprecation_warning(&format!("channel {}", channel.name), message));
            }
            for entry in &channel.entries {
                if let Some(message) = entry.deprecation {
                    bundles.insert(entry.name, message);
                }
            }
        }
        for (name, message) in bundles {
            warnings.push(deprecation_warning(name, message));
        }
        warnings
    }

    fn entries_table(&self) -> String {
        let heading = ["CHANNEL", "VERSION", "NAME", "REPLACES", "SKIPS"];
        let mut rows = vec![heading.map(String::from).to_vec()];
        for channel in &self.channels {
            let channel_notes = [
                ("default", channel.name == self.default_channel),
                ("deprecated", channel.deprecation.is_some()),
            ];
            for entry in &channel.entries {
                let entry_notes = [
                    ("head", entry.name == channel.head),
                    ("skipped", entry.skipped),
                    ("deprecated", entry.deprecation.is_some()),
                ];
                rows.push(vec![
                    with_notes(channel.name, &channel_notes),
                    with_notes(&entry.version, &entry_notes),
                    entry.name.into(),
                    entry.replaces.unwrap_or_default().into(),
                    entry.skips_cell(),
                ]);
            }
        }
        table(rows)
    }
}

impl<'a> ListedChannel<'a> {
    fn new(package: &'a Package, channel: &'a Channel) -> Self {
        let mut entries = Vec::new();
        for (position, entry) in channel.entries().enumerate() {
            if let Some(listed) = ListedEntry::new(package, entry) {
                entries.push(ListedEntry { skipped: position >= channel.chain.len(), ..listed });
            }
        }
        Self {
            name: &channel.name,
            head: channel.head(),
            deprecation: channel.deprecation.as_deref(),
            entries,
        }
    }
}

impl<'a> ListedEntry<'a> {
    fn new(package: &'a Package, entry: &'a ChannelEntry) -> Option<Self> {
        let bundle = package.bundle(entry)?;
        Some(Self {
            name: &entry.name,
            version: bundle.operator.provides.version.to_string(),
            image: &bundle.image,
            replaces: non_empty(&entry.replaces),
            skips: &entry.skips,
            skip_range: non_empty(&entry.skip_range),
            skipped: false,
            deprecation: bundle.deprecation.as_deref(),
        })
    }

    fn skips_cell(&self) -> String {
        let mut parts = Vec::new();
        if let Some(range) = self.skip_range {
            parts.push(range.to_owned());
        }
        parts.extend(self.skips.iter().take(SKIPS_SHOWN).cloned());
        if self.skips.len() > SKIPS_SHOWN {
            parts.push(format!("and {} more", self.skips.len() - SKIPS_SHOWN));
        }
        parts.join(", ")
    }
}
