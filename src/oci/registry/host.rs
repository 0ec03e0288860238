//! The host of a URL, and the hosts that the user has marked as insecure.

use url::Url;

use crate::net::endpoint_of;
use crate::oci::reference::canonical_host;

/// The hosts that may be reached without TLS, or without verifying it. Each is `HOST[:PORT]`.
#[derive(Clone, Debug, Default)]
pub struct InsecureHosts {
    pub plain_http: Vec<String>,
    pub unverified: Vec<String>,
}

impl InsecureHosts {
    /// Whether a request may be sent to `url`.
    pub fn allows(&self, url: &Url) -> bool {
        url.scheme() == "https" || (url.scheme() == "http" && self.allows_http(url))
    }

    pub fn allows_http(&self, url: &Url) -> bool {
        is_listed(&self.plain_http, url)
    }

    pub fn verifies(&self, url: &Url) -> bool {
        !is_listed(&self.unverified, url)
    }
}

fn is_listed(hosts: &[String], url: &Url) -> bool {
    hosts.contains(&canonical_host(&host_of(url))) || hosts.contains(&endpoint_of(url))
}

/// `HOST[:PORT]`, as the flags take it.
pub fn host_of(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    url.port().map_or(host.to_owned(), |port| format!("{host}:{port}"))
}
