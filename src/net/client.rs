//! Sends requests to one server, and keeps the connections open for later requests.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Method, Request, Response, request};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use url::{Url, form_urlencoded};

use super::authorization;
use super::connect::{Connector, Route};
use super::failure::Failure;
use super::tls::TlsSettings;
use super::tunnel::PRODUCT;
use crate::error::Result;

/// hyper's own limit is 100, and Go limits only their size.
const MAX_HEADERS: usize = 1000;

#[derive(Clone)]
pub struct HttpClient {
    pool: Client<Connector, Full<Bytes>>,
    /// The proxy's credentials, if the proxy forwards each request instead of opening a tunnel.
    proxy_authorization: Option<HeaderValue>,
}

impl HttpClient {
    /// Opens no connection yet. `connect_timeout` starts once the server's address is known.
    pub fn new(
        server: &Url,
        proxy: Option<Url>,
        tls: TlsSettings,
        connect_timeout: Duration,
    ) -> Result<Self> {
        let route = Route::new(server.clone(), proxy, tls, connect_timeout)?;
        let proxy_authorization = route.forwarding_proxy().and_then(authorization::of_url);
        // Go's client reads these headers, so servers and proxies get away with sending them.
        let pool = Client::builder(TokioExecutor::new())
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true)
            .http1_max_headers(MAX_HEADERS)
            .build(route.into_connector());
        Ok(Self { pool, proxy_authorization })
    }

    /// Sends one request. The caller follows redirects and limits the wait for the reply.
    pub async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Incoming>, Failure> {
        let headers = request.headers_mut();
        headers.insert(USER_AGENT, PRODUCT);
        if let Some(credentials) = &self.proxy_authorization {
            headers.insert(PROXY_AUTHORIZATION, credentials.clone());
        }
        self.pool.request(request.map(Full::new)).await.map_err(|error| Failure::of(&error))
    }
}

/// Finishes `request` as a POST whose body is a URL-encoded form.
pub fn post_form(
    request: request::Builder,
    fields: &[(&str, &str)],
) -> http::Result<Request<Bytes>> {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    request
        .method(Method::POST)
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        .body(body.into())
}
