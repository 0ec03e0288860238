//! Carries a pull's settings from this machine into the pod: CA certificates, mirrors, public keys
//! and the policy in a ConfigMap, and the rest as flags and variables.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::plan::Plan;
use super::proxies::{JobProxies, JobProxy};
use crate::error::{ErrorKind, Result};
use crate::k8s::{Kind, Manifest, literal};
use crate::machine::read_text;
use crate::net::pem;
use crate::oci::mirrors::conf;
use crate::oci::registry::{PullOptions, ca_certificates};
use crate::oci::signature::{PublicKey, SignatureRules};

const SETTINGS_MOUNT: &str = "/etc/bundle-unpacker";

/// What all the Jobs of one launch share.
#[derive(Default)]
pub struct PullConfig {
    pub flags: Vec<String>,
    pub environment: Vec<Value>,
    /// The volume and the mount of `configmap`.
    pub settings: Option<(Value, Value)>,
    pub configmap: Option<Manifest>,
    /// For the proxies whose flags have a password.
    pub secrets: Vec<Manifest>,
}

impl PullConfig {
    /// Reads local files, and asks no server.
    pub fn gather(
        plan: &Plan,
        pull: &PullOptions,
        rules: &SignatureRules,
        mirror_sets: &[Value],
        proxies: JobProxies,
    ) -> Result<Self> {
        let mut config = Self::default();
        config.add_flags(pull);
        config.add_settings(plan, pull, rules, mirror_sets)?;
        config.add_proxies(plan, proxies)?;
        Ok(config)
    }

    fn add_flags(&mut self, pull: &PullOptions) {
        for (flag, values) in [
            ("plain-http", &pull.plain_http),
            ("insecure-skip-tls-verify", &pull.insecure_skip_tls_verify),
            ("mirror", &pull.mirrors),
        ] {
            self.flags.extend(values.iter().map(|value| format!("--{flag}={value}")));
        }
    }

    fn add_settings(
        &mut self,
        plan: &Plan,
        pull: &PullOptions,
        rules: &SignatureRules,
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
            add("verify-key", "keys.pub", rules.keys.iter().map(PublicKey::pem).collect());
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
        let name = plan.name_for("settings", &files.to_string());
        self.configmap = Some(plan.object(Kind::CONFIG_MAP, &name, json!({"data": files})));
        self.settings = Some((
            json!({"name": "settings", "configMap": {"name": name}}),
            json!({"name": "settings", "mountPath": SETTINGS_MOUNT, "readOnly": true}),
        ));
        Ok(())
    }

    fn add_proxies(&mut self, plan: &Plan, proxies: JobProxies) -> Result<()> {
        for JobProxy { variable, url, has_login } in proxies.proxies {
            if has_login {
                let name = plan.name_for("proxy", variable);
                self.secrets.push(plan.secret(&name, "Opaque", "url", url.into_bytes())?);
                let from = json!({"secretKeyRef": {"name": name, "key": "url"}});
                self.environment.push(json!({"name": variable, "valueFrom": from}));
            } else {
                self.environment.push(json!({"name": variable, "value": literal(&url)}));
            }
        }
        if !self.environment.is_empty() {
            // A pod knows the API server by an address that no list made outside will name.
            let listed = Some(literal(&proxies.no_proxy)).filter(|hosts| !hosts.is_empty());
            let hosts =
                Vec::from_iter(listed.into_iter().chain(["$(KUBERNETES_SERVICE_HOST)".into()]));
            self.environment.push(json!({"name": "NO_PROXY", "value": hosts.join(",")}));
        }
        Ok(())
    }
}

fn read(flag: &str, path: &Path) -> Result<String> {
    read_text(path).map_err(|error| {
        ErrorKind::Usage
            .because(format!("cannot read {flag} {}: {error}", crate::machine::shown(path)))
    })
}
