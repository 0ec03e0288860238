//! Lists the files of a catalog: all below its folder, less those that an `.indexignore` names.

use super::ignore::{self, Pattern};
use crate::error::Result;
use crate::oci::limits::{MAX_PATH_BYTES, MAX_TOTAL_PATH_BYTES, past_limit};
use crate::oci::tree::{Child, NonFileKind, Tree, TreeNode, UnreadFile, join};
use crate::text::{count, in_mib, printable};

pub use super::ignore::FILE_NAME as IGNORE_FILE;

/// Room for a file for each bundle of the largest catalogs, and for opm's cache beside them.
pub const MAX_FILES: usize = 150_000;
/// Each file is held against each pattern. Real files have a dozen.
const MAX_PATTERNS: usize = 256;
const MAX_IGNORE_BYTES: u64 = 32 << 10;

/// Its path from the catalog's folder, and the file or what stands in its place.
pub type Found<H> = (String, TreeNode<H>);

/// Gives the content of an `.indexignore`.
type Content<'a, H> = &'a dyn Fn(&UnreadFile<H>) -> Result<bytes::Bytes>;

/// Sorted by path.
pub fn files<T: Tree>(
    tree: &mut T,
    root: &str,
    content: Content<'_, T::Handle>,
) -> Result<Vec<Found<T::Handle>>> {
    let (mut found, mut patterns) = (Vec::new(), Vec::<Pattern>::new());
    // Each folder, with how many patterns hold above it.
    let mut pending = vec![(String::new(), 0)];
    let (mut seen, mut path_bytes) = (0, 0);
    while let Some((folder, inherited)) = pending.pop() {
        let children = tree.list(&join(root, &folder))?;
        patterns.truncate(inherited);
        let own = children.iter().find(|child| child.name == IGNORE_FILE);
        if let Some(Child { node: TreeNode::File(file), .. }) = own {
            let path = printable(&join(&folder, IGNORE_FILE)).into_owned();
            if file.size > MAX_IGNORE_BYTES {
                return Err(past_limit(&path, count(MAX_IGNORE_BYTES as usize, "byte")));
            }
            let depth = folder.split_terminator('/').count();
            patterns.extend(ignore::patterns(&String::from_utf8_lossy(&content(file)?), depth));
            if patterns.len() > MAX_PATTERNS {
                return Err(past_limit(&path, count(MAX_PATTERNS, "pattern")));
            }
        }
        for Child { name, is_link, node } in children {
            let path = join(&folder, &name);
            (seen, path_bytes) = (seen + 1, path_bytes + path.len());
            if seen > MAX_FILES {
                return Err(past_limit("the catalog", count(MAX_FILES, "file")));
            } else if path.len() > MAX_PATH_BYTES {
                return Err(past_limit("a path", count(MAX_PATH_BYTES, "byte")));
            } else if path_bytes > MAX_TOTAL_PATH_BYTES {
                return Err(past_limit("the length of its paths", in_mib(MAX_TOTAL_PATH_BYTES)));
            }
            match node {
                // The kubelet keeps the content of a mounted ConfigMap in `..data`, and links to it.
                _ if name == IGNORE_FILE || name == ".git" || name.starts_with("..") => {}
                TreeNode::Other(NonFileKind::Folder) if !is_link => {
                    pending.push((path, patterns.len()))
                }
                _ if ignore::is_ignored(&patterns, &path) => {}
                node => found.push((path, node)),
            }
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(found)
}
