//! The rules for the lists `dependencies` and `properties`, which opm and OLM's resolver read.

use super::field::{Faults, Field};
use crate::bundle::code::Code;
use crate::bundle::declarations::{self, DEPENDENCIES, DEPENDENCY_TYPES, PROPERTIES};
use crate::bundle::entry::Entry;
use crate::k8s::MAX_ANNOTATION_BYTES;
use crate::names::Rule;
use crate::olm::is_range;
use crate::yaml::{self, Detail, ParseBudget};

const CONSTRAINTS: [&str; 6] = ["package", "gvk", "cel", "all", "any", "not"];
const RANGE: Rule = Rule {
    holds: is_range,
    words: "a range such as \">=1.2.0 <2.0.0\", with three numbers and no v",
};
const VERSION: Rule = Rule {
    holds: |text| semver::Version::parse(text).is_ok(),
    words: "a version such as \"1.2.0\"",
};

/// For a file that is meant to hold either list, the key that it is named for.
pub fn list_in(entry: &Entry) -> Option<&'static str> {
    let key = if entry.file_name().starts_with(PROPERTIES) { PROPERTIES } else { DEPENDENCIES };
    declarations::is_for_lists(entry).then_some(key)
}

pub fn check_file<'a>(root: Field<'a>, key: &'a str) {
    // One mistake makes one finding, so a slip is told only where no rule objects.
    let faults = Faults::default();
    let Some(node) = root.node() else { return };
    check_lists(Field::root(node, Code::InvalidDependency, &faults), key);
    let root = root.coded(Code::InvalidDependency);
    if !faults.into_vec().is_empty() {
        check_lists(root, key);
    } else if let Some((at, message)) = declarations::find_slip(node) {
        root.report_at(at, message);
    }
}

fn check_lists<'a>(root: Field<'a>, key: &'a str) {
    let is_list = |key: &str| [DEPENDENCIES, PROPERTIES].contains(&&*key.to_lowercase());
    if !root.members().any(|member| is_list(member.key)) {
        root.get(key).required();
    }
    // opm finds either list in any file.
    for list in [DEPENDENCIES, PROPERTIES] {
        for item in root.get(list).items() {
            entry(item, list == DEPENDENCIES);
        }
    }
}

/// `olm.properties` holds the same entries, as JSON.
pub fn check_annotation(annotation: Field<'_>) {
    let annotation = annotation.coded(Code::InvalidDependency);
    let text = annotation.text().trim();
    if text.is_empty() || text.len() > MAX_ANNOTATION_BYTES {
        return;
    }
    if let Err(error) = serde_json::from_str::<Vec<serde::de::IgnoredAny>>(text) {
        return annotation
            .report_key(format_args!("{annotation} is not a list in JSON: {error} of it"));
    }
    let (documents, faults) = (yaml::split(text, 0).documents, Faults::default());
    let parsed =
        documents.first().map(|it| yaml::parse(it, Detail::Whole, &ParseBudget::default()));
    for parsed in parsed.iter().flatten() {
        let list = Field::root(&parsed.root, Code::InvalidDependency, &faults);
        list.items().for_each(|it| entry(it, false));
    }
    if let Some(fault) = faults.into_vec().first() {
        annotation.report_key(format_args!("in {annotation}, {}", fault.message));
    }
}

fn entry(entry: Field<'_>, is_dependency: bool) {
    let (r#type, value) = (entry.get("type").required(), entry.get("value"));
    if is_dependency {
        r#type.one_of(&DEPENDENCY_TYPES);
    }
    if !value.is_set() {
        value.required();
        return;
    }
    match r#type.text() {
        "olm.package" => package(value, "version", if is_dependency { RANGE } else { VERSION }),
        "olm.package.required" => package(value, "versionRange", RANGE),
        "olm.gvk" | "olm.gvk.required" => api(value),
        "olm.label" | "olm.label.required" => _ = value.get("label").required().text(),
        "olm.constraint" => constraint(value),
        _ => {}
    }
}

fn package<'a>(value: Field<'a>, key: &'a str, rule: Rule) {
    value.get("packageName").required().text();
    value.get(key).required().follows(rule);
}

fn api(value: Field<'_>) {
    value.get("group").text();
    ["version", "kind"].into_iter().for_each(|key| _ = value.get(key).required().text());
}

fn constraint(value: Field<'_>) {
    value.has_one_of(&CONSTRAINTS, true);
    for it in CONSTRAINTS.map(|key| value.get(key)).into_iter().filter(|it| it.is_set()) {
        match it.key {
            "package" => package(it, "versionRange", RANGE),
            "gvk" => api(it),
            "cel" => _ = it.get("rule").required().text(),
            _ => it.get("constraints").required().items().for_each(constraint),
        }
    }
}
