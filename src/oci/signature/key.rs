//! Public keys, and the checks that ring makes with them.

use std::path::{Path, PathBuf};

use p521::pkcs8::SubjectPublicKeyInfoRef;
use p521::pkcs8::der::Decode;
use p521::pkcs8::der::asn1::UintRef;
use ring::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;

use crate::error::{ErrorKind, Result};
use crate::machine::{read_text, refuse_content, shown};
use crate::net::pem;
use crate::oci::digest::Digest;

const ECDSA: &str = "1.2.840.10045.2.1";
const P256: &str = "1.2.840.10045.3.1.7";
const P384: &str = "1.3.132.0.34";
const RSA: &str = "1.2.840.113549.1.1.1";
const ED25519: &str = "1.3.101.112";
/// Any other kind of key is longer.
const ED25519_BYTES: usize = 32;
/// 2048 to 4096 bits.
const RSA_MODULUS_BYTES: std::ops::RangeInclusive<usize> = 256..=512;

type Algorithms = Vec<&'static dyn VerificationAlgorithm>;

#[derive(Clone, Debug)]
pub struct PublicKey {
    /// Of its DER form, as `openssl pkey -pubin -outform DER | sha256sum` gives it.
    pub fingerprint: Digest,
    der: Vec<u8>,
    /// The part that ring takes.
    bits: Vec<u8>,
    algorithms: Algorithms,
}

impl PublicKey {
    /// Each file has at least one.
    pub fn all_in_files(paths: &[PathBuf]) -> Result<Vec<Self>> {
        Ok(paths.iter().map(|it| Self::all_in_file(it)).collect::<Result<Vec<_>>>()?.concat())
    }

    fn all_in_file(path: &Path) -> Result<Vec<Self>> {
        Self::read(path, Self::all_in)
    }

    pub fn first_in_file(path: &Path) -> Result<Self> {
        Self::read(path, Self::first_in)
    }

    fn read<T>(path: &Path, parse: fn(&str) -> Result<T, &'static str>) -> Result<T> {
        refuse_content("the key that was given", path)?;
        let keys = if path.to_string_lossy().contains("://") {
            Err("a key in a KMS, a Secret or at a URL must be saved to a file first".into())
        } else {
            read_text(path).and_then(|text| Ok(parse(&text)?))
        };
        keys.map_err(|why| {
            ErrorKind::Usage
                .because(format!("cannot use the key {:.200}: {why}", shown(path)))
                .help("give a PEM file such as cosign.pub, which `cosign public-key --key KEY` prints")
        })
    }

    /// For a policy. skopeo reads only the first PEM block of each of its files and values.
    pub fn first_in(text: &str) -> Result<Self, &'static str> {
        let starts_a_block = |line: &&str| line.trim_start().starts_with("-----BEGIN ");
        let mut lines = text.lines().skip_while(|line| !starts_a_block(line));
        let mut block = vec![lines.next().unwrap_or_default()];
        block.extend(lines.take_while(|line| !starts_a_block(line)));
        if text.lines().filter(starts_a_block).count() > 1 {
            tracing::warn!(
                help = "give each key an entry of its own in keyPaths or keyDatas",
                "a key of the policy has several PEM blocks, and only the first counts"
            );
        }
        Self::all_in(&block.join("\n"))?.pop().ok_or("it holds no key")
    }

    /// There is at least one. The error quotes nothing, since the text may be a secret.
    pub fn all_in(text: &str) -> Result<Vec<Self>, &'static str> {
        // A key that is pasted from YAML brings its indentation.
        let text = String::from_iter(text.lines().flat_map(|line| [line.trim(), "\n"]));
        let blocks = SubjectPublicKeyInfoDer::pem_slice_iter(text.as_bytes());
        let keys = blocks.map(|der| Self::parse(&der.map_err(|_| "its PEM block is damaged")?));
        match keys.collect::<Result<Vec<_>, _>>()? {
            keys if !keys.is_empty() => Ok(keys),
            _ if text.contains("PRIVATE KEY") => Err("it is a private key"),
            _ => Err("it has no line -----BEGIN PUBLIC KEY-----"),
        }
    }

    fn parse(der: &[u8]) -> Result<Self, &'static str> {
        let damaged = "the key in it is damaged";
        let info = SubjectPublicKeyInfoRef::from_der(der).map_err(|_| damaged)?;
        let bits = info.subject_public_key.as_bytes().ok_or(damaged)?;
        let curve = info.algorithm.parameters_oid().map(|it| it.to_string()).unwrap_or_default();
        let (is_sound, algorithms): (_, Algorithms) =
            match (&*info.algorithm.oid.to_string(), &*curve) {
                (ECDSA, P256) => (
                    bits.first() == Some(&4) && p256::PublicKey::from_sec1_bytes(bits).is_ok(),
                    vec![&signature::ECDSA_P256_SHA256_ASN1],
                ),
                // Before version 3, cosign hashed with SHA-256 whatever the curve.
                (ECDSA, P384) => (
                    bits.first() == Some(&4) && p384::PublicKey::from_sec1_bytes(bits).is_ok(),
                    vec![&signature::ECDSA_P384_SHA384_ASN1, &signature::ECDSA_P384_SHA256_ASN1],
                ),
                (RSA, _) => {
                    let numbers = Vec::<UintRef<'_>>::from_der(bits).unwrap_or_default();
                    let [modulus, _exponent] = numbers[..] else { return Err(damaged) };
                    if !RSA_MODULUS_BYTES.contains(&modulus.as_bytes().len()) {
                        return Err("an RSA key must have 2048 to 4096 bits");
                    }
                    (true, vec![&signature::RSA_PKCS1_2048_8192_SHA256])
                }
                (ED25519, _) => (bits.len() == ED25519_BYTES, vec![&signature::ED25519]),
                _ => return Err("it is not ECDSA on P-256 or P-384, RSA or Ed25519"),
            };
        let key =
            Self { fingerprint: Digest::of(der), der: der.into(), bits: bits.into(), algorithms };
        is_sound.then_some(key).ok_or(damaged)
    }

    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        let mut keys = self.algorithms.iter().map(|it| UnparsedPublicKey::new(*it, &self.bits));
        keys.any(|key| key.verify(message, signature).is_ok())
    }

    pub fn is_ed25519(&self) -> bool {
        self.bits.len() == ED25519_BYTES
    }

    pub fn pem(&self) -> String {
        pem("PUBLIC KEY", &self.der)
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    fn fixture(name: &str) -> String {
        std::fs::read_to_string(format!("tests/fixtures/keys/{name}")).unwrap()
    }

    /// ring makes no RSA keys, so openssl has signed the word `message` with these.
    #[test]
    fn an_rsa_key_verifies_what_it_signed_and_nothing_else() {
        for name in ["rsa-2048", "rsa-4096"] {
            let key = PublicKey::all_in(&fixture(&format!("{name}.pub"))).unwrap().remove(0);
            let signature = BASE64_STANDARD.decode(fixture(&format!("{name}.sig"))).unwrap();
            assert!(key.verifies(b"message", &signature) && !key.verifies(b"massage", &signature));
            assert_eq!(key.pem(), fixture(&format!("{name}.pub")));
        }
    }

    #[test]
    fn a_key_that_could_verify_nothing_is_refused_by_its_cause() {
        assert!(PublicKey::all_in(&fixture("rsa-1024.pub")).unwrap_err().contains("2048 to 4096"));
        assert!(PublicKey::all_in(&fixture("p521.pub")).unwrap_err().contains("P-256 or P-384"));
    }
}
