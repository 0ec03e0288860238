//! Expands RBAC and webhook rules into the single requests that they match.
//!
//! Two sets of rules that match the same requests are then equal, however they are written.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{ErrorKind, Result};
use crate::text::grouped;

/// A rule matches the product of its lists. Published bundles come to a few thousand requests.
const MAX_REQUESTS: usize = 200_000;
/// A longer word counts as several requests, because it is looked up under each of its wildcards.
const WORD_BYTES: usize = 64;

/// What a request acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target<'a> {
    pub scope: &'a str,
    pub group: &'a str,
    pub resource: &'a str,
    /// The resource's name in an RBAC rule, and the API version in a webhook's rule.
    pub qualifier: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request<'a> {
    pub target: Target<'a>,
    /// An RBAC verb, or a webhook's operation.
    pub verb: &'a str,
}

/// Matches each combination of one word from each list.
pub struct Rule<'a> {
    pub scopes: Vec<&'a str>,
    pub groups: Vec<&'a str>,
    pub resources: Vec<&'a str>,
    pub qualifiers: Vec<&'a str>,
    pub verbs: Vec<&'a str>,
}

/// For each word of a request, the other words that match at least as much.
#[derive(Default)]
pub struct Wildcards {
    pub scopes: &'static [&'static str],
    pub groups: &'static [&'static str],
    pub resources: Vec<String>,
    pub qualifiers: &'static [&'static str],
    pub verbs: &'static [&'static str],
}

/// RBAC and webhooks have different wildcards.
pub type WildcardsFor = fn(&Target<'_>) -> Wildcards;

impl<'a> Rule<'a> {
    fn lists(&self) -> [&[&'a str]; 5] {
        [&self.scopes, &self.groups, &self.resources, &self.qualifiers, &self.verbs]
    }

    fn cost(&self) -> usize {
        let mut cost: usize = 1;
        for list in self.lists() {
            cost = cost.saturating_mul(list.iter().map(|word| 1 + word.len() / WORD_BYTES).sum());
        }
        cost.max(1)
    }

    fn requests(&self) -> Vec<Request<'a>> {
        let mut requests = Vec::new();
        // Such a rule costs nothing, however long its other lists are, so it must take no time.
        if self.lists().iter().any(|list| list.is_empty()) {
            return requests;
        }
        for &scope in &self.scopes {
            for &group in &self.groups {
                for &resource in &self.resources {
                    for &qualifier in &self.qualifiers {
                        let target = Target { scope, group, resource, qualifier };
                        requests.extend(self.verbs.iter().map(|&verb| Request { target, verb }));
                    }
                }
            }
        }
        requests
    }
}

/// Limits the work that all the rules of one version may cause together.
pub struct RequestBudget {
    remaining: usize,
}

impl Default for RequestBudget {
    fn default() -> Self {
        Self { remaining: MAX_REQUESTS }
    }
}

impl RequestBudget {
    pub fn spend(&mut self, cost: usize) -> Result<()> {
        if cost > self.remaining {
            let limit = grouped(MAX_REQUESTS);
            let message =
                format!("the rules of one version are past the limit of {limit} combinations");
            return Err(ErrorKind::TooLarge
                .because(message)
                .help("no real operator comes near this limit: check what generated the rules"));
        }
        self.remaining -= cost;
        Ok(())
    }
}

/// The requests that some rules match.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage<'a> {
    pub requests: BTreeSet<Request<'a>>,
}

/// The verbs for each target.
pub type VerbsByTarget<'a> = BTreeMap<Target<'a>, Vec<&'a str>>;

impl<'a> Coverage<'a> {
    pub fn add(&mut self, rule: &Rule<'a>, budget: &mut RequestBudget) -> Result<()> {
        budget.spend(rule.cost())?;
        self.requests.extend(rule.requests());
        Ok(())
    }

    pub fn add_all(&mut self, other: &Self) {
        self.requests.extend(&other.requests);
    }

    pub fn by_target(&self) -> VerbsByTarget<'a> {
        group_by_target(self.requests.iter())
    }

    /// The requests that `other` does not match.
    pub fn beyond(&self, other: &Coverage<'_>, wildcards_for: WildcardsFor) -> VerbsByTarget<'a> {
        self.except(|request| other.matches(request, wildcards_for))
    }

    pub fn except(&self, is_left_out: impl Fn(&Request<'a>) -> bool) -> VerbsByTarget<'a> {
        group_by_target(self.requests.iter().filter(|request| !is_left_out(request)))
    }

    pub fn matches(&self, request: &Request<'_>, wildcards_for: WildcardsFor) -> bool {
        if self.requests.contains(request) {
            return true;
        }
        let Request { target, verb } = *request;
        let wildcards = wildcards_for(&target);
        let mut resources = words(&wildcards.resources);
        resources.push(target.resource);
        let wider = Rule {
            scopes: [wildcards.scopes, &[target.scope]].concat(),
            groups: [wildcards.groups, &[target.group]].concat(),
            resources,
            qualifiers: [wildcards.qualifiers, &[target.qualifier]].concat(),
            verbs: [wildcards.verbs, &[verb]].concat(),
        };
        wider.requests().iter().any(|wider| self.requests.contains(wider))
    }
}

fn group_by_target<'r, 'a: 'r>(
    requests: impl Iterator<Item = &'r Request<'a>>,
) -> VerbsByTarget<'a> {
    let mut verbs = VerbsByTarget::new();
    for request in requests {
        verbs.entry(request.target).or_default().push(request.verb);
    }
    verbs
}

/// Borrows the words of one of a rule's lists.
pub fn words(list: &[String]) -> Vec<&str> {
    list.iter().map(String::as_str).collect()
}

/// Like [`words`], for a list that may be missing.
pub fn optional_words(list: &Option<Vec<String>>) -> Vec<&str> {
    words(list.as_deref().unwrap_or_default())
}

impl Target<'_> {
    /// The resource, and the subresource with its `/` or else nothing.
    pub fn split_resource(&self) -> (&str, &str) {
        self.resource.split_at(self.resource.find('/').unwrap_or(self.resource.len()))
    }

    /// The resource as kubectl writes it, such as `pods/log` or `deployments.apps`.
    pub fn describe_resource(&self) -> String {
        match (self.group, self.resource) {
            ("*", "*") => "all resources".into(),
            ("", "*") => "all core resources".into(),
            (group, "*") => format!("all resources of {group}"),
            ("", resource) => resource.into(),
            (group, _) => {
                let (resource, subresource) = self.split_resource();
                format!("{resource}.{group}{subresource}")
            }
        }
    }
}
