//! Gets the credentials of a kubeconfig's user.

mod credentials;
mod exec;
mod oidc;
mod save;

use std::time::{Duration, SystemTime};

use kube::config::{AuthInfo, AuthProviderConfig};
use secrecy::{ExposeSecret, SecretString};

pub use self::credentials::Credentials;
use self::exec::Plugin;
use self::oidc::Oidc;
use super::kubeconfig::{ContextSettings, EntryOrigin, data_or_file, unusable};
use crate::error::Result;
use crate::net::{ClientCertificate, authorization};
use crate::retry::Deadline;
use crate::text::printable;

/// client-go reads a token file again this often. The kubelet replaces a pod's token well before
/// the token expires.
const TOKEN_FILE_PERIOD: Duration = Duration::from_secs(60);

pub struct Authenticator {
    method: Method,
    deadline: Deadline,
}

enum Method {
    Fixed(Credentials),
    TokenFile(TokenFile),
    Exec(Box<Plugin>),
    Oidc(Oidc),
}

impl Authenticator {
    pub fn anonymous(deadline: Deadline) -> Self {
        Self { method: Method::Fixed(Credentials::default()), deadline }
    }

    /// If the user has several ways to log in, this takes the one that kubectl would.
    pub fn new(settings: &ContextSettings, deadline: Deadline) -> Result<Self> {
        let user = &settings.user;
        let has_certificate =
            user.client_certificate.is_some() || user.client_certificate_data.is_some();
        let method = if let Some(path) = &user.token_file {
            Method::TokenFile(TokenFile { path: path.clone(), last_token: user.token.clone() })
        } else if let Some(token) = &user.token {
            Method::Fixed(Credentials::token(token.expose_secret(), None)?)
        } else if let Some(name) = &user.username {
            let password = user.password.as_ref().map_or("", ExposeSecret::expose_secret);
            let authorization = Some(authorization::basic(name, password).map_err(unusable)?);
            Method::Fixed(Credentials { authorization, ..Credentials::default() })
        } else if let Some(provider) = &user.auth_provider {
            auth_provider(provider, &settings.user_origin)?
        } else if !has_certificate && let Some(exec) = &user.exec {
            Method::Exec(Box::new(Plugin::new(exec, &settings.cluster)?))
        } else {
            Method::Fixed(Credentials::default())
        };
        Ok(Self { method, deadline })
    }

    /// Each call reads the token file or runs the plugin again, or renews an expired OIDC token.
    pub async fn credentials(&mut self) -> Result<Credentials> {
        match &mut self.method {
            Method::Fixed(credentials) => Ok(credentials.clone()),
            Method::TokenFile(file) => file.credentials(),
            Method::Exec(plugin) => plugin.credentials(self.deadline).await,
            Method::Oidc(oidc) => oidc.credentials(self.deadline).await,
        }
    }
}

fn auth_provider(provider: &AuthProviderConfig, origin: &EntryOrigin) -> Result<Method> {
    let help = match provider.name.as_str() {
        "oidc" => return Ok(Method::Oidc(Oidc::new(&provider.config, origin))),
        "gcp" => {
            "install gke-gcloud-auth-plugin, and run `gcloud container clusters get-credentials` again"
        }
        _ => "use an exec plugin, such as kubelogin",
    };
    let name = printable(&provider.name);
    Err(unusable(format!("kubectl no longer has the auth-provider {name}")).help(help))
}

struct TokenFile {
    path: String,
    /// This token is used if the file is empty or cannot be read.
    last_token: Option<SecretString>,
}

impl TokenFile {
    fn credentials(&mut self) -> Result<Credentials> {
        let token = match self.read() {
            Ok(token) => self.last_token.insert(token),
            Err(error) => self.last_token.as_mut().ok_or(error)?,
        };
        Credentials::token(token.expose_secret(), Some(SystemTime::now() + TOKEN_FILE_PERIOD))
    }

    /// The error does not show the path, which may be the token itself.
    fn read(&self) -> Result<SecretString> {
        match std::fs::read_to_string(&self.path) {
            Ok(text) if text.trim().is_empty() => Err(unusable("the tokenFile is empty")),
            Ok(text) => Ok(text.into()),
            Err(error) => Err(unusable(format!("cannot read the tokenFile: {error}"))
                .help("in a kubeconfig, tokenFile takes a path, and token the token itself")),
        }
    }
}

/// Whether the user has any credentials apart from a client certificate.
pub fn has_credentials(user: &AuthInfo) -> bool {
    user.token.is_some()
        || user.token_file.is_some()
        || user.username.is_some()
        || user.auth_provider.is_some()
        || user.exec.is_some()
}

pub fn client_certificate(user: &AuthInfo) -> Result<Option<ClientCertificate>> {
    let certificate = data_or_file(
        "client-certificate",
        user.client_certificate_data.as_deref(),
        user.client_certificate.as_deref(),
    )?;
    let Some(certificate) = certificate else {
        return Ok(None);
    };
    let key_data = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
    let Some(key) = data_or_file("client-key", key_data, user.client_key.as_deref())? else {
        return Err(unusable("its user has a client-certificate, and no client-key"));
    };
    match ClientCertificate::from_pem(&certificate, &key) {
        Ok(certificate) => Ok(Some(certificate)),
        Err(why) => Err(unusable(format!("its client certificate: {why}"))),
    }
}
