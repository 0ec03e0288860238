//! Carries what a pull needs from this machine into the pod: credentials in Secrets, CA
//! certificates, mirrors, public keys and the policy in a ConfigMap, and the rest as flags and variables.

use std::net::IpAddr;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::options::PullMethod;
use super::plan::Plan;
use crate::cluster::{Cluster, DOCKER_CONFIG, PullSecret};
use crate::error::{ErrorKind, Result};
use crate::k8s::{Kind, Manifest, literal};
use crate::machine::read_text;
use crate::names::{self, NamespacedName};
use crate::net::{Proxies, Proxy, pem};
use crate::oci::credentials::without_helpers;
use crate::oci::mirrors::conf;
use crate::oci::registry::{PullOptions, ca_certificates};
use crate::oci::signature::{Key, Rules};

const SETTINGS_MOUNT: &str = "/etc/bundle-unpacker";

/// What all the Jobs of one launch share.
#[derive(Default)]
pub struct PullConfig {
    pub flags: Vec<String>,
    pub environment: Vec<Value>,
    /// Names in the plan's namespace.
    pub pull_secrets: Vec<String>,
    /// The volume and the mount of `configmap`.
    pub settings: Option<(Value, Value)>,
    pub configmap: Option<Manifest>,
    /// The Secrets that we make for the plan, by name.
    pub secrets: Vec<(String, SecretContent)>,
}

pub enum SecretContent {
    CopyOf(NamespacedName),
    AuthFile(Vec<u8>),
    Proxy(String),
}

impl PullConfig {
    /// Reads local files, and asks no server.
    pub fn gather(
        plan: &Plan,
        by: PullMethod,
        pull: &PullOptions,
        rules: &Rules,
        mirror_sets: &[Value],
        via: &Proxies,
    ) -> Result<Self> {
        let mut config = Self::default();
        config.add_credentials(plan, pull)?;
        // A node has CA certificates, mirrors and proxies of its own.
        if by == PullMethod::Registry {
            config.add_flags(pull);
            config.add_settings(plan, pull, rules, mirror_sets)?;
            config.add_proxies(plan, via);
        }
        Ok(config)
    }

    fn add_credentials(&mut self, plan: &Plan, pull: &PullOptions) -> Result<()> {
        for path in &pull.auth_files {
            let place = path.canonicalize().unwrap_or_else(|_| path.clone()).display().to_string();
            let (name, content) = (name_for(plan, "logins", &place), auth_file(path)?);
            self.secrets.push((name.clone(), SecretContent::AuthFile(content)));
            self.add_pull_secret(name);
        }
        for typed in pull.pull_secrets.iter().filter(|typed| !typed.is_empty()) {
            let secret: NamespacedName = typed.parse()?;
            if secret.namespace.is_none() || secret.namespace == plan.namespace {
                self.add_pull_secret(secret.name);
            } else {
                let name = name_for(plan, &secret.name, typed);
                self.secrets.push((name.clone(), SecretContent::CopyOf(secret)));
                self.add_pull_secret(name);
            }
        }
        Ok(())
    }

    fn add_pull_secret(&mut self, name: String) {
        if !self.pull_secrets.contains(&name) {
            self.pull_secrets.push(name);
        }
    }

    fn add_flags(&mut self, pull: &PullOptions) {
        for (flag, values) in [
            ("plain-http", &pull.plain_http),
            ("insecure-skip-tls-verify", &pull.insecure_skip_tls_verify),
            ("mirror", &pull.mirrors),
            ("pull-secret", &self.pull_secrets),
        ] {
            self.flags.extend(values.iter().map(|value| format!("--{flag}={value}")));
        }
    }

