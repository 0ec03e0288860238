//! The InstallPlan, as the owner of all that a launch makes.

use std::time::{Duration, SystemTime};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::error::{ErrorKind, Result};
use crate::k8s::{Event, Kind, Manifest, US, merge};
use crate::names;
use crate::olm::labels;
use crate::retry::STALL_TIMEOUT;
use crate::store::Owner;
use crate::text::count;

/// The API server's limit on an Event's message.
const EVENT_MESSAGE_BYTES: usize = 1024;
/// An Event is worth a moment past the deadline, and no long wait.
const EVENT_TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Clone, Debug)]
pub struct Plan {
    pub owner: Owner,
    /// Unknown in a dry run that has neither `-n` nor a cluster.
    pub namespace: Option<String>,
}

impl Plan {
    /// An object of the plan's, with the top-level fields of `body`.
    pub fn object(&self, kind: Kind, name: &str, mut body: Value) -> Manifest {
        let owners = [self.owner.reference()];
        let metadata = json!({"labels": {labels::MANAGED: "true"}, "ownerReferences": owners});
        merge(&mut body, json!({"metadata": metadata}));
        Manifest::new(kind, self.namespace.as_deref(), name, tidy(body))
    }

    /// A Secret of the plan's, with one key.
    pub fn secret(&self, name: &str, r#type: &str, key: &str, value: Vec<u8>) -> Result<Manifest> {
        let secret = Secret {
            type_: Some(r#type.into()),
            data: Some([(key.into(), ByteString(value))].into()),
            ..Secret::default()
        };
        Ok(self.object(Kind::SECRET, name, serde_json::to_value(secret)?))
    }

    /// A name that holds `word`, and is the same for the same plan and `identity`.
    pub fn name_for(&self, word: &str, identity: &str) -> String {
        let plan = &self.owner.name;
        names::generated(&format!("{plan}-{word}"), &format!("{plan}\n{word}\n{identity}"))
    }

    /// Leaves a summary where `kubectl describe installplan` shows it. A refusal is only a warning.
    pub async fn record(&self, cluster: &Cluster, has_waited: bool, endings: &[Result<()>]) {
        let bundles = count(endings.len(), "bundle");
        let failures = endings.iter().filter_map(|ending| ending.as_ref().err());
        let causes: Vec<_> = failures.map(|error| error.message.replace('\n', "; ")).collect();
        let (kind, reason, mut message) = match (causes.len(), causes.join("; ")) {
            (0, _) if has_waited => ("Normal", "Unpacked", format!("Unpacked {bundles}")),
            (0, _) => ("Normal", "UnpackLaunched", format!("Launched {bundles}")),
            (n, why) => ("Warning", "UnpackFailed", format!("{n} of {bundles} failed: {why}")),
        };
        message.truncate(message.floor_char_boundary(EVENT_MESSAGE_BYTES));
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let (Owner { name, uid }, plan) = (&self.owner, Kind::INSTALL_PLAN);
        let event = json!({
            "metadata": {"generateName": names::generated(name, uid) + "-"},
            "involvedObject": {
                "apiVersion": plan.api_version(),
                "kind": plan.name,
                "namespace": cluster.namespace,
                "name": name,
                "uid": uid,
            },
            "type": kind,
            "reason": reason,
            "message": message,
            "source": {"component": US},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let mut cluster = cluster.clone();
        cluster.deadline = cluster.deadline.clamped(EVENT_TIMEOUT, STALL_TIMEOUT);
        let _ = cluster.old_api::<Event>().create_unnamed(&event).await.inspect_err(|it| it.warn());
    }
}

/// Whoever is given the UID need not be allowed to read the plan.
pub async fn is_readable(cluster: &Cluster, name: &str) -> Result<bool> {
    let reply = cluster.metadata(Kind::INSTALL_PLAN).get(name).await;
    Ok(ErrorKind::Refused.tolerated(reply)?.is_some())
}

/// Leaves out nulls and empty lists, as the API server does.
pub fn tidy(value: Value) -> Value {
    let is_said = |value: &Value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty);
    match value {
        Value::Array(items) => items.into_iter().map(tidy).collect(),
        Value::Object(mut fields) => {
            fields.retain(|_, value| is_said(value));
            fields.into_iter().map(|(key, value)| (key, tidy(value))).collect()
        }
        other => other,
    }
}
