//! Unpacks any number of sources. Nothing is written unless every one is valid and fits.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::steps::{self, Observer};
use crate::bundle::{Bundle, Lint, Listing};
use crate::cluster::{Cluster, Connection};
use crate::error::{Error, ErrorKind, Result, all_or_worst};
use crate::oci::signature::Verification;
use crate::pack::{ConfigMap, PackOptions, Packed};
use crate::source::{Loader, Source};
use crate::store::{self, FirstPart, Owner, Target, directory};
use crate::termination::Line;
use crate::text::{count, in_mib};

/// Enough to hide a registry's latency, and few enough to bound memory.
pub const CONCURRENT_SOURCES: usize = 4;
/// Each takes a connection, and holds a ConfigMap until its turn comes.
const READ_AHEAD: usize = 16;
/// All wait in memory until the last is known to be valid. This is room for a thousand usual ones.
const MAX_PACKED_BYTES: usize = 128 << 20;

/// The fields from `sources` on are the command's flags.
pub struct Unpack<'a> {
    pub loader: &'a Loader,
    pub connection: &'a Connection,
    pub observer: &'a dyn Observer,
    pub sources: Vec<Source>,
    pub install_plan: Option<String>,
    pub install_plan_uid: Option<String>,
    pub configmap: Option<String>,
    pub namespace: Option<String>,
    pub output_dir: Option<PathBuf>,
    pub source_image: Option<Source>,
    pub source_verified_keys: Vec<String>,
    pub source_package: Option<Listing>,
    pub lint: Lint,
    pub pack: PackOptions,
    pub force: bool,
    pub dry_run: bool,
    /// Whether the caller wants the ConfigMaps themselves.
    pub gives_configmaps: bool,
}

/// A bundle, where it goes, and what stood there if that was read ahead.
type Write<'a> = (&'a Packed, Target, Option<FirstPart>);

struct Prepared {
    /// Kept only if it is the one source.
    bundle: Option<Arc<Bundle>>,
    packed: Option<Packed>,
}

