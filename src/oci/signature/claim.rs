//! One signature in either of cosign's formats, and whether it meets a demand. No I/O.
//!
//! What a signature says is read only after a key has verified it.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::demand::SignatureRequirement;
use super::identity::SignedName;
use crate::k8s::Json;
use crate::oci::digest::Digest;

/// The predicate by which an in-toto statement is a signature, and no attestation.
pub const SIGNING: &str = "https://sigstore.dev/cosign/sign/v1";
const IN_TOTO: &str = "application/vnd.in-toto+json";
const SIMPLE_SIGNING: &str = "cosign container image signature";

pub struct Signature {
    payload: Vec<u8>,
    signature: Vec<u8>,
    is_bundle: bool,
    /// The fingerprint of its key, by its own word.
    hint: Option<String>,
    has_a_certificate: bool,
}

/// Why something that is attached to an image does not count.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    OtherName {
        signed: String,
        wanted: String,
    },
    Nameless,
    OtherDigest(String),
    Damaged(String),
    /// With its fingerprint, if it tells.
    OtherKey(Option<String>),
    Keyless,
    Attestation(String),
}

impl Signature {
    /// A layer of the older format, with its annotations.
    pub fn simple(payload: &[u8], annotations: &BTreeMap<String, String>) -> Result<Self, Flaw> {
        let get = |key| annotations.get(key).map(String::as_str).filter(|it| !it.is_empty());
        Ok(Self {
            payload: payload.into(),
            signature: decode("signature", get("dev.cosignproject.cosign/signature"))?,
            is_bundle: false,
            hint: None,
            has_a_certificate: get("dev.sigstore.cosign/certificate").is_some(),
        })
    }

    /// A Sigstore bundle.
    pub fn bundle(json: &[u8]) -> Result<Self, Flaw> {
        let bundle = parse(json)?;
        let ([only], IN_TOTO) =
            (bundle.items("dsseEnvelope/signatures"), bundle.text("dsseEnvelope/payloadType"))
        else {
            return Err(Flaw::Damaged("it is no in-toto envelope with one signature".into()));
        };
        let hint = decode("hint", text(&bundle, "/verificationMaterial/publicKey/hint")).ok();
        let holds = |name| bundle.pointer(&format!("/verificationMaterial/{name}")).is_some();
        Ok(Self {
            payload: decode("payload", text(&bundle, "/dsseEnvelope/payload"))?,
            signature: decode("signature", text(only, "/sig"))?,
            is_bundle: true,
            hint: hint.filter(|it| it.len() == 32).map(|it| format!("sha256:{}", hex::encode(it))),
            has_a_certificate: holds("certificate") || holds("x509CertificateChain"),
        })
    }

    /// The position of the key by which it meets `demand` for the image with this digest.
    pub fn meets(&self, demand: &SignatureRequirement, digest: &Digest) -> Result<usize, Flaw> {
        let key = self.signer(demand)?;
        check_payload(&self.payload, self.is_bundle, demand.identity.as_ref(), digest).map(|()| key)
    }

    fn signer(
        &self,
        SignatureRequirement { keys, .. }: &SignatureRequirement,
    ) -> Result<usize, Flaw> {
        // DSSE signs the payload together with its type.
        let prefix = format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), self.payload.len());
        let message =
            [if self.is_bundle { prefix.as_bytes() } else { &[] }, &self.payload].concat();
        keys.iter().position(|key| key.verifies(&message, &self.signature)).ok_or_else(|| {
            if keys.iter().any(|key| self.hint.as_deref() == Some(key.fingerprint.as_str())) {
                Flaw::Damaged("it names the key, which does not verify it".into())
            } else if self.has_a_certificate {
                Flaw::Keyless
            } else {
                Flaw::OtherKey(self.hint.clone())
            }
        })
    }
}

/// Whether it signs this digest, and this name if a policy wants one.
pub fn check_payload(
    payload: &[u8],
    is_statement: bool,
    identity: Option<&SignedName>,
    digest: &Digest,
) -> Result<(), Flaw> {
    let payload = parse(payload)?;
    let name = match is_statement {
        true => check_statement(&payload, digest).map(|()| None)?,
        false => Some(check_simple(&payload, digest)?),
    };
    match (identity, name) {
        (None, _) => Ok(()),
        (Some(_), None) => Err(Flaw::Nameless),
        (Some(wanted), Some(signed)) if !wanted.admits(signed) => {
            Err(Flaw::OtherName { signed: format!("{signed:.300}"), wanted: wanted.to_string() })
        }
        (Some(_), Some(_)) => check_critical(&payload),
    }
}

