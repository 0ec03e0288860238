//! Answers a registry's challenge: with a password, or with a token from its token service.

use http::HeaderValue;
use serde::Deserialize;
use url::Url;

use super::challenge::{Challenge, TokenService};
use super::failure;
use super::host::{InsecureHosts, host_of};
use super::reply::ErrorReply;
use super::stall::StallTimer;
use super::transport::{RegistryRequest, RegistryResponse, RegistryTransport};
use crate::error::{ErrorKind, Result};
use crate::net::{authorization, is_temporary};
use crate::oci::credentials::Credential;
use crate::oci::go_json;
use crate::reason::Reason;

pub enum Answer {
    Header(HeaderValue),
    /// Why this credential is of no use here.
    Rejected(String),
}

impl Answer {
    fn of(header: Result<HeaderValue, &str>) -> Self {
        match header {
            Ok(header) => Self::Header(header),
            Err(why) => Self::Rejected(why.into()),
        }
    }
}

pub struct TokenClient<'a> {
    pub transport: &'a RegistryTransport,
    pub insecure_hosts: &'a InsecureHosts,
    pub timer: &'a StallTimer,
    /// The server whose challenge this answers.
    pub registry: &'a Url,
    /// We always ask for this repository, since some registries' challenges leave it out or get it
    /// wrong.
    pub repository: &'a str,
}

/// Docker's specification has `token`, and OAuth 2 has `access_token`.
#[derive(Deserialize)]
struct TokenReply {
    token: Option<String>,
    access_token: Option<String>,
}

impl TokenReply {
    /// The parser's error is dropped, since it could quote the token.
    fn token_in(json: &[u8]) -> Option<String> {
        let json = go_json::normalise(json, &["token", "access_token"]).ok()?;
        let reply: Self = serde_json::from_slice(&json).ok()?;
        let is_filled = |token: &String| !token.is_empty();
        reply.token.filter(is_filled).or(reply.access_token.filter(is_filled))
    }
}

impl TokenClient<'_> {
    pub async fn answer(
        &self,
        challenge: &Challenge,
        credential: Option<&Credential>,
    ) -> Result<Answer> {
        if let Some(Credential::RegistryToken(token)) = credential {
            return Ok(Answer::of(authorization::bearer(token)));
        }
        let Challenge::Bearer(TokenService { realm, service, scopes, .. }) = challenge else {
            return Ok(match credential {
                Some(Credential::Password { user, password }) => {
                    Answer::of(authorization::basic(user, password))
                }
                _ => Answer::Rejected("the registry wants a password".into()),
            });
        };
        if !self.insecure_hosts.allows(realm) {
            return Err(failure::lacks_tls("its token service is at", realm, self.registry));
        }

        let own_scope = format!("repository:{}:pull", self.repository);
        let mut all_scopes = vec![own_scope.as_str()];
        all_scopes.extend(scopes.iter().map(String::as_str).filter(|scope| *scope != own_scope));
        let answer = self.get_token(realm, service.as_deref(), &all_scopes, credential).await;
        answer.map_err(|error| error.context("cannot get a token"))
    }

    async fn get_token(
        &self,
        realm: &Url,
        service: Option<&str>,
        scopes: &[&str],
        credential: Option<&Credential>,
    ) -> Result<Answer> {
        let response = self.ask_token_service(realm, service, scopes, credential).await?;
        if !response.status.is_success() {
            let secrets = credential.map(Credential::encodings).unwrap_or_default();
            let refusal = ErrorReply::read(response).await.without_secrets(&secrets);
            if is_temporary(refusal.status) {
                return Err(refusal.error());
            }
            let why = format!("the token service answered {}", refusal.summary());
            return Ok(Answer::Rejected(why));
        }

        match TokenReply::token_in(&response.body.document().await?) {
            Some(token) => Ok(Answer::of(authorization::bearer(&token))),
            None => Err(ErrorKind::Unavailable
                .because(format!("the reply of {} holds none", host_of(realm)))
                .reason(Reason::RegistryUnavailable)
                .help("check the token service that the registry names, and any proxy before it")),
        }
    }

    /// An identity token is sent in a form, as OAuth 2 says. Any other request is a GET.
    async fn ask_token_service(
        &self,
        realm: &Url,
        service: Option<&str>,
        scopes: &[&str],
        credential: Option<&Credential>,
    ) -> Result<RegistryResponse> {
        let mut request = RegistryRequest {
            target: realm.clone().into(),
            timer: self.timer,
            insecure_hosts: self.insecure_hosts,
            accept: "application/json",
            authorization: None,
            form: None,
        };
        let mut fields = Vec::new();
        if let Some(service) = service {
            fields.push(("service", service));
        }

        let scope_list = scopes.join(" ");
        if let Some(Credential::IdentityToken(token)) = credential {
            fields.extend([
                ("scope", scope_list.as_str()),
                ("grant_type", "refresh_token"),
                ("refresh_token", token),
                ("client_id", env!("CARGO_PKG_NAME")),
            ]);
            request.form = Some(&fields);
        } else {
            fields.extend(scopes.iter().map(|scope| ("scope", *scope)));
            let mut url = realm.clone();
            url.query_pairs_mut().extend_pairs(&fields);
            request.target = url.into();
        }
        if let Some(Credential::Password { user, password }) = credential {
            request.authorization = authorization::basic(user, password).ok();
        }
        self.transport.send(request).await
    }
}
