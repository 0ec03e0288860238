//! Decodes one header block of a tar, by the rules of Go's archive/tar, which every node uses.
//!
//! The tar crate has other rules for the prefix of a name, for numbers and for sparse files. With
//! those, one layer could hold different files for us and for a node.

use std::io;
use std::ops::Range;

use tar::EntryType;

pub const BLOCK_BYTES: usize = 512;

const NAME: Range<usize> = 0..100;
const MODE: Range<usize> = 100..108;
const UID: Range<usize> = 108..116;
const GID: Range<usize> = 116..124;
const SIZE: Range<usize> = 124..136;
const MODIFIED: Range<usize> = 136..148;
const CHECKSUM: Range<usize> = 148..156;
const TYPE: usize = 156;
const LINK: Range<usize> = 157..257;
const MAGIC_AND_VERSION: Range<usize> = 257..265;
const DEVICE: [Range<usize>; 2] = [329..337, 337..345];
const PREFIX: Range<usize> = 345..500;
const STAR_PREFIX: Range<usize> = 345..476;
const STAR_TIMES: [Range<usize>; 2] = [476..488, 488..500];
const STAR_TRAILER: Range<usize> = 508..512;
const GNU_TIMES: [Range<usize>; 2] = [345..357, 357..369];
const GNU_SPARSE_MAP: Range<usize> = 386..483;
const GNU_REAL_SIZE: Range<usize> = 483..495;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    V7,
    Ustar,
    Star,
    Gnu,
}

pub struct Header([u8; BLOCK_BYTES]);

impl Header {
    pub fn parse(block: &[u8]) -> io::Result<Self> {
        let block =
            block.try_into().map_err(|_| io::Error::other("it ends in the middle of a header"))?;
        let header = Self(block);
        if !header.has_valid_checksum() {
            return Err(io::Error::other("a header's checksum is wrong"));
        }

        // Go refuses a header in which any number is malformed, even one that it does not use.
        let more_numbers: &[_] = match header.format() {
            Format::V7 => &[],
            Format::Ustar | Format::Gnu => &[DEVICE],
            Format::Star => &[DEVICE, STAR_TIMES],
        };
        for range in [MODE, UID, GID, SIZE, MODIFIED].iter().chain(more_numbers.as_flattened()) {
            number(header.field(range.clone()))?;
        }
        Ok(header)
    }

    /// Whether `block` was meant as a header, though it may be damaged or cut short.
    pub fn is_recognisable(block: &[u8]) -> bool {
        block.get(MAGIC_AND_VERSION).is_some_and(|magic| magic.starts_with(b"ustar"))
    }

    pub fn entry_type(&self) -> EntryType {
        EntryType::new(self.0[TYPE])
    }

    /// The oldest format has no types. In it, a name that ends with a slash is a folder.
    pub fn is_untyped(&self) -> bool {
        self.0[TYPE] == 0
    }

    pub fn path(&self) -> Vec<u8> {
        let name = until_nul(self.field(NAME));
        match self.prefix() {
            [] => name.to_vec(),
            prefix => [prefix, b"/", name].concat(),
        }
    }

    pub fn link(&self) -> &[u8] {
        until_nul(self.field(LINK))
    }

    pub fn mode(&self) -> u32 {
        number(self.field(MODE)).unwrap_or_default() as u32
    }

    pub fn size(&self) -> io::Result<u64> {
        length(self.field(SIZE))
    }

    /// For a sparse file in GNU's old form, returns its size with the holes, and the start of its
    /// map.
    pub fn gnu_sparse(&self) -> io::Result<(u64, &[u8])> {
        if self.format() != Format::Gnu {
            return Err(io::Error::other("a sparse file's header is not GNU's"));
        }
        Ok((length(self.field(GNU_REAL_SIZE))?, self.field(GNU_SPARSE_MAP)))
    }

    fn field(&self, range: Range<usize>) -> &[u8] {
        self.0.get(range).unwrap_or_default()
    }

    fn format(&self) -> Format {
        match self.field(MAGIC_AND_VERSION) {
            b"ustar  \0" => Format::Gnu,
            magic if !magic.starts_with(b"ustar\0") => Format::V7,
            _ if self.field(STAR_TRAILER) == b"tar\0" => Format::Star,
            _ => Format::Ustar,
        }
    }

    fn prefix(&self) -> &[u8] {
        let prefix = until_nul(self.field(PREFIX));
        let is_a_time = |field: &[u8]| field.starts_with(&[0]) || number(field).is_ok();
        match self.format() {
            Format::V7 => &[],
            Format::Ustar => prefix,
            Format::Star => until_nul(self.field(STAR_PREFIX)),
            // GNU keeps two times there. Go before 1.8 wrote a prefix over them, and still reads
            // it.
            Format::Gnu => {
                let has_times = GNU_TIMES.into_iter().all(|range| is_a_time(self.field(range)));
                if has_times || !prefix.is_ascii() { &[] } else { prefix }
            }
        }
    }

    /// Some old programs summed the bytes as signed numbers.
    fn has_valid_checksum(&self) -> bool {
        let mut unsigned = 0;
        let mut signed = 0;
        for (position, byte) in self.0.iter().enumerate() {
            let byte = if CHECKSUM.contains(&position) { b' ' } else { *byte };
            unsigned += i64::from(byte);
            signed += i64::from(byte.cast_signed());
        }
        octal(self.field(CHECKSUM)).is_some_and(|sum| sum == unsigned || sum == signed)
    }
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|byte| *byte == 0).next().unwrap_or_default()
}

/// A number that must not be negative.
pub fn length(field: &[u8]) -> io::Result<u64> {
    number(field)?.try_into().map_err(|_| io::Error::other("a header has a negative size"))
}

/// A number is octal text, unless its first bit is set. Then the other bits are two's complement.
fn number(field: &[u8]) -> io::Result<i64> {
    let number = match field {
        [first @ 0x80..=0xff, rest @ ..] => {
            // The two shifts drop the marker bit and extend the sign.
            let start = i128::from((first << 1).cast_signed() >> 1);
            rest.iter().fold(start, |sum, byte| sum << 8 | i128::from(*byte)).try_into().ok()
        }
        _ => octal(field),
    };
    number.ok_or_else(|| io::Error::other("a number in a header is malformed"))
}

/// Spaces and NULs around the digits are padding, and a field with nothing else is zero.
fn octal(field: &[u8]) -> Option<i64> {
    let is_content = |byte: &u8| !matches!(byte, b' ' | 0);
    let Some(start) = field.iter().position(is_content) else { return Some(0) };
    let end = field.iter().rposition(is_content)?;

    let mut number = 0;
    for digit in until_nul(field.get(start..=end)?) {
        number = number * 8 + i64::from(char::from(*digit).to_digit(8)?);
    }
    Some(number)
}
