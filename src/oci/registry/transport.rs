//! Single requests, through reqwest.
//!
//! We follow redirects ourselves, so that each hop gets its own host's trust, and only the first
//! hop's origin gets the credential.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use http::header::{ACCEPT, AUTHORIZATION, LOCATION};
use http::{HeaderValue, Method, StatusCode};
use reqwest::{Client, Proxy, Response, Url};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::failure;
use super::host::{InsecureHosts, endpoint_of, host_of};
use super::trust::{HostTrust, Trust};
use crate::error::{ErrorKind, Result, root_cause};
use crate::oci::blob::Body;
use crate::oci::reference::canonical_host;
use crate::proxy::Proxies;
use crate::retry::{CONNECT_TIMEOUT, Deadline, STALL_TIMEOUT};

const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
const REDIRECTS: [u16; 5] = [301, 302, 303, 307, 308];
/// As many as Go's client follows.
const MAX_REDIRECTS: usize = 10;
/// One silent host may use up this share of `--timeout`, which leaves time to try again or elsewhere.
const SILENCE_SHARE: u32 = 4;
/// Below this, a host that is only far away would count as silent.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

pub struct Request<'a> {
    pub url: Url,
    pub insecure_hosts: &'a InsecureHosts,
    pub accept: &'a str,
    pub authorization: Option<HeaderValue>,
    /// Makes it a POST.
    pub form: Option<&'a [(&'a str, &'a str)]>,
}

pub struct Transport {
    trust: Trust,
    /// How long a host may send nothing.
    pub patience: Duration,
    proxies: Proxies,
    /// By origin, and by whether its certificate is verified.
    clients: Mutex<BTreeMap<(String, bool), Client>>,
}

impl Transport {
    pub fn new(trust: Trust, deadline: Deadline) -> Self {
        let patience = (deadline.budget / SILENCE_SHARE).clamp(LEAST_PATIENCE, STALL_TIMEOUT);
        Self { trust, patience, proxies: Proxies::from_env(), clients: Mutex::default() }
    }

    /// Gives the reply at the end of any redirects, whatever its status.
    pub async fn send(&self, request: Request<'_>) -> Result<Response> {
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.hop(&request, &url).await?;
            let location = response.headers().get(LOCATION).and_then(|it| it.to_str().ok());
            match location.and_then(|location| url.join(location).ok()) {
                Some(next) if REDIRECTS.contains(&response.status().as_u16()) => url = next,
                _ => return Ok(response),
            }
        }
        let host = host_of(&request.url);
        Err(ErrorKind::Unavailable
            .because(format!("{host} redirected more than {MAX_REDIRECTS} times"))
            .help("check the registry's external URL, and any proxy in front of it"))
    }

    async fn hop(&self, first: &Request<'_>, url: &Url) -> Result<Response> {
        let (host, allowed) = (host_of(url), first.insecure_hosts);
        if url.scheme() != "https" && !(url.scheme() == "http" && allowed.allows_http(url)) {
            return Err(ErrorKind::Unavailable
                .because(format!("the registry sent us to {host} without TLS"))
                .help(format!("pass --plain-http {host} if the network is trusted")));
        }
        let is_first_origin = url.origin() == first.url.origin();
        let form = first.form.filter(|_| is_first_origin);
        let method = if form.is_some() { Method::POST } else { Method::GET };
        let client = self.client(url, allowed.verifies(url)).await?;
        let mut builder = client.request(method.clone(), url.clone()).header(ACCEPT, first.accept);
        if let Some(form) = form {
            builder = builder.form(form);
        }
        if let Some(authorization) = first.authorization.as_ref().filter(|_| is_first_origin) {
            builder = builder.header(AUTHORIZATION, authorization);
        }
        let started = Instant::now();
        let result = match timeout(self.patience, builder.send()).await {
            Ok(Err(error)) if failure::is_refused_tunnel(&error) => {
                let status = self.tunnel_status(&client, url).await;
                Err(failure::of_tunnel(status, &self.route(url)))
            }
            Ok(sent) => sent.map_err(|error| failure::of_network(error, &host, &self.route(url))),
            Err(_) => Err(failure::of_silence(&self.route(url), self.patience)),
        };
        // Past a redirect even the path may be a signature.
        let path = if *url == first.url { url.path() } else { "/..." };
        let outcome = result.as_ref().map_or("failed".into(), |it| it.status().to_string());
        let (scheme, took) = (url.scheme(), started.elapsed().as_millis());
        tracing::debug!("{method} {scheme}://{host}{path}: {outcome} in {took}ms");
        result
    }

    /// reqwest hides the status with which a proxy refuses a tunnel, so we ask for one ourselves.
    async fn tunnel_status(&self, client: &Client, url: &Url) -> Option<StatusCode> {
        let request = client.request(Method::CONNECT, format!("http://{}", endpoint_of(url)));
        Some(timeout(self.patience, request.send()).await.ok()?.ok()?.status())
    }

    async fn client(&self, url: &Url, verifies: bool) -> Result<Client> {
        let key = (url.origin().ascii_serialization(), verifies);
        let mut clients = self.clients.lock().await;
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        let trust = match url.scheme() {
            "https" => self.trust.of(&canonical_host(&host_of(url)))?,
            _ => HostTrust::default(),
        };
        let builder = Client::builder()
            .user_agent(USER_AGENT)
            .redirect(reqwest::redirect::Policy::none())
            // Shorter than the patience, so that a failure to connect is named as that.
            .connect_timeout(CONNECT_TIMEOUT.min(self.patience.mul_f32(0.9)))
            .tls_backend_preconfigured(trust.into_config(verifies)?);
        let builder = match self.proxies.of(url)? {
            Some(proxy) => Proxy::all(proxy).map(|proxy| builder.proxy(proxy)),
            None => Ok(builder.no_proxy()),
        };
        let client = builder.and_then(|builder| builder.build()).map_err(|error| {
            ErrorKind::Unforeseen.because(format!("cannot set up HTTP: {}", root_cause(&error)))
        })?;
        clients.insert(key, client.clone());
        Ok(client)
    }

    /// The endpoint as a message names it: its port, and the proxy on the way.
    pub fn route(&self, url: &Url) -> String {
        let endpoint = endpoint_of(url);
        let Ok(Some(proxy)) = self.proxies.of(url) else { return endpoint };
        format!("{endpoint} (through the proxy {})", proxy.origin().ascii_serialization())
    }

    /// A body that fails when it stalls.
    pub fn body(&self, response: Response) -> Body {
        let (length, patience) = (response.content_length(), self.patience);
        let start = (self.route(response.url()), Box::pin(response.bytes_stream()));
        let chunks = stream::try_unfold(start, move |(route, mut chunks)| async move {
            match timeout(patience, chunks.next()).await {
                Ok(None) => Ok(None),
                Ok(Some(Ok(chunk))) => Ok(Some((chunk, (route, chunks)))),
                Ok(Some(Err(error))) => Err(failure::of_body(&error, &route)),
                Err(_) => Err(failure::of_silence(&route, patience)),
            }
        });
        Body { length, chunks: chunks.boxed() }
    }
}
