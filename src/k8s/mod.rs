//! Helpers for Kubernetes' own objects, and for manifests of any kind. No I/O.

mod core;
mod crd_fields;
mod groups;
mod json;
mod kind;
mod manifest;
mod object;
mod object_ext;
mod pod_spec;
mod quantity;
mod reflect;
mod schema;
mod secret;
mod view;
mod workloads;

pub use self::core::{Event, RoleBinding, Secret, ServiceAccount};
pub use self::crd_fields::{UNSUPPORTED_SCHEMA_KEYWORDS, crd_field_names};
pub use self::groups::is_custom_group;
pub use self::json::Json;
pub(crate) use self::kind::resource;
pub use self::kind::{Kind, Resource, Scope};
pub use self::manifest::{Change, MANAGED_BY, Manifest, Stored, US, merge};
pub use self::object::{Metadata, Object, ObjectRef};
pub use self::object_ext::{MAX_ANNOTATION_BYTES, ObjectExt, joined_names};
pub use self::pod_spec::PodSpecExt;
pub use self::quantity::parse_quantity;
pub use self::reflect::field_names;
pub use self::schema::{Schema, Struct, StructKind};
pub use self::secret::{is_plain_name, mentions_secret_kind};
pub use self::view::{field, view};
pub use self::workloads::{ContainerStatus, Deployment, Job, Pod, StateDetails, literal};
