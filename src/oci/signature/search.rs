//! Follows what is attached to an image, until a signature has met each demand.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use oci_client::manifest::OciDescriptor;
use serde::Deserialize;

use super::claim::{Flaw, SIGNING, Signature};
use super::demand::{SignatureRequirement, Verification};
use super::key::PublicKey;
use crate::error::{Error, ErrorKind, Result};
use crate::oci::digest::Digest;
use crate::oci::image::{BlobKind, BlobStore};
use crate::oci::limits::{MAX_DOCUMENT_BYTES, past_limit};
use crate::oci::manifest::{self, Descriptor, MANIFEST_TYPES};
use crate::text::{count, printable};

/// Of signatures, and apart from those of the manifests that hold them. cosign reads as many.
const MAX_SIGNATURES: usize = 100;
/// A real one has a few hundred bytes, or ten thousand with a certificate and a log entry.
const MAX_SIGNATURE_BYTES: u64 = 256 << 10;
const CONCURRENT_REQUESTS: usize = 6;
const MAX_FLAWS_SHOWN: usize = 5;

const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
/// What each version's media type starts with.
const SIGSTORE_BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const PREDICATE_ANNOTATION: &str = "dev.sigstore.bundle.predicateType";

/// A store that can tell what is attached to an image.
pub trait Attachments: BlobStore {
    /// Manifests or their layers. It is empty if the place does not exist.
    fn look<'a>(
        &'a self,
        place: AttachmentPlace,
        image: &'a Digest,
    ) -> BoxFuture<'a, Result<Vec<OciDescriptor>>>;

    /// A repository or a path.
    fn location(&self) -> String;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AttachmentPlace {
    /// cosign's older format.
    SignatureTag,
    Referrers,
    /// The index that a client keeps where the registry has no referrers API.
    FallbackTag,
}

impl AttachmentPlace {
    pub fn tag(self, image: &Digest) -> Option<String> {
        let stem = image.as_str().replace(':', "-");
        match self {
            Self::SignatureTag => Some(stem + ".sig"),
            Self::Referrers => None,
            // The specification cuts a longer digest at 64 digits.
            Self::FallbackTag => Some(format!("{stem:.71}")),
        }
    }
}

/// The entries of an index, or the layers of a manifest.
pub fn listed_in(json: &[u8]) -> Result<Vec<OciDescriptor>> {
    #[derive(Deserialize)]
    struct Document {
        manifests: Option<Vec<OciDescriptor>>,
        layers: Option<Vec<OciDescriptor>>,
        annotations: Option<BTreeMap<String, String>>,
    }

    let Document { manifests, mut layers, annotations } =
        manifest::parse(manifest::DocumentKind::Manifest, json)?;
    // cosign names the predicate on the manifest, and it is that of its one layer.
    let predicate = annotations.and_then(|mut it| it.remove_entry(PREDICATE_ANNOTATION));
    if let Some([layer]) = layers.as_deref_mut() {
        layer.annotations.get_or_insert_default().extend(predicate);
    }
    Ok(manifests.or(layers).unwrap_or_default())
}

enum Lead {
    Place(AttachmentPlace),
    Manifest(OciDescriptor),
    /// With the annotations of each layer that has this content: all keys sign the same payload.
    Signatures(OciDescriptor, Vec<BTreeMap<String, String>>),
}

enum Found {
    More(Vec<OciDescriptor>),
    Signatures(Vec<Result<Signature, Flaw>>),
}

struct Search<'a> {
    digest: &'a Digest,
    leads: VecDeque<Lead>,
    /// The manifests that have been among the leads.
    manifests: HashSet<String>,
    signatures: usize,
    outcomes: Vec<Outcome<'a>>,
    /// What kept us from seeing all that there is.
    obstacle: Option<Error>,
}

struct Outcome<'a> {
    demand: &'a SignatureRequirement,
    /// The position of the first of its keys that has signed.
    key: Option<usize>,
    flaws: BTreeSet<Flaw>,
}

