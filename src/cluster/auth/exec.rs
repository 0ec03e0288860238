//! client-go's credential plugins, which managed clusters use to log in.

use std::io::IsTerminal;
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{Cluster, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use super::credentials::{Credentials, missing, time};
use super::program::output_of;
use crate::cluster::kubeconfig::{certificate_authority, unusable};
use crate::error::Result;
use crate::k8s::view;
use crate::net::ClientCertificate;
use crate::retry::Deadline;
use crate::text::printable;

/// The cluster's extension that is meant for the plugin.
const EXTENSION: &str = "client.authentication.k8s.io/exec";

pub struct Plugin {
    program: String,
    config: ExecConfig,
    is_interactive: bool,
    /// The ExecCredential that it is given.
    request: Value,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Deserialize)]
struct Status {
    token: String,
    client_certificate_data: String,
    client_key_data: String,
    expiration_timestamp: String,
}

impl Plugin {
    pub fn new(config: &ExecConfig, cluster: &Cluster) -> Result<Self> {
        let program = config.command.clone().ok_or_else(|| unusable("its exec has no command"))?;
        let is_interactive = match (&config.interactive_mode, std::io::stdin().is_terminal()) {
            (Some(ExecInteractiveMode::Never), _) => false,
            (Some(ExecInteractiveMode::Always), false) => {
                let why = format!("the credential plugin {} needs a terminal", printable(&program));
                return Err(missing(why).help("run this in one, or change its interactiveMode"));
            }
            (_, has_terminal) => has_terminal,
        };
        let spec = match config.provide_cluster_info {
            true => json!({"interactive": is_interactive, "cluster": cluster_info(cluster)?}),
            false => json!({"interactive": is_interactive}),
        };
        let request =
            json!({"apiVersion": config.api_version, "kind": "ExecCredential", "spec": spec});
        Ok(Self { program, config: config.clone(), is_interactive, request })
    }

    pub async fn credentials(&self, deadline: Deadline) -> Result<Credentials> {
        let output =
            output_of(self.command(), self.config.install_hint.as_deref(), deadline).await?;
        // What it printed may be secret.
        let flawed =
            |why| missing(format!("the credential plugin {} {why}", printable(&self.program)));
        let reply = crate::yaml::to_values(&output).ok().and_then(|all| all.into_iter().next());
        let ExecCredential { status } = view(&reply.unwrap_or_default())?;
        let (certificate, key) = (&status.client_certificate_data, &status.client_key_data);
        let identity = (!certificate.is_empty())
            .then(|| ClientCertificate::from_pem(certificate.as_bytes(), key.as_bytes()))
            .transpose()
            .map_err(|why| flawed(format!("gave a client certificate, but {why}")))?;
        if identity.is_none() && status.token.is_empty() {
            return Err(flawed("printed no ExecCredential with a token or a certificate".into()));
        }
        let expires = time(&status.expiration_timestamp);
        Ok(Credentials { identity, ..Credentials::token(&status.token, expires)? })
    }

    fn command(&self) -> Command {
        let variables = self.config.env.iter().flatten().filter_map(|variable| {
            Some((variable.get("name")?, variable.get("value").map_or("", String::as_str)))
        });
        let mut command = Command::new(&self.program);
        command.args(self.config.args.iter().flatten()).envs(variables);
        command.env("KUBERNETES_EXEC_INFO", self.request.to_string());
        command.stdin(if self.is_interactive { Stdio::inherit() } else { Stdio::null() });
        command
    }
}

fn cluster_info(cluster: &Cluster) -> Result<Value> {
    let pem = certificate_authority(cluster)?;
    let extension = cluster.extensions.iter().flatten().find(|it| it.name == EXTENSION);
    let mut info = json!({
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": pem.map(|pem| BASE64_STANDARD.encode(pem)),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
        "config": extension.map(|it| &it.extension),
    });
    info.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, it| !it.is_null()));
    Ok(info)
}
