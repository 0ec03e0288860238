//! The certificates for each registry: those of `--ca-file`, and of its folder in `certs.d`.

use std::path::{Path, PathBuf};

use url::Url;

use super::host::host_of;
use crate::error::{Error, ErrorKind, Result};
use crate::machine::{entries_in, home_dir, path_variable, shown};
use crate::net::{self, Certificate, ClientCertificate, TlsSettings, endpoint_of};
use crate::oci::reference::canonical_host;

const SYSTEM_CERTS_D: [&str; 2] = ["/etc/containers/certs.d", "/etc/docker/certs.d"];
const HOME_CERTS_D: [&str; 3] =
    [".config/containers/certs.d", ".config/docker/certs.d", ".docker/certs.d"];

const PAIRS: &str =
    "in certs.d, NAME.cert and NAME.key are a client certificate, and NAME.crt is a CA";

/// What `--ca-file` gave, and where each host's own folder may lie.
pub struct Trust {
    roots: Vec<Certificate>,
    certs_d: Vec<PathBuf>,
}

impl Trust {
    pub fn load(ca_files: &[PathBuf]) -> Result<Self> {
        // These replace the system's roots, so content in one would show only as an unknown CA.
        for name in ["SSL_CERT_FILE", "SSL_CERT_DIR"] {
            path_variable(name)?;
        }
        let (mut roots, mut certs_d) = (Vec::new(), Vec::new());
        for path in ca_files {
            if !path.is_dir() {
                roots.extend(certificates(path)?);
                continue;
            }
            // A mounted Secret or ConfigMap names its files freely, and may hold keys too.
            let entries = entries_in(path);
            let found: Vec<_> = entries.iter().flat_map(|it| certificates(it)).flatten().collect();
            if found.is_empty() && !entries.iter().any(|entry| entry.is_dir()) {
                return Err(unusable(path, "it holds no PEM certificate"));
            }
            roots.extend(found);
            certs_d.push(path.clone());
        }
        certs_d.extend(home_dir().iter().flat_map(|it| HOME_CERTS_D.map(|d| it.join(d))));
        certs_d.extend(SYSTEM_CERTS_D.map(PathBuf::from));
        Ok(Self { roots, certs_d })
    }

    /// In a host's folder, `*.crt` are CAs, and `NAME.cert` with `NAME.key` is our identity.
    pub fn of(&self, server: &Url) -> Result<TlsSettings> {
        let mut tls = TlsSettings { roots: self.roots.clone(), ..TlsSettings::default() };
        // Port 443 may be in the folder's name or not.
        let mut names = vec![canonical_host(&host_of(server)), endpoint_of(server)];
        names.dedup();
        let folders = self.certs_d.iter().flat_map(|it| names.iter().map(|name| it.join(name)));
        for path in folders.flat_map(|folder| entries_in(&folder)) {
            match path.extension().and_then(|extension| extension.to_str()) {
                // A leftover must not stop a pull that the other certificates allow.
                Some("crt") => match certificates(&path) {
                    Ok(roots) => tls.roots.extend(roots),
                    Err(error) => tracing::warn!("{}; it is skipped", error.message),
                },
                Some("cert") if tls.client_certificate.is_none() => {
                    tls.client_certificate = Some(identity(&path)?)
                }
                Some("key") if !path.with_extension("cert").exists() => {
                    return Err(unusable(&path, "its client certificate is missing").help(PAIRS));
                }
                _ => {}
            }
        }
        Ok(tls)
    }
}

/// The certificates in the files and folders of `--ca-file`.
pub fn ca_certificates(ca_files: &[PathBuf]) -> Result<Vec<Certificate>> {
    Trust::load(ca_files).map(|trust| trust.roots)
}

fn identity(path: &Path) -> Result<ClientCertificate> {
    let load = || {
        let (certificate, key) = (read(path)?, read(&path.with_extension("key"))?);
        ClientCertificate::from_pem(&certificate, &key).map_err(|why| unusable(path, why))
    };
    load().map_err(|error| error.help(PAIRS))
}

fn certificates(path: &Path) -> Result<Vec<Certificate>> {
    net::certificates(&read(path)?).ok_or_else(|| unusable(path, "it holds no PEM certificate"))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| unusable(path, &error.to_string()))
}

fn unusable(path: &Path, why: &str) -> Error {
    ErrorKind::Usage
        .because(format!("cannot use {}: {why}", shown(path)))
        .help("--ca-file and certs.d take PEM files, which start with -----BEGIN")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_may_name_port_443_or_leave_it_out() {
        for (folder, server, applies) in [
            ("a.example:443", "https://a.example:443", true),
            ("a.example:443", "https://a.example", true),
            ("a.example", "https://a.example:443", true),
            ("a.example", "https://a.example:5000", false),
            ("docker.io", "https://registry-1.docker.io", true),
        ] {
            let certs_d = tempfile::tempdir().unwrap();
            let own = certs_d.path().join(folder);
            std::fs::create_dir(&own).unwrap();
            std::fs::copy("tests/cli/pull/root.pem", own.join("ca.crt")).unwrap();
            let trust = Trust { roots: Vec::new(), certs_d: vec![certs_d.path().into()] };
            let roots = trust.of(&server.parse().unwrap()).unwrap().roots;
            assert_eq!(roots.len(), usize::from(applies), "{folder} {server}");
        }
    }
}
