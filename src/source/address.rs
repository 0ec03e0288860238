//! What a user types to name a source.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use super::digest::Digest;
use super::reference::Reference;
use crate::error::{Error, ErrorKind, Result};
use crate::names::NamespacedName;
use crate::text::printable;

/// Where a bundle comes from. It displays as the user would type it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Directory(PathBuf),
    Image { typed: String, reference: Reference },
    Archive(Archive),
    ConfigMap { namespace: Option<String>, name: String },
}

/// An image on disk, as skopeo spells it: `FORMAT:PATH[:IMAGE]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Archive {
    pub format: Format,
    pub path: PathBuf,
    /// Which of several images: a name, or `@` and a position.
    pub image: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    OciLayout,
    OciArchive,
    DockerArchive,
}

impl Format {
    const ALL: [Self; 3] = [Self::OciLayout, Self::OciArchive, Self::DockerArchive];

    fn prefix(self) -> &'static str {
        match self {
            Self::OciLayout => "oci:",
            Self::OciArchive => "oci-archive:",
            Self::DockerArchive => "docker-archive:",
        }
    }
}

impl Source {
    pub fn parse(text: &str) -> Result<Self> {
        let path = |path: &str| match path {
            "" => Err(not_a("source", text, "the path is empty")),
            path => Ok(PathBuf::from(path)),
        };
        for format in Format::ALL {
            if let Some(rest) = text.strip_prefix(format.prefix()) {
                let (file, image) = rest.split_once(':').unwrap_or((rest, ""));
                let image = (!image.is_empty()).then(|| image.to_owned());
                return Ok(Self::Archive(Archive { format, path: path(file)?, image }));
            }
        }
        if let Some(rest) = text.strip_prefix("configmap:") {
            let NamespacedName { namespace, name } = rest.parse()?;
            Ok(Self::ConfigMap { namespace, name })
        } else if let Some(rest) = text.strip_prefix("dir:") {
            path(rest).map(Self::Directory)
        } else if let Some(rest) = text.strip_prefix("docker://") {
            Self::image(rest)
        } else if looks_like_a_path(text) {
            path(text).map(Self::Directory)
        } else {
            Self::image(text)
        }
    }

    fn image(text: &str) -> Result<Self> {
        if text.contains("://") {
            return Err(ErrorKind::Usage
                .because("an image reference has no scheme such as https://")
                .help("write HOST/REPOSITORY:TAG, and pass --plain-http HOST if it has no TLS"));
        }
        // No digest has these, so a host follows the `@`. The password before it is not repeated.
        if text.rsplit_once('@').is_some_and(|(_, rest)| rest.contains(['/', '.'])) {
            return Err(ErrorKind::Usage
                .because("an image reference holds no login, and only a digest follows its @")
                .help("give a login with --auth-file or --pull-secret"));
        }
        let reference = Reference::parse(text).map_err(|why| {
            not_a("directory or an image reference", text, why)
                .help("write a directory as ./PATH, and an image as HOST/REPOSITORY:TAG")
        })?;
        Ok(Self::Image { typed: text.to_owned(), reference })
    }

    /// Whether it lies in a registry, where a pod can reach it too.
    pub fn is_image(&self) -> bool {
        matches!(self, Self::Image { .. })
    }

    /// The digest in an image's reference, if it has one.
    pub fn digest(&self) -> Option<&str> {
        let Self::Image { reference, .. } = self else { return None };
        reference.digest.as_ref().map(Digest::as_str)
    }

    /// The same for every spelling of this source, to derive names from.
    pub fn identity(&self) -> String {
        match self {
            Self::Directory(path) => format!("dir:{}", absolute(path).display()),
            Self::Image { reference, .. } => reference.to_string(),
            Self::Archive(archive) => {
                Archive { path: absolute(&archive.path), ..archive.clone() }.to_string()
            }
            Self::ConfigMap { .. } => self.to_string(),
        }
    }

    /// A word that people know the source by: the last component of its repository or path.
    pub fn short_name(&self) -> String {
        let last = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
        match self {
            Self::Directory(path) | Self::Archive(Archive { path, .. }) => last(&absolute(path)),
            Self::Image { reference, .. } => last(reference.repository.as_ref()),
            Self::ConfigMap { name, .. } => name.clone(),
        }
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(path) => path.display().fmt(f),
            Self::Image { typed, .. } => typed.fmt(f),
            Self::Archive(archive) => archive.fmt(f),
            Self::ConfigMap { namespace: None, name } => write!(f, "configmap:{name}"),
            Self::ConfigMap { namespace: Some(namespace), name } => {
                write!(f, "configmap:{namespace}/{name}")
            }
        }
    }
}

impl Display for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.format.prefix(), self.path.display())?;
        self.image.iter().try_for_each(|image| write!(f, ":{image}"))
    }
}

/// A mistyped path must not become a question to Docker Hub. Nor must the name of a file.
fn looks_like_a_path(text: &str) -> bool {
    let first = text.split('/').next().unwrap_or_default();
    text.is_empty()
        || text.starts_with(['.', '/'])
        || text.ends_with('/')
        || Path::new(first).is_dir()
        || Path::new(text).is_file()
}

fn absolute(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.to_owned())
}

fn not_a(what: &str, text: &str, why: &str) -> Error {
    ErrorKind::Usage.because(format!("\"{}\" is not a {what}: {why}", printable(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Source {
        Source::parse(text).unwrap()
    }

    #[test]
    fn what_looks_like_a_path_is_never_an_image() {
        for text in ["./absent", "../absent", "/absent", "src/absent", "absent/", "Cargo.toml"] {
            assert_eq!(parse(text), Source::Directory(text.into()));
        }
        assert!(parse("absent/bundle").is_image());
    }

    #[test]
    fn a_prefix_settles_any_doubt() {
        assert_eq!(parse("dir:a.example/b:1"), Source::Directory("a.example/b:1".into()));
        assert_eq!(parse("docker://src/b").identity(), "docker.io/src/b:latest");
    }

    #[test]
    fn a_source_displays_as_it_was_typed() {
        for text in ["etcd", "oci:a", "oci-archive:a:v1", "docker-archive:a:b:1", "configmap:a/b"] {
            assert_eq!(parse(text).to_string(), text);
        }
    }

    #[test]
    fn spellings_share_an_identity() {
        assert_eq!(parse("etcd").identity(), parse("docker.io/library/etcd:latest").identity());
        assert_eq!(parse("src").identity(), parse("./tests/../src/").identity());
        assert_eq!(parse("./src/.").short_name(), "src");
        assert_eq!(parse("a.example/team/etcd:1").short_name(), "etcd");
    }

    #[test]
    fn slips_are_wrong_usage() {
        for text in ["", "dir:", "oci:", "https://a.example/b", "configmap:a/b/c", "configmap:.."] {
            assert_eq!(Source::parse(text).unwrap_err().kind, ErrorKind::Usage, "{text}");
        }
    }
}
