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
use crate::source::{Loader, Source};
use crate::text::{count, printable};
use crate::toolbox::catalog::build::{Destination, Draft, Mode, RenderedBundle, write};
use crate::toolbox::catalog::{Operators, Spool, select};
use crate::toolbox::commands::selection_args::SelectionArgs;

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker catalog build quay.io/example/bundle:v{1,2} --output-dir ./catalog
  bundle-unpacker catalog build quay.io/example/bundle:v3 --base ./old --output-dir ./new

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
        let requests = Source::take_requests(&mut sources);
        let (loader, _) = context.loader(&self.pull, &self.cluster)?;

        let mut draft = Draft::default();
        let mut operators = Operators::default();
        let base: Option<Source> = self.base.as_deref().map(str::parse).transpose()?;
        if let Some(base) = &base {
            let (catalog, documents) = loader.read_whole_catalog(base).await?;
            draft.add_base(&catalog, &documents)?;
            let listed =
                catalog.packages.into_values().flat_map(|package| package.bundles.into_values());
            operators.listed.extend(listed.map(|bundle| bundle.operator));
        }
        let bundles = self.render_all(&sources, &loader, context).await?;
        operators.given.extend(bundles.iter().map(|bundle| bundle.operator.clone()));
        self.add_packages(&requests, &operators, &loader, &mut draft).await?;
        draft.add_bundles(bundles)?;

        let output = Source::directory(&self.output_dir).identity();
        let is_base = base.is_some_and(|base| base.identity() == output);
        let destination = Destination { directory: &self.output_dir, is_base, force: self.force };
        write(&mut draft, self.mode, destination)?;
        for note in &draft.notes {
            tracing::warn!("{}", printable(note));
        }
        let (bundles, packages) =
            (count(draft.count_bundles(), "bundle"), count(draft.count_packages(), "package"));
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
        operators: &Operators,
        loader: &Loader,
        draft: &mut Draft,
    ) -> Result<()> {
        let selection = self.selection.selection(&self.lint);
        if requests.is_empty() && !selection.with_dependencies {
            return Ok(());
        }
        let spool = Spool::new()?;
        let catalogs = loader.read_catalogs(Some(spool.clone())).await?;
        let choices = select(&catalogs, requests, operators, selection)?.log_warnings();
        for catalog in &catalogs {
            draft.add_choices(catalog, &spool.documents_of(catalog)?, &choices)?;
        }
        Ok(())
    }
}
