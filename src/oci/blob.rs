//! Streams a blob, and checks the size and the digest of all of it.

use std::io::{self, BufRead, Read};

use bytes::{Buf, Bytes};
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use serde::de::IgnoredAny;
use tokio::sync::mpsc;

use super::digest::DigestVerifier;
use super::limits::{MAX_DOCUMENT_BYTES, past_limit};
use super::manifest::Descriptor;
use crate::error::{ErrorKind, Result};
use crate::reason::Reason;
use crate::text::in_mib;

/// Lets the download run a little ahead of the thread that reads it.
const QUEUED_CHUNKS: usize = 4;

/// Content on its way from a registry or a disk.
pub struct BlobStream {
    /// The length that the sender announced.
    pub length: Option<u64>,
    pub chunks: BoxStream<'static, Result<Bytes>>,
}

impl BlobStream {
    /// Reads a whole manifest, config or token reply into memory.
    pub async fn document(mut self) -> Result<Bytes> {
        check_document_size(self.length.unwrap_or_default())?;
        let mut document = Vec::new();
        while let Some(chunk) = self.chunks.try_next().await? {
            check_document_size((document.len() + chunk.len()) as u64)?;
            document.extend_from_slice(&chunk);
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
        read: impl FnOnce(&mut Download) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if let Some(length) = self.length
            && length != expected.size
        {
            return Err(expected.wrong_size(length));
        }

        let (sender, chunks) = mpsc::channel(QUEUED_CHUNKS);
        let mut download =
            Download { chunks, current: Bytes::new(), verifier: expected.digest.verifier() };
        let reader = tokio::task::spawn_blocking(move || match read(&mut download) {
            Err(error) if error.kind == ErrorKind::TooLarge => Err(error),
            // A wrong digest is reported first, since it explains any error in the content.
            result => download.finish().and(result),
        });
        let delivery = self.deliver(expected, sender).await;
        let result = reader.await?;
        delivery.and(result)
    }

    async fn deliver(mut self, expected: &Descriptor, reader: mpsc::Sender<Bytes>) -> Result<()> {
        let mut received = 0;
        loop {
            let chunk = tokio::select! {
                chunk = self.chunks.try_next() => chunk?,
                () = reader.closed() => return Ok(()),
            };
            let Some(chunk) = chunk else {
                return check_received_size(expected, self.length, received);
            };
            received += chunk.len() as u64;
            if received > expected.size {
                let limit = format!("{} bytes that its manifest declares", expected.size);
                return Err(past_limit("its size", limit)
                    .reason(Reason::DigestMismatch)
                    .help("the registry is faulty: try a mirror"));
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

/// The reading thread's end of a download.
pub struct Download {
    chunks: mpsc::Receiver<Bytes>,
    current: Bytes,
    verifier: DigestVerifier,
}

impl Download {
    fn finish(mut self) -> Result<()> {
        while let Some(chunk) = self.chunks.blocking_recv() {
            self.verifier.update(&chunk);
        }
        self.verifier.finish()
    }
}

impl BufRead for Download {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.current.is_empty()
            && let Some(chunk) = self.chunks.blocking_recv()
        {
            self.verifier.update(&chunk);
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
