//! Reads `annotations.yaml`, whose six standard keys say what a bundle is and where its files are.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::code::Code;
use super::documents::{self, Limits, Text};
use super::files::File;
use super::finding::Finding;
use super::location::{Location, Locator};
use super::rules::Rules;
use crate::error::Result;
use crate::names::is_dns_label;
use crate::text::in_mib;
use crate::yaml::{self, Detail, Member};

pub const FILE_NAME: &str = "annotations.yaml";
/// Four times what a ConfigMap's annotations may hold.
const MAX_FILE_BYTES: usize = 1 << 20;

pub const PACKAGE_KEY: &str = "operators.operatorframework.io.bundle.package.v1";
const MEDIA_TYPE_KEY: &str = "operators.operatorframework.io.bundle.mediatype.v1";
const MANIFESTS_KEY: &str = "operators.operatorframework.io.bundle.manifests.v1";
const METADATA_KEY: &str = "operators.operatorframework.io.bundle.metadata.v1";
const CHANNELS_KEY: &str = "operators.operatorframework.io.bundle.channels.v1";
const DEFAULT_CHANNEL_KEY: &str = "operators.operatorframework.io.bundle.channel.default.v1";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Annotations {
    /// Every value as it was written, so that the channel `4.10` does not become `4.1`.
    values: BTreeMap<String, String>,
    /// The text of the file that they came from.
    file: Option<Bytes>,
    /// Whether that file has other keys besides the standard ones.
    has_other_keys: bool,
}

/// The two folders that `annotations.yaml` names. Each path starts at the root of the source and
/// has no slash at either end. An empty path is the root itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub manifests: String,
    pub metadata: String,
}

impl Default for Layout {
    fn default() -> Self {
        Annotations::default().layout()
    }
}

impl Layout {
    /// A missing or invalid path gives the usual folder. The bundle's check reports the fault.
    pub fn named_by(annotations: Option<&File>) -> Self {
        annotations.and_then(Annotations::parse).unwrap_or_default().layout()
    }
}

impl Annotations {
    pub const STANDARD_KEYS: [&str; 6] = [
        MEDIA_TYPE_KEY,
        MANIFESTS_KEY,
        METADATA_KEY,
        PACKAGE_KEY,
        CHANNELS_KEY,
        DEFAULT_CHANNEL_KEY,
    ];

    /// Reads the file and ignores its findings.
    fn parse(file: &File) -> Option<Self> {
        let (annotations, _findings) =
            read(file, &BTreeMap::new(), Rules::Standard, &Limits::default()).ok()?;
        Some(annotations)
    }

    /// Takes the standard keys from a ConfigMap's annotations.
    pub fn stored_in(annotations: &BTreeMap<String, String>) -> Self {
        let mut values = BTreeMap::new();
        for key in Self::STANDARD_KEYS {
            if let Some(value) = annotations.get(key)
                && !value.is_empty()
            {
                values.insert(key.to_owned(), value.clone());
            }
        }
        Self { values, ..Self::default() }
    }

    /// The text of the file, if it has other keys besides the standard ones.
    pub fn file_with_others(&self) -> Option<&str> {
        if self.has_other_keys { str::from_utf8(self.file.as_ref()?).ok() } else { None }
    }

    /// Makes the file for a stored bundle. The content hash covers only the standard keys, so the
    /// `stored` text is used only if it agrees with them.
    pub fn restore_file(&self, stored: Option<&str>) -> File {
        let path = format!("metadata/{FILE_NAME}");
        if let Some(text) = stored {
            let file = File::new(&path, text.to_owned());
            if Self::parse(&file).is_some_and(|parsed| parsed.to_stored() == self.to_stored()) {
                return file;
            }
        }
        File::new(path, self.to_file())
    }

    /// The standard keys as a ConfigMap has them.
    pub fn to_stored(&self) -> BTreeMap<String, String> {
        let mut stored = BTreeMap::new();
        for key in Self::STANDARD_KEYS {
            let value = match key {
                CHANNELS_KEY => self.channels().join(","),
                DEFAULT_CHANNEL_KEY => self.default_channel().unwrap_or_default().to_owned(),
                _ => self.get(key).to_owned(),
            };
            stored.insert(key.to_owned(), value);
        }
        stored
    }

