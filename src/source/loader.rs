//! Gets the files of any source.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use super::address::{Address, Source};
use super::catalog::{self, CatalogReader};
use super::chosen::sources_of;
use super::directory;
use super::image::{BundleReader, LIMITS};
use super::mirror_sets::mirror_sets;
use super::secrets::read_secrets;
use crate::bundle::{Files, Listing};
use crate::catalog::{Catalog, choose};
use crate::cluster::Connection;
use crate::error::{Error, ErrorKind, Result};
use crate::names::{NamespacedName, is_dns_label};
use crate::oci::credentials::LazySecrets;
use crate::oci::image::{ImageReader, Progress};
use crate::oci::reference::Reference;
use crate::oci::registry::{PullOptions, PullSettings, RegistryClient};
use crate::oci::signature::{PolicySubject, SignatureRequirement, SignatureRules, Verification};
use crate::retry::Deadline;
use crate::store::StoredBundle;
use crate::text::printable;

/// `catalog list` shows them all.
const MAX_FAULTS_SHOWN: usize = 5;

/// Loads any number of sources within one deadline, and shares connections and credentials.
pub struct Loader {
    pub progress: Progress,
    pub rules: SignatureRules,
    pub settings: PullSettings,
    cluster: Connection,
    deadline: Deadline,
    client: OnceCell<RegistryClient>,
    catalogs: OnceCell<Result<Arc<[Catalog]>>>,
}

impl Loader {
    /// Reads only the keys and the policy: a directory needs no certificate, credential or cluster.
    pub fn new(options: PullOptions, cluster: Connection, deadline: Deadline) -> Result<Self> {
        let rules =
            SignatureRules::read(&options.verify_keys, options.signature_policy.as_deref())?;
        let (settings, client) = (PullSettings::new(options)?, OnceCell::new());
        let catalogs = OnceCell::new();
        Ok(Self {
            progress: |_, _| Box::new(drop),
            rules,
            settings,
            cluster,
            deadline,
            client,
            catalogs,
        })
    }

    pub async fn load(&self, source: &Source) -> Result<Files> {
        let mut files = self.files(source).await?;
        if let Some(listing) = &source.listing {
            files.origin.listing = Some(Listing::clone(listing));
        }
        Ok(files)
    }

    /// For a package, the image of its best bundle. Any other source stays as it is.
    pub async fn pin(&self, source: &Source) -> Result<Source> {
        let Some(request) = source.request() else { return Ok(source.clone()) };
        let chosen = sources_of(choose(&self.catalogs().await?, request)?)?.pop();
        chosen.ok_or_else(|| ErrorKind::Unforeseen.because("no bundle was chosen"))
    }

    /// They are read when they are first needed, and what may be missing from them is told once.
    pub async fn catalogs(&self) -> Result<Arc<[Catalog]>> {
        let read = || async {
            let all = self.read_catalogs().await?;
            let faults = all.iter().flat_map(|it| &it.stray_faults);
            faults.take(MAX_FAULTS_SHOWN).for_each(Error::warn);
            Ok(all.into())
        };
        self.catalogs.get_or_init(read).await.clone()
    }

    pub async fn read_catalogs(&self) -> Result<Vec<Catalog>> {
        let mut all = Vec::new();
        for text in self.settings.options.catalogs.iter().filter(|it| !it.is_empty()) {
            let catalog = self.catalog(&text.parse()?).boxed().await?;
            if catalog.packages.is_empty() && catalog.stray_faults.is_empty() {
                let help = "no document in it has OLM's schemas; a template must be rendered with opm first";
                tracing::warn!(help, "the catalog {} has no packages", printable(text));
            }
            all.push(catalog);
        }
        if all.is_empty() {
            let help = "name a directory or an image with --catalog";
            return Err(ErrorKind::Usage
                .because("packages come from a catalog, and none is given")
                .help(help));
        }
        Ok(all)
    }

    async fn catalog(&self, source: &Source) -> Result<Catalog> {
        let reader =
            |bare| CatalogReader { names: (source.to_string(), bare), progress: self.progress };
        let read = async {
            let (catalog, verification) = match &source.address {
                Address::Directory(path) => {
                    self.rules.allow_unsigned(PolicySubject::Path("dir", path), "a directory")?;
                    let path = path.clone();
                    return spawn_blocking(move || catalog::read_directory(&path)).await?;
                }
                Address::Image { reference, .. } => {
                    self.pull(reference, &reader(reference.name())).await?
                }
                Address::Archive(archive) => {
                    let bare = format!("{}{}:", archive.format.prefix(), archive.path.display());
                    archive.read(catalog::LIMITS.image_bytes, &self.rules, &reader(bare)).await?
                }
                Address::ConfigMap(_) | Address::Package(_) => {
                    return Err(ErrorKind::Usage
                        .because("a catalog is a directory, an image or an archive"));
                }
            };
            tell(source, verification.as_ref());
            Ok(catalog)
        };
        read.await
            .map_err(|error| error.context(printable(&format!("cannot read the catalog {source}"))))
    }

