//! Carries what a pull needs from this machine into the pod: logins in Secrets, roots and mirrors
//! in a ConfigMap, and the rest as flags and variables.

use std::net::IpAddr;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::template::{Form, Owner};
use crate::cluster::{Cluster, Kind};
use crate::error::{ErrorKind, Result};
use crate::names::{self, NamespacedName};
use crate::proxy::{Proxies, Proxy};
use crate::source::{self, PullOptions};

const SETTINGS_MOUNT: &str = "/etc/bundle-unpacker";

/// What all the Jobs of one launch share.
#[derive(Default)]
pub struct Supplies {
    pub flags: Vec<String>,
    pub environment: Vec<Value>,
    /// Names in the plan's namespace.
    pub pull_secrets: Vec<String>,
    /// The volume and the mount of `configmap`.
    pub settings: Option<(Value, Value)>,
    pub configmap: Option<Value>,
    pub secrets: Vec<Secret>,
}

/// A Secret that we make for the plan.
pub struct Secret {
    pub name: String,
    content: SecretContent,
}

enum SecretContent {
    CopyOf(NamespacedName),
    Logins(Vec<u8>),
    Proxy(String),
}

impl Supplies {
    /// Reads local files, and asks no server.
    pub fn gather(
        owner: &Owner,
        form: Form,
        pull: &PullOptions,
        proxies: &Proxies,
    ) -> Result<Self> {
        let mut supplies = Self::default();
        supplies.add_logins(owner, pull)?;
        // A node has roots, mirrors and proxies of its own.
        if form == Form::Registry {
            supplies.add_flags(pull);
            supplies.add_settings(owner, pull)?;
            supplies.add_proxies(owner, proxies);
        }
        Ok(supplies)
    }

    fn add_logins(&mut self, owner: &Owner, pull: &PullOptions) -> Result<()> {
        let mut secrets = Vec::new();
        for path in &pull.auth_files {
            let place = path.canonicalize().unwrap_or_else(|_| path.clone()).display().to_string();
            let logins = SecretContent::Logins(logins_in(path)?);
            secrets.push(self.add_secret(owner, "logins", &place, logins));
        }
        for typed in pull.pull_secrets.iter().filter(|typed| !typed.is_empty()) {
            let secret = typed.parse::<NamespacedName>()?;
            secrets.push(if secret.namespace.is_none() || secret.namespace == owner.namespace {
                secret.name
            } else {
                self.add_secret(owner, &secret.name.clone(), typed, SecretContent::CopyOf(secret))
            });
        }
        for name in secrets {
            if !self.pull_secrets.contains(&name) {
                self.pull_secrets.push(name);
            }
        }
        Ok(())
    }

    fn add_secret(
        &mut self,
        owner: &Owner,
        word: &str,
        origin: &str,
        content: SecretContent,
    ) -> String {
        let name = name_for(owner, word, origin);
        self.secrets.push(Secret { name: name.clone(), content });
        name
    }

    fn add_flags(&mut self, pull: &PullOptions) {
        for (flag, values) in [
            ("plain-http", &pull.plain_http),
            ("insecure-skip-tls-verify", &pull.insecure_hosts),
            ("mirror", &pull.mirrors),
            ("pull-secret", &self.pull_secrets),
        ] {
            self.flags.extend(values.iter().map(|value| format!("--{flag}={value}")));
        }
    }

    fn add_settings(&mut self, owner: &Owner, pull: &PullOptions) -> Result<()> {
        let mut files = Map::new();
        let mut add = |flag: &str, file: &str, text: String| {
            self.flags.push(format!("--{flag}={SETTINGS_MOUNT}/{file}"));
            files.insert(file.into(), text.into());
        };
        if !pull.ca_files.is_empty() {
            // Written anew, since a PEM file may hold a private key as well.
            let roots = source::ca_certificates(&pull.ca_files)?;
            add("ca-file", "ca.crt", roots.iter().map(|root| pem(root)).collect());
        }
        if let Some(path) = &pull.registries_conf {
            add("registries-conf", "registries.conf", read("--registries-conf", path)?);
        }
        if files.is_empty() {
            return Ok(());
        }
        // Named by its content, so that other settings make another Job.
        let files = Value::Object(files);
        let name = name_for(owner, "settings", &files.to_string());
        self.configmap = Some(owner.object(&Kind::CONFIG_MAP, &name, json!({"data": files})));
        self.settings = Some((
            json!({"name": "settings", "configMap": {"name": name}}),
            json!({"name": "settings", "mountPath": SETTINGS_MOUNT, "readOnly": true}),
        ));
        Ok(())
    }

