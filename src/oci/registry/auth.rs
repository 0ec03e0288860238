//! Which login a session uses, and which ones it has yet to try.

use http::{HeaderValue, StatusCode};

use super::challenge::Challenge;
use super::reply::ErrorReply;
use super::token::{Answer, TokenClient};
use crate::error::{Error, Result};
use crate::oci::credentials::{AuthEntry, Credential};

const GUEST: &str = "no credentials";

#[derive(Default)]
pub struct Auth {
    pub login: Login,
    /// Counts the changes of the header, so that requests which failed together change it only
    /// once.
    pub revision: u32,
    /// With none, a password is sent unasked, as crane sends it.
    pub challenge: Option<Challenge>,
    /// Whether `/v2/` has been asked for a challenge, and has answered.
    pub has_asked_for_challenge: bool,
    /// The index of the next entry to try. After the last entry, we try without credentials.
    next_entry: usize,
    /// A login that was put off, such as with a 429, but not denied. We return to it if the later
    /// ones are denied.
    set_aside: Option<Login>,
    /// For the error: each login that was tried, and why it failed.
    failures: Vec<String>,
    /// A 404 that a login got. It says more than the denial of the anonymous attempt after it.
    not_found: Option<ErrorReply>,
}

#[derive(Default)]
pub struct Login {
    /// The `Authorization` header that requests carry.
    pub header: Option<HeaderValue>,
    /// Whether the registry has served anything for this login.
    pub has_worked: bool,
    /// How many requests it has been sent with.
    pub uses: u32,
    /// `None` for what a session starts with: no header, or that of an earlier pull.
    origin: Option<String>,
    /// `None` for a guest.
    credential: Option<Credential>,
}

/// What a repository has accepted, for the next pull to start with.
#[derive(Clone)]
pub struct AcceptedHeader {
    header: HeaderValue,
    challenge: Option<Challenge>,
}

impl Auth {
    pub fn accepted_header(&self) -> Option<AcceptedHeader> {
        let header = self.login.header.clone()?;
        Some(AcceptedHeader { header, challenge: self.challenge.clone() })
    }

    pub fn start_with(&mut self, accepted: AcceptedHeader) {
        if self.revision == 0 && self.login.header.is_none() {
            self.login.header = Some(accepted.header);
            self.challenge = accepted.challenge;
        }
    }

    pub fn is_guest(&self) -> bool {
        self.login.credential.is_none()
    }

    /// Whether this login has taken the place of one that was not denied, and has not worked yet.
    pub fn is_untested_replacement(&self) -> bool {
        self.set_aside.is_some() && !self.login.has_worked
    }

