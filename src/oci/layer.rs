//! Reads one layer into a list of its entries, with the content of only a few.

use std::io::{BufRead, Read};
use std::sync::Arc;

use bytes::Bytes;
use tar::EntryType;

use super::limits::{Allowance, MAX_PATH_BYTES, in_mib, past};
use super::tarball::{self, damaged};
use super::tree::{clean, name_from};
use crate::error::Result;
use crate::text::{count, grouped};

pub struct Layer {
    pub entries: Vec<Entry>,
    /// Keeps this layer's costs on the image's account.
    _drawn: Allowance,
}

pub struct Entry {
    /// Cleaned, so that every spelling of a path is the same.
    pub path: Box<str>,
    pub mode: u32,
    pub kind: Kind,
}

pub enum Kind {
    File { size: u64, content: Option<Bytes> },
    Folder,
    SymbolicLink(Arc<str>),
    HardLink(Box<str>),
    Special,
}

/// Whether to keep a file's content, by its position in the layer and its path.
pub type Keep = Arc<dyn Fn(usize, &str) -> bool + Send + Sync>;

pub fn read(input: impl BufRead + Send, keep: &Keep, mut allowance: Allowance) -> Result<Layer> {
    let mut entries = Vec::new();
    let Allowance { bytes, entries: entry_count, path_bytes, kept_bytes } = &mut allowance;
    tarball::walk(input, bytes, |entry| {
        if !entry_count.draw(1) {
            return Err(past("the image", count(entry_count.total as usize, "file")));
        }
        let sparse_name = pax_sparse_name(entry);
        let path = name_from(sparse_name.as_deref().unwrap_or(&entry.path_bytes()));
        let target = name_from(&entry.link_name_bytes().unwrap_or_default());
        if path.len().max(target.len()) > MAX_PATH_BYTES {
            return Err(past("a path", format!("{} bytes", grouped(MAX_PATH_BYTES))));
        }
        if !path_bytes.draw((path.len() + target.len()) as u64) {
            return Err(past("the length of all paths", in_mib(path_bytes.total)));
        }
        let (ends_in_slash, path) = (path.ends_with('/'), clean(&path));
        let kind = match entry.header().entry_type() {
            EntryType::XGlobalHeader => return Ok(()),
            EntryType::Directory => Kind::Folder,
            // How tar wrote a folder before it had a type for one.
            EntryType::Regular if ends_in_slash => Kind::Folder,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse
                if sparse_name.is_none() =>
            {
                let size = entry.size();
                let is_kept = keep(entries.len(), &path) && kept_bytes.draw(size);
                Kind::File { size, content: is_kept.then(|| content(entry)).transpose()? }
            }
            EntryType::Symlink => Kind::SymbolicLink(target.into()),
            EntryType::Link => Kind::HardLink(clean(&target).into()),
            _ => Kind::Special,
        };
        entries.push(Entry { path: path.into(), mode: entry.header().mode().unwrap_or(0), kind });
        Ok(())
    })?;
    Ok(Layer { entries, _drawn: allowance })
}

/// A file that is cut short fails the walk, once that meets the end.
fn content(entry: &mut tarball::Entry<'_, '_>) -> Result<Bytes> {
    let mut content = Vec::with_capacity(entry.size() as usize);
    entry.read_to_end(&mut content).map_err(damaged)?;
    Ok(content.into())
}

/// The tar crate does not expand PAX's sparse files, so their bytes must not pass for content.
fn pax_sparse_name(entry: &mut tarball::Entry<'_, '_>) -> Option<Vec<u8>> {
    // Asked about any other type, the crate would read the entry itself as records, whole.
    if !entry.header().entry_type().is_file() {
        return None;
    }
    let (mut is_sparse, mut name) = (false, None);
    for record in entry.pax_extensions().ok()??.flatten() {
        is_sparse |= record.key_bytes().starts_with(b"GNU.sparse.");
        if record.key_bytes() == b"GNU.sparse.name" {
            name = Some(record.value_bytes().to_vec());
        }
    }
    is_sparse.then(|| name.unwrap_or_else(|| entry.path_bytes().into_owned()))
}
