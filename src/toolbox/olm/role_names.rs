//! The names that OLM gives the Roles and ClusterRoles that it generates from a CSV.
//!
//! OLM generates the roles again when it executes a plan, and finds each step's role by name. A
//! name ends in a hash of the JSON that Go's `encoding/json` writes for the permission, quirks
//! included.

use serde::Serialize;
use sha2::{Digest, Sha224};

use crate::error::Result;
use crate::names::MAX_LABEL_LENGTH;
use crate::olm::Permission;

const BASE_62: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
/// Go's JSON encoder escapes these characters, to be safe in HTML.
const ESCAPED_BY_GO: [char; 5] = ['<', '>', '&', '\u{2028}', '\u{2029}'];

/// What OLM hashes. The fields are in the order of Go's struct.
#[derive(Serialize)]
struct HashInput<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    permission: &'a Permission,
}

impl Permission {
    /// The name of the Role and of its RoleBinding.
    pub fn role_name(&self, csv: &str) -> Result<String> {
        let input = HashInput { name: csv, namespace: "", permission: self };
        hashed_name(format!("{csv}-{}", self.service_account_name), &input)
    }

    /// The name of the ClusterRole and of its ClusterRoleBinding.
    pub fn cluster_role_name(&self, csv: &str, namespace: &str) -> Result<String> {
        hashed_name(csv.to_owned(), &HashInput { name: csv, namespace, permission: self })
    }
}

fn hashed_name(mut prefix: String, input: &HashInput<'_>) -> Result<String> {
    let mut json = serde_json::to_string(input)? + "\n";
    for character in ESCAPED_BY_GO {
        json = json.replace(character, &format!("\\u{:04x}", u32::from(character)));
    }
    let hash = base_62(Sha224::digest(json).to_vec());
    // OLM forgets to count the hyphen in this comparison, so a name can have 64 characters.
    if prefix.len() + hash.len() > MAX_LABEL_LENGTH {
        prefix.truncate(prefix.floor_char_boundary(MAX_LABEL_LENGTH - hash.len() - 1));
    }
    Ok(format!("{prefix}-{hash}"))
}

/// Writes a big-endian number in base 62, without leading zeros, by repeated long division.
fn base_62(mut number: Vec<u8>) -> String {
    let mut digits = Vec::new();
    while number.iter().any(|byte| *byte != 0) {
        let mut remainder = 0;
        for byte in &mut number {
            let dividend = remainder << 8 | usize::from(*byte);
            *byte = (dividend / BASE_62.len()) as u8;
            remainder = dividend % BASE_62.len();
        }
        if let Some(digit) = BASE_62.get(remainder) {
            digits.push(char::from(*digit));
        }
    }
    digits.into_iter().rev().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn base_62_has_small_letters_first_and_no_padding() {
        assert_eq!(base_62(vec![0, 0, 10]), "a");
        assert_eq!(base_62(vec![61]), "Z");
        assert_eq!(base_62(vec![0x0f, 0x04]), "100");
    }
}
