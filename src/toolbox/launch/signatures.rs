//! What each bundle's signature must be, and for a node's pull the digest that has one.

use std::collections::HashMap;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::options::PullMethod;
use crate::error::Result;
use crate::oci::signature::{PolicySubject, SignatureRequirement, Verification};
use crate::source::{Loader, Source};

const CONCURRENT_VERIFICATIONS: usize = 4;

/// By the identity of each image that needs a signature.
pub struct Signatures(HashMap<String, (Vec<SignatureRequirement>, Option<Verification>)>);

impl Signatures {
    /// A Job that pulls verifies for itself. One that is handed files by its node cannot, so that
    /// is done here. What the policy rejects outright needs no Job either way.
    pub async fn check(loader: &Loader, images: &[Source], by: PullMethod) -> Result<Self> {
        let check = async |source: &Source| {
            let Some(image) = source.reference() else { return Ok(None) };
            let demands = loader.rules.requirements(PolicySubject::Image(image));
            let demands =
                demands.map_err(|error| error.context(format!("cannot pull {source}")))?;
            let verification = match by {
                _ if demands.is_empty() => return Ok(None),
                PullMethod::Registry => None,
                _ => loader.verify(source, image, &demands).await?,
            };
            Ok(Some((source.identity(), (demands, verification))))
        };
        let each = stream::iter(images).map(check).buffered(CONCURRENT_VERIFICATIONS);
        each.try_filter_map(async |it| Ok(it)).try_collect().await.map(Self)
    }

    /// `None` unless it was verified here, and the node must pull that very digest.
    pub fn pin(&self, image: &Source) -> Option<&Verification> {
        self.0.get(&image.identity())?.1.as_ref()
    }

    /// Whether it stands for one digest, by its name or by a pin.
    pub fn is_fixed(&self, image: &Source) -> bool {
        image.digest().is_some() || self.pin(image).is_some()
    }

    /// Whether a stored bundle with this record needs no further check. The record does not say
    /// which name was signed, so for a policy that takes a Job with today's settings, or a pin.
    pub fn accept(&self, image: &Source, record: Option<Verification>, has_a_job: bool) -> bool {
        let Some((demands, pin)) = self.0.get(&image.identity()) else { return true };
        let is_of_this_image =
            |it: &Verification| image.digest().is_none_or(|digest| digest == it.digest);
        record.filter(is_of_this_image).is_some_and(|record| match pin {
            Some(pin) => *pin == record,
            None => demands
                .iter()
                .all(|it| it.accepts_a_key_of(&record) && (has_a_job || it.identity.is_none())),
        })
    }
}
