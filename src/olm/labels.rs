//! The labels and annotations that OLM sets or looks for.

/// OLM's cache sees only the objects that have this label.
pub const MANAGED: &str = "olm.managed";
/// OLM's network policies let a pod out of its namespace if it has this label and [`MANAGED`].
pub const UNPACK_REF: &str = "operatorframework.io/bundle-unpack-ref";
/// The label on the copy of a CSV that OLM puts into each namespace that the operator watches.
pub const COPIED_FROM: &str = "olm.copiedFrom";
/// These three labels take the place of an owner reference, which cannot cross namespaces.
pub const OWNER: &str = "olm.owner";
pub const OWNER_KIND: &str = "olm.owner.kind";
pub const OWNER_NAMESPACE: &str = "olm.owner.namespace";

/// An annotation on a CSV: the namespaces that the operator watches, separated by commas.
pub const TARGET_NAMESPACES: &str = "olm.targetNamespaces";
/// OLM sets this annotation from the plan when it creates the CSV, and passes it on to the pods.
pub const PROPERTIES: &str = "operatorframework.io/properties";
/// An annotation on a CSV, by which OLM distinguishes a copy from the original.
pub const OPERATOR_NAMESPACE: &str = "olm.operatorNamespace";
/// The prefix of annotations on a CRD. Each value is the `NAMESPACE/CSV` whose plan wrote the CRD.
pub const INSTALLED_ALONGSIDE: &str = "operatorframework.io/installed-alongside-";
/// Annotations on a bundle's ConfigMap.
pub const SOURCE_IMAGE: &str = "olm.sourceImage";
pub const CONTENT_ENCODING: &str = "olm.contentEncoding";
