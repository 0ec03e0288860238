//! The labels and annotations that OLM sets or looks for.

/// OLM's cache sees only the objects that have this label.
pub const MANAGED: &str = "olm.managed";
/// The label on the copy of a CSV that OLM puts into each namespace that the operator watches.
pub const COPIED_FROM: &str = "olm.copiedFrom";

/// An annotation on a CSV: the namespaces that the operator watches, separated by commas.
pub const TARGET_NAMESPACES: &str = "olm.targetNamespaces";
/// OLM sets this annotation from the plan when it creates the CSV, and passes it on to the pods.
pub const PROPERTIES: &str = "operatorframework.io/properties";
/// An annotation on a CSV, by which OLM distinguishes a copy from the original.
pub const OPERATOR_NAMESPACE: &str = "olm.operatorNamespace";
/// Annotations on a bundle's ConfigMap.
pub const SOURCE_IMAGE: &str = "olm.sourceImage";
pub const CONTENT_ENCODING: &str = "olm.contentEncoding";
