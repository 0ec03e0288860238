//! Helpers for Kubernetes' own objects, and for manifests of any kind. No I/O.

mod address;
pub mod cel_syntax;
mod change;
mod encoding;
mod extra_metadata;
mod groups;
mod json;
pub mod kind;
mod object_ext;
mod pattern;
mod pod_spec;
mod quantity;
mod reflect;
mod schema;
mod secret;
mod shapes;
mod validator;
mod view;

pub use self::address::parse_address;
pub use self::change::{Change, Stored};
pub use self::encoding::decode_base64;
pub use self::extra_metadata::ExtraMetadata;
pub use self::groups::is_custom_group;
pub use self::json::Json;
pub use self::kind::Kind;
pub use self::object_ext::{MAX_ANNOTATION_BYTES, ObjectExt};
pub use self::pattern::translate_pattern;
pub use self::pod_spec::PodSpecExt;
pub use self::quantity::parse_quantity;
pub use self::reflect::field_names;
pub use self::schema::{Schema, Struct, StructKind};
pub use self::secret::{is_plain_name, mentions_secret_kind};
pub use self::shapes::{
    KEYWORDS_SCHEMA, METADATA_SCHEMA, UNSUPPORTED_SCHEMA_KEYWORDS, schema_of_kind,
};
pub use self::validator::Validator;
pub use self::view::{field, view};
