//! The proxy variables, read as Go programs read them.
//!
//! reqwest's and kube's own reading goes round a proxy whose URL it cannot parse, takes part of a password for
//! a host, and ignores ports and `*.` in `NO_PROXY`.

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::Url;

use crate::error::{ErrorKind, Result};

#[derive(Clone)]
pub struct Proxies {
    /// A wrong value fails only a request that would use it.
    https: Result<Option<Url>>,
    http: Result<Option<Url>>,
    exempt: Vec<String>,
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
        let proxy = |name: &str| {
            let mut names = [name, "ALL_PROXY"].into_iter();
            names.find_map(|name| Some(parse(name, variable(name)?.trim()))).transpose()
        };
        let exempt = variable("NO_PROXY").unwrap_or_default();
        Self {
            https: proxy("HTTPS_PROXY"),
            http: proxy("HTTP_PROXY"),
            exempt: exempt.split(',').map(|entry| entry.trim().to_owned()).collect(),
        }
    }

    /// The proxy's URL, with its login.
    pub fn of(&self, url: &Url) -> Result<Option<Url>> {
        match url.scheme() {
            _ if self.exempts(url) => Ok(None),
            "https" => self.https.clone(),
            _ => self.http.clone(),
        }
    }

    fn exempts(&self, url: &Url) -> bool {
        let port = url.port_or_known_default().unwrap_or_default().to_string();
        let hosts = self.exempt.iter().filter_map(|entry| match host_and_port(entry) {
            (_, Some(other)) if other != port => None,
            (host, _) => Some(host.trim_start_matches('*').trim_matches(['[', ']'])),
        });
        let hosts = hosts.collect::<Vec<_>>().join(",");
        let matcher = Matcher::builder().all("http://any").no(hosts).build();
        let origin = url.origin().ascii_serialization().parse();
        self.exempt.iter().any(|entry| entry == "*")
            || origin.is_ok_and(|origin| matcher.intercept(&origin).is_none())
    }
}

/// The colons of a bare IPv6 address or network mark no port.
fn host_and_port(entry: &str) -> (&str, Option<&str>) {
    match entry.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, Some(port)),
        _ => (entry, None),
    }
}

/// The error never quotes the value, which may hold a password.
pub fn parse(variable: &str, text: &str) -> Result<Url> {
    let refuse = |why| ErrorKind::Usage.because(format!("cannot use {variable}: {why}"));
    let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
    // One of these ends a URL's host, which would then be the user's name.
    let is_cut_short =
        rest.rsplit_once('@').is_some_and(|(login, _)| login.contains(['/', '?', '#', '\\']));
    match Url::parse(&format!("{scheme}://{rest}")) {
        Ok(url) if !matches!(url.scheme(), "http" | "https") => {
            Err(refuse("only http:// and https:// proxies are supported")
                .help("name an HTTP proxy, or list the host in NO_PROXY"))
        }
        Ok(url) if !is_cut_short => Ok(url),
        _ => Err(refuse("it is not a URL")
            .help("write http://USER:PASSWORD@HOST:PORT, with / ? # in a login as %2F %3F %23")),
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
            ("*", "https://127.0.0.1", true),
            ("127.0.0.1:5000", "https://127.0.0.1:5000", true),
            ("[::1]:5000", "https://[::1]:5000", true),
            ("::1", "https://[::1]:5000", true),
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
    fn a_wrong_proxy_is_refused_unquoted_where_it_would_be_used() {
        for value in ["http://u:hunter2#@p", "u:1/hunter2@p", "socks5://u:hunter2@p", "u:hunter2"] {
            let variables = [("HTTPS_PROXY", value), ("NO_PROXY", "b")];
            let error = proxy_of("https://a", &variables).unwrap_err();
            assert!(error.kind == ErrorKind::Usage && !error.to_string().contains("hunter2"));
            assert_eq!(proxy_of("https://b", &variables).unwrap(), None);
        }
    }
}
