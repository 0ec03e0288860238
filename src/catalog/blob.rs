//! One document of a catalog, which opm calls a blob, and the few fields of it that we keep.
//!
//! The fields are read from nodes, and not with serde, so that an error can name its line.

use semver::Version;

use super::channel::ChannelEntry;
use crate::olm::{Operator, Property};
use crate::text::count;
use crate::yaml::{self, Expected, Node};

/// All the keys that we read, at any depth. Go matches them in any letter case.
const KEYS: [&str; 30] = [
    "schema",
    "name",
    "package",
    "defaultChannel",
    "entries",
    "replaces",
    "skips",
    "skipRange",
    "image",
    "relatedImages",
    "properties",
    "type",
    "value",
    "packageName",
    "version",
    "release",
    "versionRange",
    "group",
    "kind",
    "label",
    "failureMessage",
    "all",
    "any",
    "not",
    "constraints",
    "gvk",
    "cel",
    "rule",
    "reference",
    "message",
];
/// The longest name, image or range. Each is compared and copied often.
const MAX_TEXT_BYTES: usize = 4096;

pub fn is_wanted_key(key: &str) -> bool {
    KEYS.iter().any(|wanted| wanted.eq_ignore_ascii_case(key))
}

pub enum Blob {
    Package { default_channel: String },
    Channel { name: String, entries: Vec<ChannelEntry> },
    Bundle(Box<CatalogBundle>),
    Deprecations(Vec<Deprecation>),
}

/// What a catalog says about a bundle.
#[derive(Debug)]
pub struct CatalogBundle {
    pub operator: Operator,
    /// Empty if the catalog holds the manifests in place of an image.
    pub image: String,
    pub related_images: Vec<String>,
    pub deprecation: Option<String>,
}

pub struct Deprecation {
    /// The schema of the deprecated blob, such as `olm.channel`.
    pub schema: String,
    pub name: String,
    pub message: String,
}

pub struct BlobError {
    /// The offset in the document.
    pub at: usize,
    pub message: String,
}

impl BlobError {
    fn new(node: &Node<'_>, message: impl Into<String>) -> Self {
        Self { at: node.at, message: message.into() }
    }

    fn wrong_type(node: &Node<'_>, what: &str, expected: Expected<'_>) -> Self {
        Self::new(node, format!("{what} is {}", node.instead_of(expected)))
    }
}

/// Gives the package that a document belongs to, or `None` if its schema is not one of OLM's.
pub fn package_of(root: &Node<'_>) -> Result<Option<String>, BlobError> {
    if !root.is_map() {
        return Err(BlobError::wrong_type(root, "the document", Expected::Map));
    }
    let key = match required_string(root, "schema")?.as_str() {
        "olm.package" => "name",
        "olm.channel" | "olm.bundle" | "olm.deprecations" => "package",
        _ => return Ok(None),
    };
    required_string(root, key).map(Some)
}

impl Blob {
    /// Reads a document for which [`package_of`] gave `package`.
    pub fn read(root: &Node<'_>, package: &str) -> Result<Self, BlobError> {
        Ok(match required_string(root, "schema")?.as_str() {
            "olm.package" => {
                Self::Package { default_channel: required_string(root, "defaultChannel")? }
            }
            "olm.channel" => Self::Channel {
                name: required_string(root, "name")?,
                entries: read_list(root, "entries", channel_entry)?,
            },
            "olm.bundle" => Self::Bundle(Box::new(bundle(root, package)?)),
            _ => Self::Deprecations(read_list(root, "entries", deprecation)?),
        })
    }
}

fn channel_entry(node: &Node<'_>) -> Result<ChannelEntry, BlobError> {
    Ok(ChannelEntry {
        name: required_string(node, "name")?,
        replaces: optional_string(node, "replaces")?,
        skips: read_list(node, "skips", |skip| string(skip, "an item of skips"))?,
        skip_range: optional_string(node, "skipRange")?,
    })
}

