//! Asks the API server, in a server-side dry run, what it would answer to a write.
//!
//! The manifest is sent as it is, through kube's request builder. `Api` would need it decoded
//! first, and a manifest that does not decode is one that the server should get to judge.

use kube::api::{Api, DynamicObject, PartialObjectMeta, PostParams};
use kube::core::response::StatusCause;
use kube::core::{Request, Status};
use serde_json::{Value, json};

use super::read::get_if_exists;
use crate::cluster::Cluster;
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::Json;
use crate::toolbox::json::merge;
use crate::toolbox::manifest::Manifest;

/// Phrases in the API server's message when RBAC forbids a write.
const RBAC_DENIALS: [&str; 3] =
    [" cannot create resource ", " cannot update resource ", "is attempting to grant RBAC"];

/// The object as it would be stored, or the reason why it would not be.
pub type DryRunResult = Result<Value, Rejection>;

/// The API server's refusal of an object.
#[derive(Clone, Debug)]
pub struct Rejection(Box<Status>);

impl Rejection {
    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn mentions(&self, phrase: &str) -> bool {
        self.message().contains(phrase)
    }

    pub fn mentions_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.mentions(phrase))
    }

    /// The fields that are at fault.
    pub fn causes(&self) -> &[StatusCause] {
        self.0.details.as_ref().map_or(&[], |details| &details.causes)
    }

    /// Whether the object breaks a rule of its kind, as opposed to a policy of this cluster.
    pub fn is_invalid(&self) -> bool {
        self.mentions_any(&[" is invalid: ", "cannot be handled as a"])
    }

    pub fn is_not_found(&self) -> bool {
        self.0.code == 404
    }

    pub fn is_rbac_denial(&self) -> bool {
        self.0.code == 403 && self.mentions_any(&RBAC_DENIALS)
    }

    /// Whether an admission webhook could not be asked.
    pub fn is_webhook_failure(&self) -> bool {
        self.mentions_any(&["failed calling webhook", "does not support dry run"])
    }

    fn is_already_exists(&self) -> bool {
        self.0.code == 409 && self.mentions("already exists")
    }
}

impl Cluster {
    /// Tries to create the object. It passes even if its name is taken.
    pub async fn dry_run_create(&self, manifest: &Manifest) -> Result<DryRunResult> {
        let attempt = || self.send_dry_run(manifest, None);
        self.deadline.retry(&self.describe_failure("create", manifest), attempt).await
    }

    /// Tries to replace the existing object, or to create it if it is gone.
    pub async fn dry_run_replace(&self, manifest: &Manifest) -> Result<DryRunResult> {
        let api: Api<PartialObjectMeta<DynamicObject>> =
            self.without_retries().api_of_kind(&manifest.kind, namespace_of(manifest));
        let attempt = || async {
            let existing = get_if_exists(&api, &manifest.name).await?;
            let resource_version = existing.and_then(|object| object.metadata.resource_version);
            self.send_dry_run(manifest, resource_version).await
        };
        self.deadline.retry(&self.describe_failure("update", manifest), attempt).await
    }

    /// Makes one attempt. The usual retries would wait for a webhook that is down until the
    /// deadline.
    async fn send_dry_run(
        &self,
        manifest: &Manifest,
        resource_version: Option<String>,
    ) -> Result<DryRunResult> {
        let namespace = namespace_of(manifest);
        let builder = Request::new(manifest.kind.path(namespace));
        let params = PostParams { dry_run: true, field_manager: None };
        let mut object = manifest.json.clone();
        let request = if let Some(version) = resource_version {
            merge(&mut object, json!({"metadata": {"resourceVersion": version}}));
            builder.replace(&manifest.name, &params, serde_json::to_vec(&object)?)
        } else {
            builder.create(&params, serde_json::to_vec(&object)?)
        };

        let client = self.without_retries().client_for(manifest.kind.api_resource(), namespace);
        let error = match client.request(request.map_err(kube::Error::BuildRequest)?).await {
            Ok(stored) => return Ok(Ok(stored)),
            Err(error) => Error::from(error),
        };
        let Some(rejection) = error.status.clone().map(Rejection) else { return Err(error) };

        // The API server finds that the name is taken only after the object has passed every check.
        if rejection.is_already_exists() {
            return Ok(Ok(object));
        }
        let should_retry = error.kind == ErrorKind::Temporary
            && !rejection.is_not_found()
            && !rejection.is_webhook_failure();
        if should_retry { Err(error) } else { Ok(Err(rejection)) }
    }

    fn describe_failure(&self, verb: &str, manifest: &Manifest) -> String {
        match namespace_of(manifest) {
            Some(namespace) => {
                format!("cannot {verb} {manifest} in {namespace} at {}", self.endpoint)
            }
            None => format!("cannot {verb} {manifest} at {}", self.endpoint),
        }
    }
}

fn namespace_of(manifest: &Manifest) -> Option<&str> {
    manifest.kind.namespaced.then(|| manifest.json.text("metadata/namespace"))
}
