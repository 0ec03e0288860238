//! The file system that a container would see: layers applied in order, in memory.
//!
//! Some runtimes apply each layer to a copy of those below it, and others stack the layers with
//! overlayfs. An image whose files would differ between the two is refused.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;

use super::layer::{Layer, LayerEntry, LayerEntryKind};
use super::limits::{MAX_FOLDER_NAME_BYTES, MAX_FOLLOWED_BYTES, MAX_LINKS, past_limit};
use super::manifest::invalid;
use super::tree::{Child, NonFileKind, Tree, TreeNode, UnreadFile};
use crate::error::{Error, ErrorKind, Result};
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
pub struct FileContent {
    pub layer: usize,
    pub position: usize,
    pub kept: Option<Bytes>,
}

struct Inode {
    mode: u32,
    body: Body,
}

enum Body {
    File { size: u64, content: FileContent },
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
    /// The latest layer to write at or below it. An opaque whiteout spares what its own layer wrote.
    layer: usize,
}

pub struct Rootfs {
    inodes: Vec<Inode>,
    /// The layer being applied.
    layer: usize,
    /// The folders that this layer has removed or replaced, each by its parent and name.
    removed_folders: BTreeSet<(Id, Box<str>)>,
    followed_bytes: usize,
    max_files: usize,
}

/// One path's resolution.
struct Walk {
    trail: Trail,
    links: usize,
    purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Read,
    /// Makes the folders on the way.
    Write,
    /// The same, but it ends at a folder that this layer has removed, where nothing is left to hide.
    Whiteout,
}

impl Rootfs {
    pub fn from_layers(layers: Vec<Layer>, max_files: usize) -> Result<Self> {
        let root = Inode { mode: IMPLIED_MODE, body: Body::EMPTY_FOLDER };
        let mut rootfs = Self {
            inodes: vec![root],
            layer: 0,
            removed_folders: BTreeSet::new(),
            followed_bytes: 0,
            max_files,
        };
        for layer in layers {
            for (position, entry) in layer.entries.into_iter().enumerate() {
                rootfs.apply(position, entry)?;
            }
            rootfs.layer += 1;
            rootfs.removed_folders.clear();
        }
        Ok(rootfs)
    }

    fn apply(
        &mut self,
        position: usize,
        LayerEntry { path, mode, kind }: LayerEntry,
    ) -> Result<()> {
        if path.is_empty() {
            return Ok(());
        }
        let (parent, name) = split(&path);
        if name.starts_with(WHITEOUT) {
            return self.apply_whiteout(parent, name);
        }
        let Some(folder) = self.walk(parent, Purpose::Write)?.and_then(|mut trail| trail.pop())
        else {
            let what = format!("the way to {}", printable(&path));
            return Err(past_limit(&what, count(MAX_LINKS, "link")));
        };
        let inode = match kind {
            LayerEntryKind::GlobalHeader if self.name(folder, name).is_none() => return Ok(()),
            LayerEntryKind::GlobalHeader => {
                return Err(disputed("a global header has the name of", name));
            }
            LayerEntryKind::Folder => self.folder_at(folder, name, Some(mode))?,
            LayerEntryKind::File { size, content: kept } => {
                let content = FileContent { layer: self.layer, position, kept };
                self.create(mode, Body::File { size, content })?
            }
            LayerEntryKind::SymbolicLink(target) => self.create(mode, Body::Link(target))?,
            LayerEntryKind::Special => self.create(mode, Body::NonFile(NonFileKind::Special))?,
            // A runtime removes what is at the path first, and then has nothing to link to.
            LayerEntryKind::HardLink(target) if target == path => {
                return Err(invalid(format!("{:.200} is a hard link to itself", printable(&path))));
            }
            LayerEntryKind::HardLink(target) => match self.linkable(&target)? {
                Some(inode) => inode,
                None => self.create(mode, Body::NonFile(NonFileKind::BrokenLink))?,
            },
        };
        if self.name(folder, name).is_some_and(|old| old.inode != inode) {
            self.remove(folder, name);
        }
        self.bind(folder, name, inode);
        Ok(())
    }

    fn apply_whiteout(&mut self, parent: &str, name: &str) -> Result<()> {
        let Some(folder) = self.walk(parent, Purpose::Whiteout)?.and_then(|mut trail| trail.pop())
        else {
            return Ok(());
        };
        if name == OPAQUE {
            // overlayfs ignores the mark on a layer's root.
            if self.clear(folder) && folder == ROOT {
                return Err(disputed("a layer hides all below it with", name));
            }
            return Ok(());
        }
        let hidden = name.strip_prefix(WHITEOUT).unwrap_or_default();
        if matches!(hidden, "" | "." | "..") {
            return Err(disputed("a layer has the whiteout", name));
        }
        if self.name(folder, hidden).is_some_and(|name| name.layer == self.layer) {
            return Err(disputed("one layer writes and then removes", hidden));
        }
        self.remove(folder, hidden);
        Ok(())
    }

    fn remove(&mut self, folder: Id, name: &str) {
        if let Some(removed) = self.names(folder).and_then(|names| names.remove(name))
            && self.layer > 0
            && self.names(removed.inode).is_some_and(|names| !names.is_empty())
        {
            self.removed_folders.insert((folder, name.into()));
        }
    }

    fn was_removed(&self, folder: Id, name: &str) -> bool {
        !self.removed_folders.is_empty() && self.removed_folders.contains(&(folder, name.into()))
    }

