//! Gives a channel's entries the edges that lead from each of them to one head. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use semver::Version;

use crate::catalog::channel::{Channel, ChannelEntry};
use crate::catalog::package::Package;

/// The entries of `channel` that are `kept`, with their edges mended where a dropped entry linked
/// them. A dropped bundle stays among the skips, so that a cluster that runs it can still upgrade.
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

    let older_names: Vec<String> = chain.iter().skip(1).map(|entry| entry.name.clone()).collect();
    for (entry, older) in chain.iter_mut().zip(older_names) {
        if entry.replaces != older {
            let dropped = std::mem::replace(&mut entry.replaces, older);
            if !dropped.is_empty() && still_skipped.insert(dropped.clone()) {
                entry.skips.push(dropped);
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
        entry.replaces = std::mem::replace(&mut previous, entry.name.clone());
        entry.skips.retain(|name| !names.contains(name));
    }
}
