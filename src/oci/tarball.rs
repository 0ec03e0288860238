//! Walks a tar stream, plain or compressed, within limits that the tar crate does not have.

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;

use super::limits::{MAX_HEADER_BYTES, MAX_ZSTD_WINDOW_LOG, Share, in_mib, past};
use crate::error::{Error, ErrorKind, Result, causes};
use crate::text::printable;

const BLOCK: u64 = 512;
/// Inflating is several times slower when it is asked for a header at a time.
const BUFFER_BYTES: usize = 64 << 10;

pub type Entry<'a, 'b> = tar::Entry<'a, &'b mut dyn Read>;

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

/// Reads all members or frames.
pub fn decompress<'a>(
    mut input: impl BufRead + Send + 'a,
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

/// Shows `visit` each entry, and reads `input` to its end. What it expands to is drawn on `bytes`.
pub fn walk(
    input: impl BufRead + Send,
    bytes: &mut Share,
    mut visit: impl FnMut(&mut Entry<'_, '_>) -> Result<()>,
) -> Result<()> {
    let meter = Meter { bytes: RefCell::new(bytes), paid: 0.into(), data_end: 0.into() };
    let input = decompress(input).map_err(damaged)?;
    let mut reader = Metered { input, meter: &meter, position: 0, padding: 0 };
    let mut archive = tar::Archive::new(&mut reader as &mut dyn Read);
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        // A sparse file's size counts its holes, which are not in the stream.
        let stored = match entry.header().entry_type() {
            tar::EntryType::GNUSparse => entry.header().entry_size().map_err(damaged)?,
            _ => entry.size(),
        };
        meter.data_end.set(entry.raw_file_position().saturating_add(stored));
        meter.pay_up_to(meter.data_end.get())?;
        visit(&mut entry)?;
    }
    if reader.position < meter.data_end.get() {
        return Err(damaged(io::Error::other("it ends in the middle of a file")));
    }
    // A compressed stream's checksum lies past the end of the archive.
    meter.data_end.set(u64::MAX);
    io::copy(&mut reader, &mut io::sink()).map(drop).map_err(damaged)
}

struct Meter<'a> {
    bytes: RefCell<&'a mut Share>,
    paid: Cell<u64>,
    /// Where the latest entry's content ends. All that follows is the next one's header.
    data_end: Cell<u64>,
}

impl Meter<'_> {
    /// Paying for a file at its header stops a huge one before any of it is read.
    fn pay_up_to(&self, position: u64) -> Result<()> {
        let due = position.saturating_sub(self.paid.get());
        if !self.bytes.borrow_mut().draw(due) {
            return Err(past("the decompressed data", in_mib(self.bytes.borrow().total)));
        }
        self.paid.set(self.paid.get() + due);
        Ok(())
    }
}

struct Metered<'a, 'b, R> {
    input: R,
    meter: &'a Meter<'b>,
    position: u64,
    padding: u64,
}

impl<R: Read> Read for Metered<'_, '_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position.saturating_sub(self.meter.data_end.get()) > MAX_HEADER_BYTES {
            return Err(io::Error::other(past("a tar header", in_mib(MAX_HEADER_BYTES))));
        }
        let length = self.input.read(buffer)?;
        if length == 0 {
            // Some builders stop at the last file's last byte, and runtimes accept that.
            let missing = self.position.next_multiple_of(BLOCK) - self.position - self.padding;
            let length = io::repeat(0).take(missing).read(buffer)?;
            self.padding += length as u64;
            return Ok(length);
        }
        self.position += length as u64;
        self.meter.pay_up_to(self.position).map_err(io::Error::other)?;
        Ok(length)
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
