//! Parses the maps of sparse files in a tar, in GNU's old form and in its three PAX forms.

use std::io;

use super::pax::{Records, decimal};
use super::tar_header::length;

/// In the old form, each piece is an offset and a length of twelve bytes each.
const OLD_PIECE_BYTES: usize = 24;

/// A part of a file that is stored. The holes between the pieces are zeros.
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
    /// Go reads a file of any other version as an ordinary file.
    pub fn of(records: &Records<'_>) -> Option<Self> {
        match (records.get("GNU.sparse.major"), records.get("GNU.sparse.minor")) {
            (Some(b"0"), Some(b"0" | b"1")) => Some(Self::MapInRecords),
            (Some(b"1"), Some(b"0")) => Some(Self::MapInContent),
            (None, None) if !records.sparse_map().is_empty() => Some(Self::MapInRecords),
            _ => None,
        }
    }
}

/// Adds the pieces of one block of the old form, and returns whether another block follows.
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

/// The content starts with lines of text: the number of pieces, and then each offset and length.
/// These lines are padded to whole blocks.
pub fn pieces_in_content(
    mut next_block: impl FnMut() -> io::Result<Vec<u8>>,
) -> io::Result<Vec<Piece>> {
    let is_line_end = |byte: &u8| *byte == b'\n';
    let count_lines = |text: &[u8]| memchr::memchr_iter(b'\n', text).count() as u64;

    let mut text = Vec::new();
    let mut line_count = 0;
    while line_count == 0 {
        let block = next_block()?;
        line_count += count_lines(&block);
        text.extend(block);
    }
    let piece_count = decimal(text.split(is_line_end).next().unwrap_or_default())?;

    let number_count = piece_count.saturating_mul(2);
    while line_count <= number_count {
        let block = next_block()?;
        line_count += count_lines(&block);
        text.extend(block);
    }
    let numbers: Vec<_> = text.split(is_line_end).skip(1).take(number_count as usize).collect();
    pieces_of(&numbers)
}

fn pieces_of(numbers: &[&[u8]]) -> io::Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    for [offset, length] in numbers.as_chunks().0 {
        pieces.push(Piece { offset: decimal(offset)?, length: decimal(length)? });
    }
    Ok(pieces)
}

/// The pieces must be in order, lie within the file's `size`, and add up to the `stored` bytes.
pub fn check(pieces: &[Piece], size: u64, stored: u64) -> io::Result<()> {
    let mut end = 0;
    let mut sum = 0;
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