    fn add_proxies(&mut self, owner: &Owner, proxies: &Proxies) {
        for (variable, proxy) in [("HTTPS_PROXY", &proxies.https), ("HTTP_PROXY", &proxies.http)] {
            let Some(proxy) = proxy else { continue };
            let url = proxy.text.as_str();
            if let Some(why) = why_not_passed_on(proxy) {
                tracing::warn!("{} is not passed on as {variable}: {why}", proxy.origin);
            } else if url.contains('@') {
                let name =
                    self.add_secret(owner, "proxy", variable, SecretContent::Proxy(url.into()));
                let from = json!({"secretKeyRef": {"name": name, "key": "url"}});
                self.environment.push(json!({"name": variable, "valueFrom": from}));
            } else {
                self.environment.push(json!({"name": variable, "value": url}));
            }
        }
        if !self.environment.is_empty() {
            // A pod knows the API server by an address that no list made outside will name.
            let listed = Some(proxies.no_proxy.as_str()).filter(|hosts| !hosts.is_empty());
            let hosts = Vec::from_iter(listed.into_iter().chain(["$(KUBERNETES_SERVICE_HOST)"]));
            self.environment.push(json!({"name": "NO_PROXY", "value": hosts.join(",")}));
        }
    }
}

impl Secret {
    pub async fn object(&self, owner: &Owner, cluster: &Cluster) -> Result<Value> {
        let logins = |config| ("kubernetes.io/dockerconfigjson", ".dockerconfigjson", config);
        let (kind, key, content) = match &self.content {
            SecretContent::Proxy(url) => ("Opaque", "url", url.clone().into_bytes()),
            SecretContent::Logins(config) => logins(config.clone()),
            SecretContent::CopyOf(original) => logins(logins_of(cluster, original).await?),
        };
        let body = json!({"type": kind, "data": {key: BASE64_STANDARD.encode(content)}});
        Ok(owner.object(&Kind::SECRET, &self.name, body))
    }
}

fn name_for(owner: &Owner, word: &str, identity: &str) -> String {
    let plan = &owner.plan.name;
    names::generated(&format!("{plan}-{word}"), &format!("{plan}\n{word}\n{identity}"))
}

fn read(flag: &str, path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(|error| {
        ErrorKind::Usage.because(format!("cannot read {flag} {}: {error}", path.display()))
    })
}

fn logins_in(path: &Path) -> Result<Vec<u8>> {
    let file = read("--auth-file", path)?;
    if file.contains("\"credsStore\"") || file.contains("\"credHelpers\"") {
        tracing::warn!("the credential helpers in {} cannot run in a pod", path.display());
    }
    let what = format!("cannot use --auth-file {}", path.display());
    source::auth_file_logins(file.as_bytes()).map_err(|error| error.context(what))
}

async fn logins_of(
    cluster: &Cluster,
    NamespacedName { namespace, name }: &NamespacedName,
) -> Result<Vec<u8>> {
    let namespace = namespace.as_deref().unwrap_or(&cluster.namespace);
    let secret = cluster.objects_in(Kind::SECRET, Some(namespace)).get(name).await?;
    source::secret_logins(&secret.ok_or_else(|| {
        ErrorKind::Refused
            .because(format!("secret/{name} in {namespace} does not exist"))
            .help("check --pull-secret")
    })?)
}

fn pem(certificate: &[u8]) -> String {
    const BYTES_PER_LINE: usize = 48;
    let lines = certificate.chunks(BYTES_PER_LINE).map(|line| BASE64_STANDARD.encode(line) + "\n");
    format!("-----BEGIN CERTIFICATE-----\n{}-----END CERTIFICATE-----\n", String::from_iter(lines))
}

fn why_not_passed_on(proxy: &Proxy) -> Option<String> {
    let url = match proxy.url() {
        Ok(url) => url,
        // It is often a SOCKS proxy that was meant for other programs.
        Err(error) if proxy.origin == "ALL_PROXY" => return Some(error.message),
        Err(_) => proxy.text.parse().ok()?,
    };
    let host = url.host_str()?.trim_matches(['[', ']']);
    (host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()))
        .then(|| "a pod cannot reach this machine's loopback".into())
}
