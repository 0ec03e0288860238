//! Sends each request to the API server with credentials that are still good.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use kube::client::Body;
use tokio::sync::Mutex;
use tower::BoxError;
use url::Url;

use super::auth::{Authenticator, Credentials};
use crate::error::Result;
use crate::net::{HttpClient, TlsSettings};
use crate::retry::CONNECT_TIMEOUT;

#[derive(Clone)]
pub struct Transport(Arc<Mutex<State>>);

struct State {
    server: Url,
    proxy: Option<Url>,
    tls: TlsSettings,
    authenticator: Authenticator,
    session: Option<Arc<Session>>,
}

/// One set of credentials. It has its own connections, since a certificate belongs to those.
struct Session {
    credentials: Credentials,
    client: HttpClient,
    was_accepted: AtomicBool,
}

impl Transport {
    /// Gets the first credentials now, so that a person who logs in is not timed as a request is.
    pub async fn log_in(
        server: Url,
        proxy: Option<Url>,
        tls: TlsSettings,
        authenticator: Authenticator,
    ) -> Result<Self> {
        let state = State { server, proxy, tls, authenticator, session: None };
        let transport = Self(Arc::new(state.into()));
        transport.session(None).await?;
        Ok(transport)
    }

    pub async fn send(self, request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect_bytes().await?);
        let session = self.session(None).await?;
        let reply = session.send(request.clone()).await?;
        // Credentials that used to work have expired without notice. Others are simply wrong.
        if reply.status() == StatusCode::UNAUTHORIZED && session.was_accepted.load(Relaxed) {
            return self.session(Some(session)).await?.send(request).await;
        }
        Ok(reply)
    }

    /// In a task of its own: a request that gives up must not cut a login short, and its next
    /// attempt waits for that same login.
    async fn session(&self, refused: Option<Arc<Session>>) -> Result<Arc<Session>> {
        let state = self.0.clone();
        tokio::spawn(async move { state.lock().await.session(refused).await }).await?
    }
}

impl State {
    async fn session(&mut self, refused: Option<Arc<Session>>) -> Result<Arc<Session>> {
        let is_good = |it: &Arc<Session>| {
            it.credentials.expires.is_none_or(|at| SystemTime::now() < at)
                && refused.is_none_or(|refused| !Arc::ptr_eq(it, &refused))
        };
        if let Some(session) = self.session.clone().filter(is_good) {
            return Ok(session);
        }
        let credentials = self.authenticator.credentials().await?;
        let identity = credentials.identity.clone().or(self.tls.client_certificate.clone());
        let tls = TlsSettings { client_certificate: identity, ..self.tls.clone() };
        let client = HttpClient::new(&self.server, self.proxy.clone(), tls, CONNECT_TIMEOUT)?;
        let renewed = Session { credentials, client, was_accepted: false.into() };
        Ok(self.session.insert(renewed.into()).clone())
    }
}

impl Session {
    async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Incoming>, BoxError> {
        let authorization = self.credentials.authorization.clone();
        request.headers_mut().extend(authorization.map(|it| (AUTHORIZATION, it)));
        let reply = self.client.send(request).await?;
        self.was_accepted.fetch_or(reply.status() != StatusCode::UNAUTHORIZED, Relaxed);
        Ok(reply)
    }
}
