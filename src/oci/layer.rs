//! Reads one layer into a list of its entries, with the content of only a few.

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use bytes::Bytes;
use tar::EntryType;

use super::limits::{ImageBudget, MAX_PATH_BYTES, past_limit};
use super::tarball;
use super::tree::{clean, name_from};
use crate::error::Result;
use crate::text::{count, in_mib};

pub struct Layer {
    pub entries: Vec<LayerEntry>,
    /// Keeps this layer's costs on the image's account.
    _drawn: ImageBudget,
}

pub struct LayerEntry {
    /// Cleaned, so that every spelling of a path is the same.
    pub path: Box<str>,
    pub mode: u32,
    pub kind: LayerEntryKind,
}

pub enum LayerEntryKind {
    File {
        size: u64,
        content: Option<Bytes>,
    },
    Folder,
    SymbolicLink(Arc<str>),
    HardLink(Box<str>),
    Special,
    /// It makes no file, but runtimes act on its name as on that of any entry.
    GlobalHeader,
}

/// Whether to keep a file's content, by its position in the layer and its path.
pub type Keep = Arc<dyn Fn(usize, &str) -> bool + Send + Sync>;

/// Is shown each file that is not kept, with its position and path, and may read it as it passes.
pub type Scan<'a> = &'a dyn Fn(usize, &str, &mut dyn Read) -> io::Result<()>;

pub fn read(
    input: impl BufRead + Send,
    keep: &Keep,
    scan: Scan<'_>,
    mut allowance: ImageBudget,
) -> Result<Layer> {
    let mut entries = Vec::new();
    let ImageBudget { bytes, entries: entry_count, path_bytes, kept_bytes } = &mut allowance;
    tarball::walk(input, bytes, |entry| {
        if !entry_count.reserve(1) {
            return Err(past_limit("the image", count(entry_count.total as usize, "file")));
        }
        let (path, target) = (name_from(&entry.path), name_from(&entry.link));
        if path.len().max(target.len()) > MAX_PATH_BYTES {
            return Err(past_limit("a path", count(MAX_PATH_BYTES, "byte")));
        }
        if !path_bytes.reserve((path.len() + target.len()) as u64) {
            return Err(past_limit("the length of all paths", in_mib(path_bytes.total)));
        }
        let path = clean(&path);
        let kind = match entry.entry_type {
            EntryType::Directory => LayerEntryKind::Folder,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let size = entry.size;
                let is_kept = keep(entries.len(), &path) && kept_bytes.reserve(size);
                if !is_kept && let Some(content) = entry.as_stream() {
                    scan(entries.len(), &path, content).map_err(tarball::damaged)?;
                }
                LayerEntryKind::File {
                    size,
                    content: is_kept.then(|| entry.content()).transpose()?.map(Into::into),
                }
            }
            EntryType::Symlink => LayerEntryKind::SymbolicLink(target.into()),
            EntryType::Link => LayerEntryKind::HardLink(clean(&target).into()),
            EntryType::Char | EntryType::Block | EntryType::Fifo => LayerEntryKind::Special,
            EntryType::XGlobalHeader => LayerEntryKind::GlobalHeader,
            _ => return Err(tarball::damaged(io::Error::other("an entry is of an unknown type"))),
        };
        entries.push(LayerEntry { path: path.into(), mode: entry.mode, kind });
        Ok(())
    })?;
    Ok(Layer { entries, _drawn: allowance })
}
