//! The `unpack` command.

use std::path::PathBuf;

use super::cluster_args::ClusterArgs;
use super::console::ObjectFormat;
use super::context::Context;
use super::dependency_args::DependencyArgs;
use super::lint_args::LintArgs;
use super::pack_args::PackArgs;
use super::pull_args::PullArgs;
use super::values;
use crate::bundle::Listing;
use crate::error::Result;
use crate::source::Source;
use crate::unpack::Unpack;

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
    install_plan: Option<String>,

    /// The InstallPlan's UID, for a user who may not read the plan
    #[arg(long, value_name = "UID", env = "BUNDLE_UNPACKER_INSTALL_PLAN_UID", requires = "install_plan", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    install_plan_uid: Option<String>,

    /// Write to the ConfigMap of this name [default: derived from the plan and the source]
    #[arg(long, value_name = "NAME", env = "BUNDLE_UNPACKER_CONFIGMAP", value_parser = values::object_name)]
    configmap: Option<String>,

    /// Write manifests/ and metadata/ into this directory, replacing an earlier copy of the package
    #[arg(long, value_name = "DIR", env = "BUNDLE_UNPACKER_OUTPUT_DIR")]
    output_dir: Option<PathBuf>,

    /// Print the ConfigMaps in this form
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    output: Option<ObjectFormat>,

    /// Check everything and write nothing
    #[arg(long)]
    dry_run: bool,

    /// Replace another package's or another plan's bundle, and what people have added or edited
    #[arg(long, env = "BUNDLE_UNPACKER_FORCE", value_parser = clap::builder::BoolishValueParser::new())]
    force: bool,

    /// Record this as the bundle's image, for files that were mounted from one
    #[arg(long, value_name = "IMAGE", env = "BUNDLE_UNPACKER_SOURCE_IMAGE")]
    source_image: Option<String>,

    /// Record that `launch` verified the digest in --source-image with this key
    #[arg(long, value_name = "FINGERPRINT", requires = "source_image", hide = true)]
    source_verified_key: Vec<String>,

    /// Record this as the bundle's place in a catalog, and refuse a bundle that is another
    #[arg(long, value_name = "NAME/CHANNEL@VERSION", value_parser = listing, hide_short_help = true)]
    source_package: Option<Listing>,

    /// Record this as the catalog that --source-package refers to
    #[arg(long, value_name = "CATALOG", requires = "source_package", hide_short_help = true)]
    source_catalog: Option<String>,

    #[command(flatten)]
    dependencies: DependencyArgs,

    #[command(flatten)]
    lint: LintArgs,

    #[command(flatten)]
    storage: PackArgs,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    pull: PullArgs,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<()> {
        let sources = self.sources.iter().map(|text| text.parse()).collect::<Result<_>>()?;
        let source_image = self.source_image.as_deref().map(Source::image).transpose();
        let source_image = source_image.map_err(|error| {
            error.context("--source-image").help("write it as HOST/REPOSITORY[:TAG][@DIGEST]")
        })?;
        let (loader, connection) = context.loader(&self.pull, &self.cluster)?;
        let sources = self.dependencies.pin(&loader, sources, &self.lint).await?;
        let catalog = self.source_catalog.unwrap_or_default();
        let has_target =
            self.install_plan.is_some() || self.configmap.is_some() || self.output_dir.is_some();
        let format = self.output.or((!has_target).then_some(ObjectFormat::Yaml));
        context.console.prints_objects.set(format.is_some());
        let unpack = Unpack {
            loader: &loader,
            connection: &connection,
            observer: context,
            sources: Source::distinct(sources),
            install_plan: self.install_plan,
            install_plan_uid: self.install_plan_uid,
            configmap: self.configmap,
            lint: self.lint.warning(self.cluster.namespace.as_deref()),
            namespace: self.cluster.namespace,
            output_dir: self.output_dir,
            source_image,
            source_verified_keys: self.source_verified_key,
            source_package: self.source_package.map(|it| Listing { catalog, ..it }),
            pack: self.storage.options(),
            force: self.force,
            dry_run: self.dry_run,
            gives_configmaps: format.is_some(),
        };
        let configmaps = unpack.run().await?;
        format.map_or(Ok(()), |format| context.console.objects(format, configmaps))
    }
}

fn listing(text: &str) -> Result<Listing, &'static str> {
    Listing::parse(text).ok_or("write it as NAME/CHANNEL@VERSION")
}
