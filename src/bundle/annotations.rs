//! `annotations.yaml`: the six values that say what a bundle is and where its files lie.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::code::Code;
use super::documents::{self, Limits, Unreadable};
use super::files::File;
use super::finding::{Finding, Location, Locator, Rules};
use crate::error::Result;
use crate::text::in_mib;
use crate::yaml::{self, Detail, Node, Value};

pub const FILE_NAME: &str = "annotations.yaml";
/// Four times what a ConfigMap's annotations may hold.
const MAX_FILE_BYTES: usize = 1 << 20;
pub const PACKAGE_KEY: &str = "operators.operatorframework.io.bundle.package.v1";
const MEDIA_TYPE_KEY: &str = "operators.operatorframework.io.bundle.mediatype.v1";
const MANIFESTS_KEY: &str = "operators.operatorframework.io.bundle.manifests.v1";
const METADATA_KEY: &str = "operators.operatorframework.io.bundle.metadata.v1";
const CHANNELS_KEY: &str = "operators.operatorframework.io.bundle.channels.v1";
const DEFAULT_CHANNEL_KEY: &str = "operators.operatorframework.io.bundle.channel.default.v1";
const KEYS: [&str; 6] =
    [MEDIA_TYPE_KEY, MANIFESTS_KEY, METADATA_KEY, PACKAGE_KEY, CHANNELS_KEY, DEFAULT_CHANNEL_KEY];

/// Every value of the file as it was typed. One that is missing reads as the empty string.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Annotations {
    values: BTreeMap<String, String>,
    /// The file that they came from.
    file: Option<Bytes>,
    /// Whether that file has more annotations than the six.
    has_others: bool,
}

/// The two folders that an `annotations.yaml` names, from the root of the source and with no
/// slash at either end. An empty string is the root itself.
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
    /// A path that is missing or faulty gives the usual folder; validation reports the fault.
    pub fn named_by(annotations: Option<&File>) -> Self {
        let read = |file| read(file, &BTreeMap::new(), Rules::Ours, &Limits::default()).ok();
        annotations.and_then(read).map(|(annotations, _)| annotations.layout()).unwrap_or_default()
    }
}

impl Annotations {
    pub const STANDARD_KEYS: [&str; 6] = KEYS;

    /// The six, taken from a ConfigMap's annotations.
    pub fn stored_in(annotations: &BTreeMap<String, String>) -> Self {
        let values = KEYS.iter().filter_map(|&it| Some((it.into(), annotations.get(it)?.clone())));
        Self { values: values.filter(|(_, value)| !value.is_empty()).collect(), ..Self::default() }
    }

    /// The text of the file, if the six do not say all that it says.
    pub fn file_with_others(&self) -> Option<&str> {
        if self.has_others { str::from_utf8(self.file.as_ref()?).ok() } else { None }
    }

    /// The file for a stored bundle. The content hash covers only the six, so the `stored` text
    /// counts only if it agrees with them.
    pub fn restore_file(&self, stored: Option<&str>) -> File {
        let path = format!("metadata/{FILE_NAME}");
        if let Some(file) = stored.map(|text| File::new(&path, text.to_owned()))
            && let Ok((its, _)) = read(&file, &BTreeMap::new(), Rules::Ours, &Limits::default())
            && its.to_stored() == self.to_stored()
        {
            return file;
        }
        File::new(path, self.to_file())
    }

    /// The six as a ConfigMap has them.
    pub fn to_stored(&self) -> BTreeMap<String, String> {
        let value = |key| match key {
            CHANNELS_KEY => self.channels().join(","),
            DEFAULT_CHANNEL_KEY => self.default_channel().unwrap_or_default().to_owned(),
            _ => self.get(key).to_owned(),
        };
        KEYS.map(|key| (key.to_owned(), value(key))).into()
    }

    /// The original file, or one with the same values.
    pub fn to_file(&self) -> Bytes {
        let written = || yaml::to_yaml(&serde_json::json!({"annotations": self.values})).into();
        self.file.clone().unwrap_or_else(written)
    }

