//! Streams a blob, and checks the size and the digest of all of it.

use std::io::{self, BufRead, Read};

use bytes::{Buf, Bytes};
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use serde::de::IgnoredAny;
use tokio::sync::mpsc;

use super::compression::Compression;
use super::digest::DigestVerifier;
use super::encoded::{DecodedBlob, decode_document, max_encoded_size};
use super::limits::{MAX_DOCUMENT_BYTES, past_limit};
use super::manifest::Descriptor;
use super::tar_header::{BLOCK_BYTES, Header};
use crate::error::{Error, ErrorKind, Result};
use crate::reason::Reason;
use crate::text::in_mib;

/// Lets the download run a little ahead of the thread that reads it.
const QUEUED_CHUNKS: usize = 4;

/// Content on its way from a registry or a disk.
pub struct BlobStream {
    /// The length that the sender announced.
    pub length: Option<u64>,
    pub chunks: BoxStream<'static, Result<Bytes>>,
    /// Whether the sender says that the chunks are in gzip. The length is then that of the gzip.
    pub is_encoded: bool,
}

impl BlobStream {
    pub fn new(length: Option<u64>, chunks: BoxStream<'static, Result<Bytes>>) -> Self {
        Self { length, chunks, is_encoded: false }
    }

    /// Reads a whole manifest, config or token reply into memory.
    pub async fn document(mut self) -> Result<Bytes> {
        check_document_size(self.length.unwrap_or_default())?;
        let mut document = Vec::new();
        while let Some(chunk) = self.chunks.try_next().await? {
            check_document_size((document.len() + chunk.len()) as u64)?;
            document.extend_from_slice(&chunk);
        }
        if self.is_encoded {
            document = decode_document(document)?;
        }

        // If a reply with no length is cut off, only the unfinished JSON shows it.
        if self.length.is_none()
            && let Err(error) = serde_json::from_slice::<IgnoredAny>(&document)
            && error.is_eof()
        {
            let cause = format!("cut off after {} bytes", document.len());
            return Err(ErrorKind::Temporary.because(cause).reason(Reason::RegistryUnavailable));
        }
        Ok(document.into())
    }

    /// The same, for a document whose size and digest are known.
    pub async fn verified_document(self, expected: &Descriptor) -> Result<Bytes> {
        let announced = self.length;
        let document = self.document().await?;
        check_received_size(expected, announced, document.len() as u64)?;
        expected.digest.verify(&document)?;
        Ok(document)
    }

    /// Runs `read` on a thread of its own while the content arrives. Its result is returned only
    /// if the whole content matches `expected`, including any part that `read` did not need.
    pub async fn read_with<T: Send + 'static>(
        self,
        expected: &Descriptor,
        read: impl FnOnce(&mut (dyn BufRead + Send)) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if let Some(length) = self.length
            && length != expected.size
            && !self.is_encoded
        {
            return Err(expected.wrong_size(length));
        }

        let (sender, chunks) = mpsc::channel(QUEUED_CHUNKS);
        let download = Download { chunks, current: Bytes::new(), tally: Tally::new(expected) };
        let is_encoded = self.is_encoded;
        let reader = tokio::task::spawn_blocking(move || download.read_with(is_encoded, read));
        let delivery = self.deliver(expected, sender).await;
        let result = reader.await?;
        delivery.and(result)
    }

    async fn deliver(mut self, expected: &Descriptor, reader: mpsc::Sender<Bytes>) -> Result<()> {
        let limit = if self.is_encoded { max_encoded_size(expected.size) } else { expected.size };
        let mut received = 0;
        loop {
            let chunk = tokio::select! {
                chunk = self.chunks.try_next() => chunk?,
                () = reader.closed() => return Ok(()),
            };
            let Some(chunk) = chunk else {
                // Only the reader learns the size of an encoded blob.
                if self.is_encoded {
                    return Ok(());
                }
                return check_received_size(expected, self.length, received);
            };
            received += chunk.len() as u64;
            if received > limit {
                return Err(longer_than_declared(expected));
            }
            // If the reader has stopped, it returns an error of its own.
            let _ = reader.send(chunk).await;
        }
    }
}

