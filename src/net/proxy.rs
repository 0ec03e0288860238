//! The proxy variables, read as Go programs read them.
//!
//! hyper's own reading goes round a proxy whose URL it cannot parse, takes part of a password for
//! a host, and reads `NO_PROXY` by curl's rules.

use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, Url};

use crate::error::{ErrorKind, Result};

const SOCKS_PORT: u16 = 1080;

/// The values as they were typed. A wrong one fails only a request that would use it.
#[derive(Clone, Debug, Default)]
pub struct Proxies {
    pub https: Option<Proxy>,
    pub http: Option<Proxy>,
    pub no_proxy: String,
}

#[derive(Clone, Debug)]
pub struct Proxy {
    /// The variable or setting that named it.
    pub origin: &'static str,
    pub text: String,
}

impl Proxies {
    pub fn from_env() -> Self {
        Self::read(|name| std::env::var(name).ok())
    }

    fn read(environment: impl Fn(&str) -> Option<String>) -> Self {
        let variable = |name: &str| {
            let set = |name: &str| environment(name).filter(|value| !value.trim().is_empty());
            set(name).or_else(|| set(&name.to_ascii_lowercase()))
        };
        let proxy = |origin| Some(Proxy { origin, text: variable(origin)? });
        // Go ignores this one, so a SOCKS proxy in it was meant for other programs.
        let is_socks = |it: &Proxy| it.text.trim().to_ascii_lowercase().starts_with("socks");
        let for_all = proxy("ALL_PROXY").filter(|it| !is_socks(it));
        Self {
            https: proxy("HTTPS_PROXY").or(for_all.clone()),
            http: proxy("HTTP_PROXY").or(for_all),
            no_proxy: variable("NO_PROXY").unwrap_or_default(),
        }
    }

    /// The URL of the proxy on the way to `url`, with its credentials.
    pub fn of(&self, url: &Url) -> Result<Option<Url>> {
        let proxy = if url.scheme() == "https" { &self.https } else { &self.http };
        proxy.as_ref().filter(|_| !self.exempts(url)).map(Proxy::url).transpose()
    }

    fn exempts(&self, url: &Url) -> bool {
        let host = Target::of(url);
        let port = url.port_or_known_default().unwrap_or_default().to_string();
        let list = self.no_proxy.to_ascii_lowercase();
        host.is_loopback() || list.split(',').any(|entry| host.is_listed_as(entry.trim(), &port))
    }
}

#[derive(Clone, Copy)]
enum Target<'a> {
    Address(IpAddr),
    Name(&'a str),
}

pub fn is_loopback(url: &Url) -> bool {
    Target::of(url).is_loopback()
}

impl<'a> Target<'a> {
    fn of(url: &'a Url) -> Self {
        match url.host() {
            Some(Host::Ipv4(address)) => Self::Address(address.into()),
            Some(Host::Ipv6(address)) => Self::Address(address.to_canonical()),
            // In a URL of another scheme than HTTP's, such as a SOCKS proxy's, an address counts as a name.
            _ => {
                let name = url.host_str().unwrap_or_default();
                name.parse().map_or(Self::Name(name), Self::Address)
            }
        }
    }

    fn is_loopback(self) -> bool {
        match self {
            Self::Address(address) => address.is_loopback(),
            Self::Name(name) => name == "localhost" || name.ends_with(".localhost"),
        }
    }

    /// By one entry of `NO_PROXY`.
    fn is_listed_as(self, entry: &str, port: &str) -> bool {
        if entry == "*" {
            return true;
        }
        if let Ok(network) = entry.parse::<IpNet>() {
            return matches!(self, Self::Address(address) if network.contains(&address));
        }
        let (listed, listed_port) = host_and_port(entry);
        if listed.is_empty() || listed_port.is_some_and(|own| !own.is_empty() && own != port) {
            return false;
        }
        match (self, listed.parse::<IpAddr>()) {
            (Self::Address(address), Ok(listed)) => address == listed.to_canonical(),
            (Self::Name(name), Err(_)) => {
                match listed.strip_prefix("*.").or(listed.strip_prefix('.')) {
                    Some(domain) => name.ends_with(&format!(".{domain}")),
                    None => name == listed || name.ends_with(&format!(".{listed}")),
                }
            }
            _ => false,
        }
    }
}

impl Proxy {
    /// The error never quotes the value, which may hold a password.
    pub fn url(&self) -> Result<Url> {
        let text = self.text.trim();
        let refuse = |why| ErrorKind::Usage.because(format!("cannot use {}: {why}", self.origin));
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        // One of these ends a URL's host, which would then be the user's name.
        let is_cut_short =
            rest.rsplit_once('@').is_some_and(|(user, _)| user.contains(['/', '?', '#', '\\']));
        match Url::parse(&format!("{scheme}://{rest}")) {
            Ok(url) if !matches!(url.scheme(), "http" | "https") && !is_socks(&url) => {
                Err(refuse("only http://, https:// and socks5:// proxies are supported")
                    .help("name such a proxy, or list the host in NO_PROXY"))
            }
            Ok(url) if !is_cut_short && url.has_host() => Ok(url),
            _ => Err(refuse("it is not a URL").help(
                "write http://USER:PASSWORD@HOST:PORT, with / ? # in a password as %2F %3F %23",
            )),
        }
    }
}

pub(super) fn is_socks(proxy: &Url) -> bool {
    matches!(proxy.scheme(), "socks5" | "socks5h")
}

/// `HOST:PORT`.
pub fn endpoint_of(url: &Url) -> String {
    let port = url.port_or_known_default().unwrap_or(SOCKS_PORT);
    format!("{}:{port}", url.host_str().unwrap_or_default())
}

/// A server as a message names it, with the proxy on the way.
pub fn route(server: String, proxy: Option<&Url>) -> String {
    let Some(proxy) = proxy else { return server };
    format!("{server} (through the proxy {}://{})", proxy.scheme(), endpoint_of(proxy))
}

/// The colons of a bare IPv6 address or network mark no port.
fn host_and_port(entry: &str) -> (&str, Option<&str>) {
    match entry.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
            (host.trim_matches(['[', ']']), Some(port))
        }
        _ => (entry, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy_of(url: &str, variables: &[(&str, &str)]) -> Result<Option<String>> {
        let value = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        Ok(Proxies::read(value).of(&url.parse().unwrap())?.map(String::from))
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
