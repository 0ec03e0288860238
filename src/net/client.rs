//! Sends requests to one server, and keeps the connections for the next.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Method, Request, Response, request};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_util::client::legacy;
use hyper_util::rt::TokioExecutor;
use url::{Url, form_urlencoded};

use super::connect::{Connector, PRODUCT};
use super::failure::Failure;
use super::tls::Tls;
use crate::error::Result;

#[derive(Clone)]
pub struct Client {
    pool: legacy::Client<Connector, Full<Bytes>>,
    /// For plain HTTP, which a proxy forwards request by request.
    proxy_authorization: Option<HeaderValue>,
}

impl Client {
    /// Makes no connection yet. `connect_timeout` starts once the server's address is known.
    pub fn new(
        server: &Url,
        proxy: Option<Url>,
        tls: Tls,
        connect_timeout: Duration,
    ) -> Result<Self> {
        let connector = Connector::new(server.clone(), proxy, tls, connect_timeout)?;
        let proxy_authorization = connector.authorization_to_forward();
        let pool = legacy::Client::builder(TokioExecutor::new()).build(connector);
        Ok(Self { pool, proxy_authorization })
    }

    /// Follows no redirect, and waits as long as the caller does.
    pub async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Incoming>, Failure> {
        let headers = request.headers_mut();
        headers.insert(USER_AGENT, PRODUCT);
        headers.extend(self.proxy_authorization.clone().map(|it| (PROXY_AUTHORIZATION, it)));
        self.pool.request(request.map(Full::new)).await.map_err(|error| Failure::of(&error))
    }
}

/// Makes a request a POST of these fields.
pub fn form(request: request::Builder, fields: &[(&str, &str)]) -> http::Result<Request<Bytes>> {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    request.method(Method::POST).body(body.into())
}
