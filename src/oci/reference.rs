//! Image references, by Docker's naming rules.
//!
//! oci-client has a parser, but its first use compiles a regex, which takes longer than a whole
//! run.

use std::fmt::{self, Display};
use std::net::Ipv6Addr;

use super::digest::Digest;

pub const DOCKER_HUB: &str = "docker.io";
pub const DOCKER_HUB_ENDPOINT: &str = "registry-1.docker.io";
/// Docker's limits.
const MAX_REPOSITORY_LENGTH: usize = 255;
const MAX_TAG_LENGTH: usize = 128;

/// A reference with Docker's defaults filled in. It has a tag, a digest or both.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// In lower case, with its port if it has one.
    pub host: String,
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<Digest>,
}

impl Reference {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (text, digest) = match text.split_once('@') {
            Some((text, digest)) => (text, Some(Digest::parse(digest)?)),
            None => (text, None),
        };
        let (name, tag) = match text.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ if digest.is_some() => (text, None),
            _ => (text, Some("latest")),
        };
        let (host, repository) = match name.split_once('/') {
            Some((first, rest)) if names_a_host(first) => (parse_host(first)?, rest),
            _ => (DOCKER_HUB.to_owned(), name),
        };
        let is_official = host == DOCKER_HUB && !repository.contains('/');
        let repository =
            if is_official { format!("library/{repository}") } else { repository.into() };

        if !repository.split('/').all(is_path_component) {
            return Err("a repository is lower-case letters and digits, joined by / . _ __ or -");
        }
        if repository.len() > MAX_REPOSITORY_LENGTH {
            return Err("a repository has at most 255 characters");
        }
        if !tag.is_none_or(is_tag) {
            return Err("a tag is 1 to 128 letters, digits and _ . -, and starts with no . or -");
        }
        Ok(Self { host, repository, tag: tag.map(str::to_owned), digest })
    }

    /// The host and the repository, without a tag or a digest.
    pub fn name(&self) -> String {
        // Without capitals, a host with no dot and no port would be read as a user of Docker Hub.
        let host = if names_a_host(&self.host) { &self.host } else { &self.host.to_uppercase() };
        format!("{host}/{}", self.repository)
    }

    /// What to ask the registry for. A digest takes precedence over a tag.
    pub fn version(&self) -> &str {
        self.digest.as_ref().map(Digest::as_str).or(self.tag.as_deref()).unwrap_or_default()
    }
}

/// Leaves out the tag if there is a digest, so that one image always displays the same.
impl Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.digest.is_some() { '@' } else { ':' };
        write!(f, "{}{separator}{}", self.name(), self.version())
    }
}

/// Whether Docker reads the first component of a reference as a host.
pub fn names_a_host(first_component: &str) -> bool {
    first_component == "localhost"
        || first_component.contains(|c: char| matches!(c, '.' | ':' | 'A'..='Z'))
}

/// Checks a `HOST[:PORT]`, and returns its canonical form.
pub fn parse_host(text: &str) -> Result<String, &'static str> {
    let (name, port) = split_port(text);
    let is_label = |label: &str| {
        !label.is_empty()
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
            && label.trim_matches('-') == label
    };
    let is_name = match name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => name.split('.').all(is_label),
    };
    let is_port = |port: &str| !port.starts_with('+') && port.parse::<u16>().is_ok();
    if !is_name || !port.is_none_or(is_port) {
        return Err("a host is a DNS name or an IP address, with an optional :PORT");
    }
    Ok(canonical_host(text))
}

/// Parses the name of a set of images, as a policy or a registries.conf writes it: `*.DOMAIN`, a
/// host, or the first components of a full reference. Returns `None` if no image can be in the set.
pub fn parse_scope(text: &str) -> Option<String> {
    if let Some(domain) = text.strip_prefix("*.") {
        let is_domain = !domain.contains(':') && parse_host(domain).is_ok();
        return is_domain.then(|| text.to_ascii_lowercase());
    }
    let (host, path) = text.split_at(text.find('/').unwrap_or(text.len()));
    let host = parse_host(host).ok().filter(|host| names_a_host(host))?;
    let scope = format!("{host}{path}");
    let can_match = if path.contains([':', '@']) {
        Reference::parse(&scope).is_ok_and(|image| image.to_string() == scope)
    } else {
        path.split('/').skip(1).all(is_path_component)
    };
    if can_match { Some(scope) } else { None }
}

/// The host in lower case, with one name for Docker Hub.
pub fn canonical_host(host: &str) -> String {
    match host.to_ascii_lowercase().as_str() {
        "index.docker.io" | DOCKER_HUB_ENDPOINT => DOCKER_HUB.to_owned(),
        host => host.to_owned(),
    }
}

pub fn split_port(host: &str) -> (&str, Option<&str>) {
    match host.rsplit_once(':') {
        Some((name, port)) if !port.contains(']') => (name, Some(port)),
        _ => (host, None),
    }
}

fn is_path_component(text: &str) -> bool {
    let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator =
        |gap: &str| matches!(gap, "." | "_" | "__") || gap.bytes().all(|b| b == b'-');
    text.starts_with(is_word) && text.ends_with(is_word) && text.split(is_word).all(is_separator)
}

fn is_tag(text: &str) -> bool {
    (1..=MAX_TAG_LENGTH).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_docker_implies_is_written_out() {
        let digest = Digest::of(b"");
        for (typed, meant) in [
            ("etcd", "docker.io/library/etcd:latest"),
            ("etcd:5000", "docker.io/library/etcd:5000"),
            ("team/etcd:V1.0_a-b", "docker.io/team/etcd:V1.0_a-b"),
            ("index.docker.io/etcd", "docker.io/library/etcd:latest"),
            ("localhost/etcd", "localhost/etcd:latest"),
            ("Registry/etcd", "REGISTRY/etcd:latest"),
            ("registry:5000/a/b__c--d.e", "registry:5000/a/b__c--d.e:latest"),
            ("[::1]:5000/etcd:1", "[::1]:5000/etcd:1"),
            ("[::1]/etcd", "[::1]/etcd:latest"),
            (&format!("a.example/etcd:1@{digest}"), &format!("a.example/etcd@{digest}")),
        ] {
            assert_eq!(Reference::parse(typed).unwrap().to_string(), meant);
        }
    }

    #[test]
    fn an_error_names_the_wrong_part() {
        for (typed, part) in [
            ("", "a repository"),
            ("a.example/Etcd", "a repository"),
            ("a.example//etcd", "a repository"),
            ("a.example/a/../b", "a repository"),
            ("a.example/a___b", "a repository"),
            ("a.example/a.-b", "a repository"),
            (&format!("a.example/{}", "a".repeat(256)), "a repository"),
            ("a.example/etcd:", "a tag"),
            ("a.example/etcd:-1", "a tag"),
            ("a.example/etcd:1?a", "a tag"),
            ("a.example/etcd@sha256:abc", "a digest"),
            (&format!("a.example/etcd@md5:{}", "a".repeat(32)), "a digest"),
            ("a.example:65536/etcd", "a host"),
            ("-a.example/etcd", "a host"),
            ("[::g]/etcd", "a host"),
        ] {
            assert!(Reference::parse(typed).unwrap_err().starts_with(part), "{typed}");
        }
    }
}
