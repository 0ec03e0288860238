//! Picks a bundle's files out of a tree, by the same rules for a directory and for an image.

use bytes::Bytes;

use crate::bundle::{Budget, File, Files, Layout, Stray, StrayKind};
use crate::error::{ErrorKind, Result};
use crate::text::count;

pub const ANNOTATIONS: &str = "annotations.yaml";
const USUAL_PLACE: &str = "metadata/annotations.yaml";
/// What OLM's search leaves out.
const UNSEARCHED: [&str; 3] = ["dev", "proc", "sys"];
/// Several times the files of a full base image, and few enough to index in 80 MiB.
pub const MAX_ENTRIES: usize = 150_000;
/// Linux's `PATH_MAX`: no container could open a longer path.
pub const MAX_PATH_BYTES: usize = 4096;
/// The paths of a whole image. They are held in memory, and real ones average under 100 bytes.
pub const MAX_TOTAL_PATH_BYTES: usize = 16 << 20;

/// Files whose content is not read until it is known to be the bundle's.
pub trait Tree {
    /// What the source needs to read one file.
    type Handle;

    /// What `path` leads to, with links followed.
    fn find(&mut self, path: &str) -> Result<Node<Self::Handle>>;

    /// What lies in `folder`, sorted by name. Nothing, if there is no such folder.
    fn list(&mut self, folder: &str) -> Result<Vec<Child<Self::Handle>>>;
}

pub enum Node<H> {
    File(Unread<H>),
    /// [`StrayKind::BrokenLink`] also stands for a path that leads nowhere.
    Other(StrayKind),
}

pub struct Unread<H> {
    pub handle: H,
    pub size: u64,
    pub readable_by_all: bool,
}

pub struct Child<H> {
    pub name: String,
    pub is_link: bool,
    pub node: Node<H>,
}

/// A file of the bundle, which the limits have admitted.
pub struct Pick<H> {
    path: String,
    pub file: Unread<H>,
}

impl<H> Pick<H> {
    pub fn with(self, content: Bytes) -> File {
        File { path: self.path, content, readable_by_all: self.file.readable_by_all }
    }
}

/// The contents of the bundle's two folders.
pub struct Selection<H> {
    manifests: Vec<Pick<H>>,
    metadata: Vec<Pick<H>>,
    strays: Vec<Stray>,
}

impl<H> Selection<H> {
    pub fn handles(&self) -> impl Iterator<Item = &H> {
        self.manifests.iter().chain(&self.metadata).map(|pick| &pick.file.handle)
    }

    pub fn read(
        self,
        annotations: Option<File>,
        mut content: impl FnMut(&Unread<H>) -> Result<Bytes>,
    ) -> Result<Files> {
        let mut read = |picks: Vec<Pick<H>>| -> Result<Vec<File>> {
            picks.into_iter().map(|pick| content(&pick.file).map(|it| pick.with(it))).collect()
        };
        let (manifests, metadata) = (read(self.manifests)?, read(self.metadata)?);
        Ok(Files { annotations, manifests, metadata, strays: self.strays, ..Files::default() })
    }
}

/// Works in two steps, because the caller must read the annotations to learn the folders.
pub struct Selector<T> {
    tree: T,
    budget: Budget,
    annotations_path: String,
    /// The folder that the annotations' paths start from.
    base: String,
}

impl<T: Tree> Selector<T> {
    pub fn new(tree: T) -> Self {
        Self {
            tree,
            budget: Budget::default(),
            annotations_path: String::new(),
            base: String::new(),
        }
    }

    /// The file in its usual place, else the one that OLM finds below the folder `search_from`.
    pub fn annotations(&mut self, search_from: Option<&str>) -> Result<Option<Pick<T::Handle>>> {
        let pick = match (self.tree.find(USUAL_PLACE)?, search_from) {
            (Node::File(file), _) => Some(Pick { path: USUAL_PLACE.into(), file }),
            (Node::Other(_), None) => None,
            (Node::Other(_), Some(folder)) => {
                self.base = clean(folder);
                self.search()?
            }
        };
        if let Some(Pick { path, file }) = &pick {
            self.budget.admit(path, file.size)?;
            self.annotations_path.clone_from(path);
        }
        Ok(pick)
    }

