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

const CERTS_D_HELP: &str =
    "in certs.d, NAME.cert and NAME.key are a client certificate, and NAME.crt is a CA";

pub struct Trust {
    /// The certificates of `--ca-file`, which are trusted for every host.
    pub roots: Vec<Certificate>,
    /// The folders that may have a subfolder for each host.
    certs_d: Vec<PathBuf>,
}

impl Trust {
    pub fn load(ca_files: &[PathBuf]) -> Result<Self> {
        // These variables replace the system's roots. If one held a certificate instead of a path,
        // the only symptom would be an unknown CA, so we check them here.
        for name in ["SSL_CERT_FILE", "SSL_CERT_DIR"] {
            path_variable(name)?;
        }

        let mut trust = Self { roots: Vec::new(), certs_d: Vec::new() };
        for path in ca_files {
            if path.is_dir() {
                trust.roots.extend(certificates_in_folder(path)?);
                trust.certs_d.push(path.clone());
            } else {
                trust.roots.extend(certificates(path)?);
            }
        }
        if let Some(home) = home_dir() {
            trust.certs_d.extend(HOME_CERTS_D.map(|folder| home.join(folder)));
        }
        trust.certs_d.extend(SYSTEM_CERTS_D.map(PathBuf::from));
        Ok(trust)
    }

    /// The files in the server's own folders.
    fn files_for(&self, server: &Url) -> Vec<PathBuf> {
        // A folder's name may have the port 443 or leave it out.
        let mut names = vec![canonical_host(&host_of(server)), endpoint_of(server)];
        names.dedup();

        let mut files = Vec::new();
        for folder in &self.certs_d {
            for name in &names {
                files.extend(entries_in(&folder.join(name)));
            }
        }
        files
    }

    /// In a host's folder, `*.crt` are CAs, and `NAME.cert` with `NAME.key` is a client
    /// certificate.
    pub fn settings_for(&self, server: &Url) -> Result<TlsSettings> {
        let mut tls = TlsSettings { roots: self.roots.clone(), ..TlsSettings::default() };
        for path in self.files_for(server) {
            match path.extension().and_then(|extension| extension.to_str()) {
                // A broken file must not stop a pull that the other certificates allow.
                Some("crt") => match certificates(&path) {
                    Ok(roots) => tls.roots.extend(roots),
                    Err(error) => tracing::warn!("{}; it is skipped", error.message),
                },
                Some("cert") if tls.client_certificate.is_none() => {
                    let certificate =
                        client_certificate(&path).map_err(|error| error.help(CERTS_D_HELP))?;
                    tls.client_certificate = Some(certificate);
                }
                Some("key") if !path.with_extension("cert").exists() => {
                    return Err(
                        unusable(&path, "its client certificate is missing").help(CERTS_D_HELP)
                    );
                }
                _ => {}
            }
        }
        Ok(tls)
    }
}

/// A mounted Secret or ConfigMap names its files freely, and may hold keys too. So we take the
/// certificates from whichever files have any.
fn certificates_in_folder(folder: &Path) -> Result<Vec<Certificate>> {
    let entries = entries_in(folder);
    let mut found = Vec::new();
    for path in &entries {
        found.extend(certificates(path).unwrap_or_default());
    }
    if found.is_empty() && !entries.iter().any(|entry| entry.is_dir()) {
        return Err(unusable(folder, "it holds no PEM certificate"));
    }
    Ok(found)
}

fn client_certificate(path: &Path) -> Result<ClientCertificate> {
    let certificate = read(path)?;
    let key = read(&path.with_extension("key"))?;
    ClientCertificate::from_pem(&certificate, &key).map_err(|why| unusable(path, why))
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
            let roots = trust.settings_for(&server.parse().unwrap()).unwrap().roots;
            assert_eq!(roots.len(), usize::from(applies), "{folder} {server}");
        }
    }
}
