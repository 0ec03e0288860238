//! A directory as a [`Tree`]. No link leads out of it.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind::NotFound, ErrorKind::PermissionDenied};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::tree::{Child, NonFileKind, Tree, TreeNode, UnreadFile, name_from};
use crate::error::{Error, ErrorKind, Result};
use crate::text::printable;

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
                .help("name a folder, or write oci-archive:FILE or docker-archive:FILE")),
            Err(error) if error.kind() == NotFound => Err(ErrorKind::Unavailable
                .because(format!("no such directory: {}", shown()))
                .help("check the path, or write docker://REFERENCE if it names an image")),
            Err(error) => Err(unreadable(path, &error)),
        }
    }

    fn follow(&self, path: &Path) -> Result<Option<(PathBuf, Metadata)>> {
        match path.canonicalize().and_then(|real| real.metadata().map(|about| (real, about))) {
            Ok((real, about)) => Ok(real.starts_with(&self.root).then_some((real, about))),
            Err(error) if error.kind() == PermissionDenied => Err(unreadable(path, &error)),
            Err(_) => Ok(None),
        }
    }
}

impl Tree for Directory {
    type Handle = PathBuf;

    fn find(&mut self, path: &str) -> Result<TreeNode<PathBuf>> {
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
            let (path, about) = (entry.path(), entry.metadata().map_err(failed)?);
            let is_link = about.is_symlink();
            let found = if is_link { self.follow(&path)? } else { Some((path, about)) };
            let name = name_from(entry.file_name().as_bytes());
            children.push(Child { name, is_link, node: node(found) });
        }
        children.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(children)
    }
}

fn node(found: Option<(PathBuf, Metadata)>) -> TreeNode<PathBuf> {
    match found {
        Some((handle, about)) if about.is_file() => {
            TreeNode::File(UnreadFile { handle, size: about.len(), readable_by_all: true })
        }
        Some((_, about)) if about.is_dir() => TreeNode::Other(NonFileKind::Folder),
        Some(_) => TreeNode::Other(NonFileKind::Special),
        None => TreeNode::Other(NonFileKind::BrokenLink),
    }
}

pub fn unreadable(path: &Path, error: &io::Error) -> Error {
    let path = path.to_string_lossy();
    ErrorKind::Unavailable.because(format!("cannot read {}: {error}", printable(&path)))
}
