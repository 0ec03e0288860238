//! The auth-provider `oidc`, which has an ID token and a refresh token to get the next ID token.
//!
//! kube can renew the ID token too, but does not save the new refresh token. An issuer may accept
//! a refresh token only once, so kubectl would then be logged out.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use serde::Deserialize;
use tokio::time::timeout;
use url::{Url, form_urlencoded};

use super::credentials::{Credentials, no_credentials};
use super::save::save_provider_config;
use crate::cluster::kubeconfig::{EntryOrigin, data_or_file, unusable};
use crate::error::{Error, ErrorKind, Result, root_cause};
use crate::net::{self, HttpClient, Proxies, TlsSettings, authorization};
use crate::retry::{CONNECT_TIMEOUT, Deadline, STALL_TIMEOUT};
use crate::text::printable;

/// A token that expires this soon might not outlast the request, so it counts as expired.
const LEEWAY: Duration = Duration::from_secs(10);
/// An issuer's replies have only a few kilobytes.
const MAX_REPLY_BYTES: usize = 1 << 20;
const CA_SETTING: &str = "idp-certificate-authority";

/// The fields that we read from any of an issuer's replies: its metadata, a grant or an error.
#[derive(Default, Deserialize)]
struct ReplyBody {
    token_endpoint: Option<String>,
    id_token: Option<String>,
    refresh_token: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

struct IssuerReply {
    status: StatusCode,
    body: ReplyBody,
}

#[derive(Deserialize)]
struct Claims {
    /// When the token expires, in seconds since 1970.
    exp: f64,
}

pub struct Oidc {
    config: HashMap<String, String>,
    user_origin: EntryOrigin,
}

impl Oidc {
    pub fn new(config: &HashMap<String, String>, user_origin: &EntryOrigin) -> Self {
        Self { config: config.clone(), user_origin: user_origin.clone() }
    }

    pub async fn credentials(&mut self, deadline: Deadline) -> Result<Credentials> {
        let token = match self.setting("id-token") {
            Some(token) if !has_expired(token) => token.to_owned(),
            _ => self.renew(deadline).await?,
        };
        // Even if an issuer's tokens last only seconds, it must not be asked before each request.
        let earliest = SystemTime::now() + LEEWAY / 2;
        Credentials::token(&token, expiry(&token).map(|expires| expires.max(earliest)))
    }

