//! Loads the files of any source, and the catalogs that packages are chosen from.

use std::path::Path;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use super::address::{Address, Source};
use super::catalog::{self, CatalogReader};
use super::chosen::sources_of;
use super::image::{BundleReader, LIMITS};
use super::secrets::read_secrets;
use super::{directory, mirror_sets};
use crate::bundle::{Files, Listing};
use crate::catalog::file::{DocumentSink, Reading};
use crate::catalog::{Catalog, choose};
use crate::cluster::Connection;
use crate::error::{Error, ErrorKind, Result};
use crate::names::{NamespacedName, is_dns_label};
use crate::oci::archive::Archive;
use crate::oci::credentials::LazySecrets;
use crate::oci::image::{ImageReader, Progress};
use crate::oci::reference::Reference;
use crate::oci::registry::{PullOptions, PullSettings, RegistryClient};
use crate::oci::signature::{PolicySubject, SignatureRules, Verification};
use crate::reason::Reason;
use crate::retry::Deadline;
use crate::store::StoredBundle;
use crate::text::printable;

/// We warn of only this many of a catalog's faults. `catalog list` shows them all.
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
    /// Reads only the keys and the policy. Certificates, credentials and the cluster are loaded
    /// when they are first needed, since a directory needs none of them.
    pub fn new(options: PullOptions, cluster: Connection, deadline: Deadline) -> Result<Self> {
        Ok(Self {
            progress: |_, _| Box::new(drop),
            rules: SignatureRules::read(&options.verify_keys, options.signature_policy.as_deref())?,
            settings: PullSettings::new(options)?,
            cluster,
            deadline,
            client: OnceCell::new(),
            catalogs: OnceCell::new(),
        })
    }

    pub async fn load(&self, source: &Source) -> Result<Files> {
        // The larger futures are boxed, so that thousands of directories do not carry room for
        // them.
        let mut files = match &source.address {
            Address::Directory(path) => self.load_directory(source, path).await?,
            Address::Image { reference, .. } => self.load_image(source, reference).boxed().await?,
            Address::Archive(archive) => self.load_archive(source, archive).boxed().await?,
            Address::ConfigMap(name) => self.load_configmap(source, name).boxed().await?,
            Address::Package(_) => self.load_package(source).await?,
        };
        if let Some(listing) = &source.listing {
            files.origin.listing = Some(Listing::clone(listing));
        }
        Ok(files)
    }

    async fn load_directory(&self, source: &Source, path: &Path) -> Result<Files> {
        self.rules
            .allow_unsigned(PolicySubject::directory(path), "a directory")
            .map_err(|error| cannot("read", source, error))?;
        let path = path.to_owned();
        spawn_blocking(move || directory::read(&path, None)).await?
    }

    async fn load_image(&self, source: &Source, reference: &Reference) -> Result<Files> {
        let typed = source.to_string();
        let pulled = self.pull(reference, &BundleReader(self.progress)).await;
        let (mut files, verification) = pulled
            .map_err(|error| cannot("pull", source, self.with_package_hint(&typed, error)))?;

        log_verification(source, verification.as_ref());
        files.origin.image = Some(typed);
        files.origin.verified = verification;
        Ok(files)
    }

    /// If the user has given a catalog, a bare word probably means a package, and not Docker Hub.
    fn with_package_hint(&self, typed: &str, error: Error) -> Error {
        if is_dns_label(typed) && !self.settings.options.catalogs.is_empty() {
            return error.help(format!("for the catalog's package, write package:{typed}"));
        }
        error
    }

    async fn load_archive(&self, source: &Source, archive: &Archive) -> Result<Files> {
        let read =
            archive.read(LIMITS.image_bytes, &self.rules, &BundleReader(self.progress)).await;
        let (mut files, verification) = read.map_err(|error| cannot("read", source, error))?;

        log_verification(source, verification.as_ref());
        files.origin.verified = verification;
        Ok(files)
    }

    async fn load_configmap(&self, source: &Source, name: &NamespacedName) -> Result<Files> {
        self.rules
            .allow_unsigned(PolicySubject::Other, "a ConfigMap")
            .map_err(|error| cannot("read", source, error))?;

        let NamespacedName { namespace, name } = name;
        let cluster = self.cluster.open().await?;
        let namespace = namespace.as_ref().unwrap_or(&cluster.namespace);
        let stored = StoredBundle::read(cluster, namespace, name).await?.ok_or_else(|| {
            let list = format!("kubectl get configmaps -n {namespace} -l olm.managed");
            ErrorKind::Unavailable
                .because(format!("configmap/{name} does not exist in {namespace}"))
                .reason(Reason::SourceNotFound)
                .help(format!("list the stored bundles with: {list}"))
        })?;
        spawn_blocking(move || stored.files()).await?
    }

    /// This calls [`Self::load`] again, so its future must be boxed.
    fn load_package<'a>(&'a self, package: &'a Source) -> BoxFuture<'a, Result<Files>> {
        Box::pin(async { self.load(&self.pin(package).await?).await })
    }

    /// Replaces a package by the image of its best bundle. Any other source stays as it is.
    pub async fn pin(&self, source: &Source) -> Result<Source> {
        let Some(request) = source.request() else { return Ok(source.clone()) };
        let chosen = sources_of(choose(&self.catalogs().await?, request)?)?.pop();
        chosen.ok_or_else(|| ErrorKind::Unforeseen.because("no bundle was chosen"))
    }

    /// The first call reads the catalogs, and warns of the files in them that could not be used.
    pub async fn catalogs(&self) -> Result<Arc<[Catalog]>> {
        let read = || async {
            let catalogs = self.read_catalogs(None).await?;
            let faults = catalogs.iter().flat_map(|catalog| &catalog.stray_faults);
            for fault in faults.take(MAX_FAULTS_SHOWN) {
                fault.to_error().warn();
            }
            Ok(catalogs.into())
        };
        self.catalogs.get_or_init(read).await.clone()
    }

    pub async fn read_catalogs(&self, sink: Option<Arc<dyn DocumentSink>>) -> Result<Vec<Catalog>> {
        let mut catalogs = Vec::new();
        for text in self.settings.options.catalogs.iter().filter(|text| !text.is_empty()) {
            let source = text.parse()?;
            let catalog = self.read_catalog(&source, sink.clone()).await?;
            if catalog.packages.is_empty() && catalog.stray_faults.is_empty() {
                let help = "no document in it has OLM's schemas; \
                    a template must be rendered with opm first";
                tracing::warn!(help, "the catalog {} has no packages", printable(text));
            }
            catalogs.push(catalog);
        }

        if catalogs.is_empty() {
            return Err(ErrorKind::Usage
                .because("packages come from a catalog, and none is given")
                .help("name a directory or an image with --catalog"));
        }
        Ok(catalogs)
    }

    pub async fn read_catalog(
        &self,
        source: &Source,
        sink: Option<Arc<dyn DocumentSink>>,
    ) -> Result<Catalog> {
        let catalog = self.read_catalog_from(source, Reading::new(sink)).boxed().await;
        catalog
            .map_err(|error| error.context(printable(&format!("cannot read the catalog {source}"))))
    }

    async fn read_catalog_from(&self, source: &Source, reading: Reading) -> Result<Catalog> {
        let reader = |repository| CatalogReader {
            typed_name: source.to_string(),
            repository,
            progress: self.progress,
            reading: reading.clone(),
        };
        let (catalog, verification) = match &source.address {
            Address::Directory(path) => {
                self.rules.allow_own_file(PolicySubject::directory(path), "a directory")?;
                let path = path.clone();
                return spawn_blocking(move || catalog::read_directory(&path, &reading)).await?;
            }
            Address::Image { reference, .. } => {
                self.pull(reference, &reader(reference.name())).await?
            }
            Address::Archive(archive) => {
                let name = format!("{}{}:", archive.format.prefix(), archive.path.display());
                archive.read(catalog::LIMITS.image_bytes, &self.rules, &reader(name)).await?
            }
            Address::ConfigMap(_) | Address::Package(_) => {
                let message = "a catalog is a directory, an image or an archive";
                return Err(ErrorKind::Usage.because(message));
            }
        };
        log_verification(source, verification.as_ref());
        Ok(catalog)
    }

    async fn pull<R: ImageReader>(
        &self,
        image: &Reference,
        reader: &R,
    ) -> Result<(R::Output, Option<Verification>)> {
        let requirements = self.rules.requirements(PolicySubject::Image(image))?;
        self.registry_client().await?.pull(image, &requirements, reader).await
    }

    /// The first call creates the client.
    pub async fn registry_client(&self) -> Result<&RegistryClient> {
        let create = || async {
            let names = &self.settings.secrets;
            let secrets = LazySecrets {
                names: names.iter().map(|secret| secret.name.clone()).collect(),
                entries: read_secrets(self.cluster.clone(), names.clone()).boxed().shared(),
            };
            let sets = mirror_sets::gather(&self.settings.options, &self.cluster).await?;
            RegistryClient::new(&self.settings, secrets, &sets, self.deadline)
        };
        self.client.get_or_try_init(create).await
    }
}

pub fn log_verification(source: &Source, verification: Option<&Verification>) {
    if let Some(Verification { digest, keys }) = verification {
        let keys = keys.join(" and ");
        tracing::info!(
            "{}",
            printable(&format!("verified {source}: {digest} is signed by the key {keys}"))
        );
    }
}

/// Puts "cannot VERB SOURCE" in front of the error.
pub fn cannot(verb: &str, source: &Source, mut error: Error) -> Error {
    if error.kind == ErrorKind::TooLarge {
        let help =
            "check that this is a bundle image; one built FROM scratch is far inside every limit";
        error.help.get_or_insert_with(|| help.into());
    }
    error.context(format!("cannot {verb} {source}"))
}
