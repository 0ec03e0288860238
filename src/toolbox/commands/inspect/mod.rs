//! `inspect`: what a bundle holds, what it needs, and what would be installed.

mod csv_summary;
mod section;
mod sizes;

use std::collections::BTreeMap;

use serde::Serialize;
use tokio::task::spawn_blocking;

use self::csv_summary::CsvSummary;
use self::section::{HEADING, section};
use self::sizes::Sizes;
use crate::bundle::{Bundle, Object};
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::console::ReportFormat;
use crate::cli::context::Context;
use crate::cli::lint_args::LintArgs;
use crate::cli::pull_args::PullArgs;
use crate::cli::values;
use crate::error::Result;
use crate::olm::Step;
use crate::pack;
use crate::source::Fetcher;
use crate::text::printable;
use crate::toolbox::operator;

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker inspect quay.io/example/bundle:v1

  # The steps of its InstallPlan; needs no cluster
  bundle-unpacker inspect ./bundle -n operators -o json | jq .steps";

/// Show what a bundle holds, what it needs and what it may do
///
/// With -n, the JSON also has the steps that an InstallPlan in that namespace would have.
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(help = values::SOURCE_HELP)]
    source: String,

    /// The form of the result
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t = ReportFormat::Text)]
    output: ReportFormat,

    /// Show which files take the room, even in a small bundle
    #[arg(long)]
    sizes: bool,

    #[command(flatten)]
    lint: LintArgs,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    pull: PullArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Inspection<'a> {
    package: &'a str,
    name: &'a str,
    version: Option<&'a str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    release: &'a str,
    channels: Vec<&'a str>,
    default_channel: Option<&'a str>,
    image: Option<&'a str>,
    digest: Option<&'a str>,
    verified_keys: &'a [String],
    #[serde(flatten)]
    csv: CsvSummary<'a>,
    objects: Vec<StoredObject<'a>>,
    images: Vec<&'a str>,
    limit: usize,
    sizes: Sizes,
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Vec<Step>>,
}

#[derive(Serialize)]
struct StoredObject<'a> {
    #[serde(flatten)]
    object: &'a Object,
    file: &'a str,
    key: &'a str,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (loader, _) = context.loader(&self.pull, &self.cluster)?;
        let lint = self.lint.lenient(self.cluster.namespace.as_deref());
        let source = self.source.parse()?;
        let files = Fetcher::sharing(&loader).fetch(&source).await?;
        let bundle = context.check(&source, files, &lint).await?;

        let (sizes, bundle) = spawn_blocking(move || (sizes::measure(&bundle), bundle)).await?;
        let steps = match &self.cluster.namespace {
            Some(namespace) => Some(operator::steps(&bundle, namespace)?),
            None => None,
        };
        let inspection = Inspection::of(&bundle, sizes, steps);
        match self.output {
            ReportFormat::Text => context.console.print(&inspection.to_text(self.sizes)),
            ReportFormat::Json => context.console.json(&inspection),
        }
    }
}

impl<'a> Inspection<'a> {
    fn of(bundle: &'a Bundle, sizes: Sizes, steps: Option<Vec<Step>>) -> Self {
        let mut objects = Vec::new();
        for (entry, object) in bundle.objects() {
            objects.push(StoredObject { object, file: &entry.location.file, key: &entry.key });
        }
        // A stored bundle cannot be verified again, so we show the keys that its ConfigMap records.
        let verified_keys = match &bundle.origin.recorded {
            Some(recorded) => &recorded.keys,
            None => bundle.verified_keys(),
        };
        Self {
            package: bundle.package(),
            name: bundle.name(),
            version: bundle.version(),
            release: &bundle.csv.spec.release,
            channels: bundle.annotations.channels(),
            default_channel: bundle.annotations.default_channel(),
            image: bundle.origin.image.as_deref(),
            digest: bundle.digest(),
            verified_keys,
            csv: CsvSummary::of(&bundle.csv, bundle.readable_properties().0),
            objects,
            images: bundle.images().into_iter().collect(),
            limit: pack::size::room(bundle),
            sizes,
            steps,
        }
    }

    fn to_text(&self, always_chart_sizes: bool) -> String {
        let mut lines = self.header_lines();
        lines.extend(self.csv.lines());
        lines.extend(section(&format!("Objects ({})", self.objects.len()), &self.object_lines()));
        lines.extend(section(&format!("Images ({})", self.images.len()), &self.images));
        lines.extend(sizes::lines(&self.sizes, self.limit, always_chart_sizes));
        lines.join("\n") + "\n"
    }

    /// One line for each field that has a value.
    fn header_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let mut add = |label: &str, value: &str| {
            if !value.is_empty() {
                lines.push(format!("{HEADING}{label:<10}{HEADING:#}{}", printable(value)));
            }
        };
        let csv = &self.csv;
        let skips: Vec<_> = csv.skips.iter().map(String::as_str).chain(csv.skip_range).collect();

        add("Package", self.package);
        add("Name", self.name);
        add("Version", self.version.unwrap_or_default());
        add("Release", self.release);
        add("Channels", &self.channels.join(", "));
        add("Default", self.default_channel.unwrap_or_default());
        add("Image", self.image.unwrap_or_default());
        add("Digest", self.digest.unwrap_or_default());
        add("Signed by", &self.verified_keys.join(", "));
        add("Replaces", csv.replaces.unwrap_or_default());
        add("Skips", &skips.join(", "));
        add("Modes", &csv.install_modes.join(", "));
        if let Some(version) = csv.min_kube_version {
            add("Needs", &format!("Kubernetes {version} or later"));
        }
        lines
    }

    /// The names of the objects, grouped by kind.
    fn object_lines(&self) -> Vec<String> {
        let mut names_by_kind: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for StoredObject { object, .. } in &self.objects {
            names_by_kind.entry(&object.kind).or_default().push(&object.name);
        }

        let mut lines = Vec::new();
        for (kind, names) in names_by_kind {
            lines.push(format!("{kind} ({})", names.len()));
            for name in names {
                lines.push(format!("  {name}"));
            }
        }
        lines
    }
}
