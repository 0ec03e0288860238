//! The names that Kubernetes accepts, and how we generate ours.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::error::{Error, ErrorKind, Result};
use crate::text::printable;
#[cfg(feature = "cli")]
use crate::text::short_hash;

pub const MAX_LABEL_LENGTH: usize = 63;
pub const MAX_SUBDOMAIN_LENGTH: usize = 253;

/// Whether `text` is valid for a namespace, and for an API's version.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= MAX_LABEL_LENGTH && !text.contains('.') && is_dns_subdomain(text)
}

/// Whether `text` is valid for most objects' names, and for an API's group.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= MAX_SUBDOMAIN_LENGTH
        && !text.contains(|character: char| character.is_ascii_uppercase() || character == '_')
        && text.split('.').all(is_word)
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= MAX_LABEL_LENGTH && is_word(text))
}

pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = split_prefix(text);
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

/// Whether a label or a ConfigMap's key may hold this character.
pub fn is_key_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_.".contains(character)
}

/// Splits `[PREFIX/]NAME`.
fn split_prefix(text: &str) -> (Option<&str>, &str) {
    match text.split_once('/') {
        Some((prefix, name)) => (Some(prefix), name),
        None => (None, text),
    }
}

/// Whether `text` has only letters and digits, with `-`, `_` and `.` between them.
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
/// The rule for the start of a name, such as `generateName`.
pub const DNS_SUBDOMAIN_PREFIX: Rule = Rule {
    holds: |text| match text.strip_suffix('-') {
        Some(stem) => is_dns_subdomain(&format!("{stem}a")),
        None => is_dns_subdomain(text),
    },
    ..DNS_SUBDOMAIN
};
pub const DNS_LABEL: Rule = Rule {
    holds: is_dns_label,
    words: "at most 63 lower-case letters and digits, with '-' between them",
};
pub const DNS_1035_LABEL: Rule = Rule {
    holds: |text| is_dns_label(text) && text.starts_with(|first: char| first.is_ascii_lowercase()),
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
/// The rule for a key in the data of a ConfigMap or a Secret.
pub const DATA_KEY: Rule = Rule {
    holds: |text| {
        let is_a_folder = matches!(text, "" | ".") || text.starts_with("..");
        text.len() <= MAX_SUBDOMAIN_LENGTH && text.chars().all(is_key_character) && !is_a_folder
    },
    words: "at most 253 letters, digits, '-', '_' and '.'",
};
pub const PORT_NAME: Rule = Rule {
    holds: |text| {
        let has_letter = text.contains(|character: char| character.is_ascii_lowercase());
        text.len() <= 15 && is_dns_label(text) && has_letter && !text.contains("--")
    },
    words: "at most 15 lower-case letters, digits and '-', with a letter among them",
};
/// The rule for the names of RBAC objects.
pub const PATH_SEGMENT: Rule = Rule {
    holds: |text| !matches!(text, "." | "..") && !text.contains(['/', '%']),
    words: "a name with no '/' and no '%'",
};
pub const RELATIVE_PATH: Rule = Rule {
    holds: |text| !text.starts_with('/') && text.split('/').all(|step| step != ".."),
    words: "a relative path with no '..'",
};

/// Parses a namespace that the user typed.
pub fn namespace(text: &str) -> Result<String, &'static str> {
    if !is_dns_label(text) {
        return Err("use at most 63 lower-case letters, digits and '-'");
    }
    Ok(text.to_owned())
}

/// Parses an object's name that the user typed.
pub fn object_name(text: &str) -> Result<String, &'static str> {
    if !is_dns_subdomain(text) {
        return Err("use at most 253 lower-case letters, digits, '-' and '.'");
    }
    Ok(text.to_owned())
}

/// Checks a name that a caller of the library gave. `rule` is [`namespace`] or [`object_name`].
pub fn checked(text: &str, rule: fn(&str) -> Result<String, &'static str>) -> Result<String> {
    rule(text).map_err(|why| {
        ErrorKind::Usage.because(format!("cannot use the name \"{}\": {why}", printable(text)))
    })
}

/// Generates a name that is legal for every kind and as a label value. It has as much of `readable`
/// as fits, and then a hash of `identity`, so that shortening cannot make two names equal.
#[cfg(feature = "cli")]
pub fn generated(readable: &str, identity: &str) -> String {
    const HASH_LENGTH: usize = 10;
    const ROOM: usize = MAX_LABEL_LENGTH - HASH_LENGTH - "-".len() - "-part-100".len();

    let words: Vec<_> = readable
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let mut stem = words.join("-").to_ascii_lowercase();
    stem.truncate(ROOM);
    let name = format!("{}-{}", stem.trim_end_matches('-'), short_hash(identity, HASH_LENGTH));
    name.trim_start_matches('-').to_owned()
}

/// The name of an object as the user types it: `[NAMESPACE/]NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamespacedName {
    pub namespace: Option<String>,
    pub name: String,
}

impl FromStr for NamespacedName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (namespace, name) = split_prefix(text);
        if namespace.is_none_or(is_dns_label) && is_dns_subdomain(name) {
            return Ok(Self { namespace: namespace.map(str::to_owned), name: name.to_owned() });
        }
        let rule = "names are lower-case letters and digits, with '-' and '.' between them";
        // The text is not quoted, because people paste a pull secret's content in place of its
        // name.
        Err(ErrorKind::Usage
            .because(format!("a Secret or a ConfigMap is named as [NAMESPACE/]NAME: {rule}")))
    }
}

impl Display for NamespacedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(namespace) = &self.namespace {
            write!(f, "{namespace}/")?;
        }
        f.write_str(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_is_the_api_servers() {
        // Whether the text is a DNS label, a DNS subdomain, a label's key and a label's value.
        let rules = [is_dns_label, is_dns_subdomain, is_label_key, is_label_value];
        for (text, expected) in [
            ("a-1", [true, true, true, true]),
            ("a.b", [false, true, true, true]),
            ("A_b", [false, false, true, true]),
            ("", [false, false, false, true]),
            ("a.io/B", [false, false, true, false]),
            ("a..b", [false, false, true, true]),
            (&"a".repeat(64), [false, true, false, false]),
        ] {
            assert_eq!(rules.map(|rule| rule(text)), expected, "{text}");
        }
        for text in ["-a", "a b", "a/", "a/b/c", &"a".repeat(254)] {
            assert!(!rules.iter().any(|rule| rule(text)), "{text}");
        }
    }

    #[test]
    #[cfg(feature = "cli")]
    fn generated_names_are_legal_at_any_length() {
        assert_eq!(generated("My.Plan/etcd:v1", "a"), "my-plan-etcd-v1-ca978112ca");
        assert_eq!(generated("…", "a"), "ca978112ca");
        assert_eq!(generated(&"x".repeat(300), "a").len(), 54);
    }
}
