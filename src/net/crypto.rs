//! ring's algorithms, and the ECDSA that Go has and ring lacks: the curve P-521, and SHA-512 with
//! the smaller curves.

use std::sync::{Arc, LazyLock};

use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::pkcs8::{DecodePrivateKey, EncodePublicKey};
use ring::digest::{self, SHA256, SHA384, SHA512};
use rustls::SignatureScheme::{self, *};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm,
    SubjectPublicKeyInfoDer, alg_id,
};
use rustls::sign::{Signer, SigningKey};

type Algorithms = Vec<&'static dyn SignatureVerificationAlgorithm>;

/// Named here, so that a program which embeds us need not install a default.
#[allow(deprecated, reason = "the other provider, aws-lc, adds megabytes to the image")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// ring's, and then these. In TLS 1.3 a scheme means only the first algorithm in its list.
pub static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> = LazyLock::new(|| {
    let ring = provider().signature_verification_algorithms;
    let ours = |scheme: Option<SignatureScheme>| -> Algorithms {
        let chosen = MORE.iter().filter(|it| scheme.is_none_or(|scheme| scheme == it.scheme));
        chosen.map(|it| it as _).collect()
    };
    let schemes = ring.mapping.iter().copied().chain([(ECDSA_NISTP521_SHA512, &[][..])]);
    let mapping =
        schemes.map(|(scheme, own)| (scheme, &*[own, &ours(Some(scheme))].concat().leak()));
    WebPkiSupportedAlgorithms {
        all: [ring.all, &ours(None)].concat().leak(),
        mapping: Vec::from_iter(mapping).leak(),
    }
});

static MORE: [Ecdsa; 5] = [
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
    /// It stands for its hash.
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
        let hash = digest::digest(self.hash().0, message);
        macro_rules! on {
            ($curve:ident) => {
                $curve::ecdsa::VerifyingKey::from_sec1_bytes(key).and_then(|key| {
                    let signature = $curve::ecdsa::Signature::from_der(signature)?;
                    key.verify_prehash(hash.as_ref(), &signature)
                })
            };
        }
        let verified = match self.curve {
            Curve::P256 => on!(p256),
            Curve::P384 => on!(p384),
            Curve::P521 => on!(p521),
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
        self.hash().1
    }
}

pub fn signing_key(key: PrivateKeyDer<'static>) -> Option<Arc<dyn SigningKey>> {
    let of_ring = provider().key_provider.load_private_key(key.clone_key());
    of_ring.ok().or_else(|| p521_key(&key))
}

fn p521_key(key: &PrivateKeyDer<'_>) -> Option<Arc<dyn SigningKey>> {
    let key = match key {
        PrivateKeyDer::Sec1(der) => p521::SecretKey::from_sec1_der(der.secret_sec1_der()).ok(),
        _ => p521::SecretKey::from_pkcs8_der(key.secret_der()).ok(),
    };
    Some(Arc::new(P521Key(key?.into())))
}

#[derive(Clone, Debug)]
struct P521Key(p521::ecdsa::SigningKey);

impl SigningKey for P521Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&self.scheme()).then(|| Box::new(self.clone()) as _)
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
        let signed = self.0.try_sign(message).map(|it: p521::ecdsa::DerSignature| it.to_bytes());
        signed.map(Into::into).map_err(|error| rustls::Error::General(error.to_string()))
    }

    fn scheme(&self) -> SignatureScheme {
        ECDSA_NISTP521_SHA512
    }
}
