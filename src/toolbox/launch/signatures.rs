//! Which signatures each bundle needs. When the node pulls, they are verified here.

use std::collections::HashMap;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::options::PullMethod;
use crate::error::Result;
use crate::oci::signature::{PolicySubject, SignatureRequirement, Verification};
use crate::source::{Loader, Source};

const CONCURRENT_VERIFICATIONS: usize = 4;

pub struct Signatures {
    /// Keyed by [`Source::identity`]. An image that needs no signature has no entry.
    images: HashMap<String, SignedImage>,
}

struct SignedImage {
    requirements: Vec<SignatureRequirement>,
    /// `None` if the Job does the verifying.
    verified: Option<Verification>,
}

impl Signatures {
    /// A Job that pulls verifies the image itself. A Job that gets the files from its node cannot,
    /// so we verify here. An image that the policy rejects outright fails here in both cases.
    pub async fn check(loader: &Loader, images: &[Source], method: PullMethod) -> Result<Self> {
        let checked: Vec<Option<SignedImage>> = stream::iter(images)
            .map(|image| check_image(loader, image, method))
            .buffered(CONCURRENT_VERIFICATIONS)
            .try_collect()
            .await?;

        let mut signatures = Self { images: HashMap::new() };
        for (image, signed) in images.iter().zip(checked) {
            if let Some(signed) = signed {
                signatures.images.insert(image.identity(), signed);
            }
        }
        Ok(signatures)
    }

    /// The digest that was verified here, which is then the one that the node must pull.
    pub fn verified(&self, image: &Source) -> Option<&Verification> {
        self.images.get(&image.identity())?.verified.as_ref()
    }

    /// Whether the image stands for one digest: that in its reference, or that which we verified.
    pub fn has_fixed_digest(&self, image: &Source) -> bool {
        image.digest().is_some() || self.verified(image).is_some()
    }

    /// Whether a stored bundle needs no further check, given the verification that it records.
    ///
    /// The record does not say which name was signed. So a policy about names is met only if we
    /// have verified the image here, or if a Job with today's settings exists.
    pub fn accepts_stored(
        &self,
        image: &Source,
        record: Option<Verification>,
        has_job: bool,
    ) -> bool {
        let Some(signed) = self.images.get(&image.identity()) else { return true };
        let Some(record) = record else { return false };
        if image.digest().is_some_and(|digest| digest != record.digest) {
            return false;
        }
        if let Some(verified) = &signed.verified {
            return *verified == record;
        }
        signed.requirements.iter().all(|requirement| {
            let has_key =
                requirement.keys.iter().any(|key| record.keys.contains(&key.fingerprint()));
            has_key && (has_job || requirement.identity.is_none())
        })
    }
}

/// Returns `None` if the image needs no signature.
async fn check_image(
    loader: &Loader,
    image: &Source,
    method: PullMethod,
) -> Result<Option<SignedImage>> {
    let Some(reference) = image.reference() else { return Ok(None) };
    let requirements = loader
        .rules
        .requirements(PolicySubject::Image(reference))
        .map_err(|error| error.context(format!("cannot pull {image}")))?;
    if requirements.is_empty() {
        return Ok(None);
    }
    let verified = match method {
        PullMethod::Registry => None,
        PullMethod::ImageVolume | PullMethod::InitContainer => {
            loader.verify(image, reference, &requirements).await?
        }
    };
    Ok(Some(SignedImage { requirements, verified }))
}