    /// The texts that we must not repeat if a server echoes them.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        if let Some(credential) = &self.login.credential {
            secrets = credential.encodings();
        }
        if let Some(header) = &self.login.header
            && let Ok(header) = header.to_str()
            && let Some(token) = header.rsplit(' ').next()
        {
            secrets.push(token.into());
        }
        secrets
    }

    /// Takes note of a challenge, and returns whether it asks for a scope that our token lacks.
    pub fn learn(&mut self, challenge: Challenge) -> bool {
        match (&mut self.challenge, challenge) {
            (Some(Challenge::Bearer(known)), Challenge::Bearer(later)) => {
                return known.update(later);
            }
            // Harbor answers an expired token so, but its token service is still the way in.
            (Some(_), Challenge::Basic) => {}
            (None, Challenge::Basic) => self.challenge = Some(Challenge::Basic),
            // What became of a login as a password says nothing about it at the token service.
            (_, bearer) => {
                let revision = self.revision + u32::from(self.login.header.is_some());
                *self = Self { challenge: Some(bearer), revision, ..Self::default() };
            }
        }
        false
    }

    /// Gets a fresh token for the current login. Returns whether there is one.
    pub async fn renew(&mut self, tokens: &TokenClient<'_>) -> Result<bool> {
        let Some(challenge @ Challenge::Bearer(_)) = self.challenge.clone() else {
            return Ok(false);
        };
        Ok(self.login.origin.is_some() && self.answer_again(&challenge, tokens).await?)
    }

    /// Sends the current login's password in place of its token. Returns whether that is new.
    pub async fn send_password(&mut self, tokens: &TokenClient<'_>) -> Result<bool> {
        let has_token = matches!(self.challenge, Some(Challenge::Bearer(_)));
        let has_password = matches!(self.login.credential, Some(Credential::Password { .. }));
        Ok(has_token && has_password && self.answer_again(&Challenge::Basic, tokens).await?)
    }

    async fn answer_again(&mut self, to: &Challenge, tokens: &TokenClient<'_>) -> Result<bool> {
        let Answer::Header(header) = tokens.answer(to, self.login.credential.as_ref()).await?
        else {
            return Ok(false);
        };
        self.login.header = Some(header);
        self.revision += 1;
        Ok(true)
    }

    /// Gives up the current login, which was denied, for the next one. Returns whether there is
    /// one.
    pub async fn give_up_login(
        &mut self,
        refusal: &ErrorReply,
        entries: &[AuthEntry],
        host: &str,
        tokens: &TokenClient<'_>,
    ) -> Result<bool> {
        if let Some(origin) = self.login.origin.take() {
            self.failures.push(format!("{origin}: {}", refusal.summary()));
            if refusal.status == StatusCode::NOT_FOUND {
                self.not_found.get_or_insert_with(|| refusal.clone());
            }
        }

        let mut next = self.next_stored_login(entries, host, tokens).await?;
        if next.is_none() {
            next = self.set_aside.take();
        }
        if next.is_none()
            && self.next_entry == entries.len()
            && let Some(challenge) = self.challenge.clone()
        {
            next = self.log_in(&challenge, GUEST, None, tokens).await?;
        }
        let Some(next) = next else { return Ok(false) };
        self.switch_to(next, host);
        Ok(true)
    }

    /// Sets the current login aside for the next stored one. Returns whether there is one.
    pub async fn try_another_login(
        &mut self,
        entries: &[AuthEntry],
        host: &str,
        tokens: &TokenClient<'_>,
    ) -> Result<bool> {
        let Some(next) = self.next_stored_login(entries, host, tokens).await? else {
            return Ok(false);
        };
        self.set_aside = Some(self.switch_to(next, host));
        Ok(true)
    }

    pub fn has_tried_all(&self, entries: &[AuthEntry]) -> bool {
        self.next_entry >= entries.len()
    }

    /// If this fails, the next call tries the same entry again.
    async fn next_stored_login(
        &mut self,
        entries: &[AuthEntry],
        host: &str,
        tokens: &TokenClient<'_>,
    ) -> Result<Option<Login>> {
        let challenge = self.challenge.clone().unwrap_or(Challenge::Basic);
        while let Some(entry) = entries.get(self.next_entry) {
            match entry.credential(host, tokens.transport.first_wait).await {
                Ok(credential) => {
                    let login = self.log_in(&challenge, &entry.origin, Some(credential), tokens);
                    if let Some(login) = login.await? {
                        return Ok(Some(login));
                    }
                }
                Err(why) => {
                    self.failures.push(format!("{}: {why}", entry.origin));
                    self.next_entry += 1;
                }
            }
        }
        Ok(None)
    }

    async fn log_in(
        &mut self,
        challenge: &Challenge,
        origin: &str,
        credential: Option<Credential>,
        tokens: &TokenClient<'_>,
    ) -> Result<Option<Login>> {
        let answer = tokens.answer(challenge, credential.as_ref()).await?;
        self.next_entry += 1;
        match answer {
            Answer::Header(header) => Ok(Some(Login {
                header: Some(header),
                origin: Some(origin.into()),
                credential,
                ..Login::default()
            })),
            Answer::Rejected(why) => {
                self.failures.push(format!("{origin}: {why}"));
                Ok(None)
            }
        }
    }

    /// Returns the login that was in use.
    fn switch_to(&mut self, login: Login, host: &str) -> Login {
        tracing::debug!("trying {host} with {}", login.origin.as_deref().unwrap_or(GUEST));
        self.revision += 1;
        std::mem::replace(&mut self.login, login)
    }

    /// The error for the `last` refusal, with a line for each login that was tried.
    pub fn denial(&self, last: &ErrorReply) -> Error {
        self.with_failures(match &self.not_found {
            Some(not_found) if last.denies_access() => not_found.error(),
            _ => last.error(),
        })
    }

    pub fn with_failures(&self, mut error: Error) -> Error {
        for failure in &self.failures {
            error.message += &format!("\n  tried {failure}");
        }
        error
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::oci::registry::challenge::TokenService;

    #[test]
    fn the_next_pull_knows_the_token_service_when_its_first_token_has_expired() {
        let bearer = Challenge::Bearer(TokenService {
            realm: "https://a.test/token".parse().unwrap(),
            service: None,
            scopes: [].into(),
            blames_token: false,
        });
        let (mut first, mut next) = (Auth::default(), Auth::default());
        first.learn(bearer.clone());
        first.login.header = Some(HeaderValue::from_static("Bearer a"));

        next.start_with(first.accepted_header().unwrap());
        next.learn(Challenge::Basic);
        assert_eq!(next.challenge, Some(bearer));
    }
}
