//! Walks a tar stream, plain or compressed, as Go does and within limits.
//!
//! The tar crate's own walk has no limits, and misreads PAX records.

use std::io::{self, BufRead, Read, Take};

use tar::EntryType;

use super::compression::{decompress, not_a_tar};
use super::limits::{MAX_HEADER_BYTES, SharedLimit, past_limit};
use super::pax::{Records, decimal};
use super::sparse::{self, PaxForm, Piece};
use super::tar_header::{BLOCK_BYTES, Header, until_nul};
use crate::error::{Error, ErrorKind, Result, causes};
use crate::reason::Reason;
use crate::text::{in_mib, printable};

const BLOCK: u64 = BLOCK_BYTES as u64;
/// Go reads no content for these types, whatever size their header gives.
const HEADER_ONLY: [EntryType; 6] = {
    use EntryType::*;
    [Link, Symlink, Char, Block, Directory, Fifo]
};

/// With these attributes, overlayfs gives a folder or a file the content of another.
const OVERLAY_ATTRIBUTES: [&str; 4] = [
    "SCHILY.xattr.trusted.overlay.redirect",
    "SCHILY.xattr.trusted.overlay.metacopy",
    "SCHILY.xattr.user.overlay.redirect",
    "SCHILY.xattr.user.overlay.metacopy",
];

/// A file, a folder or a link, with its PAX records and long names applied.
pub struct Entry<'a> {
    pub entry_type: EntryType,
    pub mode: u32,
    pub path: Vec<u8>,
    pub link: Vec<u8>,
    /// This includes the holes of a sparse file.
    pub size: u64,
    /// Where its bytes begin in the stream.
    pub position: u64,
    pieces: Vec<Piece>,
    stored: Take<&'a mut dyn Read>,
}

impl Entry<'_> {
    pub fn has_holes(&self) -> bool {
        self.pieces.iter().map(|piece| piece.length).sum::<u64>() != self.size
    }

    /// The content as a stream. Returns `None` for a file with holes.
    pub fn as_stream(&mut self) -> Option<&mut dyn Read> {
        if self.has_holes() { None } else { Some(&mut self.stored) }
    }

    pub fn content(&mut self) -> Result<Vec<u8>> {
        let mut content = Vec::with_capacity(self.size as usize);
        for Piece { offset, length } in std::mem::take(&mut self.pieces) {
            content.resize(offset as usize, 0);
            self.stored.by_ref().take(length).read_to_end(&mut content).map_err(damaged)?;
        }
        content.resize(self.size as usize, 0);
        Ok(content)
    }
}

/// Calls `visit` for each entry, and reads `input` to its end. The decompressed size counts against
/// the limit `bytes`.
pub fn walk(
    input: impl BufRead + Send,
    bytes: &mut SharedLimit,
    mut visit: impl FnMut(&mut Entry<'_>) -> Result<()>,
) -> Result<()> {
    let input = decompress(Box::new(input)).map_err(damaged)?;
    let mut stream = TarReader { input, bytes, position: 0 };
    while let Some(mut entry) = stream.next_entry().map_err(damaged)? {
        visit(&mut entry)?;
        io::copy(&mut entry.stored, &mut io::sink()).map_err(damaged)?;
        if entry.stored.limit() > 0 {
            return Err(damaged(io::Error::other("it ends in the middle of a file")));
        }
    }

    // A compressed stream's checksum lies past the end of the archive.
    let mut buffer = [0; 8 * BLOCK as usize];
    while let length @ 1.. = stream.input.read(&mut buffer).map_err(damaged)? {
        stream.count_bytes(length as u64).map_err(damaged)?;
    }
    Ok(())
}

struct TarReader<'a> {
    input: Box<dyn Read + Send + 'a>,
    bytes: &'a mut SharedLimit,
    /// The bytes up to here are counted against the limit. A file's content is counted at its
    /// header, so that a huge file is refused before it is read.
    position: u64,
}

/// The content of the extension headers before an entry. A field is empty if its header is absent.
#[derive(Default)]
struct Extensions {
    pax: Vec<u8>,
    path: Vec<u8>,
    link: Vec<u8>,
}

/// How a file's bytes are stored.
struct Layout {
    size: u64,
    stored: u64,
    pieces: Vec<Piece>,
}

