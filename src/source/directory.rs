//! Reads a bundle's files from a directory.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::nested;
use super::select::FileSelector;
use crate::bundle::{Files, Layout};
use crate::error::{ErrorKind, Result};
use crate::oci::directory::{Directory, unreadable};
use crate::oci::tree::{Tree, UnreadFile};
use crate::text::printable;

/// Reads the folders that the annotations name, or else those of `fixed_layout`. This blocks.
pub fn read(path: &Path, fixed_layout: Option<&Layout>) -> Result<Files> {
    let mut files = read_tree(Directory::open(path)?, fixed_layout)?;
    if files.manifests.is_empty() && files.annotations.is_some() {
        files.resembles = nested::lookalike(path);
    }
    Ok(files)
}

/// Like [`read`], for any view of this machine's files.
pub fn read_tree(
    tree: impl Tree<Handle = PathBuf>,
    fixed_layout: Option<&Layout>,
) -> Result<Files> {
    let mut selector = FileSelector::new(tree);
    let search_from = if fixed_layout.is_some() { None } else { Some("") };
    let mut annotations = None;
    if let Some(selected) = selector.annotations(search_from)? {
        let content = read_file(&selected.file)?;
        annotations = Some(selected.with_content(content));
    }

    let layout = match fixed_layout {
        Some(layout) => layout.clone(),
        None => Layout::named_by(annotations.as_ref()),
    };
    selector.folders(&layout)?.read(annotations, read_file)
}

/// Reads no more than the size that was checked against the limits, even if the file has grown.
fn read_file(file: &UnreadFile<PathBuf>) -> Result<Bytes> {
    let mut content = Vec::with_capacity(file.size as usize);
    fs::File::open(&file.handle)
        .and_then(|opened| opened.take(file.size + 1).read_to_end(&mut content))
        .map_err(|error| unreadable(&file.handle, &error))?;
    if content.len() as u64 != file.size {
        let path = file.handle.to_string_lossy();
        return Err(ErrorKind::Temporary
            .because(format!("{} changed while it was being read", printable(&path))));
    }
    Ok(content.into())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;
    use std::os::unix::net::UnixListener;

    use super::*;
    use crate::oci::tree::NonFileKind;

    fn bundle() -> (tempfile::TempDir, PathBuf) {
        let outside = tempfile::tempdir().unwrap();
        let root = outside.path().join("bundle");
        fs::create_dir_all(root.join("manifests")).unwrap();
        fs::write(outside.path().join("secret"), "outside").unwrap();
        fs::write(root.join("shared"), "inside").unwrap();
        (outside, root)
    }

    #[test]
    fn links_are_followed_within_the_directory_and_never_out_of_it() {
        let (outside, root) = bundle();
        let link =
            |name, target: &Path| symlink(target, root.join("manifests").join(name)).unwrap();
        link("a", "../shared".as_ref());
        link("b", "../../secret".as_ref());
        link("c", &outside.path().join("secret"));
        link("d", "d".as_ref());
        UnixListener::bind(root.join("manifests/e")).unwrap();
        symlink("..", root.join("metadata")).unwrap();

        let files = read(&root, None).unwrap();
        assert_eq!(files.manifests, [crate::bundle::File::new("manifests/a", "inside")]);
        assert_eq!(files.metadata, []);
        let kinds: Vec<_> = files.non_files.iter().map(|entry| entry.kind).collect();
        assert_eq!(kinds, [&[NonFileKind::BrokenLink; 3][..], &[NonFileKind::Special]].concat());
    }

    #[test]
    fn annotations_elsewhere_are_sought_unless_the_layout_is_fixed() {
        let (_outside, root) = bundle();
        fs::write(root.join("annotations.yaml"), "").unwrap();
        assert_eq!(read(&root, None).unwrap().annotations.unwrap().path, "annotations.yaml");
        assert_eq!(read(&root, Some(&Layout::default())).unwrap().annotations, None);
    }

    #[test]
    fn a_huge_file_is_refused_by_its_size() {
        let (_outside, root) = bundle();
        fs::File::create(root.join("manifests/a")).unwrap().set_len(1 << 36).unwrap();
        assert_eq!(read(&root, None).unwrap_err().kind, ErrorKind::TooLarge);
    }

    #[test]
    fn what_is_not_a_directory_is_named() {
        let (_outside, root) = bundle();
        let message = |name| read(&root.join(name), None).unwrap_err().message;
        assert!(message("absent").starts_with("no such directory"));
        assert!(message("shared").ends_with("is not a directory"));
    }
}
