//! Lists the files of a catalog: all files below its folder, but for those that an `.indexignore`
//! names.

use super::ignore::{self, Pattern};
use crate::error::Result;
use crate::oci::limits::{MAX_PATH_BYTES, MAX_TOTAL_PATH_BYTES, past_limit};
use crate::oci::tree::{Child, NonFileKind, Tree, TreeNode, UnreadFile, join};
use crate::text::{count, in_mib, printable};

pub use super::ignore::FILE_NAME as IGNORE_FILE;

/// Room for a file for each bundle of the largest catalogs, and for opm's cache beside them.
pub const MAX_FILES: usize = 150_000;
/// Each file is matched against each pattern. A real `.indexignore` has a dozen.
const MAX_PATTERNS: usize = 256;
const MAX_IGNORE_BYTES: u64 = 32 << 10;

/// A path from the catalog's folder, and the file or other entry that lies there.
pub type Found<H> = (String, TreeNode<H>);

/// Reads the content of an `.indexignore`.
type ReadFile<'a, H> = &'a dyn Fn(&UnreadFile<H>) -> Result<bytes::Bytes>;

/// The result is sorted by path.
pub fn files<T: Tree>(
    tree: &mut T,
    root: &str,
    read_file: ReadFile<'_, T::Handle>,
) -> Result<Vec<Found<T::Handle>>> {
    let mut found = Vec::new();
    let mut patterns = Vec::new();
    let mut counter = PathCounter::default();
    // Each folder comes with the number of patterns that it inherits from the folders above it.
    let mut folders = vec![(String::new(), 0)];
    while let Some((folder, inherited)) = folders.pop() {
        let children = tree.list(&join(root, &folder))?;
        patterns.truncate(inherited);
        let ignore_file = children.iter().find(|child| child.name == IGNORE_FILE);
        if let Some(Child { node: TreeNode::File(file), .. }) = ignore_file {
            add_patterns(&mut patterns, &folder, file, read_file)?;
        }
        for Child { name, is_link, node } in children {
            let path = join(&folder, &name);
            counter.count(&path)?;
            // The kubelet keeps the content of a mounted ConfigMap in `..data`, and links to it.
            if name == IGNORE_FILE || name == ".git" || name.starts_with("..") {
                continue;
            }
            if matches!(node, TreeNode::Other(NonFileKind::Folder)) && !is_link {
                folders.push((path, patterns.len()));
            } else if !ignore::is_ignored(&patterns, &path) {
                found.push((path, node));
            }
        }
    }
    found.sort_by(|(left, _), (right, _)| left.cmp(right));
    Ok(found)
}

fn add_patterns<H>(
    patterns: &mut Vec<Pattern>,
    folder: &str,
    ignore_file: &UnreadFile<H>,
    read_file: ReadFile<'_, H>,
) -> Result<()> {
    let path = printable(&join(folder, IGNORE_FILE)).into_owned();
    if ignore_file.size > MAX_IGNORE_BYTES {
        return Err(past_limit(&path, count(MAX_IGNORE_BYTES as usize, "byte")));
    }
    let content = read_file(ignore_file)?;
    let depth = folder.split_terminator('/').count();
    patterns.extend(ignore::parse(&String::from_utf8_lossy(&content), depth));
    if patterns.len() > MAX_PATTERNS {
        return Err(past_limit(&path, count(MAX_PATTERNS, "pattern")));
    }
    Ok(())
}

/// Counts a catalog's paths against the limits.
#[derive(Default)]
struct PathCounter {
    paths: usize,
    bytes: usize,
}

impl PathCounter {
    fn count(&mut self, path: &str) -> Result<()> {
        self.paths += 1;
        self.bytes += path.len();
        if self.paths > MAX_FILES {
            return Err(past_limit("the catalog", count(MAX_FILES, "file")));
        }
        if path.len() > MAX_PATH_BYTES {
            return Err(past_limit("a path", count(MAX_PATH_BYTES, "byte")));
        }
        if self.bytes > MAX_TOTAL_PATH_BYTES {
            return Err(past_limit("the length of its paths", in_mib(MAX_TOTAL_PATH_BYTES)));
        }
        Ok(())
    }
}
