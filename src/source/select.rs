//! Selects a bundle's files from a tree, by the same rules for a directory and for an image.

use bytes::Bytes;

use crate::bundle::{
    ANNOTATIONS_FILE, File, FileBudget, Files, Layout, Lookalike, NonFile, lists_among_annotations,
};
use crate::error::{ErrorKind, Result};
use crate::oci::limits::{MAX_PATH_BYTES, MAX_TOTAL_PATH_BYTES};
use crate::oci::tree::{Child, NonFileKind::Folder, Tree, TreeNode, UnreadFile, clean, join};
use crate::text::count;

const USUAL_ANNOTATIONS_PATH: &str = "metadata/annotations.yaml";
/// The folders that OLM does not search.
const SKIPPED_FOLDERS: [&str; 3] = ["dev", "proc", "sys"];
/// The names that opm and its users give to a catalog's files.
pub const CATALOG_FILES: [&str; 4] = ["catalog.json", "catalog.yaml", "index.yaml", "index.db"];
/// Several times the files of a full base image, and few enough to index in 80 MiB.
pub const MAX_IMAGE_FILES: usize = 150_000;

/// A file of the bundle that is within the limits, and is not read yet.
pub struct SelectedFile<H> {
    path: String,
    pub file: UnreadFile<H>,
}

impl<H> SelectedFile<H> {
    pub fn with_content(self, content: Bytes) -> File {
        File { path: self.path, content, readable_by_all: self.file.readable_by_all }
    }
}

/// The entries of the bundle's two folders.
pub struct Selection<H> {
    manifests: Vec<SelectedFile<H>>,
    metadata: Vec<SelectedFile<H>>,
    non_files: Vec<NonFile>,
    resembles: Option<Lookalike>,
}

impl<H> Selection<H> {
    pub fn handles(&mut self) -> Vec<&mut H> {
        let files = self.manifests.iter_mut().chain(&mut self.metadata);
        files.map(|selected| &mut selected.file.handle).collect()
    }

    pub fn read(
        self,
        annotations: Option<File>,
        mut content: impl FnMut(&UnreadFile<H>) -> Result<Bytes>,
    ) -> Result<Files> {
        let mut read = |unread: Vec<SelectedFile<H>>| -> Result<Vec<File>> {
            let mut files = Vec::new();
            for selected in unread {
                let content = content(&selected.file)?;
                files.push(selected.with_content(content));
            }
            Ok(files)
        };
        let manifests = read(self.manifests)?;
        let mut metadata = read(self.metadata)?;

        // Requirements and properties in the annotations' own file count as a file of the metadata.
        if let Some(lists) = annotations.as_ref().and_then(lists_among_annotations)
            && let Err(position) = metadata.binary_search_by_key(&&lists.path, |file| &file.path)
        {
            metadata.insert(position, lists);
        }
        Ok(Files {
            annotations,
            manifests,
            metadata,
            non_files: self.non_files,
            resembles: self.resembles,
            ..Files::default()
        })
    }
}

/// What the search for the annotations has still to visit.
enum Pending<H> {
    Folder(String),
    Annotations(SelectedFile<H>),
}

/// This works in two steps, because the caller must read the annotations to learn the folders.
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
        Self {
            tree,
            budget: FileBudget::default(),
            annotations_path: String::new(),
            base: String::new(),
            non_files: Vec::new(),
            resembles: None,
        }
    }

    /// Finds the annotations in their usual place, or else where OLM would below `search_from`.
    pub fn annotations(
        &mut self,
        search_from: Option<&str>,
    ) -> Result<Option<SelectedFile<T::Handle>>> {
        let selected = match (self.tree.find(USUAL_ANNOTATIONS_PATH)?, search_from) {
            (TreeNode::File(file), _) => {
                Some(SelectedFile { path: USUAL_ANNOTATIONS_PATH.into(), file })
            }
            (TreeNode::Other(_), None) => None,
            (TreeNode::Other(_), Some(folder)) => {
                self.base = clean(folder);
                self.search()?
            }
        };
        if let Some(SelectedFile { path, file }) = &selected {
            self.budget.admit(path, file.size)?;
            self.annotations_path.clone_from(path);
        }
        Ok(selected)
    }

    /// Finds the same file as OLM. It walks in the order of names, follows no link to a folder, and
    /// skips what it cannot read. It leaves a folder when it finds annotations there, and uses the
    /// last that it finds. We walk in the reverse order, and so can stop at the first.
    fn search(&mut self) -> Result<Option<SelectedFile<T::Handle>>> {
        let mut pending = vec![Pending::Folder(self.base.clone())];
        let mut seen = 0;
        let mut path_bytes = 0;
        while let Some(next) = pending.pop() {
            let path = match next {
                Pending::Annotations(found) => return Ok(Some(found)),
                Pending::Folder(path) => path,
            };
            if SKIPPED_FOLDERS.contains(&path.as_str()) || path.len() > MAX_PATH_BYTES {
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
                        .help(format!("put it at {USUAL_ANNOTATIONS_PATH}")));
                }
                match node {
                    TreeNode::File(file) if name == ANNOTATIONS_FILE => {
                        pending.push(Pending::Annotations(SelectedFile {
                            path: join(&path, &name),
                            file,
                        }));
                        break;
                    }
                    TreeNode::File(_) if CATALOG_FILES.contains(&&*name) => {
                        self.resembles = Some(Lookalike::Catalog);
                    }
                    TreeNode::Other(Folder) if !is_link => {
                        pending.push(Pending::Folder(join(&path, &name)))
                    }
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
        if self.annotations_path == USUAL_ANNOTATIONS_PATH
            && layout.metadata != usual
            && layout.manifests != usual
        {
            metadata.extend(self.folder(&usual, false)?);
            metadata.sort_by(|first, second| first.path.cmp(&second.path));
        }
        Ok(Selection { manifests, metadata, non_files: self.non_files, resembles: self.resembles })
    }

    fn folder(
        &mut self,
        named: &str,
        among_manifests: bool,
    ) -> Result<Vec<SelectedFile<T::Handle>>> {
        let below_base = clean(&join(&self.base, named));
        let is_below_base = !self.base.is_empty()
            && matches!(self.tree.find(&below_base)?, TreeNode::Other(Folder));
        let folder = if is_below_base { &below_base } else { named };

        let mut files = Vec::new();
        for Child { name, node, .. } in self.tree.list(folder)? {
            let path = join(folder, &name);
            match node {
                TreeNode::File(_) if path == self.annotations_path => {}
                TreeNode::File(file) => {
                    self.budget.admit(&path, file.size)?;
                    files.push(SelectedFile { path, file });
                }
                TreeNode::Other(kind) => {
                    self.budget.admit(&path, 0)?;
                    self.non_files.push(NonFile { path, kind, among_manifests });
                }
            }
        }
        Ok(files)
    }
}
