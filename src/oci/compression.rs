//! Recognises gzip and zstd by their first bytes, and decompresses them.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;

use super::limits::MAX_ZSTD_WINDOW_LOG;
use super::tar_header::{BLOCK_BYTES, Header};

/// Without a buffer, the decoder is asked for one header at a time, which is several times slower.
const BUFFER_BYTES: usize = 64 << 10;
/// The first bytes of bzip2 and xz. We read neither, but CRI-O does.
const OTHER_MAGIC_NUMBERS: [&[u8]; 2] = [b"BZh", b"\xfd7zXZ"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    /// Goes by the first bytes, as runtimes do, because media types are often wrong.
    pub fn of(start: &[u8]) -> Self {
        match start {
            [0x1f, 0x8b, 0x08, ..] => Self::Gzip,
            // The second pattern is a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            _ => Self::None,
        }
    }
}

/// Decompresses all the gzip members or zstd frames of a tar, and passes a plain tar through. The
/// input is boxed, so that the binary holds each decoder only once.
pub fn decompress<'a>(
    mut input: Box<dyn BufRead + Send + 'a>,
) -> io::Result<Box<dyn Read + Send + 'a>> {
    let mut start = Vec::new();
    input.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut start)?;
    let compression = Compression::of(&start);

    // containerd goes by the media type and CRI-O by the first bytes, so they could disagree here.
    let looks_compressed = compression != Compression::None
        || OTHER_MAGIC_NUMBERS.iter().any(|magic| start.starts_with(magic));
    if looks_compressed && Header::parse(&start).is_ok() {
        return Err(io::Error::other("it begins both as a plain tar and as a compressed one"));
    }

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