/// A policy's tools refuse a critical field that they do not know. cosign does not.
fn check_critical(payload: &Value) -> Result<(), Flaw> {
    let fields = |pointer| Some(payload.pointer(pointer)?.as_object()?.len());
    match ["/critical", "/critical/image", "/critical/identity"].map(fields) {
        [Some(3), Some(1), Some(1)] => Ok(()),
        _ => Err(Flaw::Damaged("it has a critical field that is unknown".into())),
    }
}

/// Gives the name that it signs.
fn check_simple<'a>(payload: &'a Value, digest: &Digest) -> Result<&'a str, Flaw> {
    if text(payload, "/critical/type") != Some(SIMPLE_SIGNING) {
        return Err(Flaw::Damaged(format!("its type is not \"{SIMPLE_SIGNING}\"")));
    }
    match text(payload, "/critical/image/docker-manifest-digest").unwrap_or("none") {
        signed if signed != digest.as_str() => Err(Flaw::OtherDigest(format!("{signed:.140}"))),
        _ => Ok(text(payload, "/critical/identity/docker-reference").unwrap_or_default()),
    }
}

fn check_statement(statement: &Value, digest: &Digest) -> Result<(), Flaw> {
    let predicate = text(statement, "/predicateType").unwrap_or("no type");
    if predicate != SIGNING {
        return Err(Flaw::Attestation(format!("{predicate:.200}")));
    }
    let subjects = statement.items("subject").iter();
    let digests = subjects.filter_map(|it| it.get("digest")?.as_object()).flatten();
    let mut signed = digests.filter_map(|(kind, hex)| Some(format!("{kind}:{}", hex.as_str()?)));
    let first = signed.clone().next().unwrap_or("none".into());
    match signed.any(|it| it == digest.as_str()) {
        true => Ok(()),
        false => Err(Flaw::OtherDigest(format!("{first:.140}"))),
    }
}

fn parse(json: &[u8]) -> Result<Value, Flaw> {
    serde_json::from_slice(json).map_err(|_| Flaw::Damaged("it is not JSON".into()))
}

fn text<'a>(json: &'a Value, pointer: &str) -> Option<&'a str> {
    json.pointer(pointer)?.as_str()
}

fn decode(what: &str, base64: Option<&str>) -> Result<Vec<u8>, Flaw> {
    let bytes = base64.and_then(|it| BASE64_STANDARD.decode(it.trim()).ok());
    bytes.ok_or_else(|| Flaw::Damaged(format!("its {what} is missing, or is not base64")))
}

impl Flaw {
    pub fn help(&self) -> &'static str {
        match self {
            Self::OtherName { .. } => {
                "set signedIdentity in the policy: matchRepository for a name with no tag, or exactRepository for a copy"
            }
            Self::Nameless => "sign with --new-bundle-format=false, or use --verify-key",
            Self::OtherDigest(_) => "the image is not the one that was signed: tell its publisher",
            Self::OtherKey(_) => "check that you have the publisher's current public key",
            Self::Keyless => "verify it with cosign, and then name the image by its digest",
            Self::Damaged(_) => "have the image signed or copied again",
            Self::Attestation(_) => "have the image signed with `cosign sign`",
        }
    }
}

/// It may hold a stranger's text.
impl Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OtherName { signed, wanted } => {
                write!(f, "a signature is for the name {signed}, and the policy wants {wanted}")
            }
            Self::Nameless => f.write_str(
                "a signature is a Sigstore bundle, which has no name for a policy to match",
            ),
            Self::OtherDigest(digest) => write!(f, "a signature is for another digest, {digest}"),
            Self::Damaged(why) => write!(f, "a signature is damaged: {why}"),
            Self::OtherKey(Some(key)) => write!(f, "a signature is by another key, {key}"),
            Self::OtherKey(None) => f.write_str("a signature is by another key, or was altered"),
            Self::Keyless => f.write_str("a signature is keyless, which cannot be checked here"),
            Self::Attestation(kind) => write!(f, "an attestation ({kind}) is not a signature"),
        }
    }
}
