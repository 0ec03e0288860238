//! Searches what is attached to an image, until a signature has met each requirement.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use oci_client::manifest::OciDescriptor;
use serde::Deserialize;

use super::cosign::Signature;
use super::fault::SignatureFault;
use super::key::PublicKey;
use super::payload::SIGNING_PREDICATE;
use super::requirement::{SignatureRequirement, Verification};
use crate::error::{Error, ErrorKind, Result};
use crate::oci::digest::Digest;
use crate::oci::image::{BlobKind, BlobStore};
use crate::oci::limits::{MAX_DOCUMENT_BYTES, past_limit};
use crate::oci::manifest::{self, Descriptor, MANIFEST_TYPES};
use crate::reason::Reason;
use crate::text::{count, printable};

/// We read up to this many signatures, and as many manifests that hold them. So does cosign.
const MAX_SIGNATURES: usize = 100;
/// A real signature has a few hundred bytes, or ten thousand with a certificate and a log entry.
const MAX_SIGNATURE_BYTES: u64 = 256 << 10;
const CONCURRENT_REQUESTS: usize = 6;
const MAX_FAULTS_SHOWN: usize = 5;

const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
/// The media type of each version of the format starts with this.
const SIGSTORE_BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const PREDICATE_ANNOTATION: &str = "dev.sigstore.bundle.predicateType";

/// A store that can list what is attached to an image.
pub trait Attachments: BlobStore {
    /// Lists the manifests or the layers in `place`. The list is empty if the place does not exist.
    fn list_attachments<'a>(
        &'a self,
        place: AttachmentPlace,
        image: &'a Digest,
    ) -> BoxFuture<'a, Result<Vec<OciDescriptor>>>;

    /// The repository or the path, for a message.
    fn location(&self) -> String;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AttachmentPlace {
    /// The tag `sha256-HEX.sig`, where cosign's older format is kept.
    SignatureTag,
    /// The registry's referrers API.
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
    // cosign puts the predicate type on the manifest, but it describes the manifest's one layer.
    if let Some([layer]) = layers.as_deref_mut()
        && let Some(predicate) = annotations.unwrap_or_default().remove(PREDICATE_ANNOTATION)
    {
        layer.annotations.get_or_insert_default().insert(PREDICATE_ANNOTATION.into(), predicate);
    }
    Ok(manifests.or(layers).unwrap_or_default())
}

/// One request of the search.
enum Lookup {
    Place(AttachmentPlace),
    Manifest(OciDescriptor),
    /// In the older format all keys sign the same payload. So one blob may stand for several
    /// layers, each with a signature in its annotations.
    Signatures {
        blob: OciDescriptor,
        annotations: Vec<BTreeMap<String, String>>,
    },
}

enum Found {
    Descriptors(Vec<OciDescriptor>),
    Signatures(Vec<Result<Signature, SignatureFault>>),
}

struct Search<'a> {
    digest: &'a Digest,
    queue: VecDeque<Lookup>,
    /// The digests of the manifests that have been queued.
    seen_manifests: HashSet<String>,
    signature_count: usize,
    outcomes: Vec<Outcome<'a>>,
    /// The error that kept us from seeing all the attachments.
    lookup_error: Option<Error>,
}

/// What has been found for one requirement.
struct Outcome<'a> {
    requirement: &'a SignatureRequirement,
    /// The index of the first of its keys that has signed the image.
    key_index: Option<usize>,
    faults: BTreeSet<SignatureFault>,
}

/// Calls `on_signature_found` just before it requests the content of each signature.
pub async fn verify(
    store: &dyn Attachments,
    digest: &Digest,
    requirements: &[SignatureRequirement],
    on_signature_found: &(dyn Fn() + Sync),
) -> Result<Verification> {
    let mut search = Search::new(digest, requirements);
    let mut running = FuturesUnordered::new();
    while !search.is_settled() {
        while running.len() < CONCURRENT_REQUESTS
            && let Some(lookup) = search.queue.pop_front()
        {
            if let Lookup::Signatures { .. } = lookup {
                on_signature_found();
            }
            running.push(look_up(store, digest, lookup));
        }

        match running.next().await {
            Some(Ok(Found::Descriptors(listed))) => search.enqueue(listed),
            Some(Ok(Found::Signatures(signatures))) => {
                for signature in signatures {
                    match signature {
                        Ok(signature) => search.check(&signature),
                        Err(fault) => search.add_fault(fault),
                    }
                }
            }
            Some(Err(error)) => search.add_error(error),
            None => break,
        }
    }
    search.finish(&store.location())
}

