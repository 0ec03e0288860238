//! Describes the Go types into which OLM decodes a bundle's objects.
//!
//! Go matches a field's name in any letter case, and drops the fields that its type lacks. To say
//! what OLM makes of a manifest, we need each type's fields as data. For Kubernetes' own types they
//! come from k8s-openapi, through [`Schema::of`] and [`field_names`](super::field_names).

use std::sync::LazyLock;

/// A pod's fields that are newer than the oldest Kubernetes version in k8s-openapi.
const NEWER_POD_FIELDS: [&str; 5] =
    ["fileKeyRef", "hostnameOverride", "podCertificate", "restartPolicyRules", "workloadRef"];

/// The type of one value.
#[derive(Clone)]
pub enum Schema {
    Any,
    String,
    Bool,
    Int32,
    Int64,
    Number,
    /// Base64 in a string.
    Bytes,
    IntOrString,
    Quantity,
    Time,
    /// A CSV's `spec.version`.
    Version,
    /// A CSV's `spec.release`.
    Release,
    List(Box<Schema>),
    /// A map with any keys.
    Map(Box<Schema>),
    Struct(Struct),
    /// A type that is described elsewhere, because it is used often or contains itself.
    Shared(&'static LazyLock<Schema>),
}

#[derive(Clone)]
pub struct Struct {
    pub kind: StructKind,
    pub fields: Vec<StructField>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StructKind {
    Kubernetes,
    Olm,
    /// One of OLM's structs to which authors often add harmless fields of their own.
    OlmWithExtras,
}

#[derive(Clone)]
pub struct StructField {
    pub name: &'static str,
    pub schema: Schema,
}

impl Schema {
    pub fn list(item: impl Into<Self>) -> Self {
        Self::List(Box::new(item.into()))
    }

    pub fn map(value: impl Into<Self>) -> Self {
        Self::Map(Box::new(value.into()))
    }
}

impl From<Struct> for Schema {
    fn from(fields: Struct) -> Self {
        Self::Struct(fields)
    }
}

impl Struct {
    pub fn new(kind: StructKind) -> Self {
        Self { kind, fields: Vec::new() }
    }

    /// Adds fields of one type. They replace any fields that have the same names.
    pub fn with(mut self, names: &[&'static str], schema: impl Into<Schema>) -> Self {
        let schema = schema.into();
        self.fields.retain(|field| !names.contains(&field.name));
        for name in names {
            self.fields.push(StructField { name, schema: schema.clone() });
        }
        self
    }

    /// Finds the field into which Go decodes this key.
    pub fn field(&self, key: &str) -> Option<&StructField> {
        self.fields.iter().find(|field| field.name.eq_ignore_ascii_case(key))
    }

    /// Whether a key that matches no field may be known to a newer Kubernetes.
    pub fn may_have_newer_field(&self, key: &str) -> bool {
        self.kind == StructKind::Kubernetes && NEWER_POD_FIELDS.contains(&key)
    }
}
