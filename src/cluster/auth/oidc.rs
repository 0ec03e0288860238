//! The auth-provider `oidc`: an ID token, and a refresh token to get the next one with.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use serde_json::Value;
use tokio::time::timeout;
use url::{Url, form_urlencoded};

use super::credentials::{Credentials, missing};
use super::save::save_provider_config;
use crate::cluster::kubeconfig::{Entry, data_or_file, unusable};
use crate::error::{Error, ErrorKind, Result, root_cause};
use crate::k8s::Json;
use crate::net::{self, HttpClient, Proxies, TlsSettings, authorization};
use crate::retry::{CONNECT_TIMEOUT, Deadline, STALL_TIMEOUT};
use crate::text::printable;

/// A token that is this close to its end might not outlast the request.
const LEEWAY: Duration = Duration::from_secs(10);
/// An issuer's replies have a few kilobytes.
const MAX_REPLY_BYTES: usize = 1 << 20;
const CA: &str = "idp-certificate-authority";

pub struct Oidc {
    config: HashMap<String, String>,
    user: Entry,
}

impl Oidc {
    pub fn new(config: &HashMap<String, String>, user: &Entry) -> Self {
        Self { config: config.clone(), user: user.clone() }
    }

    pub async fn credentials(&mut self, deadline: Deadline) -> Result<Credentials> {
        let token = self.setting("id-token");
        if token.is_none_or(|it| expiry(it).is_some_and(|at| at <= SystemTime::now())) {
            let tokens = deadline.retry("cannot renew the OIDC token", || self.refresh()).await?;
            self.keep(&tokens)?;
        }
        let token = self.setting("id-token").unwrap_or_default();
        // An issuer whose tokens last only seconds must not be asked before each request.
        Credentials::token(token, expiry(token).map(|at| at.max(SystemTime::now() + LEEWAY / 2)))
    }

    fn setting(&self, key: &str) -> Option<&str> {
        self.config.get(key).map(String::as_str)
    }

    async fn refresh(&self) -> Result<Value> {
        let required = |key| {
            let why = || format!("its OIDC id-token has expired, and it has no {key}");
            self.setting(key).ok_or_else(|| missing(why()))
        };
        let (token, id) = (required("refresh-token")?, required("client-id")?);
        let issuer = required("idp-issuer-url")?.trim_end_matches('/');
        let discovery = Request::get(format!("{issuer}/.well-known/openid-configuration"));
        let metadata = self.success(self.ask(discovery.body(Bytes::new())).await?)?;
        let endpoint = text(&metadata, "token_endpoint")
            .filter(|it| it.starts_with("https://") || issuer.starts_with("http://"))
            .ok_or_else(|| missing("the OIDC issuer names no token_endpoint with TLS"))?;

        // Issuers take the client's secret in a header or in the form, and do not say which.
        let secret = self.setting("client-secret");
        let post = || Request::post(endpoint).header(ACCEPT, "application/json");
        let escaped = |it: &str| String::from_iter(form_urlencoded::byte_serialize(it.as_bytes()));
        let basic = authorization::basic(&escaped(id), &escaped(secret.unwrap_or_default()));
        let mut fields = vec![("grant_type", "refresh_token"), ("refresh_token", token)];
        let in_header = post().header(AUTHORIZATION, basic.map_err(missing)?);
        let reply = self.ask(net::post_form(in_header, &fields)).await?;
        if !reply.0.is_client_error() {
            return self.success(reply);
        }
        fields
            .extend([("client_id", id)].into_iter().chain(secret.map(|it| ("client_secret", it))));
        self.success(self.ask(net::post_form(post(), &fields)).await?)
    }

    /// A refresh token may work only once, so kubectl must find the new one in the kubeconfig.
    fn keep(&mut self, tokens: &Value) -> Result<()> {
        let id =
            text(tokens, "id_token").ok_or_else(|| missing("the OIDC issuer gave no id_token"))?;
        let refresh = text(tokens, "refresh_token").map(|it| ("refresh-token", it));
        let changes = Vec::from_iter([("id-token", id)].into_iter().chain(refresh));
        if let Err(error) = save_provider_config(&self.user, &changes) {
            let (file, help) = (self.user.file.display(), "you may have to log in again next time");
            tracing::warn!(help, "cannot save the renewed OIDC tokens in {file}: {error}");
        }
        self.config.extend(changes.into_iter().map(|(key, it)| (key.into(), it.into())));
        Ok(())
    }

    async fn ask(&self, request: http::Result<Request<Bytes>>) -> Result<(StatusCode, Value)> {
        let no_url = || missing("the OIDC issuer's address is not a URL");
        let request = request.map_err(|_| no_url())?;
        let url = Url::parse(&request.uri().to_string()).map_err(|_| no_url())?;
        let pem = data_or_file(CA, self.setting(&format!("{CA}-data")), self.setting(CA))?;
        let tls = TlsSettings::trusting(pem.as_deref())
            .ok_or_else(|| unusable(format!("its {CA} holds no PEM certificate")))?;
        let proxy = Proxies::from_env().for_url(&url)?;
        let route = net::route(net::endpoint_of(&url), proxy.as_ref());
        let failed = |why: String, is_temporary| {
            renewal_failed(format!("no answer from the issuer at {route}: {why}"), is_temporary)
                .help(format!("check idp-issuer-url and {CA} in the kubeconfig"))
        };
        let client = HttpClient::new(&url, proxy, tls, CONNECT_TIMEOUT)?;
        let exchange = async {
            let sent = client.send(request).await;
            let (head, body) =
                sent.map_err(|it| failed(it.to_string(), it.is_temporary()))?.into_parts();
            let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
            let body =
                body.map_err(|error| failed(root_cause(&*error), error.is::<hyper::Error>()))?;
            Ok((head.status, serde_json::from_slice(&body.to_bytes()).unwrap_or_default()))
        };
        timeout(STALL_TIMEOUT, exchange).await.map_err(|_| failed("timed out".into(), true))?
    }

    fn success(&self, (status, reply): (StatusCode, Value)) -> Result<Value> {
        if status.is_success() {
            return Ok(reply);
        }
        let secrets = ["refresh-token", "client-secret"].map(|key| self.setting(key));
        let is_safe = |words: &&str| secrets.iter().flatten().all(|it| !words.contains(it));
        let words = ["error", "error_description"].iter().filter_map(|key| text(&reply, key));
        let words =
            String::from_iter(words.filter(is_safe).map(|it| format!(": {:.200}", printable(it))));
        Err(renewal_failed(
            format!("the issuer answered {status}{words}"),
            net::is_temporary(status),
        ))
    }
}

fn renewal_failed(why: String, is_temporary: bool) -> Error {
    let why = format!("cannot renew the OIDC token: {why}");
    if is_temporary { ErrorKind::Temporary.because(why) } else { missing(why) }
}

fn text<'a>(json: &'a Value, key: &str) -> Option<&'a str> {
    Some(json.text(key)).filter(|it| !it.is_empty())
}

/// When to stop using a token. The API server is the judge of one that does not say.
fn expiry(token: &str) -> Option<SystemTime> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let seconds = serde_json::from_slice::<Value>(&claims).ok()?.get("exp")?.as_f64()?;
    let lasts = Duration::try_from_secs_f64(seconds.max(0.0)).ok()?.saturating_sub(LEEWAY);
    SystemTime::UNIX_EPOCH.checked_add(lasts)
}
