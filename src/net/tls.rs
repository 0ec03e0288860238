//! The TLS settings of a connection: which certificates it trusts, and which one it presents.

use std::sync::Arc;

use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::crypto::{provider, signing_key};
use super::verifier::{Verifier, public_key_of};
use crate::error::{ErrorKind, Result};

pub type Certificate = CertificateDer<'static>;

#[derive(Clone, Default)]
pub struct TlsSettings {
    /// The trusted certificates. Each is a CA's, or a server's own.
    pub roots: Vec<Certificate>,
    /// If this is false, the system's CA certificates are trusted as well as `roots`.
    pub replaces_system_roots: bool,
    pub skips_verification: bool,
    /// The name that the server's certificate must have, if that is not the server's host.
    pub server_name: Option<String>,
    pub client_certificate: Option<ClientCertificate>,
}

impl TlsSettings {
    /// Trusts only the certificates in `pem`, or the system's if `pem` is `None`. Returns `None` if
    /// `pem` holds no certificate.
    pub fn trusting(pem: Option<&[u8]>) -> Option<Self> {
        let Some(pem) = pem else {
            return Some(Self::default());
        };
        Some(Self { roots: certificates(pem)?, replaces_system_roots: true, ..Self::default() })
    }

    pub(super) fn into_config(self) -> Result<ClientConfig> {
        let verifier = Verifier {
            roots: self.roots,
            replaces_system_roots: self.replaces_system_roots,
            skips_verification: self.skips_verification,
        };
        let builder = ClientConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| ErrorKind::Unforeseen.because(format!("cannot set up TLS: {error}")))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some(ClientCertificate(key)) = self.client_certificate else {
            return Ok(builder.with_no_client_auth());
        };
        Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))))
    }
}

/// A client's certificate chain, with its private key.
#[derive(Clone)]
pub struct ClientCertificate(Arc<CertifiedKey>);

impl ClientCertificate {
    /// The error says what is wrong, and quotes neither the certificate nor the key.
    pub fn from_pem(certificate: &[u8], key: &[u8]) -> Result<Self, &'static str> {
        let chain = certificates(certificate).ok_or("the certificate is not in PEM format")?;
        let key = PrivateKeyDer::from_pem_slice(without_bom(key))
            .map_err(|_| "the key is not in PEM format, or is encrypted")?;
        let key = signing_key(key)
            .ok_or("the key is not RSA of 2048 to 4096 bits, ECDSA on a NIST curve, or Ed25519")?;
        // rustls would compare the two keys itself, but cannot read a certificate of version 1.
        if chain.first().and_then(public_key_of) != key.public_key() {
            return Err("the key is not that of the certificate");
        }
        Ok(Self(Arc::new(CertifiedKey::new(chain, key))))
    }
}

/// The certificates in a PEM file. Returns `None` if there are none, or if any is unreadable.
pub fn certificates(pem: &[u8]) -> Option<Vec<Certificate>> {
    let found: Vec<_> =
        Certificate::pem_slice_iter(without_bom(pem)).collect::<Result<_, _>>().ok()?;
    if found.is_empty() { None } else { Some(found) }
}

fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}
