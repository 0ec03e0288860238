//! Answers a registry's challenge: with a password, or with a token from its token service.

use std::collections::BTreeSet;

use http::header::WWW_AUTHENTICATE;
use http::{HeaderMap, HeaderValue};
use http_auth::ChallengeParser;
use serde_json::Value;
use url::Url;

use super::failure;
use super::host::{InsecureHosts, host_of};
use super::reply::ErrorReply;
use super::transport::{RegistryRequest, RegistryTransport};
use crate::error::{ErrorKind, Result};
use crate::k8s::Json;
use crate::net::{authorization, is_temporary};
use crate::oci::credentials::Credential;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Challenge {
    Basic,
    Bearer { realm: Url, service: Option<String>, scopes: BTreeSet<String> },
}

impl Challenge {
    /// Prefers a token, which shows the password to one service once.
    pub fn among(headers: &HeaderMap) -> Option<Self> {
        let values = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|it| it.to_str().ok());
        let mut found = None;
        for value in values {
            for offer in ChallengeParser::new(value).map_while(Result::ok) {
                let parameter = |name: &str| {
                    let pair = offer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
                    pair.map(|(_, value)| value.to_unescaped())
                };
                if offer.scheme.eq_ignore_ascii_case("basic") {
                    found = Some(Self::Basic);
                } else if offer.scheme.eq_ignore_ascii_case("bearer")
                    && let Some(realm) = parameter("realm").and_then(|realm| realm.parse().ok())
                {
                    let scopes = parameter("scope").unwrap_or_default();
                    let scopes = scopes.split_whitespace().map(Into::into).collect();
                    return Some(Self::Bearer { realm, service: parameter("service"), scopes });
                }
            }
        }
        found
    }

    /// Takes the place of `earlier`, whose scopes are still needed, and tells whether it adds any.
    pub fn merge_into(mut self, earlier: &mut Option<Self>) -> bool {
        let mut widens = false;
        if let (Self::Bearer { scopes, .. }, Some(Self::Bearer { scopes: known, .. })) =
            (&mut self, earlier.take())
        {
            widens = !scopes.is_subset(&known);
            scopes.extend(known);
        }
        *earlier = Some(self);
        widens
    }
}

pub enum Answer {
    Header(HeaderValue),
    /// Why this credential is of no use here.
    Rejected(String),
}

pub struct TokenClient<'a> {
    pub transport: &'a RegistryTransport,
    pub insecure_hosts: &'a InsecureHosts,
    /// The server whose challenge this answers.
    pub registry: &'a Url,
    /// Asked for beside the challenge's scopes, which some registries leave out or get wrong.
    pub repository: &'a str,
}

impl TokenClient<'_> {
    pub async fn answer(&self, challenge: &Challenge, with: Option<&Credential>) -> Result<Answer> {
        match (challenge, with) {
            (_, Some(Credential::RegistryToken(token))) => Ok(bearer(token)),
            (Challenge::Basic, Some(Credential::Password(user, word))) => Ok(basic(user, word)),
            (Challenge::Basic, _) => Ok(Answer::Rejected("the registry wants a password".into())),
            (Challenge::Bearer { realm, .. }, _) if !self.insecure_hosts.allows(realm) => {
                Err(failure::of_plain_http("its token service is at", realm, self.registry))
            }
            (Challenge::Bearer { realm, service, scopes }, _) => {
                let own = format!("repository:{}:pull", self.repository);
                let others = scopes.iter().filter(|scope| **scope != own);
                let scopes = Vec::from_iter([&own].into_iter().chain(others).map(String::as_str));
                let token = self.token(realm, service.as_deref(), &scopes, with).await;
                token.map_err(|error| error.context("cannot get a token"))
            }
        }
    }

    async fn token(
        &self,
        realm: &Url,
        service: Option<&str>,
        scopes: &[&str],
        credential: Option<&Credential>,
    ) -> Result<Answer> {
        let mut fields: Vec<_> = service.map(|service| ("service", service)).into_iter().collect();
        let (url, insecure_hosts, accept) =
            (realm.clone(), self.insecure_hosts, "application/json");
        let mut request =
            RegistryRequest { url, insecure_hosts, accept, authorization: None, form: None };
        let scope_list = scopes.join(" ");
        if let Some(Credential::IdentityToken(token)) = credential {
            fields.extend([
                ("scope", &*scope_list),
                ("grant_type", "refresh_token"),
                ("refresh_token", token),
                ("client_id", env!("CARGO_PKG_NAME")),
            ]);
            request.form = Some(&fields);
        } else {
            fields.extend(scopes.iter().map(|scope| ("scope", *scope)));
            request.url.query_pairs_mut().extend_pairs(&fields);
        }
        if let Some(Credential::Password(user, password)) = credential {
            request.authorization = authorization::basic(user, password).ok();
        }
        let response = self.transport.send(request).await?;
        if !response.status.is_success() {
            let spellings = credential.map(Credential::spellings).unwrap_or_default();
            let refusal = ErrorReply::read(response).await.without(&spellings);
            if is_temporary(refusal.status) {
                return Err(refusal.error());
            }
            return Ok(Answer::Rejected(format!(
                "the token service answered {}",
                refusal.summary()
            )));
        }
        let reply = response.body.document().await?;
        let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
        let field = |name| Some(reply.text(name)).filter(|it| !it.is_empty());
        field("token").or(field("access_token")).map(bearer).ok_or_else(|| {
            ErrorKind::Unavailable
                .because(format!("the reply of {} holds none", host_of(realm)))
                .help("check the token service that the registry names, and any proxy before it")
        })
    }
}

fn basic(user: &str, password: &str) -> Answer {
    answer(authorization::basic(user, password))
}

fn bearer(token: &str) -> Answer {
    answer(authorization::bearer(token))
}

fn answer(header: Result<HeaderValue, &str>) -> Answer {
    header.map_or_else(|why| Answer::Rejected(why.into()), Answer::Header)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn among(values: &[&'static str]) -> Option<Challenge> {
        let header = |value: &&'static str| (WWW_AUTHENTICATE, HeaderValue::from_static(value));
        Challenge::among(&values.iter().map(header).collect())
    }

    #[test]
    fn a_token_is_preferred_in_any_order_and_spelling() {
        let bearer = Challenge::Bearer {
            realm: "https://a.example/token".parse().unwrap(),
            service: Some("b".into()),
            scopes: ["repository:c:pull,push".into()].into(),
        };
        let offer =
            r#"bearer Scope="repository:c:pull,push", realm="https://a.example/token",service=b"#;
        assert_eq!(among(&[r#"Basic realm="a""#, offer]), Some(bearer));
        assert_eq!(among(&["Bearer", "BASIC"]), Some(Challenge::Basic));
        assert_eq!(among(&["Negotiate"]), None);
    }
}
