//! A tree of files, which may be a directory or the file system of an image.

use crate::error::Result;

/// Files whose content is not read until it is known to be wanted.
pub trait Tree {
    /// What a caller needs to read one file.
    type Handle;

    /// What `path` leads to, with links followed.
    fn find(&mut self, path: &str) -> Result<TreeNode<Self::Handle>>;

    /// The entries of `folder`, sorted by name. The list is empty if there is no such folder.
    fn list(&mut self, folder: &str) -> Result<Vec<Child<Self::Handle>>>;
}

pub enum TreeNode<H> {
    File(UnreadFile<H>),
    /// [`NonFileKind::BrokenLink`] also stands for a path that leads nowhere.
    Other(NonFileKind),
}

pub struct UnreadFile<H> {
    pub handle: H,
    pub size: u64,
    pub readable_by_all: bool,
}

pub struct Child<H> {
    pub name: String,
    pub is_link: bool,
    pub node: TreeNode<H>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NonFileKind {
    Folder,
    /// A link that dangles, loops, or leads out of the tree.
    BrokenLink,
    /// A device, pipe or socket.
    Special,
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

/// Normalises a path from the root, and drops its leading slash. `..` stops at the root.
pub fn clean(path: &str) -> String {
    let mut components = Vec::new();
    for component in path.split('/') {
        match component {
            "" | "." => {}
            ".." => {
                components.pop();
            }
            name => components.push(name),
        }
    }
    components.join("/")
}

/// Converts a file name to text, such that different names stay different. A byte that is not UTF-8
/// becomes `\xNN`, and so does a backslash that could be mistaken for such an escape.
pub fn name_from(bytes: &[u8]) -> String {
    let mut name = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        name.push_str(&chunk.valid().replace(r"\x", r"\x5cx"));
        name.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    name
}
