//! Gets the files of any source.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, try_join_all};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use super::address::{Address, Source};
use super::catalog::{self, CatalogReader};
use super::directory;
use super::image::{BundleReader, LIMITS};
use super::mirror_sets::mirror_sets;
use crate::bundle::{Files, Listing};
use crate::catalog::{Catalog, Choice, Request, Resolution, choose};
use crate::cluster::{Connection, PullSecret};
use crate::error::{Error, ErrorKind, Result};
use crate::names::{NamespacedName, is_dns_label};
use crate::oci::credentials::{self, AuthEntry, Secrets};
use crate::oci::image::Progress;
use crate::oci::reference::Reference;
use crate::oci::registry::{Client, PullOptions, Settings};
use crate::retry::Deadline;
use crate::store::StoredBundle;
use crate::text::printable;

/// `catalog list` shows them all.
const MAX_FAULTS_SHOWN: usize = 5;

/// Loads any number of sources within one deadline, and shares connections and credentials.
pub struct Loader {
    pub progress: Progress,
    settings: Settings,
    cluster: Connection,
    deadline: Deadline,
    client: OnceCell<Client>,
    catalogs: OnceCell<Result<Arc<[Catalog]>>>,
}

impl Loader {
    /// Does no I/O: a directory needs neither certificates nor credentials nor a cluster.
    pub fn new(options: PullOptions, cluster: Connection, deadline: Deadline) -> Result<Self> {
        let (settings, client) = (Settings::new(options)?, OnceCell::new());
        let catalogs = OnceCell::new();
        Ok(Self { progress: |_, _| Box::new(drop), settings, cluster, deadline, client, catalogs })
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
        let catalog = match &source.address {
            Address::Directory(path) => {
                let path = path.clone();
                spawn_blocking(move || catalog::read_directory(&path)).await?
            }
            Address::Image { reference, .. } => {
                self.client().await?.pull(reference, &reader(reference.name())).await
            }
            Address::Archive(archive) => {
                let bare = format!("{}{}:", archive.format.prefix(), archive.path.display());
                archive.read(catalog::LIMITS.image_bytes, &reader(bare)).await
            }
            Address::ConfigMap(_) | Address::Package(_) => {
                Err(ErrorKind::Usage.because("a catalog is a directory, an image or an archive"))
            }
        };
        catalog
            .map_err(|error| error.context(printable(&format!("cannot read the catalog {source}"))))
    }

    /// The larger futures are boxed, so that thousands of directories do not carry room for them.
    async fn files(&self, source: &Source) -> Result<Files> {
        let reader = &BundleReader(self.progress);
        match &source.address {
            Address::Directory(path) => {
                let path = path.clone();
                spawn_blocking(move || directory::read(&path, None)).await?
            }
            Address::Image { typed, reference } => {
                let pull = async { self.client().await?.pull(reference, reader).await };
                let may_be_a_package =
                    is_dns_label(typed) && !self.settings.options.catalogs.is_empty();
                let mut files =
                    pull.boxed().await.map_err(|error| match cannot("pull", source, error) {
                        error if may_be_a_package => {
                            error.help(format!("for the catalog's package, write package:{typed}"))
                        }
                        error => error,
                    })?;
                files.origin.image = Some(typed.clone());
                Ok(files)
            }
            Address::Archive(archive) => {
                let read = archive.read(LIMITS.image_bytes, reader).boxed();
                read.await.map_err(|error| cannot("read", source, error))
            }
            Address::ConfigMap(name) => self.stored(name).boxed().await,
            Address::Package(_) => self.chosen(source).await,
        }
    }

    fn chosen<'a>(&'a self, package: &'a Source) -> BoxFuture<'a, Result<Files>> {
        Box::pin(async { self.load(&self.pin(package).await?).await })
    }

    /// The digest that an image's tag points at now, without pulling the image.
    pub async fn resolve(&self, image: &Reference) -> Result<String> {
        Ok(self.client().await?.resolve(image).await?.to_string())
    }

    async fn client(&self) -> Result<&Client> {
        let load = || async {
            let wanted = &self.settings.secrets;
            let names = wanted.iter().map(|secret| secret.name.clone()).collect();
            let entries = read_secrets(self.cluster.clone(), wanted.clone()).boxed().shared();
            let sets = mirror_sets(&self.settings.options, &self.cluster).await?;
            Client::new(&self.settings, Secrets { names, entries }, &sets, self.deadline)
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

/// Tells what was chosen, and gives the image of each choice.
pub(super) fn sources_of(resolution: Resolution) -> Result<Vec<Source>> {
    resolution.tell().into_iter().map(source_of).collect()
}

fn source_of(choice: Choice) -> Result<Source> {
    let Choice { catalog, package, channel, version, related_images, requires, .. } = choice;
    let requires = Some(requires);
    let listing = Listing { catalog, package, channel, version, related_images, requires };
    let request = format!("{}{}", Request::PREFIX, listing.request());
    let chose = format!("chose {request} from {}: {}", listing.catalog, choice.reason);
    tracing::info!("{}", printable(&chose));
    let (name, image) = (printable(&choice.name), &choice.image);
    if image.is_empty() {
        let what = format!("{name} has no image: its manifests are in the catalog itself");
        return Err(ErrorKind::Unavailable
            .because(what)
            .help("only OLM can install such a bundle"));
    }
    // A catalog's word must never name a file of this machine.
    let mut source = Source::image(image).map_err(|_| {
        let what = format!("the image of {name} is no reference: {}", printable(image));
        ErrorKind::Invalid.because(what)
    })?;
    source.listing = Some(listing.into());
    Ok(source)
}

fn cannot(verb: &str, source: &Source, mut error: Error) -> Error {
    if error.kind == ErrorKind::TooLarge {
        let help =
            "check that this is a bundle image; one built FROM scratch is far inside every limit";
        error.help.get_or_insert_with(|| help.into());
    }
    error.context(format!("cannot {verb} {source}"))
}

/// As for the kubelet, a Secret that is missing or unreadable does not keep the rest from being tried.
async fn read_secrets(cluster: Connection, names: Vec<NamespacedName>) -> Result<Vec<AuthEntry>> {
    let cluster = &cluster;
    let read = |name: NamespacedName| async move {
        match read_secret(cluster, &name).await {
            Err(error) if error.kind == ErrorKind::Refused => {
                error.warn();
                Ok(vec![AuthEntry::unreadable(format!("the Secret {}", name.name), error)])
            }
            entries => entries,
        }
    };
    Ok(try_join_all(names.into_iter().map(read)).await?.concat())
}

async fn read_secret(cluster: &Connection, name: &NamespacedName) -> Result<Vec<AuthEntry>> {
    let secret = PullSecret::read(cluster.open().await?, name).await?;
    let origin = format!("the Secret {}/{}", secret.namespace, secret.name);
    if secret.found.is_none() {
        tracing::warn!("{origin} does not exist");
        return Ok(vec![AuthEntry::unusable(origin, "it does not exist")]);
    }
    credentials::parse(&secret.auth_file(credentials::without_helpers)?, &origin)
}
