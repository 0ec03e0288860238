//! Asks the API server what it would say to a write.

use kube::core::params::PostParams;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Cluster;
use super::collection::Collection;
use crate::error::{ErrorKind, Result};
use crate::k8s::{Manifest, Object, merge, view};

/// Why the API server would not take an object.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Rejection {
    pub code: i64,
    pub message: String,
    details: Details,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Details {
    causes: Vec<Cause>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Cause {
    pub reason: String,
    pub field: String,
    pub message: String,
}

impl Rejection {
    pub fn causes(&self) -> &[Cause] {
        &self.details.causes
    }

    /// Whether the object breaks a rule of its kind, and not one of this cluster or namespace.
    pub fn is_invalid(&self) -> bool {
        self.says(" is invalid: ") || self.says("cannot be handled as a")
    }

    /// Whether it is about who asks.
    pub fn is_denial(&self) -> bool {
        let words =
            [" cannot create resource ", " cannot update resource ", "is attempting to grant RBAC"];
        self.code == 403 && words.iter().any(|words| self.says(words))
    }

    /// Whether a webhook gave no verdict.
    pub fn is_undecided(&self) -> bool {
        self.says("failed calling webhook") || self.says("does not support dry run")
    }

    pub fn says(&self, words: &str) -> bool {
        self.message.contains(words)
    }
}

impl Cluster {
    /// Gives the object as it would be stored. With `replace`, it takes the place of its namesake.
    pub async fn dry_run(
        &self,
        manifest: &Manifest,
        replace: bool,
    ) -> Result<Result<Value, Rejection>> {
        let mut objects = Collection::new(self, manifest.kind.clone());
        let namespace = view::<Object>(&manifest.json)?.metadata.namespace;
        objects.namespace = manifest.kind.namespaced.then_some(namespace);
        let operation =
            objects.operation(if replace { "update" } else { "create" }, Some(&manifest.name));
        let params = PostParams { dry_run: true, field_manager: None };
        let attempt = || async {
            let current = if replace { objects.get(&manifest.name).await? } else { None };
            let mut json = manifest.json.clone();
            let request = match current {
                Some(current) => {
                    let version = view::<Object>(&current)?.metadata.resource_version;
                    merge(&mut json, json!({"metadata": {"resourceVersion": version}}));
                    objects.request().replace(&manifest.name, &params, json.to_string().into())
                }
                None => objects.request().create(&params, json.to_string().into()),
            };
            let (head, body) = match self.send(request, &operation).await? {
                Ok(body) => {
                    return Ok(Ok(serde_json::from_slice(&self.read(body, &operation).await?)?));
                }
                Err(refusal) => refusal,
            };
            let said: Rejection = view(&serde_json::from_slice(&body).unwrap_or_default())?;
            match operation.refused(&head, &body) {
                // It has passed every check by the time that its name is found to be taken.
                _ if head.status == http::StatusCode::CONFLICT && said.says("already exists") => {
                    Ok(Ok(json))
                }
                Some(error) if error.kind == ErrorKind::Temporary && !said.is_undecided() => {
                    Err(error)
                }
                _ => Ok(Err(Rejection { code: head.status.as_u16().into(), ..said })),
            }
        };
        self.retry(&operation, attempt).await
    }
}
