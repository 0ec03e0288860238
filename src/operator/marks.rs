//! The labels and annotations by which we know our own objects.

use serde_json::Value;

use crate::cluster::Kind;
use crate::json::{Fields, put};

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const US: &str = env!("CARGO_PKG_NAME");
/// A label on the ConfigMaps that are records.
pub const RECORD: &str = "bundle-unpacker/record";
/// An annotation on plans and records, since a package's name need not be a legal label.
pub const PACKAGE: &str = "bundle-unpacker/package";
/// An annotation on plans: the fingerprint that their CSV is to have.
pub const FINGERPRINT: &str = "bundle-unpacker/fingerprint";

/// An object of ours. `body` is all but its type and its metadata.
pub fn object(kind: &Kind, namespace: &str, name: &str, mut body: Value) -> Value {
    put(&mut body, &["apiVersion"], kind.api_version());
    put(&mut body, &["kind"], &*kind.name);
    put(&mut body, &["metadata", "name"], name);
    put(&mut body, &["metadata", "labels", MANAGED_BY], US);
    if kind.namespaced {
        put(&mut body, &["metadata", "namespace"], namespace);
    }
    body
}

pub fn is_ours(object: &Value) -> bool {
    object.label(MANAGED_BY) == US
}
