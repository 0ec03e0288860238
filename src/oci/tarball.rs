//! Walks a tar stream, plain or compressed, as Go does and within limits.
//!
//! The tar crate decodes each header. Its own walk has no limits, and misreads PAX records.

use std::io::{self, BufRead, BufReader, Read, Take};

use flate2::bufread::MultiGzDecoder;
use tar::{EntryType, GnuExtSparseHeader, GnuHeader, GnuSparseHeader, Header};

use super::limits::{MAX_HEADER_BYTES, MAX_ZSTD_WINDOW_LOG, Share, past};
use super::pax;
use crate::error::{Error, ErrorKind, Result, causes};
use crate::text::{in_mib, printable};

const BLOCK: u64 = 512;
/// Inflating is several times slower when it is asked for a header at a time.
const BUFFER_BYTES: usize = 64 << 10;
/// Go reads no content after these, whatever size they give.
const HEADER_ONLY: [EntryType; 6] = {
    use EntryType::*;
    [Link, Symlink, Char, Block, Directory, Fifo]
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    /// By the first bytes, as runtimes do it: media types are often wrong.
    pub fn of(start: &[u8]) -> Self {
        match start {
            [0x1f, 0x8b, 0x08, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            _ => Self::None,
        }
    }
}

/// Reads all members or frames. The input is boxed, so that the binary holds each decoder once.
pub fn decompress<'a>(
    mut input: Box<dyn BufRead + Send + 'a>,
) -> io::Result<Box<dyn Read + Send + 'a>> {
    let mut start = Vec::new();
    input.by_ref().take(4).read_to_end(&mut start)?;
    let compression = Compression::of(&start);
    let input = io::Cursor::new(start).chain(input);
    let decoder: Box<dyn Read + Send> = match compression {
        Compression::None => return Ok(Box::new(input)),
        Compression::Gzip => Box::new(MultiGzDecoder::new(input)),
        Compression::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(input)?;
            decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
            Box::new(decoder)
        }
    };
    Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, decoder)))
}

/// A file, a folder or a link, with what the headers before it say of it.
pub struct Entry<'a> {
    pub header: Header,
    pub path: Vec<u8>,
    pub link: Vec<u8>,
    /// With the holes of a sparse file.
    pub size: u64,
    /// Where its bytes begin in the stream.
    pub position: u64,
    /// Its bytes are not its content, and we do not expand this form.
    pub is_pax_sparse: bool,
    /// The offset and the length of each piece that is stored.
    pieces: Vec<(u64, u64)>,
    stored: Take<&'a mut dyn Read>,
}

impl Entry<'_> {
    /// `None` for a file with holes.
    pub fn as_stream(&mut self) -> Option<&mut dyn Read> {
        (self.stored.limit() == self.size).then_some(&mut self.stored)
    }

    pub fn content(&mut self) -> Result<Vec<u8>> {
        let mut content = Vec::with_capacity(self.size as usize);
        for (offset, length) in std::mem::take(&mut self.pieces) {
            content.resize(offset as usize, 0);
            self.stored.by_ref().take(length).read_to_end(&mut content).map_err(damaged)?;
        }
        content.resize(self.size as usize, 0);
        Ok(content)
    }
}

/// Shows `visit` each entry, and reads `input` to its end. What it expands to is drawn on `bytes`.
pub fn walk(
    input: impl BufRead + Send,
    bytes: &mut Share,
    mut visit: impl FnMut(&mut Entry<'_>) -> Result<()>,
) -> Result<()> {
    let input = decompress(Box::new(input)).map_err(damaged)?;
    let mut stream = Stream { input, bytes, position: 0 };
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
        stream.pay(length as u64).map_err(damaged)?;
    }
    Ok(())
}

struct Stream<'a> {
    input: Box<dyn Read + Send + 'a>,
    bytes: &'a mut Share,
    /// All before it is paid for. Paying for a file at its header stops a huge one before it is read.
    position: u64,
}

/// What the headers before an entry say. As for Go, a GNU name outranks a PAX record.
#[derive(Default)]
struct Extensions {
    pax: Vec<u8>,
    path: Option<Vec<u8>>,
    link: Option<Vec<u8>>,
}

