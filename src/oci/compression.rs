//! Recognises gzip and zstd by their first bytes, and decompresses them.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;

use super::tar_header::{BLOCK_BYTES, Header};
use super::zstd_reader::ZstdReader;

/// Without a buffer, the decoder is asked for one header at a time, which is several times slower.
const BUFFER_BYTES: usize = 64 << 10;
/// The first bytes of the compressions that CRI-O reads, and that containerd and we do not.
const OTHER_COMPRESSIONS: [(&[u8], &str); 2] = [(b"BZh", "bzip2"), (b"\xfd7zXZ", "xz")];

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
    let looks_compressed = compression != Compression::None || other_compression(&start).is_some();
    if looks_compressed && Header::parse(&start).is_ok() {
        return Err(io::Error::other("it begins both as a plain tar and as a compressed one"));
    }

    let input = io::Cursor::new(start).chain(input);
    let decoder: Box<dyn Read + Send> = match compression {
        Compression::None => return Ok(Box::new(input)),
        Compression::Gzip => Box::new(MultiGzDecoder::new(input)),
        Compression::Zstd => Box::new(ZstdReader::new(input)?),
    };
    Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, decoder)))
}

fn other_compression(start: &[u8]) -> Option<&'static str> {
    let (_, name) = OTHER_COMPRESSIONS.iter().find(|(magic, _)| start.starts_with(magic))?;
    Some(name)
}

/// The error for content that begins with `start` where a tar should. It quotes none of the bytes.
pub fn not_a_tar(start: &[u8]) -> io::Error {
    if let Some(name) = other_compression(start) {
        io::Error::other(format!("it is compressed with {name}"))
    } else if Compression::of(start) != Compression::None {
        io::Error::other("it is compressed twice")
    } else {
        io::Error::other("it does not begin with a tar header")
    }
}
