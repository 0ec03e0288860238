//! Carries the settings of a pull from this machine into the pod. CA certificates, mirrors, public
//! keys and the signature policy go into a ConfigMap, and the rest become flags and variables.

use std::collections::BTreeMap;
use std::path::Path;

use k8s_openapi::api::core::v1::{
    ConfigMap, Container, EnvVar, EnvVarSource, Secret, SecretKeySelector,
};
use serde_json::json;

use super::plan::Plan;
use super::pod::escape_expansion;
use super::proxies::{JobProxies, JobProxy};
use crate::error::{ErrorKind, Result};
use crate::machine::{self, read_text};
use crate::oci::mirrors::{MirrorSet, conf};
use crate::oci::registry::trust::Trust;
use crate::oci::registry::{PullOptions, PullSettings};
use crate::oci::signature::key::PublicKey;
use crate::oci::signature::{SignatureRepository, SignatureRules};
use crate::toolbox::oci::pem;

/// Where the pod mounts [`PullConfig::configmap`].
pub const SETTINGS_MOUNT: &str = "/etc/bundle-unpacker";
const PROXY_SECRET_KEY: &str = "url";

/// The settings that all the Jobs of one launch share.
#[derive(Default)]
pub struct PullConfig {
    pub flags: Vec<String>,
    pub env: Vec<EnvVar>,
    /// The files that the flags name, if there are any.
    pub configmap: Option<ConfigMap>,
    /// One for each proxy whose URL has a password.
    pub secrets: Vec<Secret>,
}

impl PullConfig {
    /// Reads local files, and asks no server.
    pub fn gather(
        plan: &Plan,
        settings: &PullSettings,
        rules: &SignatureRules,
        mirror_sets: &[MirrorSet],
        proxies: JobProxies,
    ) -> Result<Self> {
        let pull = &settings.options;
        let mut config = Self::default();
        config.add_flag("plain-http", &pull.plain_http);
        config.add_flag("insecure-skip-tls-verify", &pull.insecure_skip_tls_verify);
        config.add_flag("mirror", &pull.mirrors);
        if pull.mirror_only {
            config.flags.push("--mirror-only".into());
        }
        if let Some(repository) = &settings.signature_repository {
            config.env.push(env(SignatureRepository::VARIABLE, repository.0.name()));
        }

        let SettingsFiles { flags, files } = SettingsFiles::gather(pull, rules, mirror_sets)?;
        config.flags.extend(flags);
        if !files.is_empty() {
            // The name depends on the content, so that other settings make another Job.
            let name = plan.child_name("settings", &serde_json::to_string(&files)?);
            config.configmap = Some(ConfigMap {
                metadata: plan.child_metadata(&name),
                data: Some(files),
                ..ConfigMap::default()
            });
        }

        config.add_proxies(plan, proxies);
        Ok(config)
    }

    fn add_flag(&mut self, flag: &str, values: &[String]) {
        for value in values {
            self.flags.push(format!("--{flag}={value}"));
        }
    }

    fn add_proxies(&mut self, plan: &Plan, JobProxies { proxies, no_proxy }: JobProxies) {
        if proxies.is_empty() {
            return;
        }
        for JobProxy { variable, url, has_login } in proxies {
            if has_login {
                let name = plan.child_name("proxy", variable);
                self.secrets.push(plan.secret(&name, "Opaque", PROXY_SECRET_KEY, url.into_bytes()));
                self.env.push(env_from_secret(variable, name, PROXY_SECRET_KEY));
            } else {
                self.env.push(env(variable, escape_expansion(&url)));
            }
        }

        self.env.push(env("NO_PROXY", escape_expansion(&no_proxy)));
    }
}

/// A pod reaches the API server at an address that the user's own `NO_PROXY` cannot know. The proxy
/// may come from our flags or from `--config`.
pub fn exempt_api_server_from_proxy(container: &mut Container) {
    let Some(variables) = &mut container.env else { return };
    let is_no_proxy = |variable: &EnvVar| variable.name.eq_ignore_ascii_case("NO_PROXY");
    let has_proxy = variables.iter().any(|variable| {
        matches!(&*variable.name.to_uppercase(), "HTTPS_PROXY" | "HTTP_PROXY" | "ALL_PROXY")
    });
    // A variable of ours would hide one that comes from `envFrom`.
    if has_proxy && !variables.iter().any(is_no_proxy) && container.env_from.is_none() {
        variables.push(env("NO_PROXY", String::new()));
    }
    for variable in variables {
        if is_no_proxy(variable) && variable.value_from.is_none() {
            let hosts = variable.value.get_or_insert_default();
            if !hosts.is_empty() {
                hosts.push(',');
            }
            hosts.push_str("$(KUBERNETES_SERVICE_HOST)");
        }
    }
}

fn env(name: &str, value: String) -> EnvVar {
    EnvVar { name: name.into(), value: Some(value), value_from: None }
}

fn env_from_secret(name: &str, secret: String, key: &str) -> EnvVar {
    let selector = SecretKeySelector { name: secret, key: key.into(), optional: None };
    let source = EnvVarSource { secret_key_ref: Some(selector), ..EnvVarSource::default() };
    EnvVar { name: name.into(), value: None, value_from: Some(source) }
}

/// The files of the ConfigMap, and the flags that point `unpack` at them.
#[derive(Default)]
struct SettingsFiles {
    flags: Vec<String>,
    files: BTreeMap<String, String>,
}

impl SettingsFiles {
    fn gather(
        pull: &PullOptions,
        rules: &SignatureRules,
        mirror_sets: &[MirrorSet],
    ) -> Result<Self> {
        let mut settings = Self::default();
        if !pull.ca_files.is_empty() {
            // The files are not copied as they are, since one may hold a private key as well.
            let certificates = Trust::load(&pull.ca_files)?.roots;
            let text = certificates.iter().map(|der| pem("CERTIFICATE", der)).collect();
            settings.add("ca-file", "ca.crt", text);
        }
        if !rules.keys.is_empty() {
            settings.add("verify-key", "keys.pub", rules.keys.iter().map(PublicKey::pem).collect());
        }
        if let Some(policy) = &rules.policy {
            settings.add("signature-policy", "policy.json", policy.to_portable_json());
        }
        if !mirror_sets.is_empty() {
            let list = json!({"items": mirror_sets});
            settings.add("mirror-sets", "mirror-sets.json", list.to_string());
        }
        if let Some(path) = &pull.registries_conf {
            settings.add_registries_conf(path)?;
        }
        Ok(settings)
    }

    fn add(&mut self, flag: &str, file_name: &str, text: String) {
        self.flags.push(format!("--{flag}={SETTINGS_MOUNT}/{file_name}"));
        self.files.insert(file_name.into(), text);
    }

    fn add_registries_conf(&mut self, path: &Path) -> Result<()> {
        match conf::files(path).as_slice() {
            [] => {}
            [only] => self.add("registries-conf", "registries.conf", read_registries_conf(only)?),
            several => {
                // The pod reads the folder's `.conf` files in the order of their names.
                self.flags.push(format!("--registries-conf={SETTINGS_MOUNT}"));
                for (index, file) in several.iter().enumerate() {
                    self.files.insert(format!("{index:04}.conf"), read_registries_conf(file)?);
                }
            }
        }
        Ok(())
    }
}

fn read_registries_conf(path: &Path) -> Result<String> {
    read_text(path).map_err(|error| {
        let path = machine::shown(path);
        ErrorKind::Usage.because(format!("cannot read --registries-conf {path}: {error}"))
    })
}
