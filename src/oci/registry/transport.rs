//! Single requests.
//!
//! Each hop of a redirect gets its own host's trust, and only the first hop's origin gets the
//! credential.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::{ACCEPT, AUTHORIZATION, LOCATION};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use tokio::sync::Mutex;
use tokio::time::timeout;
use url::Url;

use super::failure;
use super::host::{InsecureHosts, host_of};
use super::trust::Trust;
use crate::error::{ErrorKind, Result};
use crate::net::{self, HttpClient, Proxies, TlsSettings, endpoint_of};
use crate::oci::blob::BlobStream;
use crate::retry::{CONNECT_TIMEOUT, Deadline, STALL_TIMEOUT};

const REDIRECTS: [u16; 5] = [301, 302, 303, 307, 308];
/// As many as Go's client follows.
const MAX_REDIRECTS: usize = 10;
/// One silent host may use up this share of `--timeout`, which leaves time to try again or elsewhere.
const SILENCE_SHARE: u32 = 4;
/// Below this, a host that is only far away would count as silent.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

pub struct RegistryRequest<'a> {
    pub url: Url,
    pub insecure_hosts: &'a InsecureHosts,
    pub accept: &'a str,
    pub authorization: Option<HeaderValue>,
    /// Makes it a POST.
    pub form: Option<&'a [(&'a str, &'a str)]>,
}

pub struct RegistryResponse {
    /// Where it came from, after any redirects.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: BlobStream,
}

pub struct RegistryTransport {
    trust: Trust,
    /// How long a host may send nothing.
    pub patience: Duration,
    proxies: Proxies,
    /// By origin, and by whether its certificate is verified.
    clients: Mutex<BTreeMap<(String, bool), HttpClient>>,
}

impl RegistryTransport {
    pub fn new(trust: Trust, deadline: Deadline) -> Self {
        let patience = (deadline.budget / SILENCE_SHARE).clamp(LEAST_PATIENCE, STALL_TIMEOUT);
        Self { trust, patience, proxies: Proxies::from_env(), clients: Mutex::default() }
    }

    /// Gives the reply at the end of any redirects, whatever its status.
    pub async fn send(&self, request: RegistryRequest<'_>) -> Result<RegistryResponse> {
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.hop(&request, &url).await?;
            let location = response.headers.get(LOCATION).and_then(|it| it.to_str().ok());
            match location.and_then(|location| url.join(location).ok()) {
                Some(next) if REDIRECTS.contains(&response.status.as_u16()) => url = next,
                _ => return Ok(response),
            }
        }
        let host = host_of(&request.url);
        Err(ErrorKind::Unavailable
            .because(format!("{host} redirected more than {MAX_REDIRECTS} times"))
            .help("check the registry's external URL, and any proxy in front of it"))
    }

    async fn hop(&self, first: &RegistryRequest<'_>, url: &Url) -> Result<RegistryResponse> {
        let host = host_of(url);
        if !first.insecure_hosts.allows(url) {
            return Err(failure::of_plain_http("the registry sent us to", url, &first.url));
        }
        let client = self.client(url, first.insecure_hosts.verifies(url)).await?;
        let request = first.to(url).map_err(|error| {
            ErrorKind::Unavailable.because(format!("cannot ask {host} for that address: {error}"))
        })?;
        let (method, started, route) = (request.method().clone(), Instant::now(), self.route(url));
        let result = match timeout(self.patience, client.send(request)).await {
            Ok(sent) => sent.map_err(|failure| failure::of_network(&failure, &host, &route)),
            Err(_) => Err(failure::of_silence(&route, self.patience)),
        };
        // Past a redirect even the path may be a signature.
        let path = if *url == first.url { url.path() } else { "/..." };
        let outcome = result.as_ref().map_or("failed".into(), |it| it.status().to_string());
        let (scheme, took) = (url.scheme(), started.elapsed().as_millis());
        tracing::debug!("{method} {scheme}://{host}{path}: {outcome} in {took}ms");
        let (head, body) = result?.into_parts();
        let body = self.unless_stalled(body, route);
        Ok(RegistryResponse { url: url.clone(), status: head.status, headers: head.headers, body })
    }

    async fn client(&self, url: &Url, verifies: bool) -> Result<HttpClient> {
        let key = (url.origin().ascii_serialization(), verifies);
        let mut clients = self.clients.lock().await;
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        let tls =
            if url.scheme() == "https" { self.trust.of(url)? } else { TlsSettings::default() };
        let tls = TlsSettings { skips_verification: !verifies, ..tls };
        // Shorter than the patience, so that a failure to connect is named as that.
        let connect_timeout = CONNECT_TIMEOUT.min(self.patience.mul_f32(0.9));
        let client = HttpClient::new(url, self.proxies.for_url(url)?, tls, connect_timeout)?;
        clients.insert(key, client.clone());
        Ok(client)
    }

    /// The endpoint as a message names it: its port, and the proxy on the way.
    pub fn route(&self, url: &Url) -> String {
        net::route(endpoint_of(url), self.proxies.for_url(url).unwrap_or_default().as_ref())
    }

    fn unless_stalled(&self, body: Incoming, route: String) -> BlobStream {
        let (length, patience) = (body.size_hint().exact(), self.patience);
        let start = (route, body.into_data_stream());
        let chunks = stream::try_unfold(start, move |(route, mut chunks)| async move {
            match timeout(patience, chunks.next()).await {
                Ok(None) => Ok(None),
                Ok(Some(Ok(chunk))) => Ok(Some((chunk, (route, chunks)))),
                Ok(Some(Err(error))) => Err(failure::of_body(&error, &route)),
                Err(_) => Err(failure::of_silence(&route, patience)),
            }
        });
        BlobStream { length, chunks: chunks.boxed() }
    }
}

impl RegistryRequest<'_> {
    fn to(&self, url: &Url) -> http::Result<http::Request<Bytes>> {
        let mut request = http::Request::get(url.as_str()).header(ACCEPT, self.accept);
        let is_first_origin = url.origin() == self.url.origin();
        if let Some(authorization) = self.authorization.as_ref().filter(|_| is_first_origin) {
            request = request.header(AUTHORIZATION, authorization);
        }
        match self.form.filter(|_| is_first_origin) {
            Some(fields) => net::post_form(request, fields),
            None => request.body(Bytes::new()),
        }
    }
}
