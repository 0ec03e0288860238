//! Picks a bundle's files out of a tree, by the same rules for a directory and for an image.

use bytes::Bytes;

use crate::bundle::lists_among_annotations;
use crate::bundle::{ANNOTATIONS_FILE, File, FileBudget, Files, Layout, Lookalike, NonFile};
use crate::error::{ErrorKind, Result};
use crate::oci::limits::{MAX_PATH_BYTES, MAX_TOTAL_PATH_BYTES};
use crate::oci::tree::{Child, NonFileKind::Folder, Tree, TreeNode, UnreadFile, clean, join};
use crate::text::count;

const USUAL_PLACE: &str = "metadata/annotations.yaml";
/// What OLM's search leaves out.
const UNSEARCHED: [&str; 3] = ["dev", "proc", "sys"];
/// What opm and its users name the files of a catalog.
const CATALOG_FILES: [&str; 4] = ["catalog.json", "catalog.yaml", "index.yaml", "index.db"];
/// Several times the files of a full base image, and few enough to index in 80 MiB.
pub const MAX_IMAGE_FILES: usize = 150_000;

/// A file of the bundle, which the limits have admitted.
pub struct Pick<H> {
    path: String,
    pub file: UnreadFile<H>,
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
    non_files: Vec<NonFile>,
    resembles: Option<Lookalike>,
}

impl<H> Selection<H> {
    pub fn handles(&mut self) -> Vec<&mut H> {
        let picks = self.manifests.iter_mut().chain(&mut self.metadata);
        picks.map(|pick| &mut pick.file.handle).collect()
    }

    pub fn read(
        self,
        annotations: Option<File>,
        mut content: impl FnMut(&UnreadFile<H>) -> Result<Bytes>,
    ) -> Result<Files> {
        let mut read = |picks: Vec<Pick<H>>| -> Result<Vec<File>> {
            picks.into_iter().map(|pick| content(&pick.file).map(|it| pick.with(it))).collect()
        };
        let (manifests, mut metadata) = (read(self.manifests)?, read(self.metadata)?);
        if let Some(lists) = annotations.as_ref().and_then(lists_among_annotations)
            && let Err(position) = metadata.binary_search_by_key(&&lists.path, |file| &file.path)
        {
            metadata.insert(position, lists);
        }
        let (non_files, resembles) = (self.non_files, self.resembles);
        Ok(Files { annotations, manifests, metadata, non_files, resembles, ..Files::default() })
    }
}

/// Works in two steps, because the caller must read the annotations to learn the folders.
pub struct FileSelector<T> {
    tree: T,
    budget: FileBudget,
    annotations_path: String,
    /// The folder that the annotations' paths start from.
    base: String,
    non_files: Vec<NonFile>,
    resembles: Option<Lookalike>,
}

impl<T: Tree> FileSelector<T> {
    pub fn new(tree: T) -> Self {
        let (budget, annotations_path, base, non_files) = Default::default();
        Self { tree, budget, annotations_path, base, non_files, resembles: None }
    }

    /// The file in its usual place, else the one that OLM finds below the folder `search_from`.
    pub fn annotations(&mut self, search_from: Option<&str>) -> Result<Option<Pick<T::Handle>>> {
        let pick = match (self.tree.find(USUAL_PLACE)?, search_from) {
            (TreeNode::File(file), _) => Some(Pick { path: USUAL_PLACE.into(), file }),
            (TreeNode::Other(_), None) => None,
            (TreeNode::Other(_), Some(folder)) => {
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
                if seen > MAX_IMAGE_FILES || path_bytes > MAX_TOTAL_PATH_BYTES {
                    let files = count(seen, "file");
                    return Err(ErrorKind::TooLarge
                        .because(format!("gave up the search for {ANNOTATIONS_FILE} after {files}"))
                        .help(format!("put it at {USUAL_PLACE}")));
                }
                match node {
                    TreeNode::File(file) if name == ANNOTATIONS_FILE => {
                        pending.push((join(&path, &name), Some(file)));
                        break;
                    }
                    TreeNode::File(_) if CATALOG_FILES.contains(&&*name) => {
                        self.resembles = Some(Lookalike::Catalog)
                    }
                    TreeNode::Other(Folder) if !is_link => pending.push((join(&path, &name), None)),
                    _ => {}
                }
            }
        }
        Ok(None)
    }

    pub fn folders(mut self, layout: &Layout) -> Result<Selection<T::Handle>> {
        let manifests = self.folder(&layout.manifests, true)?;
        let mut metadata = Vec::new();
        if layout.metadata != layout.manifests {
            metadata = self.folder(&layout.metadata, false)?;
        }
        // opm looks for requirements in the usual folder, whichever the annotations name.
        let usual = Layout::default().metadata;
        if self.annotations_path == USUAL_PLACE
            && ![&layout.metadata, &layout.manifests].contains(&&usual)
        {
            metadata.extend(self.folder(&usual, false)?);
            metadata.sort_by(|first, second| first.path.cmp(&second.path));
        }
        Ok(Selection { manifests, metadata, non_files: self.non_files, resembles: self.resembles })
    }

    fn folder(&mut self, named: &str, among_manifests: bool) -> Result<Vec<Pick<T::Handle>>> {
        let below_base = clean(&join(&self.base, named));
        let is_below_base = !self.base.is_empty()
            && matches!(self.tree.find(&below_base)?, TreeNode::Other(Folder));
        let folder = if is_below_base { &below_base } else { named };
        let mut picks = Vec::new();
        for Child { name, node, .. } in self.tree.list(folder)? {
            let path = join(folder, &name);
            match node {
                TreeNode::File(_) if path == self.annotations_path => {}
                TreeNode::File(file) => {
                    self.budget.admit(&path, file.size)?;
                    picks.push(Pick { path, file });
                }
                TreeNode::Other(kind) => {
                    self.budget.admit(&path, 0)?;
                    self.non_files.push(NonFile { path, kind, among_manifests });
                }
            }
        }
        Ok(picks)
    }
}
