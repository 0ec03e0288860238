//! One document of a catalog, which opm calls a blob, and the little of it that we keep.

use super::channel::Entry;
use crate::olm::{Operator, Property};
use crate::text::count;
use crate::yaml::{self, Node, Value};

/// All that we read, at any depth. Go matches them in any letter case.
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
/// Of a name, an image or a range. Each is compared and copied often.
const MAX_TEXT_BYTES: usize = 4096;

pub fn is_wanted(key: &str) -> bool {
    KEYS.iter().any(|it| it.eq_ignore_ascii_case(key))
}

pub enum Blob {
    Package { default_channel: String },
    Channel { name: String, entries: Vec<Entry> },
    Bundle(Box<Bundle>),
    Deprecations(Vec<Deprecation>),
}

#[derive(Debug)]
pub struct Bundle {
    pub operator: Operator,
    /// Empty if the catalog holds the manifests in its place.
    pub image: String,
    pub related_images: Vec<String>,
    pub deprecation: Option<String>,
}

pub struct Deprecation {
    pub schema: String,
    pub name: String,
    pub message: String,
}

/// What is wrong, and its offset in the document.
pub type Slip = (usize, String);

/// The package that a document belongs to. `None` if its schema is not one of OLM's.
pub fn package_of(root: &Node<'_>) -> Result<Option<String>, Slip> {
    if !matches!(root.value, Value::Map(_)) {
        return Err((root.at, format!("the document is {}", root.instead_of(yaml::Expected::Map))));
    }
    match name(root, "schema")?.as_str() {
        "olm.package" => name(root, "name").map(Some),
        "olm.channel" | "olm.bundle" | "olm.deprecations" => name(root, "package").map(Some),
        _ => Ok(None),
    }
}

impl Blob {
    pub fn read(root: &Node<'_>, package: &str) -> Result<Self, Slip> {
        Ok(match text(root, "schema")?.as_str() {
            "olm.package" => Self::Package { default_channel: name(root, "defaultChannel")? },
            "olm.channel" => {
                Self::Channel { name: name(root, "name")?, entries: each(root, "entries", entry)? }
            }
            "olm.bundle" => Self::Bundle(bundle(root, package)?.into()),
            _ => Self::Deprecations(each(root, "entries", deprecation)?),
        })
    }
}

fn entry(node: &Node<'_>) -> Result<Entry, Slip> {
    Ok(Entry {
        name: name(node, "name")?,
        replaces: text(node, "replaces")?,
        skips: each(node, "skips", |skip| string(skip, "an item of skips"))?,
        skip_range: text(node, "skipRange")?,
    })
}

fn deprecation(node: &Node<'_>) -> Result<Deprecation, Slip> {
    let reference = node.field(&["reference"]).ok_or((node.at, "reference is missing".into()))?;
    let message = node.field(&["message"]).and_then(Node::text).unwrap_or_default();
    let (schema, message) = (name(reference, "schema")?, format!("{message:.MAX_TEXT_BYTES$}"));
    Ok(Deprecation { schema, name: text(reference, "name")?, message })
}

fn bundle(root: &Node<'_>, package: &str) -> Result<Bundle, Slip> {
    let (own_name, image) = (name(root, "name")?, text(root, "image")?);
    let (mut versions, mut holds_manifests) = (Vec::new(), false);
    let properties = each(root, "properties", |node| {
        let (r#type, value) = (name(node, "type")?, node.field(&["value"]));
        if r#type == Property::PACKAGE {
            versions.push(version(value.unwrap_or(node), package)?);
        }
        holds_manifests |= r#type == Property::BUNDLE_OBJECT;
        let value = value.filter(|_| !Property::BULKY.contains(&&*r#type));
        Ok(Property { r#type, value: value.map(yaml::to_value).unwrap_or_default() })
    })?;
    let [version] = versions.try_into().map_err(|all: Vec<_>| {
        (root.at, format!("{own_name} needs one olm.package property, and has {}", all.len()))
    })?;
    if image.is_empty() && !holds_manifests {
        return Err((root.at, format!("{own_name} has no image")));
    }
    Ok(Bundle {
        operator: Operator::new(own_name, package.into(), version, &properties),
        related_images: each(root, "relatedImages", |node| text(node, "image"))?,
        image,
        deprecation: None,
    })
}

/// From the value of an `olm.package` property.
fn version(value: &Node<'_>, package: &str) -> Result<semver::Version, Slip> {
    let (named, version) = (name(value, "packageName")?, name(value, "version")?);
    if named != package {
        return Err((value.at, format!("packageName is {named}, in a bundle of {package}")));
    }
    let at = value.field(&["version"]).unwrap_or(value).at;
    // A release tells rebuilds of one version apart, as build metadata does. opm forbids having both.
    let version = match text(value, "release")? {
        release if release.is_empty() => version,
        release => format!("{version}+{release}"),
    };
    version.parse().map_err(|_| (at, format!("version is {version}, but must have the form 1.2.3")))
}

fn each<T>(
    map: &Node<'_>,
    key: &str,
    read: impl FnMut(&Node<'_>) -> Result<T, Slip>,
) -> Result<Vec<T>, Slip> {
    match map.field(&[key]).filter(|it| !it.is_null()) {
        None => Ok(Vec::new()),
        Some(Node { value: Value::List(items), .. }) => items.iter().map(read).collect(),
        Some(other) => {
            Err((other.at, format!("{key} is {}", other.instead_of(yaml::Expected::List))))
        }
    }
}

fn name(map: &Node<'_>, key: &str) -> Result<String, Slip> {
    match text(map, key)? {
        name if name.is_empty() => Err((map.at, format!("{key} is missing"))),
        name => Ok(name),
    }
}

/// Empty if it is missing.
fn text(map: &Node<'_>, key: &str) -> Result<String, Slip> {
    map.field(&[key]).filter(|it| !it.is_null()).map_or(Ok(String::new()), |it| string(it, key))
}

fn string(node: &Node<'_>, what: &str) -> Result<String, Slip> {
    let wrong = match node.text() {
        Some(text) if text.len() <= MAX_TEXT_BYTES => return Ok(text.into()),
        Some(_) => format!("longer than {}", count(MAX_TEXT_BYTES, "byte")),
        None => node.instead_of(yaml::Expected::String),
    };
    Err((node.at, format!("{what} is {wrong}")))
}
