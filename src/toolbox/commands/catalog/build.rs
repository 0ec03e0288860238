//! `catalog build`: a file-based catalog of bundles, and of parts of other catalogs.

use std::path::PathBuf;

use futures_util::{StreamExt, stream};
use tokio::task::spawn_blocking;

use crate::catalog::Request;
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::context::{CONCURRENT_SOURCES, Context};
use crate::cli::failures::all_or_worst;
use crate::cli::lint_args::LintArgs;
use crate::cli::pull_args::PullArgs;
use crate::cli::values;
use crate::error::Result;
use crate::olm::Operator;
use crate::source::{Loader, Source};
use crate::text::{count, printable};
use crate::toolbox::catalog::build::{Draft, Mode, RenderedBundle, write};
use crate::toolbox::catalog::{Spool, select};
use crate::toolbox::commands::selection_args::SelectionArgs;

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker catalog build quay.io/example/bundle:v1 quay.io/example/bundle:v2 --output-dir ./catalog
  bundle-unpacker catalog build quay.io/example/bundle:v3 --base ./catalog --output-dir ./catalog

  # Trim a catalog for a mirror
  bundle-unpacker catalog build 'package:etcd@>=0.9.0' --all-versions --with-dependencies \\
      --catalog quay.io/example/catalog:v1 --output-dir ./trimmed";

/// Write a file-based catalog of bundles, or of packages from another catalog
///
/// It refuses a result that opm would not serve. The same sources give the same bytes.
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A bundle image, or package:NAME[/CHANNEL][@VERSION], where VERSION may be a range
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,

    /// Write a folder for each package here, in place of those of an earlier build
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,

    /// Start from all that this catalog has
    #[arg(long, value_name = "CATALOG")]
    base: Option<String>,

    /// Where the edges of a channel come from
    #[arg(long, value_enum, default_value_t = Mode::Replaces)]
    mode: Mode,

    /// Overwrite and remove files in --output-dir although someone has added or edited them
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    selection: SelectionArgs,

    #[command(flatten)]
    lint: LintArgs,

    #[command(flatten)]
    pull: PullArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let mut sources = Source::distinct(values::sources(&self.sources)?);
        let requests: Vec<Request> = sources.iter().filter_map(Source::request).cloned().collect();
        sources.retain(|source| source.request().is_none());
        let (loader, _) = context.loader(&self.pull, &self.cluster)?;

        let mut draft = Draft::default();
        if let Some(base) = &self.base {
            let (catalog, documents) = loader.read_whole_catalog(&base.parse()?).await?;
            draft.add_base(&catalog, &documents)?;
        }
        let bundles = self.render_all(&sources, &loader, context).await?;
        let given: Vec<Operator> = bundles.iter().map(|bundle| bundle.operator.clone()).collect();
        self.add_packages(&requests, &given, &loader, &mut draft).await?;
        draft.add_bundles(bundles)?;

        let packages = write(&mut draft, self.mode, &self.output_dir, self.force)?;
        for note in &draft.notes {
            tracing::warn!("{}", printable(note));
        }
        let (bundles, packages) =
            (count(draft.count_bundles(), "bundle"), count(packages, "package"));
        let line = format!("{bundles} of {packages} written to {}", self.output_dir.display());
        context.console.outcome(&printable(&line))
    }

    async fn render_all(
        &self,
        sources: &[Source],
        loader: &Loader,
        context: &Context,
    ) -> Result<Vec<RenderedBundle>> {
        let options = self.lint.strict(None);
        let render = async |source: &Source| {
            let bundle = context.check(source, loader.load(source).await?, &options).await?;
            let source = source.to_string();
            spawn_blocking(move || RenderedBundle::of(&bundle, source)).await?
        };
        let results =
            stream::iter(sources).map(render).buffered(CONCURRENT_SOURCES).collect().await;
        all_or_worst(results, "source", |error| context.report_failure(error))
    }

    async fn add_packages(
        &self,
        requests: &[Request],
        given: &[Operator],
        loader: &Loader,
        draft: &mut Draft,
    ) -> Result<()> {
        let selection = self.selection.selection(&self.lint);
        if requests.is_empty() && !selection.with_dependencies {
            return Ok(());
        }
        let spool = Spool::new()?;
        let catalogs = loader.read_catalogs(Some(spool.clone())).await?;
        let choices = select(&catalogs, requests, given, selection)?.log_warnings();
        for catalog in &catalogs {
            draft.add_choices(catalog, &spool.documents_of(catalog)?, &choices)?;
        }
        Ok(())
    }
}