/// Calls `at_last_step` as it asks for each signature's content.
pub async fn verify(
    store: &dyn Attachments,
    digest: &Digest,
    demands: &[SignatureRequirement],
    at_last_step: &(dyn Fn() + Sync),
) -> Result<Verification> {
    // The longest way comes first, and gets the connection that is open.
    let leads =
        [AttachmentPlace::FallbackTag, AttachmentPlace::Referrers, AttachmentPlace::SignatureTag]
            .map(Lead::Place)
            .into();
    let outcome = |demand| Outcome { demand, key: None, flaws: BTreeSet::new() };
    let (outcomes, manifests) = (demands.iter().map(outcome).collect(), HashSet::new());
    let mut search = Search { digest, leads, manifests, signatures: 0, outcomes, obstacle: None };
    let mut running = FuturesUnordered::new();
    // Only a first key ends it early, so that the key on record does not depend on timing.
    while search.outcomes.iter().any(|it| it.key != Some(0)) {
        while running.len() < CONCURRENT_REQUESTS
            && let Some(lead) = search.leads.pop_front()
        {
            if let Lead::Signatures(..) = lead {
                at_last_step();
            }
            running.push(follow(store, digest, lead));
        }
        match running.next().await {
            Some(Ok(Found::More(listed))) => search.add_leads(listed),
            Some(Ok(Found::Signatures(all))) => all.iter().for_each(|it| search.judge(it)),
            Some(Err(error)) => search.add_error(error),
            None => break,
        }
    }
    search.conclude(&store.location())
}

async fn follow(store: &dyn Attachments, image: &Digest, lead: Lead) -> Result<Found> {
    let fetch = async |role, listed: &OciDescriptor, limit: u64| {
        let expected = Descriptor::new(&listed.digest, listed.size)?;
        if expected.size > limit {
            return Err(past_limit("the size of a signature", count(limit as usize, "byte")));
        }
        store.open(role, &expected).await?.verified_document(&expected).await
    };
    Ok(match lead {
        Lead::Place(place) => {
            Found::More(store.look(place, image).await.map_err(|error| match error.kind {
                // Such as a proxy's web page, which is no signature, not even a damaged one.
                ErrorKind::Invalid => ErrorKind::Unavailable.because(error.message),
                _ => error,
            })?)
        }
        Lead::Manifest(it) => {
            Found::More(listed_in(&fetch(BlobKind::Manifest, &it, MAX_DOCUMENT_BYTES).await?)?)
        }
        Lead::Signatures(it, layers) => {
            let content = fetch(BlobKind::Layer, &it, MAX_SIGNATURE_BYTES).await?;
            Found::Signatures(match it.media_type == SIMPLE_SIGNING {
                true => layers.iter().map(|it| Signature::simple(&content, it)).collect(),
                false => vec![Signature::bundle(&content)],
            })
        }
    })
}

