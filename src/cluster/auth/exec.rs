//! Runs client-go's credential plugins, with which managed clusters log users in.
//!
//! kube can run a plugin too, but it does so three times for one client, and with no time limit.

use std::io::{self, IsTerminal};
use std::process::Stdio;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::jiff::Timestamp;
use kube::config::{Cluster, ExecConfig, ExecInteractiveMode};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::process::Command;
use tokio::time::timeout_at;

use super::credentials::{Credentials, no_credentials};
use crate::cluster::kubeconfig::{certificate_authority, unusable};
use crate::error::Result;
use crate::net::ClientCertificate;
use crate::retry::Deadline;
use crate::text::printable;
use crate::yaml;

/// The name of the cluster's extension that is passed on to the plugin.
const EXTENSION: &str = "client.authentication.k8s.io/exec";

/// The ExecCredential that the plugin is given in `KUBERNETES_EXEC_INFO`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ExecRequest {
    api_version: Option<String>,
    kind: &'static str,
    spec: ExecSpec,
}

#[derive(Serialize)]
struct ExecSpec {
    interactive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<ClusterInfo>,
}

/// kube's `ExecAuthCluster` lacks `disable-compression`.
#[derive(Serialize)]
struct ClusterInfo {
    #[serde(flatten)]
    cluster: Cluster,
    #[serde(skip_serializing_if = "Option::is_none")]
    config: Option<Value>,
}

/// The ExecCredential that the plugin prints.
#[derive(Deserialize)]
struct ExecReply {
    status: ExecStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecStatus {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

pub struct Plugin {
    program: String,
    config: ExecConfig,
    request: ExecRequest,
}

impl Plugin {
    pub fn new(config: &ExecConfig, cluster: &Cluster) -> Result<Self> {
        let program = config.command.clone().ok_or_else(|| unusable("its exec has no command"))?;
        let has_terminal = io::stdin().is_terminal();
        let interactive = match config.interactive_mode {
            Some(ExecInteractiveMode::Never) => false,
            Some(ExecInteractiveMode::Always) if !has_terminal => {
                return Err(no_credentials(format!("{} needs a terminal", describe(&program)))
                    .help("run this in one, or change its interactiveMode"));
            }
            _ => has_terminal,
        };
        let cluster = if config.provide_cluster_info { Some(cluster_info(cluster)?) } else { None };
        let request = ExecRequest {
            api_version: config.api_version.clone(),
            kind: "ExecCredential",
            spec: ExecSpec { interactive, cluster },
        };
        Ok(Self { program, config: config.clone(), request })
    }

    /// Runs the plugin. No error quotes its output, which may be secret.
    pub async fn credentials(&self, deadline: Deadline) -> Result<Credentials> {
        let plugin = describe(&self.program);
        let no_reply = || {
            no_credentials(format!(
                "{plugin} printed no ExecCredential with a token or a certificate"
            ))
        };
        let status = parse_reply(&self.run(deadline).await?).ok_or_else(no_reply)?;

        let expires = status.expiration_timestamp.as_deref().and_then(parse_time);
        let mut credentials = Credentials::token(status.token.as_deref().unwrap_or(""), expires)?;
        if let Some(certificate) = status.client_certificate_data
            && !certificate.is_empty()
        {
            let key = status.client_key_data.as_deref().unwrap_or("");
            let certificate = ClientCertificate::from_pem(certificate.as_bytes(), key.as_bytes())
                .map_err(|why| {
                no_credentials(format!("{plugin} gave a client certificate, but {why}"))
            })?;
            credentials.client_certificate = Some(certificate);
        }
        if credentials.authorization.is_none() && credentials.client_certificate.is_none() {
            return Err(no_reply());
        }
        Ok(credentials)
    }

    /// Returns the plugin's standard output. The plugin is killed at the deadline.
    async fn run(&self, deadline: Deadline) -> Result<Vec<u8>> {
        let plugin = describe(&self.program);
        let mut command = self.command()?;
        let _terminal = TerminalGuard::save();
        let run = async { command.spawn()?.wait_with_output().await };
        match timeout_at(deadline.at, run).await.map_err(|_| deadline.exceeded(&plugin))? {
            Ok(output) if output.status.success() => Ok(output.stdout),
            Ok(output) => Err(no_credentials(format!("{plugin} ended with {}", output.status))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let hint = self.config.install_hint.as_deref();
                let help = hint.unwrap_or("install it, or correct its path in the kubeconfig");
                Err(no_credentials(format!("{plugin} is not installed")).help(help.trim()))
            }
            Err(error) => Err(no_credentials(format!("cannot run {plugin}: {error}"))),
        }
    }

    /// The plugin shares our standard error, because that is where it tells the user how to log in.
    fn command(&self) -> Result<Command> {
        let mut command = Command::new(&self.program);
        if let Some(args) = &self.config.args {
            command.args(args);
        }
        for variable in self.config.env.as_deref().unwrap_or(&[]) {
            if let Some(name) = variable.get("name") {
                command.env(name, variable.get("value").map_or("", String::as_str));
            }
        }
        command.env("KUBERNETES_EXEC_INFO", serde_json::to_string(&self.request)?);
        command.stdin(if self.request.spec.interactive { Stdio::inherit() } else { Stdio::null() });
        command.stdout(Stdio::piped()).kill_on_drop(true);
        Ok(command)
    }
}

fn describe(program: &str) -> String {
    format!("the credential plugin {}", printable(program))
}

/// As for kubectl, the reply may be JSON or YAML.
fn parse_reply(output: &[u8]) -> Option<ExecStatus> {
    let document = yaml::to_values(output).ok()?.into_iter().next()?;
    Some(ExecReply::deserialize(document).ok()?.status)
}

/// Parses a time in RFC 3339, with any offset.
fn parse_time(text: &str) -> Option<SystemTime> {
    Some(text.parse::<Timestamp>().ok()?.into())
}

/// What a plugin is told about the cluster. It gets the CA's certificates, and never their path.
fn cluster_info(cluster: &Cluster) -> Result<ClusterInfo> {
    let extensions = cluster.extensions.as_deref().unwrap_or(&[]);
    let extension = extensions.iter().find(|extension| extension.name == EXTENSION);
    let certificates = certificate_authority(cluster)?;
    Ok(ClusterInfo {
        cluster: Cluster {
            server: cluster.server.clone(),
            tls_server_name: cluster.tls_server_name.clone(),
            insecure_skip_tls_verify: cluster.insecure_skip_tls_verify,
            certificate_authority_data: certificates.map(|pem| BASE64_STANDARD.encode(pem)),
            proxy_url: cluster.proxy_url.clone(),
            disable_compression: cluster.disable_compression,
            ..Cluster::default()
        },
        config: extension.map(|extension| extension.extension.clone()),
    })
}

/// Restores the terminal's settings when it is dropped. A plugin that is killed at a password
/// prompt leaves echo turned off.
struct TerminalGuard(Option<Termios>);

impl TerminalGuard {
    fn save() -> Self {
        Self(tcgetattr(io::stdin()).ok())
    }
}

impl Drop for TerminalGuard {
    fn drop(&mut self) {
        // A background process that changes the terminal's settings is stopped by the kernel.
        let is_in_foreground = tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp());
        if is_in_foreground && let Some(settings) = &self.0 {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, settings);
        }
    }
}
