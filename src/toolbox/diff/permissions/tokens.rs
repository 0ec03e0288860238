//! Reports a pod that gets another account's rights by reading a shipped Secret with its token.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::PodSpec;

use super::pods;
use crate::bundle::Bundle;
use crate::error::Result;
use crate::k8s::{Json, PodSpecExt};
use crate::toolbox::diff::change::{Change, Changes, Code};
use crate::toolbox::diff::pair::Pair;

/// The accounts as which the pods of one Deployment can act.
struct Accounts<'a> {
    own: &'a str,
    by_token: BTreeSet<String>,
}

pub fn compare(bundles: Pair<&Bundle>, all: &mut Vec<Change>) -> Result<()> {
    for (deployment, Pair { old, new }) in bundles.try_map(accounts_by_deployment)?.by_key() {
        let Some(new) = new else { continue };
        for account in &new.by_token {
            let had_it = old
                .as_ref()
                .is_some_and(|old| old.own == account || old.by_token.contains(account));
            if account != new.own && !had_it {
                let message =
                    format!("now reads a token of the account {account}, and so gains its rights");
                Changes::of("Deployment", deployment, all).add(Code::PermissionAdded, message);
            }
        }
    }
    Ok(())
}

fn accounts_by_deployment(bundle: &Bundle) -> Result<BTreeMap<&str, Accounts<'_>>> {
    let tokens = accounts_by_secret(bundle)?;
    let pods = pods::by_deployment(&bundle.csv);
    let mut accounts = BTreeMap::new();
    for deployment in &bundle.csv.strategy().deployments {
        let name = deployment.name.as_str();
        if let (Some(pod), Some(spec)) = (pods.get(name), deployment.pod_spec()) {
            let secrets = secrets_read_by(spec).into_iter();
            let by_token = secrets.filter_map(|secret| tokens.get(secret).cloned()).collect();
            accounts.insert(name, Accounts { own: pod.account, by_token });
        }
    }
    Ok(accounts)
}

fn accounts_by_secret(bundle: &Bundle) -> Result<BTreeMap<&str, String>> {
    let mut accounts = BTreeMap::new();
    for (key, entry) in bundle.shipped() {
        if key.kind != "Secret" {
            continue;
        }
        let secret = entry.decoded()?;
        if secret.text("type") == "kubernetes.io/service-account-token"
            && let Some(account) =
                secret.at("metadata/annotations").get("kubernetes.io/service-account.name")
        {
            accounts.insert(key.name, format!("{:.253}", account.text("")));
        }
    }
    Ok(accounts)
}

fn secrets_read_by(pod: &PodSpec) -> BTreeSet<&str> {
    let mut secrets = BTreeSet::new();
    let mut mounted = BTreeSet::new();
    for container in pod.all_containers() {
        mounted.extend(container.volume_mounts.iter().flatten().map(|mount| &mount.name));
        for source in container.env.iter().flatten().flat_map(|variable| &variable.value_from) {
            secrets.extend(source.secret_key_ref.as_ref().map(|secret| secret.name.as_str()));
        }
        for source in container.env_from.iter().flatten() {
            secrets.extend(source.secret_ref.as_ref().map(|secret| secret.name.as_str()));
        }
    }
    for volume in pod.volumes.iter().flatten().filter(|volume| mounted.contains(&volume.name)) {
        secrets.extend(volume.secret.as_ref().and_then(|secret| secret.secret_name.as_deref()));
        for source in volume.projected.iter().flat_map(|projection| &projection.sources).flatten() {
            secrets.extend(source.secret.as_ref().map(|secret| secret.name.as_str()));
        }
    }
    secrets
}
