//! The lists `dependencies` and `properties`, which opm takes from a metadata file of any name.
//!
//! opm passes over a file that it cannot read, so one slip makes a bundle require nothing. Here each
//! slip that would drop an entry is a fault.

use super::code::Code;
use super::entry::{Entry, Folder};
use super::finding::Finding;
use crate::k8s::view;
use crate::olm::{Properties, Property};
use crate::text::{alternatives, closest};
use crate::yaml::{self, Detail, Node, ParseBudget, ParseError, Value};

/// What the files are usually called.
pub const USUAL_FILES: [&str; 2] = ["dependencies.yaml", "properties.yaml"];
pub const DEPENDENCIES: &str = "dependencies";
pub const PROPERTIES: &str = "properties";
const LISTS: [&str; 2] = [DEPENDENCIES, PROPERTIES];
pub const DEPENDENCY_TYPES: [&str; 4] = ["olm.package", "olm.gvk", "olm.label", "olm.constraint"];
/// opm gives these to the catalog as they are, where they are requirements too.
const PASSED_ON_TYPES: [&str; 2] = ["olm.package.required", "olm.gvk.required"];
/// Beside `value`, one of these has lost its indent.
const VALUE_FIELDS: [&str; 13] = [
    "packageName",
    "version",
    "versionRange",
    "group",
    "kind",
    "label",
    "package",
    "gvk",
    "cel",
    "all",
    "any",
    "not",
    "constraints",
];

/// An offset in the document, and what is wrong there.
pub type Slip = (usize, String);

/// Whether a file's name or text says that it is meant to hold one of the lists.
pub fn is_meant(name: &str, content: &[u8]) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    // Prose quotes such lists.
    if matches!(extension, "md" | "adoc" | "rst" | "html") {
        return false;
    }
    let text = String::from_utf8_lossy(content);
    let begins_a_list = |line: &str| {
        let line = line.trim_start_matches(['{', '"', ' ']);
        LISTS
            .iter()
            .any(|list| line.strip_prefix(list).is_some_and(|rest| rest.starts_with([':', '"'])))
    };
    let is_data = matches!(extension, "yaml" | "yml" | "json") || text.lines().any(begins_a_list);
    is_named_for_a_list(name) || (is_data && names_a_dependency_type(&text))
}

