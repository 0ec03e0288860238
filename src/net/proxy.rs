//! Reads the proxy variables as Go programs read them.
//!
//! hyper-util's matcher is not used. It bypasses a proxy whose URL it cannot parse, takes part of a
//! password for a host, and reads `NO_PROXY` by curl's rules.

use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, Url};

use crate::error::{Error, ErrorKind, Result};

const SOCKS_PORT: u16 = 1080;

/// The proxy settings as the user typed them. A wrong value fails only a request that would use it.
#[derive(Clone, Debug, Default)]
pub struct Proxies {
    pub https: Option<Proxy>,
    pub http: Option<Proxy>,
    pub no_proxy: String,
}

#[derive(Clone, Debug)]
pub struct Proxy {
    /// The name of the variable or setting that the value came from.
    pub origin: &'static str,
    pub text: String,
}

impl Proxies {
    pub fn from_env() -> Self {
        Self::read(|name| std::env::var(name).ok())
    }

    fn read(environment: impl Fn(&str) -> Option<String>) -> Self {
        let non_empty = |name: &str| environment(name).filter(|value| !value.trim().is_empty());
        let variable = |name: &str| non_empty(name).or_else(|| non_empty(&name.to_lowercase()));
        let proxy = |origin| variable(origin).map(|text| Proxy { origin, text });
        // Go ignores `ALL_PROXY`, so a SOCKS proxy there was meant for other programs.
        let fallback = proxy("ALL_PROXY")
            .filter(|proxy| !proxy.text.trim().to_ascii_lowercase().starts_with("socks"));
        Self {
            https: proxy("HTTPS_PROXY").or(fallback.clone()),
            http: proxy("HTTP_PROXY").or(fallback),
            no_proxy: variable("NO_PROXY").unwrap_or_default(),
        }
    }

    /// The URL of the proxy to use for `url`, with its credentials.
    pub fn for_url(&self, url: &Url) -> Result<Option<Url>> {
        let proxy = if url.scheme() == "https" { &self.https } else { &self.http };
        match proxy {
            Some(proxy) if !self.is_exempt(url) => Ok(Some(proxy.url()?)),
            _ => Ok(None),
        }
    }

    fn is_exempt(&self, url: &Url) -> bool {
        let host = UrlHost::of(url);
        if is_loopback(url) {
            return true;
        }
        let port = port_of(url).to_string();
        let no_proxy = self.no_proxy.to_ascii_lowercase();
        no_proxy.split(',').any(|entry| host.matches(entry.trim(), &port))
    }
}

impl Proxy {
    /// Parses the value. The error never quotes the value, which may hold a password.
    pub fn url(&self) -> Result<Url> {
        let text = self.text.trim();
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        let url = Url::parse(&format!("{scheme}://{rest}")).map_err(|_| self.not_a_url())?;
        if !matches!(url.scheme(), "http" | "https") && !is_socks(&url) {
            return Err(self
                .unusable("only http://, https:// and socks5:// proxies are supported")
                .help("name such a proxy, or list the host in NO_PROXY"));
        }
        // Each of these characters ends a URL's host, so the user's name would be taken for the
        // host.
        let has_unescaped_credentials = rest
            .rsplit_once('@')
            .is_some_and(|(credentials, _)| credentials.contains(['/', '?', '#', '\\']));
        if has_unescaped_credentials || !url.has_host() {
            return Err(self.not_a_url());
        }
        Ok(url)
    }

    fn not_a_url(&self) -> Error {
        self.unusable("it is not a URL")
            .help("write http://USER:PASSWORD@HOST:PORT, with / ? # in a password as %2F %3F %23")
    }

    fn unusable(&self, why: &str) -> Error {
        ErrorKind::Usage.because(format!("cannot use {}: {why}", self.origin))
    }
}

#[derive(Clone, Copy)]
enum UrlHost<'a> {
    Address(IpAddr),
    Name(&'a str),
}

impl<'a> UrlHost<'a> {
    fn of(url: &'a Url) -> Self {
        match url.host() {
            Some(Host::Ipv4(address)) => Self::Address(address.into()),
            Some(Host::Ipv6(address)) => Self::Address(address.to_canonical()),
            // The url crate takes an IPv4 address for a domain if the scheme is, say, `socks5`.
            Some(Host::Domain(name)) => name.parse().map_or(Self::Name(name), Self::Address),
            None => Self::Name(""),
        }
    }

    fn is_loopback(self) -> bool {
        match self {
            Self::Address(address) => address.is_loopback(),
            Self::Name(name) => name == "localhost" || name.ends_with(".localhost"),
        }
    }

    /// Whether one entry of `NO_PROXY` covers this host at `port`.
    fn matches(self, entry: &str, port: &str) -> bool {
        if entry == "*" {
            return true;
        }
        if let Ok(network) = entry.parse::<IpNet>() {
            return matches!(self, Self::Address(address) if network.contains(&address));
        }
        let (entry_host, entry_port) = split_port(entry);
        if entry_host.is_empty() || (!entry_port.is_empty() && entry_port != port) {
            return false;
        }
        match (self, entry_host.parse::<IpAddr>()) {
            (Self::Address(address), Ok(listed)) => address == listed.to_canonical(),
            (Self::Name(name), Err(_)) => name_matches(name, entry_host),
            _ => false,
        }
    }
}

