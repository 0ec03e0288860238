//! Gets the files of any source.

use futures_util::FutureExt;
use futures_util::future::try_join_all;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use super::address::{Address, Source};
use super::directory;
use super::image::{BundleReader, LIMITS};
use super::mirror_sets::mirror_sets;
use crate::bundle::Files;
use crate::cluster::{Connection, PullSecret};
use crate::error::{Error, ErrorKind, Result};
use crate::names::NamespacedName;
use crate::oci::credentials::{self, AuthEntry, Secrets};
use crate::oci::image::Progress;
use crate::oci::reference::Reference;
use crate::oci::registry::{Client, PullOptions, Settings};
use crate::retry::Deadline;
use crate::store::StoredBundle;

/// Loads any number of sources within one deadline, and shares connections and credentials.
pub struct Loader {
    pub progress: Progress,
    settings: Settings,
    cluster: Connection,
    deadline: Deadline,
    client: OnceCell<Client>,
}

impl Loader {
    /// Does no I/O: a directory needs neither certificates nor credentials nor a cluster.
    pub fn new(options: PullOptions, cluster: Connection, deadline: Deadline) -> Result<Self> {
        let (settings, client) = (Settings::new(options)?, OnceCell::new());
        Ok(Self { progress: |_, _| Box::new(drop), settings, cluster, deadline, client })
    }

    /// The larger futures are boxed, so that thousands of directories do not carry room for them.
    pub async fn load(&self, source: &Source) -> Result<Files> {
        let reader = &BundleReader(self.progress);
        match &source.0 {
            Address::Directory(path) => {
                let path = path.clone();
                spawn_blocking(move || directory::read(&path, None)).await?
            }
            Address::Image { typed, reference } => {
                let pull = async { self.client().await?.pull(reference, reader).await };
                let mut files = pull.boxed().await.map_err(|it| cannot("pull", source, it))?;
                files.origin.image = Some(typed.clone());
                Ok(files)
            }
            Address::Archive(archive) => {
                let read = archive.read(LIMITS.image_bytes, reader).boxed();
                read.await.map_err(|error| cannot("read", source, error))
            }
            Address::ConfigMap(name) => self.stored(name).boxed().await,
        }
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
