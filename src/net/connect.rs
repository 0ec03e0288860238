//! Opens a connection to one server: directly, or through an HTTP or SOCKS proxy, and then with TLS.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Request, Uri};
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::error::Elapsed;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_socks::tcp::Socks5Stream;
use tower::{Service, ServiceExt};
use url::Url;

use super::authorization;
use super::failure::Failure;
use super::look_up::LookUp;
use super::proxy::{endpoint_of, is_socks};
use super::tls::Tls;
use crate::error::{Result, causes};

pub const PRODUCT: HeaderValue =
    HeaderValue::from_static(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")));

trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}
type Opened = Result<Box<dyn Io>, Failure>;

#[derive(Clone)]
pub struct Connector(Arc<Route>);

struct Route {
    server: Url,
    /// What the server's certificate must name, where that is not its host.
    server_name: Option<String>,
    proxy: Option<Url>,
    tls: TlsConnector,
    look_up: LookUp,
    timeout: Duration,
}

impl Connector {
    pub fn new(server: Url, proxy: Option<Url>, mut tls: Tls, timeout: Duration) -> Result<Self> {
        let (server_name, look_up) = (tls.server_name.take(), LookUp::default());
        let tls = Arc::new(tls.into_config()?).into();
        Ok(Self(Arc::new(Route { server, server_name, proxy, tls, look_up, timeout })))
    }

    pub fn authorization_to_forward(&self) -> Option<HeaderValue> {
        self.0.proxy.as_ref().filter(|_| self.0.is_forwarded()).and_then(proxy_authorization)
    }
}

impl Route {
    /// Plain HTTP needs no tunnel, and many proxies allow none but to port 443.
    fn is_forwarded(&self) -> bool {
        self.server.scheme() == "http" && self.proxy.as_ref().is_some_and(|it| !is_socks(it))
    }

    async fn open(&self) -> Opened {
        let io = match &self.proxy {
            None => self.dial(&self.server).await?,
            Some(proxy) if is_socks(proxy) => self.socks(self.dial(proxy).await?, proxy).await?,
            Some(proxy) => {
                let io = self.secure(self.dial(proxy).await?, proxy, None).await;
                let io =
                    io.map_err(
                        |it| if it.is_temporary() { it } else { Failure::ProxyTls(it.into()) },
                    )?;
                if self.is_forwarded() { io } else { self.tunnel(io, proxy).await? }
            }
        };
        self.secure(io, &self.server, self.server_name.as_deref()).await
    }

    async fn dial(&self, url: &Url) -> Opened {
        let mut tcp = HttpConnector::new_with_resolver(self.look_up.clone());
        // Nagle's algorithm would hold each request for 40 ms.
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(self.timeout));
        let uri = format!("http://{}", endpoint_of(url)).parse().map_err(unreachable)?;
        let stream = tcp.oneshot(uri).await.inspect_err(|_| self.look_up.forget());
        Ok(Box::new(stream.map_err(unreachable)?.into_inner()))
    }

    async fn secure(&self, io: Box<dyn Io>, url: &Url, name: Option<&str>) -> Opened {
        if url.scheme() != "https" {
            return Ok(io);
        }
        let name = name.unwrap_or(bare_host(url));
        let name = ServerName::try_from(name.to_owned())
            .map_err(|_| Failure::Handshake(format!("no certificate can name {name}")))?;
        let handshake = timeout(self.timeout, self.tls.connect(name, io));
        Ok(Box::new(handshake.await.map_err(unreachable)?.map_err(unreachable)?))
    }

    async fn tunnel(&self, io: Box<dyn Io>, proxy: &Url) -> Opened {
        let target = endpoint_of(&self.server);
        let mut request = Request::connect(&target).header(HOST, &target);
        if let Some(credentials) = proxy_authorization(proxy) {
            request = request.header(PROXY_AUTHORIZATION, credentials);
        }
        let request = request.header(USER_AGENT, PRODUCT).body(Full::<Bytes>::default());
        let stream = Stream { io: TokioIo::new(io), is_forwarded: false };
        let handshake = http1::Builder::new().title_case_headers(true).handshake(stream);
        let (mut sender, connection) = handshake.await.map_err(unreachable)?;
        tokio::spawn(connection.with_upgrades());
        let reply =
            sender.send_request(request.map_err(unreachable)?).await.map_err(unreachable)?;
        if !reply.status().is_success() {
            return Err(Failure::ProxyAnswered(reply.status()));
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(reply).await.map_err(unreachable)?)))
    }

    /// As in Go, the proxy looks the name up, whether its scheme is `socks5` or `socks5h`.
    async fn socks(&self, io: Box<dyn Io>, proxy: &Url) -> Opened {
        use tokio_socks::Error::*;

        let port = self.server.port_or_known_default().unwrap_or_default();
        let target = (bare_host(&self.server), port);
        let stream = match credentials_in(proxy) {
            None => Socks5Stream::connect_with_socket(io, target).await,
            Some([user, password]) => {
                Socks5Stream::connect_with_password_and_socket(io, target, &user, &password).await
            }
        };
        stream.map(Socks5Stream::into_inner).map_err(|error| match error {
            NoAcceptableAuthMethods | AuthorizationRequired | PasswordAuthFailure(_) => {
                Failure::ProxyRefused("it wants other credentials".into())
            }
            ConnectionNotAllowedByRuleset | InvalidResponseVersion | InvalidAuthValues(_) => {
                Failure::ProxyRefused(error.to_string())
            }
            _ => unreachable(error),
        })
    }
}

/// An IPv6 address is without its brackets.
fn bare_host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

fn credentials_in(proxy: &Url) -> Option<[String; 2]> {
    let both = [proxy.username(), proxy.password().unwrap_or_default()];
    (both != ["", ""]).then(|| both.map(|it| percent_decode_str(it).decode_utf8_lossy().into()))
}

fn proxy_authorization(proxy: &Url) -> Option<HeaderValue> {
    let [user, password] = credentials_in(proxy)?;
    authorization::basic(&user, &password).ok()
}

fn unreachable(error: impl std::error::Error + 'static) -> Failure {
    match Failure::of(&error) {
        Failure::NoAnswer(_) if causes(&error).any(|cause| cause.is::<Elapsed>()) => {
            Failure::NoConnection("timed out".into())
        }
        Failure::NoAnswer(why) => Failure::NoConnection(why),
        failure => failure,
    }
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = Failure;
    type Future = BoxFuture<'static, Result<Stream, Failure>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let route = self.0.clone();
        Box::pin(async move {
            let io = TokioIo::new(route.open().await?);
            Ok(Stream { io, is_forwarded: route.is_forwarded() })
        })
    }
}

/// One type for every route, so that the binary holds hyper's code once.
pub struct Stream {
    io: TokioIo<Box<dyn Io>>,
    is_forwarded: bool,
}

type Polled<T> = Poll<io::Result<T>>;

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_forwarded)
    }
}

impl Read for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, to: ReadBufCursor) -> Polled<()> {
        Pin::new(&mut self.io).poll_read(cx, to)
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Polled<usize> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