impl TarReader<'_> {
    fn next_entry(&mut self) -> io::Result<Option<Entry<'_>>> {
        let start = self.position;
        let Some((header, extensions)) = self.headers(start)? else { return Ok(None) };
        let records = Records::parse(&extensions.pax)?;
        if OVERLAY_ATTRIBUTES.iter().any(|key| records.get(key).is_some()) {
            return Err(io::Error::other("an entry has attributes that redirect overlayfs"));
        }

        let mut path = effective_name(&extensions.path, records.get("path"), &header.path());
        let link = effective_name(&extensions.link, records.get("linkpath"), header.link());
        let mut entry_type = header.entry_type();
        if header.is_untyped() && path.ends_with(b"/") {
            entry_type = EntryType::Directory;
        }

        let layout = self.layout(start, &header, entry_type, &records)?;
        if !matches!(entry_type, EntryType::GNUSparse | EntryType::XGlobalHeader)
            && PaxForm::of(&records).is_some()
            && let Some(real_name) = records.get("GNU.sparse.name")
        {
            path = real_name.to_vec();
        }

        let Layout { size, stored, pieces } = layout;
        let position = self.position;
        let mode = header.mode();
        self.count_bytes(stored)?;
        let stored = (&mut self.input as &mut dyn Read).take(stored);
        Ok(Some(Entry { entry_type, mode, path, link, size, position, pieces, stored }))
    }

    /// Reads the next entry's own header, and the extension headers before it.
    fn headers(&mut self, start: u64) -> io::Result<Option<(Header, Extensions)>> {
        let mut extensions = Extensions::default();
        while let Some(header) = self.header()? {
            let mut content = || self.extension(start, header.size()?);
            match header.entry_type() {
                EntryType::XHeader => {
                    extensions.pax = content()?;
                    // A later PAX header replaces this one, but Go would already have failed on it.
                    Records::parse(&extensions.pax)?;
                }
                EntryType::GNULongName => extensions.path = until_nul(&content()?).to_vec(),
                EntryType::GNULongLink => extensions.link = until_nul(&content()?).to_vec(),
                // Go returns this as an entry of its own, and does not apply it to later entries.
                EntryType::XGlobalHeader => {
                    let own = Extensions { pax: content()?, ..Extensions::default() };
                    return Ok(Some((header, own)));
                }
                _ => return Ok(Some((header, extensions))),
            }
        }
        Ok(None)
    }

    /// Works out how the entry is stored. This reads a sparse file's map, if that follows the
    /// header.
    fn layout(
        &mut self,
        start: u64,
        header: &Header,
        entry_type: EntryType,
        records: &Records<'_>,
    ) -> io::Result<Layout> {
        records.check_numbers()?;
        let form = PaxForm::of(records);
        if HEADER_ONLY.contains(&entry_type) || entry_type == EntryType::XGlobalHeader {
            if form.is_some() {
                return Err(io::Error::other("an entry is sparse, and is not a file"));
            }
            return Ok(Layout { size: 0, stored: 0, pieces: Vec::new() });
        }

        let mut stored = match records.get("size") {
            Some(digits) => decimal(digits)?,
            None => header.size()?,
        };
        let mut size = stored;
        let mut pieces = Vec::new();
        if entry_type == EntryType::GNUSparse {
            let (real_size, map) = header.gnu_sparse()?;
            size = real_size;
            let mut has_more = sparse::add_old_pieces(map, &mut pieces)?;
            while has_more {
                has_more = sparse::add_old_pieces(&self.extension(start, BLOCK)?, &mut pieces)?;
            }
        } else if let Some(form) = form {
            if let Some(digits) =
                records.get("GNU.sparse.size").or(records.get("GNU.sparse.realsize"))
            {
                size = decimal(digits)?;
            }
            pieces = match form {
                PaxForm::MapInRecords => sparse::pieces_in_records(records)?,
                PaxForm::MapInContent => sparse::pieces_in_content(|| {
                    stored = stored.checked_sub(BLOCK).ok_or_else(sparse::inconsistent)?;
                    self.extension(start, BLOCK)
                })?,
            };
        } else {
            pieces.push(Piece { offset: 0, length: stored });
        }
        sparse::check(&pieces, size, stored)?;
        Ok(Layout { size, stored, pieces })
    }

    /// Returns `None` at the end of the archive.
    fn header(&mut self) -> io::Result<Option<Header>> {
        let is_first = self.position == 0;
        let padding = self.position.next_multiple_of(BLOCK) - self.position;
        let block = self.read(padding + BLOCK)?;
        // Some builders stop at the last file's last byte, and runtimes accept that.
        let block = block.get(padding as usize..).unwrap_or_default();
        if block.iter().all(|byte| *byte == 0) {
            if self.read(BLOCK)?.iter().any(|byte| *byte != 0) {
                return Err(io::Error::other("more follows an empty header"));
            }
            return Ok(None);
        }
        match Header::parse(block) {
            Err(_) if is_first && !Header::is_recognisable(block) => Err(not_a_tar(block)),
            result => result.map(Some),
        }
    }

    /// Reads more header data for the entry that began at `start`.
    fn extension(&mut self, start: u64, length: u64) -> io::Result<Vec<u8>> {
        if (self.position - start).saturating_add(length) > MAX_HEADER_BYTES {
            return Err(io::Error::other(past_limit("a tar header", in_mib(MAX_HEADER_BYTES))));
        }
        let bytes = self.read(length)?;
        if bytes.len() as u64 != length {
            return Err(io::Error::other("it ends in the middle of a header"));
        }
        Ok(bytes)
    }

    /// Returns fewer bytes than `length` at the end of the stream.
    fn read(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length as usize);
        self.input.by_ref().take(length).read_to_end(&mut bytes)?;
        self.count_bytes(bytes.len() as u64)?;
        Ok(bytes)
    }

    fn count_bytes(&mut self, length: u64) -> io::Result<()> {
        if !self.bytes.reserve(length) {
            return Err(io::Error::other(past_limit(
                "the decompressed data",
                in_mib(self.bytes.total),
            )));
        }
        self.position += length;
        Ok(())
    }
}

/// As in Go, a GNU long name takes precedence over a PAX record, and that over the header's field.
fn effective_name(gnu: &[u8], pax: Option<&[u8]>, in_header: &[u8]) -> Vec<u8> {
    if gnu.is_empty() { pax.unwrap_or(in_header).to_vec() } else { gnu.to_vec() }
}

/// Converts a failure to read a tar. If it wraps an error of ours, that is returned unchanged.
pub fn damaged(error: io::Error) -> Error {
    if let Some(ours) = causes(&error).find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    let cause = error.to_string();
    ErrorKind::Invalid
        .because(format!("not a readable tar archive: {:.200}", printable(&cause)))
        .reason(Reason::InvalidImage)
        .help("build the image again; its layers must be tar, plain or with gzip or zstd")
}
