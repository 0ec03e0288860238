//! From requests to bundles, with or without all that those require.

use std::collections::{BTreeMap, BTreeSet};

use super::candidate::Candidate;
use super::choice::Resolution;
use super::explain::{DeadEnd, Link, Need, Story};
use super::index::Index;
use super::model::Catalog;
use super::request::{Request, Versions};
use super::solver::{Ask, Solver};
use crate::error::{Error, ErrorKind, Result};
use crate::olm::{Gvk, Operator, Predicate, Requirement};
use crate::text::printable;

/// What counts beside the catalogs.
#[derive(Debug, Default)]
pub struct Present {
    /// The sources that are not packages.
    pub given: Vec<Operator>,
    pub installed: Vec<Operator>,
    /// The APIs that the cluster has without OLM.
    pub served: BTreeSet<Gvk>,
    /// Whether the user vouches for the CEL rules, which we do not evaluate.
    pub meets_cel_rules: bool,
}

/// The best bundle for `request`, whatever it requires.
pub fn choose(catalogs: &[Catalog], request: &Request) -> Result<Resolution> {
    let (all, mut resolution) = (Candidate::all_for(catalogs, request)?, Resolution::default());
    if let Some(best) = all.iter().min_by_key(|it| it.bundle.operator.is_withdrawn) {
        if best.bundle.operator.is_withdrawn {
            let name = &best.bundle.operator.name;
            resolution.warn(&format!(
                "{name} has the property olm.deprecated, so OLM would not choose it"
            ));
        }
        resolution.add(*best, asked_as(&request.to_string()), Vec::new());
    }
    Ok(resolution)
}

/// A bundle for each request and all that is still required, each after those that it requires.
pub fn resolve(
    catalogs: &[Catalog],
    requests: &[Request],
    mut present: Present,
) -> Result<Resolution> {
    let ask = |it: &Request| {
        Ok(Ask { what: it.to_string(), candidates: Candidate::all_for(catalogs, it)? })
    };
    let asks = requests.iter().map(ask).collect::<Result<Vec<_>>>()?;
    let packages = requests
        .iter()
        .map(|it| &it.package)
        .chain(present.given.iter().map(|it| &it.provides.package));
    let packages = BTreeSet::from_iter(packages);
    let outgoing = Vec::from_iter(
        present.installed.extract_if(.., |it| packages.contains(&it.provides.package)),
    );
    // What an installed operator lacks already is not ours to add, but it must lose nothing.
    for operator in &mut present.installed {
        operator
            .requires
            .retain(|it| outgoing.iter().any(|old| it.predicate.admits(&old.provides)));
    }
    solve(&mut Index::new(catalogs), &asks, &present)
}

pub(super) fn solve<'a>(
    index: &mut Index<'a>,
    asks: &[Ask<'a>],
    present: &'a Present,
) -> Result<Resolution> {
    let mut solver = Solver::new(index, asks, &present.served);
    for (all, need) in [(&present.given, Need::Given), (&present.installed, Need::Installed)] {
        all.iter()
            .for_each(|operator| _ = solver.take_on(Link { operator, need, candidate: None }));
    }
    let dead_end = solver.solve()?;
    let story = Story { links: &solver.links, asks: asks.iter().map(|it| &*it.what).collect() };
    if let Some(dead_end) = dead_end {
        let (story, links) = (story.lines(dead_end), solver.links);
        return Err(unmet(index, &links, dead_end, &story));
    }
    let mut resolution = Resolution::default();
    for (operator, predicate) in unchecked_constraints(&solver) {
        let what = format!("{} has a constraint that is unchecked: {predicate}", operator.name);
        if !present.meets_cel_rules {
            let help = "CEL rules are not evaluated: check that an operator meets this one, and pass --allow cel-constraint";
            return Err(ErrorKind::Invalid.because(printable(&what)).help(help));
        }
        resolution.warn(&what);
    }
    for (link, dead_end) in solver.compromises() {
        let name = solver.links.get(link).map_or("", |it| &it.operator.name);
        let what = format!(
            "{} is chosen because the bundle that is preferred cannot be had:",
            printable(name)
        );
        resolution.warnings.push(what + &story.lines(dead_end));
    }
    report(&solver, asks, &mut resolution);
    for (name, (_, fault)) in &index.passed_over {
        resolution.warn(&format!("package {name} is passed over: {}", fault.message));
    }
    Ok(resolution)
}

