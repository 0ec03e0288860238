//! The InstallPlan, as the owner of everything that a launch creates.

use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};

use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::k8s::ExtraMetadata;
use crate::names;
use crate::olm::labels::MANAGED;
use crate::retry::STALL_TIMEOUT;
use crate::store::Owner;
use crate::text::count;
use crate::toolbox::manifest::{MANAGED_BY, US};

/// The API server's limit on an Event's message.
const MAX_EVENT_MESSAGE_BYTES: usize = 1024;
/// Recording the Event may take this long even if the deadline has passed.
const MIN_EVENT_TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Clone, Debug)]
pub struct Plan {
    pub owner: Owner,
    /// This is unknown in a dry run that has neither `-n` nor a cluster.
    pub namespace: Option<String>,
    /// What the user wants on each object that the launch creates.
    pub extra_metadata: ExtraMetadata,
}

impl Plan {
    /// The metadata of an object that the plan owns.
    pub fn child_metadata(&self, name: &str) -> ObjectMeta {
        let mut metadata = ObjectMeta {
            name: Some(name.into()),
            namespace: self.namespace.clone(),
            labels: Some([(MANAGED_BY.into(), US.into()), (MANAGED.into(), "true".into())].into()),
            owner_references: Some(vec![self.owner.reference()]),
            ..ObjectMeta::default()
        };
        self.extra_metadata.add_to(&mut metadata);
        metadata
    }

    /// A name that contains `word`. The same plan, word and `identity` always give the same name.
    pub fn child_name(&self, word: &str, identity: &str) -> String {
        let plan = &self.owner.name;
        names::generated(&format!("{plan}-{word}"), &format!("{plan}\n{word}\n{identity}"))
    }

    /// A Secret with one key, which the plan owns.
    pub fn secret(&self, name: &str, type_: &str, key: &str, value: Vec<u8>) -> Secret {
        Secret {
            metadata: self.child_metadata(name),
            type_: Some(type_.into()),
            data: Some([(key.into(), ByteString(value))].into()),
            ..Secret::default()
        }
    }

    /// Records a summary that `kubectl describe installplan` shows. A failure is only a warning.
    pub async fn record_event(&self, cluster: &Cluster, has_waited: bool, results: &[Result<()>]) {
        let mut cluster = cluster.clone();
        cluster.deadline = cluster.deadline.clamped(MIN_EVENT_TIMEOUT, STALL_TIMEOUT);
        let event = self.event(has_waited, results);
        if let Err(error) = cluster.api().create(&PostParams::default(), &event).await {
            Error::from(error).warn();
        }
    }

    fn event(&self, has_waited: bool, results: &[Result<()>]) -> Event {
        let bundles = count(results.len(), "bundle");
        let errors = results.iter().filter_map(|result| result.as_ref().err());
        let causes: Vec<_> = errors.map(|error| error.message.replace('\n', "; ")).collect();
        let (type_, reason, mut message) = if !causes.is_empty() {
            let message = format!("{} of {bundles} failed: {}", causes.len(), causes.join("; "));
            ("Warning", "UnpackFailed", message)
        } else if has_waited {
            ("Normal", "Unpacked", format!("Unpacked {bundles}"))
        } else {
            ("Normal", "UnpackLaunched", format!("Launched {bundles}"))
        };
        message.truncate(message.floor_char_boundary(MAX_EVENT_MESSAGE_BYTES));

        let plan = self.owner.reference();
        let now = Time(Timestamp::now());
        let mut metadata = ObjectMeta {
            generate_name: Some(names::generated(&plan.name, &plan.uid) + "-"),
            ..ObjectMeta::default()
        };
        self.extra_metadata.add_to(&mut metadata);
        Event {
            metadata,
            involved_object: ObjectReference {
                api_version: Some(plan.api_version),
                kind: Some(plan.kind),
                namespace: self.namespace.clone(),
                name: Some(plan.name),
                uid: Some(plan.uid),
                ..ObjectReference::default()
            },
            type_: Some(type_.into()),
            reason: Some(reason.into()),
            message: Some(message),
            source: Some(EventSource { component: Some(US.into()), host: None }),
            first_timestamp: Some(now.clone()),
            last_timestamp: Some(now),
            count: Some(1),
            ..Event::default()
        }
    }
}
