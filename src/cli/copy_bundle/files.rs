//! Copies a bundle's files to a volume, from inside a container of the bundle's image.
//!
//! The image chooses that container's variables and files. So the container has no token, and the
//! container that reads the copy trusts it no more than any other directory.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::bundle::{File, NonFile};
use crate::error::{Error, ErrorKind, Result};
use crate::oci::directory::{Directory, unreadable};
use crate::oci::tree::{Child, NonFileKind, Tree, TreeNode, clean};
use crate::source::read_tree;
use crate::text::printable;

const MOUNT_TABLE: &str = "/proc/self/mountinfo";

/// Copies only what `unpack` would read, within the same limits, and with each link resolved.
pub fn copy_bundle(root: &Path, volume: &Path) -> Result<()> {
    let files = read_tree(ImageFiles::open(root)?, None)?;
    for file in files.annotations.iter().chain(&files.manifests).chain(&files.metadata) {
        write_file(volume, file).map_err(|error| cannot_copy(&file.path, &error))?;
    }
    for entry in &files.non_files {
        write_placeholder(volume, entry).map_err(|error| cannot_copy(&entry.path, &error))?;
    }
    Ok(())
}

fn write_file(volume: &Path, file: &File) -> io::Result<()> {
    fs::File::create_new(create_parents(volume, &file.path)?)?.write_all(&file.content)
}

/// `unpack` must still report an entry that is not a file, so we leave one of the same effect. A
/// link to itself is broken in any container.
fn write_placeholder(volume: &Path, entry: &NonFile) -> io::Result<()> {
    let path = create_parents(volume, &entry.path)?;
    match entry.kind {
        NonFileKind::Folder => fs::create_dir_all(path),
        NonFileKind::BrokenLink | NonFileKind::Special => {
            symlink(path.file_name().unwrap_or_default(), &path)
        }
    }
}

/// Returns where `path` goes in the volume, after creating the folders above it.
fn create_parents(volume: &Path, path: &str) -> io::Result<PathBuf> {
    let destination = volume.join(clean(path));
    fs::create_dir_all(destination.parent().unwrap_or(volume))?;
    Ok(destination)
}

fn cannot_copy(path: &str, error: &io::Error) -> Error {
    ErrorKind::Unforeseen.because(format!("cannot copy {}: {error}", printable(path)))
}

/// A container's files without what is mounted there, such as `/proc`, `/etc/hosts` or a node's
/// subscription keys. A link in the image must not bring those into the ConfigMap.
struct ImageFiles {
    directory: Directory,
    root: PathBuf,
    mount_points: Vec<PathBuf>,
}

impl ImageFiles {
    fn open(root: &Path) -> Result<Self> {
        let directory = Directory::open(root)?;
        let root = root.canonicalize().map_err(|error| unreadable(root, &error))?;
        let table =
            fs::read(MOUNT_TABLE).map_err(|error| unreadable(MOUNT_TABLE.as_ref(), &error))?;
        let mut mount_points = mount_points(&table);
        // The mounts at and above the root hold the image itself.
        mount_points.retain(|point| !root.starts_with(point));
        Ok(Self { directory, root, mount_points })
    }

    fn is_mounted(&self, real_path: &Path) -> bool {
        self.mount_points.iter().any(|point| real_path.starts_with(point))
    }

    fn hide_if_mounted(&self, node: TreeNode<PathBuf>) -> TreeNode<PathBuf> {
        match node {
            TreeNode::File(file) if self.is_mounted(&file.handle) => {
                TreeNode::Other(NonFileKind::BrokenLink)
            }
            node => node,
        }
    }
}

impl Tree for ImageFiles {
    type Handle = PathBuf;

    fn find(&mut self, path: &str) -> Result<TreeNode<PathBuf>> {
        let node = self.directory.find(path)?;
        Ok(self.hide_if_mounted(node))
    }

    fn list(&mut self, folder: &str) -> Result<Vec<Child<PathBuf>>> {
        if self.root.join(folder).canonicalize().is_ok_and(|real| self.is_mounted(&real)) {
            return Ok(Vec::new());
        }
        let children = self.directory.list(folder)?.into_iter();
        Ok(children
            .map(|child| Child { node: self.hide_if_mounted(child.node), ..child })
            .collect())
    }
}

/// The mount point is the fifth field of each line.
fn mount_points(table: &[u8]) -> Vec<PathBuf> {
    let mut points = Vec::new();
    for line in table.split(|byte| *byte == b'\n') {
        if let Some(field) = line.split(|byte| *byte == b' ').nth(4) {
            points.push(OsString::from_vec(unescape(field)).into());
        }
    }
    points
}

/// The kernel writes white space and backslashes as a backslash and three octal digits.
fn unescape(field: &[u8]) -> Vec<u8> {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let (octal, rest) = piece.split_at_checked(3).unwrap_or_default();
        if let Ok(byte) = u8::from_str_radix(&String::from_utf8_lossy(octal), 8) {
            path.push(byte);
        }
        path.extend(rest);
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_point_may_have_any_name() {
        let table =
            b"1 0 0:1 / / rw - overlay overlay rw\n2 1 8:1 /x /a\\040b\\134/hosts rw - ext4\n";
        assert_eq!(mount_points(table), [Path::new("/"), Path::new("/a b\\/hosts")]);
    }
}
