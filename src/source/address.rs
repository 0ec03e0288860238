//! Parses and displays the text that names a source.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::bundle::Listing;
use crate::catalog::Request;
use crate::error::{Error, ErrorKind, Result};
use crate::machine::refuse_content;
use crate::names::NamespacedName;
use crate::oci::archive::{Archive, ArchiveFormat};
use crate::oci::reference::Reference;
use crate::text::printable;

/// Where a bundle comes from. It parses and displays as the command line has it.
///
/// | Text | Meaning |
/// |---|---|
/// | `./PATH`, `dir:PATH` | A directory |
/// | `HOST/REPOSITORY:TAG`, `docker://REFERENCE` | An image in a registry |
/// | `oci:DIR`, `oci-archive:FILE`, `docker-archive:FILE` | An image on disk |
/// | `configmap:[NAMESPACE/]NAME` | A bundle that is already stored |
/// | `package:NAME[/CHANNEL][@VERSION]` | A bundle that one of the options' catalogs lists |
///
/// Text with no prefix is a directory if it looks like a path. For a reference that somebody else
/// chose, use [`Source::image`], which never reads this machine's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub(super) address: Address,
    /// What the catalog says about the bundle, if it was chosen from one.
    pub(crate) listing: Option<Box<Listing>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Directory(PathBuf),
    Image { typed: String, reference: Reference },
    Archive(Archive),
    ConfigMap(NamespacedName),
    Package(Request),
}

impl FromStr for Source {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        refuse_content("the source", text)?;
        for format in ArchiveFormat::ALL {
            if let Some(rest) = text.strip_prefix(format.prefix()) {
                let (path, image) = rest.split_once(':').unwrap_or((rest, ""));
                let path = non_empty_path(path, text)?;
                let image = if image.is_empty() { None } else { Some(image.to_owned()) };
                return Ok(Self::at(Address::Archive(Archive { format, path, image })));
            }
        }

        if let Some(rest) = text.strip_prefix("configmap:") {
            Ok(Self::at(Address::ConfigMap(rest.parse()?)))
        } else if text.strip_prefix(Request::PREFIX).is_some_and(|rest| !starts_with_a_port(rest)) {
            Self::package(text)
        } else if let Some(rest) = text.strip_prefix("dir:") {
            Ok(Self::directory(non_empty_path(rest, text)?))
        } else if let Some(rest) = text.strip_prefix("docker://") {
            Self::image(rest)
        } else if looks_like_a_path(text) {
            Ok(Self::directory(non_empty_path(text, text)?))
        } else {
            Self::image(text)
        }
    }
}

impl Source {
    fn at(address: Address) -> Self {
        Self { address, listing: None }
    }

    /// The directory that holds `manifests/` and `metadata/`.
    pub fn directory(path: impl Into<PathBuf>) -> Self {
        Self::at(Address::Directory(path.into()))
    }

    /// An image in a registry, by Docker's naming rules.
    pub fn image(text: &str) -> Result<Self> {
        if text.contains("://") {
            return Err(ErrorKind::Usage
                .because("an image reference has no scheme such as https://")
                .help("write HOST/REPOSITORY:TAG, and pass --plain-http HOST if it has no TLS"));
        }
        // No digest has a slash or a dot, so this is a host after a password, which we must not
        // quote.
        if text.rsplit_once('@').is_some_and(|(_, rest)| rest.contains(['/', '.'])) {
            return Err(ErrorKind::Usage
                .because("an image reference holds no credentials, and only a digest follows its @")
                .help("give credentials with --auth-file or --pull-secret"));
        }
        let reference = Reference::parse(text).map_err(|why| {
            not_a("directory or an image reference", text, why)
                .help("write a directory as ./PATH, and an image as HOST/REPOSITORY:TAG")
        })?;
        Ok(Self::at(Address::Image { typed: text.to_owned(), reference }))
    }

    /// A package of a catalog. The text may leave out the prefix `package:`.
    pub(crate) fn package(text: &str) -> Result<Self> {
        Ok(Self::at(Address::Package(text.parse()?)))
    }

    /// The name of the ConfigMap, if the source is one in the chosen `namespace`.
    #[cfg(feature = "toolbox")]
    pub(crate) fn configmap_in(&self, namespace: &str) -> Option<&str> {
        let Address::ConfigMap(configmap) = &self.address else { return None };
        let is_there = configmap.namespace.as_deref().is_none_or(|named| named == namespace);
        is_there.then_some(&configmap.name)
    }

    pub(crate) fn request(&self) -> Option<&Request> {
        if let Address::Package(request) = &self.address { Some(request) } else { None }
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.address {
            Address::Directory(path) => path.display().fmt(f),
            Address::Image { typed, .. } => typed.fmt(f),
            Address::Archive(archive) => archive.fmt(f),
            Address::ConfigMap(name) => write!(f, "configmap:{name}"),
            Address::Package(request) => request.fmt(f),
        }
    }
}

/// Tells `package:5000/image`, on a host named `package`, from a package.
fn starts_with_a_port(text: &str) -> bool {
    text.split_once('/').is_some_and(|(first, _)| first.parse::<u16>().is_ok())
}

/// Neither a mistyped path nor the name of a file may be looked up on Docker Hub.
fn looks_like_a_path(text: &str) -> bool {
    let first = text.split('/').next().unwrap_or_default();
    text.is_empty()
        || text.starts_with(['.', '/'])
        || text.ends_with('/')
        || Path::new(first).is_dir()
        || Path::new(text).is_file()
}

/// `source` is the whole text, for the error.
fn non_empty_path(path: &str, source: &str) -> Result<PathBuf> {
    if path.is_empty() {
        return Err(not_a("source", source, "the path is empty"));
    }
    Ok(path.into())
}

fn not_a(what: &str, text: &str, why: &str) -> Error {
    ErrorKind::Usage.because(format!("\"{}\" is not a {what}: {why}", printable(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Source {
        text.parse::<Source>().unwrap()
    }

    fn is_image(text: &str) -> bool {
        matches!(parse(text).address, Address::Image { .. })
    }

    #[test]
    fn what_looks_like_a_path_is_never_an_image() {
        for text in ["./absent", "../absent", "/absent", "src/absent", "absent/", "Cargo.toml"] {
            assert_eq!(parse(text), Source::directory(text));
        }
        assert!(is_image("absent/bundle"));
    }

    #[test]
    fn a_prefix_settles_any_doubt() {
        assert_eq!(parse("dir:a.example/b:1"), Source::directory("a.example/b:1"));
        assert!(is_image("package:5000/b:1"));
        assert!(parse("package:b/1@1.x").request().is_some());
        assert!(is_image("docker://src/b"));
    }

    #[test]
    fn a_source_displays_as_it_was_typed() {
        for text in ["etcd", "oci:a", "oci-archive:a:v1", "docker-archive:a:b:1", "configmap:a/b"] {
            assert_eq!(parse(text).to_string(), text);
        }
    }

    #[test]
    fn mistakes_are_wrong_usage() {
        for text in ["", "dir:", "oci:", "https://a.example/b", "configmap:a/b/c", "configmap:.."] {
            assert_eq!(text.parse::<Source>().unwrap_err().kind, ErrorKind::Usage, "{text}");
        }
    }
}
