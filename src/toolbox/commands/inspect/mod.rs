//! `inspect`: what a bundle holds, what it needs, and what would be installed.

mod needs;
mod section;
mod sizes;

use std::collections::BTreeMap;

use serde::Serialize;

use self::needs::Needs;
use self::section::{HEADING, section};
use self::sizes::{Room, Sizes};
use crate::bundle::{Bundle, Entry, Object};
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::console::ReportFormat;
use crate::cli::context::Context;
use crate::cli::lint_args::LintArgs;
use crate::cli::pull_args::PullArgs;
use crate::cli::values;
use crate::error::Result;
use crate::olm::Step;
use crate::pack::{self, Encoding, Form};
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
    needs: Needs<'a>,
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

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (loader, _) = context.loader(&self.pull, &self.cluster)?;
        let lint = self.lint.lenient(self.cluster.namespace.as_deref());
        let source = self.source.parse()?;
        let files = Fetcher::sharing(&loader).fetch(&source).await?;
        let bundle = context.check(&source, files, &lint).await?;
        let measure = move || {
            let forms = [Form::PLAIN, Form::USUAL_GZIP, Form::COMPACT];
            (forms.map(|form| (form.encoding, pack::sizes(&bundle, form))), bundle)
        };
        let (sizes, bundle) = tokio::task::spawn_blocking(measure).await?;
        let steps = self.cluster.namespace.map(|namespace| operator::steps(&bundle, &namespace));
        let inspection = Inspection::of(&bundle, sizes, steps.transpose()?)?;
        match self.output {
            ReportFormat::Text => context.console.print(&inspection.to_text(self.sizes)),
            ReportFormat::Json => context.console.json(&inspection),
        }
    }
}

impl<'a> Inspection<'a> {
    fn of(bundle: &'a Bundle, sizes: Sizes, steps: Option<Vec<Step>>) -> Result<Self> {
        let limit = pack::room(bundle);
        let stored = |(it, object): (&'a Entry, _)| StoredObject {
            object,
            file: &it.location.file,
            key: &it.key,
        };
        Ok(Self {
            needs: Needs::of(&bundle.csv, bundle.readable_properties().0),
            package: bundle.package(),
            name: bundle.name(),
            version: bundle.version(),
            release: &bundle.csv.spec.release,
            channels: bundle.annotations.channels(),
            default_channel: bundle.annotations.default_channel(),
            image: bundle.origin.image.as_deref(),
            digest: bundle.digest(),
            verified_keys: bundle
                .origin
                .recorded
                .as_ref()
                .map_or(bundle.verified_keys(), |it| &it.keys),
            objects: bundle.objects().map(stored).collect(),
            images: bundle.images().into_iter().collect(),
            limit,
            sizes: sizes.map(|(encoding, sizes)| (encoding, Room::of(bundle, sizes))).into(),
            steps,
        })
    }

    fn to_text(&self, charts_sizes: bool) -> String {
        let Needs { install_modes, min_kube_version, replaces, skips, skip_range, .. } =
            &self.needs;
        let one = |text: Option<&str>| text.unwrap_or_default().to_owned();
        let skips = Vec::from_iter(skips.iter().map(String::as_str).chain(*skip_range));
        let facts = [
            ("Package", self.package.to_owned()),
            ("Name", self.name.to_owned()),
            ("Version", one(self.version)),
            ("Release", self.release.to_owned()),
            ("Channels", self.channels.join(", ")),
            ("Default", one(self.default_channel)),
            ("Image", one(self.image)),
            ("Digest", one(self.digest)),
            ("Signed by", self.verified_keys.join(", ")),
            ("Replaces", one(*replaces)),
            ("Skips", skips.join(", ")),
            ("Modes", install_modes.join(", ")),
            (
                "Needs",
                min_kube_version.map(|it| format!("Kubernetes {it} or later")).unwrap_or_default(),
            ),
        ];
        let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
        let facts = facts
            .map(|(label, value)| format!("{HEADING}{label:<10}{HEADING:#}{}", printable(&value)));

        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        for StoredObject { object, .. } in &self.objects {
            by_kind.entry(&object.kind).or_default().push(format!("  {}", object.name));
        }
        let objects = by_kind
            .into_iter()
            .flat_map(|(kind, names)| [vec![format!("{kind} ({})", names.len())], names].concat());
        let lines = [
            facts.collect(),
            self.needs.lines(),
            section(&format!("Objects ({})", self.objects.len()), objects),
            section(
                &format!("Images ({})", self.images.len()),
                self.images.iter().map(|it| it.to_string()),
            ),
            sizes::lines(&self.sizes, self.limit, charts_sizes),
        ];
        lines.concat().join("\n") + "\n"
    }
}