    /// As for kubectl, an empty value is no value.
    fn setting(&self, key: &str) -> Option<&str> {
        self.config.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn required_setting(&self, key: &str) -> Result<&str> {
        self.setting(key).ok_or_else(|| {
            no_credentials(format!("its OIDC id-token has expired, and it has no {key}"))
        })
    }

    /// Gets new tokens, saves them in the kubeconfig, and returns the ID token.
    async fn renew(&mut self, deadline: Deadline) -> Result<String> {
        let grant = deadline.retry("cannot renew the OIDC token", || self.request_tokens()).await?;
        let id_token = non_empty(grant.id_token)
            .ok_or_else(|| no_credentials("the OIDC issuer gave no id_token"))?;
        let mut changes = HashMap::from([("id-token".to_owned(), id_token.clone())]);
        if let Some(refresh_token) = non_empty(grant.refresh_token) {
            changes.insert("refresh-token".to_owned(), refresh_token);
        }
        if let Err(error) = save_provider_config(&self.user_origin, &changes) {
            tracing::warn!(
                help = "you may have to log in again next time",
                "cannot save the renewed OIDC tokens in {}: {error}",
                self.user_origin.file.display()
            );
        }
        self.config.extend(changes);
        Ok(id_token)
    }

    async fn request_tokens(&self) -> Result<ReplyBody> {
        let refresh_token = self.required_setting("refresh-token")?;
        let client_id = self.required_setting("client-id")?;
        let client_secret = self.setting("client-secret");
        let endpoint = self.token_endpoint().await?;
        let post = || Request::post(&endpoint).header(ACCEPT, "application/json");
        let mut fields = vec![("grant_type", "refresh_token"), ("refresh_token", refresh_token)];

        // Some issuers want the client's secret in a header and others in the form. They do not
        // say which, so the header is tried first.
        let password = form_escaped(client_secret.unwrap_or(""));
        let basic = authorization::basic(&form_escaped(client_id), &password);
        let with_header = post().header(AUTHORIZATION, basic.map_err(no_credentials)?);
        let mut reply = self.send(net::post_form(with_header, &fields)).await?;
        if reply.status.is_client_error() {
            fields.push(("client_id", client_id));
            if let Some(client_secret) = client_secret {
                fields.push(("client_secret", client_secret));
            }
            reply = self.send(net::post_form(post(), &fields)).await?;
        }
        self.successful_body(reply)
    }

    async fn token_endpoint(&self) -> Result<String> {
        let issuer = self.required_setting("idp-issuer-url")?.trim_end_matches('/');
        let request = Request::get(format!("{issuer}/.well-known/openid-configuration"));
        let metadata = self.successful_body(self.send(request.body(Bytes::new())).await?)?;
        // An issuer that has TLS must not make us send the refresh token without it.
        match non_empty(metadata.token_endpoint) {
            Some(endpoint) if endpoint.starts_with("https://") || issuer.starts_with("http://") => {
                Ok(endpoint)
            }
            _ => Err(no_credentials("the OIDC issuer names no token_endpoint with TLS")),
        }
    }

    async fn send(&self, request: http::Result<Request<Bytes>>) -> Result<IssuerReply> {
        let not_a_url = || no_credentials("the OIDC issuer's address is not a URL");
        let request = request.map_err(|_| not_a_url())?;
        let url = Url::parse(&request.uri().to_string()).map_err(|_| not_a_url())?;
        let tls = self.tls_settings()?;
        let proxy = Proxies::from_env().for_url(&url)?;
        let route = net::route(net::endpoint_of(&url), proxy.as_ref());
        let client = HttpClient::new(&url, proxy, tls, CONNECT_TIMEOUT)?;

        let result = match timeout(STALL_TIMEOUT, exchange(&client, request)).await {
            Ok(result) => result,
            Err(_) => Err(ErrorKind::Temporary.because("timed out")),
        };
        result.map_err(|error| {
            renewal_failed(error.context(format!("no answer from the issuer at {route}")))
                .help(format!("check idp-issuer-url and {CA_SETTING} in the kubeconfig"))
        })
    }

    fn tls_settings(&self) -> Result<TlsSettings> {
        let data = self.setting(&format!("{CA_SETTING}-data"));
        let pem = data_or_file(CA_SETTING, data, self.setting(CA_SETTING))?;
        TlsSettings::trusting(pem.as_deref())
            .ok_or_else(|| unusable(format!("its {CA_SETTING} holds no PEM certificate")))
    }

    /// The body of a successful reply, or else an error with the issuer's explanation.
    fn successful_body(&self, reply: IssuerReply) -> Result<ReplyBody> {
        if reply.status.is_success() {
            return Ok(reply.body);
        }
        let mut message = format!("the issuer answered {}", reply.status);
        for explanation in [reply.body.error, reply.body.error_description] {
            if let Some(explanation) = non_empty(explanation)
                && !self.repeats_a_secret(&explanation)
            {
                message += &format!(": {:.200}", printable(&explanation));
            }
        }
        let kind = failure_kind(net::is_temporary(reply.status));
        Err(renewal_failed(kind.because(message)))
    }

    fn repeats_a_secret(&self, text: &str) -> bool {
        ["refresh-token", "client-secret"]
            .iter()
            .any(|key| self.setting(key).is_some_and(|secret| text.contains(secret)))
    }
}

fn failure_kind(is_temporary: bool) -> ErrorKind {
    if is_temporary { ErrorKind::Temporary } else { ErrorKind::Refused }
}

async fn exchange(client: &HttpClient, request: Request<Bytes>) -> Result<IssuerReply> {
    let response = client
        .send(request)
        .await
        .map_err(|failure| failure_kind(failure.is_temporary()).because(failure.to_string()))?;
    let status = response.status();
    let body = Limited::new(response.into_body(), MAX_REPLY_BYTES).collect().await;
    let body = body.map_err(|error| {
        // A broken connection may work next time, but a reply that is too long will not.
        failure_kind(error.is::<hyper::Error>()).because(root_cause(&*error))
    })?;
    // A gateway may answer with a web page. Then only the status is reported.
    let body = serde_json::from_slice(&body.to_bytes()).unwrap_or_default();
    Ok(IssuerReply { status, body })
}

fn renewal_failed(cause: Error) -> Error {
    let error = cause.context("cannot renew the OIDC token");
    if error.kind == ErrorKind::Temporary { error } else { no_credentials(error.message) }
}

fn non_empty(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

fn form_escaped(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn has_expired(token: &str) -> bool {
    expiry(token).is_some_and(|expires| expires <= SystemTime::now())
}

/// When to stop using a token. If the token does not say, it is used until the server refuses it.
fn expiry(token: &str) -> Option<SystemTime> {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let claims: Claims = serde_json::from_slice(&payload).ok()?;
    let since_1970 = Duration::try_from_secs_f64(claims.exp.max(0.0)).ok()?;
    SystemTime::UNIX_EPOCH.checked_add(since_1970.saturating_sub(LEEWAY))
}
