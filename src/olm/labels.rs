//! The labels and annotations that OLM sets or looks for.

/// Without this label, OLM's cache never sees an object.
pub const MANAGED: &str = "olm.managed";
/// With [`MANAGED`], this label is what OLM's network policies let out of the namespace.
pub const UNPACK_REF: &str = "operatorframework.io/bundle-unpack-ref";
/// OLM copies a CSV into each namespace that the operator watches, with this label.
pub const COPIED_FROM: &str = "olm.copiedFrom";
/// These three labels stand in for an owner reference, which cannot cross namespaces.
pub const OWNER: &str = "olm.owner";
pub const OWNER_KIND: &str = "olm.owner.kind";
pub const OWNER_NAMESPACE: &str = "olm.owner.namespace";

/// An annotation on a CSV: the namespaces that it watches, separated by commas.
pub const TARGET_NAMESPACES: &str = "olm.targetNamespaces";
/// OLM sets this annotation from the plan as it creates the CSV, and passes it on to the pods.
pub const PROPERTIES: &str = "operatorframework.io/properties";
/// An annotation on a CSV, by which OLM tells a copy from the original.
pub const OPERATOR_NAMESPACE: &str = "olm.operatorNamespace";
/// Begins the key of an annotation on a CRD, whose value is the `NAMESPACE/CSV` that brought it.
pub const INSTALLED_ALONGSIDE: &str = "operatorframework.io/installed-alongside-";
/// Annotations on a bundle's ConfigMap.
pub const SOURCE_IMAGE: &str = "olm.sourceImage";
pub const CONTENT_ENCODING: &str = "olm.contentEncoding";
