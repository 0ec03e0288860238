//! Checks a server's certificate. It accepts and refuses what Go does, where rustls alone would not.

use std::cell::Cell;
use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::{CertificateDer as Der, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct as Signed, Error, RootCertStore};
use webpki::{EndEntityCert, KeyUsage, RawPublicKeyEntity, VerifiedPath};

use super::crypto::ALGORITHMS;
use super::failure::{Failure, webpki_cause};
use super::issuer::{check_issuer, check_pinned};

type Valid = Result<HandshakeSignatureValid, Error>;

const UNKNOWN_ISSUER: Error = Error::InvalidCertificate(CertificateError::UnknownIssuer);

/// Reading them takes milliseconds, so it waits for the first certificate that needs them.
static SYSTEM_ROOTS: LazyLock<Vec<Der<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

#[derive(Debug)]
pub struct Verifier {
    pub roots: Vec<Der<'static>>,
    pub replaces_system_roots: bool,
    pub skips_verification: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &Der<'_>,
        intermediates: &[Der<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.skips_verification {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(leaf)?;
        let trusted_by = |roots: &[Der<'_>]| {
            if roots.contains(leaf) {
                verify_pinned(leaf, now)
            } else {
                verify_chain(leaf, intermediates, roots, now)
            }
        };
        trusted_by(&self.roots).or_else(|error| match error {
            _ if self.replaces_system_roots => Err(error),
            _ if error == UNKNOWN_ISSUER => trusted_by(&SYSTEM_ROOTS),
            _ => trusted_by(&SYSTEM_ROOTS).map_err(|_| error),
        })?;
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    /// In TLS 1.2, a scheme leaves the curve open.
    fn verify_tls12_signature(&self, message: &[u8], by: &Der<'_>, signed: &Signed) -> Valid {
        let key = public_key_of(by).ok_or_else(unusable_key)?;
        let key = RawPublicKeyEntity::try_from(&key).map_err(|_| unusable_key())?;
        let of_scheme = ALGORITHMS.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| *algorithms);
        algorithms
            .find(|it| key.verify_signature(**it, message, signed.signature()).is_ok())
            .map(|_| HandshakeSignatureValid::assertion())
            .ok_or_else(unusable_key)
    }

    fn verify_tls13_signature(&self, message: &[u8], by: &Der<'_>, signed: &Signed) -> Valid {
        let key = public_key_of(by).ok_or_else(unusable_key)?;
        rustls::crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &ALGORITHMS)
            .map_err(|_| unusable_key())
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        ALGORITHMS.supported_schemes()
    }
}

/// A certificate that is itself trusted needs no issuer, and may be marked as a CA, as
/// `openssl req -x509` does. webpki has checked its dates before it objects to either.
fn verify_pinned(leaf: &Der<'_>, now: UnixTime) -> Result<(), Error> {
    if let Err(error) = verify_chain(leaf, &[], &[], now)
        && error != UNKNOWN_ISSUER
        && webpki_cause(&error) != Some(&webpki::Error::CaUsedAsEndEntity)
    {
        return Err(error);
    }
    check_pinned(leaf, now).map_err(|why| other(Failure::BadCertificate(format!("it {why}"))))
}

/// webpki offers each chain that it finds, so a renewed CA counts even beside its expired self.
fn verify_chain(
    leaf: &Der<'_>,
    intermediates: &[Der<'_>],
    roots: &[Der<'_>],
    now: UnixTime,
) -> Result<(), Error> {
    let (mut store, mut certificates) = (RootCertStore::empty(), Vec::new());
    for root in roots {
        if store.add(root.clone()).is_ok() {
            certificates.push(root);
        }
    }
    let objection = Cell::new(None);
    let check_path = |path: &VerifiedPath<'_>| {
        let position = store.roots.iter().position(|anchor| std::ptr::eq(anchor, path.anchor()));
        let root = position.and_then(|position| certificates.get(position));
        let root = root.ok_or(webpki::Error::UnknownIssuer)?;
        let issuers = path.intermediate_certificates().map(|issuer| issuer.der());
        for (cas_below, issuer) in issuers.chain([Der::from(root.as_ref())]).enumerate() {
            if let Err(why) = check_issuer(&issuer, cas_below, now) {
                objection.set(Some(why));
                return Err(webpki::Error::UnknownIssuer);
            }
        }
        Ok(())
    };
    let (algorithms, usage) = (ALGORITHMS.all, KeyUsage::server_auth());
    let is_trusted = EndEntityCert::try_from(leaf).is_ok_and(|leaf| {
        let (anchors, check) = (&store.roots, Some(&check_path as _));
        leaf.verify_for_usage(algorithms, anchors, intermediates, now, usage, None, check).is_ok()
    });
    if is_trusted {
        return Ok(());
    }
    if let Some(why) = objection.get() {
        return Err(other(Failure::BadCertificate(format!("the certificate of its CA {why}"))));
    }
    // rustls makes the same search, and has words for the cause.
    let parsed = ParsedCertificate::try_from(leaf)?;
    verify_server_cert_signed_by_trust_anchor(&parsed, &store, intermediates, now, algorithms)?;
    Err(UNKNOWN_ISSUER)
}

/// webpki reads a certificate of version 1 only as a trust anchor.
pub fn public_key_of(certificate: &Der<'_>) -> Option<SubjectPublicKeyInfoDer<'static>> {
    Some(webpki::spki_for_anchor(&webpki::anchor_from_trusted_cert(certificate).ok()?))
}

fn unusable_key() -> Error {
    other(Failure::UnusableKey)
}

fn other(failure: Failure) -> Error {
    Error::Other(rustls::OtherError(Arc::new(failure)))
}
