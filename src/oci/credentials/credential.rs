//! What a registry or its token service accepts.

use base64::prelude::{BASE64_STANDARD, Engine};
use url::form_urlencoded::byte_serialize;

/// Has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq, Eq)]
pub enum Credential {
    Password(String, String),
    /// An OAuth 2 refresh token, which the token service exchanges.
    IdentityToken(String),
    /// A bearer token for the registry itself.
    RegistryToken(String),
}

impl Credential {
    pub fn secret(&self) -> &str {
        use Credential::*;
        let (Password(_, secret) | IdentityToken(secret) | RegistryToken(secret)) = self;
        secret
    }

    /// Each form in which the secret travels, and so may be echoed.
    pub fn spellings(&self) -> Vec<String> {
        let encoded = match self {
            Self::Password(user, word) => BASE64_STANDARD.encode(format!("{user}:{word}")),
            _ => byte_serialize(self.secret().as_bytes()).collect(),
        };
        vec![self.secret().into(), encoded]
    }
}