/// The requirements that the solution meets only if a CEL rule comes out right.
fn unchecked_constraints<'a>(solver: &Solver<'a, '_>) -> Vec<(&'a Operator, &'a Predicate)> {
    let links = solver.chosen.iter().filter_map(|position| solver.links.get(*position));
    let chosen: Vec<_> = links.map(|link| link.operator).collect();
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

/// A fault in a catalog is named if it may be the cause.
fn unmet(index: &Index<'_>, links: &[Link<'_>], dead_end: DeadEnd<'_>, story: &str) -> Error {
    let what = format!("the requirements cannot be met:{story}");
    let help = "no other versions work either; add a --catalog that has what is missing, or change what is asked for";
    let error = ErrorKind::Unavailable.because(&what).help(help);
    let Need::Required(by, Requirement { predicate, .. }) = dead_end.need else { return error };
    if predicate.is_unreadable() {
        let requirer = links.get(by).and_then(|it| it.candidate);
        let place =
            requirer.and_then(|it| it.home.package.bad_requirements.get(&it.bundle.operator.name));
        let error = ErrorKind::Invalid.because(what);
        return place.map_or(error.clone(), |it| it.blame(error));
    }
    if let Some((package, fault)) =
        index.passed_over.values().find(|(it, _)| it.might_meet(predicate))
    {
        let name = printable(&package.name);
        return Error::clone(fault).context(format!("{what}\npackage {name} cannot be used"));
    }
    let Predicate::Package(package, range) = predicate else { return error };
    let versions = Some(Versions::Within(range.clone()));
    let request = Request { package: package.clone(), channel: None, versions };
    match Candidate::all_for(index.catalogs, &request).err().and_then(|it| it.help) {
        Some(nearest) => error.help(format!("{nearest}; add a --catalog that has what is missing")),
        None => error,
    }
}

fn report(solver: &Solver<'_, '_>, asks: &[Ask<'_>], resolution: &mut Resolution) {
    let chosen = solver.chosen.iter().filter_map(|at| Some((*at, solver.links.get(*at)?)));
    let (mut providers, mut requirers) = (BTreeMap::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for (at, Link { operator, .. }) in chosen {
        let predicates = operator.requires.iter().map(|it| &it.predicate);
        let others = predicates.filter(|it| !it.admits(&operator.provides));
        let others = Vec::from_iter(others.filter_map(|it| solver.provider(it)));
        others.iter().for_each(|it| _ = requirers.entry(*it).or_default().insert(&operator.name));
        providers.insert(at, others);
    }
    for at in dependencies_first(providers) {
        let Some(&Link { need, candidate: Some(candidate), .. }) = solver.links.get(at) else {
            continue;
        };
        let reason = match need {
            Need::Required(by, requirement) => solver
                .links
                .get(by)
                .map(|by| format!("{} requires {}", by.operator.name, requirement.predicate)),
            Need::Asked(ask) => asks.get(ask).map(|it| asked_as(&it.what)),
            Need::Given | Need::Installed => None,
        };
        let required_by = requirers.remove(&at).into_iter().flatten().cloned().collect();
        resolution.add(candidate, reason.unwrap_or_default(), required_by);
    }
}

fn asked_as(what: &str) -> String {
    format!("asked for as {what}")
}

/// In a circle, the one that was wanted first comes last.
fn dependencies_first(mut unvisited: BTreeMap<usize, Vec<usize>>) -> Vec<usize> {
    let mut order = Vec::new();
    while let Some((root, providers)) = unvisited.pop_first() {
        let mut path = vec![(root, providers.into_iter())];
        while let Some((at, providers)) = path.last_mut() {
            match providers.find_map(|it| unvisited.remove_entry(&it)) {
                Some((next, its)) => path.push((next, its.into_iter())),
                None => {
                    order.push(*at);
                    path.pop();
                }
            }
        }
    }
    order
}
