//! What only the toolbox does with sources.

use crate::catalog::Request;
use crate::error::Result;
use crate::names::is_dns_label;
use crate::oci::reference::Reference;
use crate::oci::signature::{SignatureRequirement, Verification};
use crate::source::loader::{cannot, log_verification};
use crate::source::{Loader, Source};

impl Source {
    /// Removes the packages from `sources`, and gives what they ask a catalog for.
    pub(crate) fn take_requests(sources: &mut Vec<Self>) -> Vec<Request> {
        let requests = sources.iter().filter_map(Self::request).cloned().collect();
        sources.retain(|source| source.request().is_none());
        requests
    }

    /// Parses a source for `catalog resolve`, where `etcd/stable` is a package and its channel, and
    /// neither a directory nor an image on Docker Hub.
    pub(crate) fn preferring_a_package(text: &str) -> Result<Self> {
        let name = text.split(['/', '@']).next().unwrap_or_default();
        if is_dns_label(name) && name != "localhost" && !text.contains(':') {
            Self::package(text)
        } else {
            text.parse()
        }
    }
}

impl Loader {
    /// The digest that an image's tag points at, without pulling the image.
    pub async fn resolve(&self, image: &Reference) -> Result<String> {
        Ok(self.registry_client().await?.resolve(image).await?.to_string())
    }

    /// Checks the signatures of `image`, which is the reference of `source`, without pulling it.
    pub async fn verify(
        &self,
        source: &Source,
        image: &Reference,
        requirements: &[SignatureRequirement],
    ) -> Result<Option<Verification>> {
        let failed = |error| cannot("verify", source, error);
        let client = self.registry_client().await.map_err(failed)?;
        let verification = client.verify(image, requirements).await.map_err(failed)?;
        log_verification(source, verification.as_ref());
        Ok(verification)
    }
}
