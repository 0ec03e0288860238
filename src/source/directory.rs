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
