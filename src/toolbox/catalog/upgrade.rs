//! The upgrades that a Subscription would make, one after the other.

use std::collections::{BTreeSet, HashMap};

use semver::Version;

use crate::catalog::candidate::{ChannelRef, no_such_version};
use crate::catalog::channel::{Channel, ChannelEntry};
use crate::catalog::index::CatalogIndex;
use crate::catalog::model::find_package;
use crate::catalog::request::Versions;
use crate::catalog::resolve::solve;
use crate::catalog::solver::Goal;
use crate::catalog::{Catalog, Request, Resolution, ResolveContext};
use crate::error::{Error, ErrorKind, Result};
use crate::olm::Range;
use crate::reason::Reason;
use crate::text::printable;

impl Channel {
    /// The name of the head's bundle.
    pub fn head(&self) -> &str {
        self.chain.first().map_or("", |entry| &entry.name)
    }
}

/// The CSV that a Subscription has reached.
struct InstalledCsv {
    /// The name is unknown if the catalog neither has the bundle nor names it in an edge.
    name: Option<String>,
    version: Version,
}

impl InstalledCsv {
    fn is_named(&self, name: &str) -> bool {
        self.name.as_deref() == Some(name)
    }

    fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.version.to_string())
    }
}

/// The path leads from the version after `from` to the head, or to the last version that `request`
/// admits.
pub fn upgrade_path(
    catalogs: &[Catalog],
    request: &Request,
    from: &Version,
    context: &ResolveContext,
) -> Result<Resolution> {
    let channels = ChannelRef::all_for(catalogs, request)?;
    for (_, package) in find_package(catalogs, &request.package)? {
        package.warn_of_unreadable_fields();
    }
    let start = InstalledCsv { name: csv_name(&channels, from), version: from.clone() };
    let mut graphs = channels.iter().copied().map(UpgradeGraph::new);
    let Some(graph) = graphs.find(|graph| graph.knows(&start)) else {
        return Err(no_such_version(catalogs, request, &Versions::Exactly(from.clone()))?);
    };
    let path = follow_upgrades(catalogs, &graph, start, request.versions.as_ref(), context)?;
    let reached = path.choices.last().map_or(from, |choice| &choice.version);
    if let Some(wanted) = &request.versions
        && !wanted.admit(reached)
    {
        return Err(never_reached(wanted, from, &path, graph.channel.name(), &channels));
    }
    Ok(path)
}

/// Stops at the head, or before the upgrade that would leave the `wanted` versions again.
fn follow_upgrades<'a>(
    catalogs: &'a [Catalog],
    graph: &UpgradeGraph<'a>,
    mut current: InstalledCsv,
    wanted: Option<&Versions>,
    context: &'a ResolveContext,
) -> Result<Resolution> {
    let is_wanted = |version: &Version| wanted.is_some_and(|wanted| wanted.admit(version));
    let mut index = CatalogIndex::new(catalogs);
    let mut path = Resolution::default();
    while !current.is_named(graph.channel.channel.head()) {
        index.spend(graph.skip_ranges.len())?;
        let successors = graph.successors(&current);
        let candidates: Vec<_> =
            successors.iter().filter_map(|entry| graph.channel.candidate(entry)).collect();
        let has_arrived = is_wanted(&current.version);
        if has_arrived && !candidates.iter().any(|candidate| is_wanted(candidate.version())) {
            break;
        }
        let is_stuck = format!("a Subscription would stay at {}", current.label());
        if candidates.is_empty() {
            let channel = graph.channel.name();
            let what = format!("{is_stuck}: only skipped entries of channel {channel} replace it");
            return Err(ErrorKind::Unavailable
                .because(printable(&what))
                .reason(Reason::RequirementsNotMet));
        }
        let goal = Goal { description: format!("an upgrade from {}", current.label()), candidates };
        let mut step = solve(&mut index, &[goal], context)
            .map_err(|error| error.context(printable(&is_stuck)))?;
        // The goal's bundle comes after all that it requires.
        let Some(mut choice) = step.choices.pop() else { break };
        if has_arrived && !is_wanted(&choice.version) {
            break;
        }
        if let Some(entry) = successors.iter().find(|entry| entry.name == choice.name) {
            choice.reason = describe_edge(entry, &current);
        }
        choice.required_by.clear();
        current = InstalledCsv { name: Some(choice.name.clone()), version: choice.version.clone() };
        path.choices.push(choice);
        path.warnings.append(&mut step.warnings);
    }
    Ok(path)
}

