//! Reads a reply with `Content-Encoding: gzip`.
//!
//! A proxy means by that header that it has compressed the content. A storage service may mean only
//! that the content is a gzip file. The digest tells which it is, so a blob is checked both ways
//! as it passes, which tower-http's decoder does not allow.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;

use super::blob::{Tally, check_document_size};
use super::compression::Compression;
use super::limits::MAX_DOCUMENT_BYTES;
use super::manifest::Descriptor;
use crate::error::{Error, ErrorKind, Result};
use crate::reason::Reason;

/// gzip adds a few bytes to each block that it cannot shrink, and a header. This is far more.
pub fn max_encoded_size(size: u64) -> u64 {
    size.saturating_add(size / 4).saturating_add(64 << 10)
}

/// Our documents are JSON, so one that begins as gzip has been encoded.
pub fn decode_document(received: Vec<u8>) -> Result<Vec<u8>> {
    if Compression::of(&received) != Compression::Gzip {
        return Ok(received);
    }
    let mut document = Vec::new();
    let mut decoder = MultiGzDecoder::new(received.as_slice()).take(MAX_DOCUMENT_BYTES + 1);
    decoder.read_to_end(&mut document).map_err(|error| undecodable(&error))?;
    check_document_size(document.len() as u64)?;
    Ok(document)
}

/// A blob without its encoding. If the gzip was the layer's own, this gives the same tar.
pub struct DecodedBlob<'a> {
    decoder: MultiGzDecoder<&'a mut (dyn BufRead + Send)>,
    tally: Tally,
    failure: Option<Error>,
}

impl<'a> DecodedBlob<'a> {
    pub fn reader(
        received: &'a mut (dyn BufRead + Send),
        expected: &Descriptor,
    ) -> BufReader<Self> {
        let decoder = MultiGzDecoder::new(received);
        BufReader::new(Self { decoder, tally: Tally::new(expected), failure: None })
    }

    /// Reads the rest, and checks all that was decoded. It stops once that is more than was
    /// expected.
    pub fn finish(mut self) -> Result<()> {
        if self.failure.is_none() {
            let rest = self.tally.missing().saturating_add(1);
            // A failure is kept in `self`.
            let _ = io::copy(&mut self.by_ref().take(rest), &mut io::sink());
        }
        match self.failure {
            Some(failure) => Err(failure),
            None => self.tally.finish(),
        }
    }
}

impl Read for DecodedBlob<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let result = self.decoder.read(buffer);
        match &result {
            Ok(length) => self.tally.add(buffer.get(..*length).unwrap_or_default()),
            Err(error) => self.failure = Some(undecodable(error)),
        }
        result
    }
}

fn undecodable(error: &io::Error) -> Error {
    let failure = if error.kind() == io::ErrorKind::UnexpectedEof {
        ErrorKind::Temporary.because("cut off in the middle of its Content-Encoding")
    } else {
        ErrorKind::Unavailable
            .because(format!("its Content-Encoding is not valid gzip: {error}"))
            .help("check the registry and any proxy in front of it, or try a mirror")
    };
    failure.reason(Reason::RegistryUnavailable)
}
