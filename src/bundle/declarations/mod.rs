//! Reads the lists `dependencies` and `properties`, which opm takes from any metadata file.
//!
//! opm silently skips a file that it cannot read, so one typo can make a bundle require nothing.
//! Here, each mistake that would drop an entry is a fault.

mod detect;
mod structure;

pub use self::detect::{ListHint, USUAL_FILES, extract_lists, is_list_file};
pub use self::structure::{DEPENDENCY_TYPES, find_mistake};
use super::code::Code;
use super::entry::{Entry, Folder};
use super::finding::Finding;
use crate::k8s::view;
use crate::olm::{Properties, Property};
use crate::yaml::{self, Detail, ParseBudget, ParseError};

pub const DEPENDENCIES: &str = "dependencies";
pub const PROPERTIES: &str = "properties";
const LISTS: [&str; 2] = [DEPENDENCIES, PROPERTIES];

/// What opm makes of a bundle's metadata files.
#[derive(Clone, Debug, Default)]
pub struct Declarations {
    /// The properties that OLM uses. A dependency is here as the property that OLM turns it into.
    pub properties: Vec<Property>,
    /// The mistakes that may have dropped a requirement.
    pub faults: Vec<Finding>,
    /// The lists that opm ignores, because an earlier file has a list of the same name.
    pub shadowed: Vec<Finding>,
}

/// The list that opm has taken.
struct FirstList {
    file: String,
    entries: Vec<Property>,
}

impl Declarations {
    /// For each of the two lists, opm takes the first that is not empty, in the order of file
    /// names.
    pub fn of(entries: &[Entry]) -> Self {
        let mut files: Vec<_> = entries.iter().filter(|entry| entry.object.is_none()).collect();
        files.sort_by_key(|entry| entry.file_name());

        let mut all = Self::default();
        let mut first_dependencies = None;
        let mut first_properties = None;
        for entry in files {
            if entry.folder == Folder::Manifests {
                if USUAL_FILES.contains(&entry.file_name()) {
                    all.faults.push(misplaced_among_manifests(entry));
                }
                continue;
            }
            let mut lists = match read_lists(entry) {
                Ok(lists) => lists,
                Err(fault) => {
                    all.faults.push(*fault);
                    continue;
                }
            };
            all.keep_first(entry, DEPENDENCIES, &mut lists.dependencies, &mut first_dependencies);
            all.keep_first(entry, PROPERTIES, &mut lists.properties, &mut first_properties);
            all.properties.extend(lists.into_all().filter(is_used_by_olm));
        }
        all
    }

    /// Empties `list` unless it is the first with this key.
    fn keep_first(
        &mut self,
        entry: &Entry,
        key: &str,
        list: &mut Vec<Property>,
        first: &mut Option<FirstList>,
    ) {
        if list.is_empty() {
            return;
        }
        let Some(FirstList { file, entries }) = first else {
            *first = Some(FirstList { file: entry.location.file.clone(), entries: list.clone() });
            return;
        };
        if list != entries {
            let message = format!("opm takes `{key}` from {file}, so nothing reads this list");
            let finding = Finding::new(Code::MisplacedMetadata, entry.location.clone(), message);
            self.shadowed.push(finding.with_remedy("put all the entries in one file"));
        }
        list.clear();
    }
}

/// OLM copies the properties onto each pod, so the bulky ones are left out.
pub fn is_used_by_olm(property: &Property) -> bool {
    !property.r#type.is_empty()
        && !property.value.is_null()
        && !Property::BULKY.contains(&property.r#type.as_str())
}

fn misplaced_among_manifests(entry: &Entry) -> Finding {
    let mut location = entry.location.clone();
    location.drop_excerpt();
    Finding::new(Code::MisplacedMetadata, location, "among the manifests, nothing reads this list")
}

/// Reads the lists of one metadata file. A fault in the structure of a list has the code
/// `InvalidDependency`, and any other has `UnparsableMetadata`.
fn read_lists(entry: &Entry) -> Result<Properties, Box<Finding>> {
    let hint = ListHint::of(entry.file_name(), &entry.content);
    let Ok(text) = str::from_utf8(&entry.content) else {
        if hint.is_some() {
            let message = "the file is not UTF-8 text";
            return Err(Box::new(Finding::new(Code::UnparsableMetadata, entry.locate(0), message)));
        }
        return Ok(Properties::default());
    };
    if hint.is_none() && !detect::mentions_list_key(text) {
        return Ok(Properties::default());
    }

    let budget = ParseBudget::default();
    let mut lists = None;
    for document in yaml::split(text, usize::MAX).documents {
        let fault = |code, at: usize, message: &str| {
            Err(Box::new(Finding::new(code, entry.locate(document.offset + at), message)))
        };
        let parsed = match yaml::parse(&document, Detail::Whole, &budget) {
            Ok(parsed) if parsed.root.is_null() => continue,
            Ok(parsed) => parsed,
            Err(_) if hint.is_none() => break,
            Err(ParseError::Syntax { at, message } | ParseError::Limit { at, message }) => {
                return fault(Code::UnparsableMetadata, at, &message);
            }
        };

        if hint.is_some_and(|hint| hint.is_confirmed_by(&parsed.root)) {
            if lists.is_some() {
                let message = "only the first document of the file is read, and this is another";
                return fault(Code::UnparsableMetadata, parsed.root.at, message);
            }
            if let Some((key, at)) = parsed.duplicates.first() {
                let message = format!("the key `{key:.60}` is here twice, and hides the first");
                return fault(Code::UnparsableMetadata, *at, &message);
            }
            if let Some(mistake) = find_mistake(&parsed.root) {
                return fault(Code::InvalidDependency, mistake.at, &mistake.message);
            }
        }

        if lists.is_none() {
            lists = Some(view(&yaml::to_value(&parsed.root)).unwrap_or_default());
        }
        // Later documents are read only to find a list that a stray `---` has cut off.
        if hint.is_none() {
            break;
        }
    }
    Ok(lists.unwrap_or_default())
}
