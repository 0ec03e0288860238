//! Tells whether the API server has stored what was sent, since admission can change it. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

use crate::bundle::Annotations;
use crate::error::{ErrorKind, Result};
use crate::k8s::ObjectExt;
use crate::pack::{ConfigMapExt, labels};
use crate::reason::Reason;
use crate::text::{printable, some_of};

/// Admission may add owners, and may change the labels and annotations that are not ours.
pub fn check(sent: &ConfigMap, stored: &ConfigMap) -> Result<()> {
    let mut changes = Changes::default();
    changes.compare("the name", Some(sent.name()), Some(stored.name()));
    changes.compare_values(sent.text_values(), stored.text_values());
    changes.compare_values(sent.binary_values(), stored.binary_values());
    for key in Annotations::STANDARD_KEYS.into_iter().chain(labels::OF_CONTENT) {
        let what = format!("the annotation {key}");
        changes.compare(&what, sent.annotation_opt(key), stored.annotation_opt(key));
    }
    if let Some(managed) = sent.label_opt(labels::MANAGED) {
        let what = format!("the label {}", labels::MANAGED);
        changes.compare(&what, Some(managed), stored.label_opt(labels::MANAGED));
    }
    for owner in sent.owner_references() {
        let kept = stored.owner_references().iter().any(|other| is_same_object(owner, other));
        if !kept {
            let kind = owner.kind.to_lowercase();
            changes.0.push(format!("removes the owner {kind}/{}", owner.name));
        }
    }

    if changes.0.is_empty() {
        return Ok(());
    }
    let message = format!(
        "the cluster does not store configmap/{} as it is sent: it {}",
        sent.name(),
        some_of(changes.0),
    );
    Err(ErrorKind::Refused.because(printable(&message)).reason(Reason::AdmissionDenied).help(
        "exempt the ConfigMap from the mutating webhook or policy that does this; \
         list the webhooks with: kubectl get mutatingwebhookconfigurations",
    ))
}

/// Phrases such as `removes the key a.yaml`.
#[derive(Default)]
struct Changes(Vec<String>);

impl Changes {
    fn compare<T: PartialEq>(&mut self, what: &str, sent: Option<T>, stored: Option<T>) {
        match (sent, stored) {
            (Some(_), None) => self.0.push(format!("removes {what}")),
            (None, Some(_)) => self.0.push(format!("adds {what}")),
            (Some(sent), Some(stored)) if sent != stored => self.0.push(format!("changes {what}")),
            _ => {}
        }
    }

    fn compare_values<T: PartialEq>(
        &mut self,
        sent: &BTreeMap<String, T>,
        stored: &BTreeMap<String, T>,
    ) {
        let keys: BTreeSet<_> = sent.keys().chain(stored.keys()).collect();
        for key in keys {
            self.compare(&format!("the key {key}"), sent.get(key), stored.get(key));
        }
    }
}

fn is_same_object(a: &OwnerReference, b: &OwnerReference) -> bool {
    a.uid == b.uid && a.api_version == b.api_version && a.kind == b.kind && a.name == b.name
}
