//! Guesses whether the author meant a file to hold `dependencies` or `properties`.
//!
//! A metadata folder may hold any other file too. A mistake is reported only in a file that was
//! meant for the lists.

use super::structure::{DEPENDENCY_TYPES, has_olm_entry};
use super::{DEPENDENCIES, LISTS};
use crate::bundle::entry::{Entry, Folder};
use crate::bundle::files::FileType;
use crate::text::closest;
use crate::yaml::{self, Detail, Node, ParseBudget};

/// What the files are usually called.
pub const USUAL_FILES: [&str; 2] = ["dependencies.yaml", "properties.yaml"];
/// A list that a stray `---` has cut off is still near the top of its file.
const MAX_SEARCHED_DOCUMENTS: usize = 4;

/// Why a file seems to be meant for the lists, judged without parsing it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ListHint {
    /// It is named after one of the lists, perhaps with a typo.
    FileName,
    /// It looks like YAML or JSON, and names a type of dependency.
    Content,
}

impl ListHint {
    pub fn of(name: &str, content: &[u8]) -> Option<Self> {
        let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
        if closest(stem, LISTS).is_some() && matches!(extension, "" | "yaml" | "yml" | "json") {
            return Some(Self::FileName);
        }

        let text = String::from_utf8_lossy(content);
        let is_data = match FileType::of(name) {
            FileType::Data => true,
            FileType::Prose => false,
            FileType::Unknown => text.lines().any(starts_with_list_key),
        };
        if is_data && mentions_dependency_type(&text) { Some(Self::Content) } else { None }
    }

    /// Whether this document of the file is meant for the lists.
    pub(super) fn is_confirmed_by(self, root: &Node<'_>) -> bool {
        if self == Self::FileName {
            return true;
        }
        // An entry of a catalog has properties too.
        if root.get("schema").is_some() {
            return false;
        }
        root.field(&[DEPENDENCIES]).is_some()
            || has_olm_entry(root)
            || root.members().iter().any(|member| has_olm_entry(&member.node))
    }
}

/// Whether the entry is a metadata file that is meant for the lists.
pub fn is_list_file(entry: &Entry) -> bool {
    if entry.folder != Folder::Metadata {
        return false;
    }
    match ListHint::of(entry.file_name(), &entry.content) {
        None => false,
        Some(ListHint::FileName) => true,
        Some(hint) => entry.parse().is_some_and(|(_, parsed)| hint.is_confirmed_by(&parsed.root)),
    }
}

/// Makes a YAML document of only the lists in `text`, for a file that cannot be stored as it is.
pub fn extract_lists(text: &str) -> Option<String> {
    if !mentions_list_key(text) && !mentions_dependency_type(text) {
        return None;
    }
    let budget = ParseBudget::default();
    for document in yaml::split(text, MAX_SEARCHED_DOCUMENTS).documents {
        let Ok(parsed) = yaml::parse(&document, Detail::Whole, &budget) else { continue };
        let mut lists = serde_json::Map::new();
        for member in parsed.root.members() {
            let is_list = LISTS.iter().any(|list| list.eq_ignore_ascii_case(&member.key));
            if (is_list && !member.node.items().is_empty()) || has_olm_entry(&member.node) {
                lists.insert(member.key.to_string(), yaml::to_value(&member.node));
            }
        }
        if !lists.is_empty() {
            return Some(yaml::to_yaml(&lists.into()));
        }
    }
    None
}

/// A quick test, which saves parsing most other files a second time.
pub(super) fn mentions_list_key(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    LISTS.iter().any(|list| text.contains(list))
}

fn mentions_dependency_type(text: &str) -> bool {
    DEPENDENCY_TYPES.iter().any(|r#type| text.contains(r#type))
}

fn starts_with_list_key(line: &str) -> bool {
    let line = line.trim_start_matches(['{', '"', ' ']);
    LISTS.iter().filter_map(|list| line.strip_prefix(list)).any(|rest| rest.starts_with([':', '"']))
}
