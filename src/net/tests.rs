//! What the verifier must refuse, in handshakes with a server in memory.

use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, SupportedProtocolVersion};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::crypto::{provider, signing_key};
use super::verifier::Verifier;
use super::{Certificate, ClientCertificate, Failure, TlsSettings};

/// Each file has a key, and a certificate for `a.test` that is good from 2020 to 2120. `ca` is on
/// P-521, and signed the others with SHA-512.
fn pem(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/tls/{name}.pem", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn certificate(name: &str) -> Certificate {
    Certificate::from_pem_slice(&pem(name)).unwrap()
}

async fn handshake(
    version: &'static SupportedProtocolVersion,
    [shown, key]: [&str; 2],
    tls: TlsSettings,
) -> Result<(), Failure> {
    let key = signing_key(PrivateKeyDer::from_pem_slice(&pem(key)).unwrap()).unwrap();
    let identity = SingleCertAndKey::from(CertifiedKey::new(vec![certificate(shown)], key));
    let server = ServerConfig::builder_with_provider(provider().into());
    let server = server.with_protocol_versions(&[version]).unwrap().with_no_client_auth();
    let server = TlsAcceptor::from(Arc::new(server.with_cert_resolver(Arc::new(identity))));
    let client = Arc::new(tls.into_config().unwrap());
    let (near, far) = tokio::io::duplex(1 << 16);
    let connect = TlsConnector::from(client).connect("a.test".try_into().unwrap(), near);
    let (connected, _) = tokio::join!(connect, server.accept(far));
    connected.map(drop).map_err(|error| Failure::of(&error))
}

#[tokio::test]
async fn a_server_must_hold_the_key_of_its_certificate_even_if_it_is_not_verified() {
    for (version, skips_verification) in
        [(&TLS12, false), (&TLS12, true), (&TLS13, false), (&TLS13, true)]
    {
        let tls = || TlsSettings {
            skips_verification,
            ..TlsSettings::trusting(Some(&pem("ca"))).unwrap()
        };
        for name in ["ca", "p256", "rsa"] {
            assert_eq!(handshake(version, [name, name], tls()).await, Ok(()), "{name}");
        }
        for impostor in [["p256", "other"], ["ca", "p256"], ["rsa", "p256"]] {
            assert_eq!(handshake(version, impostor, tls()).await, Err(Failure::UnusableKey));
        }
    }
}

#[test]
fn a_certificate_must_be_signed_named_and_current_even_if_it_is_itself_trusted() {
    let is_trusted = |root, shown: &Certificate, name: &str, year: u64| {
        let roots = vec![certificate(root)];
        let verifier = Verifier { roots, replaces_system_roots: true, skips_verification: false };
        let now = UnixTime::since_unix_epoch(Duration::from_hours((year - 1970) * 365 * 24));
        verifier.verify_server_cert(shown, &[], &name.try_into().unwrap(), &[], now).is_ok()
    };
    for (root, shown) in [("ca", "p256"), ("p256", "p256"), ("ca", "ca")] {
        let shown = certificate(shown);
        assert!(is_trusted(root, &shown, "a.test", 2030));
        for (name, year) in [("b.test", 2030), ("a.test", 2010), ("a.test", 2130)] {
            assert!(!is_trusted(root, &shown, name, year), "{root} {name} {year}");
        }
        let mut forged = shown.to_vec();
        *forged.last_mut().unwrap() ^= 1;
        assert!(!is_trusted(root, &forged.into(), "a.test", 2030));
        assert!(!is_trusted("other", &shown, "a.test", 2030));
    }
}

#[test]
fn a_client_certificate_needs_its_own_key() {
    assert!(ClientCertificate::from_pem(&pem("ca"), &pem("ca")).is_ok());
    assert!(ClientCertificate::from_pem(&pem("p256"), &pem("other")).is_err());
}
