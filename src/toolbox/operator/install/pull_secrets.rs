//! Passes `--pull-secret` on to the operator's pods. No I/O.
//!
//! The names go into the CSV's pod templates. The ServiceAccount cannot be used: OLM starts the
//! pods as soon as it has created one, and clears the `imagePullSecrets` of one that exists.

use k8s_openapi::api::core::v1::{LocalObjectReference, PodSpec, Secret};

use crate::bundle::Bundle;
use crate::cluster::PullSecret;
use crate::error::Result;
use crate::k8s::{ExtraMetadata, Kind, field, view};
use crate::names;
use crate::reason::Reason;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::problem::Problem;

/// The name by which a pod in `namespace` refers to the Secret or to its copy.
fn local_name(secret: &PullSecret, namespace: &str) -> String {
    if secret.namespace == namespace {
        secret.name.clone()
    } else {
        names::generated(&secret.name, &format!("{}/{}", secret.namespace, secret.name))
    }
}

/// A copy of the Secret for `target_namespace`, or `None` if the Secret is there already.
pub fn copy_into(
    secret: &PullSecret,
    target_namespace: &str,
    extra: &ExtraMetadata,
) -> Result<Option<Secret>, Problem> {
    let PullSecret { namespace, name, .. } = secret;
    let Some(original) = secret.usable_by_kubelet() else {
        return Err(Problem::new(
            format!("there is no image pull secret {name} in {namespace}"),
            format!("see: kubectl create secret docker-registry {name} -n {namespace} --help"),
        )
        .reason(Reason::RequirementsNotMet));
    };
    if namespace == target_namespace {
        return Ok(None);
    }
    Ok(Some(Secret {
        metadata: labels::our_metadata(
            Some(target_namespace),
            &local_name(secret, target_namespace),
            extra,
        ),
        type_: original.type_.clone(),
        data: original.data.clone(),
        ..Secret::default()
    }))
}

/// Adds the Secrets to every pod template in the bundle's CSV.
pub fn add_to_csv(bundle: &mut Bundle, secrets: &[PullSecret], namespace: &str) -> Result<()> {
    if secrets.is_empty() {
        return Ok(());
    }
    let mut lists = Vec::new();
    for deployment in &bundle.csv.strategy().deployments {
        let mut references = match deployment.pod_spec() {
            Some(pod_spec) => existing_references(bundle, pod_spec)?,
            None => Vec::new(),
        };
        for secret in secrets {
            let reference = LocalObjectReference { name: local_name(secret, namespace) };
            if !references.contains(&reference) {
                references.push(reference);
            }
        }
        lists.push(references);
    }

    bundle.edit_csv(|entry| {
        for (index, references) in lists.into_iter().enumerate() {
            let index = index.to_string();
            let path =
                ["spec", "install", "spec", "deployments", &index, "spec", "template", "spec"];
            entry.set(&path, "imagePullSecrets", serde_json::to_value(references)?)?;
        }
        Ok(())
    })
}

/// A pod inherits the pull Secrets of its ServiceAccount only while it names none of its own.
fn existing_references(bundle: &Bundle, pod_spec: &PodSpec) -> Result<Vec<LocalObjectReference>> {
    if let Some(references) = &pod_spec.image_pull_secrets
        && !references.is_empty()
    {
        return Ok(references.clone());
    }
    for (entry, object) in bundle.objects() {
        if object.kind == Kind::SERVICE_ACCOUNT.name
            && pod_spec.service_account_name.as_ref() == Some(&object.name)
        {
            return view(field(&entry.value()?, "imagePullSecrets"));
        }
    }
    Ok(Vec::new())
}
