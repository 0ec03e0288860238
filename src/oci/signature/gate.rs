//! Holds back an image's config and layers until the image is verified.

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, try_join};
use tokio::sync::Notify;

use super::requirement::{SignatureRequirement, Verification};
use super::search::{Attachments, verify};
use crate::error::Result;
use crate::oci::blob::BlobStream;
use crate::oci::digest::Digest;
use crate::oci::image::{BlobKind, BlobStore, Image, ImageReader};
use crate::oci::manifest::{Descriptor, Manifest};
use crate::reason::Reason;
use crate::retry::Deadline;

/// Gives the image to `reader`, and verifies it if there are any requirements. `manifest` is the
/// document with this `digest`, and may be an index.
pub async fn read_verified<R: ImageReader>(
    store: &dyn Attachments,
    digest: &Digest,
    manifest: &[u8],
    requirements: &[SignatureRequirement],
    reader: &R,
) -> Result<(R::Output, Option<Verification>)> {
    let read = async |store: &dyn BlobStore| {
        let image = Image::open(store, Some(digest.clone()), Manifest::parse(manifest)?).await?;
        reader.read(image).await
    };
    if requirements.is_empty() {
        return Ok((read(store).await?, None));
    }

    // The layers are requested together with the first signature, which saves a round trip.
    let signature_found = Notify::new();
    let on_signature_found = || signature_found.notify_one();
    let attempt = || verify(store, digest, requirements, &on_signature_found);
    let verdict = <dyn BlobStore>::with_retries(store, attempt).boxed().shared();
    let gate = Gate { store, verdict: verdict.clone() };
    let output = async {
        signature_found.notified().await;
        // The `Ok` keeps a fault in the image from ending the join. If the image is not trusted,
        // that is the error to report.
        Ok(read(&gate).await)
    };

    match try_join(verdict, output).await {
        Ok((verification, output)) => Ok((output?, Some(verification))),
        Err(mut error) => {
            if matches!(error.reason, Reason::SignatureMissing | Reason::SignatureInvalid)
                && let Ok(Manifest::Index(_)) = Manifest::parse(manifest)
            {
                error.message +=
                    "\n  it is an index, and a signature of one of its images does not count";
            }
            Err(error)
        }
    }
}

/// A store that starts each download at once, but hands over a config or a layer only after the
/// image is verified.
struct Gate<'a> {
    store: &'a dyn BlobStore,
    verdict: Shared<BoxFuture<'a, Result<Verification>>>,
}

impl BlobStore for Gate<'_> {
    fn open<'a>(
        &'a self,
        kind: BlobKind,
        content: &'a Descriptor,
    ) -> BoxFuture<'a, Result<BlobStream>> {
        Box::pin(async move {
            let body = self.store.open(kind, content).await;
            if kind != BlobKind::Manifest {
                self.verdict.clone().await?;
            }
            body
        })
    }

    fn retries(&self) -> Option<(Deadline, String)> {
        self.store.retries()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::{pending, ready};
    use futures_util::{StreamExt, stream};

    use super::*;
    use crate::error::ErrorKind;

    struct EmptyStore;

    impl BlobStore for EmptyStore {
        fn open<'a>(&'a self, _: BlobKind, _: &'a Descriptor) -> BoxFuture<'a, Result<BlobStream>> {
            ready(Ok(BlobStream::new(None, stream::empty().boxed()))).boxed()
        }
    }

    /// For a manifest, a config and a layer: whether it opens, or `None` if it waits.
    fn opens(verdict: BoxFuture<'static, Result<Verification>>) -> [Option<bool>; 3] {
        let content = Descriptor::new(Digest::of(b"").as_str(), 0).unwrap();
        let gate = Gate { store: &EmptyStore, verdict: verdict.shared() };
        [BlobKind::Manifest, BlobKind::Config, BlobKind::Layer]
            .map(|kind| gate.open(kind, &content).now_or_never().map(|opened| opened.is_ok()))
    }

    #[test]
    fn only_manifests_open_before_a_good_verdict() {
        assert_eq!(opens(pending().boxed()), [Some(true), None, None]);
        let refusal = Err(ErrorKind::Unavailable.because("unsigned"));
        assert_eq!(opens(ready(refusal).boxed()), [Some(true), Some(false), Some(false)]);
        let verified = Ok(Verification { digest: String::new(), keys: Vec::new() });
        assert_eq!(opens(ready(verified).boxed()), [Some(true); 3]);
    }
}
