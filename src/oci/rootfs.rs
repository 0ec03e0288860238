//! The file system that a container would see: layers applied in order, in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::layer::{Entry, Kind, Layer};
use super::limits::{MAX_FOLDER_NAME_BYTES, MAX_FOLLOWED_BYTES, MAX_LINKS, past};
use super::tree::{Child, Node, NonFileKind, Tree, Unread};
use crate::error::Result;
use crate::text::{count, in_mib, printable};

const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..wh..opq";
const ROOT: Id = 0;
/// What a runtime gives a folder that no entry describes.
const IMPLIED_MODE: u32 = 0o755;
const OTHERS_READ: u32 = 0o004;
const OTHERS_ENTER: u32 = 0o001;

type Id = usize;
/// The inodes from the root down to where a path has led.
type Trail = Vec<Id>;
type Reached = Result<Option<Trail>>;

/// Where a file's bytes lie in the image, and the bytes if they were kept.
#[derive(Clone)]
pub struct Content {
    pub layer: usize,
    pub position: usize,
    pub kept: Option<Bytes>,
}

struct Inode {
    mode: u32,
    body: Body,
}

enum Body {
    File { size: u64, content: Content },
    Folder { names: BTreeMap<Box<str>, Name>, cleared_by: Option<usize> },
    Link(Arc<str>),
    NonFile(NonFileKind),
}

impl Body {
    const EMPTY_FOLDER: Self = Self::Folder { names: BTreeMap::new(), cleared_by: None };
}

#[derive(Clone, Copy)]
struct Name {
    inode: Id,
    /// The latest layer to write at or below it. A whiteout spares what its own layer wrote.
    layer: usize,
}

pub struct Rootfs {
    inodes: Vec<Inode>,
    /// The layer being applied.
    layer: usize,
    followed_bytes: usize,
    max_files: usize,
}

/// One path's resolution.
struct Walk {
    trail: Trail,
    links: usize,
    makes_folders: bool,
}

impl Rootfs {
    pub fn from_layers(layers: Vec<Layer>, max_files: usize) -> Result<Self> {
        let root = Inode { mode: IMPLIED_MODE, body: Body::EMPTY_FOLDER };
        let mut rootfs = Self { inodes: vec![root], layer: 0, followed_bytes: 0, max_files };
        for layer in layers {
            for (position, entry) in layer.entries.into_iter().enumerate() {
                rootfs.apply(position, entry)?;
            }
            rootfs.layer += 1;
        }
        Ok(rootfs)
    }

    fn apply(&mut self, position: usize, Entry { path, mode, kind }: Entry) -> Result<()> {
        if path.is_empty() {
            return Ok(());
        }
        let (parent, name) = split(&path);
        let Some(folder) = self.walk(parent, true)?.and_then(|mut trail| trail.pop()) else {
            let what = format!("the way to {}", printable(&path));
            return Err(past(&what, count(MAX_LINKS, "link")));
        };
        if name == OPAQUE {
            self.clear(folder);
            return Ok(());
        }
        if let Some(hidden) = name.strip_prefix(WHITEOUT) {
            match self.name(folder, hidden) {
                Some(name) if name.layer == self.layer => self.clear(name.inode),
                _ => drop(self.names(folder).and_then(|names| names.remove(hidden))),
            }
            return Ok(());
        }
        let inode = match kind {
            Kind::Folder => self.folder_at(folder, name, Some(mode))?,
            Kind::File { size, content: kept } => {
                let content = Content { layer: self.layer, position, kept };
                self.create(mode, Body::File { size, content })?
            }
            Kind::SymbolicLink(target) => self.create(mode, Body::Link(target))?,
            Kind::Special => self.create(mode, Body::NonFile(NonFileKind::Special))?,
            Kind::HardLink(target) => match self.linkable(&target)? {
                Some(inode) => inode,
                None => self.create(mode, Body::NonFile(NonFileKind::BrokenLink))?,
            },
        };
        self.bind(folder, name, inode);
        Ok(())
    }

    /// Removes all that lower layers left in `folder`, at any depth.
    fn clear(&mut self, folder: Id) {
        let mut pending = vec![folder];
        while let Some(folder) = pending.pop() {
            if let Some(Inode { body: Body::Folder { names, cleared_by }, .. }) =
                self.inodes.get_mut(folder)
                && cleared_by.replace(self.layer) != Some(self.layer)
            {
                names.retain(|_, name| name.layer == self.layer);
                pending.extend(names.values().map(|name| name.inode));
            }
        }
    }

    /// The folder of that name with all that it holds, else a new one.
    fn folder_at(&mut self, parent: Id, name: &str, mode: Option<u32>) -> Result<Id> {
        if let Some(Name { inode: id, .. }) = self.name(parent, name)
            && let Some(inode @ Inode { body: Body::Folder { .. }, .. }) = self.inodes.get_mut(id)
        {
            inode.mode = mode.unwrap_or(inode.mode);
            return Ok(id);
        }
        self.create(mode.unwrap_or(IMPLIED_MODE), Body::EMPTY_FOLDER)
    }

