//! Refuses the kubeconfig settings that kubectl refuses.
//!
//! Most of them give two answers to who we are or whom we trust. If we picked one of the two, we
//! might pick the less secure.

use kube::config::{AuthInfo, Cluster, ExecConfig};

use super::kubeconfig::{ContextSettings, unusable};
use crate::error::{Error, Result};

const EXEC_V1: &str = "client.authentication.k8s.io/v1";
const EXEC_V1BETA1: &str = "client.authentication.k8s.io/v1beta1";

pub fn validate(settings: &ContextSettings) -> Result<()> {
    validate_cluster(&settings.cluster)?;
    validate_user(&settings.user)?;
    if let Some(exec) = &settings.user.exec {
        validate_exec(exec)?;
    }
    Ok(())
}

fn validate_cluster(cluster: &Cluster) -> Result<()> {
    let has_file = cluster.certificate_authority.is_some();
    let has_data = cluster.certificate_authority_data.is_some();
    if has_file && has_data {
        return Err(conflict("cluster", "certificate-authority", "certificate-authority-data"));
    }
    if (has_file || has_data) && cluster.insecure_skip_tls_verify == Some(true) {
        return Err(conflict("cluster", "a certificate-authority", "insecure-skip-tls-verify"));
    }
    Ok(())
}

fn validate_user(user: &AuthInfo) -> Result<()> {
    if user.client_certificate.is_some() && user.client_certificate_data.is_some() {
        return Err(conflict("user", "client-certificate", "client-certificate-data"));
    }
    if user.client_key.is_some() && user.client_key_data.is_some() {
        return Err(conflict("user", "client-key", "client-key-data"));
    }
    let has_token = user.token.is_some() || user.token_file.is_some();
    if has_token && (user.username.is_some() || user.password.is_some()) {
        return Err(conflict("user", "a token", "a username or password"));
    }
    if user.exec.is_some() && user.auth_provider.is_some() {
        return Err(conflict("user", "exec", "auth-provider"));
    }
    // Without `as` these settings would be ignored, and we would act with all of the user's own
    // rights.
    let needs_a_name = user.impersonate_uid.is_some()
        || user.impersonate_groups.as_ref().is_some_and(|groups| !groups.is_empty())
        || user.impersonate_user_extra.as_ref().is_some_and(|extra| !extra.is_empty());
    if needs_a_name && user.impersonate.is_none() {
        return Err(unusable("its user has as-uid, as-groups or as-user-extra, but no as")
            .help("name the user to act as in the kubeconfig, or remove those settings"));
    }
    Ok(())
}

fn validate_exec(exec: &ExecConfig) -> Result<()> {
    match exec.api_version.as_deref() {
        Some(EXEC_V1) if exec.interactive_mode.is_none() => {
            return Err(unusable("its exec has no interactiveMode")
                .help("set it to Never, IfAvailable or Always in the kubeconfig"));
        }
        Some(EXEC_V1 | EXEC_V1BETA1) => {}
        _ => {
            return Err(unusable("its exec has no apiVersion that kubectl knows")
                .help(format!("set it to {EXEC_V1} or {EXEC_V1BETA1} in the kubeconfig")));
        }
    }
    let variables = exec.env.as_deref().unwrap_or(&[]);
    if variables.iter().any(|variable| !variable.contains_key("name")) {
        return Err(unusable("its exec has a variable with no name"));
    }
    Ok(())
}

fn conflict(noun: &str, first: &str, second: &str) -> Error {
    unusable(format!("its {noun} has both {first} and {second}"))
        .help("remove one of the two from the kubeconfig")
}
