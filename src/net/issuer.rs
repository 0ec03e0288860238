//! Applies Go's rules to the certificates of a chain, where webpki has none.
//!
//! To webpki, a root is only a name and a key, so it would take any trusted certificate for a CA.
//! webpki also ignores each certificate's key usage.

use rustls::pki_types::UnixTime;
use x509_cert::certificate::{CertificateInner, Raw, TbsCertificateInner, Version};
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::rfc5280 as oid;
use x509_cert::der::{Any, Decode};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::{ExtendedKeyUsage, KeyUsage};

/// What is wrong with a certificate, as the end of a sentence about it.
pub type Defect = &'static str;

const UNREADABLE: Defect = "cannot be read";
/// The extensions that may be marked as critical.
const KNOWN_EXTENSIONS: [ObjectIdentifier; 10] = [
    oid::ID_CE_BASIC_CONSTRAINTS,
    oid::ID_CE_CERTIFICATE_POLICIES,
    oid::ID_CE_CRL_DISTRIBUTION_POINTS,
    oid::ID_CE_EXT_KEY_USAGE,
    oid::ID_CE_INHIBIT_ANY_POLICY,
    oid::ID_CE_KEY_USAGE,
    oid::ID_CE_NAME_CONSTRAINTS,
    oid::ID_CE_POLICY_CONSTRAINTS,
    oid::ID_CE_POLICY_MAPPINGS,
    oid::ID_CE_SUBJECT_ALT_NAME,
];

/// Checks that a CA may be in a server's chain, with `cas_below` other CAs under it.
pub fn check_issuer(der: &[u8], cas_below: usize, now: UnixTime) -> Result<(), Defect> {
    let certificate = parse(der)?;
    let fields = certificate.tbs_certificate();
    match basic_constraints(fields)? {
        Some(BasicConstraints { ca: true, path_length }) => {
            if path_length.is_some_and(|limit| cas_below as u64 > limit) {
                return Err("allows fewer CAs below it than the chain has");
            }
        }
        // Before version 3, a certificate had no way to say that it is a CA.
        None if fields.version() != Version::V3 => {}
        _ => return Err("is not marked as a CA"),
    }
    if let Some((_, usage)) = fields.get_extension::<KeyUsage>().map_err(|_| UNREADABLE)?
        && !usage.0.is_empty()
        && !usage.key_cert_sign()
    {
        return Err("has a key usage that does not allow signing certificates");
    }
    check_use(fields, now)
}

/// Checks a server's certificate that the user trusts directly.
pub fn check_pinned(der: &[u8], now: UnixTime) -> Result<(), Defect> {
    check_use(parse(der)?.tbs_certificate(), now)
}

/// Checks the dates, the extended key usage and the critical extensions.
fn check_use(fields: &TbsCertificateInner<Raw>, now: UnixTime) -> Result<(), Defect> {
    if now.as_secs() < fields.validity().not_before.to_unix_duration().as_secs() {
        return Err("is not valid yet");
    }
    if now.as_secs() > fields.validity().not_after.to_unix_duration().as_secs() {
        return Err("has expired");
    }
    if let Some((_, ExtendedKeyUsage(purposes))) = fields.get_extension().map_err(|_| UNREADABLE)?
        && !purposes.contains(&oid::ID_KP_SERVER_AUTH)
        && !purposes.contains(&oid::ANY_EXTENDED_KEY_USAGE)
    {
        return Err("has an extended key usage that does not include TLS servers");
    }
    for extension in extensions(fields) {
        if extension.critical && !KNOWN_EXTENSIONS.contains(&extension.extn_id) {
            return Err("has a critical extension that is unknown");
        }
    }
    Ok(())
}

/// x509-cert's own type holds no path length over 255, and some CAs write a huge one for "any".
struct BasicConstraints {
    ca: bool,
    path_length: Option<u64>,
}

fn basic_constraints(
    fields: &TbsCertificateInner<Raw>,
) -> Result<Option<BasicConstraints>, Defect> {
    let is_wanted = |extension: &&Extension| extension.extn_id == oid::ID_CE_BASIC_CONSTRAINTS;
    let Some(extension) = extensions(fields).iter().find(is_wanted) else {
        return Ok(None);
    };
    let members = Vec::<Any>::from_der(extension.extn_value.as_bytes()).map_err(|_| UNREADABLE)?;
    let ca = members.first().is_some_and(|member| member.decode_as() == Ok(true));
    let path_length = members.get(1).map(Any::decode_as).transpose().map_err(|_| UNREADABLE)?;
    Ok(Some(BasicConstraints { ca, path_length }))
}

fn extensions(fields: &TbsCertificateInner<Raw>) -> &[Extension] {
    fields.extensions().map_or(&[], Vec::as_slice)
}

/// `Raw` allows the long serial numbers that some private CAs have, as Go does.
fn parse(der: &[u8]) -> Result<CertificateInner<Raw>, Defect> {
    CertificateInner::from_der(der).map_err(|_| UNREADABLE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs the system's CA certificates"]
    fn every_public_root_may_issue_on_its_first_day() {
        let roots = rustls_native_certs::load_native_certs().certs;
        assert!(roots.len() > 100, "{} roots", roots.len());
        for root in roots {
            let certificate = parse(&root).unwrap();
            let fields = certificate.tbs_certificate();
            let first_day =
                UnixTime::since_unix_epoch(fields.validity().not_before.to_unix_duration());
            let result = check_issuer(&root, 0, first_day);
            // A machine may also trust a server's own certificate.
            let is_sound = matches!(result, Ok(()) | Err("is not marked as a CA"));
            assert!(is_sound, "{}: {result:?}", fields.subject());
        }
    }
}
