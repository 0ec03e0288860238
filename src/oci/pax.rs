//! Parses the records of a PAX header.
//!
//! The tar crate splits records at line feeds. But a value may contain those, so only a record's
//! length says where it ends.

use std::io;

/// Version 0.0 of sparse files repeats these two keys in turn.
const SPARSE_KEYS: [&[u8]; 2] = [b"GNU.sparse.offset", b"GNU.sparse.numbytes"];

struct Record<'a> {
    key: &'a [u8],
    value: &'a [u8],
}

/// The records of one header, in order.
pub struct Records<'a>(Vec<Record<'a>>);

impl<'a> Records<'a> {
    /// Refuses what Go refuses, even in a record that we do not use.
    pub fn parse(mut rest: &'a [u8]) -> io::Result<Self> {
        let mut records = Vec::new();
        let mut expected_sparse_keys = SPARSE_KEYS.into_iter().cycle();
        while !rest.is_empty() {
            let (Record { key, value }, after) = split_first_record(rest).ok_or_else(malformed)?;
            let is_name = matches!(key, b"path" | b"linkpath" | b"uname" | b"gname");
            if key.is_empty() || key.contains(&0) || (is_name && value.contains(&0)) {
                return Err(malformed());
            }
            if SPARSE_KEYS.contains(&key)
                && (expected_sparse_keys.next() != Some(key) || value.contains(&b','))
            {
                return Err(malformed());
            }
            records.push(Record { key, value });
            rest = after;
        }
        Ok(Self(records))
    }

    /// The value of the last record with this key. An empty value counts as missing.
    pub fn get(&self, key: &str) -> Option<&'a [u8]> {
        let value = self.0.iter().rfind(|record| record.key == key.as_bytes())?.value;
        if value.is_empty() { None } else { Some(value) }
    }

    /// Go stops with an error if an owner, a size or a time is not a number.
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
        let records = self.0.iter().filter(|record| SPARSE_KEYS.contains(&record.key));
        let numbers: Vec<&[u8]> = records.map(|record| record.value).collect();
        match (&numbers[..], self.get("GNU.sparse.map")) {
            ([], Some(map)) => map.split(|byte| *byte == b',').collect(),
            // Go joins the numbers with commas, so a single empty one gives it an empty map.
            ([[]], _) => Vec::new(),
            _ => numbers,
        }
    }
}

/// Parses a size or an offset.
pub fn decimal(digits: &[u8]) -> io::Result<u64> {
    let number = str::from_utf8(digits).ok().and_then(|text| text.parse::<i64>().ok());
    number.and_then(|number| number.try_into().ok()).ok_or_else(malformed)
}

fn malformed() -> io::Error {
    io::Error::other("a PAX record is malformed")
}

/// A record is `LENGTH KEY=VALUE\n`, where the length counts the whole record.
fn split_first_record(bytes: &[u8]) -> Option<(Record<'_>, &[u8])> {
    let space = memchr::memchr(b' ', bytes)?;
    let length = str::from_utf8(bytes.get(..space)?).ok()?.parse().ok()?;
    let (record, rest) = bytes.split_at_checked(length)?;

    let pair = record.get(space + 1..)?.strip_suffix(b"\n")?;
    let equals = memchr::memchr(b'=', pair)?;
    Some((Record { key: pair.get(..equals)?, value: pair.get(equals + 1..)? }, rest))
}
