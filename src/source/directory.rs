//! A bundle in a directory. No link leads out of it.

use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::select::{Child, Node, Selector, Tree, Unread, layout, name_from};
use crate::bundle::{Files, Layout, StrayKind};
use crate::error::{Error, ErrorKind, Result};
use crate::text::printable;

/// Reads the folders that the annotations name, or those of a `fixed` layout. It blocks.
pub fn read(path: &Path, fixed: Option<&Layout>) -> Result<Files> {
    let mut selector = Selector::new(Directory::open(path)?);
    let annotations = match selector.annotations(fixed.is_none().then_some(""))? {
        Some(pick) => Some(content(&pick.file).map(|content| pick.with(content))?),
        None => None,
    };
    let layout = fixed.cloned().unwrap_or_else(|| layout(annotations.as_ref()));
    selector.folders(&layout)?.read(annotations, content)
}

/// Reads no more than the size that the limits admitted.
fn content(file: &Unread<PathBuf>) -> Result<Bytes> {
    let mut content = Vec::with_capacity(file.size as usize);
    fs::File::open(&file.handle)
        .and_then(|opened| opened.take(file.size + 1).read_to_end(&mut content))
        .map_err(|error| unreadable(&file.handle, &error))?;
    if content.len() as u64 != file.size {
        let path = file.handle.to_string_lossy();
        return Err(ErrorKind::Temporary
            .because(format!("{} changed while it was being read", printable(&path))));
    }
    Ok(content.into())
}

#[derive(Clone)]
pub struct Directory {
    root: PathBuf,
}

impl Directory {
    pub fn open(path: &Path) -> Result<Self> {
        let shown = || printable(&path.to_string_lossy()).into_owned();
        match path.canonicalize() {
            Ok(root) if root.is_dir() => Ok(Self { root }),
            Ok(_) => Err(ErrorKind::Unavailable
                .because(format!("{} is not a directory", shown()))
                .help("name a bundle's folder, or write oci-archive:FILE or docker-archive:FILE")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(ErrorKind::Unavailable
                .because(format!("no such directory: {}", shown()))
                .help("check the path, or write docker://REFERENCE if it names an image")),
            Err(error) => Err(unreadable(path, &error)),
        }
    }

    fn follow(&self, path: &Path) -> Result<Option<(PathBuf, Metadata)>> {
        match path.canonicalize().and_then(|real| real.metadata().map(|about| (real, about))) {
            Ok((real, about)) => Ok(real.starts_with(&self.root).then_some((real, about))),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Err(unreadable(path, &error))
            }
            Err(_) => Ok(None),
        }
    }
}

impl Tree for Directory {
    type Handle = PathBuf;

    fn find(&mut self, path: &str) -> Result<Node<PathBuf>> {
        self.follow(&self.root.join(path)).map(node)
    }

    fn list(&mut self, folder: &str) -> Result<Vec<Child<PathBuf>>> {
        let found = self.follow(&self.root.join(folder))?;
        let Some((folder, _)) = found.filter(|(_, about)| about.is_dir()) else {
            return Ok(Vec::new());
        };
        let failed = |error| unreadable(&folder, &error);
        let mut children = Vec::new();
        for entry in fs::read_dir(&folder).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let about = entry.metadata().map_err(failed)?;
            let is_link = about.is_symlink();
            let found =
                if is_link { self.follow(&entry.path())? } else { Some((entry.path(), about)) };
            let name = name_from(entry.file_name().as_bytes());
            children.push(Child { name, is_link, node: node(found) });
        }
        children.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(children)
    }
}

fn node(found: Option<(PathBuf, Metadata)>) -> Node<PathBuf> {
    match found {
        Some((handle, about)) if about.is_file() => {
            Node::File(Unread { handle, size: about.len(), readable_by_all: true })
        }
        Some((_, about)) if about.is_dir() => Node::Other(StrayKind::Folder),
        Some(_) => Node::Other(StrayKind::Special),
        None => Node::Other(StrayKind::BrokenLink),
    }
}

pub fn unreadable(path: &Path, error: &io::Error) -> Error {
    let path = path.to_string_lossy();
    ErrorKind::Unavailable.because(format!("cannot read {}: {error}", printable(&path)))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;
    use std::os::unix::net::UnixListener;

    use super::*;

    fn bundle() -> (tempfile::TempDir, PathBuf) {
        let outside = tempfile::tempdir().unwrap();
        let root = outside.path().join("bundle");
        fs::create_dir_all(root.join("manifests")).unwrap();
        fs::write(outside.path().join("secret"), "outside").unwrap();
        fs::write(root.join("shared"), "inside").unwrap();
        (outside, root)
    }

    #[test]
    fn links_are_followed_within_the_directory_and_never_out_of_it() {
        let (outside, root) = bundle();
        let link =
            |name, target: &Path| symlink(target, root.join("manifests").join(name)).unwrap();
        link("a", "../shared".as_ref());
        link("b", "../../secret".as_ref());
        link("c", &outside.path().join("secret"));
        link("d", "d".as_ref());
        UnixListener::bind(root.join("manifests/e")).unwrap();
        symlink("..", root.join("metadata")).unwrap();

        let files = read(&root, None).unwrap();
        assert_eq!(files.manifests, [crate::bundle::File::new("manifests/a", "inside")]);
        assert_eq!(files.metadata, []);
        let kinds: Vec<_> = files.strays.iter().map(|stray| stray.kind).collect();
        assert_eq!(kinds, [&[StrayKind::BrokenLink; 3][..], &[StrayKind::Special]].concat());
    }

    #[test]
    fn annotations_elsewhere_are_sought_unless_the_layout_is_fixed() {
        let (_outside, root) = bundle();
        fs::write(root.join("annotations.yaml"), "").unwrap();
        assert_eq!(read(&root, None).unwrap().annotations.unwrap().path, "annotations.yaml");
        assert_eq!(read(&root, Some(&Layout::default())).unwrap().annotations, None);
    }

    #[test]
    fn a_huge_file_is_refused_by_its_size() {
        let (_outside, root) = bundle();
        fs::File::create(root.join("manifests/a")).unwrap().set_len(1 << 36).unwrap();
        assert_eq!(read(&root, None).unwrap_err().kind, ErrorKind::TooLarge);
    }

    #[test]
    fn what_is_not_a_directory_is_named() {
        let (_outside, root) = bundle();
        let message = |name| read(&root.join(name), None).unwrap_err().message;
        assert!(message("absent").starts_with("no such directory"));
        assert!(message("shared").ends_with("is not a directory"));
    }
}
