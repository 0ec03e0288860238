//! Borrowing accessors for the metadata of any Kubernetes object.

use kube::Resource;

/// The limit on the total size of one object's annotation keys and values.
pub const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// Complements kube's `ResourceExt`, whose accessors clone. As in Go, a missing value is empty.
pub trait ObjectExt: Resource {
    fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    /// Tells a missing label from an empty one.
    fn label_opt(&self, key: &str) -> Option<&str> {
        Some(self.meta().labels.as_ref()?.get(key)?)
    }

    fn annotation(&self, key: &str) -> &str {
        self.annotation_opt(key).unwrap_or_default()
    }

    /// Tells a missing annotation from an empty one.
    fn annotation_opt(&self, key: &str) -> Option<&str> {
        Some(self.meta().annotations.as_ref()?.get(key)?)
    }

    /// Whether the object has been deleted, and is only waiting for its finalizers or containers.
    fn is_terminating(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }
}

impl<K: Resource> ObjectExt for K {}
