//! `unpack`: the main job.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};

use super::cluster_args::ClusterArgs;
use super::console::ObjectFormat;
use super::load::{self, Loaded};
use super::pack_args::PackArgs;
use super::pull_args::PullArgs;
use super::{Context, output_dir, values};
use crate::cluster::{self, Cluster, Connection, InstallPlan, Look, Target};
use crate::error::{ErrorKind, Result};
use crate::names;
use crate::pack::Packed;
use crate::source::{Fetcher, Source};
use crate::text::count;

/// Enough to hide a registry's latency, and few enough to bound memory.
const CONCURRENT_SOURCES: usize = 4;

const EXAMPLES: &str = "\
Examples:
  # Print the ConfigMap, as for `kubectl create -f -`; needs no cluster
  bundle-unpacker unpack ./bundle

  # Write it to the cluster, owned by an InstallPlan
  bundle-unpacker unpack quay.io/example/bundle:v1 --install-plan install-x7k2p -n operators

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

    /// The InstallPlan's UID, which spares looking it up
    #[arg(long, value_name = "UID", env = "BUNDLE_UNPACKER_INSTALL_PLAN_UID", requires = "install_plan", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    install_plan_uid: Option<String>,

    /// Write to the ConfigMap of this name [default: derived from the plan and the source]
    #[arg(long, value_name = "NAME", env = "BUNDLE_UNPACKER_CONFIGMAP", value_parser = values::object_name)]
    configmap: Option<String>,

    /// Write manifests/ and metadata/ into this directory, replacing the same package's
    #[arg(long, value_name = "DIR", env = "BUNDLE_UNPACKER_OUTPUT_DIR")]
    output_dir: Option<PathBuf>,

    /// Print the ConfigMaps in this form
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    output: Option<ObjectFormat>,

    /// Check everything and write nothing
    #[arg(long)]
    dry_run: bool,

    /// Replace content that is not a bundle, or in a directory another package's
    #[arg(long, env = "BUNDLE_UNPACKER_FORCE", value_parser = clap::builder::BoolishValueParser::new())]
    force: bool,

    /// Record this as the bundle's image, for files that were mounted from one
    #[arg(long, value_name = "IMAGE", env = "BUNDLE_UNPACKER_SOURCE_IMAGE")]
    source_image: Option<String>,

    #[command(flatten)]
    storage: PackArgs,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    pull: PullArgs,
}

/// A source that is ready to be written.
struct Prepared {
    loaded: Arc<Loaded>,
    /// `None` if only a directory is wanted, which has no limit on size.
    packed: Option<Packed>,
}