impl Stream<'_> {
    fn next_entry(&mut self) -> io::Result<Option<Entry<'_>>> {
        let (start, mut extensions) = (self.position, Extensions::default());
        let header = loop {
            let Some(header) = self.header()? else { return Ok(None) };
            let mut read = || self.extension(start, header.entry_size()?);
            let name = |bytes: Vec<u8>| {
                bytes.split(|byte| *byte == 0).next().filter(|it| !it.is_empty()).map(Vec::from)
            };
            match header.entry_type() {
                EntryType::XHeader => extensions.pax = read()?,
                EntryType::GNULongName => extensions.path = name(read()?),
                EntryType::GNULongLink => extensions.link = name(read()?),
                EntryType::XGlobalHeader => extensions = read().map(|_| Extensions::default())?,
                _ => break header,
            }
        };
        let records = pax::records(&extensions.pax)?;
        let record = |key: &str| {
            let last = records.iter().rfind(|it| it.0 == key.as_bytes());
            last.map(|it| it.1.to_vec()).filter(|value| !value.is_empty())
        };
        let is_pax_sparse = ["major", "map", "offset"]
            .iter()
            .any(|it| record(&format!("GNU.sparse.{it}")).is_some());
        let path = record("GNU.sparse.name")
            .filter(|_| is_pax_sparse)
            .or(extensions.path)
            .or(record("path"));
        let link = extensions.link.or(record("linkpath"));
        let number = |digits| String::from_utf8(digits).ok()?.parse().ok();
        let stored = match record("size") {
            _ if HEADER_ONLY.contains(&header.entry_type()) => 0,
            Some(digits) => {
                number(digits).ok_or_else(|| io::Error::other("a PAX size is no number"))?
            }
            None => header.entry_size()?,
        };
        let (size, pieces) = match header.as_gnu().filter(|_| header.entry_type().is_gnu_sparse()) {
            Some(sparse) => (sparse.real_size()?, self.pieces(start, sparse, stored)?),
            None => (stored, vec![(0, stored)]),
        };
        let position = self.position;
        self.pay(stored)?;
        Ok(Some(Entry {
            path: path.unwrap_or_else(|| header.path_bytes().into()),
            link: link.unwrap_or_else(|| header.link_name_bytes().unwrap_or_default().into()),
            is_pax_sparse,
            stored: (&mut self.input as &mut dyn Read).take(stored),
            header,
            size,
            position,
            pieces,
        }))
    }

    /// `None` at the end of the archive.
    fn header(&mut self) -> io::Result<Option<Header>> {
        let padding = self.position.next_multiple_of(BLOCK) - self.position;
        let block = self.read(padding + BLOCK)?;
        // Some builders stop at the last file's last byte, and runtimes accept that.
        let block = block.get(padding as usize..).unwrap_or_default();
        if block.iter().all(|byte| *byte == 0) {
            let has_ended = self.read(BLOCK)?.iter().all(|byte| *byte == 0);
            return if has_ended {
                Ok(None)
            } else {
                Err(io::Error::other("more follows an empty header"))
            };
        }
        let mut header = Header::new_old();
        *header.as_mut_bytes() =
            block.try_into().map_err(|_| io::Error::other("it ends in the middle of a header"))?;
        let mut summed = header.clone();
        summed.set_cksum();
        if header.cksum()? != summed.cksum()? {
            return Err(io::Error::other("a header's checksum is wrong"));
        }
        Ok(Some(header))
    }

    /// More of the headers of the entry that began at `start`.
    fn extension(&mut self, start: u64, length: u64) -> io::Result<Vec<u8>> {
        if (self.position - start).saturating_add(length) > MAX_HEADER_BYTES {
            return Err(io::Error::other(past("a tar header", in_mib(MAX_HEADER_BYTES))));
        }
        let bytes = self.read(length)?;
        if bytes.len() as u64 == length {
            Ok(bytes)
        } else {
            Err(io::Error::other("it ends in the middle of a header"))
        }
    }

    /// Of a sparse file in GNU's old form.
    fn pieces(
        &mut self,
        start: u64,
        header: &GnuHeader,
        stored: u64,
    ) -> io::Result<Vec<(u64, u64)>> {
        let read = |all: &[GnuSparseHeader]| -> io::Result<Vec<_>> {
            all.iter()
                .filter(|it| !it.is_empty())
                .map(|it| Ok((it.offset()?, it.length()?)))
                .collect()
        };
        let (mut pieces, mut has_more) = (read(&header.sparse)?, header.is_extended());
        while has_more {
            let mut more = GnuExtSparseHeader::new();
            more.as_mut_bytes().copy_from_slice(&self.extension(start, BLOCK)?);
            pieces.extend(read(more.sparse())?);
            has_more = more.is_extended();
        }
        let follow = |(end, sum): (u64, u64), &(offset, length): &(u64, u64)| {
            Some((offset.checked_add(length).filter(|_| offset >= end)?, sum + length))
        };
        match pieces.iter().try_fold((0, 0), follow) {
            Some((end, sum)) if end <= header.real_size()? && sum == stored => Ok(pieces),
            _ => Err(io::Error::other("the pieces of a sparse file do not add up")),
        }
    }

    /// Fewer bytes at the end of the stream.
    fn read(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length as usize);
        self.input.by_ref().take(length).read_to_end(&mut bytes)?;
        self.pay(bytes.len() as u64).map(|()| bytes)
    }

    fn pay(&mut self, length: u64) -> io::Result<()> {
        if !self.bytes.draw(length) {
            return Err(io::Error::other(past("the decompressed data", in_mib(self.bytes.total))));
        }
        self.position += length;
        Ok(())
    }
}

/// An error of ours that travelled through a reader stays as it was.
pub fn damaged(error: io::Error) -> Error {
    if let Some(ours) = causes(&error).find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    let cause = error.to_string();
    if cause.contains("requires too much memory") {
        return past("the zstd window", in_mib(1 << MAX_ZSTD_WINDOW_LOG))
            .help("compress the layer without --long or --ultra");
    }
    ErrorKind::Invalid
        .because(format!("not a readable tar archive: {:.200}", printable(&cause)))
        .help("build the image again; its layers must be tar, plain or with gzip or zstd")
}