    /// Removes all that lower layers left in `folder`, at any depth. Tells whether there was any.
    fn clear(&mut self, folder: Id) -> bool {
        let (mut pending, mut had_any) = (vec![folder], false);
        while let Some(folder) = pending.pop() {
            if let Some(Inode { body: Body::Folder { names, cleared_by }, .. }) =
                self.inodes.get_mut(folder)
                && cleared_by.replace(self.layer) != Some(self.layer)
            {
                let before = names.len();
                names.retain(|_, name| name.layer == self.layer);
                had_any |= names.len() < before;
                pending.extend(names.values().map(|name| name.inode));
            }
        }
        had_any
    }

    /// The folder of that name with all that it holds, else a new one.
    fn folder_at(&mut self, parent: Id, name: &str, mode: Option<u32>) -> Result<Id> {
        if let Some(Name { inode: id, .. }) = self.name(parent, name)
            && let Some(inode @ Inode { body: Body::Folder { .. }, .. }) = self.inodes.get_mut(id)
        {
            inode.mode = mode.unwrap_or(inode.mode);
            return Ok(id);
        }
        // In overlayfs the new folder takes the whiteout's place, and the old files show through.
        if self.was_removed(parent, name) {
            return Err(disputed("one layer removes and then makes the folder", name));
        }
        self.create(mode.unwrap_or(IMPLIED_MODE), Body::EMPTY_FOLDER)
    }

    /// What a hard link to `path` shares. A symbolic link is shared, not followed.
    fn linkable(&mut self, path: &str) -> Result<Option<Id>> {
        let (parent, name) = split(path);
        let folder = self.walk(parent, Purpose::Read)?.and_then(|mut trail| trail.pop());
        let inode = folder.and_then(|folder| self.name(folder, name)).map(|name| name.inode);
        Ok(inode.filter(|inode| !matches!(self.body(*inode), Some(Body::Folder { .. }))))
    }

    fn create(&mut self, mode: u32, body: Body) -> Result<Id> {
        if self.inodes.len() > self.max_files {
            return Err(past_limit("the image", count(self.max_files, "file")));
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

    fn walk(&mut self, path: &str, purpose: Purpose) -> Reached {
        self.walk_from(vec![ROOT], path, purpose)
    }

    fn walk_from(&mut self, trail: Trail, path: &str, purpose: Purpose) -> Reached {
        self.followed_bytes += trail.len();
        let mut walk = Walk { trail, links: 0, purpose };
        Ok(self.descend(&mut walk, path)?.then_some(walk.trail))
    }

    /// Resolves `path` as Linux does in a container, where `/` and `..` stop at the image's root.
    fn descend(&mut self, walk: &mut Walk, path: &str) -> Result<bool> {
        self.followed_bytes += path.len();
        if self.followed_bytes > MAX_FOLLOWED_BYTES {
            let limit = in_mib(MAX_FOLLOWED_BYTES);
            return Err(past_limit("the length of all links followed", limit));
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
            let name = self.name(here, component);
            let found = name.map(|name| name.inode);
            if let Some(Body::Link(target)) = found.and_then(|inode| self.body(inode)) {
                // In overlayfs a new folder hides the link instead.
                if walk.purpose != Purpose::Read && name.is_some_and(|name| name.layer < self.layer)
                {
                    return Err(disputed("a layer writes through a lower layer's link", component));
                }
                let target = target.clone();
                walk.links += 1;
                if walk.links > MAX_LINKS || !self.descend(walk, &target)? {
                    return Ok(false);
                }
            } else if walk.purpose == Purpose::Whiteout && self.was_removed(here, component) {
                return Ok(false);
            } else if walk.purpose != Purpose::Read {
                if component.len() > MAX_FOLDER_NAME_BYTES {
                    return Err(past_limit(
                        "a folder's name",
                        count(MAX_FOLDER_NAME_BYTES, "byte"),
                    ));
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

    fn node(&self, trail: Option<Trail>, way_is_open: bool) -> TreeNode<FileContent> {
        let trail = trail.unwrap_or_default();
        match trail.last().and_then(|inode| self.body(*inode)) {
            Some(Body::File { size, content }) => TreeNode::File(UnreadFile {
                handle: content.clone(),
                size: *size,
                readable_by_all: way_is_open && self.is_open(&trail),
            }),
            Some(Body::Folder { .. }) => TreeNode::Other(NonFileKind::Folder),
            Some(Body::NonFile(kind)) => TreeNode::Other(*kind),
            Some(Body::Link(_)) | None => TreeNode::Other(NonFileKind::BrokenLink),
        }
    }
}

impl Tree for Rootfs {
    type Handle = FileContent;

    fn find(&mut self, path: &str) -> Result<TreeNode<FileContent>> {
        self.walk(path, Purpose::Read).map(|trail| self.node(trail, true))
    }

    fn list(&mut self, folder: &str) -> Result<Vec<Child<FileContent>>> {
        let trail = self.walk(folder, Purpose::Read)?.unwrap_or_default();
        let names = trail.last().and_then(|folder| self.names(*folder)).cloned();
        let is_open = self.is_open(&trail);
        let child = |(name, Name { inode, .. }): (Box<str>, Name)| {
            let is_link = matches!(self.body(inode), Some(Body::Link(_)));
            let end = self.walk_from(trail.clone(), &name, Purpose::Read)?;
            Ok(Child { name: name.into(), is_link, node: self.node(end, is_open) })
        };
        names.unwrap_or_default().into_iter().map(child).collect()
    }
}

fn disputed(what: &str, name: &str) -> Error {
    ErrorKind::Invalid
        .because(format!(
            "{what} {:.200}, so its files differ from one container runtime to another",
            printable(name)
        ))
        .help("build the image again with docker, podman or buildah, or squash it into one layer")
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
