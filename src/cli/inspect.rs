//! `inspect`: what is inside a bundle, what takes the room, and what would be installed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;

use super::cluster_args::ClusterArgs;
use super::console::ReportFormat;
use super::context::Context;
use super::pull_args::PullArgs;
use super::values;
use crate::bundle::{Bundle, Entry, Object};
use crate::error::Result;
use crate::olm::Step;
use crate::pack::{self, Encoding, Form, MAX_CONFIGMAP_BYTES};
use crate::text::{count, grouped, printable};
use crate::{operator, unpack};

const BAR_WIDTH: usize = 30;
/// How many files the chart shows under each encoding. The JSON has them all.
const CHARTED_FILES: usize = 5;
const HEADING: Style = Style::new().bold();

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker inspect quay.io/example/bundle:v1

  # The steps of its InstallPlan; needs no cluster
  bundle-unpacker inspect ./bundle -n operators -o json | jq .steps";

/// Show what is inside a bundle, and what takes the room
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
    channels: Vec<&'a str>,
    default_channel: Option<&'a str>,
    image: Option<&'a str>,
    digest: Option<&'a str>,
    objects: Vec<StoredObject<'a>>,
    images: Vec<&'a str>,
    limit: usize,
    sizes: BTreeMap<Encoding, Room<'a>>,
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

/// Of each entry, under each encoding.
type Sizes = [(Encoding, Vec<usize>); 3];

/// What a bundle takes under one encoding.
#[derive(Serialize)]
struct Room<'a> {
    bytes: usize,
    fits: bool,
    keys: BTreeMap<&'a str, usize>,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (loader, _) = context.loader(&self.pull, &self.cluster)?;
        let bundle = unpack::load(&loader, &self.source.parse()?, context).await?;
        let measure = move || {
            let forms = [Form::PLAIN, Form::USUAL_GZIP, Form::COMPACT];
            (forms.map(|form| (form.encoding, pack::sizes(&bundle, form))), bundle)
        };
        let (sizes, bundle) = tokio::task::spawn_blocking(measure).await?;
        let steps = self.cluster.namespace.map(|namespace| operator::steps(&bundle, &namespace));
        let inspection = Inspection::of(&bundle, sizes, steps.transpose()?);
        match self.output {
            ReportFormat::Text => context.console.print(&inspection.to_text()),
            ReportFormat::Json => context.console.json(&inspection),
        }
    }
}

impl<'a> Inspection<'a> {
    fn of(bundle: &'a Bundle, sizes: Sizes, steps: Option<Vec<Step>>) -> Self {
        let limit = pack::room(bundle);
        let room = |sizes: Vec<usize>| {
            let (bytes, keys) = (sizes.iter().sum(), bundle.entries.iter().map(|it| &*it.key));
            Room { bytes, fits: bytes <= limit, keys: keys.zip(sizes).collect() }
        };
        let stored = |(it, object): (&'a Entry, _)| StoredObject {
            object,
            file: &it.location.file,
            key: &it.key,
        };
        Self {
            package: bundle.package(),
            name: bundle.name(),
            version: bundle.version(),
            channels: bundle.annotations.channels(),
            default_channel: bundle.annotations.default_channel(),
            image: bundle.origin.image.as_deref(),
            digest: bundle.digest(),
            objects: bundle.objects().map(stored).collect(),
            images: bundle.images().into_iter().collect(),
            limit,
            sizes: sizes.map(|(encoding, sizes)| (encoding, room(sizes))).into(),
            steps,
        }
    }

    fn to_text(&self) -> String {
        let channels = self.channels.join(", ");
        let facts = [
            ("Package", Some(self.package)),
            ("Name", Some(self.name)),
            ("Version", self.version),
            ("Channels", Some(channels.as_str()).filter(|channels| !channels.is_empty())),
            ("Default", self.default_channel),
            ("Image", self.image),
            ("Digest", self.digest),
        ];
        let fact = |(label, value): (&str, Option<&str>)| {
            Some(format!("{HEADING}{label:<10}{HEADING:#}{}", printable(value?)))
        };
        let mut lines: Vec<_> = facts.into_iter().filter_map(fact).collect();

        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        for StoredObject { object, .. } in &self.objects {
            by_kind.entry(&object.kind).or_default().push(&object.name);
        }
        lines.push(format!("\n{HEADING}Objects{HEADING:#} ({})", self.objects.len()));
        for (kind, names) in by_kind {
            lines.push(format!("  {} ({})", printable(kind), names.len()));
            lines.extend(names.iter().map(|name| format!("    {}", printable(name))));
        }
        lines.push(format!("\n{HEADING}Images{HEADING:#} ({})", self.images.len()));
        lines.extend(self.images.iter().map(|image| format!("  {}", printable(image))));
        let limit = grouped(self.limit);
        lines.push(format!("\n{HEADING}Size{HEADING:#} against the limit of {limit} bytes"));
        lines.extend(self.sizes.iter().flat_map(|(encoding, room)| room.chart(*encoding)));
        lines.join("\n") + "\n"
    }
}

impl Room<'_> {
    fn chart(&self, encoding: Encoding) -> Vec<String> {
        let verdict = if self.fits { "fits" } else { "does not fit" };
        let mut keys = Vec::from_iter(self.keys.iter().map(|(key, size)| (key.to_string(), *size)));
        keys.sort_by_key(|(_, size)| Reverse(*size));
        if keys.len() > CHARTED_FILES + 1 {
            let rest = keys.split_off(CHARTED_FILES);
            keys.push((count(rest.len(), "other file"), rest.iter().map(|(_, size)| size).sum()));
        }
        let total = format!("  {HEADING}{encoding:<8}{HEADING:#}{}  {verdict}", bar(self.bytes));
        let files = keys.iter().map(|(key, size)| format!("{:10}{}  {key}", "", bar(*size)));
        std::iter::once(total).chain(files).collect()
    }
}

/// The whole width is the limit, in steps of an eighth of a cell.
fn bar(bytes: usize) -> String {
    let eighths = (bytes * BAR_WIDTH * 8).div_ceil(MAX_CONFIGMAP_BYTES).min(BAR_WIDTH * 8);
    let mut cells = "█".repeat(eighths / 8);
    cells.extend((eighths % 8).checked_sub(1).and_then(|part| "▏▎▍▌▋▊▉".chars().nth(part)));
    let is_over = bytes > MAX_CONFIGMAP_BYTES;
    let (colour, edge) = if is_over { (AnsiColor::Red, '▶') } else { (AnsiColor::Green, '│') };
    let (style, percent) = (colour.on_default(), bytes * 100 / MAX_CONFIGMAP_BYTES);
    format!("{style}{cells:BAR_WIDTH$}{style:#}{edge} {:>10} {percent:>4}%", grouped(bytes))
}
