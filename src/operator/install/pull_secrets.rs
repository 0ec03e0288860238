//! Gets `--pull-secret` to the operator's pods.
//!
//! The names go into the CSV's pod templates. A ServiceAccount would not do: OLM starts the pods
//! as soon as it has made one, and wipes its `imagePullSecrets` when it finds one.

use serde_json::{Value, json};

use crate::bundle::Bundle;
use crate::cluster::{Cluster, Kind};
use crate::error::Result;
use crate::json::{Fields, put};
use crate::names::{self, NamespacedName};
use crate::operator::{Problem, csv, marks};

const TYPES: [&str; 2] = ["kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg"];

#[derive(Debug, Default)]
pub struct PullSecrets {
    /// As the pods are to name them.
    names: Vec<String>,
    /// Of the Secrets in other namespaces, which a pod cannot name.
    pub copies: Vec<Value>,
}

impl PullSecrets {
    /// `wanted` are `[NAMESPACE/]NAME`.
    pub async fn read(
        cluster: &Cluster,
        wanted: &[String],
        problems: &mut Vec<Problem>,
    ) -> Result<Self> {
        let (own, mut secrets) = (cluster.namespace.as_str(), Self::default());
        for reference in wanted {
            let reference = reference.parse::<NamespacedName>()?;
            let (namespace, name) =
                (reference.namespace.as_deref().unwrap_or(own), &reference.name);
            let found =
                cluster.objects_in::<Value>(Kind::SECRET, Some(namespace)).get(name).await?;
            match found.filter(|secret| TYPES.contains(&secret.text("/type"))) {
                None => problems.push(Problem::new(
                    format!("there is no image pull secret {name} in {namespace}"),
                    format!(
                        "see: kubectl create secret docker-registry {name} -n {namespace} --help"
                    ),
                )),
                Some(_) if namespace == own => secrets.names.push(name.to_owned()),
                Some(secret) => {
                    let name = names::generated(name, &format!("{namespace}/{name}"));
                    let body = json!({"type": secret.get("type"), "data": secret.get("data")});
                    secrets.copies.push(marks::object(&Kind::SECRET, own, &name, body));
                    secrets.names.push(name);
                }
            }
        }
        Ok(secrets)
    }

    pub fn add_to(&self, bundle: &mut Bundle) -> Result<()> {
        const POD: [&str; 4] = ["spec", "template", "spec", "imagePullSecrets"];
        if self.names.is_empty() {
            return Ok(());
        }
        let mut csv = bundle.csv.clone();
        let deployments = csv.pointer_mut(csv::DEPLOYMENTS).and_then(Value::as_array_mut);
        for deployment in deployments.into_iter().flatten() {
            let mut list = deployment.items(&format!("/{}", POD.join("/"))).to_vec();
            if list.is_empty() {
                let account = deployment.text("/spec/template/spec/serviceAccountName");
                list = secrets_of_account(bundle, account)?;
            }
            for entry in self.names.iter().map(|name| json!({"name": name})) {
                if !list.contains(&entry) {
                    list.push(entry);
                }
            }
            put(deployment, &POD, list);
        }
        for entry in bundle.entries.iter_mut().filter(|entry| entry.is_of_kind(&Kind::CSV.name)) {
            entry.content = serde_json::to_vec(&csv)?.into();
        }
        bundle.csv = csv;
        Ok(())
    }
}

/// A pod inherits these only while it names none of its own.
fn secrets_of_account(bundle: &Bundle, name: &str) -> Result<Vec<Value>> {
    let account = bundle.entries.iter().find(|entry| {
        entry.object.as_ref().is_some_and(|it| it.kind == "ServiceAccount" && it.name == name)
    });
    let account = account.map(|entry| entry.value()).transpose()?.unwrap_or_default();
    Ok(account.items("/imagePullSecrets").to_vec())
}
