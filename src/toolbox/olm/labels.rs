//! All of OLM's labels and annotations. Those that only the toolbox needs are defined here.

pub use crate::olm::labels::*;

/// OLM's network policies let a pod out of its namespace if it has this label and [`MANAGED`].
pub const UNPACK_REF: &str = "operatorframework.io/bundle-unpack-ref";
/// These three labels take the place of an owner reference, which cannot cross namespaces.
pub const OWNER: &str = "olm.owner";
pub const OWNER_KIND: &str = "olm.owner.kind";
pub const OWNER_NAMESPACE: &str = "olm.owner.namespace";
/// An annotation on a CSV, with the name of its OperatorGroup.
pub const OPERATOR_GROUP: &str = "olm.operatorGroup";
/// The prefix of annotations on a CRD. Each value is the `NAMESPACE/CSV` whose plan wrote the CRD.
pub const INSTALLED_ALONGSIDE: &str = "operatorframework.io/installed-alongside-";
