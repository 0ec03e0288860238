//! The rules for the resources that a container asks for.

use std::collections::{BTreeMap, BTreeSet};

use super::field::{Field, duplicates};
use crate::k8s::parse_quantity;
use crate::names::{self, Rule};

const HUGE_PAGES: &str = "hugepages-";
/// This margin keeps 0.1 and 100m equal.
const MARGIN: f64 = 1.0 + 1e-12;

const RESOURCE_NAME: Rule = Rule {
    holds: is_resource_name,
    words: "cpu, memory, ephemeral-storage, hugepages-SIZE or DOMAIN/NAME",
};

/// `claims` are the names of the pod's resource claims.
pub fn check<'a>(resources: Field<'a>, claims: &BTreeSet<&str>) {
    let limits = resources.get("limits").members();
    let requests = resources.get("requests").members();
    let mut all = limits.clone().chain(requests.clone());
    for resource in all.clone() {
        check_amount(resource);
    }
    if !all.clone().any(|resource| matches!(resource.key, "cpu" | "memory"))
        && let Some(pages) = all.find(|resource| resource.key.starts_with(HUGE_PAGES))
    {
        pages.report_key(format_args!("{pages} needs cpu or memory beside it"));
    }

    let limits: BTreeMap<&str, Field<'_>> = limits.map(|limit| (limit.key, limit)).collect();
    for request in requests {
        check_request(request, limits.get(request.key).copied());
    }

    let used_claims = resources.get("claims").items();
    for claim in used_claims.clone() {
        let name = claim.get("name").required();
        if !claims.contains(name.text()) {
            name.must_be("the name of one of the pod's `resourceClaims`");
        }
    }
    let identity = |claim: Field<'a>| (claim.get("name").text(), claim.get("request").text());
    for claim in duplicates(used_claims, identity) {
        claim.report("this claim is listed twice");
    }
}

fn check_amount(resource: Field<'_>) {
    resource.key_follows(RESOURCE_NAME);
    let Some(amount) = quantity(resource) else { return };
    // The API server first rounds up to a thousandth.
    let rounded = (amount * 1000.0 / MARGIN).ceil() / 1000.0;
    if amount < 0.0 {
        resource.must_be("0 or more");
    } else if is_extended(resource.key) && amount.fract() != 0.0 && rounded.fract() != 0.0 {
        resource.must_be("a whole number");
    } else if page_size(resource.key).is_some_and(|size| amount.ceil() % size != 0.0) {
        resource.must_be("a whole number of such pages");
    }
}

fn check_request(request: Field<'_>, limit: Option<Field<'_>>) {
    let must_equal_limit = is_extended(request.key) || request.key.starts_with(HUGE_PAGES);
    let Some(limit) = limit else {
        if must_equal_limit {
            request.report_key(format_args!("{request} needs a limit too"));
        }
        return;
    };
    let (Some(requested), Some(allowed)) = (quantity(request), quantity(limit)) else { return };
    let limit = limit.as_written().unwrap_or_default();
    if allowed >= 0.0 && requested > allowed * MARGIN {
        request.report(format_args!("the request for {request} is over its limit of {limit:.60}"));
    } else if must_equal_limit && requested * MARGIN < allowed {
        request
            .report(format_args!("the request for {request} must equal its limit of {limit:.60}"));
    }
}

/// Go reads null as 0.
pub fn quantity(resource: Field<'_>) -> Option<f64> {
    if resource.is_set() { parse_quantity(resource.as_written()?) } else { Some(0.0) }
}

fn page_size(name: &str) -> Option<f64> {
    parse_quantity(name.strip_prefix(HUGE_PAGES)?).filter(|size| *size >= 1.0)
}

fn is_extended(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/")
}

fn is_resource_name(name: &str) -> bool {
    if name.contains('/') {
        return names::is_label_key(name) && !(is_extended(name) && name.starts_with("requests."));
    }
    matches!(name, "cpu" | "memory" | "ephemeral-storage") || page_size(name).is_some()
}