pub fn names_a_dependency_type(text: &str) -> bool {
    DEPENDENCY_TYPES.iter().any(|r#type| text.contains(r#type))
}

/// Spares most files a second parsing.
pub fn mentions_a_list(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    LISTS.iter().any(|list| text.contains(list))
}

fn is_named_for_a_list(name: &str) -> bool {
    let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
    closest(stem, LISTS).is_some() && matches!(extension, "" | "yaml" | "yml" | "json")
}

/// The lists of one metadata file. The fault has the code `UnparsableMetadata` unless it is about
/// the shape of a list, which the lint reports.
pub fn read(entry: &Entry) -> Result<Properties, Box<Finding>> {
    let is_meant = is_meant(entry.file_name(), &entry.content);
    let unparsable = |(at, message): Slip| {
        Box::new(Finding::new(Code::UnparsableMetadata, entry.place(at), message))
    };
    let Ok(text) = str::from_utf8(&entry.content) else {
        if is_meant {
            return Err(unparsable((0, "the file is not UTF-8 text".into())));
        }
        return Ok(Properties::default());
    };
    if !is_meant && !mentions_a_list(text) {
        return Ok(Properties::default());
    }
    let (mut lists, budget) = (None, ParseBudget::default());
    for document in yaml::split(text, usize::MAX).documents {
        let in_file = |at: usize| document.offset + at;
        let parsed = match yaml::parse(&document, Detail::Whole, &budget) {
            Ok(parsed) if parsed.root.is_null() => continue,
            Ok(parsed) => parsed,
            Err(ParseError::Syntax { at, message } | ParseError::Limit { at, message })
                if is_meant =>
            {
                return Err(unparsable((in_file(at), message)));
            }
            Err(_) => break,
        };
        let root = &parsed.root;
        let is_for_lists =
            is_named_for_a_list(entry.file_name()) || (is_meant && holds_entries(root));
        if lists.is_some() {
            if is_for_lists {
                let message = "only the first document of the file is read, and this is another";
                return Err(unparsable((in_file(root.at), message.into())));
            }
            continue;
        }
        if is_for_lists {
            if let Some((key, at)) = parsed.duplicates.first() {
                let message = format!("the key `{key:.60}` is here twice, and hides the first");
                return Err(unparsable((in_file(*at), message)));
            }
            if let Some((at, message)) = find_slip(root) {
                let place = entry.place(in_file(at));
                return Err(Box::new(Finding::new(Code::InvalidDependency, place, message)));
            }
        }
        lists = Some(view(&yaml::to_value(root)).unwrap_or_default());
        if !is_meant {
            break;
        }
    }
    Ok(lists.unwrap_or_default())
}

/// Whether a metadata file has, or is meant to have, one of the lists.
pub fn is_for_lists(entry: &Entry) -> bool {
    let has_entries = || entry.parse().is_some_and(|(_, parsed)| holds_entries(&parsed.root));
    entry.folder == Folder::Metadata
        && (is_named_for_a_list(entry.file_name())
            || (is_meant(entry.file_name(), &entry.content) && has_entries()))
}

/// Whether the document has dependencies, or an entry of one of OLM's types near where it belongs.
fn holds_entries(root: &Node<'_>) -> bool {
    // An entry of a catalog has properties too.
    if root.get("schema").is_some() {
        return false;
    }
    root.field(&[DEPENDENCIES]).is_some()
        || has_entries(root)
        || root.members().iter().any(|member| has_entries(&member.node))
}

fn has_entries(node: &Node<'_>) -> bool {
    let is_entry = |node: &Node<'_>| type_of(node).starts_with("olm.");
    is_entry(node) || node.items().iter().any(is_entry)
}

fn type_of<'n>(entry: &'n Node<'_>) -> &'n str {
    entry.field(&["type"]).and_then(Node::text).unwrap_or_default()
}

/// The first slip in a document that is meant to hold the lists.
pub fn find_slip(root: &Node<'_>) -> Option<Slip> {
    if !matches!(root.value, Value::Map(_)) {
        let wanted = "a map with `dependencies` or `properties`";
        return Some((
            root.at,
            format!("the document is {}", root.instead_of(yaml::Expected::Other(wanted))),
        ));
    }
    let has_list = LISTS.iter().any(|list| root.field(&[list]).is_some());
    let mut seen = Vec::new();
    for member in root.members() {
        let Some(list) = LISTS.into_iter().find(|list| list.eq_ignore_ascii_case(&member.key))
        else {
            let is_astray = has_entries(&member.node) || matches!(&*member.key, "type" | "value");
            if is_astray || !has_list {
                let message = "is neither `dependencies` nor `properties`, so nothing reads it";
                return Some((member.at, format!("`{:.60}` {message}", member.key)));
            }
            continue;
        };
        if seen.contains(&list) {
            return Some((member.at, format!("`{list}` is here twice, in other letter cases")));
        }
        seen.push(list);
        if !member.node.is_null() && !matches!(member.node.value, Value::List(_)) {
            return Some((
                member.at,
                format!("`{list}` is {}", member.node.instead_of(yaml::Expected::List)),
            ));
        }
        for entry in member.node.items() {
            if let Some(slip) = find_slip_in_entry(entry, list) {
                return Some(slip);
            }
        }
    }
    None
}

fn find_slip_in_entry(entry: &Node<'_>, list: &str) -> Option<Slip> {
    let r#type = type_of(entry);
    if r#type.is_empty() {
        return Some((entry.at, format!("this entry of `{list}` has no `type`")));
    }
    if list == PROPERTIES && !Property::is_requirement_type(r#type) {
        return None;
    }
    if list == DEPENDENCIES
        && !DEPENDENCY_TYPES.contains(&r#type)
        && !PASSED_ON_TYPES.contains(&r#type)
    {
        let known = alternatives(&DEPENDENCY_TYPES);
        return Some((entry.at, format!("the type {type:.60} is not {known}")));
    }
    if !entry.field(&["value"]).is_some_and(|value| matches!(value.value, Value::Map(_))) {
        return Some((entry.at, format!("this entry of `{list}` has no map as its `value`")));
    }
    for holder in [Some(entry), entry.field(&["value"])].into_iter().flatten() {
        if let Some(inner) = holder.members().iter().find(|member| LISTS.contains(&&*member.key)) {
            return Some((
                inner.at,
                format!("`{}` is within an entry, where nothing reads it", inner.key),
            ));
        }
    }
    let astray = entry.members().iter().find(|member| VALUE_FIELDS.contains(&&*member.key))?;
    Some((astray.at, format!("`{}` is beside `value`, and belongs within it", astray.key)))
}

/// A document with only the lists of `root`, if it has any, for a file that cannot be stored as it is.
pub fn lists_alone(root: &Node<'_>) -> Option<String> {
    let mut lists = serde_json::Map::new();
    for member in root.members() {
        let is_list = LISTS.iter().any(|list| list.eq_ignore_ascii_case(&member.key));
        if (is_list && !member.node.items().is_empty()) || has_entries(&member.node) {
            lists.insert(member.key.to_string(), yaml::to_value(&member.node));
        }
    }
    (!lists.is_empty()).then(|| yaml::to_yaml(&lists.into()))
}

/// What opm makes of a bundle's metadata.
#[derive(Default)]
pub struct Declarations {
    /// Each dependency is the property that OLM turns it into.
    pub properties: Vec<Property>,
    pub faults: Vec<Finding>,
    /// The lists that opm does not get to.
    pub shadowed: Vec<Finding>,
}

impl Declarations {
    /// Of each list, opm takes the first by the file's name that is not empty.
    pub fn of(entries: &[Entry]) -> Self {
        let mut all = Self::default();
        let mut files: Vec<_> = entries.iter().filter(|entry| entry.object.is_none()).collect();
        files.sort_by_key(|entry| entry.file_name());
        let (mut first_dependencies, mut first_properties) = (None, None);
        for entry in files {
            if entry.folder == Folder::Manifests {
                if USUAL_FILES.contains(&entry.file_name()) {
                    let message = "among the manifests, nothing reads this list";
                    let place = entry.location.clone();
                    all.faults.push(Finding::new(Code::MisplacedMetadata, place, message));
                }
                continue;
            }
            let mut lists = match read(entry) {
                Ok(lists) => lists,
                Err(fault) => {
                    all.faults.push(*fault);
                    continue;
                }
            };
            all.keep_first(entry, DEPENDENCIES, &mut lists.dependencies, &mut first_dependencies);
            all.keep_first(entry, PROPERTIES, &mut lists.properties, &mut first_properties);
            all.properties.extend(lists.into_all());
        }
        all
    }

    /// Empties `list` unless it is the first of its kind. `first` has that one, and its file.
    fn keep_first(
        &mut self,
        entry: &Entry,
        key: &str,
        list: &mut Vec<Property>,
        first: &mut Option<(String, Vec<Property>)>,
    ) {
        if list.is_empty() {
            return;
        }
        let Some((file, first_list)) = first else {
            *first = Some((entry.location.file.clone(), list.clone()));
            return;
        };
        if list != first_list {
            let message = format!("opm takes `{key}` from {file}, so nothing reads this list");
            let finding = Finding::new(Code::MisplacedMetadata, entry.location.clone(), message);
            self.shadowed.push(finding.with_remedy("put all the entries in one file"));
        }
        list.clear();
    }
}
