//! The maps of sparse files in a tar, in GNU's old form and in its three PAX forms.

use std::io;

use super::pax::{Records, decimal};
use super::tar_header::length;

/// In the old form, an offset and a length.
const OLD_PIECE_BYTES: usize = 24;

/// A stretch of a file that is stored. Zeros lie between the pieces.
#[derive(Clone, Copy)]
pub struct Piece {
    pub offset: u64,
    pub length: u64,
}

#[derive(Clone, Copy)]
pub enum PaxForm {
    /// The versions 0.0 and 0.1.
    MapInRecords,
    /// Version 1.0.
    MapInContent,
}

impl PaxForm {
    /// To Go, a file of any other version is an ordinary one.
    pub fn of(records: &Records<'_>) -> Option<Self> {
        match (records.get("GNU.sparse.major"), records.get("GNU.sparse.minor")) {
            (Some(b"0"), Some(b"0" | b"1")) => Some(Self::MapInRecords),
            (Some(b"1"), Some(b"0")) => Some(Self::MapInContent),
            (None, None) if !records.sparse_map().is_empty() => Some(Self::MapInRecords),
            _ => None,
        }
    }
}

/// Adds the pieces of one block of the old form, and tells whether another block follows.
pub fn add_old_pieces(map: &[u8], pieces: &mut Vec<Piece>) -> io::Result<bool> {
    let (slots, rest) = map.as_chunks::<OLD_PIECE_BYTES>();
    for slot in slots.iter().take_while(|slot| slot[0] != 0) {
        let (offset, size) = slot.split_at(OLD_PIECE_BYTES / 2);
        pieces.push(Piece { offset: length(offset)?, length: length(size)? });
    }
    Ok(rest.first().is_some_and(|flag| *flag != 0))
}

pub fn pieces_in_records(records: &Records<'_>) -> io::Result<Vec<Piece>> {
    let count = decimal(records.get("GNU.sparse.numblocks").unwrap_or_default())?;
    let numbers = records.sparse_map();
    if count.checked_mul(2) != Some(numbers.len() as u64) {
        return Err(inconsistent());
    }
    pieces_of(&numbers)
}

/// The content starts with lines: a count, and then each offset and length. They fill whole blocks.
pub fn pieces_in_content(
    mut next_block: impl FnMut() -> io::Result<Vec<u8>>,
) -> io::Result<Vec<Piece>> {
    let (mut text, mut line_count) = (Vec::new(), 0);
    let mut read_lines = |wanted: u64| -> io::Result<Vec<u8>> {
        while line_count < wanted {
            let block = next_block()?;
            line_count += memchr::memchr_iter(b'\n', &block).count() as u64;
            text.extend(block);
        }
        Ok(text.clone())
    };
    let is_line_end = |byte: &u8| *byte == b'\n';
    let count = decimal(read_lines(1)?.split(is_line_end).next().unwrap_or_default())?;
    let numbers = count.saturating_mul(2);
    let text = read_lines(numbers.saturating_add(1))?;
    pieces_of(&text.split(is_line_end).skip(1).take(numbers as usize).collect::<Vec<_>>())
}

fn pieces_of(numbers: &[&[u8]]) -> io::Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    for [offset, length] in numbers.as_chunks().0 {
        pieces.push(Piece { offset: decimal(offset)?, length: decimal(length)? });
    }
    Ok(pieces)
}

/// The pieces must be in order, lie within the file's `size`, and use just the bytes that are `stored`.
pub fn check(pieces: &[Piece], size: u64, stored: u64) -> io::Result<()> {
    let (mut end, mut sum) = (0, 0);
    for piece in pieces {
        if piece.offset < end {
            return Err(inconsistent());
        }
        end = piece.offset.checked_add(piece.length).ok_or_else(inconsistent)?;
        sum += piece.length;
    }
    if end <= size && sum == stored { Ok(()) } else { Err(inconsistent()) }
}

pub fn inconsistent() -> io::Error {
    io::Error::other("the pieces of a sparse file do not add up")
}