fn deprecation(node: &Node<'_>) -> Result<Deprecation, BlobError> {
    let Some(reference) = node.field(&["reference"]) else {
        return Err(BlobError::new(node, "reference is missing"));
    };
    let message = node.field(&["message"]).and_then(Node::text).unwrap_or_default();
    Ok(Deprecation {
        schema: required_string(reference, "schema")?,
        name: optional_string(reference, "name")?,
        message: format!("{message:.MAX_TEXT_BYTES$}"),
    })
}

fn bundle(root: &Node<'_>, package: &str) -> Result<CatalogBundle, BlobError> {
    let name = required_string(root, "name")?;
    let image = optional_string(root, "image")?;
    let mut properties = Vec::new();
    let mut versions = Vec::new();
    for node in list(root, "properties")? {
        let r#type = required_string(node, "type")?;
        let value = node.field(&["value"]);
        if r#type == Property::PACKAGE {
            versions.push(package_version(value.unwrap_or(node), package)?);
        }
        let value = match value {
            Some(value) if !Property::BULKY.contains(&r#type.as_str()) => yaml::to_value(value),
            _ => serde_json::Value::Null,
        };
        properties.push(Property { r#type, value });
    }
    let [version] = versions.as_slice() else {
        let message = format!("{name} needs one olm.package property, and has {}", versions.len());
        return Err(BlobError::new(root, message));
    };
    let holds_manifests =
        properties.iter().any(|property| property.r#type == Property::BUNDLE_OBJECT);
    if image.is_empty() && !holds_manifests {
        return Err(BlobError::new(root, format!("{name} has no image")));
    }
    Ok(CatalogBundle {
        operator: Operator::new(name, package.into(), version.clone(), &properties),
        related_images: read_list(root, "relatedImages", |node| optional_string(node, "image"))?,
        image,
        deprecation: None,
    })
}

/// Reads the value of an `olm.package` property.
fn package_version(value: &Node<'_>, package: &str) -> Result<Version, BlobError> {
    let package_name = required_string(value, "packageName")?;
    let mut version = required_string(value, "version")?;
    if package_name != package {
        let message = format!("packageName is {package_name}, in a bundle of {package}");
        return Err(BlobError::new(value, message));
    }
    // A release distinguishes rebuilds of one version, as build metadata does. opm forbids having
    // both.
    let release = optional_string(value, "release")?;
    if !release.is_empty() {
        version = format!("{version}+{release}");
    }
    version.parse().map_err(|_| {
        let node = value.field(&["version"]).unwrap_or(value);
        BlobError::new(node, format!("version is {version}, but must have the form 1.2.3"))
    })
}

/// A null counts as missing, as it does in Go.
fn optional_field<'n, 'a>(map: &'n Node<'a>, key: &str) -> Option<&'n Node<'a>> {
    map.field(&[key]).filter(|node| !node.is_null())
}

fn list<'n, 'a>(map: &'n Node<'a>, key: &str) -> Result<&'n [Node<'a>], BlobError> {
    let Some(node) = optional_field(map, key) else { return Ok(&[]) };
    node.as_list().ok_or_else(|| BlobError::wrong_type(node, key, Expected::List))
}

fn read_list<T>(
    map: &Node<'_>,
    key: &str,
    read_item: fn(&Node<'_>) -> Result<T, BlobError>,
) -> Result<Vec<T>, BlobError> {
    list(map, key)?.iter().map(read_item).collect()
}

fn required_string(map: &Node<'_>, key: &str) -> Result<String, BlobError> {
    let text = optional_string(map, key)?;
    if text.is_empty() {
        return Err(BlobError::new(map, format!("{key} is missing")));
    }
    Ok(text)
}

/// A missing field reads as the empty string.
fn optional_string(map: &Node<'_>, key: &str) -> Result<String, BlobError> {
    match optional_field(map, key) {
        Some(node) => string(node, key),
        None => Ok(String::new()),
    }
}

fn string(node: &Node<'_>, what: &str) -> Result<String, BlobError> {
    let Some(text) = node.text() else {
        return Err(BlobError::wrong_type(node, what, Expected::String));
    };
    if text.len() > MAX_TEXT_BYTES {
        let limit = count(MAX_TEXT_BYTES, "byte");
        return Err(BlobError::new(node, format!("{what} is longer than {limit}")));
    }
    Ok(text.into())
}
