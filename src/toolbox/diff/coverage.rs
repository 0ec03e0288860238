//! Takes rules apart into the single requests that they match, so that their wording does not count.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{ErrorKind, Result};
use crate::text::grouped;

/// Rules multiply out. Published bundles come to a few thousand.
const MAX_REQUESTS: usize = 200_000;
/// A longer word counts as several requests, since each is looked up under all its wildcards.
const WORD_BYTES: usize = 64;

/// One word from each of a rule's lists.
pub type Request<'a> = [&'a str; 5];
/// For each word of a request, the others that would match all that it matches.
pub type Wider = for<'a> fn(&Request<'a>) -> [Vec<String>; 5];

/// Shared by all the rules of one version.
pub struct Budget(usize);

impl Default for Budget {
    fn default() -> Self {
        Self(MAX_REQUESTS)
    }
}

impl Budget {
    pub fn spend(&mut self, cost: usize) -> Result<()> {
        self.0 = self.0.checked_sub(cost).ok_or_else(|| {
            let limit = grouped(MAX_REQUESTS);
            ErrorKind::TooLarge
                .because(format!(
                    "the rules of one version are past the limit of {limit} combinations"
                ))
                .help("no real operator comes near this limit: check what generated the rules")
        })?;
        Ok(())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Coverage<'a>(pub BTreeSet<Request<'a>>);

impl<'a> Coverage<'a> {
    /// Adds each combination of one word from each list.
    pub fn add(&mut self, lists: [&[&'a str]; 5], budget: &mut Budget) -> Result<()> {
        let weight = |list: &&[&str]| list.iter().map(|word| 1 + word.len() / WORD_BYTES).sum();
        budget.spend(lists.iter().map(weight).fold(1, usize::saturating_mul).max(1))?;
        self.0.extend(combinations(lists));
        Ok(())
    }

    pub fn union<'b>(all: impl IntoIterator<Item = &'b Self>) -> Self
    where
        'a: 'b,
    {
        Self(all.into_iter().flat_map(|it| &it.0).copied().collect())
    }

    /// Its requests that `other` does not match.
    pub fn beyond(&self, other: &Coverage<'_>, wider: Wider) -> Vec<Request<'a>> {
        let is_covered = |request: &Request<'_>| {
            let wider = wider(request);
            let lists = Vec::from_iter(request.iter().zip(&wider).map(|(word, others)| {
                Vec::from_iter(others.iter().map(String::as_str).chain([*word]))
            }));
            let lists = std::array::from_fn(|at| lists.get(at).map_or(&[][..], Vec::as_slice));
            combinations(lists).iter().any(|it| other.0.contains(it))
        };
        self.0.iter().filter(|it| !other.0.contains(*it) && !is_covered(it)).copied().collect()
    }
}

/// The last words of the requests that agree in all others.
pub fn by_target<'a>(requests: Vec<Request<'a>>) -> BTreeMap<[&'a str; 4], Vec<&'a str>> {
    let mut all: BTreeMap<_, Vec<_>> = BTreeMap::new();
    requests.into_iter().for_each(|[target @ .., last]| all.entry(target).or_default().push(last));
    all
}

/// As kubectl writes it: `pods/log`, `deployments.apps`.
pub fn resource_name(group: &str, resource: &str) -> String {
    let (main, sub) = resource.split_at(resource.find('/').unwrap_or(resource.len()));
    match (group, resource) {
        ("*", "*") => "all resources".into(),
        ("", "*") => "all core resources".into(),
        (_, "*") => format!("all resources of {group}"),
        ("", _) => resource.into(),
        _ => format!("{main}.{group}{sub}"),
    }
}

fn combinations<'a>(lists: [&[&'a str]; 5]) -> Vec<Request<'a>> {
    let mut all = vec![[""; 5]; usize::from(lists.iter().all(|it| !it.is_empty()))];
    for (at, list) in lists.iter().enumerate() {
        let with = |request: &Request<'a>, word| {
            let mut request = *request;
            request.get_mut(at).into_iter().for_each(|it| *it = word);
            request
        };
        all = all.iter().flat_map(|it| list.iter().map(|word| with(it, word))).collect();
    }
    all
}
