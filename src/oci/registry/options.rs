//! The options that say how to reach registries.

use std::path::PathBuf;

use super::host::InsecureHosts;
use crate::error::{ErrorKind, Result};
use crate::machine::refuse_content;
use crate::names::NamespacedName;
use crate::oci::mirrors::conf::RegistriesConf;
use crate::oci::mirrors::{MirrorFlag, MirrorSet, Mirrors, conf, sets};
use crate::oci::reference::parse_host;
use crate::oci::signature::SignatureRepository;

/// How to reach registries. Each field is spelled as the command's flag of the same purpose is.
///
/// By default, a pull uses TLS, the system's CA certificates, the credentials that docker and
/// podman have stored, and the proxy variables.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PullOptions {
    /// The hosts to ask over plain HTTP, each as `HOST[:PORT]`.
    pub plain_http: Vec<String>,
    /// The hosts whose certificates are not verified, each as `HOST[:PORT]`.
    pub insecure_skip_tls_verify: Vec<String>,
    /// PEM files, or folders of them, with CA certificates to trust beside the system's.
    pub ca_files: Vec<PathBuf>,
    /// The files to take credentials from, in place of docker's and podman's.
    pub auth_files: Vec<PathBuf>,
    /// The image pull Secrets to take credentials from, each as `[NAMESPACE/]NAME`.
    pub pull_secrets: Vec<String>,
    /// The mirrors to try first, in order, each as `PREFIX=MIRROR`.
    pub mirrors: Vec<String>,
    /// Whether an image that no mirror serves is an error. Its own registry is then never asked.
    pub mirror_only: bool,
    /// A file in the format of containers-registries.conf(5), or a folder of them.
    pub registries_conf: Option<PathBuf>,
    /// Files, or folders of them, with OpenShift's ImageDigestMirrorSets and ImageTagMirrorSets.
    pub mirror_sets: Vec<PathBuf>,
    /// Whether to read those objects from the cluster too.
    pub cluster_mirror_sets: bool,
    /// The catalogs that answer a `package:` source, each as a directory, an image or an archive.
    /// The first has priority.
    pub catalogs: Vec<String>,
    /// PEM files with public keys. With any, each image needs a cosign signature by one of them.
    pub verify_keys: Vec<PathBuf>,
    /// A file in the format of containers-policy.json(5), which each source must satisfy.
    pub signature_policy: Option<PathBuf>,
    /// A repository to search for the signatures that are not beside their image. The commands take
    /// it from `COSIGN_REPOSITORY`.
    pub signature_repository: Option<String>,
}

/// The options, checked as far as they can be without reading a file.
pub struct PullSettings {
    pub options: PullOptions,
    pub(super) insecure_hosts: InsecureHosts,
    pub(super) mirrors: Vec<MirrorFlag>,
    pub secrets: Vec<NamespacedName>,
    /// `None` if no signature can be required.
    pub signature_repository: Option<SignatureRepository>,
}

impl PullSettings {
    pub fn new(options: PullOptions) -> Result<Self> {
        for (flag, paths) in [
            ("--auth-file", options.auth_files.as_slice()),
            ("--ca-file", &options.ca_files),
            ("--mirror-sets", &options.mirror_sets),
            ("--registries-conf", options.registries_conf.as_slice()),
        ] {
            for path in paths {
                refuse_content(flag, path)?;
            }
        }

        let hosts = |flag: &str, texts: &[String]| {
            let refuse = |why| ErrorKind::Usage.because(format!("cannot use {flag}: {why}"));
            parse_all(texts, |text| parse_host(text).map_err(refuse))
        };
        // The variable may be meant for cosign alone, so a pull that verifies nothing ignores it.
        let verifies = !options.verify_keys.is_empty() || options.signature_policy.is_some();
        let signature_repository = match options.signature_repository.as_deref() {
            Some(text) if verifies && !text.is_empty() => Some(SignatureRepository::parse(text)?),
            _ => None,
        };
        Ok(Self {
            signature_repository,
            insecure_hosts: InsecureHosts {
                plain_http: hosts("--plain-http", &options.plain_http)?,
                unverified: hosts("--insecure-skip-tls-verify", &options.insecure_skip_tls_verify)?,
            },
            mirrors: parse_all(&options.mirrors, MirrorFlag::parse)?,
            secrets: parse_all(&options.pull_secrets, str::parse)?,
            options,
        })
    }

    /// The mirrors of the flags, of `mirror_sets`, and of the `registries.conf`, which this reads.
    pub fn mirrors(&self, mirror_sets: &[MirrorSet]) -> Result<Mirrors> {
        let sets = sets::tables(mirror_sets)?;
        let conf = match &self.options.registries_conf {
            Some(path) => conf::read(path)?,
            None => RegistriesConf::default(),
        };
        Ok(Mirrors { flags: self.mirrors.clone(), sets, conf, only: self.options.mirror_only })
    }
}

/// Skips empty texts, since a Job's template may set a variable to nothing.
fn parse_all<T>(texts: &[String], parse: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
    texts.iter().filter(|text| !text.is_empty()).map(|text| parse(text)).collect()
}
