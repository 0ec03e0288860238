//! Gets `--pull-secret` to the operator's pods.
//!
//! The names go into the CSV's pod templates. A ServiceAccount would not do: OLM starts the pods
//! as soon as it has made one, and wipes its `imagePullSecrets` when it finds one.

use serde_json::json;

use crate::bundle::{Bundle, CSV_KIND};
use crate::cluster::PullSecret;
use crate::error::Result;
use crate::k8s::{Kind, Manifest, ServiceAccount, view};
use crate::names;
use crate::toolbox::operator::problem::Problem;

/// The name that a pod in the namespace `own` knows it by: its own, or its copy's.
fn local_name(PullSecret { namespace, name, .. }: &PullSecret, own: &str) -> String {
    let copy = || names::generated(name, &format!("{namespace}/{name}"));
    if namespace == own { name.clone() } else { copy() }
}

/// A copy for the namespace `own`, if it lies in another.
pub fn copy(secret: &PullSecret, own: &str) -> Result<Option<Manifest>, Problem> {
    let PullSecret { namespace, name, .. } = secret;
    let found = secret.usable_by_kubelet().ok_or_else(|| {
        let help =
            format!("see: kubectl create secret docker-registry {name} -n {namespace} --help");
        Problem::new(format!("there is no image pull secret {name} in {namespace}"), help)
    })?;
    let body = json!({"type": found.type_, "data": found.data});
    Ok((namespace != own)
        .then(|| Manifest::new(Kind::SECRET, Some(own), &local_name(secret, own), body)))
}

pub fn add_to(bundle: &mut Bundle, secrets: &[PullSecret], own: &str) -> Result<()> {
    if secrets.is_empty() {
        return Ok(());
    }
    let mut lists = Vec::new();
    for deployment in &bundle.csv.strategy().deployments {
        let pod = deployment.pod_spec().cloned().unwrap_or_default();
        let mut list = Vec::from_iter(pod.image_pull_secrets.iter().flatten().map(|it| json!(it)));
        // A pod inherits its account's only while it names none of its own.
        if list.is_empty() {
            list =
                account(bundle, &pod.service_account_name.unwrap_or_default())?.image_pull_secrets;
        }
        for entry in secrets.iter().map(|secret| json!({"name": local_name(secret, own)})) {
            list.extend((!list.contains(&entry)).then_some(entry));
        }
        lists.push(list);
    }
    for entry in bundle.entries.iter_mut().filter(|entry| entry.is_of_kind(CSV_KIND)) {
        for (index, list) in lists.drain(..).enumerate() {
            let pod = format!("spec/install/spec/deployments/{index}/spec/template/spec");
            entry.set(&Vec::from_iter(pod.split('/')), "imagePullSecrets", list.into())?;
        }
        bundle.csv = view(&entry.value()?)?;
    }
    Ok(())
}

fn account(bundle: &Bundle, name: &str) -> Result<ServiceAccount> {
    let found = bundle.objects().find(|(_, it)| it.kind == "ServiceAccount" && it.name == name);
    view(&found.map(|(entry, _)| entry.value()).transpose()?.unwrap_or_default())
}
