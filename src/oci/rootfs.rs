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
use crate::reason::Reason;
use crate::text::{count, in_mib, printable};

const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..wh..opq";
const ROOT: Id = 0;
/// What a runtime gives a folder that no entry describes.
const IMPLIED_MODE: u32 = 0o755;
const OTHERS_READ: u32 = 0o004;
const OTHERS_ENTER: u32 = 0o001;

/// An index into [`Rootfs::inodes`].
type Id = usize;
/// The inodes from the root down to the end of a path.
type InodePath = Vec<Id>;

/// Identifies a file of an image by where it is stored.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId {
    /// The index of the layer in the manifest.
    pub layer: usize,
    /// The index of the entry in that layer.
    pub position: usize,
}

#[derive(Clone)]
pub struct FileContent {
    pub id: FileId,
    /// The file's bytes, if they were kept in memory.
    pub kept: Option<Bytes>,
}

struct Inode {
    mode: u32,
    body: Body,
}

enum Body {
    File {
        size: u64,
        content: FileContent,
    },
    Folder {
        entries: BTreeMap<Box<str>, DirEntry>,
        /// The last layer whose opaque whiteout has cleared this folder, so that it is done only
        /// once.
        cleared_by: Option<usize>,
    },
    Link(Arc<str>),
    NonFile(NonFileKind),
}

impl Body {
    const EMPTY_FOLDER: Self = Self::Folder { entries: BTreeMap::new(), cleared_by: None };
}

#[derive(Clone, Copy)]
struct DirEntry {
    inode: Id,
    /// The last layer that wrote at or below this entry. An opaque whiteout does not remove what
    /// its own layer wrote.
    layer: usize,
}

pub struct Rootfs {
    inodes: Vec<Inode>,
    /// The layer being applied.
    layer: usize,
    /// The folders that this layer has removed or replaced, each by its parent and name.
    removed_folders: BTreeSet<(Id, Box<str>)>,
    /// The work that resolving paths has taken so far.
    followed_bytes: usize,
    max_files: usize,
}

/// The state while one path is being resolved.
struct Walk {
    inode_path: InodePath,
    links: usize,
    purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Read,
    /// Creates the folders on the way.
    Write,
    /// Like `Write`, but stops at a folder that this layer has removed, where nothing is left to
    /// hide.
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
        let (parent, name) = split_parent(&path);
        if name.starts_with(WHITEOUT) {
            return self.apply_whiteout(parent, name);
        }
        let Some(folder) = self.inode_at(parent, Purpose::Write)? else {
            let what = format!("the way to {}", printable(&path));
            return Err(past_limit(&what, count(MAX_LINKS, "link")));
        };

        let inode = match kind {
            LayerEntryKind::GlobalHeader if self.entry(folder, name).is_none() => return Ok(()),
            LayerEntryKind::GlobalHeader => {
                return Err(runtimes_disagree("a global header has the name of", name));
            }
            LayerEntryKind::Folder => self.folder_at(folder, name, Some(mode))?,
            LayerEntryKind::File { size, content: kept } => {
                let content = FileContent { id: FileId { layer: self.layer, position }, kept };
                self.create(mode, Body::File { size, content })?
            }
            LayerEntryKind::SymbolicLink(target) => self.create(mode, Body::Link(target))?,
            LayerEntryKind::Special => self.create(mode, Body::NonFile(NonFileKind::Special))?,
            // A runtime removes what is at the path first, and then has nothing to link to.
            LayerEntryKind::HardLink(target) if target == path => {
                return Err(invalid(format!("{:.200} is a hard link to itself", printable(&path))));
            }
            LayerEntryKind::HardLink(target) => match self.hard_link_target(&target)? {
                Some(inode) => inode,
                None => self.create(mode, Body::NonFile(NonFileKind::BrokenLink))?,
            },
        };

