//! Asks a registry about an image without pulling its layers.

use futures_util::future::BoxFuture;

use crate::error::Result;
use crate::oci::digest::Digest;
use crate::oci::image::{Image, ImageReader};
use crate::oci::reference::Reference;
use crate::oci::registry::RegistryClient;
use crate::oci::registry::client::SourceFallback;
use crate::oci::signature::{SignatureRequirement, Verification};

impl RegistryClient {
    /// The digest that a reference points at.
    pub async fn resolve(&self, image: &Reference) -> Result<Digest> {
        let (digest, _manifest) = self
            .try_endpoints(
                image,
                |session, ()| Box::pin(session.manifest()),
                &(),
                SourceFallback::Quiet,
            )
            .await?;
        Ok(digest)
    }

    /// Checks an image's signatures.
    pub async fn verify(
        &self,
        image: &Reference,
        requirements: &[SignatureRequirement],
    ) -> Result<Option<Verification>> {
        let ((), verification) = self.pull(image, requirements, &ReadNothing).await?;
        Ok(verification)
    }
}

struct ReadNothing;

impl ImageReader for ReadNothing {
    type Output = ();

    fn read<'a>(&'a self, _: Image<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async { Ok(()) })
    }
}