impl Unpack<'_> {
    /// The ConfigMaps are made one by one, as they are taken.
    pub async fn run(&self) -> Result<impl Iterator<Item = ConfigMap> + use<>> {
        self.check_usage()?;
        let plan = self.install_plan.as_deref();
        let name = |it: &Source| self.configmap.clone().unwrap_or_else(|| it.configmap_name(plan));
        let names: Vec<_> = self.sources.iter().map(name).collect();
        let prepare = async {
            let each = stream::iter(&self.sources).map(|it| self.prepare(it));
            let mut held = 0;
            let admit = |result: Result<Prepared>| {
                held += result.iter().flat_map(|it| &it.packed).map(Packed::size).sum::<usize>();
                if held <= MAX_PACKED_BYTES { Ok(result) } else { Err(too_many_sources()) }
            };
            let results = each.buffered(CONCURRENT_SOURCES).map(admit).try_collect().await?;
            all_or_worst(results, "source", |error| self.observer.failed(error))
        };
        // The cluster is asked while the bundles are on their way, so only the writes are left.
        let (prepared, (owner, firsts)) = tokio::try_join!(prepare, self.survey(&names))?;

        let owner = owner.as_ref().map(Owner::reference);
        let mut namespace = self.namespace.clone();
        if self.writes_to_the_cluster() {
            let cluster = self.connection.open().await?;
            namespace = Some(cluster.namespace.clone());
            let (force, dry_run, mut firsts) = (self.force, self.dry_run, firsts.into_iter());
            let mut writes = Vec::new();
            for (name, packed) in names.iter().zip(prepared.iter().flat_map(|one| &one.packed)) {
                let (name, owner) = (name.clone(), owner.clone());
                let target = Target { name, owner, force, dry_run, must_exist: false };
                writes.push((packed, target, firsts.next()));
            }
            let bundle = prepared.first().and_then(|first| first.bundle.as_ref());
            let (written, linted) =
                tokio::join!(self.write_all(cluster, writes), self.lint_late(bundle));
            written.and(linted)?;
        }
        if let (Some(directory), [Prepared { bundle: Some(bundle), .. }]) =
            (&self.output_dir, prepared.as_slice())
        {
            self.write_directory(bundle, directory, self.dry_run)?;
            let files = count(bundle.entries.len() + 1, "file");
            self.tell(Line::Text(format!("{files} written to {}", directory.display())))?;
        }
        let given = names.into_iter().zip(prepared.into_iter().filter_map(|it| it.packed));
        Ok(given
            .flat_map(move |(name, it)| it.configmaps(&name, namespace.as_deref(), owner.as_ref())))
    }

    async fn write_all(&self, cluster: &Cluster, writes: Vec<Write<'_>>) -> Result<()> {
        // The first write makes its own checks, and no later refusal may come after it.
        for (packed, target, first) in writes.iter().skip(1) {
            store::check_write(cluster, packed, target, first.clone()).await?;
        }
        for (packed, target, first) in writes {
            for stored in store::write(cluster, packed, &target, first).await? {
                self.tell(Line::Stored(stored))?;
            }
        }
        Ok(())
    }

    fn names_the_cluster(&self) -> bool {
        self.install_plan.is_some() || self.configmap.is_some()
    }

    /// `--dry-run -o yaml` is the habit for making a manifest, wherever there is no cluster.
    fn writes_to_the_cluster(&self) -> bool {
        self.names_the_cluster() && !(self.dry_run && self.gives_configmaps)
    }

    /// The findings about installing are only warnings, so a lone bundle is searched for them
    /// while the API server stores it. Several would all have to stay in memory.
    fn lints_late(&self) -> bool {
        !self.lint.refuses && self.sources.len() == 1 && self.writes_to_the_cluster()
    }

    async fn lint_late(&self, bundle: Option<&Arc<Bundle>>) -> Result<()> {
        match bundle.zip(self.sources.first()).filter(|_| self.lints_late()) {
            Some((bundle, source)) => steps::lint(bundle, &self.lint, source, self.observer).await,
            None => Ok(()),
        }
    }

    fn check_usage(&self) -> Result<()> {
        let for_one = [
            ("--configmap", self.configmap.is_some()),
            ("--output-dir", self.output_dir.is_some()),
            ("--source-image", self.source_image.is_some()),
            ("--source-package", self.source_package.is_some()),
        ];
        let count = self.sources.len();
        if let Some((flag, _)) = for_one.iter().find(|(_, is_given)| *is_given && count > 1) {
            let what = format!("{flag} takes one source, not {count}");
            let help = match self.sources.iter().any(|it| it.listing.is_some()) {
                true => {
                    "dependencies count too: run it once for each bundle that `catalog resolve` lists"
                }
                false => "run it once for each source",
            };
            return Err(ErrorKind::Usage.because(what).help(help));
        }
        let real = |path: Option<&Path>| path?.canonicalize().ok();
        let source = real(self.sources.first().and_then(Source::as_directory));
        if !self.force && source.is_some() && source == real(self.output_dir.as_deref()) {
            let help =
                format!("choose another directory; --force {}", directory::bundle::EFFECT_OF_FORCE);
            return Err(ErrorKind::Usage.because("--output-dir is the source itself").help(help));
        }
        Ok(())
    }

    async fn prepare(&self, source: &Source) -> Result<Prepared> {
        let mut source = source.clone();
        source.listing = self.source_package.clone().map(Box::new).or(source.listing);
        let source = &source;
        let mut bundle = match self.lints_late() {
            true => steps::load_unlinted(self.loader, source, &self.lint, self.observer).await?,
            false => steps::load(self.loader, source, &self.lint, self.observer).await?,
        };
        if let Some(image) = &self.source_image {
            let digest = image.digest().map(str::to_owned);
            let keys = self.source_verified_keys.clone();
            if let Some(digest) = digest.clone().filter(|_| !keys.is_empty()) {
                bundle.origin.verified = Some(Verification { digest, keys });
            }
            bundle.origin.digest = digest.or(bundle.origin.digest);
            bundle.origin.image = Some(image.to_string());
        }
        let bundle = Arc::new(bundle);
        let packed = self.fit(&bundle, source).await;
        if packed.is_err() {
            self.lint_late(Some(&bundle)).await?;
        }
        Ok(Prepared { bundle: (self.sources.len() == 1).then_some(bundle), packed: packed? })
    }

    /// A bundle is not packed if only a directory is wanted, which has no limit on size.
    async fn fit(&self, bundle: &Arc<Bundle>, source: &Source) -> Result<Option<Packed>> {
        // The directory is written last, and its refusal must come before any write.
        if let Some(directory) = &self.output_dir
            && self.writes_to_the_cluster()
        {
            self.write_directory(bundle, directory, true)?;
        }
        if !self.names_the_cluster() && !self.gives_configmaps {
            return Ok(None);
        }
        steps::pack(bundle, self.pack, &self.lint, source, self.observer).await.map(Some)
    }

    fn write_directory(&self, bundle: &Bundle, path: &Path, dry_run: bool) -> Result<()> {
        directory::bundle::write(bundle, path, directory::Options { force: self.force, dry_run })
    }

    /// The plan, and what stands under the first names if the bundles are to be written there.
    async fn survey(&self, names: &[String]) -> Result<(Option<Owner>, Vec<FirstPart>)> {
        let connection = self.connection;
        let owner = async {
            let Some(name) = self.install_plan.clone() else { return Ok(None) };
            let Some(uid) = self.install_plan_uid.clone() else {
                let plan = Owner::find_plan(connection.open().await?, &name).await?;
                return Ok(Some(Owner::of(&plan)));
            };
            let owner = Owner { name, uid };
            if self.writes_to_the_cluster() {
                owner.confirm(connection.open().await?).await?;
            }
            Ok(Some(owner))
        };
        let firsts = async {
            if !self.writes_to_the_cluster() {
                return Ok(Vec::new());
            }
            let cluster = connection.open().await?;
            try_join_all(names.iter().take(READ_AHEAD).map(|name| FirstPart::read(cluster, name)))
                .await
        };
        // Where both fail, the plan's is the more telling failure.
        let (owner, firsts): (Result<_>, _) = tokio::join!(owner, firsts);
        Ok((owner?, firsts?))
    }

    fn tell(&self, result: Line) -> Result<()> {
        let dry_run = self.dry_run.then(|| Line::Text(format!("{result} (dry run)")));
        self.observer.wrote(dry_run.unwrap_or(result))
    }
}

fn too_many_sources() -> Error {
    let what = format!(
        "the sources together are past the limit of {} in ConfigMaps",
        in_mib(MAX_PACKED_BYTES)
    );
    ErrorKind::TooLarge.because(what).help("unpack them in several runs")
}
