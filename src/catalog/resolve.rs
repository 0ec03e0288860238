//! Turns requests into bundles, with all that those bundles require.

use std::collections::{BTreeMap, BTreeSet};

use super::candidate::Candidate;
use super::choice::{Choice, Resolution};
use super::explain::Explainer;
use super::index::CatalogIndex;
use super::model::Catalog;
use super::request::{Request, Versions};
use super::solver::{DeadEnd, Goal, Need, Pick, Solver};
use crate::error::{Error, ErrorKind, Result};
use crate::olm::api_kind::Gvk;
use crate::olm::requirement::Requirement;
use crate::olm::{Operator, Predicate};
use crate::reason::Reason;
use crate::text::printable;

impl Candidate<'_> {
    pub fn is(&self, choice: &Choice) -> bool {
        self.bundle.operator.name == choice.name
            && self.found_in.name() == choice.channel
            && self.found_in.catalog.name == choice.catalog
    }
}

/// What the resolver takes into account besides the catalogs.
#[derive(Debug, Default)]
pub struct ResolveContext {
    /// The bundles that the user named as images or folders, and not as packages.
    pub given: Vec<Operator>,
    pub installed: Vec<Operator>,
    /// The APIs that the cluster serves without OLM.
    pub served: BTreeSet<Gvk>,
    /// Whether the user vouches for the CEL rules, which we do not evaluate.
    pub meets_cel_rules: bool,
}

/// Chooses a bundle for each request, and for each requirement that is still unmet. Each bundle
/// comes after the bundles that it requires.
pub fn resolve(
    catalogs: &[Catalog],
    requests: &[Request],
    mut context: ResolveContext,
) -> Result<Resolution> {
    let mut goals = Vec::new();
    let mut incoming_packages = BTreeSet::new();
    for request in requests {
        let candidates = Candidate::all_for(catalogs, request)?;
        goals.push(Goal { description: request.to_string(), candidates });
        incoming_packages.insert(&request.package);
    }
    incoming_packages.extend(context.given.iter().map(|operator| &operator.provides.package));
    let replaced: Vec<_> = context
        .installed
        .extract_if(.., |operator| incoming_packages.contains(&operator.provides.package))
        .collect();
    // We do not add what an installed operator lacks already, but it must lose nothing. So only the
    // requirements that a replaced operator met still count.
    for operator in &mut context.installed {
        operator.requires.retain(|requirement| {
            replaced.iter().any(|old| requirement.predicate.admits(&old.provides))
        });
    }
    let mut resolution = solve(&mut CatalogIndex::new(catalogs), &goals, &context)?;
    for candidate in goals.iter().flat_map(|goal| &goal.candidates) {
        if resolution.choices.iter().any(|choice| candidate.is(choice)) {
            resolution.warn_of_rebuild(*candidate);
        }
    }
    Ok(resolution)
}

pub fn solve<'a>(
    index: &mut CatalogIndex<'a>,
    goals: &[Goal<'a>],
    context: &'a ResolveContext,
) -> Result<Resolution> {
    let mut solver = Solver::new(index, goals, &context.served);
    for operator in &context.given {
        solver.add_pick(Pick { operator, need: Need::Given, candidate: None });
    }
    for operator in &context.installed {
        solver.add_pick(Pick { operator, need: Need::Installed, candidate: None });
    }
    if let Some(dead_end) = solver.solve()? {
        let picks = solver.picks;
        return Err(unsolvable(index, &Explainer { picks: &picks, goals }, dead_end));
    }

    let mut resolution = Resolution::default();
    for (operator, predicate) in unchecked_constraints(&solver) {
        let what = format!("{} has a constraint that is unchecked: {predicate}", operator.name);
        if !context.meets_cel_rules {
            let help = "CEL rules are not evaluated: check that an operator meets this one, and \
                        pass --allow cel-constraint";
            return Err(ErrorKind::Invalid
                .because(printable(&what))
                .reason(Reason::RequirementsNotMet)
                .help(help));
        }
        resolution.add_warning(&what);
    }
    let explainer = Explainer { picks: &solver.picks, goals };
    for (operator, dead_end) in solver.second_choices() {
        resolution.warnings.push(format!(
            "{} is chosen because the bundle that is preferred cannot be had:{}",
            printable(&operator.name),
            explainer.explain(dead_end)
        ));
    }
    add_choices(&solver, goals, &mut resolution);
    for (name, (_, fault)) in &index.faulty_packages {
        resolution
            .add_warning(&format!("package {name} is passed over: {}", fault.to_error().message));
    }
    Ok(resolution)
}

