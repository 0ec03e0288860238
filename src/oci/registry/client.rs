//! The registry client. It tries each mirror in turn, until one has the whole image.

use futures_util::future::BoxFuture;
use tokio::time::timeout_at;

use super::candidates::Candidates;
use super::options::PullSettings;
use super::session::{ClientState, Session};
use super::transport::RegistryTransport;
use super::trust::Trust;
use crate::error::{Error, ErrorKind, Result};
use crate::oci::credentials::{Keyring, LazySecrets};
use crate::oci::image::ImageReader;
use crate::oci::mirrors::{MirrorSet, Mirrors};
use crate::oci::reference::Reference;
use crate::oci::signature::{
    SignatureRepository, SignatureRequirement, Verification, read_verified,
};
use crate::reason::Reason;
use crate::retry::{Backoff, Deadline};

/// One attempt at one endpoint. It is a plain function with an input, because the future of a
/// closure that borrows cannot be declared `Send`.
pub type Attempt<Input, T> = for<'a> fn(&'a Session<'a>, &'a Input) -> BoxFuture<'a, Result<T>>;

/// Whether the user is told when no mirror serves an image and its own registry is asked, which a
/// disconnected site could not do.
#[derive(Clone, Copy)]
pub enum SourceFallback {
    Warn,
    #[cfg_attr(not(feature = "toolbox"), expect(dead_code, reason = "a pull always warns"))]
    Quiet,
}

pub struct RegistryClient {
    shared: ClientState,
    mirrors: Mirrors,
    pub signature_repository: Option<SignatureRepository>,
}

impl RegistryClient {
    /// Reads the files that `settings` names.
    pub fn new(
        settings: &PullSettings,
        secrets: LazySecrets,
        mirror_sets: &[MirrorSet],
        deadline: Deadline,
    ) -> Result<Self> {
        let PullSettings { options, insecure_hosts, .. } = settings;
        let mirrors = settings.mirrors(mirror_sets)?;
        let helpers = mirrors.conf.credential_helpers.as_deref().unwrap_or_default();
        let shared = ClientState {
            transport: RegistryTransport::new(Trust::load(&options.ca_files)?, deadline),
            insecure_hosts: insecure_hosts.clone(),
            keyring: Keyring::load(&options.auth_files, secrets, helpers)?,
            deadline,
            accepted_headers: Default::default(),
        };
        Ok(Self { shared, mirrors, signature_repository: settings.signature_repository.clone() })
    }

    /// Verifies the image and gives it to `reader`. The signatures must come from the same endpoint
    /// as the image, or from the signature repository.
    pub async fn pull<R: ImageReader>(
        &self,
        image: &Reference,
        requirements: &[SignatureRequirement],
        reader: &R,
    ) -> Result<(R::Output, Option<Verification>)> {
        let pull: Attempt<(&Self, &[SignatureRequirement], &R), _> = |session, input| {
            let (client, requirements, reader) = *input;
            Box::pin(async move {
                let (digest, json) = session.manifest().await?;
                if let Some(repository) = &client.signature_repository
                    && !requirements.is_empty()
                {
                    let elsewhere = repository.at(&digest);
                    let verification =
                        client.verify_at_either(session, &elsewhere, &digest, requirements).await?;
                    let (output, _) = read_verified(session, &digest, &json, &[], reader).await?;
                    return Ok((output, Some(verification)));
                }
                read_verified(session, &digest, &json, requirements, reader).await
            })
        };
        self.try_endpoints(image, pull, &(self, requirements, reader), SourceFallback::Warn).await
    }

    /// Makes `attempt` at the image's mirrors and at its registry, until it succeeds at one.
    pub async fn try_endpoints<Input, T>(
        &self,
        image: &Reference,
        attempt: Attempt<Input, T>,
        input: &Input,
        fallback: SourceFallback,
    ) -> Result<T> {
        let result = self.try_in_rounds(image, attempt, input, fallback).await;
        result.map_err(|error| self.with_advice(image, error))
    }

    /// Each endpoint gets one attempt in a round, so that a dead one delays the others little. The
    /// last endpoint left retries each request by itself, and so keeps the layers that it has.
    async fn try_in_rounds<Input, T>(
        &self,
        image: &Reference,
        attempt: Attempt<Input, T>,
        input: &Input,
        fallback: SourceFallback,
    ) -> Result<T> {
        let mut candidates = Candidates::new(&self.shared, self.mirrors.endpoints(image)?)?;
        let deadline = self.shared.deadline;
        let mut backoff = Backoff::until(deadline);
        let mut has_warned = false;
        loop {
            for index in candidates.next_round() {
                // The source may take minutes to fail, so the mirrors' failures are told first.
                let failed_mirrors = match fallback {
                    SourceFallback::Warn => candidates.failed_mirrors_before(index),
                    SourceFallback::Quiet => None,
                };
                if let Some(lines) = &failed_mirrors
                    && !has_warned
                {
                    tracing::warn!("no mirror served {image}, so its source is asked:{lines}");
                    has_warned = true;
                }

                let is_last = candidates.is_one_left();
                let Some(session) = candidates.session_if_due(index) else { continue };
                session.timer.is_last_endpoint = is_last;

                let work = attempt(session, input);
                let result = if is_last {
                    work.await
                } else {
                    let in_time = timeout_at(deadline.at, work).await;
                    in_time.unwrap_or_else(|_| Err(deadline.exceeded("the pull")))
                };
                match result {
                    Ok(output) => {
                        if failed_mirrors.is_some() {
                            let help = "copy it to the mirror; --mirror-only makes this an error";
                            tracing::warn!(help, "{image} came from its source, not from a mirror");
                        }
                        return Ok(output);
                    }
                    // These come from the options or the cluster, so no other endpoint would help.
                    Err(error) if matches!(error.kind, ErrorKind::Usage | ErrorKind::Refused) => {
                        return Err(error);
                    }
                    Err(error) => candidates.record_failure(index, error),
                }

                if is_last {
                    candidates.drop_unanswered_schemes();
                    return Err(candidates.summary(image));
                }
            }
            candidates.drop_unanswered_schemes();
            backoff.pause_after(candidates.summary(image)).await?;
        }
    }

    fn with_advice(&self, image: &Reference, mut error: Error) -> Error {
        for line in self.mirrors.skipped_mirrors(image) {
            error.message += &format!("\n  {line}");
        }
        // The Secret might have given access, so it is the first thing to repair.
        if error.kind == ErrorKind::Unavailable
            && matches!(error.reason, Reason::RegistryUnauthorized | Reason::ImageNotFound)
            && let Some(secret_error) = self.shared.keyring.unreadable_secret()
        {
            return Error { message: error.message, ..secret_error.clone() };
        }
        error
    }
}