async fn look_up(store: &dyn Attachments, image: &Digest, lookup: Lookup) -> Result<Found> {
    match lookup {
        Lookup::Place(place) => match store.list_attachments(place, image).await {
            Ok(listed) => Ok(Found::Descriptors(listed)),
            // A reply such as a proxy's web page must not be reported as a damaged signature.
            Err(error) if error.kind == ErrorKind::Invalid => Err(ErrorKind::Unavailable
                .because(error.message)
                .reason(Reason::RegistryUnavailable)),
            Err(error) => Err(error),
        },
        Lookup::Manifest(manifest) => {
            let json = fetch(store, BlobKind::Manifest, &manifest, MAX_DOCUMENT_BYTES).await?;
            Ok(Found::Descriptors(listed_in(&json)?))
        }
        Lookup::Signatures { blob, annotations } => {
            let content = fetch(store, BlobKind::Layer, &blob, MAX_SIGNATURE_BYTES).await?;
            Ok(Found::Signatures(if blob.media_type == SIMPLE_SIGNING {
                annotations.iter().map(|of_layer| Signature::simple(&content, of_layer)).collect()
            } else {
                vec![Signature::bundle(&content)]
            }))
        }
    }
}

async fn fetch(
    store: &dyn Attachments,
    kind: BlobKind,
    listed: &OciDescriptor,
    max_bytes: u64,
) -> Result<Bytes> {
    let expected = Descriptor::new(&listed.digest, listed.size)?;
    if expected.size > max_bytes {
        return Err(past_limit("the size of a signature", count(max_bytes as usize, "byte")));
    }
    store.open(kind, &expected).await?.verified_document(&expected).await
}

impl<'a> Search<'a> {
    fn new(digest: &'a Digest, requirements: &'a [SignatureRequirement]) -> Self {
        // The place that takes the most requests comes first, and gets the connection that is open.
        let places = [
            AttachmentPlace::FallbackTag,
            AttachmentPlace::Referrers,
            AttachmentPlace::SignatureTag,
        ];
        let outcomes = requirements
            .iter()
            .map(|requirement| Outcome { requirement, key_index: None, faults: BTreeSet::new() })
            .collect();
        Self {
            digest,
            queue: places.map(Lookup::Place).into(),
            seen_manifests: HashSet::new(),
            signature_count: 0,
            outcomes,
            lookup_error: None,
        }
    }

    /// The search stops early only for the first key of each requirement, so that the key that we
    /// record does not depend on the order of the replies.
    fn is_settled(&self) -> bool {
        self.outcomes.iter().all(|outcome| outcome.key_index == Some(0))
    }

    fn enqueue(&mut self, mut listed: Vec<OciDescriptor>) {
        // We start with the newest, which are listed last, and with those that claim to be Sigstore
        // bundles. An `artifactType` may be wrong, so it rules nothing out.
        listed.reverse();
        listed.sort_by_key(|descriptor| !claims_to_be_bundle(descriptor));

        for descriptor in listed {
            let media_type = descriptor.media_type.as_str();
            if let Some(predicate) = attestation_predicate(&descriptor) {
                self.add_fault(SignatureFault::Attestation(format!("{predicate:.200}")));
            } else if MANIFEST_TYPES.contains(&media_type) {
                if self.seen_manifests.contains(&descriptor.digest) {
                    continue;
                }
                if self.seen_manifests.len() == MAX_SIGNATURES {
                    self.add_error(past_limit("the image", count(MAX_SIGNATURES, "referrer")));
                    return;
                }
                self.seen_manifests.insert(descriptor.digest.clone());
                self.queue.push_back(Lookup::Manifest(descriptor));
            } else if media_type == SIMPLE_SIGNING || media_type.starts_with(SIGSTORE_BUNDLE) {
                if self.signature_count == MAX_SIGNATURES {
                    self.add_error(past_limit("the image", count(MAX_SIGNATURES, "signature")));
                    return;
                }
                self.signature_count += 1;
                self.enqueue_signature(descriptor);
            }
        }
    }

    /// Signatures are queued ahead of the other lookups, which need more requests to reach a
    /// result.
    fn enqueue_signature(&mut self, mut layer: OciDescriptor) {
        let own_annotations = layer.annotations.take().unwrap_or_default();
        let mut position = 0;
        while let Some(Lookup::Signatures { blob, annotations }) = self.queue.get_mut(position) {
            if blob.digest == layer.digest
                && blob.size == layer.size
                && blob.media_type == layer.media_type
            {
                annotations.push(own_annotations);
                return;
            }
            position += 1;
        }
        let lookup = Lookup::Signatures { blob: layer, annotations: vec![own_annotations] };
        self.queue.insert(position, lookup);
    }

