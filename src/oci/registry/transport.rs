//! Sends single requests to registries, and follows their redirects.
//!
//! Each hop uses the certificates for its own host. Only the first hop's origin gets the
//! credential.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_ENCODING, LOCATION};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use percent_encoding::{CONTROLS, percent_encode};
use tokio::sync::Mutex;
use url::Url;

use super::failure;
use super::host::{InsecureHosts, host_of};
use super::stall::{self, StallTimer};
use super::target::Target;
use super::trust::Trust;
use crate::error::{ErrorKind, Result};
use crate::net::{self, HttpClient, Proxies, TlsSettings, authorization, endpoint_of};
use crate::oci::blob::BlobStream;
use crate::reason::Reason;
use crate::retry::{CONNECT_TIMEOUT, Deadline};

const REDIRECTS: [u16; 5] = [301, 302, 303, 307, 308];
/// Go's client follows as many.
const MAX_REDIRECTS: usize = 10;

pub struct RegistryRequest<'a> {
    pub target: Target,
    pub timer: &'a StallTimer,
    pub insecure_hosts: &'a InsecureHosts,
    pub accept: &'a str,
    pub authorization: Option<HeaderValue>,
    /// A request with a form is a POST.
    pub form: Option<&'a [(&'a str, &'a str)]>,
}

pub struct RegistryResponse {
    /// Where it came from, after any redirects.
    pub target: Target,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: BlobStream,
}

pub struct RegistryTransport {
    trust: Trust,
    /// How long a host that has not stalled yet may send nothing.
    pub first_wait: Duration,
    proxies: Proxies,
    /// By origin, and by whether its certificate is verified.
    clients: Mutex<BTreeMap<(String, bool), HttpClient>>,
}

impl RegistryTransport {
    pub fn new(trust: Trust, deadline: Deadline) -> Self {
        let first_wait = stall::first_wait(deadline);
        Self { trust, first_wait, proxies: Proxies::from_env(), clients: Mutex::default() }
    }

    /// Returns the reply at the end of any redirects, whatever its status.
    pub async fn send(&self, request: RegistryRequest<'_>) -> Result<RegistryResponse> {
        let mut target = request.target.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_one_hop(&request, target).await?;
            match response.redirect() {
                Some(next) => target = next,
                None => return Ok(response),
            }
        }
        let host = host_of(&request.target.url);
        Err(ErrorKind::Unavailable
            .because(format!("{host} redirected more than {MAX_REDIRECTS} times"))
            .reason(Reason::RegistryUnavailable)
            .help("check the registry's external URL, and any proxy in front of it"))
    }

    async fn send_one_hop(
        &self,
        first: &RegistryRequest<'_>,
        target: Target,
    ) -> Result<RegistryResponse> {
        let url = &target.url;
        let first_url = &first.target.url;
        let host = host_of(url);
        if !first.insecure_hosts.allows(url) {
            return Err(failure::lacks_tls("the registry sent us to", url, first_url));
        }
        let client = self.client(url, first.insecure_hosts.verifies(url)).await?;
        let request = first.to_http(&target).map_err(|error| {
            ErrorKind::Unavailable
                .because(format!("cannot ask {host} for that address: {error}"))
                .reason(Reason::RegistryUnavailable)
        })?;

        let method = request.method().clone();
        let route = self.route(url);
        let started = Instant::now();
        let result = match first.timer.wait(first_url, client.send(request)).await {
            Ok(sent) => sent.map_err(|failure| failure::unreachable(&failure, &host, &route)),
            Err(waited) => Err(failure::stalled(&route, waited)),
        };

        // After a redirect, even the path may hold a signature.
        let path = if url == first_url { url.path() } else { "/..." };
        let outcome =
            result.as_ref().map_or("failed".into(), |response| response.status().to_string());
        let millis = started.elapsed().as_millis();
        tracing::debug!("{method} {}://{host}{path}: {outcome} in {millis}ms", url.scheme());

        let (head, body) = result?.into_parts();
        let mut body = first.with_stall_timeout(body, route);
        body.is_encoded = head.headers.get(CONTENT_ENCODING).is_some_and(is_gzip);
        Ok(RegistryResponse { target, status: head.status, headers: head.headers, body })
    }

    async fn client(&self, url: &Url, verifies: bool) -> Result<HttpClient> {
        let key = (url.origin().ascii_serialization(), verifies);
        let mut clients = self.clients.lock().await;
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }

        let tls = if url.scheme() == "https" {
            self.trust.settings_for(url)?
        } else {
            TlsSettings::default()
        };
        let tls = TlsSettings { skips_verification: !verifies, ..tls };
        // This expires before the stall timeout, so that the error says that we could not connect.
        let connect_timeout = CONNECT_TIMEOUT.min(self.first_wait.mul_f32(0.9));
        let client = HttpClient::new(url, self.proxies.for_url(url)?, tls, connect_timeout)?;
        clients.insert(key, client.clone());
        Ok(client)
    }

    /// The endpoint as a message names it: its port, and the proxy on the way.
    pub fn route(&self, url: &Url) -> String {
        net::route(endpoint_of(url), self.proxies.for_url(url).unwrap_or_default().as_ref())
    }
}

/// We ask for no encoding, but some servers send this one anyway. Go's client decodes no other.
fn is_gzip(encoding: &HeaderValue) -> bool {
    encoding.as_bytes().eq_ignore_ascii_case(b"gzip")
}

impl RegistryResponse {
    fn redirect(&self) -> Option<Target> {
        if !REDIRECTS.contains(&self.status.as_u16()) {
            return None;
        }
        // A header need not be UTF-8.
        let location = percent_encode(self.headers.get(LOCATION)?.as_bytes(), CONTROLS);
        self.target.join(&location.to_string())
    }
}

impl RegistryRequest<'_> {
    fn with_stall_timeout(&self, body: Incoming, route: String) -> BlobStream {
        let length = body.size_hint().exact();
        let start = (self.timer.clone(), self.target.url.clone(), route, body.into_data_stream());
        let chunks = stream::try_unfold(start, |(timer, url, route, mut chunks)| async move {
            match timer.wait(&url, chunks.next()).await {
                Ok(None) => Ok(None),
                Ok(Some(Ok(chunk))) => Ok(Some((chunk, (timer, url, route, chunks)))),
                Ok(Some(Err(error))) => Err(failure::cut_off(&error, &route)),
                Err(waited) => Err(failure::stalled(&route, waited)),
            }
        });
        BlobStream::new(length, chunks.boxed())
    }

    /// The request for one hop.
    fn to_http(&self, hop: &Target) -> http::Result<http::Request<Bytes>> {
        let mut request = http::Request::get(hop.uri()).header(ACCEPT, self.accept);
        let is_first_origin = hop.url.origin() == self.target.url.origin();
        let ours = self.authorization.clone().filter(|_| is_first_origin);
        // A redirect may bring a login of its own for the storage service.
        if let Some(header) = ours.or_else(|| authorization::of_url(&hop.url)) {
            request = request.header(AUTHORIZATION, header);
        }
        match self.form {
            Some(fields) if is_first_origin => net::post_form(request, fields),
            _ => request.body(Bytes::new()),
        }
    }
}
