//! Reads the versions of a CRD.
//!
//! The CRD may be v1 or v1beta1. k8s-openapi has no type for v1beta1, so both are read as JSON.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::k8s::Json;
use crate::toolbox::json::JsonExt;

/// The keys of a CRD's spec that [`Version`] reads.
pub const VERSION_KEYS: [&str; 5] =
    ["versions", "version", "validation", "subresources", "additionalPrinterColumns"];

/// One API version of a CRD.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    crd_spec: &'a Value,
    /// Its entry in `spec.versions`. This is null if a v1beta1 CRD has only `spec.version`.
    entry: &'a Value,
}

impl<'a> Version<'a> {
    pub fn is_served(self) -> bool {
        self.entry.is_null() || self.entry.is_true("served")
    }

    pub fn is_storage(self) -> bool {
        self.entry.is_null() || self.entry.is_true("storage")
    }

    pub fn schema(self) -> &'a Value {
        self.own_or_shared("schema/openAPIV3Schema", "validation/openAPIV3Schema")
    }

    pub fn subresources(self) -> &'a Value {
        self.own_or_shared("subresources", "subresources")
    }

    /// All of its fields that have no method here, as v1 spells them and without their defaults.
    pub fn other_fields(self) -> Map<String, Value> {
        let mut fields = Map::new();
        for (key, value) in self.entry.members("") {
            let has_method =
                matches!(key.as_str(), "name" | "served" | "storage" | "schema" | "subresources");
            if !has_method && *value != false {
                fields.insert(key.clone(), value.clone());
            }
        }
        let columns = self.own_or_shared("additionalPrinterColumns", "additionalPrinterColumns");
        let columns = columns.items("").iter().map(printer_column).collect();
        fields.insert("additionalPrinterColumns".into(), columns);
        fields
    }

    /// A v1beta1 CRD may give a setting once for all its versions, at `path_in_spec`.
    fn own_or_shared(self, path_in_entry: &str, path_in_spec: &str) -> &'a Value {
        match self.entry.at(path_in_entry) {
            Value::Null => self.crd_spec.at(path_in_spec),
            own => own,
        }
    }
}

fn printer_column(written: &Value) -> Value {
    let mut column = Map::new();
    for (key, value) in written.members("") {
        if *value != 0 && value != "" {
            column.insert(key.replace("JSONPath", "jsonPath"), value.clone());
        }
    }
    column.into()
}

/// A CRD's versions, by name.
pub fn versions(crd: &Value) -> BTreeMap<&str, Version<'_>> {
    let crd_spec = crd.at("spec");
    let mut versions = BTreeMap::new();
    if !crd_spec.text("version").is_empty() {
        versions.insert(crd_spec.text("version"), Version { crd_spec, entry: &Value::Null });
    }
    for entry in crd_spec.items("versions") {
        versions.insert(entry.text("name"), Version { crd_spec, entry });
    }
    versions
}

pub fn served_versions(crd: &Value) -> Vec<&str> {
    let served = versions(crd).into_iter().filter(|(_, version)| version.is_served());
    served.map(|(name, _)| name).collect()
}

pub fn storage_version(crd: &Value) -> Option<(&str, Version<'_>)> {
    versions(crd).into_iter().find(|(_, version)| version.is_storage())
}
