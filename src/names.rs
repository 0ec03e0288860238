//! The names that Kubernetes accepts, and how we generate ours.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::error::{Error, ErrorKind, Result};
use crate::text::{printable, short_hash};

pub const MAX_LABEL_LENGTH: usize = 63;
pub const MAX_SUBDOMAIN_LENGTH: usize = 253;

/// The rule for a namespace, and for an API's version.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= MAX_LABEL_LENGTH && !text.contains('.') && is_dns_subdomain(text)
}

/// The rule for most objects' names, and for an API's group.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= MAX_SUBDOMAIN_LENGTH
        && !text.contains(|c: char| c.is_ascii_uppercase() || c == '_')
        && text.split('.').all(is_word)
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || text.len() <= MAX_LABEL_LENGTH && is_word(text)
}

pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(a, b)| (Some(a), b));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

/// Whether a label or a ConfigMap's key may hold this character.
pub fn is_key_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_.".contains(character)
}

fn is_word(text: &str) -> bool {
    let is_edge = |character: char| character.is_ascii_alphanumeric();
    text.starts_with(is_edge) && text.ends_with(is_edge) && text.chars().all(is_key_character)
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    let rule = "use at most 63 lower-case letters, digits and '-'";
    is_dns_label(text).then(|| text.to_owned()).ok_or(rule)
}

pub fn object_name(text: &str) -> Result<String, &'static str> {
    let rule = "use at most 253 lower-case letters, digits, '-' and '.'";
    is_dns_subdomain(text).then(|| text.to_owned()).ok_or(rule)
}

/// Holds a library caller's `text` to one of the two rules above.
pub fn checked(text: &str, rule: fn(&str) -> Result<String, &'static str>) -> Result<String> {
    let refuse = |why| format!("cannot use the name \"{}\": {why}", printable(text));
    rule(text).map_err(|why| ErrorKind::Usage.because(refuse(why)))
}

/// A name that is legal for every kind and as a label value: as much of `readable` as fits, then a
/// hash of `identity`, which keeps apart what shortening would merge.
pub fn generated(readable: &str, identity: &str) -> String {
    const HASH_LENGTH: usize = 10;
    const ROOM: usize = MAX_LABEL_LENGTH - HASH_LENGTH - "-".len() - "-part-100".len();

    let words = readable.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let mut stem = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    stem.truncate(ROOM);
    let name = format!("{}-{}", stem.trim_end_matches('-'), short_hash(identity, HASH_LENGTH));
    name.trim_start_matches('-').to_owned()
}

/// `[NAMESPACE/]NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamespacedName {
    pub namespace: Option<String>,
    pub name: String,
}

impl FromStr for NamespacedName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (namespace, name) = text.split_once('/').map_or((None, text), |(a, b)| (Some(a), b));
        if namespace.is_none_or(is_dns_label) && is_dns_subdomain(name) {
            return Ok(Self { namespace: namespace.map(str::to_owned), name: name.to_owned() });
        }
        let rule = "names are lower-case letters and digits, with '-' and '.' between them";
        let text = printable(text);
        Err(ErrorKind::Usage.because(format!("\"{text}\" is not a [NAMESPACE/]NAME: {rule}")))
    }
}

impl Display for NamespacedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.namespace.iter().try_for_each(|namespace| write!(f, "{namespace}/"))?;
        f.write_str(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_is_the_api_servers() {
        let rules = [is_dns_label, is_dns_subdomain, is_label_key, is_label_value];
        let takers = |text: &str| rules.map(|rule| u8::from(rule(text)));
        assert_eq!(["a-1", "a.b", "A_b"].map(takers), [[1, 1, 1, 1], [0, 1, 1, 1], [0, 0, 1, 1]]);
        assert_eq!(["", "a.io/B", "a..b"].map(takers), [[0, 0, 0, 1], [0, 0, 1, 0], [0, 0, 1, 1]]);
        assert_eq!(takers(&"a".repeat(64)), [0, 1, 0, 0]);
        assert_eq!(["-a", "a b", "a/", "a/b/c", &"a".repeat(254)].map(takers), [[0; 4]; 5]);
    }

    #[test]
    fn generated_names_are_legal_at_any_length() {
        assert_eq!(generated("My.Plan/etcd:v1", "a"), "my-plan-etcd-v1-ca978112ca");
        assert_eq!(generated("…", "a"), "ca978112ca");
        assert_eq!(generated(&"x".repeat(300), "a").len(), 54);
    }
}