    /// The annotations for a copy of the bundle in the usual two folders.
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
        Some(self.get(DEFAULT_CHANNEL_KEY).trim()).filter(|name| !name.is_empty())
    }

    pub fn layout(&self) -> Layout {
        let folder = |key, usual: &str| {
            let named = Some(self.get(key)).filter(|path| !path.trim().is_empty());
            named.and_then(inside_bundle).unwrap_or_else(|| usual.to_owned())
        };
        let manifests = folder(MANIFESTS_KEY, "manifests");
        Layout { manifests, metadata: folder(METADATA_KEY, "metadata") }
    }

    fn get(&self, key: &str) -> &str {
        self.values.get(key).map_or("", String::as_str)
    }

    /// Each fault with its code and the key that it is about.
    fn faults(&self, labels: &BTreeMap<String, String>) -> Vec<(Code, &'static str, String)> {
        let mut faults = Vec::new();
        let wrong_type = match self.get(MEDIA_TYPE_KEY).trim() {
            "registry+v1" => None,
            "" => Some("the bundle names no media type".into()),
            other => Some(format!("the media type is {other:.60}, not registry+v1")),
        };
        faults.extend(wrong_type.map(|message| (Code::WrongMediaType, MEDIA_TYPE_KEY, message)));
        if self.package().trim().is_empty() {
            faults.push((Code::MissingPackage, PACKAGE_KEY, "the bundle names no package".into()));
        }
        for key in [MANIFESTS_KEY, METADATA_KEY] {
            if inside_bundle(self.get(key)).is_none() {
                let message = format!("the path {:.60} leads out of the bundle", self.get(key));
                faults.push((Code::PathOutsideBundle, key, message));
            }
        }
        faults.extend(self.channel_fault());
        for (key, label) in KEYS.into_iter().filter_map(|key| Some((key, labels.get(key)?))) {
            if !mean_the_same(key, label, self.get(key)) {
                let message =
                    format!("the image's label says \"{label:.60}\", but this file decides");
                faults.push((Code::LabelMismatch, key, message));
            }
        }
        faults
    }

    fn channel_fault(&self) -> Option<(Code, &'static str, String)> {
        let channels = self.channels();
        let is_odd =
            |name: &str| name.chars().any(|c| !c.is_ascii_graphic() || "\"'[];".contains(c));
        let (key, message) = if channels.is_empty() {
            let message = "the bundle names no channel".into();
            return Some((Code::MissingChannel, CHANNELS_KEY, message));
        } else if let Some(name) = channels.iter().find(|name| is_odd(name)) {
            let fault = "has an unusual character in its name";
            (CHANNELS_KEY, format!("the channel \"{name:.60}\" {fault}"))
        } else if BTreeSet::from_iter(&channels).len() < self.get(CHANNELS_KEY).split(',').count() {
            (CHANNELS_KEY, "a channel is empty or listed twice".into())
        } else {
            let default = self.default_channel().filter(|default| !channels.contains(default))?;
            let fault = "is not among this bundle's channels";
            (DEFAULT_CHANNEL_KEY, format!("the default channel {default:.60} {fault}"))
        };
        Some((Code::OddChannel, key, message))
    }
}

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
    let invalid = |unreadable: Unreadable| {
        Ok((Annotations::default(), vec![unreadable.into_finding(Code::InvalidAnnotations)]))
    };
    let text = match documents::decode(file) {
        Ok(text) => text,
        Err(unreadable) => return invalid(unreadable),
    };
    let no_map = |location| {
        let message = "the file has no map called `annotations`";
        let finding = Finding::new(Code::InvalidAnnotations, location, message);
        Ok((Annotations::default(), vec![rules.forgive(finding)]))
    };
    let Some(&document) = limits.split(&file.path, &text)?.documents.first() else {
        return no_map(Location::file(&file.path));
    };
    let locator = Locator { path: &file.path, document };
    let parsed = match limits.parse(&locator, Detail::Outline)? {
        Ok(parsed) => parsed,
        Err(unreadable) => return invalid(unreadable),
    };
    // Go matches this key in any case.
    let map = parsed.root.members().iter().rfind(|it| it.key.eq_ignore_ascii_case("annotations"));
    let Some(map) = map.filter(|map| matches!(map.node.value, Value::Map(_))) else {
        return no_map(locator.location(map.map_or(parsed.root.at, |map| map.at)));
    };

    let members = map.node.members().iter();
    let typed =
        members.filter_map(|it| Some((it.key.to_string(), it.node.as_written()?.to_owned())));
    let content = match &text {
        Cow::Borrowed(_) => file.content.clone(),
        Cow::Owned(converted) => converted.clone().into(),
    };
    let has_others = map.node.members().iter().any(|member| !KEYS.contains(&&*member.key));
    let annotations = Annotations { values: typed.collect(), file: Some(content), has_others };
    let mut findings = documents::duplicate_keys(&locator, &parsed);
    let collection = |key| map.node.get(key).filter(|node: &&Node<'_>| node.as_written().is_none());
    for node in KEYS.into_iter().filter_map(collection) {
        let message = format!("the value is {}, not a string", node.describe());
        findings.push(locator.finding(Code::InvalidAnnotations, node.at, message));
    }
    let faults = annotations.faults(labels).into_iter();
    for (code, key, message) in faults.filter(|(_, key, _)| collection(key).is_none()) {
        let at = map.node.get(key).map_or(map.at, |node| node.at);
        findings.push(rules.forgive(locator.finding(code, at, message)));
    }
    Ok((annotations, findings))
}

/// The path in its one spelling, or `None` if it climbs out.
fn inside_bundle(path: &str) -> Option<String> {
    let mut components = Vec::new();
    for component in path.trim().split(['/', '\\']) {
        match component {
            "" | "." => {}
            ".." => drop(components.pop()?),
            name => components.push(name),
        }
    }
    Some(components.join("/"))
}

fn mean_the_same(key: &str, label: &str, annotation: &str) -> bool {
    let names = |list| str::split(list, ',').map(str::trim).collect::<BTreeSet<_>>();
    match key {
        MANIFESTS_KEY | METADATA_KEY => inside_bundle(label) == inside_bundle(annotation),
        _ => names(label) == names(annotation),
    }
}
