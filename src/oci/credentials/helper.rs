//! Docker's credential helpers: programs that are given a host and print its credentials.

use std::io;
use std::process::{Output, Stdio};

use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::credential::Credential;
use crate::oci::reference::DOCKER_HUB;

/// The name under which `docker login` stores Docker Hub.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";
/// A helper that works prints this if it does not know the host.
const NOT_FOUND: &[u8] = b"credentials not found";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    #[serde(default)]
    username: String,
    secret: String,
}

/// The name under which docker has stored the login for `host`.
pub fn dockers_key(host: &str) -> &str {
    if host == DOCKER_HUB { DOCKER_HUB_KEY } else { host }
}

/// The error says why there is no credential. It never quotes the helper's output, which may be
/// secret.
pub async fn ask(name: &str, key: &str) -> Result<Credential, String> {
    if name.contains('/') {
        return Err("a helper's name may not be a path".into());
    }
    let mut child = Command::new(format!("docker-credential-{name}"))
        .arg("get")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => "it is not in PATH".into(),
            _ => format!("cannot run it: {error}"),
        })?;

    if let Some(mut input) = child.stdin.take() {
        // A helper that does not read its input may still answer.
        let _ = input.write_all(key.as_bytes()).await;
    }
    let output = child.wait_with_output().await.map_err(|error| error.to_string())?;
    credential_in(&output)
}

fn credential_in(output: &Output) -> Result<Credential, String> {
    if output.status.success()
        && let Ok(Answer { username, secret }) = serde_json::from_slice(&output.stdout)
    {
        return if secret.is_empty() {
            Err("it has no credentials".into())
        } else if username == "<token>" {
            Ok(Credential::IdentityToken(secret))
        } else {
            Ok(Credential::Password { user: username, password: secret })
        };
    }
    if output.stdout.starts_with(NOT_FOUND) {
        return Err("it has no credentials".into());
    }
    Err(format!("it gave no credentials, and ended with {}", output.status))
}
