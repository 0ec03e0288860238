//! Sends each request to the API server with credentials that have not expired.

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

/// One set of credentials. It has its own connections, because a client certificate is tied to the
/// connection that it was presented on.
struct Session {
    credentials: Credentials,
    client: HttpClient,
    /// Whether the server has answered any request with a status other than 401.
    was_accepted: AtomicBool,
}

impl Transport {
    /// Gets the first credentials at once, so that the time limit of a request does not apply to a
    /// person who is logging in.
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
        // Credentials that worked before have expired without notice, so they are renewed.
        // Credentials that never worked are simply wrong.
        if reply.status() == StatusCode::UNAUTHORIZED && session.was_accepted.load(Relaxed) {
            return self.session(Some(session)).await?.send(request).await;
        }
        Ok(reply)
    }

    /// The current session, or a new one if it has expired or is the one that was `refused`.
    ///
    /// The login runs in its own task, so that a request that gives up does not cut the login
    /// short. The request's next attempt waits for the same login.
    async fn session(&self, refused: Option<Arc<Session>>) -> Result<Arc<Session>> {
        let state = self.0.clone();
        tokio::spawn(async move { state.lock().await.session(refused).await }).await?
    }
}

impl State {
    async fn session(&mut self, refused: Option<Arc<Session>>) -> Result<Arc<Session>> {
        if let Some(current) = &self.session {
            let has_expired =
                current.credentials.expires.is_some_and(|expires| expires <= SystemTime::now());
            let was_refused = refused.is_some_and(|refused| Arc::ptr_eq(current, &refused));
            if !has_expired && !was_refused {
                return Ok(current.clone());
            }
        }
        let credentials = self.authenticator.credentials().await?;
        let mut tls = self.tls.clone();
        if let Some(certificate) = &credentials.client_certificate {
            tls.client_certificate = Some(certificate.clone());
        }
        let client = HttpClient::new(&self.server, self.proxy.clone(), tls, CONNECT_TIMEOUT)?;
        let session = Arc::new(Session { credentials, client, was_accepted: false.into() });
        self.session = Some(session.clone());
        Ok(session)
    }
}

impl Session {
    async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Incoming>, BoxError> {
        if let Some(authorization) = &self.credentials.authorization {
            request.headers_mut().insert(AUTHORIZATION, authorization.clone());
        }
        let reply = self.client.send(request).await?;
        if reply.status() != StatusCode::UNAUTHORIZED {
            self.was_accepted.store(true, Relaxed);
        }
        Ok(reply)
    }
}
