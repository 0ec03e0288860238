//! Whose certificates we accept, and which we show.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rustls::Error::InvalidCertificate;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer as Der, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct as Signed, RootCertStore};

use crate::error::{Error, ErrorKind, Result};

pub type Certificate = Der<'static>;
type Valid = Result<HandshakeSignatureValid, rustls::Error>;

const SYSTEM_CERTS_D: [&str; 2] = ["/etc/containers/certs.d", "/etc/docker/certs.d"];
const HOME_CERTS_D: [&str; 3] =
    [".config/containers/certs.d", ".config/docker/certs.d", ".docker/certs.d"];

/// Reading them takes milliseconds, so it waits for the first certificate that needs them.
static SYSTEM_ROOTS: LazyLock<Vec<Certificate>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

/// What `--ca-file` gave, and where each host's own folder may lie.
pub struct Trust {
    roots: Vec<Certificate>,
    certs_d: Vec<PathBuf>,
}

/// What holds for one host.
#[derive(Default)]
pub struct HostTrust {
    /// Beside the system's.
    roots: Vec<Certificate>,
    identity: Option<(Vec<Certificate>, PrivateKeyDer<'static>)>,
}

impl Trust {
    pub fn load(ca_files: &[PathBuf]) -> Result<Self> {
        let (mut roots, mut certs_d) = (Vec::new(), Vec::new());
        for path in ca_files {
            if !path.is_dir() {
                roots.extend(certificates(path)?);
                continue;
            }
            // A mounted Secret or ConfigMap names its files freely, and may hold keys too.
            let entries = entries(path);
            let found: Vec<_> = entries.iter().flat_map(|it| certificates(it)).flatten().collect();
            if found.is_empty() && !entries.iter().any(|entry| entry.is_dir()) {
                return Err(unusable(path, "it holds no PEM certificate"));
            }
            roots.extend(found);
            certs_d.push(path.clone());
        }
        certs_d.extend(std::env::home_dir().iter().flat_map(|it| HOME_CERTS_D.map(|d| it.join(d))));
        certs_d.extend(SYSTEM_CERTS_D.map(PathBuf::from));
        Ok(Self { roots, certs_d })
    }

    /// In a host's folder, `*.crt` are CAs, and `NAME.cert` with `NAME.key` is our identity.
    pub fn of(&self, host: &str) -> Result<HostTrust> {
        let mut trust = HostTrust { roots: self.roots.clone(), identity: None };
        for path in self.certs_d.iter().flat_map(|folder| entries(&folder.join(host))) {
            match path.extension().and_then(|extension| extension.to_str()) {
                Some("crt") => trust.roots.extend(certificates(&path)?),
                Some("cert") if trust.identity.is_none() => {
                    let key_file = path.with_extension("key");
                    let key = PrivateKeyDer::from_pem_file(&key_file)
                        .map_err(|_| unusable(&key_file, "it is not a readable PEM private key"))?;
                    trust.identity = Some((certificates(&path)?, key));
                }
                _ => {}
            }
        }
        Ok(trust)
    }
}

/// The certificates in the files and folders of `--ca-file`.
pub fn ca_certificates(ca_files: &[PathBuf]) -> Result<Vec<Certificate>> {
    Trust::load(ca_files).map(|trust| trust.roots)
}

impl HostTrust {
    pub fn into_config(self, verifies: bool) -> Result<ClientConfig> {
        let no_tls = |error| ErrorKind::Unforeseen.because(format!("cannot set up TLS: {error}"));
        // Named here, so that a program which embeds us need not install a default.
        #[allow(deprecated, reason = "the other provider, aws-lc, adds megabytes to the image")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = Verifier { roots: self.roots, verifies, provider: provider.clone() };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(no_tls)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        match self.identity {
            None => Ok(builder.with_no_client_auth()),
            Some((chain, key)) => builder.with_client_auth_cert(chain, key).map_err(|error| {
                ErrorKind::Usage
                    .because(format!("cannot use the client certificate in certs.d: {error}"))
                    .help("NAME.cert and NAME.key must be a certificate and its own key")
            }),
        }
    }
}

#[derive(Debug)]
struct Verifier {
    roots: Vec<Certificate>,
    verifies: bool,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &Der<'_>,
        intermediates: &[Der<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.verifies {
            return Ok(ServerCertVerified::assertion());
        }
        let verify_with = |roots: &[Certificate]| {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            let webpki =
                WebPkiServerVerifier::builder_with_provider(store.into(), self.provider.clone());
            let webpki = webpki.build().map_err(|_| CertificateError::UnknownIssuer)?;
            match webpki.verify_server_cert(leaf, intermediates, name, ocsp, now) {
                // `openssl req -x509` marks a server's self-signed certificate as a CA. Docker takes
                // one that is itself trusted. webpki has checked the dates before it objects.
                Err(error) if is_ca_as_server(&error) && roots.contains(leaf) => {
                    rustls::client::verify_server_name(&ParsedCertificate::try_from(leaf)?, name)
                        .map(|()| ServerCertVerified::assertion())
                }
                result => result,
            }
        };
        verify_with(&self.roots).or_else(|error| match error {
            InvalidCertificate(CertificateError::UnknownIssuer) => verify_with(&SYSTEM_ROOTS),
            error => verify_with(&SYSTEM_ROOTS).map_err(|_| error),
        })
    }

    fn verify_tls12_signature(&self, message: &[u8], by: &Der<'_>, signature: &Signed) -> Valid {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls12_signature(message, by, signature, algorithms)
    }

    fn verify_tls13_signature(&self, message: &[u8], by: &Der<'_>, signature: &Signed) -> Valid {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls13_signature(message, by, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

/// rustls passes this error of webpki's on without a type of its own.
pub fn is_ca_as_server(error: &rustls::Error) -> bool {
    matches!(error, InvalidCertificate(CertificateError::Other(other))
        if other.to_string().contains("CaUsedAsEndEntity"))
}

fn certificates(path: &Path) -> Result<Vec<Certificate>> {
    let pem = std::fs::read(path).map_err(|error| unusable(path, &error.to_string()))?;
    match Certificate::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(unusable(path, "it holds no PEM certificate")),
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn unusable(path: &Path, why: &str) -> Error {
    ErrorKind::Usage
        .because(format!("cannot use {}: {why}", path.display()))
        .help("--ca-file and certs.d take PEM files, which start with -----BEGIN")
}
