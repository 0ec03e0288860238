//! Decides whether a change to `allOf`, `anyOf`, `oneOf` or `not` is sure to refuse nothing more.

use serde_json::Value;

use super::fields::is_absent_from_old_resources;
use super::place::Place;
use super::{as_set, is_wider_branch};
use crate::k8s::Json;
use crate::toolbox::diff::pair::Pair;
use crate::toolbox::json::JsonExt;

/// Each changed branch is tried against each other one, which must not take long.
const MAX_CHANGED_BRANCHES: usize = 8;

/// `values` are those of `keyword` at `place`. The new one is not null.
pub fn is_wider(keyword: &str, values: Pair<&Value>, place: &Place<'_>) -> bool {
    let Pair { old, new } = values;
    if keyword == "not" {
        let is_narrower = !old.is_null() && is_wider_branch(Pair { old: new, new: old });
        return is_narrower || matches_no_old_resource(new, place);
    }

    let (removed, added) = (branches_not_in(old, new), branches_not_in(new, old));
    // Within a branch the branches are only counted, so that the work does not multiply.
    let may_compare =
        !place.only_validates && removed.len().max(added.len()) <= MAX_CHANGED_BRANCHES;
    let widens = |old, new| may_compare && is_wider_branch(Pair { old, new });
    match keyword {
        "allOf" => added.iter().all(|new| removed.iter().any(|old| widens(old, new))),
        _ if old.is_null() => false,
        "anyOf" => removed.iter().all(|old| added.iter().any(|new| widens(old, new))),
        // A resource that matches a new branch of `oneOf` as well as an old one is refused.
        _ => removed.is_empty() && added.iter().all(|new| matches_no_old_resource(new, place)),
    }
}

fn branches_not_in<'a>(list: &'a Value, other: &Value) -> Vec<&'a Value> {
    let others = as_set(other);
    list.items("").iter().filter(|branch| !others.contains(&branch.to_string())).collect()
}

fn matches_no_old_resource(branch: &Value, place: &Place<'_>) -> bool {
    branch.texts("required").iter().any(|name| is_absent_from_old_resources(place, name))
}
