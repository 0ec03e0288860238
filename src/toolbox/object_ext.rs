//! Further accessors for an object's metadata, which only the toolbox needs.

use kube::Resource;

use crate::k8s::ObjectExt;

/// As in [`ObjectExt`], a missing value is empty.
pub trait MetadataExt: ObjectExt {
    /// Empty for a cluster-scoped object.
    fn namespace_name(&self) -> &str {
        self.meta().namespace.as_deref().unwrap_or_default()
    }

    fn label(&self, key: &str) -> &str {
        self.label_opt(key).unwrap_or_default()
    }
}

impl<K: Resource> MetadataExt for K {}

/// The names of `objects`, separated by commas, for use in a message.
pub fn joined_names<'a, K: Resource + 'a>(objects: impl IntoIterator<Item = &'a K>) -> String {
    let names: Vec<&str> = objects.into_iter().map(ObjectExt::name).collect();
    names.join(", ")
}