impl Search<'_> {
    fn add_leads(&mut self, mut listed: Vec<OciDescriptor>) {
        // The newest come last in a list. An `artifactType` may be wrong, so it rules nothing out.
        listed.reverse();
        listed.sort_by_key(|it| {
            !it.artifact_type.as_ref().is_some_and(|it| it.starts_with(SIGSTORE_BUNDLE))
        });
        for it in listed {
            if let Some(predicate) = predicate_of(&it).filter(|it| *it != SIGNING) {
                self.judge(&Err(Flaw::Attestation(format!("{predicate:.200}"))));
            } else if MANIFEST_TYPES.contains(&&*it.media_type) {
                if self.manifests.contains(&it.digest) {
                    continue;
                } else if self.manifests.len() == MAX_SIGNATURES {
                    return self
                        .add_error(past_limit("the image", count(MAX_SIGNATURES, "referrer")));
                }
                self.manifests.insert(it.digest.clone());
                self.leads.push_back(Lead::Manifest(it));
            } else if it.media_type == SIMPLE_SIGNING || it.media_type.starts_with(SIGSTORE_BUNDLE)
            {
                if self.signatures == MAX_SIGNATURES {
                    return self
                        .add_error(past_limit("the image", count(MAX_SIGNATURES, "signature")));
                }
                self.signatures += 1;
                self.add_signature(it);
            }
        }
    }

    /// It goes behind the other signatures, and before all that is further from a verdict.
    fn add_signature(&mut self, mut layer: OciDescriptor) {
        let annotations = layer.annotations.take().unwrap_or_default();
        let mut position = 0;
        while let Some(Lead::Signatures(it, layers)) = self.leads.get_mut(position) {
            if (&it.digest, it.size, &it.media_type)
                == (&layer.digest, layer.size, &layer.media_type)
            {
                return layers.push(annotations);
            }
            position += 1;
        }
        self.leads.insert(position, Lead::Signatures(layer, vec![annotations]));
    }

    fn judge(&mut self, signature: &Result<Signature, Flaw>) {
        for Outcome { demand, key, flaws } in &mut self.outcomes {
            match signature
                .as_ref()
                .map_err(Flaw::clone)
                .and_then(|it| it.meets(demand, self.digest))
            {
                Ok(position) => *key = Some(position.min(key.unwrap_or(position))),
                Err(flaw) => drop(flaws.insert(flaw)),
            }
            // The most telling sort first.
            if flaws.len() > MAX_FLAWS_SHOWN {
                flaws.pop_last();
            }
        }
    }

    fn add_error(&mut self, error: Error) {
        match error.kind {
            ErrorKind::Invalid => self.judge(&Err(Flaw::Damaged(error.message))),
            ErrorKind::Unavailable => drop(self.obstacle.get_or_insert(error)),
            ErrorKind::TooLarge => {
                self.obstacle
                    .get_or_insert(error.help("have what is not needed removed from the registry"));
            }
            _ => self.obstacle = Some(error),
        }
    }

    fn conclude(self, location: &str) -> Result<Verification> {
        let mut keys = Vec::new();
        for outcome in &self.outcomes {
            let Some(key) = outcome.key.and_then(|at| outcome.demand.keys.get(at)) else {
                return Err(match self.obstacle {
                    Some(error) => outcome.doubt(error),
                    None => outcome.refusal(self.digest, location),
                });
            };
            keys.push(key.fingerprint.to_string());
        }
        keys.sort();
        keys.dedup();
        Ok(Verification { digest: self.digest.to_string(), keys })
    }
}

impl Outcome<'_> {
    fn doubt(&self, mut obstacle: Error) -> Error {
        for flaw in &self.flaws {
            obstacle.message += &format!("\n  {}", printable(&flaw.to_string()));
        }
        obstacle.context("cannot tell whether it is signed")
    }

    fn refusal(&self, digest: &Digest, location: &str) -> Error {
        let verdict =
            if self.flaws.is_empty() { "it has no signature" } else { "it has no valid signature" };
        let tags =
            [AttachmentPlace::SignatureTag, AttachmentPlace::FallbackTag].map(|it| it.tag(digest));
        let [older, fallback] = tags.map(Option::unwrap_or_default);
        let mut lines = vec![format!("{verdict}, and {} requires one", self.demand.origin)];
        lines.extend(self.flaws.iter().map(Flaw::to_string));
        lines.push(format!(
            "looked in {location}: at its referrers, and at the tags {older} and {fallback}"
        ));
        let help = match self.flaws.first() {
            None => {
                "have it signed with cosign; a copy needs the signatures too, and the same digest"
            }
            Some(Flaw::Damaged(_) | Flaw::OtherKey(None))
                if self.demand.keys.iter().all(PublicKey::is_ed25519) =>
            {
                "with an Ed25519 key, `cosign sign` uses Ed25519ph, which cannot be checked here"
            }
            Some(flaw) => flaw.help(),
        };
        ErrorKind::Unavailable
            .because(Vec::from_iter(lines.iter().map(|it| printable(it))).join("\n  "))
            .help(help)
    }
}

/// It is not signed, so it can only spare us a download.
fn predicate_of(listed: &OciDescriptor) -> Option<&str> {
    Some(listed.annotations.as_ref()?.get(PREDICATE_ANNOTATION)?)
}
