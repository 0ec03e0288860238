//! Parses a signature in either of cosign's formats, and checks it against a requirement. No I/O.
//!
//! The payload is parsed only after a key has verified it.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::fault::SignatureFault;
use super::key::PublicKey;
use super::payload::{self, PayloadFormat, parse_or_default};
use super::requirement::SignatureRequirement;
use crate::oci::digest::Digest;

const IN_TOTO: &str = "application/vnd.in-toto+json";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const CERTIFICATE_ANNOTATION: &str = "dev.sigstore.cosign/certificate";
const SHA256_BYTES: usize = 32;

pub struct Signature {
    payload: Vec<u8>,
    format: PayloadFormat,
    signature: Vec<u8>,
    /// The fingerprint of the key that the signature claims to be by.
    key_hint: Option<String>,
    has_certificate: bool,
}

/// The fields that we read of a Sigstore bundle.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SigstoreBundle {
    dsse_envelope: Option<Envelope>,
    verification_material: Option<VerificationMaterial>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload: Option<String>,
    payload_type: Option<String>,
    signatures: Option<Vec<EnvelopeSignature>>,
}

#[derive(Deserialize)]
struct EnvelopeSignature {
    sig: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct VerificationMaterial {
    public_key: Option<PublicKeyIdentifier>,
    certificate: Option<IgnoredAny>,
    x509_certificate_chain: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct PublicKeyIdentifier {
    hint: Option<String>,
}

impl VerificationMaterial {
    /// cosign's hint is the base64 of the key's SHA-256. Other programs may write anything there.
    fn key_fingerprint(&self) -> Option<String> {
        let hash = decode("hint", self.public_key.as_ref()?.hint.as_deref()).ok()?;
        if hash.len() == SHA256_BYTES {
            Some(format!("sha256:{}", hex::encode(hash)))
        } else {
            None
        }
    }
}

impl Signature {
    /// The older format: the payload is a layer, and the signature is in the layer's annotations.
    pub fn simple(
        payload: &[u8],
        annotations: &BTreeMap<String, String>,
    ) -> Result<Self, SignatureFault> {
        let get = |key| annotations.get(key).map(String::as_str).filter(|value| !value.is_empty());
        Ok(Self {
            payload: payload.into(),
            format: PayloadFormat::SimpleSigning,
            signature: decode("signature", get(SIGNATURE_ANNOTATION))?,
            key_hint: None,
            has_certificate: get(CERTIFICATE_ANNOTATION).is_some(),
        })
    }

    /// The newer format, which is a Sigstore bundle.
    pub fn bundle(json: &[u8]) -> Result<Self, SignatureFault> {
        let bundle: SigstoreBundle = parse_or_default(json)?;
        let envelope = bundle.dsse_envelope.unwrap_or_default();
        let material = bundle.verification_material.unwrap_or_default();
        let (Some([only]), Some(IN_TOTO)) =
            (envelope.signatures.as_deref(), envelope.payload_type.as_deref())
        else {
            let why = "it is no in-toto envelope with one signature";
            return Err(SignatureFault::Damaged(why.into()));
        };
        Ok(Self {
            payload: decode("payload", envelope.payload.as_deref())?,
            format: PayloadFormat::InTotoStatement,
            signature: decode("signature", only.sig.as_deref())?,
            key_hint: material.key_fingerprint(),
            has_certificate: material.certificate.is_some()
                || material.x509_certificate_chain.is_some(),
        })
    }

    /// Checks that this meets `requirement` for the image with `digest`. Returns the index of the
    /// requirement's key that made the signature.
    pub fn verify(
        &self,
        requirement: &SignatureRequirement,
        digest: &Digest,
    ) -> Result<usize, SignatureFault> {
        let key_index = self.find_signer(&requirement.keys)?;
        payload::check(&self.payload, self.format, requirement.identity.as_ref(), digest)?;
        Ok(key_index)
    }

    fn find_signer(&self, keys: &[PublicKey]) -> Result<usize, SignatureFault> {
        let message = self.signed_message();
        if let Some(index) = keys.iter().position(|key| key.verifies(&message, &self.signature)) {
            return Ok(index);
        }
        if keys.iter().any(|key| self.key_hint.as_ref() == Some(&key.fingerprint())) {
            Err(SignatureFault::Damaged("it names the key, which does not verify it".into()))
        } else if self.has_certificate {
            Err(SignatureFault::Keyless)
        } else {
            Err(SignatureFault::OtherKey(self.key_hint.clone()))
        }
    }

    fn signed_message(&self) -> Vec<u8> {
        match self.format {
            PayloadFormat::SimpleSigning => self.payload.clone(),
            // A DSSE envelope signs the payload together with its type.
            PayloadFormat::InTotoStatement => {
                let prefix = format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), self.payload.len());
                [prefix.as_bytes(), &self.payload].concat()
            }
        }
    }
}

fn decode(what: &str, base64: Option<&str>) -> Result<Vec<u8>, SignatureFault> {
    let bytes = base64.and_then(|text| BASE64_STANDARD.decode(text.trim()).ok());
    bytes.ok_or_else(|| SignatureFault::Damaged(format!("its {what} is missing, or is not base64")))
}