    /// The larger futures are boxed, so that thousands of directories do not carry room for them.
    async fn files(&self, source: &Source) -> Result<Files> {
        let reader = &BundleReader(self.progress);
        let unreadable = |error| cannot("read", source, error);
        let (mut files, verification) = match &source.address {
            Address::Directory(path) => {
                self.rules
                    .allow_unsigned(PolicySubject::Path("dir", path), "a directory")
                    .map_err(unreadable)?;
                let path = path.clone();
                return spawn_blocking(move || directory::read(&path, None)).await?;
            }
            Address::Image { typed, reference } => {
                let pulled = self.pull(reference, reader).boxed().await;
                let mut pulled =
                    pulled.map_err(|error| cannot("pull", source, self.hinting(typed, error)))?;
                pulled.0.origin.image = Some(typed.clone());
                pulled
            }
            Address::Archive(archive) => archive
                .read(LIMITS.image_bytes, &self.rules, reader)
                .boxed()
                .await
                .map_err(unreadable)?,
            Address::ConfigMap(name) => {
                self.rules
                    .allow_unsigned(PolicySubject::Other, "a ConfigMap")
                    .map_err(unreadable)?;
                return self.stored(name).boxed().await;
            }
            Address::Package(_) => return self.chosen(source).await,
        };
        tell(source, verification.as_ref());
        files.origin.verified = verification;
        Ok(files)
    }

    async fn pull<R: ImageReader>(
        &self,
        image: &Reference,
        reader: &R,
    ) -> Result<(R::Output, Option<Verification>)> {
        let demands = self.rules.requirements(PolicySubject::Image(image))?;
        self.client().await?.pull(image, &demands, reader).await
    }

    /// Checks an image's signature, and pulls none of its layers.
    pub async fn verify(
        &self,
        source: &Source,
        image: &Reference,
        demands: &[SignatureRequirement],
    ) -> Result<Option<Verification>> {
        let pull = async { self.client().await?.pull(image, demands, &()).await };
        let ((), verification) = pull.await.map_err(|it| cannot("verify", source, it))?;
        tell(source, verification.as_ref());
        Ok(verification)
    }

    /// Beside a catalog, a bare word was hardly meant as an image on Docker Hub.
    fn hinting(&self, typed: &str, error: Error) -> Error {
        match is_dns_label(typed) && !self.settings.options.catalogs.is_empty() {
            true => error.help(format!("for the catalog's package, write package:{typed}")),
            false => error,
        }
    }

    fn chosen<'a>(&'a self, package: &'a Source) -> BoxFuture<'a, Result<Files>> {
        Box::pin(async { self.load(&self.pin(package).await?).await })
    }

    /// The digest that an image's tag points at now, without pulling the image.
    pub async fn resolve(&self, image: &Reference) -> Result<String> {
        Ok(self.client().await?.resolve(image).await?.to_string())
    }

    async fn client(&self) -> Result<&RegistryClient> {
        let load = || async {
            let wanted = &self.settings.secrets;
            let names = wanted.iter().map(|secret| secret.name.clone()).collect();
            let entries = read_secrets(self.cluster.clone(), wanted.clone()).boxed().shared();
            let sets = mirror_sets(&self.settings.options, &self.cluster).await?;
            RegistryClient::new(
                &self.settings,
                LazySecrets { names, entries },
                &sets,
                self.deadline,
            )
        };
        self.client.get_or_try_init(load).await
    }

    async fn stored(&self, NamespacedName { namespace, name }: &NamespacedName) -> Result<Files> {
        let cluster = self.cluster.open().await?;
        let namespace = namespace.as_ref().unwrap_or(&cluster.namespace);
        let stored = StoredBundle::read(cluster, namespace, name).await?.ok_or_else(|| {
            let list = format!("kubectl get configmaps -n {namespace} -l olm.managed");
            ErrorKind::Unavailable
                .because(format!("configmap/{name} does not exist in {namespace}"))
                .help(format!("list the stored bundles with: {list}"))
        })?;
        spawn_blocking(move || stored.files()).await?
    }
}

fn tell(source: &Source, verification: Option<&Verification>) {
    if let Some(Verification { digest, keys }) = verification {
        let keys = keys.join(" and ");
        tracing::info!(
            "{}",
            printable(&format!("verified {source}: {digest} is signed by the key {keys}"))
        );
    }
}

fn cannot(verb: &str, source: &Source, mut error: Error) -> Error {
    if error.kind == ErrorKind::TooLarge {
        let help =
            "check that this is a bundle image; one built FROM scratch is far inside every limit";
        error.help.get_or_insert_with(|| help.into());
    }
    error.context(format!("cannot {verb} {source}"))
}
