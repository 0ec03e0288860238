//! The records of a PAX header.
//!
//! The tar crate splits them at line feeds. A value may hold those, so only the lengths tell.

use std::io;

/// Each key with its value, in order.
pub fn records(mut rest: &[u8]) -> io::Result<Vec<Record<'_>>> {
    let mut records = Vec::new();
    while !rest.is_empty() {
        let (record, after) =
            first(rest).ok_or_else(|| io::Error::other("a PAX record is malformed"))?;
        records.push(record);
        rest = after;
    }
    Ok(records)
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
