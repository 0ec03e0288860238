//! What a registry or its token service accepts.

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
}
