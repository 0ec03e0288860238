//! Reads public keys, and verifies signatures with them.

use std::path::{Path, PathBuf};

use p521::pkcs8::SubjectPublicKeyInfoRef;
use p521::pkcs8::der::Decode;
use p521::pkcs8::der::asn1::UintRef;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{AlgorithmIdentifier, SubjectPublicKeyInfoDer, alg_id};

use crate::error::{ErrorKind, Result};
use crate::machine::{read_text, refuse_content, shown};
use crate::net::ALGORITHMS;
use crate::oci::digest::Digest;

// The object identifiers of algorithms and curves.
const ECDSA: &str = "1.2.840.10045.2.1";
const P256: &str = "1.2.840.10045.3.1.7";
const P384: &str = "1.3.132.0.34";
const P521: &str = "1.3.132.0.35";
const RSA: &str = "1.2.840.113549.1.1.1";
const ED25519: &str = "1.3.101.112";

const ED25519_BYTES: usize = 32;
/// 2048 to 4096 bits.
const RSA_MODULUS_BYTES: std::ops::RangeInclusive<usize> = 256..=512;
/// The first byte of a curve's point that is not compressed. ring takes no other form.
const UNCOMPRESSED_POINT: u8 = 4;
const DAMAGED: &str = "the key in it is damaged";

/// A signature does not say which hash it used, so each is tried. cosign is told with
/// `--signature-digest-algorithm`.
const SIGNATURE_ALGORITHMS: [AlgorithmIdentifier; 7] = [
    alg_id::ECDSA_SHA256,
    alg_id::ECDSA_SHA384,
    alg_id::ECDSA_SHA512,
    alg_id::RSA_PKCS1_SHA256,
    alg_id::RSA_PKCS1_SHA384,
    alg_id::RSA_PKCS1_SHA512,
    alg_id::ED25519,
];

#[derive(Clone, Debug)]
pub struct PublicKey {
    /// The whole SubjectPublicKeyInfo.
    pub der: Vec<u8>,
    /// The key itself, which is the part that an algorithm takes.
    bits: Vec<u8>,
    kind: AlgorithmIdentifier,
}

impl PublicKey {
    /// Fails if a file has no key.
    pub fn all_in_files(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let mut keys = Vec::new();
        for path in paths {
            keys.extend(read_key_file(path, Self::all_in)?);
        }
        Ok(keys)
    }

    pub fn first_in_file(path: &Path) -> Result<Self> {
        read_key_file(path, Self::first_in)
    }

