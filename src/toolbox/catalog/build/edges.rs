//! Gives a channel's entries the edges that lead from each of them to one head. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use semver::Version;

use crate::catalog::channel::{Channel, ChannelEntry};
use crate::catalog::package::Package;

/// The entries of `channel` that are `kept`, with their edges mended where a dropped entry linked
/// them. The bundles of such a gap are skipped, so that a cluster that runs it can still upgrade.
pub fn trim(package: &Package, channel: &Channel, kept: &BTreeSet<&str>) -> Vec<ChannelEntry> {
    let is_kept = |entry: &&ChannelEntry| kept.contains(entry.name.as_str());
    let mut chain: Vec<ChannelEntry> = channel.chain.iter().filter(is_kept).cloned().collect();
    let mut skipped: Vec<ChannelEntry> = channel.skipped.iter().filter(is_kept).cloned().collect();
    if chain.len() == channel.chain.len() && skipped.len() == channel.skipped.len() {
        return [chain, skipped].concat();
    }
    let version = |entry: &ChannelEntry| {
        package.bundle(entry).map(|bundle| &bundle.operator.provides.version)
    };

    // An entry that nothing skips any more is the head if no other is as late.
    skipped.sort_by_key(|entry| version(entry));
    let mut still_skipped: BTreeSet<String> =
        chain.iter().flat_map(|entry| entry.skips.clone()).collect();
    let latest = skipped.iter().rposition(|entry| !still_skipped.contains(&entry.name));
    if let Some(index) = latest
        && chain.first().is_none_or(|head| skipped.get(index).and_then(version) > version(head))
    {
        let head = skipped.remove(index);
        still_skipped.extend(head.skips.iter().cloned());
        chain.insert(0, head);
    }

    let older_entries: Vec<ChannelEntry> = chain.iter().skip(1).cloned().collect();
    let dropped: BTreeMap<_, _> = channel
        .entries()
        .filter(|entry| !is_kept(entry))
        .map(|entry| (version(entry), &entry.name))
        .collect();
    for (entry, older) in chain.iter_mut().zip(older_entries) {
        if entry.replaces == older.name {
            continue;
        }
        let (from, to) = (version(&older), version(entry));
        let gap = dropped.range(from..).take_while(|(version, _)| **version < to);
        let replaced = std::mem::replace(&mut entry.replaces, older.name);
        for name in gap.map(|(_, name)| *name).chain([&replaced]) {
            if !name.is_empty() && still_skipped.insert(name.clone()) {
                entry.skips.push(name.clone());
            }
        }
    }

    let head = chain.first().map(|entry| entry.name.clone()).unwrap_or_default();
    for entry in &mut skipped {
        entry.skips.retain(|name| *name != head);
        if entry.replaces == head {
            entry.replaces.clear();
        }
        if !still_skipped.contains(&entry.name) {
            let next = chain.iter().rposition(|later| version(later) > version(entry)).unwrap_or(0);
            if let Some(later) = chain.get_mut(next) {
                later.skips.push(entry.name.clone());
            }
        }
    }
    [chain, skipped].concat()
}

/// Makes each entry replace the version before it. A skip of another entry would cut that chain.
pub fn order_by_version(entries: &mut [&mut ChannelEntry], versions: &BTreeMap<&str, &Version>) {
    entries.sort_by_key(|entry| versions.get(entry.name.as_str()).copied());
    let names: BTreeSet<String> = entries.iter().map(|entry| entry.name.clone()).collect();
    let mut previous = String::new();
    for entry in entries {
        entry.skips.retain(|name| !names.contains(name));
        let replaced = std::mem::replace(&mut entry.replaces, previous);
        // A cluster may run a version that is not in the channel.
        if !replaced.is_empty() && !names.contains(&replaced) && !entry.skips.contains(&replaced) {
            entry.skips.push(replaced);
        }
        previous = entry.name.clone();
    }
}
