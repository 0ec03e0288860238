//! Asks a proxy for a tunnel to a server.
//!
//! hyper-util has connectors for both kinds of tunnel, but keeps their error types private. We must
//! tell a refusal, which ends the run, from an outage, which is tried again. So hyper's HTTP client
//! sends the `CONNECT`, and tokio-socks speaks SOCKS.

use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Request};
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_rustls::MaybeHttpsStream;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio_socks::Error as SocksError;
use tokio_socks::tcp::Socks5Stream;
use url::Url;

use super::authorization;
use super::failure::Failure;
use super::proxy::{bare_host, endpoint_of, port_of};

/// The `User-Agent` of every request.
pub const PRODUCT: HeaderValue =
    HeaderValue::from_static(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")));

/// The connection to the proxy, or to the server if there is no proxy.
pub type FirstHop = MaybeHttpsStream<TokioIo<TcpStream>>;

pub async fn http_tunnel(stream: FirstHop, proxy: &Url, server: &Url) -> Result<FirstHop, Failure> {
    let failed = |error: hyper::Error| Failure::while_connecting(&error);
    let target = endpoint_of(server);
    let mut request = Request::connect(&target).header(HOST, &target).header(USER_AGENT, PRODUCT);
    if let Some(credentials) = authorization::of_url(proxy) {
        request = request.header(PROXY_AUTHORIZATION, credentials);
    }
    let request = request
        .body(Full::<Bytes>::default())
        .map_err(|error| Failure::while_connecting(&error))?;

    let (mut sender, connection) =
        http1::Builder::new().title_case_headers(true).handshake(stream).await.map_err(failed)?;
    tokio::spawn(connection.with_upgrades());
    let reply = sender.send_request(request).await.map_err(failed)?;
    if !reply.status().is_success() {
        return Err(Failure::ProxyAnswered(reply.status()));
    }
    // In TLS the client speaks first, so hyper has read no byte of the server's yet.
    match hyper::upgrade::on(reply).await.map_err(failed)?.downcast() {
        Ok(parts) => Ok(parts.io),
        Err(_) => Err(Failure::NoConnection("the tunnel was lost".into())),
    }
}

/// As in Go, the proxy looks the server's name up, whether its scheme is `socks5` or `socks5h`.
pub async fn socks_tunnel(
    stream: FirstHop,
    proxy: &Url,
    server: &Url,
) -> Result<FirstHop, Failure> {
    let stream = TokioIo::new(stream);
    let target = (bare_host(server), port_of(server));
    let tunnel = match authorization::credentials_in(proxy) {
        None => Socks5Stream::connect_with_socket(stream, target).await,
        Some((user, password)) => {
            Socks5Stream::connect_with_password_and_socket(stream, target, &user, &password).await
        }
    };
    match tunnel {
        Ok(tunnel) => Ok(tunnel.into_inner().into_inner()),
        Err(error) => Err(socks_failure(&error)),
    }
}

fn socks_failure(error: &SocksError) -> Failure {
    match error {
        SocksError::NoAcceptableAuthMethods
        | SocksError::AuthorizationRequired
        | SocksError::PasswordAuthFailure(_) => {
            Failure::ProxyRefused("it wants other credentials".into())
        }
        SocksError::ConnectionNotAllowedByRuleset
        | SocksError::InvalidResponseVersion
        | SocksError::InvalidAuthValues(_) => Failure::ProxyRefused(error.to_string()),
        _ => Failure::while_connecting(error),
    }
}
