//! Reads the files of an OCI layout or of an image archive, without extracting the archive.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tar::EntryType;
use tokio::task::spawn_blocking;

use super::blob::BlobStream;
use super::compression::{Compression, decompress};
use super::digest::Digest;
use super::directory::{Directory, unreadable};
use super::limits::{MAX_LINKS, MAX_PATH_BYTES, SharedLimit, past_limit};
use super::manifest::invalid;
use super::tarball::{self, damaged};
use super::tree::{Tree, TreeNode, clean, name_from};
use crate::error::{ErrorKind, Result};
use crate::reason::Reason;
use crate::text::{count, printable};

/// Enough for dozens of images with the most layers, and few enough that their names fit in 64 MiB.
const MAX_MEMBERS: usize = 8192;
/// Chunks are large, because each one is read by a call to a blocking thread.
const CHUNK_BYTES: u64 = 256 << 10;

pub enum Members {
    Folder(Directory),
    Tar { path: PathBuf, is_compressed: bool, index: BTreeMap<String, Member> },
}

pub enum Member {
    File {
        offset: u64,
        size: u64,
    },
    Link(String),
    /// Such as a device, or a file with holes.
    Unreadable,
}

/// Where one member's bytes are.
pub struct Extent {
    path: PathBuf,
    /// If the archive is compressed, `offset` counts the bytes after decompression.
    is_compressed: bool,
    offset: u64,
    pub size: u64,
}

impl Members {
    /// Indexes an archive, which may itself be compressed. This blocks.
    pub fn of_tar(path: &Path, max_bytes: u64) -> Result<Self> {
        let failed = |error| unreadable(path, &error);
        // A pipe will not do: we read the archive more than once, and opening one can block for
        // ever.
        if !path.metadata().map_err(failed)?.is_file() {
            return Err(ErrorKind::Unavailable
                .because(format!("{} is not a regular file", path.display()))
                .help("save a pipe's content to a file, and name a layout's folder as oci:DIR"));
        }
        let mut file = BufReader::new(File::open(path).map_err(failed)?);
        let is_compressed = Compression::of(file.fill_buf().map_err(failed)?) != Compression::None;

        let mut index = BTreeMap::new();
        let mut limit = SharedLimit::new(max_bytes);
        tarball::walk(file, &mut limit, |entry| add_member(&mut index, entry))?;
        Ok(Self::Tar { path: path.to_owned(), is_compressed, index })
    }

    pub fn locate(&self, name: &str) -> Result<Extent> {
        match self {
            Self::Folder(directory) => {
                if let TreeNode::File(file) = directory.clone().find(&clean(name))? {
                    let (path, size) = (file.handle, file.size);
                    return Ok(Extent { path, is_compressed: false, offset: 0, size });
                }
            }
            Self::Tar { path, is_compressed, index } => {
                if let Some(&Member::File { offset, size }) = follow_links(index, &clean(name)) {
                    let (path, is_compressed) = (path.clone(), *is_compressed);
                    return Ok(Extent { path, is_compressed, offset, size });
                }
            }
        }
        Err(ErrorKind::Invalid
            .because(format!("it has no file {:.200}", printable(name)))
            .reason(Reason::InvalidImage)
            .help("oci: and oci-archive: have an index.json, docker-archive: a manifest.json"))
    }

    /// The name and the size of each file in `folder`.
    pub fn files_in(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let prefix = format!("{folder}/");
        let names: Vec<String> = match self {
            Self::Folder(directory) => {
                directory.clone().list(folder)?.into_iter().map(|child| child.name).collect()
            }
            Self::Tar { index, .. } => {
                index.keys().filter_map(|path| path.strip_prefix(&prefix)).map(Into::into).collect()
            }
        };

        let mut files = Vec::new();
        for name in names {
            if let Ok(extent) = self.locate(&format!("{prefix}{name}")) {
                files.push((name, extent.size));
            }
        }
        Ok(files)
    }

    pub async fn open(&self, name: &str) -> Result<BlobStream> {
        let extent = self.locate(name)?;
        let length = Some(extent.size);
        let reader = spawn_blocking(move || extent.reader()).await??;
        let chunks = stream::try_unfold(reader, |reader| async move {
            spawn_blocking(move || read_chunk(reader)).await?
        });
        Ok(BlobStream::new(length, chunks.boxed()))
    }
}

fn add_member(index: &mut BTreeMap<String, Member>, entry: &tarball::Entry<'_>) -> Result<()> {
    if index.len() == MAX_MEMBERS {
        return Err(past_limit("the archive", count(MAX_MEMBERS, "file")));
    }
    let name = clean(&name_from(&entry.path));
    let target = name_from(&entry.link);
    if name.len().max(target.len()) > MAX_PATH_BYTES {
        return Ok(());
    }

    if index.contains_key(&name) {
        // Of two members with one name, skopeo takes the first and docker the last. That is
        // harmless only if the name has a digest to check the content against.
        if digest_in(&name).is_none() {
            return Err(invalid(format!("it has {:.200} twice", printable(&name))));
        }
    } else if matches!(entry.entry_type, EntryType::Directory | EntryType::XGlobalHeader) {
        return Ok(());
    }

    let member = match entry.entry_type {
        EntryType::Regular if !entry.has_holes() => {
            Member::File { offset: entry.position, size: entry.size }
        }
        EntryType::Symlink if !target.starts_with('/') => {
            Member::Link(clean(&format!("{name}/../{target}")))
        }
        EntryType::Symlink | EntryType::Link => Member::Link(clean(&target)),
        _ => Member::Unreadable,
    };
    index.insert(name, member);
    Ok(())
}

fn follow_links<'a>(index: &'a BTreeMap<String, Member>, mut name: &'a str) -> Option<&'a Member> {
    for _ in 0..MAX_LINKS {
        match index.get(name)? {
            Member::Link(target) => name = target,
            member => return Some(member),
        }
    }
    None
}

/// Returns the next chunk together with the reader, or `None` at the end.
fn read_chunk<R: Read>(mut reader: R) -> Result<Option<(Bytes, R)>> {
    let mut chunk = Vec::new();
    reader.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk).map_err(damaged)?;
    Ok(if chunk.is_empty() { None } else { Some((chunk.into(), reader)) })
}

impl Extent {
    fn reader(&self) -> Result<io::Take<Box<dyn Read + Send>>> {
        let reader = self.open_at_offset().map_err(|error| unreadable(&self.path, &error))?;
        Ok(reader.take(self.size))
    }

    fn open_at_offset(&self) -> io::Result<Box<dyn Read + Send>> {
        let mut file = File::open(&self.path)?;
        if !self.is_compressed {
            file.seek(SeekFrom::Start(self.offset))?;
            return Ok(Box::new(file));
        }
        let mut reader = decompress(Box::new(BufReader::new(file)))?;
        io::copy(&mut reader.by_ref().take(self.offset), &mut io::sink())?;
        Ok(reader)
    }
}

/// The digest in a member's name. Docker, skopeo and crane write the names
/// `blobs/sha256/HEX`, `HEX.tar`, `HEX.tar.gz` and `sha256:HEX`.
pub fn digest_in(name: &str) -> Option<Digest> {
    let hex = name.rsplit(['/', ':']).next()?.split('.').next()?;
    Digest::parse(&format!("sha256:{hex}")).ok()
}
