//! The flags of `unpack`, and what follows from them.

use std::path::{Path, PathBuf};

use crate::bundle::Listing;
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::console::ObjectFormat;
use crate::cli::dependency_args::DependencyArgs;
use crate::cli::lint_args::LintArgs;
use crate::cli::metadata_args::MetadataArgs;
use crate::cli::pack_args::PackArgs;
use crate::cli::pull_args::PullArgs;
use crate::cli::values;
use crate::error::{ErrorKind, Result};
use crate::source::{Loader, Source};
use crate::store::directory;

const EXAMPLES: &str = "\
Examples:
  # Print the ConfigMap, as for `kubectl create -f -`; needs no cluster
  bundle-unpacker unpack ./bundle

  # Write it to the cluster, owned by an InstallPlan
  bundle-unpacker unpack quay.io/example/bundle:v1 --install-plan install-x7k2p -n operators

  # The head of a channel, and the bundles that it requires
  bundle-unpacker unpack package:etcd/stable --catalog ./catalog --with-dependencies

  # Get a stored bundle back as files
  bundle-unpacker unpack configmap:operators/my-bundle --output-dir ./copy";

/// Unpack bundles into ConfigMaps, or into a directory
///
/// With none of --install-plan, --configmap and --output-dir, it prints the ConfigMaps and needs
/// no cluster. Nothing is written unless every source is valid and fits.
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(value_name = "SOURCE", required = true, env = "BUNDLE_UNPACKER_SOURCE", help = values::SOURCE_HELP)]
    sources: Vec<String>,

    /// Write to the cluster, with this InstallPlan as the owner
    #[arg(long, value_name = "NAME", env = "BUNDLE_UNPACKER_INSTALL_PLAN", value_parser = values::object_name)]
    pub(super) install_plan: Option<String>,

    /// The InstallPlan's UID, for a user who may not read the plan
    #[arg(long, value_name = "UID", env = "BUNDLE_UNPACKER_INSTALL_PLAN_UID", requires = "install_plan", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(super) install_plan_uid: Option<String>,

    /// Write to the ConfigMap of this name [default: derived from the plan and the source]
    #[arg(long, value_name = "NAME", env = "BUNDLE_UNPACKER_CONFIGMAP", value_parser = values::object_name)]
    pub(super) configmap: Option<String>,

    /// Write manifests/ and metadata/ into this directory, replacing an earlier copy of the package
    #[arg(long, value_name = "DIR", env = "BUNDLE_UNPACKER_OUTPUT_DIR")]
    pub(super) output_dir: Option<PathBuf>,

    /// Print the ConfigMaps in this form
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    output: Option<ObjectFormat>,

    /// Check everything and write nothing
    #[arg(long)]
    pub(super) dry_run: bool,

    /// Replace another package's or another plan's bundle, and what people have added or edited
    #[arg(long, env = "BUNDLE_UNPACKER_FORCE", value_parser = clap::builder::BoolishValueParser::new())]
    pub(super) force: bool,

    /// Record this as the bundle's image, for files that were mounted from one
    #[arg(long, value_name = "IMAGE", env = "BUNDLE_UNPACKER_SOURCE_IMAGE", hide = true)]
    source_image: Option<String>,

    /// Record that `launch` verified the digest in --source-image with this key
    #[arg(long, value_name = "FINGERPRINT", requires = "source_image", hide = true)]
    pub(super) source_verified_key: Vec<String>,

    /// Record this as the bundle's place in a catalog, and refuse a bundle that is another
    #[arg(long, value_name = "NAME/CHANNEL@VERSION", value_parser = listing, hide = true)]
    source_package: Option<Listing>,

    /// Record this as the catalog that --source-package refers to
    #[arg(long, value_name = "CATALOG", requires = "source_package", hide = true)]
    source_catalog: Option<String>,

    #[command(flatten)]
    dependencies: DependencyArgs,

    #[command(flatten)]
    pub(super) lint: LintArgs,

    #[command(flatten)]
    pub(super) storage: PackArgs,

    #[command(flatten)]
    pub(super) metadata: MetadataArgs,

    #[command(flatten)]
    pub(super) cluster: ClusterArgs,

    #[command(flatten)]
    pub(super) pull: PullArgs,
}