    /// OLM walks in the order of names, enters no link, skips what it cannot read, leaves a folder
    /// at its annotations, and keeps the last that it met: the first that a walk backwards meets.
    fn search(&mut self) -> Result<Option<Pick<T::Handle>>> {
        let mut pending = vec![(self.base.clone(), None)];
        let (mut seen, mut path_bytes) = (0, 0);
        while let Some((path, file)) = pending.pop() {
            if let Some(file) = file {
                return Ok(Some(Pick { path, file }));
            }
            if UNSEARCHED.contains(&path.as_str()) || path.len() > MAX_PATH_BYTES {
                continue;
            }
            let children = match self.tree.list(&path) {
                Err(error) if error.kind == ErrorKind::Unavailable && path != self.base => continue,
                children => children?,
            };
            for Child { name, is_link, node } in children {
                seen += 1;
                path_bytes += path.len();
                if seen > MAX_ENTRIES || path_bytes > MAX_TOTAL_PATH_BYTES {
                    let files = count(seen, "file");
                    return Err(ErrorKind::TooLarge
                        .because(format!("gave up the search for {ANNOTATIONS} after {files}"))
                        .help(format!("put it at {USUAL_PLACE}")));
                }
                match node {
                    Node::File(file) if name == ANNOTATIONS => {
                        pending.push((join(&path, &name), Some(file)));
                        break;
                    }
                    Node::Other(StrayKind::Folder) if !is_link => {
                        pending.push((join(&path, &name), None));
                    }
                    _ => {}
                }
            }
        }
        Ok(None)
    }

    pub fn folders(mut self, layout: &Layout) -> Result<Selection<T::Handle>> {
        let mut strays = Vec::new();
        let manifests = self.folder(&layout.manifests, true, &mut strays)?;
        let metadata = if layout.metadata == layout.manifests {
            Vec::new()
        } else {
            self.folder(&layout.metadata, false, &mut strays)?
        };
        Ok(Selection { manifests, metadata, strays })
    }

    fn folder(
        &mut self,
        named: &str,
        among_manifests: bool,
        strays: &mut Vec<Stray>,
    ) -> Result<Vec<Pick<T::Handle>>> {
        let below_base = clean(&join(&self.base, named));
        let is_below_base = !self.base.is_empty()
            && matches!(self.tree.find(&below_base)?, Node::Other(StrayKind::Folder));
        let folder = if is_below_base { &below_base } else { named };
        let mut picks = Vec::new();
        for Child { name, node, .. } in self.tree.list(folder)? {
            let path = join(folder, &name);
            match node {
                Node::File(_) if path == self.annotations_path => {}
                Node::File(file) => {
                    self.budget.admit(&path, file.size)?;
                    picks.push(Pick { path, file });
                }
                Node::Other(kind) => {
                    self.budget.admit(&path, 0)?;
                    strays.push(Stray { path, kind, among_manifests });
                }
            }
        }
        Ok(picks)
    }
}

pub fn layout(annotations: Option<&File>) -> Layout {
    annotations.map(|file| Layout::named_by(&file.content)).unwrap_or_default()
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

/// The one spelling of a path from the root, which `..` cannot leave.
pub fn clean(path: &str) -> String {
    let mut components = Vec::new();
    for component in path.split('/') {
        match component {
            "" | "." => {}
            ".." => drop(components.pop()),
            name => components.push(name),
        }
    }
    components.join("/")
}

/// A name as text. Names that are not UTF-8 stay apart, which a lossy conversion would merge.
pub fn name_from(bytes: &[u8]) -> String {
    let mut name = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        name.push_str(chunk.valid());
        name.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    name
}