    /// For a policy's keys, of whose files and values skopeo reads only the first PEM block.
    pub fn first_in(text: &str) -> Result<Self, &'static str> {
        let mut blocks_begun = 0;
        let mut first_block = Vec::new();
        for line in text.lines() {
            if line.trim_start().starts_with("-----BEGIN ") {
                blocks_begun += 1;
            }
            if blocks_begun == 1 {
                first_block.push(line);
            }
        }
        if blocks_begun > 1 {
            tracing::warn!(
                help = "give each key an entry of its own in keyPaths or keyDatas",
                "a key of the policy has several PEM blocks, and only the first counts"
            );
        }
        Self::all_in(&first_block.join("\n"))?.pop().ok_or("it holds no key")
    }

    /// Fails if there is no key. The error quotes nothing, since the text may be a secret.
    pub fn all_in(text: &str) -> Result<Vec<Self>, &'static str> {
        // A key that is pasted from YAML is indented.
        let text: String = text.lines().map(|line| format!("{}\n", line.trim())).collect();
        let mut keys = Vec::new();
        for block in SubjectPublicKeyInfoDer::pem_slice_iter(text.as_bytes()) {
            keys.push(Self::parse(&block.map_err(|_| "its PEM block is damaged")?)?);
        }

        if !keys.is_empty() {
            Ok(keys)
        } else if text.contains("PRIVATE KEY") {
            Err("it is a private key")
        } else {
            Err("it has no line -----BEGIN PUBLIC KEY-----")
        }
    }

    fn parse(der: &[u8]) -> Result<Self, &'static str> {
        let info = SubjectPublicKeyInfoRef::from_der(der).map_err(|_| DAMAGED)?;
        let bits = info.subject_public_key.as_bytes().ok_or(DAMAGED)?;
        let algorithm = info.algorithm.oid.to_string();
        let curve = info.algorithm.parameters_oid().map(|oid| oid.to_string()).unwrap_or_default();
        let is_uncompressed = bits.first() == Some(&UNCOMPRESSED_POINT);

        let kind = match (algorithm.as_str(), curve.as_str()) {
            (ECDSA, P256) if is_uncompressed && p256::PublicKey::from_sec1_bytes(bits).is_ok() => {
                alg_id::ECDSA_P256
            }
            (ECDSA, P384) if is_uncompressed && p384::PublicKey::from_sec1_bytes(bits).is_ok() => {
                alg_id::ECDSA_P384
            }
            (ECDSA, P521) if is_uncompressed && p521::PublicKey::from_sec1_bytes(bits).is_ok() => {
                alg_id::ECDSA_P521
            }
            (ED25519, _) if bits.len() == ED25519_BYTES => alg_id::ED25519,
            (ECDSA, P256 | P384 | P521) | (ED25519, _) => return Err(DAMAGED),
            (RSA, _) => {
                check_rsa_size(bits)?;
                alg_id::RSA_ENCRYPTION
            }
            _ => return Err("it is not ECDSA on P-256, P-384 or P-521, RSA or Ed25519"),
        };
        Ok(Self { der: der.into(), bits: bits.into(), kind })
    }

    /// The digest that `openssl pkey -pubin -outform DER | sha256sum` prints.
    pub fn fingerprint(&self) -> String {
        Digest::of(&self.der).to_string()
    }

    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        ALGORITHMS.all.iter().any(|algorithm| {
            algorithm.public_key_alg_id() == self.kind
                && SIGNATURE_ALGORITHMS.contains(&algorithm.signature_alg_id())
                && algorithm.verify_signature(&self.bits, message, signature).is_ok()
        })
    }

    pub fn is_ed25519(&self) -> bool {
        self.kind == alg_id::ED25519
    }
}

fn check_rsa_size(bits: &[u8]) -> Result<(), &'static str> {
    let numbers = Vec::<UintRef<'_>>::from_der(bits).unwrap_or_default();
    let [modulus, _exponent] = numbers[..] else { return Err(DAMAGED) };
    if !RSA_MODULUS_BYTES.contains(&modulus.as_bytes().len()) {
        return Err("an RSA key must have 2048 to 4096 bits");
    }
    Ok(())
}

fn read_key_file<T>(path: &Path, parse: fn(&str) -> Result<T, &'static str>) -> Result<T> {
    refuse_content("the key that was given", path)?;
    let unusable = |why: &str| {
        ErrorKind::Usage
            .because(format!("cannot use the key {:.200}: {why}", shown(path)))
            .help("give a PEM file such as cosign.pub, which `cosign public-key --key KEY` prints")
    };
    if path.to_string_lossy().contains("://") {
        return Err(unusable("a key in a KMS, a Secret or at a URL must be saved to a file first"));
    }
    let text = read_text(path).map_err(|why| unusable(&why))?;
    parse(&text).map_err(unusable)
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    fn fixture(name: &str) -> String {
        std::fs::read_to_string(format!("tests/fixtures/keys/{name}")).unwrap()
    }

    /// openssl has signed the word `message` with these.
    #[test]
    fn a_key_verifies_what_it_signed_and_nothing_else() {
        for name in ["rsa-2048", "rsa-4096", "p521"] {
            let key = PublicKey::all_in(&fixture(&format!("{name}.pub"))).unwrap().remove(0);
            let signature = BASE64_STANDARD.decode(fixture(&format!("{name}.sig"))).unwrap();
            assert!(key.verifies(b"message", &signature) && !key.verifies(b"massage", &signature));
        }
    }

    #[test]
    fn a_key_that_could_verify_nothing_is_refused_by_its_cause() {
        assert!(PublicKey::all_in(&fixture("rsa-1024.pub")).unwrap_err().contains("2048 to 4096"));
        assert!(PublicKey::all_in(&fixture("secp256k1.pub")).unwrap_err().contains("not ECDSA on"));
    }
}
