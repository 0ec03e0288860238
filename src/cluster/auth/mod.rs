//! Gets the credentials that a kubeconfig's user stands for.

mod credentials;
mod exec;
mod gcp;
mod oidc;
mod program;
mod save;

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use kube::config::AuthInfo;
use secrecy::{ExposeSecret, SecretString};

pub use self::credentials::Credentials;
use self::exec::Plugin;
use self::oidc::Oidc;
use super::kubeconfig::{Chosen, data_or_file, unusable};
use crate::error::Result;
use crate::net::{ClientCertificate, authorization};
use crate::retry::Deadline;
use crate::text::printable;

/// The kubelet replaces a pod's token well before it expires. client-go looks this often.
const TOKEN_FILE_PERIOD: Duration = Duration::from_secs(60);

pub struct Authenticator {
    method: Method,
    deadline: Deadline,
}

enum Method {
    Fixed(Credentials),
    /// With the last good token, which stands in if the file cannot be used.
    TokenFile(String, Option<SecretString>),
    Exec(Box<Plugin>),
    Oidc(Oidc),
    Gcp(HashMap<String, String>),
}

impl Authenticator {
    pub fn anonymous(deadline: Deadline) -> Self {
        Self { method: Method::Fixed(Credentials::default()), deadline }
    }

    /// Of several methods, it takes the one that kubectl would.
    pub fn of(chosen: &Chosen, deadline: Deadline) -> Result<Self> {
        let user = &chosen.user;
        let has_certificate =
            user.client_certificate.is_some() || user.client_certificate_data.is_some();
        let method = if let Some(path) = &user.token_file {
            Method::TokenFile(path.clone(), user.token.clone())
        } else if let Some(token) = &user.token {
            Method::Fixed(Credentials::token(token.expose_secret(), None)?)
        } else if let Some(name) = &user.username {
            let password = user.password.as_ref().map_or("", |it| it.expose_secret());
            let authorization = Some(authorization::basic(name, password).map_err(unusable)?);
            Method::Fixed(Credentials { authorization, ..Credentials::default() })
        } else if let Some(provider) = &user.auth_provider {
            match provider.name.as_str() {
                "oidc" => Method::Oidc(Oidc::new(&provider.config, &chosen.user_entry)),
                "gcp" => Method::Gcp(provider.config.clone()),
                other => {
                    let why =
                        format!("kubectl no longer has the auth-provider {}", printable(other));
                    return Err(unusable(why).help("use an exec plugin, such as kubelogin"));
                }
            }
        } else if let Some(exec) = user.exec.as_ref().filter(|_| !has_certificate) {
            Method::Exec(Plugin::new(exec, &chosen.cluster)?.into())
        } else {
            Method::Fixed(Credentials::default())
        };
        Ok(Self { method, deadline })
    }

    /// Reads the file, runs the program or asks the issuer, each time that it is called.
    pub async fn credentials(&mut self) -> Result<Credentials> {
        match &mut self.method {
            Method::Fixed(credentials) => Ok(credentials.clone()),
            Method::TokenFile(path, token) => {
                let last = |error| token.clone().ok_or(error);
                let token = token_in(path).or_else(last).map(|it| token.insert(it))?;
                Credentials::token(
                    token.expose_secret(),
                    Some(SystemTime::now() + TOKEN_FILE_PERIOD),
                )
            }
            Method::Exec(plugin) => plugin.credentials(self.deadline).await,
            Method::Oidc(oidc) => oidc.credentials(self.deadline).await,
            Method::Gcp(config) => gcp::credentials(config, self.deadline).await,
        }
    }
}

/// The error does not show the path, which may be the token itself.
fn token_in(path: &str) -> Result<SecretString> {
    match std::fs::read_to_string(path) {
        Ok(text) if text.trim().is_empty() => Err(unusable("the tokenFile is empty")),
        Ok(text) => Ok(text.into()),
        Err(error) => Err(unusable(format!("cannot read the tokenFile: {error}"))
            .help("in a kubeconfig, tokenFile takes a path, and token the token itself")),
    }
}

/// Other than a client certificate.
pub fn has_credentials(user: &AuthInfo) -> bool {
    user.token.is_some()
        || user.token_file.is_some()
        || user.username.is_some()
        || user.auth_provider.is_some()
        || user.exec.is_some()
}

pub fn client_certificate(user: &AuthInfo) -> Result<Option<ClientCertificate>> {
    let (data, file) =
        (user.client_certificate_data.as_deref(), user.client_certificate.as_deref());
    let Some(certificate) = data_or_file("client-certificate", data, file)? else {
        return Ok(None);
    };
    let data = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
    let key = data_or_file("client-key", data, user.client_key.as_deref())?;
    let key =
        key.ok_or_else(|| unusable("its user has a client-certificate, and no client-key"))?;
    let identity = ClientCertificate::from_pem(&certificate, &key);
    identity.map(Some).map_err(|why| unusable(format!("its client certificate: {why}")))
}