    fn add_settings(
        &mut self,
        plan: &Plan,
        pull: &PullOptions,
        rules: &Rules,
        sets: &[Value],
    ) -> Result<()> {
        let mut files = Map::new();
        let mut add = |flag: &str, file: &str, text: String| {
            self.flags.push(format!("--{flag}={SETTINGS_MOUNT}/{file}"));
            files.insert(file.into(), text.into());
        };
        if !pull.ca_files.is_empty() {
            // Written anew, since a PEM file may hold a private key as well.
            let roots = ca_certificates(&pull.ca_files)?;
            add("ca-file", "ca.crt", roots.iter().map(|root| pem("CERTIFICATE", root)).collect());
        }
        if !rules.keys.is_empty() {
            add("verify-key", "keys.pub", rules.keys.iter().map(Key::pem).collect());
        }
        if let Some(policy) = &rules.policy {
            add("signature-policy", "policy.json", policy.to_portable_json().to_string());
        }
        if !sets.is_empty() {
            add("mirror-sets", "mirror-sets.json", json!({"items": sets}).to_string());
        }
        match &pull.registries_conf.as_deref().map(conf::files).unwrap_or_default()[..] {
            [] => {}
            [only] => add("registries-conf", "registries.conf", read("--registries-conf", only)?),
            several => {
                self.flags.push(format!("--registries-conf={SETTINGS_MOUNT}"));
                for (place, file) in several.iter().enumerate() {
                    files.insert(
                        format!("{place:04}.conf"),
                        read("--registries-conf", file)?.into(),
                    );
                }
            }
        }
        if files.is_empty() {
            return Ok(());
        }
        // Named by its content, so that other settings make another Job.
        let files = Value::Object(files);
        let name = name_for(plan, "settings", &files.to_string());
        self.configmap = Some(plan.object(Kind::CONFIG_MAP, &name, json!({"data": files})));
        self.settings = Some((
            json!({"name": "settings", "configMap": {"name": name}}),
            json!({"name": "settings", "mountPath": SETTINGS_MOUNT, "readOnly": true}),
        ));
        Ok(())
    }

    fn add_proxies(&mut self, plan: &Plan, proxies: &Proxies) {
        for (variable, proxy) in [("HTTPS_PROXY", &proxies.https), ("HTTP_PROXY", &proxies.http)] {
            let Some(proxy) = proxy else { continue };
            let url = proxy.text.as_str();
            if let Some(why) = why_not_passed_on(proxy) {
                tracing::warn!("{variable} is not passed on: {why}");
            } else if url.contains('@') {
                let name = name_for(plan, "proxy", variable);
                self.secrets.push((name.clone(), SecretContent::Proxy(url.into())));
                let from = json!({"secretKeyRef": {"name": name, "key": "url"}});
                self.environment.push(json!({"name": variable, "valueFrom": from}));
            } else {
                self.environment.push(json!({"name": variable, "value": literal(url)}));
            }
        }
        if !self.environment.is_empty() {
            // A pod knows the API server by an address that no list made outside will name.
            let listed = Some(literal(&proxies.no_proxy)).filter(|hosts| !hosts.is_empty());
            let hosts =
                Vec::from_iter(listed.into_iter().chain(["$(KUBERNETES_SERVICE_HOST)".into()]));
            self.environment.push(json!({"name": "NO_PROXY", "value": hosts.join(",")}));
        }
    }
}

impl SecretContent {
    /// The top-level fields of its Secret.
    pub async fn body(&self, cluster: &Cluster) -> Result<Value> {
        let ((kind, key), content) = match self {
            Self::Proxy(url) => (("Opaque", "url"), url.clone().into_bytes()),
            Self::AuthFile(json) => (DOCKER_CONFIG, json.clone()),
            Self::CopyOf(original) => {
                let original = PullSecret::read(cluster, original).await?;
                (DOCKER_CONFIG, original.auth_file(without_helpers)?)
            }
        };
        Ok(json!({"type": kind, "data": {key: BASE64_STANDARD.encode(content)}}))
    }
}

fn name_for(plan: &Plan, word: &str, identity: &str) -> String {
    let plan = &plan.owner.name;
    names::generated(&format!("{plan}-{word}"), &format!("{plan}\n{word}\n{identity}"))
}

fn read(flag: &str, path: &Path) -> Result<String> {
    read_text(path).map_err(|error| {
        ErrorKind::Usage.because(format!("cannot read {flag} {}: {error}", path.display()))
    })
}

fn auth_file(path: &Path) -> Result<Vec<u8>> {
    let file = read("--auth-file", path)?;
    if file.contains("\"credsStore\"") || file.contains("\"credHelpers\"") {
        tracing::warn!("the credential helpers in {} cannot run in a pod", path.display());
    }
    let what = format!("cannot use --auth-file {}", path.display());
    without_helpers(file.as_bytes()).map_err(|error| error.context(what))
}

fn why_not_passed_on(proxy: &Proxy) -> Option<String> {
    let url = match proxy.url() {
        Ok(url) => url,
        // It may have been meant for other programs.
        Err(error) if proxy.origin == "ALL_PROXY" => return Some(error.message),
        Err(_) => proxy.text.parse().ok()?,
    };
    let host = url.host_str()?.trim_matches(['[', ']']);
    (host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()))
        .then(|| "a pod cannot reach this machine's loopback".into())
}
