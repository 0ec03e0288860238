//! A directory as a [`Tree`]. A link that leads out of the directory counts as broken.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind::NotFound, ErrorKind::PermissionDenied};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::tree::{Child, NonFileKind, Tree, TreeNode, UnreadFile, name_from};
use crate::error::{Error, ErrorKind, Result};
use crate::reason::Reason;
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
                .reason(Reason::SourceNotFound)
                .help("check the path, or write docker://REFERENCE if it names an image")),
            Err(error) => Err(unreadable(path, &error)),
        }
    }

    /// Resolves the links in `path`. Returns `None` if it leads nowhere, or out of the directory.
    fn resolve(&self, path: &Path) -> Result<Option<Resolved>> {
        match Resolved::of(path) {
            Ok(resolved) if resolved.path.starts_with(&self.root) => Ok(Some(resolved)),
            Err(error) if error.kind() == PermissionDenied => Err(unreadable(path, &error)),
            _ => Ok(None),
        }
    }
}

/// A path with no links in it.
struct Resolved {
    path: PathBuf,
    metadata: Metadata,
}

impl Resolved {
    fn of(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        Ok(Self { metadata: path.metadata()?, path })
    }
}

impl Tree for Directory {
    type Handle = PathBuf;

    fn find(&mut self, path: &str) -> Result<TreeNode<PathBuf>> {
        self.resolve(&self.root.join(path)).map(tree_node)
    }

    fn list(&mut self, folder: &str) -> Result<Vec<Child<PathBuf>>> {
        let folder = match self.resolve(&self.root.join(folder))? {
            Some(Resolved { path, metadata }) if metadata.is_dir() => path,
            _ => return Ok(Vec::new()),
        };

        let failed = |error| unreadable(&folder, &error);
        let mut children = Vec::new();
        for entry in fs::read_dir(&folder).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let path = entry.path();
            let metadata = entry.metadata().map_err(failed)?;
            let is_link = metadata.is_symlink();
            let target =
                if is_link { self.resolve(&path)? } else { Some(Resolved { path, metadata }) };
            let name = name_from(entry.file_name().as_bytes());
            children.push(Child { name, is_link, node: tree_node(target) });
        }
        children.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(children)
    }
}

fn tree_node(resolved: Option<Resolved>) -> TreeNode<PathBuf> {
    let Some(Resolved { path, metadata }) = resolved else {
        return TreeNode::Other(NonFileKind::BrokenLink);
    };
    if metadata.is_file() {
        TreeNode::File(UnreadFile { handle: path, size: metadata.len(), readable_by_all: true })
    } else if metadata.is_dir() {
        TreeNode::Other(NonFileKind::Folder)
    } else {
        TreeNode::Other(NonFileKind::Special)
    }
}

pub fn unreadable(path: &Path, error: &io::Error) -> Error {
    let path = path.to_string_lossy();
    let reason =
        if error.kind() == NotFound { Reason::SourceNotFound } else { Reason::SourceUnavailable };
    ErrorKind::Unavailable
        .because(format!("cannot read {}: {error}", printable(&path)))
        .reason(reason)
}
