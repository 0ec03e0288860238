//! An object of any kind that is to be written to the cluster.

use std::fmt::{self, Display};

use kube::core::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};

use super::json::merge;
use crate::k8s::Kind;
use crate::k8s::kind::Scope;

/// `launch` and `install` put this label on every object of their own. Its value is
/// [`PROGRAM_NAME`].
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const PROGRAM_NAME: &str = env!("CARGO_PKG_NAME");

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

    /// `body` has the top-level fields, and any further metadata.
    pub fn new(kind: Kind, namespace: &str, name: &str, body: Value) -> Self {
        let mut json = json!({"metadata": {"name": name}});
        merge(&mut json, body);
        merge(&mut json, json!({"apiVersion": kind.api_version(), "kind": kind.name}));
        Self { kind, name: name.to_owned(), json }.within(namespace)
    }

    /// Sets the namespace, unless the kind is cluster-scoped.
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
