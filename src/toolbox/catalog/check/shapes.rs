//! Describes the Go types into which opm decodes a catalog's documents and their properties.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::bundle::csv::CSV_SCHEMA;
use crate::k8s::{Schema, Struct, StructKind};
use crate::olm::Property;
use crate::toolbox::catalog::documents::{
    BUNDLE, CHANNEL, CSV_METADATA, DEPRECATIONS, METADATA_FIELDS, PACKAGE,
};

pub fn of_document(schema: &str) -> Option<&'static Schema> {
    static SHAPES: LazyLock<BTreeMap<&str, Schema>> = LazyLock::new(|| {
        let property = strings(&["type"]).with(&["value"], Schema::Any);
        let document = |names| {
            strings(names)
                .with(&["schema"], Schema::String)
                .with(&["properties"], Schema::list(property.clone()))
        };
        let icon = strings(&["base64data", "mediatype"]);
        let entry = strings(&["name", "replaces", "skipRange"])
            .with(&["skips"], Schema::list(Schema::String));
        let image = strings(&["name", "image"]);
        let deprecation = strings(&["message"]).with(&["reference"], strings(&["schema", "name"]));

        let shapes = [
            (PACKAGE, document(&["name", "defaultChannel", "description"]).with(&["icon"], icon)),
            (CHANNEL, document(&["name", "package"]).with(&["entries"], Schema::list(entry))),
            (
                BUNDLE,
                document(&["name", "package", "image"])
                    .with(&["relatedImages"], Schema::list(image)),
            ),
            (DEPRECATIONS, document(&["package"]).with(&["entries"], Schema::list(deprecation))),
        ];
        shapes.into_iter().map(|(schema, shape)| (schema, shape.into())).collect()
    });
    SHAPES.get(schema)
}

pub fn of_property(property_type: &str) -> Option<&'static Schema> {
    static SHAPES: LazyLock<BTreeMap<&str, Schema>> = LazyLock::new(|| {
        let shapes = [
            (Property::PACKAGE, strings(&["packageName", "version", "release"])),
            ("olm.package.required", strings(&["packageName", "versionRange"])),
            (Property::GVK, strings(&["group", "kind", "version"])),
            (Property::REQUIRED_GVK, strings(&["group", "kind", "version"])),
            (Property::BUNDLE_OBJECT, strings(&["data"])),
            (CSV_METADATA, csv_metadata()),
        ];
        shapes.into_iter().map(|(name, shape)| (name, shape.into())).collect()
    });
    SHAPES.get(property_type)
}

/// Its fields have the types of the CSV's fields that they repeat.
fn csv_metadata() -> Struct {
    let mut metadata = strings(&[]);
    for (name, path) in METADATA_FIELDS {
        let schema = path.split('/').try_fold(&*CSV_SCHEMA, |schema, key| match schema {
            Schema::Struct(fields) => Some(&fields.field(key)?.schema),
            _ => None,
        });
        metadata = metadata.with(&[name], schema.cloned().unwrap_or(Schema::Any));
    }
    metadata
}

/// Anyone may add fields to a catalog, so only those that look like typos are reported.
fn strings(names: &[&'static str]) -> Struct {
    Struct::new(StructKind::OlmWithExtras).with(names, Schema::String)
}