fn describe_edge(entry: &ChannelEntry, old: &InstalledCsv) -> String {
    let label = old.label();
    if entry.replaces == label {
        format!("replaces {label}")
    } else if entry.skips.contains(&label) {
        format!("skips {label}")
    } else {
        format!("its skipRange {} holds {}", entry.skip_range, old.version)
    }
}

fn never_reached(
    wanted: &Versions,
    from: &Version,
    path: &Resolution,
    channel: &str,
    all_channels: &[ChannelRef<'_>],
) -> Error {
    let what = format!("a Subscription to {channel} at {from} would not come to {wanted}");
    let versions: Vec<_> = path.choices.iter().map(|choice| choice.version.to_string()).collect();
    let mut help = if versions.is_empty() {
        "it is at the head already".to_owned()
    } else {
        format!("it would go to {}", versions.join(", then "))
    };
    let mut others = all_channels.iter().filter(|other| other.name() != channel);
    if let Some(other) = others.find(|other| other.has_any_of(wanted)) {
        help += &format!("; try channel {}", other.name());
    }
    ErrorKind::Unavailable
        .because(printable(&what))
        .reason(Reason::RequirementsNotMet)
        .help(printable(&help))
}

/// Finds the name of the CSV that has this version. A catalog may have dropped the bundle, and name
/// it only in an edge.
fn csv_name(channels: &[ChannelRef<'_>], version: &Version) -> Option<String> {
    let bundles = channels.iter().flat_map(|channel| channel.package.bundles.values());
    let operators: Vec<_> = bundles.map(|bundle| &bundle.operator).collect();
    if let Some(exact) = operators.iter().find(|operator| operator.provides.version == *version) {
        return Some(exact.name.clone());
    }
    let any_build = Versions::Exactly(version.clone());
    if let Some(build) = operators.iter().find(|other| any_build.admit(&other.provides.version)) {
        return Some(build.name.clone());
    }
    let suffix = version.to_string();
    let ends_with_version = |name: &&str| {
        name.strip_suffix(&suffix).is_some_and(|start| start.ends_with(['v', '.', '-']))
    };
    let entries = channels.iter().flat_map(|channel| channel.channel.entries());
    entries.flat_map(ChannelEntry::predecessors).find(ends_with_version).map(str::to_owned)
}

/// The edges of a channel. Each leads to a position in the channel's chain, where 0 is the head.
struct UpgradeGraph<'a> {
    channel: ChannelRef<'a>,
    /// The position of each entry, by name. Skipped entries lie past the end of the chain.
    positions: HashMap<&'a str, usize>,
    /// For each name, the entries that replace or skip it.
    edges: HashMap<&'a str, Vec<usize>>,
    skip_ranges: Vec<(Range, usize)>,
}

impl<'a> UpgradeGraph<'a> {
    fn new(channel: ChannelRef<'a>) -> Self {
        let names = channel.channel.entries().map(|entry| entry.name.as_str());
        let positions = names.zip(0..).collect();
        let mut graph = Self { channel, positions, edges: HashMap::new(), skip_ranges: Vec::new() };
        for (position, entry) in channel.channel.chain.iter().enumerate() {
            for name in entry.predecessors() {
                graph.edges.entry(name).or_default().push(position);
            }
            if let Some(range) = Range::parse(&entry.skip_range) {
                graph.skip_ranges.push((range, position));
            }
        }
        graph
    }

    /// Whether the channel has the CSV, or an upgrade from it.
    fn knows(&self, csv: &InstalledCsv) -> bool {
        self.position_of(csv).is_some() || !self.successors(csv).is_empty()
    }

    fn position_of(&self, csv: &InstalledCsv) -> Option<usize> {
        self.positions.get(csv.name.as_deref()?).copied()
    }

    /// The entry nearest to the head comes first. No upgrade leads away from the head, however wide
    /// a skipRange is.
    fn successors(&self, csv: &InstalledCsv) -> Vec<&'a ChannelEntry> {
        let mut positions = BTreeSet::new();
        if let Some(name) = &csv.name
            && let Some(by_name) = self.edges.get(name.as_str())
        {
            positions.extend(by_name.iter().copied());
        }
        for (range, position) in &self.skip_ranges {
            if range.contains(&csv.version) {
                positions.insert(*position);
            }
        }
        let own_position = self.position_of(csv).unwrap_or(usize::MAX);
        let chain = &self.channel.channel.chain;
        positions.range(..own_position).filter_map(|position| chain.get(*position)).collect()
    }
}
