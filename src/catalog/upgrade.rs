//! The upgrades that a Subscription would make, one after the other.

use std::collections::{BTreeSet, HashMap};

use semver::Version;

use super::candidate::{Home, no_such_version};
use super::channel::Entry;
use super::choice::Resolution;
use super::index::Index;
use super::model::{Catalog, find_package};
use super::request::{Request, Versions};
use super::resolve::{Present, solve};
use super::solver::Ask;
use crate::error::{ErrorKind, Result};
use crate::olm::Range;
use crate::text::printable;

/// From the version after `from` to the head, or to the last version that `request` admits.
pub fn upgrade_path(
    catalogs: &[Catalog],
    request: &Request,
    from: &Version,
    present: &Present,
) -> Result<Resolution> {
    let homes = Home::all_for(catalogs, request)?;
    find_package(catalogs, &request.package)?.iter().for_each(|(_, it)| it.warn_of_slips());
    let start = Versions::Exactly(from.clone());
    let mut name = name_of(&homes, &start);
    let mut graphs = homes.iter().map(|home| Graph::of(*home));
    let Some(graph) = graphs
        .find(|it| it.places.contains_key(name.as_str()) || !it.successors(&name, from).is_empty())
    else {
        return Err(no_such_version(catalogs, request, &start)?);
    };
    let home = graph.home;
    let (mut path, mut index, mut version) =
        (Resolution::default(), Index::new(catalogs), from.clone());
    let is_wanted =
        |version: &Version| request.versions.as_ref().is_some_and(|it| it.admit(version));
    while name != home.channel.head() {
        index.spend(graph.ranges.len())?;
        let successors = graph.successors(&name, &version);
        let candidates = Vec::from_iter(successors.iter().filter_map(|it| home.candidate(it)));
        let old = if name.is_empty() { version.to_string() } else { name };
        let has_arrived = is_wanted(&version);
        if has_arrived && !candidates.iter().any(|it| is_wanted(it.version())) {
            break;
        } else if candidates.is_empty() {
            let what = format!(
                "a Subscription would stay at {old}: only skipped entries of channel {} replace it",
                home.channel.name
            );
            return Err(ErrorKind::Unavailable.because(printable(&what)));
        }
        let ask = Ask { what: format!("an upgrade from {old}"), candidates };
        let mut step = solve(&mut index, &[ask], present).map_err(|error| {
            error.context(printable(&format!("a Subscription would stay at {old}")))
        })?;
        // What was asked for comes after all that it requires.
        let choice = step.choices.pop().filter(|it| !has_arrived || is_wanted(&it.version));
        let Some(mut choice) = choice else { break };
        choice.reason = match successors.iter().find(|it| it.name == choice.name) {
            Some(entry) if entry.replaces == old => format!("replaces {old}"),
            Some(entry) if !entry.skips.contains(&old) => {
                format!("its skipRange {} holds {version}", entry.skip_range)
            }
            _ => format!("skips {old}"),
        };
        choice.required_by.clear();
        (name, version) = (choice.name.clone(), choice.version.clone());
        path.choices.push(choice);
        path.warnings.append(&mut step.warnings);
    }
    match &request.versions {
        Some(versions) if !versions.admit(&version) => {
            let passed = Vec::from_iter(path.choices.iter().map(|it| it.version.to_string()));
            let channel = &home.channel.name;
            let what =
                format!("a Subscription to {channel} at {from} would not come to {versions}");
            let course = match passed.is_empty() {
                true => "it is at the head already".into(),
                false => format!("it would go to {}", passed.join(", then ")),
            };
            let has_it = |it: &&Home<'_>| it.entries().any(|it| versions.admit(it.version()));
            let other = homes.iter().filter(has_it).find(|it| it.channel.name != *channel);
            let other = other.map(|it| format!("; try channel {}", it.channel.name));
            let help = course + &other.unwrap_or_default();
            Err(ErrorKind::Unavailable.because(printable(&what)).help(printable(&help)))
        }
        _ => Ok(path),
    }
}

/// Of the CSV that has this version. A catalog may have dropped it, and only name it in an edge.
/// Empty if it does not even do that.
fn name_of(homes: &[Home<'_>], wanted: &Versions) -> String {
    let bundles = homes.iter().flat_map(|it| it.package.bundles.values()).map(|it| &it.operator);
    let exact =
        bundles.clone().find(|it| Versions::Exactly(it.provides.version.clone()) == *wanted);
    let listed = exact.or_else(|| bundles.clone().find(|it| wanted.admit(&it.provides.version)));
    let suffix = wanted.to_string();
    let has_it =
        |name: &&str| name.strip_suffix(&suffix).is_some_and(|it| it.ends_with(['v', '.', '-']));
    let mut edges = homes.iter().flat_map(|it| it.channel.entries()).flat_map(Entry::predecessors);
    listed.map(|it| &*it.name).or_else(|| edges.find(has_it)).unwrap_or_default().into()
}

/// The edges of a channel, which lead to positions in its chain.
struct Graph<'a> {
    home: Home<'a>,
    /// Those of skipped entries lie past the chain.
    places: HashMap<&'a str, usize>,
    edges: HashMap<&'a str, Vec<usize>>,
    ranges: Vec<(Range, usize)>,
}

impl<'a> Graph<'a> {
    fn of(home: Home<'a>) -> Self {
        let places = home.channel.entries().map(|it| &*it.name).zip(0..).collect();
        let mut graph = Self { home, places, edges: HashMap::new(), ranges: Vec::new() };
        for (entry, place) in home.channel.chain.iter().zip(0..) {
            entry.predecessors().for_each(|name| graph.edges.entry(name).or_default().push(place));
            graph.ranges.extend(Range::parse(&entry.skip_range).map(|range| (range, place)));
        }
        graph
    }

    /// The nearest to the head first. None leads away from it, however wide its skipRange.
    fn successors(&self, name: &str, version: &Version) -> Vec<&'a Entry> {
        let by_range =
            self.ranges.iter().filter(|(range, _)| range.contains(version)).map(|(_, it)| it);
        let all = BTreeSet::from_iter(self.edges.get(name).into_iter().flatten().chain(by_range));
        let own = self.places.get(name).unwrap_or(&usize::MAX);
        all.into_iter()
            .filter(|it| *it < own)
            .filter_map(|it| self.home.channel.chain.get(*it))
            .collect()
    }
}
