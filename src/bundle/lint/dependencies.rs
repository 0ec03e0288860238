//! The rules for the lists `dependencies` and `properties`, which opm and OLM's resolver read.

use serde::de::IgnoredAny;

use super::field::{Faults, Field};
use crate::bundle::Code;
use crate::bundle::declarations::{DEPENDENCIES, DEPENDENCY_TYPES, PROPERTIES, find_mistake};
use crate::k8s::MAX_ANNOTATION_BYTES;
use crate::names::Rule;
use crate::olm::{is_range, parse_version};
use crate::text::closest;
use crate::yaml::{self, Detail, ParseBudget};

const CONSTRAINT_KINDS: [&str; 6] = ["package", "gvk", "cel", "all", "any", "not"];
const RANGE: Rule = Rule {
    holds: is_range,
    words: "a range such as \">=1.2.0 <2.0.0\", with three numbers and no v",
};
const VERSION: Rule = Rule {
    holds: |text| semver::Version::parse(text).is_ok(),
    words: "a version such as \"1.2.0\"",
};

/// Checks a metadata file that is meant for the lists.
pub fn check_file(root: Field<'_>, file_name: &str) {
    let Some(node) = root.node() else { return };
    let root = root.with_code(Code::InvalidDependency);
    let expected_list = if file_name.starts_with(PROPERTIES) { PROPERTIES } else { DEPENDENCIES };

    // One mistake should give one finding. So a trial run decides which of the two checks reports.
    let trial = Faults::default();
    check_lists(Field::root(node, Code::InvalidDependency, &trial), expected_list);
    if !trial.into_vec().is_empty() {
        check_lists(root, expected_list);
    } else if let Some(mistake) = find_mistake(node) {
        root.report_at(mistake.at, mistake.message);
    }
}

fn check_lists(root: Field<'_>, expected_list: &'static str) {
    // opm takes either list from a file of any name.
    let is_list =
        |member: Field<'_>| matches!(member.key.to_lowercase().as_str(), DEPENDENCIES | PROPERTIES);
    if !root.members().any(is_list) {
        root.get(expected_list).required();
    }
    for dependency in root.get(DEPENDENCIES).items() {
        dependency.get("type").required().one_of(&DEPENDENCY_TYPES);
        check_entry(dependency, RANGE);
    }
    for property in root.get(PROPERTIES).items() {
        check_entry(property, VERSION);
    }
}

/// Checks the CSV's annotation `olm.properties`, which holds a list of properties as JSON.
pub fn check_annotation(annotation: Field<'_>) {
    let annotation = annotation.with_code(Code::InvalidDependency);
    let text = annotation.text().trim();
    if text.is_empty() || text.len() > MAX_ANNOTATION_BYTES {
        return;
    }
    if let Err(error) = serde_json::from_str::<Vec<IgnoredAny>>(text) {
        annotation.report_key(format_args!("{annotation} is not a list in JSON: {error} of it"));
        return;
    }

    let Some(document) = yaml::first_document(text) else { return };
    let Ok(parsed) = yaml::parse(&document, Detail::Whole, &ParseBudget::default()) else { return };
    // Offsets in the JSON are not offsets in the CSV, so the first fault is reported at the key.
    let faults = Faults::default();
    for property in Field::root(&parsed.root, Code::InvalidDependency, &faults).items() {
        check_entry(property, VERSION);
    }
    if let Some(fault) = faults.into_vec().first() {
        annotation.report_key(format_args!("in {annotation}, {}", fault.message));
    }
}

/// The `version` of an `olm.package` is a range in a dependency, and one version in a property.
fn check_entry(entry: Field<'_>, package_version: Rule) {
    let entry_type = entry.get("type").required();
    let value = entry.get("value").required_even_if_empty();
    if !value.is_set() {
        return;
    }
    match entry_type.text() {
        "olm.package" => check_package(value, "version", package_version),
        "olm.package.required" => check_package(value, "versionRange", RANGE),
        "olm.gvk" | "olm.gvk.required" => check_gvk(value),
        "olm.label" | "olm.label.required" => value.get("label").required().expect_string(),
        "olm.constraint" => check_constraint(value),
        "olm.maxOpenShiftVersion" => check_max_openshift_version(value),
        _ => {}
    }
}

fn check_max_openshift_version(value: Field<'_>) {
    let text = value.as_written().unwrap_or_default();
    let value = value.with_remedy("correct it; OLM blocks OpenShift's upgrades, or the wrong ones");
    let is_readable =
        parse_version(text).is_some_and(|version| version.patch == 0 && version.pre.is_empty());
    // As a number, 4.10 is 4.1.
    let loses_a_digit = value.if_string().is_none() && text.contains('.') && text.ends_with('0');
    if !is_readable || loses_a_digit {
        value.must_be("two numbers in quotes, such as \"4.18\"");
    }
}

fn check_package(package: Field<'_>, version_key: &'static str, version_rule: Rule) {
    package.get("packageName").required().expect_string();
    package.get(version_key).required().follows(version_rule);
}

fn check_gvk(gvk: Field<'_>) {
    gvk.get("group").expect_string();
    gvk.get("version").required().expect_string();
    gvk.get("kind").required().expect_string();
}

fn check_constraint(constraint: Field<'_>) {
    check_keys(constraint, &[&CONSTRAINT_KINDS[..], &["failureMessage"]].concat());
    constraint.get("failureMessage").expect_string();
    constraint.has_exactly_one_of(&CONSTRAINT_KINDS);
    for body in constraint.get_each(&CONSTRAINT_KINDS) {
        match body.key {
            "package" => {
                check_package(body, "versionRange", RANGE);
                check_keys(body, &["packageName", "versionRange"]);
            }
            "gvk" => {
                check_gvk(body);
                check_keys(body, &["group", "version", "kind"]);
            }
            "cel" => {
                body.get("rule").required().expect_string();
                check_keys(body, &["rule"]);
            }
            _ => {
                for nested in body.get("constraints").required().items() {
                    check_constraint(nested);
                }
                check_keys(body, &["constraints"]);
            }
        }
    }
}

/// A constraint is the one place where OLM refuses a key that it does not know.
fn check_keys(map: Field<'_>, known: &[&str]) {
    for member in map.members() {
        if !known.iter().any(|key| key.eq_ignore_ascii_case(member.key)) {
            let hint = closest(member.key, known.iter().copied());
            let hint = hint.map(|key| format!("; did you mean `{key}`?")).unwrap_or_default();
            member.report_key(format_args!("OLM refuses a constraint with the key {member}{hint}"));
        }
    }
}
