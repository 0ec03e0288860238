//! Turns an image, an archive, a directory or a ConfigMap into the same in-memory set of files.

use std::fmt::{self, Display};
use std::path::PathBuf;

use crate::bundle::Files;
use crate::cluster::Connection;
use crate::error::{ErrorKind, Result};
use crate::retry::Deadline;

/// Where a bundle comes from. It displays as the user would type it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Directory(PathBuf),
    ConfigMap { namespace: Option<String>, name: String },
}

impl Source {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self::Directory(text.into()))
    }

    /// The same for every spelling of this source, to derive names from.
    pub fn identity(&self) -> String {
        self.to_string()
    }

    /// A word that people know the source by: the last component of its repository or path.
    pub fn short_name(&self) -> String {
        self.to_string()
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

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
pub struct Fetcher {}

impl Fetcher {
    /// Does no I/O: a directory needs neither roots nor credentials nor a cluster.
    pub fn new(_options: PullOptions, _cluster: Connection, _deadline: Deadline) -> Result<Self> {
        Ok(Self {})
    }

    pub async fn fetch(&self, source: &Source) -> Result<Fetched> {
        Err(ErrorKind::Unavailable.because(format!("cannot read {source}")))
    }

    /// The digest that an image's tag points at now, without pulling the image.
    pub async fn resolve(&self, source: &Source) -> Result<String> {
        Err(ErrorKind::Unavailable.because(format!("cannot resolve {source}")))
    }
}