    /// The original file, or else a new one with the same values.
    pub fn to_file(&self) -> Bytes {
        match &self.file {
            Some(original) => original.clone(),
            None => yaml::to_yaml(&serde_json::json!({"annotations": self.values})).into(),
        }
    }

    /// The annotations for a copy of the bundle in the usual two folders.
    #[cfg(feature = "cli")]
    pub fn in_usual_layout(&self) -> Self {
        let mut moved = self.clone();
        if self.layout() != Layout::default() {
            moved.values.insert(MANIFESTS_KEY.into(), "manifests/".into());
            moved.values.insert(METADATA_KEY.into(), "metadata/".into());
            moved.file = None;
        }
        moved
    }

    pub fn package(&self) -> &str {
        self.get(PACKAGE_KEY)
    }

    pub fn channels(&self) -> Vec<&str> {
        self.get(CHANNELS_KEY).split(',').map(str::trim).filter(|name| !name.is_empty()).collect()
    }

    pub fn default_channel(&self) -> Option<&str> {
        match self.get(DEFAULT_CHANNEL_KEY).trim() {
            "" => None,
            name => Some(name),
        }
    }

    pub fn layout(&self) -> Layout {
        Layout {
            manifests: self.folder(MANIFESTS_KEY).unwrap_or_else(|| "manifests".into()),
            metadata: self.folder(METADATA_KEY).unwrap_or_else(|| "metadata".into()),
        }
    }

    fn folder(&self, key: &str) -> Option<String> {
        match self.get(key).trim() {
            "" => None,
            path => normalize_path(path),
        }
    }

    /// A missing value reads as the empty string.
    fn get(&self, key: &str) -> &str {
        self.values.get(key).map_or("", String::as_str)
    }
}

/// Reads the file, and compares it with the `labels` of the image that it came from.
pub(super) fn read(
    file: &File,
    labels: &BTreeMap<String, String>,
    rules: Rules,
    limits: &Limits,
) -> Result<(Annotations, Vec<Finding>)> {
    if file.content.len() > MAX_FILE_BYTES {
        let message = format!("the file is past the limit of {}", in_mib(MAX_FILE_BYTES));
        return Err(documents::past_limit(&Location::file(&file.path), &message));
    }
    let only_finding = |finding| Ok((Annotations::default(), vec![finding]));
    let no_map = |location| {
        let message = "the file has no map called `annotations`";
        only_finding(rules.warn_if_opm(Finding::new(Code::InvalidAnnotations, location, message)))
    };

    let text = match Text::decode(file) {
        Ok(text) => text,
        Err(unreadable) => return only_finding(unreadable.into_finding(Code::InvalidAnnotations)),
    };
    let Some(&document) = limits.split(&file.path, text.as_str())?.documents.first() else {
        return no_map(Location::file(&file.path));
    };
    let locator = Locator { path: &file.path, document };
    let parsed = match limits.parse(&locator, Detail::Outline)? {
        Ok(parsed) => parsed,
        Err(unreadable) => return only_finding(unreadable.into_finding(Code::InvalidAnnotations)),
    };

    // Go matches this key in any letter case.
    let mut members = parsed.root.members().iter();
    let map = match members.rfind(|member| member.key.eq_ignore_ascii_case("annotations")) {
        Some(member) if member.node.is_map() => member,
        Some(member) => return no_map(locator.location(member.at)),
        None => return no_map(locator.location(parsed.root.at)),
    };

    let mut annotations =
        Annotations { file: Some(text.bytes_of(text.as_str())), ..Annotations::default() };
    for Member { key, node, .. } in map.node.members() {
        if let Some(value) = node.as_written() {
            annotations.values.insert(key.to_string(), value.to_owned());
        }
        if !Annotations::STANDARD_KEYS.contains(&key.as_ref()) {
            annotations.has_other_keys = true;
        }
    }

    let mut findings = documents::duplicate_keys(&locator, &parsed);
    for key in Annotations::STANDARD_KEYS {
        if let Some(node) = map.node.get(key)
            && !node.is_scalar()
        {
            let message = format!("the value is {}, not a string", node.describe());
            findings.push(locator.finding(Code::InvalidAnnotations, node.at, message));
        }
    }
    for Fault { code, key, message } in check_values(&annotations, labels) {
        let at = match map.node.get(key) {
            Some(node) if node.is_scalar() => node.at,
            // The loop above has reported it.
            Some(_) => continue,
            None => map.at,
        };
        findings.push(rules.warn_if_opm(locator.finding(code, at, message)));
    }
    Ok((annotations, findings))
}

