//! The names that OLM gives the Roles and ClusterRoles that it generates from a CSV.
//!
//! OLM generates them again when it executes a plan and finds each step by name. A name ends in a
//! hash of what Go's `encoding/json` reads from a permission and writes back, quirks included.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha224};

use crate::error::Result;
use crate::names::MAX_LABEL_LENGTH;

const BASE_62: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// The fields are in the order of Go's struct. `None` is a nil slice, which differs from `[]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Permission {
    pub service_account_name: String,
    pub rules: Option<Vec<Rule>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    pub verbs: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub api_groups: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "Vec::is_empty")]
    pub non_resource_urls: Vec<String>,
}

#[derive(Serialize)]
struct Hashed<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    permission: &'a Permission,
}

impl Permission {
    /// The name of the Role and of its binding.
    pub fn role_name(&self, csv: &str) -> Result<String> {
        let hashed = Hashed { name: csv, namespace: "", permission: self };
        hashed.name_after(format!("{csv}-{}", self.service_account_name))
    }

    /// The name of the ClusterRole and of its binding.
    pub fn cluster_role_name(&self, csv: &str, namespace: &str) -> Result<String> {
        Hashed { name: csv, namespace, permission: self }.name_after(csv.to_owned())
    }
}

impl Hashed<'_> {
    fn name_after(&self, mut readable: String) -> Result<String> {
        let mut json = serde_json::to_string(self)? + "\n";
        for unsafe_in_html in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
            json = json.replace(unsafe_in_html, &format!("\\u{:04x}", u32::from(unsafe_in_html)));
        }
        let hash = base_62(Sha224::digest(json).to_vec());
        // OLM forgets the hyphen here.
        if readable.len() + hash.len() > MAX_LABEL_LENGTH {
            readable.truncate(readable.floor_char_boundary(MAX_LABEL_LENGTH - hash.len() - 1));
        }
        Ok(format!("{readable}-{hash}"))
    }
}

/// A big-endian number without leading zeros, by long division.
fn base_62(mut number: Vec<u8>) -> String {
    let mut digits = Vec::new();
    while number.iter().any(|byte| *byte != 0) {
        let mut remainder = 0;
        for byte in &mut number {
            let dividend = remainder << 8 | usize::from(*byte);
            (*byte, remainder) = ((dividend / BASE_62.len()) as u8, dividend % BASE_62.len());
        }
        digits.extend(BASE_62.get(remainder).copied().map(char::from));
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
