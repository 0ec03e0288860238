//! Parses the values of flags as Go's flag package does.

use std::num::ParseIntError;

const PREFIXES: [(&str, u32); 4] = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)];

pub fn boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => Err("give true or false"),
    }
}

/// The prefix gives the base.
pub fn integer(text: &str) -> Result<u64, ParseIntError> {
    let text = text.replace('_', "").to_lowercase();
    for (prefix, base) in PREFIXES {
        if let Some(digits) = text.strip_prefix(prefix)
            && !digits.is_empty()
        {
            return u64::from_str_radix(digits, base);
        }
    }
    text.parse()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_read_as_go_reads_them() {
        let read = ["0", "1_000", "0X10", "010", "0b11"].map(|text| integer(text).unwrap());
        assert_eq!(read, [0, 1000, 16, 8, 3]);
    }
}