pub fn check_document_size(size: u64) -> Result<()> {
    if size > MAX_DOCUMENT_BYTES {
        return Err(past_limit("its size", in_mib(MAX_DOCUMENT_BYTES)));
    }
    Ok(())
}

/// A short reply that announced no length has lost its connection, so another attempt may work.
fn check_received_size(expected: &Descriptor, announced: Option<u64>, received: u64) -> Result<()> {
    if announced.is_none() && received < expected.size {
        let message = format!("cut off after {received} of {} bytes", expected.size);
        return Err(ErrorKind::Temporary.because(message).reason(Reason::RegistryUnavailable));
    }
    if received == expected.size { Ok(()) } else { Err(expected.wrong_size(received)) }
}

fn longer_than_declared(expected: &Descriptor) -> Error {
    let limit = format!("{} bytes that its manifest declares", expected.size);
    past_limit("its size", limit)
        .reason(Reason::DigestMismatch)
        .help("the registry is faulty: try a mirror")
}

/// Counts and hashes the bytes of a blob.
pub(super) struct Tally {
    expected: Descriptor,
    verifier: DigestVerifier,
    size: u64,
}

impl Tally {
    pub fn new(expected: &Descriptor) -> Self {
        Self { expected: expected.clone(), verifier: expected.digest.verifier(), size: 0 }
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.size += bytes.len() as u64;
        self.verifier.update(bytes);
    }

    pub fn missing(&self) -> u64 {
        self.expected.size.saturating_sub(self.size)
    }

    pub fn finish(self) -> Result<()> {
        if self.size > self.expected.size {
            return Err(longer_than_declared(&self.expected));
        }
        if self.size < self.expected.size {
            return Err(self.expected.wrong_size(self.size));
        }
        self.verifier.finish()
    }
}

/// The reading thread's end of a download.
struct Download {
    chunks: mpsc::Receiver<Bytes>,
    current: Bytes,
    tally: Tally,
}

impl Download {
    /// A wrong digest is reported first, since it explains any error in the content.
    fn read_with<T>(
        mut self,
        is_encoded: bool,
        read: impl FnOnce(&mut (dyn BufRead + Send)) -> Result<T>,
    ) -> Result<T> {
        let mut decoded = None;
        let expected = self.tally.expected.clone();
        let input: &mut (dyn BufRead + Send) = if is_encoded && self.begins_as_gzip() {
            decoded.insert(DecodedBlob::reader(&mut self, &expected))
        } else {
            &mut self
        };
        let result = match read(input) {
            Err(error) if error.kind == ErrorKind::TooLarge => return Err(error),
            result => result,
        };

        let decoded = decoded.map(|reader| reader.into_inner().finish());
        while let Some(chunk) = self.chunks.blocking_recv() {
            self.tally.add(&chunk);
        }
        let has_declared_size = self.tally.size == expected.size;
        match (self.tally.finish(), decoded) {
            (Ok(()), _) | (_, Some(Ok(()))) => result,
            (Err(_), Some(Err(error))) if !has_declared_size => Err(error),
            (Err(error), _) => Err(error),
        }
    }

    /// What also begins as a tar is left as it came, so that no header keeps it from being refused.
    fn begins_as_gzip(&mut self) -> bool {
        while self.current.len() < BLOCK_BYTES
            && let Some(chunk) = self.chunks.blocking_recv()
        {
            self.tally.add(&chunk);
            self.current = [self.current.clone(), chunk].concat().into();
        }
        let start = self.current.get(..BLOCK_BYTES).unwrap_or(&self.current);
        Compression::of(start) == Compression::Gzip && Header::parse(start).is_err()
    }
}

impl BufRead for Download {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.current.is_empty()
            && let Some(chunk) = self.chunks.blocking_recv()
        {
            self.tally.add(&chunk);
            self.current = chunk;
        }
        Ok(&self.current)
    }

    fn consume(&mut self, amount: usize) {
        self.current.advance(amount.min(self.current.len()));
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}