/// `example` covers itself and its subdomains. `.example` and `*.example` cover only subdomains.
fn name_matches(name: &str, entry: &str) -> bool {
    match entry.strip_prefix("*.").or(entry.strip_prefix('.')) {
        Some(domain) => name.ends_with(&format!(".{domain}")),
        None => name == entry || name.ends_with(&format!(".{entry}")),
    }
}

/// Splits an entry of `NO_PROXY` into its host and its port, which is empty if there is none. The
/// colons of an IPv6 address without brackets do not start a port.
fn split_port(entry: &str) -> (&str, &str) {
    match entry.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
            (host.trim_matches(['[', ']']), port)
        }
        _ => (entry, ""),
    }
}

pub fn is_loopback(url: &Url) -> bool {
    UrlHost::of(url).is_loopback()
}

pub(super) fn is_socks(proxy: &Url) -> bool {
    matches!(proxy.scheme(), "socks5" | "socks5h")
}

/// The host of `url`, without the brackets of an IPv6 address.
pub(super) fn bare_host(url: &Url) -> &str {
    url.host_str().unwrap_or("").trim_matches(['[', ']'])
}

/// The url crate knows the default port of each scheme that we accept, except SOCKS.
pub(super) fn port_of(url: &Url) -> u16 {
    url.port_or_known_default().unwrap_or(SOCKS_PORT)
}

/// Formats `url` as `HOST:PORT`.
pub fn endpoint_of(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or(""), port_of(url))
}

/// Names a server for a message, with the proxy on the way but without the proxy's credentials.
pub fn route(server: String, proxy: Option<&Url>) -> String {
    match proxy {
        Some(proxy) => {
            format!("{server} (through the proxy {}://{})", proxy.scheme(), endpoint_of(proxy))
        }
        None => server,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy_of(url: &str, variables: &[(&str, &str)]) -> Result<Option<String>> {
        let value = |name: &str| {
            let (_, value) = variables.iter().find(|(key, _)| *key == name)?;
            Some(value.to_string())
        };
        Ok(Proxies::read(value).for_url(&url.parse().unwrap())?.map(String::from))
    }

    #[test]
    fn no_proxy_takes_ports_and_stars() {
        for (entry, url, is_exempt) in [
            ("a.example:5000", "https://a.example:5000", true),
            ("a.example:5000", "https://a.example", false),
            ("a.example:443", "https://a.example", true),
            ("*.example", "https://a.example", true),
            ("*.example", "https://anexample", false),
            ("*.example", "https://example", false),
            (".example", "https://example", false),
            (".example", "https://a.example", true),
            ("Example", "https://example", true),
            ("example", "https://a.b.example", true),
            ("*example", "https://a.example", false),
            ("0.1", "https://10.0.0.1", false),
            ("*", "https://10.0.0.1", true),
            ("10.0.0.1:5000", "https://10.0.0.1:5000", true),
            ("10.0.0.7/8", "https://10.0.0.1", true),
            ("[fd00::1]:5000", "https://[fd00::1]:5000", true),
            ("fd00::1", "https://[fd00::1]:5000", true),
            ("", "https://localhost:5000", true),
            ("", "https://registry.localhost", true),
            ("", "https://127.8.9.1", true),
            ("", "https://[::1]", true),
            ("", "https://[::ffff:127.0.0.1]", true),
            ("a.example, fd00::/8", "https://[fd00::1]", true),
            ("", "https://a.example", false),
        ] {
            let proxy = proxy_of(url, &[("HTTPS_PROXY", "p:1"), ("no_proxy", entry)]).unwrap();
            assert_eq!(proxy.is_none(), is_exempt, "{entry} {url}");
        }
    }

    #[test]
    fn an_empty_variable_hides_no_other() {
        let variables = [("HTTPS_PROXY", ""), ("https_proxy", "p:1"), ("ALL_PROXY", "q:1")];
        assert_eq!(proxy_of("https://a", &variables).unwrap().unwrap(), "http://p:1/");
        assert_eq!(proxy_of("http://a", &variables).unwrap().unwrap(), "http://q:1/");
    }

    #[test]
    fn a_socks_proxy_counts_where_go_reads_it() {
        let proxy = |variable| proxy_of("https://a", &[(variable, "socks5://p")]).unwrap();
        assert_eq!([proxy("HTTPS_PROXY"), proxy("ALL_PROXY")], [Some("socks5://p".into()), None]);
    }

    #[test]
    fn a_wrong_proxy_is_refused_unquoted_where_it_would_be_used() {
        for value in ["http://u:hunter2#@p", "u:1/hunter2@p", "socks4://u:hunter2@p", "u:hunter2"] {
            let variables = [("HTTPS_PROXY", value), ("NO_PROXY", "b")];
            let error = proxy_of("https://a", &variables).unwrap_err();
            assert!(error.kind == ErrorKind::Usage && !error.to_string().contains("hunter2"));
            assert_eq!(proxy_of("https://b", &variables).unwrap(), None);
        }
    }
}
