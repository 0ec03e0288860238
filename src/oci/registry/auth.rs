//! Tries the credentials for one repository in turn, until the registry accepts one.

use http::{HeaderValue, StatusCode};

use super::reply::ErrorReply;
use super::token::{Answer, Challenge, TokenClient};
use crate::error::{Error, Result};
use crate::oci::credentials::{AuthEntry, Credential};

#[derive(Default)]
pub struct Auth {
    /// The `Authorization` header that requests carry.
    pub header: Option<HeaderValue>,
    /// Counts the changes of the header, so that requests which failed together change it only once.
    pub revision: u32,
    /// Whether the registry has served anything for the current login.
    pub has_worked: bool,
    pub challenge: Option<Challenge>,
    /// The index of the next entry to try. After the last entry, we try without credentials.
    next_entry: usize,
    current: Option<Login>,
    /// For the error: each login that was tried, and why it failed.
    failures: Vec<String>,
    /// A 404 that a login got. It says more than the denial of the anonymous attempt after it.
    not_found: Option<ErrorReply>,
}

struct Login {
    origin: String,
    /// `None` for anonymous access.
    credential: Option<Credential>,
}

impl Auth {
    /// The texts that we must not repeat if a server echoes them.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        if let Some(Login { credential: Some(credential), .. }) = &self.current {
            secrets = credential.encodings();
        }
        if let Some(header) = &self.header
            && let Ok(header) = header.to_str()
            && let Some(token) = header.rsplit(' ').next()
        {
            secrets.push(token.into());
        }
        secrets
    }

    /// Gets a fresh token for the current login. Returns whether there is one.
    pub async fn renew(&mut self, tokens: &TokenClient<'_>) -> Result<bool> {
        let Some(challenge @ Challenge::Bearer { .. }) = &self.challenge else { return Ok(false) };
        let Some(login) = &self.current else { return Ok(false) };
        match tokens.answer(challenge, login.credential.as_ref()).await? {
            Answer::Header(header) => {
                self.set_header(header);
                Ok(true)
            }
            Answer::Rejected(_) => Ok(false),
        }
    }

    /// Gives up the current login for the next one, and returns whether there is one. If this fails,
    /// the next call tries the same entry again.
    pub async fn try_next_login(
        &mut self,
        refusal: &ErrorReply,
        entries: &[AuthEntry],
        host: &str,
        tokens: &TokenClient<'_>,
    ) -> Result<bool> {
        if let Some(Login { origin, .. }) = self.current.take() {
            self.failures.push(format!("{origin}: {}", refusal.summary()));
            if refusal.status == StatusCode::NOT_FOUND {
                self.not_found.get_or_insert_with(|| refusal.clone());
            }
        }
        let Some(challenge) = self.challenge.clone() else { return Ok(false) };

        while self.next_entry <= entries.len() {
            let mut login = Login { origin: "no credentials".into(), credential: None };
            if let Some(entry) = entries.get(self.next_entry) {
                login.origin.clone_from(&entry.origin);
                match entry.credential(host, tokens.transport.stall_timeout).await {
                    Ok(credential) => login.credential = Some(credential),
                    Err(why) => {
                        self.skip(&login, &why);
                        continue;
                    }
                }
            }

            match tokens.answer(&challenge, login.credential.as_ref()).await? {
                Answer::Rejected(why) => self.skip(&login, &why),
                Answer::Header(header) => {
                    tracing::debug!("trying {host} with {}", login.origin);
                    self.next_entry += 1;
                    self.current = Some(login);
                    self.has_worked = false;
                    self.set_header(header);
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn skip(&mut self, login: &Login, why: &str) {
        self.failures.push(format!("{}: {why}", login.origin));
        self.next_entry += 1;
    }

    fn set_header(&mut self, header: HeaderValue) {
        self.header = Some(header);
        self.revision += 1;
    }

    /// The error for the `last` refusal, with a line for each login that was tried.
    pub fn denial(&self, last: &ErrorReply) -> Error {
        let mut error = self.not_found.as_ref().unwrap_or(last).error();
        for failure in &self.failures {
            error.message += &format!("\n  tried {failure}");
        }
        error
    }
}