impl Args {
    /// The sources without duplicates, with an image in place of each package.
    pub(super) async fn sources(&self, loader: &Loader) -> Result<Vec<Source>> {
        let sources = values::sources(&self.sources)?;
        let mut sources =
            Source::distinct(self.dependencies.pin(loader, sources, &self.lint).await?);
        self.check_flags_for_one_source(&sources)?;
        self.check_output_dir(&sources)?;
        if let Some(listing) = &self.source_package
            && let [source] = sources.as_mut_slice()
        {
            let catalog = self.source_catalog.clone().unwrap_or_default();
            source.listing = Some(Box::new(Listing { catalog, ..listing.clone() }));
        }
        Ok(sources)
    }

    pub(super) fn source_image(&self) -> Result<Option<Source>> {
        let Some(text) = &self.source_image else { return Ok(None) };
        let image = Source::image(text).map_err(|error| {
            error.context("--source-image").help("write it as HOST/REPOSITORY[:TAG][@DIGEST]")
        })?;
        Ok(Some(image))
    }

    /// The form in which to print the ConfigMaps. They are printed if they go nowhere else.
    pub(super) fn object_format(&self) -> Option<ObjectFormat> {
        if self.output.is_none() && !self.names_a_configmap() && self.output_dir.is_none() {
            return Some(ObjectFormat::default());
        }
        self.output
    }

    pub(super) fn needs_configmaps(&self) -> bool {
        self.names_a_configmap() || self.object_format().is_some()
    }

    /// As with kubectl, `--dry-run -o yaml` makes a manifest and needs no cluster.
    pub(super) fn writes_to_cluster(&self) -> bool {
        self.names_a_configmap() && !(self.dry_run && self.output.is_some())
    }

    fn names_a_configmap(&self) -> bool {
        self.install_plan.is_some() || self.configmap.is_some()
    }

    fn check_flags_for_one_source(&self, sources: &[Source]) -> Result<()> {
        let flags = [
            ("--configmap", self.configmap.is_some()),
            ("--output-dir", self.output_dir.is_some()),
            ("--source-image", self.source_image.is_some()),
            ("--source-package", self.source_package.is_some()),
        ];
        let Some((flag, _)) = flags.into_iter().find(|(_, is_given)| *is_given) else {
            return Ok(());
        };
        if sources.len() <= 1 {
            return Ok(());
        }
        let help = if sources.iter().any(|source| source.listing.is_some()) {
            "dependencies count too: run it once for each bundle that `catalog resolve` lists"
        } else {
            "run it once for each source"
        };
        let message = format!("{flag} takes one source, not {}", sources.len());
        Err(ErrorKind::Usage.because(message).help(help))
    }

    fn check_output_dir(&self, sources: &[Source]) -> Result<()> {
        if !self.force
            && let Some(output) = &self.output_dir
            && let Some(source) = sources.first().and_then(Source::as_directory)
            && is_same_directory(source, output)
        {
            let help =
                format!("choose another directory; --force {}", directory::bundle::EFFECT_OF_FORCE);
            return Err(ErrorKind::Usage.because("--output-dir is the source itself").help(help));
        }
        Ok(())
    }
}

fn is_same_directory(first: &Path, second: &Path) -> bool {
    match (first.canonicalize(), second.canonicalize()) {
        (Ok(first), Ok(second)) => first == second,
        _ => false,
    }
}

fn listing(text: &str) -> Result<Listing, &'static str> {
    Listing::parse(text).ok_or("write it as NAME/CHANNEL@VERSION")
}
