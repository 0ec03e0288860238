//! Chooses any number of versions of each package, for a mirror or a new catalog. No I/O.
//!
//! These need not run side by side, so each one's requirements are resolved by themselves.

use std::collections::{BTreeMap, HashSet};
use std::ptr;

use crate::catalog::candidate::{Candidate, ChannelRef};
use crate::catalog::index::CatalogIndex;
use crate::catalog::resolve::solve;
use crate::catalog::solver::Goal;
use crate::catalog::{Catalog, Choice, Request, Resolution, ResolveContext};
use crate::error::Result;
use crate::olm::Operator;
use crate::olm::requirement::Requirement;

#[derive(Clone, Copy)]
pub struct Selection {
    /// Takes each version that a request admits, and not only the best.
    pub all_versions: bool,
    pub with_dependencies: bool,
    pub meets_cel_rules: bool,
}

/// The bundles that are there besides the choices, and may meet a requirement.
#[derive(Default)]
pub struct Operators {
    /// Those that were named as images or folders. Their own requirements are resolved too.
    pub given: Vec<Operator>,
    /// Those of the catalog that is added to.
    pub listed: Vec<Operator>,
}

/// A bundle is among the choices once for each channel that it is chosen in.
pub fn select(
    catalogs: &[Catalog],
    requests: &[Request],
    operators: &Operators,
    selection: Selection,
) -> Result<Resolution> {
    let mut resolution = Resolution::default();
    let mut wanted: BTreeMap<&str, Vec<Candidate<'_>>> = BTreeMap::new();
    for request in requests {
        let candidates = if selection.all_versions {
            all_versions(catalogs, request)?
        } else {
            vec![one_version(catalogs, request, selection, &mut resolution)?]
        };
        for &candidate in &candidates {
            resolution.add(candidate, format!("asked for as {request}"), Vec::new());
        }
        wanted.entry(&request.package).or_default().extend(candidates);
    }

    if selection.with_dependencies {
        let resolver = Resolver { catalogs, wanted: &wanted, operators, selection };
        resolver.add_dependencies(&mut resolution)?;
    }
    let mut seen = HashSet::new();
    resolution.choices.retain(|choice| {
        seen.insert(
            [&choice.catalog, &choice.package, &choice.channel, &choice.name].map(String::clone),
        )
    });
    Ok(resolution)
}

/// The versions come from the one catalog that has the best of them.
fn all_versions<'a>(catalogs: &'a [Catalog], request: &Request) -> Result<Vec<Candidate<'a>>> {
    let best = Candidate::best_for(catalogs, request, &mut Resolution::default())?;
    let mut channels = ChannelRef::all_for(catalogs, request)?;
    channels.retain(|channel| ptr::eq(channel.catalog, best.found_in.catalog));
    let is_admitted = |candidate: &Candidate<'_>| {
        request.versions.as_ref().is_none_or(|versions| versions.admit(candidate.version()))
    };
    Ok(channels.into_iter().flat_map(ChannelRef::all_bundles).filter(is_admitted).collect())
}

/// With dependencies, this is the best version whose requirements can be met, as for an install.
fn one_version<'a>(
    catalogs: &'a [Catalog],
    request: &Request,
    selection: Selection,
    resolution: &mut Resolution,
) -> Result<Candidate<'a>> {
    let candidates = Candidate::all_for(catalogs, request)?;
    if selection.with_dependencies && candidates.len() > 1 {
        let goals = [Goal { description: request.to_string(), candidates: candidates.clone() }];
        // An unchecked CEL rule is reported when the dependencies are added.
        let context = ResolveContext { meets_cel_rules: true, ..ResolveContext::default() };
        if let Ok(mut solved) = solve(&mut CatalogIndex::new(catalogs), &goals, &context)
            && let Some(choice) =
                solved.choices.iter().find(|choice| choice.package == request.package)
            && let Some(&fallback) =
                candidates.iter().skip(1).find(|candidate| candidate.is(choice))
        {
            resolution.warnings.append(&mut solved.warnings);
            return Ok(fallback);
        }
    }
    Candidate::best_for(catalogs, request, resolution)
}

struct Resolver<'a, 'c> {
    catalogs: &'c [Catalog],
    /// The bundles that the requests have chosen, by package.
    wanted: &'a BTreeMap<&'a str, Vec<Candidate<'c>>>,
    operators: &'a Operators,
    selection: Selection,
}

impl Resolver<'_, '_> {
    fn add_dependencies(&self, resolution: &mut Resolution) -> Result<()> {
        let mut seen = HashSet::new();
        let mut operators: Vec<(&Operator, Option<Candidate<'_>>)> = Vec::new();
        for &candidate in self.wanted.values().flatten() {
            if seen.insert(ptr::from_ref(candidate.bundle)) {
                operators.push((&candidate.bundle.operator, Some(candidate)));
            }
        }
        operators.extend(self.operators.given.iter().map(|operator| (operator, None)));
        operators.retain(|(operator, _)| !operator.requires.is_empty());

        for (operator, candidate) in operators {
            let mut solved = self.solve_preferring_others(operator, candidate)?;
            solved.choices.retain(|choice| choice.package != operator.provides.package);
            resolution.choices.append(&mut solved.choices);
            resolution.warnings.append(&mut solved.warnings);
        }
        Ok(())
    }

    /// What is there anyway is preferred, so that no needless version is added.
    fn solve_preferring_others(
        &self,
        operator: &Operator,
        candidate: Option<Candidate<'_>>,
    ) -> Result<Resolution> {
        let package = &operator.provides.package;
        let mut taken = HashSet::from([package]);
        let mut present = Vec::new();
        for other in self.operators.given.iter().chain(&self.operators.listed) {
            let meets = |requirement: &Requirement| requirement.predicate.admits(&other.provides);
            if operator.requires.iter().any(meets) && taken.insert(&other.provides.package) {
                present.push(other.clone());
            }
        }
        let solved = match self.solve(operator, candidate, &present, Vec::new()) {
            Err(_) if !present.is_empty() => self.solve(operator, candidate, &[], Vec::new())?,
            result => result?,
        };

        let mut goals = Vec::new();
        for Choice { package: needed, .. } in &solved.choices {
            if let Some(candidates) = self.wanted.get(needed.as_str()).filter(|_| needed != package)
            {
                goals.push(Goal {
                    description: format!("package:{needed}"),
                    candidates: candidates.clone(),
                });
            }
        }
        if goals.is_empty() {
            return Ok(solved);
        }
        Ok(self.solve(operator, candidate, &present, goals).unwrap_or(solved))
    }

    fn solve<'g>(
        &'g self,
        operator: &Operator,
        candidate: Option<Candidate<'g>>,
        present: &[Operator],
        mut goals: Vec<Goal<'g>>,
    ) -> Result<Resolution> {
        let meets_cel_rules = self.selection.meets_cel_rules;
        let mut context = ResolveContext {
            given: present.to_vec(),
            meets_cel_rules,
            ..ResolveContext::default()
        };
        match candidate {
            Some(candidate) => {
                let description =
                    format!("package:{}@{}", operator.provides.package, candidate.version());
                goals.insert(0, Goal { description, candidates: vec![candidate] });
            }
            None => context.given.insert(0, operator.clone()),
        }
        solve(&mut CatalogIndex::new(self.catalogs), &goals, &context)
    }
}