/// What the cluster said while the bundles were on their way.
#[derive(Default)]
struct Survey<'a> {
    plan: Option<InstallPlan>,
    /// With one look for each source, if they are to be written there.
    looks: Option<(&'a Cluster, Vec<Look>)>,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let sources = self.sources()?;
        let names: Vec<_> = sources.iter().map(|source| self.name_for(source)).collect();
        let connection = self.cluster.connection(context.deadline);
        let fetcher = Fetcher::new(self.pull.options(), connection.clone(), context.deadline)?;

        let prepare_all = async {
            let results =
                stream::iter(&sources).map(|source| self.prepare(&fetcher, source, context));
            load::all_or_worst(
                results.buffered(CONCURRENT_SOURCES).collect().await,
                "source",
                context,
            )
        };
        let (prepared, Survey { plan, looks }) =
            tokio::try_join!(prepare_all, self.survey(&connection, &names))?;

        let owner = plan.as_ref().map(InstallPlan::owner_reference);
        let packed =
            || names.iter().zip(prepared.iter().filter_map(|prepared| prepared.packed.as_ref()));
        let mut namespace = self.cluster.namespace.as_deref();
        if let Some((cluster, looks)) = looks {
            namespace = Some(&cluster.namespace);
            for ((name, packed), look) in packed().zip(looks) {
                let target = Target {
                    name: name.clone(),
                    owner: owner.clone(),
                    force: self.force,
                    must_exist: false,
                    dry_run: self.dry_run,
                };
                for (name, change) in cluster::store_after(look, cluster, packed, &target).await? {
                    self.announce(&format!("configmap/{name} {change}"), context)?;
                }
            }
        }
        if let (Some(directory), [Prepared { loaded, .. }]) =
            (&self.output_dir, prepared.as_slice())
        {
            if !self.dry_run {
                output_dir::write(&loaded.bundle, directory)?;
            }
            let files = count(loaded.bundle.entries.len() + 1, "file");
            self.announce(&format!("{files} written to {}", directory.display()), context)?;
        }
        if let Some(format) = self.printed_format() {
            let configmaps = packed()
                .flat_map(|(name, packed)| packed.configmaps(name, namespace, owner.as_ref()));
            context
                .console
                .objects(format, configmaps.map(serde_json::to_value).collect::<Result<_, _>>()?)?;
        }
        Ok(())
    }

    fn sources(&self) -> Result<Vec<Source>> {
        let mut sources: Vec<Source> = Vec::new();
        for source in self.sources.iter().map(|text| Source::parse(text)) {
            let source = source?;
            if !sources.iter().any(|other| other.identity() == source.identity()) {
                sources.push(source);
            }
        }
        let for_one = [
            ("--configmap", self.configmap.is_some()),
            ("--output-dir", self.output_dir.is_some()),
            ("--source-image", self.source_image.is_some()),
        ];
        if let Some((flag, _)) = for_one.iter().find(|(_, given)| *given && sources.len() > 1) {
            return Err(ErrorKind::Usage
                .because(format!("{flag} takes one source, not {}", sources.len()))
                .help("run it once for each source"));
        }
        if let Some(directory) = self.output_dir.as_ref().filter(|_| !self.force) {
            check_apart(directory, &sources)?;
        }
        Ok(sources)
    }

    fn name_for(&self, source: &Source) -> String {
        match (&self.configmap, &self.install_plan) {
            (Some(name), _) => name.clone(),
            (None, Some(plan)) => cluster::configmap_name(plan, source),
            (None, None) => names::generated(&source.short_name(), &source.identity()),
        }
    }

    fn names_the_cluster(&self) -> bool {
        self.install_plan.is_some() || self.configmap.is_some()
    }

    fn printed_format(&self) -> Option<ObjectFormat> {
        self.output
            .or((!self.names_the_cluster() && self.output_dir.is_none())
                .then_some(ObjectFormat::Yaml))
    }

    async fn prepare(
        &self,
        fetcher: &Fetcher,
        source: &Source,
        context: &Context,
    ) -> Result<Prepared> {
        let mut loaded = load::load(fetcher, source, context).await?;
        if let Some(image) = &self.source_image {
            loaded.origin.image = Some(image.clone());
            loaded.origin.digest =
                image.split_once('@').map(|(_, digest)| digest.to_owned()).or(loaded.origin.digest);
        }
        if let Some(directory) = &self.output_dir {
            output_dir::check(&loaded.bundle, directory, self.force)?;
        }
        let loaded = Arc::new(loaded);
        if !self.names_the_cluster() && self.printed_format().is_none() {
            return Ok(Prepared { loaded, packed: None });
        }
        let packed =
            load::pack(Arc::clone(&loaded), self.storage.options(), source, context).await?;
        Ok(Prepared { loaded, packed: Some(packed) })
    }

    async fn survey<'a>(&self, connection: &'a Connection, names: &[String]) -> Result<Survey<'a>> {
        let plan = async {
            Ok(match (self.install_plan.clone(), self.install_plan_uid.clone()) {
                (Some(name), Some(uid)) => Some(InstallPlan { name, uid }),
                (Some(name), None) => {
                    Some(InstallPlan::look_up(connection.open().await?, &name).await?.0)
                }
                (None, _) => None,
            })
        };
        let looks = async {
            // `--dry-run -o yaml` is the habit for making a manifest, wherever there is no cluster.
            if !self.names_the_cluster() || (self.dry_run && self.output.is_some()) {
                return Ok(None);
            }
            let cluster = connection.open().await?;
            Ok(Some((
                cluster,
                try_join_all(names.iter().map(|name| Look::at(cluster, name))).await?,
            )))
        };
        // Where both fail, the plan's is the more telling failure.
        let (plan, looks): (Result<_>, Result<_>) = tokio::join!(plan, looks);
        Ok(Survey { plan: plan?, looks: looks? })
    }

    /// Standard output is for the objects when those are printed.
    fn announce(&self, line: &str, context: &Context) -> Result<()> {
        let line = format!("{line}{}", if self.dry_run { " (dry run)" } else { "" });
        if self.output.is_none() {
            return context.console.outcome(&line);
        }
        context.console.remember(&line);
        tracing::info!("{line}");
        Ok(())
    }
}

fn check_apart(directory: &Path, sources: &[Source]) -> Result<()> {
    if let [Source::Directory(source)] = sources
        && source
            .canonicalize()
            .is_ok_and(|source| directory.canonicalize().is_ok_and(|directory| directory == source))
    {
        return Err(ErrorKind::Usage
            .because("--output-dir is the source itself")
            .help("choose another directory, or pass --force to replace the files with their mended forms"));
    }
    Ok(())
}
