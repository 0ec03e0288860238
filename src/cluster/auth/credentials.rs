//! What shows the API server who asks.

use std::time::SystemTime;

use http::HeaderValue;
use k8s_openapi::jiff::Timestamp;

use crate::error::{Error, ErrorKind, Result};
use crate::net::{ClientCertificate, authorization};

#[derive(Clone, Default)]
pub struct Credentials {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<ClientCertificate>,
    pub expires: Option<SystemTime>,
}

impl Credentials {
    /// An empty token is none.
    pub fn token(token: &str, expires: Option<SystemTime>) -> Result<Self> {
        let header = (!token.trim().is_empty()).then(|| authorization::bearer(token));
        Ok(Self { authorization: header.transpose().map_err(missing)?, identity: None, expires })
    }
}

/// A time in RFC 3339, with any offset.
pub fn time(text: &str) -> Option<SystemTime> {
    text.parse::<Timestamp>().ok().map(Into::into)
}

pub fn missing(why: impl std::fmt::Display) -> Error {
    ErrorKind::Refused
        .because(format!("no credentials for the cluster: {why}"))
        .help("log in to the cluster again")
}
