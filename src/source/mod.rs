//! Turns an image, an archive, a directory or a ConfigMap into the same in-memory set of files.

mod address;
mod archive;
mod configmap;
mod digest;
mod directory;
#[cfg(fuzzing)]
pub mod fuzz;
mod image;
mod logins;
mod mirrors;
mod reference;
mod registry;
mod select;

use std::path::PathBuf;

use futures_util::FutureExt;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

pub use self::address::Source;
use self::digest::Digest;
pub use self::directory::read as read_directory;
pub use self::logins::file::{auth_file_logins, secret_logins};
use self::reference::Reference;
pub use self::registry::ca_certificates;
use self::registry::{Registries, Settings, Want};
use crate::bundle::Files;
use crate::cluster::Connection;
use crate::error::{Error, ErrorKind, Result};
use crate::retry::Deadline;

/// A bundle's files, and where they came from.
#[derive(Clone, Debug, Default)]
pub struct Fetched {
    pub files: Files,
    /// The image reference as it was typed, whichever mirror served it.
    pub image: Option<String>,
    /// The digest that the reference resolved to.
    pub digest: Option<String>,
}

/// How to reach registries, and how to log in to them.
#[derive(Clone, Debug, Default)]
pub struct PullOptions {
    pub plain_http: Vec<String>,
    pub insecure_hosts: Vec<String>,
    pub ca_files: Vec<PathBuf>,
    pub auth_files: Vec<PathBuf>,
    pub pull_secrets: Vec<String>,
    pub mirrors: Vec<String>,
    pub registries_conf: Option<PathBuf>,
}

/// Fetches any number of sources, sharing connections and logins between them.
pub struct Fetcher {
    settings: Settings,
    cluster: Connection,
    deadline: Deadline,
    registries: OnceCell<Registries>,
}

impl Fetcher {
    /// Does no I/O: a directory needs neither roots nor credentials nor a cluster.
    pub fn new(options: PullOptions, cluster: Connection, deadline: Deadline) -> Result<Self> {
        Ok(Self {
            settings: Settings::new(options)?,
            cluster,
            deadline,
            registries: OnceCell::new(),
        })
    }

    /// The larger futures are boxed, so that thousands of directories do not carry room for them.
    pub async fn fetch(&self, source: &Source) -> Result<Fetched> {
        let cannot = |verb| move |error: Error| error.context(format!("cannot {verb} {source}"));
        match source {
            Source::Directory(path) => {
                let path = path.clone();
                let files = spawn_blocking(move || read_directory(&path, None)).await??;
                Ok(Fetched { files, ..Fetched::default() })
            }
            Source::Image { typed, reference } => {
                let pulled = self.pull(reference, Want::Files).boxed().await;
                let (digest, files) = pulled.map_err(cannot("pull"))?;
                Ok(Fetched { files, image: Some(typed.clone()), digest: Some(digest.to_string()) })
            }
            Source::Archive(archive) => {
                archive::fetch(archive).boxed().await.map_err(cannot("read"))
            }
            Source::ConfigMap { namespace, name } => {
                let read = async {
                    configmap::fetch(self.cluster.open().await?, namespace.as_deref(), name).await
                };
                read.boxed().await
            }
        }
    }

    /// The digest that an image's tag points at now, without pulling the image.
    pub async fn resolve(&self, source: &Source) -> Result<String> {
        let Source::Image { reference, .. } = source else {
            return Err(ErrorKind::Usage.because(format!("{source} is not in a registry")));
        };
        let resolved = self.pull(reference, Want::Digest).boxed().await;
        let (digest, _) = resolved.map_err(|it| it.context(format!("cannot resolve {source}")))?;
        Ok(digest.to_string())
    }

    async fn pull(&self, reference: &Reference, want: Want) -> Result<(Digest, Files)> {
        let load =
            || async { Registries::load(&self.settings, self.cluster.clone(), self.deadline) };
        self.registries.get_or_try_init(load).await?.pull(reference, want).await
    }
}
