//! Tells whether the API server has stored what was sent, since admission can change it. No I/O.

use std::collections::BTreeSet;

use crate::bundle::Annotations;
use crate::error::{ErrorKind, Result};
use crate::pack::{ConfigMap, labels};
use crate::text::{printable, some_of};

/// The labels and annotations that are not ours may change, and owners may be added.
pub fn check(sent: &ConfigMap, reply: &ConfigMap) -> Result<()> {
    let mut changes = Vec::new();
    let mut compare =
        |what: String, sent: Option<&[u8]>, stored: Option<&[u8]>| match (sent, stored) {
            (Some(_), None) => changes.push(format!("removes {what}")),
            (None, Some(_)) => changes.push(format!("adds {what}")),
            _ if sent != stored => changes.push(format!("changes {what}")),
            _ => {}
        };
    compare("the name".into(), bytes(Some(sent.name())), bytes(Some(reply.name())));

    let keys: BTreeSet<_> = sent.data.keys().chain(reply.data.keys()).collect();
    for key in keys {
        let [sent, stored] = [sent, reply].map(|part| part.data.get(key).map(String::as_bytes));
        compare(format!("the key {key}"), sent, stored);
    }
    let keys: BTreeSet<_> = sent.binary_data.keys().chain(reply.binary_data.keys()).collect();
    for key in keys {
        let [sent, stored] = [sent, reply].map(|part| Some(&*part.binary_data.get(key)?.0));
        compare(format!("the key {key}"), sent, stored);
    }
    for key in Annotations::STANDARD_KEYS.into_iter().chain(labels::OF_CONTENT) {
        let [sent, stored] = [sent, reply].map(|part| bytes(part.annotation(key)));
        compare(format!("the annotation {key}"), sent, stored);
    }
    if let Some(managed) = sent.label(labels::MANAGED) {
        let what = format!("the label {}", labels::MANAGED);
        compare(what, bytes(Some(managed)), bytes(reply.label(labels::MANAGED)));
    }
    for owner in sent.owners() {
        let identity = (&owner.uid, &owner.api_version, &owner.kind, &owner.name);
        let mut stored = reply.owners().iter();
        if !stored.any(|kept| (&kept.uid, &kept.api_version, &kept.kind, &kept.name) == identity) {
            changes.push(format!("removes the owner {}/{}", owner.kind.to_lowercase(), owner.name));
        }
    }

    if changes.is_empty() {
        return Ok(());
    }
    let (name, changes) = (sent.name(), some_of(changes));
    let message =
        format!("the cluster does not store configmap/{name} as it is sent: it {changes}");
    Err(ErrorKind::Refused.because(printable(&message)).help(
        "exempt the ConfigMap from the mutating webhook or policy that does this; \
         list the webhooks with: kubectl get mutatingwebhookconfigurations",
    ))
}

fn bytes(text: Option<&str>) -> Option<&[u8]> {
    text.map(str::as_bytes)
}