    /// What a hard link to `path` shares. A symbolic link is shared, not followed.
    fn linkable(&mut self, path: &str) -> Result<Option<Id>> {
        let (parent, name) = split(path);
        let folder = self.walk(parent, false)?.and_then(|mut trail| trail.pop());
        let inode = folder.and_then(|folder| self.name(folder, name)).map(|name| name.inode);
        Ok(inode.filter(|inode| !matches!(self.body(*inode), Some(Body::Folder { .. }))))
    }

    fn create(&mut self, mode: u32, body: Body) -> Result<Id> {
        if self.inodes.len() > self.max_files {
            return Err(past("the image", count(self.max_files, "file")));
        }
        self.inodes.push(Inode { mode, body });
        Ok(self.inodes.len() - 1)
    }

    fn bind(&mut self, folder: Id, name: &str, inode: Id) {
        let layer = self.layer;
        if let Some(names) = self.names(folder) {
            names.insert(name.into(), Name { inode, layer });
        }
    }

    fn body(&self, inode: Id) -> Option<&Body> {
        self.inodes.get(inode).map(|inode| &inode.body)
    }

    fn names(&mut self, folder: Id) -> Option<&mut BTreeMap<Box<str>, Name>> {
        match &mut self.inodes.get_mut(folder)?.body {
            Body::Folder { names, .. } => Some(names),
            _ => None,
        }
    }

    fn name(&mut self, folder: Id, name: &str) -> Option<Name> {
        self.names(folder)?.get(name).copied()
    }

    fn walk(&mut self, path: &str, makes_folders: bool) -> Reached {
        self.walk_from(vec![ROOT], path, makes_folders)
    }

    fn walk_from(&mut self, trail: Trail, path: &str, makes_folders: bool) -> Reached {
        self.followed_bytes += trail.len();
        let mut walk = Walk { trail, links: 0, makes_folders };
        Ok(self.descend(&mut walk, path)?.then_some(walk.trail))
    }

    /// Resolves `path` as Linux does in a container, where `/` and `..` stop at the image's root.
    fn descend(&mut self, walk: &mut Walk, path: &str) -> Result<bool> {
        self.followed_bytes += path.len();
        if self.followed_bytes > MAX_FOLLOWED_BYTES {
            let limit = in_mib(MAX_FOLLOWED_BYTES);
            return Err(past("the length of all links followed", limit));
        }
        if path.starts_with('/') {
            walk.trail.truncate(1);
        }
        for component in path.split('/') {
            let here = walk.trail.last().copied().unwrap_or(ROOT);
            if self.names(here).is_none() {
                return Ok(false);
            }
            if matches!(component, "" | "." | "..") {
                if component == ".." && walk.trail.len() > 1 {
                    walk.trail.pop();
                }
                continue;
            }
            let found = self.name(here, component).map(|name| name.inode);
            if let Some(Body::Link(target)) = found.and_then(|inode| self.body(inode)) {
                let target = target.clone();
                walk.links += 1;
                if walk.links > MAX_LINKS || !self.descend(walk, &target)? {
                    return Ok(false);
                }
            } else if walk.makes_folders {
                if component.len() > MAX_FOLDER_NAME_BYTES {
                    return Err(past("a folder's name", count(MAX_FOLDER_NAME_BYTES, "byte")));
                }
                let folder = self.folder_at(here, component, None)?;
                self.bind(here, component, folder);
                walk.trail.push(folder);
            } else if let Some(inode) = found {
                walk.trail.push(inode);
            } else {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether anyone may go along `trail` and read what is at its end.
    fn is_open(&self, trail: &[Id]) -> bool {
        let allows = |id: &Id, bit| self.inodes.get(*id).is_some_and(|it| it.mode & bit != 0);
        trail.split_last().is_some_and(|(last, above)| {
            allows(last, OTHERS_READ) && above.iter().all(|id| allows(id, OTHERS_ENTER))
        })
    }

    fn node(&self, trail: Option<Trail>, way_is_open: bool) -> Node<Content> {
        let trail = trail.unwrap_or_default();
        match trail.last().and_then(|inode| self.body(*inode)) {
            Some(Body::File { size, content }) => Node::File(Unread {
                handle: content.clone(),
                size: *size,
                readable_by_all: way_is_open && self.is_open(&trail),
            }),
            Some(Body::Folder { .. }) => Node::Other(NonFileKind::Folder),
            Some(Body::NonFile(kind)) => Node::Other(*kind),
            Some(Body::Link(_)) | None => Node::Other(NonFileKind::BrokenLink),
        }
    }
}

impl Tree for Rootfs {
    type Handle = Content;

    fn find(&mut self, path: &str) -> Result<Node<Content>> {
        self.walk(path, false).map(|trail| self.node(trail, true))
    }

    fn list(&mut self, folder: &str) -> Result<Vec<Child<Content>>> {
        let trail = self.walk(folder, false)?.unwrap_or_default();
        let names = trail.last().and_then(|folder| self.names(*folder)).cloned();
        let is_open = self.is_open(&trail);
        let child = |(name, Name { inode, .. }): (Box<str>, Name)| {
            let is_link = matches!(self.body(inode), Some(Body::Link(_)));
            let end = self.walk_from(trail.clone(), &name, false)?;
            Ok(Child { name: name.into(), is_link, node: self.node(end, is_open) })
        };
        names.unwrap_or_default().into_iter().map(child).collect()
    }
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
