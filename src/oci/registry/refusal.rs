//! Decides what to try after a registry has refused a request: a new token, or another login.

use http::StatusCode;
use url::Url;

use super::auth::Auth;
use super::challenge::Challenge;
use super::host::host_of;
use super::reply::ErrorReply;
use super::session::Session;
use crate::error::{Error, ErrorKind, Result};
use crate::net::is_temporary;
use crate::oci::credentials::AuthEntry;
use crate::reason::Reason;

/// A token that is refused this often for one request has not merely expired.
const MAX_RENEWALS: u32 = 3;

/// What has been tried for one request.
#[derive(Default)]
pub struct Attempts {
    /// The request is for something optional. Its refusal does not make us give up a login that
    /// has worked, which the layers still need.
    is_probe: bool,
    renewals: u32,
    has_sent_password: bool,
}

impl Attempts {
    pub fn of_probe() -> Self {
        Self { is_probe: true, ..Self::default() }
    }
}

impl Session<'_> {
    /// Handles the refusal of a request that was sent with this `revision` of the header. Fails
    /// unless there is another header to try.
    pub(super) async fn prepare_retry(
        &self,
        refusal: ErrorReply,
        revision: u32,
        attempts: &mut Attempts,
    ) -> Result<()> {
        let mut auth = self.auth.lock().await;
        // A concurrent request has changed the header.
        if auth.revision != revision {
            return Ok(());
        }
        let refusal = refusal.without_secrets(&auth.secrets());
        if self.refresh_login(&mut auth, &refusal, attempts).await? {
            return Ok(());
        }

        let host = &self.reference.host;
        let tokens = self.token_client(&self.base);
        let mut has_another = false;
        if denies_login(refusal.status, &auth, attempts) {
            let entries = self.logins(&mut auth).await?;
            has_another = auth.give_up_login(&refusal, &entries, host, &tokens).await?;
        } else if auth.is_guest() || refusal.status == StatusCode::TOO_MANY_REQUESTS {
            // Other clients log in before they ask, so they never see what a guest is told.
            let switch = async {
                let entries = self.logins(&mut auth).await?;
                auth.try_another_login(&entries, host, &tokens).await
            };
            match switch.await {
                Ok(has_switched) => has_another = has_switched,
                // Waiting may help, with or without a login.
                Err(error) if is_temporary(refusal.status) => tracing::debug!("{}", error.message),
                Err(error) => return Err(error),
            }
        }
        if !has_another {
            return Err(self.denial(&auth, &refusal));
        }
        *attempts = Attempts { is_probe: attempts.is_probe, ..Attempts::default() };
        Ok(())
    }

    /// Handles a web page that came from `url` in place of the manifest. A gateway may refuse a
    /// guest in that way, with a form for signing in. Fails unless there is another login to try.
    pub(super) async fn prepare_retry_after_page(&self, url: &Url) -> Result<()> {
        let mut auth = self.auth.lock().await;
        let entries = self.logins(&mut auth).await?;
        let tokens = self.token_client(&self.base);
        if auth.try_another_login(&entries, &self.reference.host, &tokens).await? {
            return Ok(());
        }
        let error = ErrorKind::Unavailable
            .because(format!("{} sent a web page in place of the manifest", host_of(url)))
            .reason(Reason::RegistryUnavailable)
            .help("check that this host is a registry, and give credentials with --auth-file or --pull-secret");
        Err(auth.with_failures(error))
    }

    /// Gets a new header for the same login, if the refusal may be the old header's fault.
    async fn refresh_login(
        &self,
        auth: &mut Auth,
        refusal: &ErrorReply,
        attempts: &mut Attempts,
    ) -> Result<bool> {
        let challenge = Challenge::among(&refusal.headers);
        let lacks_scope = challenge.clone().is_some_and(|challenge| auth.learn(challenge));
        let blames_token = match &challenge {
            Some(Challenge::Bearer(service)) => service.blames_token,
            Some(Challenge::Basic) | None => true,
        };
        let allowed_renewals = match refusal.status.as_u16() {
            401 | 403 if lacks_scope => MAX_RENEWALS,
            // A token that has worked has probably expired. Few registries say so with a 403.
            401 if auth.login.has_worked => MAX_RENEWALS,
            403 if auth.login.has_worked => 1,
            // A token may expire before it has ever worked, while we wait for a busy registry.
            401 if blames_token => 1,
            // The same holds for one that was sent with an earlier request.
            401 | 403 if auth.login.uses > 1 => 1,
            _ => 0,
        };

        let tokens = self.token_client(&self.base);
        if attempts.renewals < allowed_renewals {
            attempts.renewals += 1;
            if auth.renew(&tokens).await? {
                return Ok(true);
            }
        }
        if challenge == Some(Challenge::Basic) && !attempts.is_probe && !attempts.has_sent_password
        {
            attempts.has_sent_password = auth.send_password(&tokens).await?;
            return Ok(attempts.has_sent_password);
        }
        Ok(false)
    }

    /// The stored logins for this image. If no refusal has said how to use one, this asks `/v2/`.
    async fn logins(&self, auth: &mut Auth) -> Result<Vec<AuthEntry>> {
        if !self.sends_credentials {
            return Ok(Vec::new());
        }
        let entries = self.shared.keyring.entries_for(&self.reference).await?;
        // A password that was sent unasked may have counted for nothing.
        let needs_challenge = !auth.has_tried_all(&entries) || !auth.is_guest();
        if auth.challenge.is_none() && !auth.has_asked_for_challenge && needs_challenge {
            let response = self.send(self.base.clone().into(), None).await?;
            auth.has_asked_for_challenge = !is_temporary(response.status);
            if self.is_from_registry(&response)
                && let Some(challenge) = Challenge::among(&response.headers)
            {
                auth.learn(challenge);
            }
        }
        Ok(entries)
    }

    /// The error after all the credentials have been tried.
    fn denial(&self, auth: &Auth, refusal: &ErrorReply) -> Error {
        let mut denial = auth.denial(refusal);
        match refusal.status.as_u16() {
            401 | 403 => {}
            429 if auth.is_guest() => {
                let help = "try again later, or give credentials with --auth-file or --pull-secret";
                denial = denial.help(help);
            }
            _ => return denial,
        }
        if let Some(sources) = self.shared.keyring.sources_without_match(&self.reference) {
            denial.message += &format!("\n  no entry in {sources} matches this image");
        }
        if !self.sends_credentials {
            let host = &self.reference.host;
            denial = denial.help(format!("pass --plain-http {host} to send credentials"));
        }
        denial
    }
}

/// Whether a refusal means that the current login is of no use for this image.
fn denies_login(status: StatusCode, auth: &Auth, attempts: &Attempts) -> bool {
    if attempts.is_probe {
        return status == StatusCode::UNAUTHORIZED && auth.is_untested_replacement();
    }
    // The login that it replaced was not denied, so any lasting refusal is reason to go back.
    if auth.is_untested_replacement() {
        return !is_temporary(status);
    }
    match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => true,
        // Some registries answer 404 for what a user may not see.
        StatusCode::NOT_FOUND => !auth.login.has_worked,
        _ => false,
    }
}
