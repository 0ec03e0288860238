//! Checks that what a key has signed is about our image: its digest, and its name if a policy asks.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::fault::SignatureFault;
use super::identity::SignedName;
use crate::oci::digest::Digest;

/// An in-toto statement with this predicate is a signature. Any other is an attestation.
pub const SIGNING_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const SIMPLE_SIGNING_TYPE: &str = "cosign container image signature";

#[derive(Clone, Copy)]
pub enum PayloadFormat {
    SimpleSigning,
    InTotoStatement,
}

type UnknownFields = BTreeMap<String, IgnoredAny>;

#[derive(Default, Deserialize)]
struct SimpleSigning {
    critical: Option<Critical>,
}

#[derive(Default, Deserialize)]
struct Critical {
    r#type: Option<String>,
    image: Option<CriticalImage>,
    identity: Option<CriticalIdentity>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct CriticalImage {
    docker_manifest_digest: Option<String>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct CriticalIdentity {
    docker_reference: Option<String>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement {
    predicate_type: Option<String>,
    subject: Option<Vec<Subject>>,
}

#[derive(Deserialize)]
struct Subject {
    /// The hex digits, by algorithm.
    digest: Option<BTreeMap<String, String>>,
}

pub fn check(
    payload: &[u8],
    format: PayloadFormat,
    wanted_name: Option<&SignedName>,
    digest: &Digest,
) -> Result<(), SignatureFault> {
    match format {
        PayloadFormat::SimpleSigning => {
            check_simple_signing(parse_or_default(payload)?, wanted_name, digest)
        }
        PayloadFormat::InTotoStatement => {
            check_statement(parse_or_default(payload)?, digest)?;
            if wanted_name.is_some() { Err(SignatureFault::NoName) } else { Ok(()) }
        }
    }
}

fn check_simple_signing(
    payload: SimpleSigning,
    wanted_name: Option<&SignedName>,
    digest: &Digest,
) -> Result<(), SignatureFault> {
    let critical = payload.critical.unwrap_or_default();
    if critical.r#type.as_deref() != Some(SIMPLE_SIGNING_TYPE) {
        return Err(SignatureFault::Damaged(format!("its type is not \"{SIMPLE_SIGNING_TYPE}\"")));
    }

    let image = critical.image.unwrap_or_default();
    let signed_digest = image.docker_manifest_digest.as_deref().unwrap_or("none");
    if signed_digest != digest.as_str() {
        return Err(SignatureFault::OtherDigest(format!("{signed_digest:.140}")));
    }

    let Some(wanted) = wanted_name else { return Ok(()) };
    let identity = critical.identity.unwrap_or_default();
    let signed_name = identity.docker_reference.unwrap_or_default();
    if !wanted.matches(&signed_name) {
        let signed = format!("{signed_name:.300}");
        return Err(SignatureFault::OtherName { signed, wanted: wanted.to_string() });
    }

    // The programs that read a policy refuse an unknown critical field, though cosign does not.
    if !critical.unknown.is_empty() || !image.unknown.is_empty() || !identity.unknown.is_empty() {
        return Err(SignatureFault::Damaged("it has a critical field that is unknown".into()));
    }
    Ok(())
}

fn check_statement(statement: Statement, digest: &Digest) -> Result<(), SignatureFault> {
    let predicate = statement.predicate_type.as_deref().unwrap_or("no type");
    if predicate != SIGNING_PREDICATE {
        return Err(SignatureFault::Attestation(format!("{predicate:.200}")));
    }

    let mut signed_digests = Vec::new();
    for subject in statement.subject.unwrap_or_default() {
        for (algorithm, hex) in subject.digest.unwrap_or_default() {
            signed_digests.push(format!("{algorithm}:{hex}"));
        }
    }
    if signed_digests.iter().any(|signed| signed == digest.as_str()) {
        return Ok(());
    }
    let first = signed_digests.first().map_or("none", String::as_str);
    Err(SignatureFault::OtherDigest(format!("{first:.140}")))
}

/// JSON of the wrong shape reads as if it had no fields, and then fails the check of the first one.
pub fn parse_or_default<T: DeserializeOwned + Default>(json: &[u8]) -> Result<T, SignatureFault> {
    match serde_json::from_slice::<Value>(json) {
        Ok(value) if value.is_object() => Ok(serde_json::from_value(value).unwrap_or_default()),
        Ok(_) => Ok(T::default()),
        Err(_) => Err(SignatureFault::Damaged("it is not JSON".into())),
    }
}
