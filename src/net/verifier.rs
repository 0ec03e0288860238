//! Checks a server's certificate so that we accept and refuse what Go programs do.
//!
//! rustls alone cannot trust a server's own certificate, which private registries often need, and
//! does not check that a trusted root is a CA.

use std::cell::Cell;
use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore};
use webpki::{EndEntityCert, KeyUsage, RawPublicKeyEntity, VerifiedPath};

use super::crypto::ALGORITHMS;
use super::failure::{Failure, webpki_cause};
use super::issuer::{check_issuer, check_pinned};

const UNKNOWN_ISSUER: Error = Error::InvalidCertificate(CertificateError::UnknownIssuer);

/// Reading the system's roots takes milliseconds, so it waits until a certificate needs them.
static SYSTEM_ROOTS: LazyLock<Vec<CertificateDer<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

#[derive(Debug)]
pub struct Verifier {
    pub roots: Vec<CertificateDer<'static>>,
    pub replaces_system_roots: bool,
    pub skips_verification: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.skips_verification {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(leaf)?;
        if let Err(error) = verify_with_roots(leaf, intermediates, &self.roots, now) {
            if self.replaces_system_roots {
                return Err(error);
            }
            if let Err(system_error) = verify_with_roots(leaf, intermediates, &SYSTEM_ROOTS, now) {
                // If one of the user's own roots issued the certificate, its error says more.
                return Err(if error == UNKNOWN_ISSUER { system_error } else { error });
            }
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    /// In TLS 1.2 a scheme does not fix the curve, so each algorithm of the scheme is tried.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key_of(certificate).ok_or_else(unusable_key)?;
        let key = RawPublicKeyEntity::try_from(&key).map_err(|_| unusable_key())?;
        let (_, algorithms) = ALGORITHMS
            .mapping
            .iter()
            .find(|(scheme, _)| *scheme == signed.scheme)
            .ok_or_else(unusable_key)?;
        for algorithm in *algorithms {
            if key.verify_signature(*algorithm, message, signed.signature()).is_ok() {
                return Ok(HandshakeSignatureValid::assertion());
            }
        }
        Err(unusable_key())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key_of(certificate).ok_or_else(unusable_key)?;
        rustls::crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &ALGORITHMS)
            .map_err(|_| unusable_key())
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        ALGORITHMS.supported_schemes()
    }
}

fn verify_with_roots(
    leaf: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
    roots: &[CertificateDer<'_>],
    now: UnixTime,
) -> Result<(), Error> {
    if roots.contains(leaf) {
        verify_pinned(leaf, now)
    } else {
        verify_chain(leaf, intermediates, roots, now)
    }
}

/// A certificate that is itself trusted needs no issuer, and may be marked as a CA, as
/// `openssl req -x509` marks it. webpki checks the dates before it reports either of those errors.
fn verify_pinned(leaf: &CertificateDer<'_>, now: UnixTime) -> Result<(), Error> {
    if let Err(error) = verify_chain(leaf, &[], &[], now)
        && error != UNKNOWN_ISSUER
        && webpki_cause(&error) != Some(&webpki::Error::CaUsedAsEndEntity)
    {
        return Err(error);
    }
    check_pinned(leaf, now)
        .map_err(|defect| tls_error(Failure::BadCertificate(format!("it {defect}"))))
}

/// webpki shows us each chain that it finds, and goes on if we refuse one. So a renewed CA works
/// even if its expired certificate is also among the roots.
fn verify_chain(
    leaf: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
    roots: &[CertificateDer<'_>],
    now: UnixTime,
) -> Result<(), Error> {
    let mut store = RootCertStore::empty();
    // The store keeps only names and keys. These are the whole certificates, in the same order.
    let mut stored_roots = Vec::new();
    for root in roots {
        if store.add(root.clone()).is_ok() {
            stored_roots.push(root);
        }
    }
    let last_defect = Cell::new(None);
    let check_path = |path: &VerifiedPath<'_>| {
        let position = store.roots.iter().position(|anchor| std::ptr::eq(anchor, path.anchor()));
        let Some(root) = position.and_then(|position| stored_roots.get(position)) else {
            return Err(webpki::Error::UnknownIssuer);
        };
        let issuers = path.intermediate_certificates().map(|issuer| issuer.der());
        for (cas_below, issuer) in issuers.chain([CertificateDer::from(root.as_ref())]).enumerate()
        {
            if let Err(defect) = check_issuer(&issuer, cas_below, now) {
                last_defect.set(Some(defect));
                return Err(webpki::Error::UnknownIssuer);
            }
        }
        Ok(())
    };
    if let Ok(leaf) = EndEntityCert::try_from(leaf) {
        let path = leaf.verify_for_usage(
            ALGORITHMS.all,
            &store.roots,
            intermediates,
            now,
            KeyUsage::server_auth(),
            None,
            Some(&check_path),
        );
        if path.is_ok() {
            return Ok(());
        }
    }
    if let Some(defect) = last_defect.get() {
        let why = format!("the certificate of its CA {defect}");
        return Err(tls_error(Failure::BadCertificate(why)));
    }
    // rustls repeats the search, only so that we get its description of the cause.
    let parsed = ParsedCertificate::try_from(leaf)?;
    verify_server_cert_signed_by_trust_anchor(&parsed, &store, intermediates, now, ALGORITHMS.all)?;
    Err(UNKNOWN_ISSUER)
}

/// Reads the certificate as a trust anchor, which is the only way that webpki reads version 1.
pub fn public_key_of(certificate: &CertificateDer<'_>) -> Option<SubjectPublicKeyInfoDer<'static>> {
    let anchor = webpki::anchor_from_trusted_cert(certificate).ok()?;
    Some(webpki::spki_for_anchor(&anchor))
}

fn unusable_key() -> Error {
    tls_error(Failure::UnusableKey)
}

fn tls_error(failure: Failure) -> Error {
    Error::Other(rustls::OtherError(Arc::new(failure)))
}
