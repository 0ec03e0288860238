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

/// A rule for a name, and the words that finish "it must be".
#[derive(Clone, Copy)]
pub struct Rule {
    pub holds: fn(&str) -> bool,
    pub words: &'static str,
}

pub const DNS_SUBDOMAIN: Rule = Rule {
    holds: is_dns_subdomain,
    words: "at most 253 lower-case letters and digits, with '-' and '.' between them",
};
pub const DNS_LABEL: Rule = Rule {
    holds: is_dns_label,
    words: "at most 63 lower-case letters and digits, with '-' between them",
};
pub const DNS_1035_LABEL: Rule = Rule {
    holds: |text| is_dns_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase()),
    words: "at most 63 lower-case letters, digits and '-', with a letter first",
};
pub const LABEL_VALUE: Rule = Rule {
    holds: is_label_value,
    words: "at most 63 letters and digits, with '-', '_' and '.' between them",
};
pub const LABEL_KEY: Rule = Rule {
    holds: is_label_key,
    words: "at most 63 letters and digits with '-', '_' and '.' between them, after an optional DOMAIN/",
};
pub const ANNOTATION_KEY: Rule =
    Rule { holds: |text| is_label_key(&text.to_lowercase()), ..LABEL_KEY };
/// Of a ConfigMap or a Secret.
pub const DATA_KEY: Rule = Rule {
    holds: |text| {
        let is_a_folder = matches!(text, "" | ".") || text.starts_with("..");
        text.len() <= MAX_SUBDOMAIN_LENGTH && text.chars().all(is_key_character) && !is_a_folder
    },
    words: "at most 253 letters, digits, '-', '_' and '.'",
};
pub const PORT_NAME: Rule = Rule {
    holds: |text| {
        let has_letter = text.contains(|c: char| c.is_ascii_lowercase());
        text.len() <= 15 && is_dns_label(text) && has_letter && !text.contains("--")
    },
    words: "at most 15 lower-case letters, digits and '-', with a letter among them",
};
/// For the names of RBAC objects.
pub const PATH_SEGMENT: Rule = Rule {
    holds: |text| !matches!(text, "." | "..") && !text.contains(['/', '%']),
    words: "a name with no '/' and no '%'",
};
pub const RELATIVE_PATH: Rule = Rule {
    holds: |text| !text.starts_with('/') && text.split('/').all(|step| step != ".."),
    words: "a relative path with no '..'",
};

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

/// The text itself if it is a DNS label, and otherwise one that is generated from it.
pub fn readable_label(text: &str) -> String {
    if is_dns_label(text) { text.into() } else { generated(text, text) }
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
        // It is not quoted, since people paste a pull secret's content in place of its name.
        Err(ErrorKind::Usage
            .because(format!("a Secret or a ConfigMap is named as [NAMESPACE/]NAME: {rule}")))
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
