//! Works through the credentials for one repository until the registry accepts one.

use http::{HeaderValue, StatusCode};

use super::reply::ErrorReply;
use super::token::{Answer, Challenge, TokenClient};
use crate::error::{Error, Result};
use crate::oci::credentials::{AuthEntry, Credential};

const ANONYMOUS: &str = "no credentials";

#[derive(Default)]
pub struct Auth {
    /// What requests now carry.
    pub header: Option<HeaderValue>,
    /// Counts changes of the header, so that requests which failed together change it once.
    pub revision: u32,
    /// Whether the registry has served anything for the current credential.
    pub has_worked: bool,
    pub challenge: Option<Challenge>,
    /// How many credentials have had their turn. Going without is the one after the last.
    turns: usize,
    current: Option<(String, Option<Credential>)>,
    /// Each origin, and what became of it.
    outcomes: Vec<String>,
    /// Says more than the denial that going without credentials then meets.
    not_found: Option<ErrorReply>,
}

impl Auth {
    /// What must not be repeated if a server echoes it.
    pub fn secrets(&self) -> Vec<String> {
        let header = self.header.as_ref().and_then(|it| it.to_str().ok()?.rsplit(' ').next());
        let credential = self.current.as_ref().and_then(|(_, credential)| credential.as_ref());
        let spellings = credential.into_iter().flat_map(Credential::spellings);
        spellings.chain(header.map(Into::into)).collect()
    }

    /// Gets a fresh token for the current credential, and tells whether there is one.
    pub async fn renew(&mut self, tokens: &TokenClient<'_>) -> Result<bool> {
        let (Some(challenge), Some((_, credential))) = (&self.challenge, &self.current) else {
            return Ok(false);
        };
        if *challenge == Challenge::Basic {
            return Ok(false);
        }
        let Answer::Header(header) = tokens.answer(challenge, credential.as_ref()).await? else {
            return Ok(false);
        };
        self.carry(header);
        Ok(true)
    }

    /// Gives up the current credential for the next, and tells whether there is one. After a temporary
    /// failure, the same credential has its turn again.
    pub async fn advance(
        &mut self,
        refusal: &ErrorReply,
        entries: &[AuthEntry],
        host: &str,
        tokens: &TokenClient<'_>,
    ) -> Result<bool> {
        if let Some((origin, _)) = self.current.take() {
            self.outcomes.push(format!("{origin}: {}", refusal.summary()));
            if refusal.status == StatusCode::NOT_FOUND {
                self.not_found.get_or_insert_with(|| refusal.clone());
            }
        }
        let Some(challenge) = self.challenge.clone() else { return Ok(false) };
        while self.turns <= entries.len() {
            let (origin, credential) = match entries.get(self.turns) {
                Some(entry) => {
                    let credential = entry.credential(host, tokens.transport.patience).await;
                    (entry.origin.as_str(), credential.map(Some))
                }
                None => (ANONYMOUS, Ok(None)),
            };
            let answer = match &credential {
                Ok(credential) => tokens.answer(&challenge, credential.as_ref()).await?,
                Err(why) => Answer::Rejected(why.clone()),
            };
            self.turns += 1;
            match answer {
                Answer::Rejected(why) => self.outcomes.push(format!("{origin}: {why}")),
                Answer::Header(header) => {
                    tracing::debug!("trying {host} with {origin}");
                    self.current = Some((origin.to_owned(), credential.unwrap_or_default()));
                    self.has_worked = false;
                    self.carry(header);
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn carry(&mut self, header: HeaderValue) {
        self.header = Some(header);
        self.revision += 1;
    }

    /// The last refusal, and all that was tried.
    pub fn denial(&self, last: &ErrorReply) -> Error {
        let mut error = self.not_found.as_ref().unwrap_or(last).error();
        for outcome in &self.outcomes {
            error.message += &format!("\n  tried {outcome}");
        }
        error
    }
}
