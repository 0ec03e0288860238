//! The rules for the schemas under a junctor, which may only restrict values.

use super::keywords::{self, holds_schemas, is_in_effect, keywords};
use super::paths::{Lookup, property};
use crate::bundle::lint::field::Field;

/// These are not allowed under a junctor, and neither is any of Kubernetes' own keywords.
const STRUCTURAL_KEYWORDS: [&str; 6] =
    ["type", "description", "title", "default", "nullable", "additionalProperties"];

pub fn is_junctor(keyword: Field<'_>) -> bool {
    matches!(keyword.key, "allOf" | "anyOf" | "oneOf" | "not")
}

/// `not` holds one schema, and the other junctors hold a list of them.
pub fn branches(junctor: Field<'_>) -> Vec<Field<'_>> {
    if junctor.key == "not" { vec![junctor] } else { junctor.items().collect() }
}

/// Checks a junctor that is not under another.
pub fn check(junctor: Field<'_>) {
    if !spells_out_int_or_string(junctor) {
        for (index, branch) in branches(junctor).into_iter().enumerate() {
            check_branch(branch, junctor.key == "allOf" && index == 0);
        }
    }
}

/// This is the only form in which `type` is allowed under a junctor.
fn spells_out_int_or_string(junctor: Field<'_>) -> bool {
    let has_only_type = |branch| {
        keywords(branch).filter(|keyword| is_in_effect(*keyword)).all(|only| only.key == "type")
    };
    junctor.key == "anyOf"
        && junctor.items().map(|branch| branch.get("type").text()).eq(["integer", "string"])
        && junctor.items().all(has_only_type)
}

fn check_branch(schema: Field<'_>, may_be_int_or_string: bool) {
    keywords::check_each(schema, &mut |keyword| match keyword.key {
        key if (STRUCTURAL_KEYWORDS.contains(&key) || key.starts_with("x-kubernetes-"))
            && is_in_effect(keyword) =>
        {
            keyword.report_key(format_args!(
                "{keyword} may not stand under allOf, anyOf, oneOf or not"
            ));
        }
        "properties" => {
            for property in keyword.members() {
                if property.key == "metadata" {
                    property.only_for("a schema that is not under allOf, anyOf, oneOf or not");
                }
                check_branch(property, false);
            }
        }
        "items" if holds_schemas(keyword) => check_branch(keyword, false),
        _ if is_junctor(keyword)
            && !(may_be_int_or_string && spells_out_int_or_string(keyword)) =>
        {
            for branch in branches(keyword) {
                check_branch(branch, false);
            }
        }
        _ => {}
    });
}

/// Checks that `schema` declares each property that the junctors of `restricting` name. The API
/// server asks this only of the root's junctors.
pub fn check_declared(restricting: Field<'_>, schema: Field<'_>) {
    for branch in keywords(restricting).filter(|keyword| is_junctor(*keyword)).flat_map(branches) {
        check_branch_is_declared(branch, schema);
    }
}

fn check_branch_is_declared(branch: Field<'_>, schema: Field<'_>) {
    check_declared(branch, schema);
    for restricted in branch.get("properties").members() {
        match property(schema, restricted.key) {
            Lookup::Found(declared) => check_branch_is_declared(restricted, declared),
            Lookup::Missing => restricted.report_key(format_args!(
                "{restricted} must also be declared outside allOf, anyOf, oneOf and not"
            )),
            Lookup::Unknown => {}
        }
    }
}
