//! The flags that say where bundles come from.

use std::path::PathBuf;

use crate::oci::registry::PullOptions;
use crate::oci::signature::SignatureRepository;

pub const VERIFY_KEY: &str = "BUNDLE_UNPACKER_VERIFY_KEY";
pub const SIGNATURE_POLICY: &str = "BUNDLE_UNPACKER_SIGNATURE_POLICY";

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Catalogs and registries")]
pub struct PullArgs {
    /// Look packages up in this directory, image or archive (repeatable; the first has priority)
    #[arg(long, value_name = "CATALOG", env = "BUNDLE_UNPACKER_CATALOG", value_delimiter = ',')]
    catalog: Vec<String>,

    /// Require a cosign signature by this public key on every image (repeatable; any one will do)
    #[arg(long, value_name = "FILE", env = VERIFY_KEY, value_delimiter = ',')]
    #[arg(hide_env_values = true)]
    verify_key: Vec<PathBuf>,

    /// Accept only what this containers-policy.json accepts
    #[arg(long, value_name = "FILE", env = SIGNATURE_POLICY)]
    signature_policy: Option<PathBuf>,

    /// Allow plain HTTP for this host alone (repeatable)
    #[arg(long, value_name = "HOST", env = "BUNDLE_UNPACKER_PLAIN_HTTP", value_delimiter = ',')]
    plain_http: Vec<String>,

    /// Accept any certificate from this host alone (repeatable)
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    #[arg(env = "BUNDLE_UNPACKER_INSECURE_SKIP_TLS_VERIFY")]
    insecure_skip_tls_verify: Vec<String>,

    /// Also trust the certificates in this PEM file or folder (repeatable)
    #[arg(long, value_name = "PATH", env = "BUNDLE_UNPACKER_CA_FILE", value_delimiter = ',')]
    ca_file: Vec<PathBuf>,

    /// Take credentials from this file, in place of docker's and podman's (repeatable)
    #[arg(long, value_name = "FILE", env = "BUNDLE_UNPACKER_AUTH_FILE", value_delimiter = ',')]
    auth_file: Vec<PathBuf>,

    /// Take credentials from this image pull Secret (repeatable)
    #[arg(long, value_name = "[NAMESPACE/]NAME", value_delimiter = ',')]
    #[arg(env = "BUNDLE_UNPACKER_PULL_SECRET")]
    pub pull_secret: Vec<String>,

    /// Try MIRROR first for images under PREFIX (repeatable, in order)
    #[arg(long, value_name = "PREFIX=MIRROR", value_delimiter = ',')]
    #[arg(env = "BUNDLE_UNPACKER_MIRROR")]
    mirror: Vec<String>,

    /// Pull from mirrors alone, and never ask an image's own registry
    #[arg(long, env = "BUNDLE_UNPACKER_MIRROR_ONLY")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    mirror_only: bool,

    /// Take mirrors and blocked registries from this registries.conf and FILE.d, or from a folder
    #[arg(long, value_name = "FILE", env = "BUNDLE_UNPACKER_REGISTRIES_CONF")]
    registries_conf: Option<PathBuf>,

    /// Take mirrors from OpenShift's mirror sets in this file or folder (repeatable)
    #[arg(long, value_name = "PATH", env = "BUNDLE_UNPACKER_MIRROR_SETS", value_delimiter = ',')]
    mirror_sets: Vec<PathBuf>,

    /// Take mirrors from the cluster's ImageDigestMirrorSets and ImageTagMirrorSets
    #[arg(long, env = "BUNDLE_UNPACKER_CLUSTER_MIRROR_SETS")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    cluster_mirror_sets: bool,
}

impl PullArgs {
    pub fn options(&self) -> PullOptions {
        PullOptions {
            plain_http: self.plain_http.clone(),
            insecure_skip_tls_verify: self.insecure_skip_tls_verify.clone(),
            ca_files: self.ca_file.clone(),
            auth_files: self.auth_file.clone(),
            pull_secrets: self.pull_secret.clone(),
            mirrors: self.mirror.clone(),
            mirror_only: self.mirror_only,
            registries_conf: self.registries_conf.clone(),
            mirror_sets: self.mirror_sets.clone(),
            cluster_mirror_sets: self.cluster_mirror_sets,
            catalogs: self.catalog.clone(),
            verify_keys: self.verify_key.clone(),
            signature_policy: self.signature_policy.clone(),
            signature_repository: std::env::var(SignatureRepository::VARIABLE).ok(),
        }
    }
}
