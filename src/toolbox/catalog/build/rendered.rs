//! Describes a bundle for a catalog, with the properties and related images that `opm render` gives.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use semver::Version;
use serde_json::{Map, Value, json};

use crate::bundle::{Bundle, CRD_KIND, Entry};
use crate::catalog::channel::ChannelEntry;
use crate::error::{ErrorKind, Result};
use crate::k8s::{Json, ObjectExt, PodSpecExt, decode_base64};
use crate::oci::reference::Reference;
use crate::olm::{ApiKind, Operator, Property};
use crate::text::printable;
use crate::toolbox::catalog::documents::{BUNDLE, CSV_METADATA, METADATA_FIELDS};
use crate::yaml::Node;

/// All that a catalog needs of a bundle, so that the bundle itself can be dropped.
pub struct RenderedBundle {
    /// The source, as the user named it.
    pub source: String,
    pub package: String,
    /// Its build metadata is the bundle's release, if it has one.
    pub version: Version,
    pub channels: Vec<String>,
    pub default_channel: Option<String>,
    pub entry: ChannelEntry,
    pub icon: Option<Value>,
    pub document: Value,
    pub operator: Operator,
}

impl RenderedBundle {
    /// A bundle that is not in a registry has no image, so its document holds its manifests.
    pub fn of(bundle: &Bundle, source: String) -> Result<Self> {
        let csv = bundle.decoded_csv()?;
        let image = pinned_image(bundle);
        let invalid = |why: &str| ErrorKind::Invalid.because(printable(&format!("{source} {why}")));

        let channels: Vec<String> =
            bundle.annotations.channels().into_iter().map(Into::into).collect();
        if channels.is_empty() {
            let help = "set operators.operatorframework.io.bundle.channels.v1 in annotations.yaml";
            return Err(invalid("names no channel").help(help));
        }
        let (written, release) = (&bundle.csv.spec.version, &bundle.csv.spec.release);
        let full =
            if release.is_empty() { written.clone() } else { format!("{written}+{release}") };
        let Ok(version) = full.parse::<Version>() else {
            let help = "give spec.version three numbers and no v, and no build if it has a release";
            return Err(
                invalid(&format!("has the version \"{full:.100}\", which opm refuses")).help(help)
            );
        };

        let mut properties = properties(bundle)?;
        let operator = Operator::new(
            bundle.name().into(),
            bundle.package().into(),
            version.clone(),
            &properties,
        );
        match &image {
            Some(_) => properties
                .push(Property { r#type: CSV_METADATA.into(), value: csv_metadata(bundle, &csv)? }),
            None => properties.extend(objects(bundle)?),
        }
        let document = json!({
            "schema": BUNDLE,
            "package": bundle.package(),
            "name": bundle.name(),
            "image": image.as_deref().unwrap_or_default(),
            "properties": properties,
            "relatedImages": related_images(bundle, &csv, image.as_deref()),
        });

        let icon = csv.items("spec/icon").first().filter(|icon| {
            decode_base64(icon.text("base64data")).is_some_and(|image| !image.is_empty())
        });
        Ok(Self {
            package: bundle.package().into(),
            version,
            channels,
            default_channel: bundle.annotations.default_channel().map(Into::into),
            entry: ChannelEntry {
                name: bundle.name().into(),
                replaces: bundle.csv.replaces().into(),
                skips: bundle.csv.spec.skips.clone(),
                skip_range: bundle.csv.annotation("olm.skipRange").into(),
            },
            icon: icon.cloned(),
            document,
            operator,
            source,
        })
    }
}

fn pinned_image(bundle: &Bundle) -> Option<String> {
    let reference =
        Reference::parse(bundle.origin.image.as_deref()?.trim_start_matches("docker://")).ok()?;
    Some(format!("{}@{}", reference.name(), bundle.digest()?))
}

/// They are sorted by type and value, and each is there once.
fn properties(bundle: &Bundle) -> Result<Vec<Property>> {
    let csv = &bundle.csv;
    let mut package = json!({"packageName": bundle.package(), "version": csv.spec.version});
    omit_if_empty(&mut package, "release", csv.spec.release.as_str().into());

    let mut properties = vec![Property { r#type: Property::PACKAGE.into(), value: package }];
    for declared in bundle.properties()? {
        match declared.api() {
            Some(api) => properties.push(Property::of_api(&declared.r#type, &api)),
            // The CSV's own version counts, since OLM installs that.
            None if declared.r#type == Property::PACKAGE => {}
            None => properties.push(declared),
        }
    }
    let crds = bundle.entries.iter().filter(|entry| entry.is_of_kind(CRD_KIND));
    let served = csv.spec.api_services.owned.iter().map(|service| service.api());
    for api in crds.flat_map(apis_of_crd).chain(served) {
        properties.push(Property::of_api(Property::GVK, &api));
    }
    for api in csv.required_apis() {
        properties.push(Property::of_api(Property::REQUIRED_GVK, &api));
    }
    properties.sort_by_cached_key(|property| (property.r#type.clone(), property.value.to_string()));
    properties.dedup();
    Ok(properties)
}

fn omit_if_empty(map: &mut Value, key: &str, value: Value) {
    if let Some(map) = map.as_object_mut()
        && !is_empty(&value)
    {
        map.insert(key.into(), value);
    }
}

/// opm counts each version of a CRD, whether it is served or not.
fn apis_of_crd(entry: &Entry) -> Vec<ApiKind> {
    let Some((_, crd)) = entry.parse() else { return Vec::new() };
    let text = |path: &[&str]| crd.root.field(path).and_then(Node::as_written).unwrap_or_default();
    let listed = crd.root.field(&["spec", "versions"]).map(Node::items).unwrap_or_default();
    let versions = listed.iter().filter_map(|version| version.field(&["name"])?.as_written());
    versions
        .chain([text(&["spec", "version"])])
        .filter(|version| !version.is_empty())
        .map(|version| {
            ApiKind::new(text(&["spec", "group"]), version, text(&["spec", "names", "kind"]))
        })
        .collect()
}

fn objects(bundle: &Bundle) -> Result<Vec<Property>> {
    let mut properties = Vec::new();
    for (entry, _) in bundle.objects() {
        let data = BASE64_STANDARD.encode(entry.value()?.to_string());
        properties.push(Property {
            r#type: Property::BUNDLE_OBJECT.into(),
            value: json!({"data": data}),
        });
    }
    Ok(properties)
}

/// Those that the CSV lists, the bundle's own and those of the operator's containers, by image.
fn related_images(bundle: &Bundle, csv: &Value, bundle_image: Option<&str>) -> Vec<Value> {
    let mut related: Vec<(&str, &str)> = csv
        .items("spec/relatedImages")
        .iter()
        .map(|entry| (entry.text("image"), entry.text("name")))
        .collect();
    let mut listed: BTreeSet<&str> = related.iter().map(|(image, _)| *image).collect();
    let containers = bundle.csv.pod_specs().flat_map(PodSpecExt::all_containers);
    for image in containers.filter_map(|container| container.image.as_deref()).chain(bundle_image) {
        if listed.insert(image) {
            related.push((image, ""));
        }
    }
    related.sort_by_key(|(image, _)| *image);
    related.into_iter().map(|(image, name)| json!({"name": name, "image": image})).collect()
}

/// The CSV's fields, as they come out of opm's Go types.
fn csv_metadata(bundle: &Bundle, csv: &Value) -> Result<Value> {
    // Go never leaves a struct out.
    let mut metadata = json!({"apiServiceDefinitions": {}, "crdDescriptions": {}, "provider": {}});
    for (name, path) in METADATA_FIELDS {
        omit_if_empty(&mut metadata, name, as_go_writes(name, csv.at(path)));
    }

    // These are maps, in which an empty value stays, and a null is an empty string.
    let written = bundle.csv_entry().map(Entry::respelled).transpose()?.unwrap_or_default();
    for name in ["annotations", "labels"] {
        let values = written.at("metadata").members(name);
        omit_if_empty(
            &mut metadata,
            name,
            values.map(|(key, value)| (key, value.text(""))).collect(),
        );
    }
    Ok(metadata)
}

/// Leaves out the empty fields of a struct, apart from those that Go always writes.
fn as_go_writes(key: &str, value: &Value) -> Value {
    match value {
        _ if key == "value" => value.clone(),
        Value::Array(items) => items.iter().map(|item| as_go_writes(key, item)).collect(),
        Value::Object(members) => {
            let mut written = match key {
                "owned" | "required" | "resources" => {
                    json!({"name": "", "kind": "", "version": ""})
                }
                "nativeAPIs" => json!({"group": "", "kind": "", "version": ""}),
                "installModes" => json!({"type": "", "supported": false}),
                "specDescriptors" | "statusDescriptors" | "actionDescriptors" => {
                    json!({"path": ""})
                }
                _ => Map::new().into(),
            };
            for (key, member) in members {
                match (key.as_str(), written.as_object_mut()) {
                    ("value" | "group", Some(map)) => drop(map.insert(key.clone(), member.clone())),
                    _ => omit_if_empty(&mut written, key, as_go_writes(key, member)),
                }
            }
            written
        }
        scalar => scalar.clone(),
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        other => *other == 0,
    }
}
