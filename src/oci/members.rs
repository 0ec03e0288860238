//! The files of an OCI layout or of an image archive, read in place.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tar::EntryType;
use tokio::task::spawn_blocking;

use super::blob::BlobStream;
use super::digest::Digest;
use super::directory::{Directory, unreadable};
use super::limits::{MAX_LINKS, MAX_PATH_BYTES, SharedLimit, past_limit};
use super::manifest::invalid;
use super::tarball::{self, Compression, damaged};
use super::tree::{Tree, TreeNode, clean, name_from};
use crate::error::{ErrorKind, Result};
use crate::text::{count, printable};

/// Room for dozens of images of the most layers, while their names stay within 64 MiB.
const MAX_MEMBERS: usize = 8192;
/// Each chunk is one trip to a thread that may block.
const CHUNK_BYTES: u64 = 256 << 10;

pub enum Members {
    Folder(Directory),
    Tar { path: PathBuf, is_compressed: bool, index: BTreeMap<String, Member> },
}

pub enum Member {
    /// Its offset and its size.
    File(u64, u64),
    Link(String),
    /// Such as a device, or a file with holes.
    Unreadable,
}

/// Where one member's bytes are.
pub struct Extent {
    path: PathBuf,
    /// Then the offset counts decompressed bytes.
    is_compressed: bool,
    offset: u64,
    pub size: u64,
}

impl Members {
    /// Lists an archive, which may itself be compressed. It blocks.
    pub fn of_tar(path: &Path, max_bytes: u64) -> Result<Self> {
        let failed = |error| unreadable(path, &error);
        // It is read more than once, and opening a pipe can wait for ever.
        if !path.metadata().map_err(failed)?.is_file() {
            return Err(ErrorKind::Unavailable
                .because(format!("{} is not a regular file", path.display()))
                .help("save a pipe's content to a file, and name a layout's folder as oci:DIR"));
        }
        let mut file = BufReader::new(File::open(path).map_err(failed)?);
        let is_compressed = Compression::of(file.fill_buf().map_err(failed)?) != Compression::None;
        let mut index = BTreeMap::new();
        tarball::walk(file, &mut SharedLimit::new(max_bytes), |entry| {
            let name = clean(&name_from(&entry.path));
            let target = name_from(&entry.link);
            if index.len() == MAX_MEMBERS {
                return Err(past_limit("the archive", count(MAX_MEMBERS, "file")));
            }
            let member = match entry.entry_type {
                _ if name.len().max(target.len()) > MAX_PATH_BYTES => return Ok(()),
                EntryType::Directory | EntryType::XGlobalHeader if !index.contains_key(&name) => {
                    return Ok(());
                }
                // skopeo takes the first of a name, and docker the last. A digest tells them apart.
                _ if index.contains_key(&name) && digest_in(&name).is_none() => {
                    return Err(invalid(format!("it has {:.200} twice", printable(&name))));
                }
                EntryType::Regular if !entry.has_holes() => {
                    Member::File(entry.position, entry.size)
                }
                EntryType::Symlink if !target.starts_with('/') => {
                    Member::Link(clean(&format!("{name}/../{target}")))
                }
                EntryType::Symlink | EntryType::Link => Member::Link(clean(&target)),
                _ => Member::Unreadable,
            };
            index.insert(name, member);
            Ok(())
        })?;
        Ok(Self::Tar { path: path.to_owned(), is_compressed, index })
    }

    pub fn locate(&self, name: &str) -> Result<Extent> {
        let is_compressed = matches!(self, Self::Tar { is_compressed: true, .. });
        let extent = |path, offset, size| Some(Extent { path, is_compressed, offset, size });
        let extent = match self {
            Self::Folder(directory) => match directory.clone().find(&clean(name))? {
                TreeNode::File(file) => extent(file.handle, 0, file.size),
                TreeNode::Other(_) => None,
            },
            Self::Tar { path, index, .. } => {
                let chain = std::iter::successors(index.get(&clean(name)), |member| match member {
                    Member::Link(target) => index.get(target),
                    Member::File(..) | Member::Unreadable => None,
                });
                match chain.take(MAX_LINKS).last() {
                    Some(&Member::File(offset, size)) => extent(path.clone(), offset, size),
                    _ => None,
                }
            }
        };
        extent.ok_or_else(|| {
            ErrorKind::Invalid
                .because(format!("it has no file {:.200}", printable(name)))
                .help("oci: and oci-archive: have an index.json, docker-archive: a manifest.json")
        })
    }

    /// The name and the size of each.
    pub fn files_in(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let names: Vec<_> = match self {
            Self::Folder(it) => it.clone().list(folder)?.into_iter().map(|it| it.name).collect(),
            Self::Tar { index, .. } => {
                let names =
                    index.keys().filter_map(|it| it.strip_prefix(folder)?.strip_prefix('/'));
                names.map(String::from).collect()
            }
        };
        let sized = |name: String| {
            let size = self.locate(&format!("{folder}/{name}")).ok()?.size;
            Some((name, size))
        };
        Ok(names.into_iter().filter_map(sized).collect())
    }

    pub async fn open(&self, name: &str) -> Result<BlobStream> {
        let extent = self.locate(name)?;
        let length = Some(extent.size);
        let reader = spawn_blocking(move || extent.reader()).await??;
        let chunks = stream::try_unfold(reader, |mut reader| async move {
            let read = move || {
                let mut chunk = Vec::new();
                reader.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk).map_err(damaged)?;
                Ok((!chunk.is_empty()).then(|| (Bytes::from(chunk), reader)))
            };
            spawn_blocking(read).await?
        });
        Ok(BlobStream { length, chunks: chunks.boxed() })
    }
}

impl Extent {
    fn reader(&self) -> Result<io::Take<Box<dyn Read + Send>>> {
        let open = || -> io::Result<Box<dyn Read + Send>> {
            let mut file = File::open(&self.path)?;
            if !self.is_compressed {
                file.seek(SeekFrom::Start(self.offset))?;
                return Ok(Box::new(file));
            }
            let mut reader = tarball::decompress(Box::new(BufReader::new(file)))?;
            io::copy(&mut reader.by_ref().take(self.offset), &mut io::sink())?;
            Ok(reader)
        };
        open().map(|reader| reader.take(self.size)).map_err(|error| unreadable(&self.path, &error))
    }
}

/// Docker, skopeo and crane write `blobs/sha256/HEX`, `HEX.tar`, `HEX.tar.gz` and `sha256:HEX`.
pub fn digest_in(name: &str) -> Option<Digest> {
    let hex = name.rsplit(['/', ':']).next()?.split('.').next()?;
    Digest::parse(&format!("sha256:{hex}")).ok()
}
