//! Which images an auth file's entry is for, by the kubelet's rules.

use std::fmt::{self, Display};

use crate::oci::reference::{Reference, canonical_host, split_port};

/// Ordered as the kubelet orders its keys: of two that match, the greater is the more specific.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Everywhere,
    Under { host: String, path: String },
}

impl Scope {
    pub fn parse(key: &str) -> Self {
        let key = key.strip_prefix("https://").or(key.strip_prefix("http://")).unwrap_or(key);
        let (host, path) = key.split_once('/').unwrap_or((key, ""));
        // A key that is a URL may have a user before the host, and the API version in its path.
        let host = host.rsplit('@').next().unwrap_or(host);
        let path = match path.split_once('/').unwrap_or((path, "")) {
            ("v1" | "v2", rest) => rest,
            _ => path,
        };
        Self::Under { host: canonical_host(host), path: path.to_owned() }
    }

    pub fn covers(&self, image: &Reference) -> bool {
        let Self::Under { host, path } = self else { return true };
        let (host_pattern, port) = split_port(host);
        let (image_host, image_port) = split_port(&image.host);
        let patterns = host_pattern.split('.');
        let labels = image_host.split('.');
        port == image_port
            && image.repository.starts_with(path)
            && patterns.clone().count() == labels.clone().count()
            && patterns.zip(labels).all(|(pattern, label)| matches_label(pattern, label))
    }
}

impl Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everywhere => f.write_str("*"),
            Self::Under { host, path } if path.is_empty() => f.write_str(host),
            Self::Under { host, path } => write!(f, "{host}/{path}"),
        }
    }
}

/// Each `*` stands for any run of characters within the one label.
fn matches_label(pattern: &str, label: &str) -> bool {
    let mut pieces = pattern.split('*');
    let first = pieces.next().unwrap_or_default();
    let Some(mut rest) = label.strip_prefix(first) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    for piece in pieces {
        let Some((_, after)) = rest.split_once(piece) else { return false };
        rest = after;
    }
    rest.ends_with(last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_match_as_they_do_for_the_kubelet() {
        for (key, image, covers) in [
            ("a.example", "a.example/team/app", true),
            ("https://A.example/", "a.example/app", true),
            ("http://a.example/v1/", "a.example/app", true),
            ("a.example/v2", "a.example/app", true),
            ("https://a.example/v2/team", "a.example/team/app", true),
            ("a.example/team", "a.example/teams/app", true),
            ("a.example/team/", "a.example/teams/app", false),
            ("a.example/team", "a.example/other/app", false),
            ("a.example", "a.example:5000/app", false),
            ("a.example:5000", "a.example/app", false),
            ("a.example:5000", "a.example:5000/app", true),
            ("a.example", "a.example.test/app", false),
            ("a.example", "aa.example/app", false),
            ("*.example", "a.example/app", true),
            ("*.example", "a.b.example/app", false),
            ("*.a.example", "a.example/app", false),
            ("*.*.example", "a.b.example/app", true),
            ("eu-*-1*.example", "eu-west-12.example/app", true),
            ("ab*ba.example", "aba.example/app", false),
            ("[::1]:5000", "[::1]:5000/app", true),
            ("https://index.docker.io/v1/", "app", true),
            ("registry-1.docker.io", "index.docker.io/team/app", true),
            ("docker.io/library", "app", true),
            ("https://index.docker.io/v1/", "localhost/app", false),
        ] {
            let image = Reference::parse(image).unwrap();
            assert_eq!(Scope::parse(key).covers(&image), covers, "{key} for {image}");
        }
    }

    #[test]
    fn the_more_specific_is_the_greater() {
        let keys = ["*.example", "a.example", "a.example/team", "a.example/team/app"];
        assert!(keys.map(Scope::parse).is_sorted() && Scope::Everywhere < Scope::parse(keys[0]));
    }
}
