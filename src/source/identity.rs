//! Tells sources apart however they are spelt, and derives names from them.

use std::collections::HashSet;
use std::path::Path;

use super::address::{Address, Source};
use crate::machine::absolute;
use crate::names;
use crate::oci::archive::Archive;
use crate::oci::reference::Reference;

impl Source {
    pub(crate) fn as_directory(&self) -> Option<&Path> {
        if let Address::Directory(path) = &self.address { Some(path) } else { None }
    }

    /// `None` unless the source is an image in a registry.
    pub(crate) fn reference(&self) -> Option<&Reference> {
        if let Address::Image { reference, .. } = &self.address { Some(reference) } else { None }
    }

    pub(crate) fn digest(&self) -> Option<&str> {
        Some(self.reference()?.digest.as_ref()?.as_str())
    }

    /// A text that is the same for every spelling of this source. Names are derived from it.
    pub(crate) fn identity(&self) -> String {
        match &self.address {
            Address::Directory(path) => format!("dir:{}", absolute(path).display()),
            Address::Image { reference, .. } => reference.to_string(),
            Address::Archive(archive) => {
                Archive { path: absolute(&archive.path), ..archive.clone() }.to_string()
            }
            Address::ConfigMap(_) | Address::Package(_) => self.to_string(),
        }
    }

    /// Leaves out each source that is another spelling of an earlier one.
    pub(crate) fn distinct(mut sources: Vec<Self>) -> Vec<Self> {
        let mut seen = HashSet::new();
        sources.retain(|source| seen.insert(source.identity()));
        sources
    }

    /// The default name of the bundle's ConfigMap. It is legal however long the plan's name and the
    /// source are.
    pub(crate) fn configmap_name(&self, plan: Option<&str>) -> String {
        let word = self.short_name();
        let identity = self.identity();
        let Some(plan) = plan else { return names::generated(&word, &identity) };
        names::generated(&format!("{plan}-{word}"), &format!("{plan}\n{identity}"))
    }

    /// A word that people know the source by: the last component of its repository or path.
    fn short_name(&self) -> String {
        let last = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
        match &self.address {
            Address::Directory(path) => last(&absolute(path)),
            Address::Archive(archive) => last(&absolute(&archive.path)),
            Address::Image { reference, .. } => last(reference.repository.as_ref()),
            Address::ConfigMap(configmap) => configmap.name.clone(),
            Address::Package(request) => request.package.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Source {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_share_an_identity() {
        assert_eq!(parse("etcd").identity(), parse("docker.io/library/etcd:latest").identity());
        assert_eq!(parse("docker://src/b").identity(), "docker.io/src/b:latest");
        assert_eq!(parse("src").identity(), parse("./tests/../src/").identity());
        assert_eq!(parse("./src/.").short_name(), "src");
        assert_eq!(parse("a.example/team/etcd:1").short_name(), "etcd");
    }
}
