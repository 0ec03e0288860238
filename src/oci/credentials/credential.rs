//! A credential that a registry or its token service accepts.

use base64::prelude::{BASE64_STANDARD, Engine};
use url::form_urlencoded::byte_serialize;

/// This has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq, Eq)]
pub enum Credential {
    Password {
        user: String,
        password: String,
    },
    /// An OAuth 2 refresh token, which the token service exchanges.
    IdentityToken(String),
    /// A bearer token for the registry itself.
    RegistryToken(String),
}

impl Credential {
    pub fn secret(&self) -> &str {
        match self {
            Self::Password { password, .. } => password,
            Self::IdentityToken(token) | Self::RegistryToken(token) => token,
        }
    }

    /// The secret in each encoding in which it is sent, and which a server may therefore echo.
    pub fn encodings(&self) -> Vec<String> {
        let encoded = match self {
            Self::Password { user, password } => {
                BASE64_STANDARD.encode(format!("{user}:{password}"))
            }
            _ => byte_serialize(self.secret().as_bytes()).collect(),
        };
        vec![self.secret().into(), encoded]
    }
}
