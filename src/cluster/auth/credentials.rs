//! The credentials that are sent to the API server.

use std::time::SystemTime;

use http::HeaderValue;

use crate::error::{Error, ErrorKind, Result};
use crate::net::{ClientCertificate, authorization};

#[derive(Clone, Default)]
pub struct Credentials {
    pub authorization: Option<HeaderValue>,
    pub client_certificate: Option<ClientCertificate>,
    pub expires: Option<SystemTime>,
}

impl Credentials {
    /// An empty token gives no `Authorization` header.
    pub fn token(token: &str, expires: Option<SystemTime>) -> Result<Self> {
        let mut credentials = Self { expires, ..Self::default() };
        if !token.trim().is_empty() {
            credentials.authorization = Some(authorization::bearer(token).map_err(no_credentials)?);
        }
        Ok(credentials)
    }
}

pub fn no_credentials(why: impl std::fmt::Display) -> Error {
    ErrorKind::Refused
        .because(format!("no credentials for the cluster: {why}"))
        .help("log in to the cluster again")
}