    fn check(&mut self, signature: &Signature) {
        for outcome in &mut self.outcomes {
            match signature.verify(outcome.requirement, self.digest) {
                Ok(index) if outcome.key_index.is_none_or(|best| index < best) => {
                    outcome.key_index = Some(index);
                }
                Ok(_) => {}
                Err(fault) => outcome.add_fault(fault),
            }
        }
    }

    /// Records a fault that holds for every requirement.
    fn add_fault(&mut self, fault: SignatureFault) {
        for outcome in &mut self.outcomes {
            outcome.add_fault(fault.clone());
        }
    }

    fn add_error(&mut self, error: Error) {
        match error.kind {
            ErrorKind::Invalid => self.add_fault(SignatureFault::Damaged(error.message)),
            ErrorKind::Unavailable => {
                self.lookup_error.get_or_insert(error);
            }
            ErrorKind::TooLarge => {
                let help = "have what is not needed removed from the registry";
                self.lookup_error.get_or_insert(error.help(help));
            }
            // A temporary error replaces any other, so that the search is tried again.
            _ => self.lookup_error = Some(error),
        }
    }

    fn finish(self, location: &str) -> Result<Verification> {
        let mut fingerprints = BTreeSet::new();
        for outcome in &self.outcomes {
            let Some(key) = outcome.key() else {
                return Err(match self.lookup_error {
                    Some(error) => outcome.inconclusive_error(error),
                    None => outcome.unsigned_error(self.digest, location),
                });
            };
            fingerprints.insert(key.fingerprint());
        }
        let keys = fingerprints.into_iter().collect();
        Ok(Verification { digest: self.digest.to_string(), keys })
    }
}

impl Outcome<'_> {
    fn key(&self) -> Option<&PublicKey> {
        self.requirement.keys.get(self.key_index?)
    }

    /// Keeps only the most informative faults, which sort first.
    fn add_fault(&mut self, fault: SignatureFault) {
        self.faults.insert(fault);
        if self.faults.len() > MAX_FAULTS_SHOWN {
            self.faults.pop_last();
        }
    }

    fn fault_lines(&self) -> String {
        self.faults.iter().map(|fault| format!("\n  {}", printable(&fault.to_string()))).collect()
    }

    fn inconclusive_error(&self, mut lookup_error: Error) -> Error {
        lookup_error.message += &self.fault_lines();
        lookup_error.context("cannot tell whether it is signed")
    }

    fn unsigned_error(&self, digest: &Digest, location: &str) -> Error {
        let verdict = if self.faults.is_empty() {
            "it has no signature"
        } else {
            "it has no valid signature"
        };
        let signature_tag = AttachmentPlace::SignatureTag.tag(digest).unwrap_or_default();
        let fallback_tag = AttachmentPlace::FallbackTag.tag(digest).unwrap_or_default();
        let message = format!(
            "{verdict}, and {} requires one{}\n  \
             looked in {}: at its referrers, and at the tags {signature_tag} and {fallback_tag}",
            printable(&self.requirement.origin),
            self.fault_lines(),
            printable(location),
        );
        let is_attestation = |fault| matches!(fault, &SignatureFault::Attestation(_));
        let reason = if self.faults.iter().all(is_attestation) {
            Reason::SignatureMissing
        } else {
            Reason::SignatureInvalid
        };
        ErrorKind::Unavailable.because(message).reason(reason).help(self.help())
    }

    fn help(&self) -> &'static str {
        match self.faults.first() {
            None => {
                "have it signed with cosign; a copy needs the signatures too, and the same digest"
            }
            Some(SignatureFault::Damaged(_) | SignatureFault::OtherKey(None))
                if self.requirement.keys.iter().all(PublicKey::is_ed25519) =>
            {
                "with an Ed25519 key, `cosign sign` uses Ed25519ph, which cannot be checked here"
            }
            Some(fault) => fault.help(),
        }
    }
}

fn claims_to_be_bundle(descriptor: &OciDescriptor) -> bool {
    descriptor.artifact_type.as_deref().unwrap_or_default().starts_with(SIGSTORE_BUNDLE)
}

/// The predicate type, if the descriptor says that it is an attestation. That annotation is not
/// signed, so we use it only to skip a download.
fn attestation_predicate(descriptor: &OciDescriptor) -> Option<&str> {
    let predicate = descriptor.annotations.as_ref()?.get(PREDICATE_ANNOTATION)?;
    if predicate == SIGNING_PREDICATE { None } else { Some(predicate) }
}
