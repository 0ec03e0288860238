//! The names that OLM gives the Roles and ClusterRoles that it generates from a CSV.
//!
//! OLM generates them again when it executes a plan and finds each step by name. A name ends in a
//! hash of what Go's `encoding/json` reads from a permission and writes back, quirks included.

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha224};

use crate::error::Result;

/// OLM shortens the readable part only once it and the hash, without their hyphen, exceed this.
const NAME_LENGTH: usize = 63;
const BASE_62: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// The fields are in the order of Go's struct. `None` is a nil slice, which differs from `[]`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Permission<'a> {
    pub service_account_name: &'a str,
    rules: Option<Vec<Rule<'a>>>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Rule<'a> {
    verbs: Option<Vec<&'a str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    api_groups: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resources: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resource_names: Vec<&'a str>,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "Vec::is_empty")]
    non_resource_urls: Vec<&'a str>,
}

#[derive(Serialize)]
struct Hashed<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    permission: &'a Permission<'a>,
}

impl<'a> Permission<'a> {
    /// `list` is `permissions` or `clusterPermissions`.
    pub fn all_in(csv: &'a Value, list: &str) -> Vec<Self> {
        let list = ["spec", "install", "spec", list].into_iter().try_fold(csv, field);
        list.and_then(Value::as_array).into_iter().flatten().map(Self::read).collect()
    }

    fn read(permission: &'a Value) -> Self {
        let account = field(permission, "serviceAccountName").and_then(Value::as_str);
        let rules = field(permission, "rules").and_then(Value::as_array);
        Self {
            service_account_name: account.unwrap_or_default(),
            rules: rules.map(|rules| rules.iter().map(Rule::read).collect()),
        }
    }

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

impl<'a> Rule<'a> {
    fn read(rule: &'a Value) -> Self {
        let strings = |name| {
            let items = field(rule, name)?.as_array()?;
            Some(items.iter().map(|item| item.as_str().unwrap_or_default()).collect())
        };
        Self {
            verbs: strings("verbs"),
            api_groups: strings("apiGroups").unwrap_or_default(),
            resources: strings("resources").unwrap_or_default(),
            resource_names: strings("resourceNames").unwrap_or_default(),
            non_resource_urls: strings("nonResourceURLs").unwrap_or_default(),
        }
    }
}

impl Hashed<'_> {
    fn name_after(&self, mut readable: String) -> Result<String> {
        let mut json = serde_json::to_string(self)? + "\n";
        for unsafe_in_html in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
            json = json.replace(unsafe_in_html, &format!("\\u{:04x}", u32::from(unsafe_in_html)));
        }
        let hash = base_62(Sha224::digest(json).to_vec());
        if readable.len() + hash.len() > NAME_LENGTH {
            readable.truncate(readable.floor_char_boundary(NAME_LENGTH - hash.len() - 1));
        }
        Ok(format!("{readable}-{hash}"))
    }
}

/// Go matches a field whatever its case, and of several spellings keeps the last in sorted order.
fn field<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    let spellings = object.as_object()?.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
    spellings.max_by_key(|(key, _)| *key).map(|(_, value)| value)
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
