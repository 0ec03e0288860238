//! Keeps an image's config and layers from their reader until the image is verified.

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, try_join};
use tokio::sync::Notify;

use super::demand::{SignatureRequirement, Verification};
use super::search::{Attachments, verify};
use crate::error::{ErrorKind, Result};
use crate::oci::blob::BlobStream;
use crate::oci::digest::Digest;
use crate::oci::image::{BlobKind, BlobStore, Image, ImageReader};
use crate::oci::manifest::{Descriptor, Manifest};
use crate::retry::Deadline;

/// `top` is the manifest that has this digest. With no demands, nothing is looked for.
pub async fn read_verified<R: ImageReader>(
    store: &dyn Attachments,
    (digest, top): (Digest, &[u8]),
    demands: &[SignatureRequirement],
    reader: &R,
) -> Result<(R::Output, Option<Verification>)> {
    let digest = &digest;
    let read = async |store: &dyn BlobStore| {
        reader.read(Image::open(store, Some(digest.clone()), Manifest::parse(top)?).await?).await
    };
    if demands.is_empty() {
        return Ok((read(store).await?, None));
    }
    // The layers are asked for together with the signature's last piece, which saves a round trip.
    let is_promising = Notify::new();
    let at_last_step = || is_promising.notify_one();
    let attempt = || verify(store, digest, demands, &at_last_step);
    let verdict = <dyn BlobStore>::with_retries(store, attempt).boxed().shared();
    let gate = Gate { store, verdict: verdict.clone() };
    let output = async {
        is_promising.notified().await;
        // A fault in an image that is not trusted is of no interest, so the verdict comes first.
        Ok(read(&gate).await)
    };
    let (verification, output) = try_join(verdict, output).await.map_err(|mut error| {
        if error.kind == ErrorKind::Unavailable
            && let Ok(Manifest::Index(_)) = Manifest::parse(top)
        {
            error.message +=
                "\n  it is an index, and a signature of one of its images does not count";
        }
        error
    })?;
    Ok((output?, Some(verification)))
}

struct Gate<'a> {
    store: &'a dyn BlobStore,
    verdict: Shared<BoxFuture<'a, Result<Verification>>>,
}

impl BlobStore for Gate<'_> {
    fn open<'a>(
        &'a self,
        role: BlobKind,
        content: &'a Descriptor,
    ) -> BoxFuture<'a, Result<BlobStream>> {
        Box::pin(async move {
            let body = self.store.open(role, content).await;
            if role != BlobKind::Manifest {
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

    struct Instant;

    impl BlobStore for Instant {
        fn open<'a>(&'a self, _: BlobKind, _: &'a Descriptor) -> BoxFuture<'a, Result<BlobStream>> {
            ready(Ok(BlobStream { length: None, chunks: stream::empty().boxed() })).boxed()
        }
    }

    /// For a manifest, a config and a layer: whether it opens, or `None` if it waits.
    fn opens(verdict: BoxFuture<'static, Result<Verification>>) -> [Option<bool>; 3] {
        let content = Descriptor::new(Digest::of(b"").as_str(), 0).unwrap();
        let gate = Gate { store: &Instant, verdict: verdict.shared() };
        [BlobKind::Manifest, BlobKind::Config, BlobKind::Layer]
            .map(|role| gate.open(role, &content).now_or_never().map(|it| it.is_ok()))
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
