//! Turns an image, an archive, a directory or a ConfigMap into the same in-memory set of files.

mod address;
mod digest;
mod directory;
mod image;
mod reference;
mod registry;
mod secret;
mod select;

use std::path::PathBuf;

use futures_util::FutureExt;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

pub use self::address::{ObjectName, Source};
pub use self::directory::read as read_directory;
use self::registry::Registries;
pub use self::registry::ca_certificates;
pub use self::secret::{auth_file_logins, secret_logins};
use crate::bundle::Files;
use crate::cluster::Connection;
use crate::error::{ErrorKind, Result};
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
    options: PullOptions,
    cluster: Connection,
    deadline: Deadline,
    registries: OnceCell<Registries>,
}

impl Fetcher {
    /// Does no I/O: a directory needs neither roots nor credentials nor a cluster.
    pub fn new(options: PullOptions, cluster: Connection, deadline: Deadline) -> Result<Self> {
        Ok(Self { options, cluster, deadline, registries: OnceCell::new() })
    }

    pub async fn fetch(&self, source: &Source) -> Result<Fetched> {
        match source {
            Source::Directory(path) => {
                let path = path.clone();
                let files = spawn_blocking(move || read_directory(&path, None)).await??;
                Ok(Fetched { files, ..Fetched::default() })
            }
            Source::Image { typed, reference } => {
                // Boxed, so that thousands of directories do not each carry room for a pull.
                let pulled = self.registries().await?.pull(reference).boxed().await;
                let (digest, files) =
                    pulled.map_err(|error| error.context(format!("cannot pull {source}")))?;
                Ok(Fetched { files, image: Some(typed.clone()), digest: Some(digest.to_string()) })
            }
            _ => Err(ErrorKind::Unavailable.because(format!("cannot read {source}"))),
        }
    }

    /// The digest that an image's tag points at now, without pulling the image.
    pub async fn resolve(&self, source: &Source) -> Result<String> {
        let Source::Image { reference, .. } = source else {
            return Err(ErrorKind::Usage.because(format!("{source} is not in a registry")));
        };
        let resolved = self.registries().await?.resolve(reference).boxed().await;
        let digest = resolved.map_err(|error| error.context(format!("cannot resolve {source}")))?;
        Ok(digest.to_string())
    }

    async fn registries(&self) -> Result<&Registries> {
        let set_up =
            || async { Registries::new(&self.options, self.cluster.clone(), self.deadline) };
        self.registries.get_or_try_init(set_up).await
    }
}