/// What is wrong with the value of one key.
struct Fault {
    code: Code,
    key: &'static str,
    message: String,
}

fn check_values(annotations: &Annotations, labels: &BTreeMap<String, String>) -> Vec<Fault> {
    let mut faults = Vec::new();
    let mut report = |code, key, message| faults.push(Fault { code, key, message });

    match annotations.get(MEDIA_TYPE_KEY).trim() {
        "registry+v1" => {}
        "" => report(Code::WrongMediaType, MEDIA_TYPE_KEY, "the bundle names no media type".into()),
        other => {
            let message = format!("the media type is {other:.60}, not registry+v1");
            report(Code::WrongMediaType, MEDIA_TYPE_KEY, message);
        }
    }
    if annotations.package().trim().is_empty() {
        report(Code::MissingPackage, PACKAGE_KEY, "the bundle names no package".into());
    } else if !is_dns_label(annotations.package()) {
        let package = annotations.package();
        let message = format!("opm loads no catalog with the package name \"{package:.100}\"");
        report(Code::InvalidPackageName, PACKAGE_KEY, message);
    }
    for key in [MANIFESTS_KEY, METADATA_KEY] {
        let path = annotations.get(key);
        if normalize_path(path).is_none() {
            let message = format!("the path {path:.60} leads out of the bundle");
            report(Code::PathOutsideBundle, key, message);
        }
    }
    if let Some(Fault { code, key, message }) = check_channels(annotations) {
        report(code, key, message);
    }
    for key in Annotations::STANDARD_KEYS {
        if let Some(label) = labels.get(key)
            && !are_equivalent(key, label, annotations.get(key))
        {
            let message = format!("the image's label says \"{label:.60}\", but this file decides");
            report(Code::LabelMismatch, key, message);
        }
    }
    faults
}

fn check_channels(annotations: &Annotations) -> Option<Fault> {
    let channels = annotations.channels();
    if channels.is_empty() {
        let message = "the bundle names no channel".into();
        return Some(Fault { code: Code::MissingChannel, key: CHANNELS_KEY, message });
    }

    let odd = |key, message| Some(Fault { code: Code::OddChannel, key, message });
    let is_unusual =
        |character: char| !character.is_ascii_graphic() || "\"'[];".contains(character);
    if let Some(name) = channels.iter().find(|name| name.contains(is_unusual)) {
        let message = format!("the channel \"{name:.60}\" has an unusual character in its name");
        return odd(CHANNELS_KEY, message);
    }
    let distinct: BTreeSet<_> = channels.iter().collect();
    if distinct.len() < annotations.get(CHANNELS_KEY).split(',').count() {
        return odd(CHANNELS_KEY, "a channel is empty or listed twice".into());
    }
    if let Some(name) = annotations.default_channel()
        && !channels.contains(&name)
    {
        let message = format!("the default channel {name:.60} is not among this bundle's channels");
        return odd(DEFAULT_CHANNEL_KEY, message);
    }
    None
}

/// Resolves `.` and `..`. Returns `None` if the path leads out of the bundle.
fn normalize_path(path: &str) -> Option<String> {
    let mut components = Vec::new();
    for component in path.trim().split(['/', '\\']) {
        match component {
            "" | "." => {}
            ".." => {
                components.pop()?;
            }
            name => components.push(name),
        }
    }
    Some(components.join("/"))
}

fn are_equivalent(key: &str, label: &str, annotation: &str) -> bool {
    fn names(list: &str) -> BTreeSet<&str> {
        list.split(',').map(str::trim).collect()
    }

    match key {
        MANIFESTS_KEY | METADATA_KEY => normalize_path(label) == normalize_path(annotation),
        _ => names(label) == names(annotation),
    }
}
