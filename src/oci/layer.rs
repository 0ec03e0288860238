//! Reads one layer into a list of its entries, and keeps the content of only the wanted files.

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use bytes::Bytes;
use tar::EntryType;

use super::limits::{ImageBudget, MAX_PATH_BYTES, SharedLimit, past_limit};
use super::tarball;
use super::tree::{clean, name_from};
use crate::error::Result;
use crate::text::{count, in_mib};

pub struct Layer {
    pub entries: Vec<LayerEntry>,
    /// Holds this layer's share of the image's limits for as long as the layer lives.
    _budget: ImageBudget,
}

impl Layer {
    /// The content of the file at this position, if it was kept.
    pub fn content_at(&self, position: usize) -> Option<&Bytes> {
        match &self.entries.get(position)?.kind {
            LayerEntryKind::File { content, .. } => content.as_ref(),
            _ => None,
        }
    }
}

pub struct LayerEntry {
    /// Normalised by [`clean`], so that every spelling of a path is the same.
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
    /// This creates no file, but runtimes act on its name as they do on any entry's.
    GlobalHeader,
}

/// Says whether to keep a file's content, given its position in the layer and its path.
pub type KeepFilter = Arc<dyn Fn(usize, &str) -> bool + Send + Sync>;

/// Is called with the position, the path and the content of each file that is not kept.
pub type Scan<'a> = &'a dyn Fn(usize, &str, &mut dyn Read) -> io::Result<()>;

pub fn read(
    input: impl BufRead + Send,
    keep: &KeepFilter,
    scan: Scan<'_>,
    mut budget: ImageBudget,
) -> Result<Layer> {
    let mut entries = Vec::new();
    let ImageBudget { bytes, entries: entry_count, path_bytes, kept_bytes } = &mut budget;
    tarball::walk(input, bytes, |entry| {
        if !entry_count.reserve(1) {
            return Err(past_limit("the image", count(entry_count.total as usize, "file")));
        }
        let path = name_from(&entry.path);
        let target = name_from(&entry.link);
        reserve_paths(path_bytes, &path, &target)?;

        let path = clean(&path);
        let position = entries.len();
        let kind = match entry.entry_type {
            EntryType::Directory => LayerEntryKind::Folder,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let mut content = None;
                if keep(position, &path) && kept_bytes.reserve(entry.size) {
                    content = Some(entry.content()?.into());
                } else if let Some(stream) = entry.as_stream() {
                    scan(position, &path, stream).map_err(tarball::damaged)?;
                }
                LayerEntryKind::File { size: entry.size, content }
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
    Ok(Layer { entries, _budget: budget })
}

fn reserve_paths(path_bytes: &mut SharedLimit, path: &str, link_target: &str) -> Result<()> {
    if path.len().max(link_target.len()) > MAX_PATH_BYTES {
        return Err(past_limit("a path", count(MAX_PATH_BYTES, "byte")));
    }
    if !path_bytes.reserve((path.len() + link_target.len()) as u64) {
        return Err(past_limit("the length of all paths", in_mib(path_bytes.total)));
    }
    Ok(())
}