        if self.entry(folder, name).is_some_and(|old| old.inode != inode) {
            self.remove(folder, name);
        }
        self.insert(folder, name, inode);
        Ok(())
    }

    fn apply_whiteout(&mut self, parent: &str, name: &str) -> Result<()> {
        let Some(folder) = self.inode_at(parent, Purpose::Whiteout)? else {
            return Ok(());
        };
        if name == OPAQUE {
            let removed_any = self.clear(folder);
            // overlayfs ignores an opaque whiteout in the root of a layer.
            if removed_any && folder == ROOT {
                return Err(runtimes_disagree("a layer hides all below it with", name));
            }
            return Ok(());
        }

        let hidden = name.strip_prefix(WHITEOUT).unwrap_or_default();
        if matches!(hidden, "" | "." | "..") {
            return Err(runtimes_disagree("a layer has the whiteout", name));
        }
        if self.entry(folder, hidden).is_some_and(|entry| entry.layer == self.layer) {
            return Err(runtimes_disagree("one layer writes and then removes", hidden));
        }
        self.remove(folder, hidden);
        Ok(())
    }

    fn remove(&mut self, folder: Id, name: &str) {
        if let Some(removed) = self.entries(folder).and_then(|entries| entries.remove(name))
            && self.layer > 0
            && self.entries(removed.inode).is_some_and(|entries| !entries.is_empty())
        {
            self.removed_folders.insert((folder, name.into()));
        }
    }

    fn was_removed(&self, folder: Id, name: &str) -> bool {
        !self.removed_folders.is_empty() && self.removed_folders.contains(&(folder, name.into()))
    }

    /// Removes what lower layers left in `folder`, at any depth. Returns whether there was
    /// anything.
    fn clear(&mut self, folder: Id) -> bool {
        let mut pending = vec![folder];
        let mut removed_any = false;
        while let Some(folder) = pending.pop() {
            if let Some(Inode { body: Body::Folder { entries, cleared_by }, .. }) =
                self.inodes.get_mut(folder)
                && cleared_by.replace(self.layer) != Some(self.layer)
            {
                let before = entries.len();
                entries.retain(|_, entry| entry.layer == self.layer);
                removed_any |= entries.len() < before;
                pending.extend(entries.values().map(|entry| entry.inode));
            }
        }
        removed_any
    }

    /// Returns the existing folder of that name, or else creates one.
    fn folder_at(&mut self, parent: Id, name: &str, mode: Option<u32>) -> Result<Id> {
        if let Some(DirEntry { inode: id, .. }) = self.entry(parent, name)
            && let Some(inode @ Inode { body: Body::Folder { .. }, .. }) = self.inodes.get_mut(id)
        {
            inode.mode = mode.unwrap_or(inode.mode);
            return Ok(id);
        }
        // In overlayfs the new folder takes the whiteout's place, and the old files show through.
        if self.was_removed(parent, name) {
            return Err(runtimes_disagree("one layer removes and then makes the folder", name));
        }
        self.create(mode.unwrap_or(IMPLIED_MODE), Body::EMPTY_FOLDER)
    }

    /// The inode that a hard link to `path` shares. A symbolic link is shared, and not followed.
    fn hard_link_target(&mut self, path: &str) -> Result<Option<Id>> {
        let (parent, name) = split_parent(path);
        let Some(folder) = self.inode_at(parent, Purpose::Read)? else { return Ok(None) };
        let Some(DirEntry { inode, .. }) = self.entry(folder, name) else { return Ok(None) };
        Ok(if self.is_folder(inode) { None } else { Some(inode) })
    }

    fn create(&mut self, mode: u32, body: Body) -> Result<Id> {
        if self.inodes.len() > self.max_files {
            return Err(past_limit("the image", count(self.max_files, "file")));
        }
        self.inodes.push(Inode { mode, body });
        Ok(self.inodes.len() - 1)
    }

    fn insert(&mut self, folder: Id, name: &str, inode: Id) {
        let layer = self.layer;
        if let Some(entries) = self.entries(folder) {
            entries.insert(name.into(), DirEntry { inode, layer });
        }
    }

    fn body(&self, inode: Id) -> Option<&Body> {
        self.inodes.get(inode).map(|inode| &inode.body)
    }

    fn is_folder(&self, inode: Id) -> bool {
        matches!(self.body(inode), Some(Body::Folder { .. }))
    }

    fn entries(&mut self, folder: Id) -> Option<&mut BTreeMap<Box<str>, DirEntry>> {
        match &mut self.inodes.get_mut(folder)?.body {
            Body::Folder { entries, .. } => Some(entries),
            _ => None,
        }
    }

    fn entry(&mut self, folder: Id, name: &str) -> Option<DirEntry> {
        self.entries(folder)?.get(name).copied()
    }

    fn inode_at(&mut self, path: &str, purpose: Purpose) -> Result<Option<Id>> {
        Ok(self.walk(path, purpose)?.and_then(|mut inode_path| inode_path.pop()))
    }

    /// Resolves `path` from the root. Returns `None` if it leads nowhere.
    fn walk(&mut self, path: &str, purpose: Purpose) -> Result<Option<InodePath>> {
        self.walk_from(vec![ROOT], path, purpose)
    }

    fn walk_from(
        &mut self,
        inode_path: InodePath,
        path: &str,
        purpose: Purpose,
    ) -> Result<Option<InodePath>> {
        self.followed_bytes += inode_path.len();
        let mut walk = Walk { inode_path, links: 0, purpose };
        let is_found = self.descend(&mut walk, path)?;
        Ok(if is_found { Some(walk.inode_path) } else { None })
    }

    /// Resolves `path` as Linux does in a container, where `/` and `..` stop at the image's root.
    /// Returns whether it leads anywhere.
    fn descend(&mut self, walk: &mut Walk, path: &str) -> Result<bool> {
        self.followed_bytes += path.len();
        if self.followed_bytes > MAX_FOLLOWED_BYTES {
            let limit = in_mib(MAX_FOLLOWED_BYTES);
            return Err(past_limit("the length of all links followed", limit));
        }

        if path.starts_with('/') {
            walk.inode_path.truncate(1);
        }
        for component in path.split('/') {
            if !self.step(walk, component)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Resolves one component of a path. Returns whether it leads anywhere.
    fn step(&mut self, walk: &mut Walk, component: &str) -> Result<bool> {
        let here = walk.inode_path.last().copied().unwrap_or(ROOT);
        if !self.is_folder(here) {
            return Ok(false);
        }
        if matches!(component, "" | "." | "..") {
            if component == ".." && walk.inode_path.len() > 1 {
                walk.inode_path.pop();
            }
            return Ok(true);
        }

        let entry = self.entry(here, component);
        if let Some(entry) = entry
            && let Some(Body::Link(target)) = self.body(entry.inode)
        {
            // In overlayfs, the upper layer's folder would hide the link instead.
            if walk.purpose != Purpose::Read && entry.layer < self.layer {
                return Err(runtimes_disagree(
                    "a layer writes through a lower layer's link",
                    component,
                ));
            }
            let target = target.clone();
            walk.links += 1;
            return Ok(walk.links <= MAX_LINKS && self.descend(walk, &target)?);
        }

        let next = match walk.purpose {
            Purpose::Read => entry.map(|entry| entry.inode),
            Purpose::Whiteout if self.was_removed(here, component) => None,
            Purpose::Whiteout | Purpose::Write => Some(self.implied_folder(here, component)?),
        };
        let Some(next) = next else { return Ok(false) };
        walk.inode_path.push(next);
        Ok(true)
    }

    /// Finds or creates a folder on the way to an entry of the current layer.
    fn implied_folder(&mut self, parent: Id, name: &str) -> Result<Id> {
        if name.len() > MAX_FOLDER_NAME_BYTES {
            return Err(past_limit("a folder's name", count(MAX_FOLDER_NAME_BYTES, "byte")));
        }
        let folder = self.folder_at(parent, name, None)?;
        self.insert(parent, name, folder);
        Ok(folder)
    }

    /// Whether every user may enter the folders of `inode_path`, and read what is at its end.
    fn is_readable_by_all(&self, inode_path: &[Id]) -> bool {
        let Some((last, folders)) = inode_path.split_last() else { return false };
        let allows = |id: &Id, bit| self.inodes.get(*id).is_some_and(|inode| inode.mode & bit != 0);
        allows(last, OTHERS_READ) && folders.iter().all(|id| allows(id, OTHERS_ENTER))
    }

    fn node(
        &self,
        inode_path: Option<InodePath>,
        folder_is_listable: bool,
    ) -> TreeNode<FileContent> {
        let inode_path = inode_path.unwrap_or_default();
        match inode_path.last().and_then(|inode| self.body(*inode)) {
            Some(Body::File { size, content }) => TreeNode::File(UnreadFile {
                handle: content.clone(),
                size: *size,
                readable_by_all: folder_is_listable && self.is_readable_by_all(&inode_path),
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
        self.walk(path, Purpose::Read).map(|inode_path| self.node(inode_path, true))
    }

    fn list(&mut self, folder: &str) -> Result<Vec<Child<FileContent>>> {
        let inode_path = self.walk(folder, Purpose::Read)?.unwrap_or_default();
        let entries = inode_path.last().and_then(|folder| self.entries(*folder)).cloned();
        let is_listable = self.is_readable_by_all(&inode_path);

        let mut children = Vec::new();
        for (name, DirEntry { inode, .. }) in entries.unwrap_or_default() {
            let is_link = matches!(self.body(inode), Some(Body::Link(_)));
            let target = self.walk_from(inode_path.clone(), &name, Purpose::Read)?;
            let node = self.node(target, is_listable);
            children.push(Child { name: name.into(), is_link, node });
        }
        Ok(children)
    }
}

/// The error for an image whose files depend on the container runtime.
fn runtimes_disagree(what: &str, name: &str) -> Error {
    ErrorKind::Invalid
        .because(format!(
            "{what} {:.200}, so its files differ from one container runtime to another",
            printable(name)
        ))
        .reason(Reason::InvalidImage)
        .help("build the image again with docker, podman or buildah, or squash it into one layer")
}

fn split_parent(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
