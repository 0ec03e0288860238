//! Adds to ring's algorithms the ECDSA variants that Go has and ring lacks: the curve P-521, and
//! SHA-512 with the smaller curves.
//!
//! Private registries use these variants. aws-lc-rs has them, but by default adds about 40 ms to
//! each start of the program.

use std::sync::{Arc, LazyLock};

use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::pkcs8::{DecodePrivateKey, EncodePublicKey};
use ring::digest::{self, SHA256, SHA384, SHA512};
use rustls::SignatureScheme::{
    self, ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384, ECDSA_NISTP521_SHA512,
};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm,
    SubjectPublicKeyInfoDer, alg_id,
};
use rustls::sign::{Signer, SigningKey};

/// Each TLS configuration names this provider, so a program that embeds the library need not
/// install a default one.
#[allow(deprecated, reason = "the other provider, aws-lc, is slow to start")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// ring's algorithms, followed by ours. The order matters, because in TLS 1.3 a scheme means only
/// the first algorithm in its list.
pub static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> = LazyLock::new(|| {
    let ring = provider().signature_verification_algorithms;
    let mut all = ring.all.to_vec();
    let mut by_scheme: Vec<_> =
        ring.mapping.iter().map(|(scheme, algorithms)| (*scheme, algorithms.to_vec())).collect();
    for extra in &EXTRA_ALGORITHMS {
        all.push(extra);
        match by_scheme.iter_mut().find(|(scheme, _)| *scheme == extra.scheme) {
            Some((_, algorithms)) => algorithms.push(extra),
            None => by_scheme.push((extra.scheme, vec![extra])),
        }
    }
    // rustls wants static slices. They are leaked only once.
    let mapping: Vec<_> =
        by_scheme.into_iter().map(|(scheme, algorithms)| (scheme, &*algorithms.leak())).collect();
    WebPkiSupportedAlgorithms { all: all.leak(), mapping: mapping.leak() }
});

static EXTRA_ALGORITHMS: [Ecdsa; 5] = [
    Ecdsa { curve: Curve::P521, scheme: ECDSA_NISTP521_SHA512 },
    Ecdsa { curve: Curve::P521, scheme: ECDSA_NISTP384_SHA384 },
    Ecdsa { curve: Curve::P521, scheme: ECDSA_NISTP256_SHA256 },
    Ecdsa { curve: Curve::P384, scheme: ECDSA_NISTP521_SHA512 },
    Ecdsa { curve: Curve::P256, scheme: ECDSA_NISTP521_SHA512 },
];

#[derive(Debug)]
enum Curve {
    P256,
    P384,
    P521,
}

#[derive(Debug)]
struct Ecdsa {
    curve: Curve,
    /// Only the hash of this scheme counts, and not the curve in its name.
    scheme: SignatureScheme,
}

impl Ecdsa {
    fn hash(&self) -> (&'static digest::Algorithm, AlgorithmIdentifier) {
        match self.scheme {
            ECDSA_NISTP256_SHA256 => (&SHA256, alg_id::ECDSA_SHA256),
            ECDSA_NISTP384_SHA384 => (&SHA384, alg_id::ECDSA_SHA384),
            _ => (&SHA512, alg_id::ECDSA_SHA512),
        }
    }
}

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let (hash_algorithm, _) = self.hash();
        let hash = digest::digest(hash_algorithm, message);
        // Each curve has its own crate, with types of the same names.
        macro_rules! verify_with {
            ($curve:ident) => {
                $curve::ecdsa::VerifyingKey::from_sec1_bytes(key).and_then(|key| {
                    let signature = $curve::ecdsa::Signature::from_der(signature)?;
                    key.verify_prehash(hash.as_ref(), &signature)
                })
            };
        }
        let verified = match self.curve {
            Curve::P256 => verify_with!(p256),
            Curve::P384 => verify_with!(p384),
            Curve::P521 => verify_with!(p521),
        };
        verified.map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        match self.curve {
            Curve::P256 => alg_id::ECDSA_P256,
            Curve::P384 => alg_id::ECDSA_P384,
            Curve::P521 => alg_id::ECDSA_P521,
        }
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        let (_, identifier) = self.hash();
        identifier
    }
}

/// Loads a client's private key. Returns `None` for a kind of key that we cannot sign with.
pub fn signing_key(key: PrivateKeyDer<'static>) -> Option<Arc<dyn SigningKey>> {
    match provider().key_provider.load_private_key(key.clone_key()) {
        Ok(key) => Some(key),
        Err(_) => p521_key(&key),
    }
}

fn p521_key(key: &PrivateKeyDer<'_>) -> Option<Arc<dyn SigningKey>> {
    let key = match key {
        PrivateKeyDer::Sec1(der) => p521::SecretKey::from_sec1_der(der.secret_sec1_der()).ok()?,
        _ => p521::SecretKey::from_pkcs8_der(key.secret_der()).ok()?,
    };
    Some(Arc::new(P521Key(key.into())))
}

#[derive(Clone, Debug)]
struct P521Key(p521::ecdsa::SigningKey);

impl SigningKey for P521Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        if offered.contains(&self.scheme()) { Some(Box::new(self.clone())) } else { None }
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(self.0.verifying_key().to_public_key_der().ok()?.into_vec().into())
    }

    fn algorithm(&self) -> rustls::SignatureAlgorithm {
        rustls::SignatureAlgorithm::ECDSA
    }
}

impl Signer for P521Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature: p521::ecdsa::DerSignature =
            self.0.try_sign(message).map_err(|error| rustls::Error::General(error.to_string()))?;
        Ok(signature.to_bytes().into())
    }

    fn scheme(&self) -> SignatureScheme {
        ECDSA_NISTP521_SHA512
    }
}
