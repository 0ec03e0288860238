//! Finds the objects that a plan must not write again. No I/O.
//!
//! A step overwrites its object, but people and operators write to ConfigMaps, Secrets and the like
//! too. So such an object stays as it is while the bundle has not changed it. The inventory has a
//! digest of each as it was last written. Where it has none, the previous bundle can tell.

use serde_json::Value;

use super::release::{Release, ShippedObject};
use crate::olm::Step;
use crate::toolbox::operator::inventory::Digests;
use crate::toolbox::operator::{fingerprint, labels};

/// These are always written. OLM notes on a CRD whose it is, and the rest are permissions.
const ALWAYS_WRITTEN: [&str; 6] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "ClusterServiceVersion",
    "CustomResourceDefinition",
    "Role",
    "RoleBinding",
];

/// The digest of each of a bundle's objects that may be left as it is.
pub fn digests(objects: &[ShippedObject]) -> Digests {
    let mut digests = Digests::new();
    for ShippedObject { step, json, .. } in objects {
        if !ALWAYS_WRITTEN.contains(&step.kind.as_str()) {
            digests.insert(step.to_string(), fingerprint::of_objects("", [&without_mark(json)]));
        }
    }
    digests
}

/// Those of the release's digests that were `written` already, without the `missing` objects.
pub fn unchanged_digests(release: &Release, written: &Digests, missing: &[Step]) -> Digests {
    let mut digests = release.digests.clone();
    digests.retain(|object, digest| written.get(object) == Some(digest));
    for step in missing {
        digests.remove(&step.to_string());
    }
    digests
}

/// A stored bundle has our annotation on some objects, and may have had no others there.
fn without_mark(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        let mut annotations = match metadata.remove("annotations") {
            Some(Value::Object(annotations)) => annotations,
            _ => serde_json::Map::new(),
        };
        annotations.remove(labels::INSTALL);
        metadata.insert("annotations".into(), annotations.into());
    }
    object
}
