//! Verifies an image whose signatures may be in another repository.

use super::client::{Attempt, RegistryClient, SourceFallback};
use super::session::Session;
use crate::error::{Error, ErrorKind, Result};
use crate::oci::digest::Digest;
use crate::oci::image::BlobStore;
use crate::oci::reference::Reference;
use crate::oci::signature::{SignatureRepository, SignatureRequirement, Verification, verify};
use crate::reason::Reason;

impl RegistryClient {
    /// Searches beside the image, and then at `elsewhere` and its mirrors. cosign searches only
    /// there, but one run of ours may pull from several publishers.
    pub(super) async fn verify_at_either(
        &self,
        session: &Session<'_>,
        elsewhere: &Reference,
        digest: &Digest,
        requirements: &[SignatureRequirement],
    ) -> Result<Verification> {
        let beside = match verify_at(session, digest, requirements).await {
            Ok(verification) => return Ok(verification),
            Err(error) => error,
        };
        let attempt: Attempt<(&Digest, &[SignatureRequirement]), _> =
            |session, (digest, requirements)| Box::pin(verify_at(session, digest, requirements));
        let result = self
            .try_endpoints(elsewhere, attempt, &(digest, requirements), SourceFallback::Warn)
            .await;
        result.map_err(|error| combine(beside, error))
    }
}

async fn verify_at(
    session: &Session<'_>,
    digest: &Digest,
    requirements: &[SignatureRequirement],
) -> Result<Verification> {
    <dyn BlobStore>::with_retries(session, || verify(session, digest, requirements, &|| {})).await
}

/// Tells of both searches. The one that may still succeed, or that found something, decides.
fn combine(beside: Error, elsewhere: Error) -> Error {
    let message = format!(
        "{}\n  in {}: {}",
        beside.message,
        SignatureRepository::VARIABLE,
        elsewhere.message.replace('\n', "\n  ")
    );
    if beside.kind == ErrorKind::Temporary || elsewhere.reason == Reason::SignatureMissing {
        Error { message, ..beside }
    } else {
        Error { message, ..elsewhere }
    }
}
