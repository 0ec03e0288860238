//! An object that we mean to write, and what a write did.

use std::fmt::{self, Display};

use kube::core::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};

use super::kind::{Kind, Scope};

/// A label on all that `launch` and `install` make, with the value [`US`].
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const US: &str = env!("CARGO_PKG_NAME");

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub kind: Kind,
    pub name: String,
    pub json: Value,
}

impl Manifest {
    /// The manifest of a typed object.
    pub fn of<K>(object: &K) -> Self
    where
        K: k8s_openapi::Metadata<Ty = ObjectMeta, Scope: Scope> + Serialize,
    {
        let name = object.metadata().name.clone().unwrap_or_default();
        Self { kind: Kind::of::<K>(), name, json: json!(object) }
    }

    /// One of our own. `body` has the top-level fields, and any further metadata.
    pub fn new(kind: Kind, namespace: Option<&str>, name: &str, body: Value) -> Self {
        let mut labelled = json!({"metadata": {"labels": {MANAGED_BY: US}}});
        merge(&mut labelled, body);
        Self::bare(kind, namespace.unwrap_or_default(), name, labelled)
    }

    /// The same without our label. The kind decides whether it has the namespace.
    pub fn bare(kind: Kind, namespace: &str, name: &str, body: Value) -> Self {
        let mut json = json!({"metadata": {"name": name}});
        merge(&mut json, body);
        merge(&mut json, json!({"apiVersion": kind.api_version(), "kind": kind.name}));
        Self { kind, name: name.to_owned(), json }.within(namespace)
    }

    pub fn within(mut self, namespace: &str) -> Self {
        if self.kind.namespaced && !namespace.is_empty() {
            merge(&mut self.json, json!({"metadata": {"namespace": namespace}}));
        }
        self
    }
}

impl Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind.with_name(&self.name))
    }
}

/// Lays `over` on `base`: maps key by key, and all else whole.
pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}

/// What a write did to an object. It displays in kubectl's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// The object did not exist.
    Created,
    /// The object existed, and was updated.
    Configured,
    /// The object was as it should be, so nothing was written.
    Unchanged,
}

impl Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What became of one ConfigMap. It displays as `configmap/NAME created`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stored {
    /// The ConfigMap's name.
    pub name: String,
    /// What the write did to it.
    pub change: Change,
}

impl Display for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "configmap/{} {}", self.name, self.change)
    }
}
