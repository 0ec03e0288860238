//! The auth-provider `gcp`. kubectl dropped it in 1.26, but released versions of ours take it.

use std::collections::HashMap;
use std::process::Stdio;
use std::time::SystemTime;

use serde_json::Value;
use tokio::process::Command;

use super::credentials::{Credentials, missing, time};
use super::program::output_of;
use crate::error::Result;
use crate::retry::Deadline;

pub async fn credentials(
    config: &HashMap<String, String>,
    deadline: Deadline,
) -> Result<Credentials> {
    let setting = |key| config.get(key).map(String::as_str);
    let expires = setting("expiry").and_then(time).filter(|at| SystemTime::now() < *at);
    if let Some(token) = setting("id-token").or(expires.and(setting("access-token"))) {
        return Credentials::token(token, expires);
    }
    let outdated =
        || missing("the auth-provider gcp has no token").help("use gke-gcloud-auth-plugin");
    let mut command = Command::new(setting("cmd-path").ok_or_else(outdated)?);
    command.args(setting("cmd-args").unwrap_or_default().split_whitespace()).stdin(Stdio::null());
    let output = output_of(command, None, deadline).await?;
    if setting("token-key").is_none() {
        return Credentials::token(&String::from_utf8_lossy(&output), None);
    }
    let json: Value = serde_json::from_slice(&output).unwrap_or_default();
    // A key is a path such as `{.credential.access_token}`.
    let field = |key| {
        let mut path = setting(key)?.trim_matches(['"', '{', '}', '$', '.']).split('.');
        path.try_fold(&json, |value, name| value.get(name))?.as_str()
    };
    Credentials::token(field("token-key").ok_or_else(outdated)?, field("expiry-key").and_then(time))
}
