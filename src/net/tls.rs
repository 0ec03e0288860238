//! Whose certificates a connection accepts, and which it shows.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::crypto::{provider, signing_key};
use super::verifier::{Verifier, public_key_of};
use crate::error::{ErrorKind, Result};

pub type Certificate = CertificateDer<'static>;

#[derive(Clone, Default)]
pub struct Tls {
    /// CA certificates, or a server's own.
    pub roots: Vec<Certificate>,
    /// Otherwise `roots` add to the system's.
    pub replaces_system_roots: bool,
    pub skips_verification: bool,
    /// What the server's certificate must name, where that is not its host.
    pub server_name: Option<String>,
    pub identity: Option<Identity>,
}

/// A client certificate and its key.
#[derive(Clone)]
pub struct Identity(Arc<CertifiedKey>);

impl Tls {
    /// These CA certificates and no others, or else the system's. `None` if they are not PEM.
    pub fn trusting(pem: Option<&[u8]>) -> Option<Self> {
        let roots = pem.map_or(Some(Vec::new()), certificates)?;
        Some(Self { roots, replaces_system_roots: pem.is_some(), ..Self::default() })
    }

    pub(super) fn into_config(self) -> Result<ClientConfig> {
        let Self { roots, replaces_system_roots, skips_verification, identity, .. } = self;
        let builder = ClientConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| {
                ErrorKind::Unforeseen.because(format!("cannot set up TLS: {error}"))
            })?;
        let verifier = Verifier { roots, replaces_system_roots, skips_verification };
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        Ok(match identity {
            None => builder.with_no_client_auth(),
            Some(it) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(it.0))),
        })
    }
}

impl Identity {
    /// The error says what is wrong, and quotes neither.
    pub fn from_pem(certificate: &[u8], key: &[u8]) -> Result<Self, &'static str> {
        let chain = certificates(certificate).ok_or("the certificate is not in PEM format")?;
        let key = PrivateKeyDer::from_pem_slice(without_bom(key))
            .map_err(|_| "the key is not in PEM format, or is encrypted")?;
        let key = signing_key(key)
            .ok_or("the key is not RSA of 2048 to 4096 bits, ECDSA on a NIST curve, or Ed25519")?;
        // rustls would compare the two itself, but cannot read a certificate of version 1.
        if chain.first().and_then(public_key_of) != key.public_key() {
            return Err("the key is not that of the certificate");
        }
        Ok(Self(Arc::new(CertifiedKey::new(chain, key))))
    }
}

/// `None` unless there is one, and all are readable.
pub fn certificates(pem: &[u8]) -> Option<Vec<Certificate>> {
    let all = Certificate::pem_slice_iter(without_bom(pem)).collect::<Result<Vec<_>, _>>();
    all.ok().filter(|all| !all.is_empty())
}

pub fn pem(label: &str, der: &[u8]) -> String {
    const BYTES_PER_LINE: usize = 48;
    let lines = der.chunks(BYTES_PER_LINE).map(|line| BASE64_STANDARD.encode(line) + "\n");
    format!("-----BEGIN {label}-----\n{}-----END {label}-----\n", String::from_iter(lines))
}

fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}
