//! The records of a PAX header.
//!
//! The tar crate splits them at line feeds. A value may hold those, so only the lengths tell.

use std::io;

/// Version 0.0 of sparse files repeats these two in turn.
const SPARSE_PAIR: [&[u8]; 2] = [b"GNU.sparse.offset", b"GNU.sparse.numbytes"];

/// Each key with its value, in order.
pub struct Records<'a>(Vec<Record<'a>>);

impl<'a> Records<'a> {
    /// It refuses what Go does, even in a record that we do not use.
    pub fn parse(mut rest: &'a [u8]) -> io::Result<Self> {
        let (mut records, mut sparse_numbers) = (Vec::new(), 0);
        while !rest.is_empty() {
            let ((key, value), after) = first(rest).ok_or_else(malformed)?;
            let is_a_name = matches!(key, b"path" | b"linkpath" | b"uname" | b"gname");
            if key.is_empty() || key.contains(&0) || is_a_name && value.contains(&0) {
                return Err(malformed());
            }
            if let Some(turn) = SPARSE_PAIR.iter().position(|name| *name == key) {
                if turn != sparse_numbers % 2 || value.contains(&b',') {
                    return Err(malformed());
                }
                sparse_numbers += 1;
            }
            records.push((key, value));
            rest = after;
        }
        Ok(Self(records))
    }

    /// The last of that key. An empty value is none.
    pub fn get(&self, key: &str) -> Option<&'a [u8]> {
        let (_, value) = self.0.iter().rfind(|(own, _)| *own == key.as_bytes())?;
        if value.is_empty() { None } else { Some(value) }
    }

    /// Go reads no further if an owner or a time is not a number.
    pub fn check_numbers(&self) -> io::Result<()> {
        for key in ["uid", "gid", "size", "atime", "mtime", "ctime"] {
            let Some(value) = self.get(key) else { continue };
            let text = str::from_utf8(value).map_err(|_| malformed())?;
            let (whole, fraction) = match text.split_once('.') {
                Some(parts) if key.ends_with("time") => parts,
                _ => (text, ""),
            };
            if whole.parse::<i64>().is_err() || !fraction.bytes().all(|byte| byte.is_ascii_digit())
            {
                return Err(malformed());
            }
        }
        Ok(())
    }

    /// The offsets and lengths of a sparse file's pieces, in turn.
    pub fn sparse_map(&self) -> Vec<&'a [u8]> {
        let pairs = self.0.iter().filter(|(key, _)| SPARSE_PAIR.contains(key));
        let numbers: Vec<&[u8]> = pairs.map(|(_, value)| *value).collect();
        match (&numbers[..], self.get("GNU.sparse.map")) {
            ([], Some(map)) => map.split(|byte| *byte == b',').collect(),
            // Go joins them with commas, and this joins to no map.
            ([[]], _) => Vec::new(),
            _ => numbers,
        }
    }
}

/// A size or an offset.
pub fn decimal(digits: &[u8]) -> io::Result<u64> {
    let number = str::from_utf8(digits).ok().and_then(|text| text.parse::<i64>().ok());
    number.and_then(|number| number.try_into().ok()).ok_or_else(malformed)
}

fn malformed() -> io::Error {
    io::Error::other("a PAX record is malformed")
}

type Record<'a> = (&'a [u8], &'a [u8]);

/// `LENGTH KEY=VALUE\n`, where the length counts all of it.
fn first(bytes: &[u8]) -> Option<(Record<'_>, &[u8])> {
    let space = memchr::memchr(b' ', bytes)?;
    let (record, rest) =
        bytes.split_at_checked(str::from_utf8(bytes.get(..space)?).ok()?.parse().ok()?)?;
    let pair = record.get(space + 1..)?.strip_suffix(b"\n")?;
    let equals = memchr::memchr(b'=', pair)?;
    Some(((pair.get(..equals)?, pair.get(equals + 1..)?), rest))
}
