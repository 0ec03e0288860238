//! Decompresses zstd, with a limit on the memory that a frame uses.
//!
//! The zstd crate's reader can limit only the window that a frame declares. A compressor that reads
//! from a pipe declares its widest window, however little it is given. The decoder reserves that
//! window, but only the part that it fills takes memory.

use std::io::{self, BufRead, Read};

use zstd::zstd_safe::{self, DCtx, DParameter, InBuffer, OutBuffer};

use super::limits::{MAX_ZSTD_WINDOW_BYTES, past_limit};
use crate::text::in_mib;

/// The widest window that zstd supports.
const WIDEST_WINDOW_LOG: u32 = if cfg!(target_pointer_width = "64") { 31 } else { 30 };
/// The decoder's tables and buffers take less than this, beside the window.
const DECODER_BYTES: usize = 1 << 20;

pub struct ZstdReader<R> {
    input: R,
    decoder: DCtx<'static>,
    /// What the current frame has given so far. It is `None` between frames.
    frame_bytes: Option<usize>,
}

impl<R: BufRead> ZstdReader<R> {
    pub fn new(input: R) -> io::Result<Self> {
        Ok(Self { input, decoder: new_decoder()?, frame_bytes: None })
    }
}

impl<R: BufRead> Read for ZstdReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut output = OutBuffer::around(buffer);
        while output.pos() == 0 && output.capacity() > 0 {
            let mut input = InBuffer::around(self.input.fill_buf()?);
            let is_at_end = input.src.is_empty();
            if is_at_end && self.frame_bytes.is_none() {
                break;
            }
            let wanted = self.decoder.decompress_stream(&mut output, &mut input).map_err(failed)?;
            let consumed = input.pos();
            self.input.consume(consumed);

            let frame_bytes = self.frame_bytes.unwrap_or_default().saturating_add(output.pos());
            let is_wide = self.decoder.sizeof() > MAX_ZSTD_WINDOW_BYTES + DECODER_BYTES;
            if is_wide && frame_bytes > MAX_ZSTD_WINDOW_BYTES {
                return Err(past_window_limit());
            }
            if wanted > 0 {
                self.frame_bytes = Some(frame_bytes);
                if is_at_end && output.pos() == 0 {
                    return Err(io::Error::other("it ends in the middle of a zstd frame"));
                }
            } else {
                self.frame_bytes = None;
                // Otherwise the next frame would fill this window, whatever its own is.
                if is_wide {
                    self.decoder = new_decoder()?;
                }
            }
        }
        Ok(output.pos())
    }
}

fn new_decoder() -> io::Result<DCtx<'static>> {
    let mut decoder = DCtx::try_create().ok_or(io::ErrorKind::OutOfMemory)?;
    decoder.set_parameter(DParameter::WindowLogMax(WIDEST_WINDOW_LOG)).map_err(failed)?;
    Ok(decoder)
}

fn failed(code: zstd_safe::ErrorCode) -> io::Error {
    // zstd's safe interface tells its errors apart only in words.
    let cause = zstd_safe::get_error_name(code);
    if cause.contains("memory") { past_window_limit() } else { io::Error::other(cause) }
}

fn past_window_limit() -> io::Error {
    let error = past_limit("the zstd window", in_mib(MAX_ZSTD_WINDOW_BYTES as u64));
    io::Error::other(error.help("compress the layer without --long or --ultra"))
}