/// Gives the requirements that the solution meets only if a CEL rule comes out right.
fn unchecked_constraints<'a>(solver: &Solver<'a, '_>) -> Vec<(&'a Operator, &'a Predicate)> {
    let chosen: Vec<_> = solver.solution().map(|(_, pick)| pick.operator).collect();
    let mut unchecked = Vec::new();
    for &operator in &chosen {
        for Requirement { predicate, .. } in &operator.requires {
            if predicate.has_cel_rule()
                && !chosen.iter().any(|other| predicate.surely_admits(&other.provides))
            {
                unchecked.push((operator, predicate));
            }
        }
    }
    unchecked
}

/// The error names a fault in a catalog if that fault may be the cause.
fn unsolvable(
    index: &CatalogIndex<'_>,
    explainer: &Explainer<'_, '_>,
    dead_end: DeadEnd<'_>,
) -> Error {
    let what = format!("the requirements cannot be met:{}", explainer.explain(dead_end));
    let help = "no other versions work either; add a --catalog that has what is missing, or \
                change what is asked for";
    let error = ErrorKind::Unavailable.because(&what).reason(Reason::RequirementsNotMet).help(help);
    let Need::Required { by, requirement } = dead_end.need else { return error };
    let predicate = &requirement.predicate;

    if predicate.is_unreadable() {
        let error = ErrorKind::Invalid.because(what).reason(Reason::InvalidCatalog);
        if let Some(Pick { operator, candidate: Some(candidate), .. }) = explainer.picks.get(by)
            && let Some(place) = candidate.found_in.package.bad_requirements.get(&operator.name)
        {
            return place.fault(error).to_error();
        }
        return error;
    }
    for &(package, fault) in index.faulty_packages.values() {
        if package.might_meet(predicate) {
            let name = printable(&package.name);
            return fault.to_error().context(format!("{what}\npackage {name} cannot be used"));
        }
    }
    // A plain request for the missing package fails with the nearest names or versions.
    if let Predicate::Package(package, range) = predicate {
        let versions = Some(Versions::Within(range.clone()));
        let request = Request { package: package.clone(), channel: None, versions };
        if let Err(not_found) = Candidate::all_for(index.catalogs, &request)
            && let Some(nearest) = not_found.help
        {
            return error.help(format!("{nearest}; add a --catalog that has what is missing"));
        }
    }
    error
}

/// Adds the solution's bundles that come from a catalog, dependencies first.
fn add_choices(solver: &Solver<'_, '_>, goals: &[Goal<'_>], resolution: &mut Resolution) {
    let mut dependencies = BTreeMap::new();
    let mut dependents = BTreeMap::<usize, BTreeSet<&String>>::new();
    for (id, Pick { operator, .. }) in solver.solution() {
        let mut providers = Vec::new();
        for Requirement { predicate, .. } in &operator.requires {
            if !predicate.admits(&operator.provides)
                && let Some(provider) = solver.provider(predicate)
            {
                providers.push(provider);
                dependents.entry(provider).or_default().insert(&operator.name);
            }
        }
        dependencies.insert(id, providers);
    }
    for id in dependencies_first(dependencies) {
        let Some(&Pick { need, candidate: Some(candidate), .. }) = solver.picks.get(id) else {
            continue;
        };
        let Some(reason) = reason_for(need, &solver.picks, goals) else { continue };
        let required_by = dependents.remove(&id).unwrap_or_default();
        resolution.add(candidate, reason, required_by.into_iter().cloned().collect());
    }
}

/// Gives `None` for an operator that the solver did not choose.
fn reason_for(need: Need<'_>, picks: &[Pick<'_>], goals: &[Goal<'_>]) -> Option<String> {
    match need {
        Need::Required { by, requirement } => {
            Some(format!("{} requires {}", picks.get(by)?.operator.name, requirement.predicate))
        }
        Need::Goal(goal) => Some(format!("asked for as {}", goals.get(goal)?.description)),
        Need::Given | Need::Installed => None,
    }
}

/// Sorts picks depth first, given the dependencies of each. In a cycle, the pick that was wanted
/// first comes last.
fn dependencies_first(mut unvisited: BTreeMap<usize, Vec<usize>>) -> Vec<usize> {
    let mut order = Vec::new();
    while let Some((root, dependencies)) = unvisited.pop_first() {
        let mut stack = vec![(root, dependencies.into_iter())];
        while let Some((id, dependencies)) = stack.last_mut() {
            let next = dependencies.find_map(|dependency| unvisited.remove_entry(&dependency));
            if let Some((dependency, its_dependencies)) = next {
                stack.push((dependency, its_dependencies.into_iter()));
            } else {
                order.push(*id);
                stack.pop();
            }
        }
    }
    order
}
