//! Puts hyper-util's TCP connector and hyper-rustls's TLS connector together, with a proxy between
//! the two if there is one.
//!
//! reqwest is not used, because it has no setting for a kubeconfig's `tls-server-name` and hides
//! the status with which a proxy refuses a tunnel.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::time::timeout;
use tower::util::BoxCloneSyncService;
use tower::{ServiceExt, service_fn};
use url::Url;

use super::failure::Failure;
use super::lookup::HostLookup;
use super::proxy::{bare_host, endpoint_of, is_socks};
use super::tls::TlsSettings;
use super::tunnel::{FirstHop, http_tunnel, socks_tunnel};
use crate::error::Result;

pub type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<RoutedStream>, Failure>;

/// The way to one server.
pub struct Route {
    server: Url,
    /// The name that the server's certificate must have.
    server_name: String,
    proxy: Option<Url>,
    tls: Arc<ClientConfig>,
    /// Looks up the proxy if there is one, and otherwise the server.
    lookup: HostLookup,
    timeout: Duration,
}

impl Route {
    pub fn new(
        server: Url,
        proxy: Option<Url>,
        tls: TlsSettings,
        timeout: Duration,
    ) -> Result<Self> {
        let server_name = tls.server_name.as_deref().unwrap_or(bare_host(&server)).to_owned();
        let lookup = HostLookup::new(bare_host(proxy.as_ref().unwrap_or(&server)));
        Ok(Self { server, server_name, proxy, tls: Arc::new(tls.into_config()?), lookup, timeout })
    }

    /// The proxy, if it is given each request to forward. Plain HTTP needs no tunnel, and many
    /// proxies allow tunnels only to port 443.
    pub fn forwarding_proxy(&self) -> Option<&Url> {
        let proxy = self.proxy.as_ref()?;
        if self.server.scheme() == "http" && !is_socks(proxy) { Some(proxy) } else { None }
    }

    pub fn into_connector(self) -> Connector {
        let route = Arc::new(self);
        BoxCloneSyncService::new(service_fn(move |uri| {
            let route = route.clone();
            // After a failure the host may have moved, so the next attempt looks it up again.
            async move { route.connect(uri).await.inspect_err(|_| route.lookup.forget()) }
        }))
    }

    async fn connect(
        self: &Arc<Self>,
        uri: Uri,
    ) -> Result<MaybeHttpsStream<RoutedStream>, Failure> {
        // The lookup comes first, so that a slow nameserver does not use up the time to connect.
        self.lookup.addresses().await?;

        let route = self.clone();
        let transport = service_fn(move |_| route.clone().open_stream());
        let connector = match ServerName::try_from(self.server_name.clone()) {
            Ok(name) => {
                let name = Arc::new(FixedServerNameResolver::new(name));
                HttpsConnector::new(transport, self.tls.clone(), false, name)
            }
            Err(_) if self.server.scheme() == "http" => (transport, self.tls.clone()).into(),
            Err(_) => {
                let why = format!("no certificate can name {}", self.server_name);
                return Err(Failure::Handshake(why));
            }
        };
        match timeout(self.timeout, connector.oneshot(uri)).await {
            Ok(connected) => connected.map_err(|error| Failure::while_connecting(&*error)),
            Err(_) => Err(Failure::timed_out()),
        }
    }

    /// Opens the stream on which the server's TLS, or plain HTTP, is then spoken.
    async fn open_stream(self: Arc<Self>) -> Result<RoutedStream, Failure> {
        let is_forwarded = self.forwarding_proxy().is_some();
        let stream = match &self.proxy {
            None => self.dial("http", &self.server).await?,
            Some(proxy) if is_socks(proxy) => {
                socks_tunnel(self.dial("http", proxy).await?, proxy, &self.server).await?
            }
            Some(proxy) if is_forwarded => self.dial_http_proxy(proxy).await?,
            Some(proxy) => {
                http_tunnel(self.dial_http_proxy(proxy).await?, proxy, &self.server).await?
            }
        };
        Ok(RoutedStream { stream, is_forwarded })
    }

    async fn dial_http_proxy(&self, proxy: &Url) -> Result<FirstHop, Failure> {
        match self.dial(proxy.scheme(), proxy).await {
            Err(failure) if !failure.is_temporary() => Err(Failure::ProxyTls(failure.into())),
            result => result,
        }
    }

    /// Connects to the host and port of `url`, with TLS if `scheme` is `https`.
    async fn dial(&self, scheme: &str, url: &Url) -> Result<FirstHop, Failure> {
        let mut tcp = HttpConnector::new_with_resolver(self.lookup.clone());
        tcp.enforce_http(false);
        // Nagle's algorithm would hold each request for 40 ms.
        tcp.set_nodelay(true);
        // The connector shares this time out among the host's addresses.
        tcp.set_connect_timeout(Some(self.timeout));
        let uri = Uri::try_from(format!("{scheme}://{}", endpoint_of(url)))
            .map_err(|error| Failure::while_connecting(&error))?;
        let connector = HttpsConnector::from((tcp, self.tls.clone()));
        connector.oneshot(uri).await.map_err(|error| Failure::while_connecting(&*error))
    }
}

/// A stream that tells hyper whether a proxy forwards its requests, which then need whole URLs.
pub struct RoutedStream {
    stream: FirstHop,
    is_forwarded: bool,
}

impl Connection for RoutedStream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_forwarded)
    }
}

impl Read for RoutedStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl Write for RoutedStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
