//! A channel, which is a graph of upgrades with one head.

use std::collections::{BTreeMap, HashMap, HashSet};

/// More names in a message would not help to find the mistake.
const MAX_NAMES_SHOWN: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChannelEntry {
    /// The name of the entry's bundle.
    pub name: String,
    pub replaces: String,
    pub skips: Vec<String>,
    pub skip_range: String,
}

impl ChannelEntry {
    /// The names of the bundles that this entry replaces or skips. A skipRange names no bundle.
    pub fn predecessors(&self) -> impl Iterator<Item = &str> {
        let names = self.skips.iter().chain([&self.replaces]);
        names.map(String::as_str).filter(|name| !name.is_empty())
    }
}

#[derive(Debug)]
pub struct Channel {
    pub name: String,
    /// The entries from the head, along `replaces`. OLM prefers them in this order.
    pub chain: Vec<ChannelEntry>,
    /// The entries that another entry skips. OLM installs one only if it is asked for by name.
    pub skipped: Vec<ChannelEntry>,
    pub deprecation: Option<String>,
}

impl Channel {
    /// An error holds the words that follow "channel NAME".
    pub fn new(name: &str, entries: Vec<ChannelEntry>) -> Result<Self, String> {
        let positions = positions_in_chain(&entries)?;
        let mut chain = BTreeMap::new();
        let mut skipped = Vec::new();
        // Catalogs list the oldest entry first.
        for (entry, position) in entries.into_iter().zip(positions).rev() {
            if let Some(position) = position {
                chain.insert(position, entry);
            } else {
                skipped.push(entry);
            }
        }
        let chain = chain.into_values().collect();
        Ok(Self { name: name.into(), chain, skipped, deprecation: None })
    }

    pub fn entries(&self) -> impl Iterator<Item = &ChannelEntry> + Clone {
        self.chain.iter().chain(&self.skipped)
    }
}

/// Gives each entry's distance from the head, or `None` for an entry that is skipped.
fn positions_in_chain(entries: &[ChannelEntry]) -> Result<Vec<Option<usize>>, String> {
    let distances = distances_from_head(entries)?;
    let skipped: HashSet<&String> = entries.iter().flat_map(|entry| &entry.skips).collect();
    let mut positions = Vec::new();
    let mut stranded = Vec::new();
    for entry in entries {
        if skipped.contains(&entry.name) {
            positions.push(None);
        } else if let Some(&distance) = distances.get(&entry.name) {
            positions.push(Some(distance));
        } else {
            stranded.push(entry);
        }
    }
    if !stranded.is_empty() {
        return Err(format!("has no upgrade to its head from {}", first_names(&stranded)));
    }
    Ok(positions)
}

/// Follows `replaces` from the head, and gives the distance of each entry that it reaches, by name.
fn distances_from_head(entries: &[ChannelEntry]) -> Result<HashMap<&String, usize>, String> {
    let mut by_name = HashMap::new();
    for entry in entries {
        if by_name.insert(&entry.name, entry).is_some() {
            return Err(format!("lists {} twice", entry.name));
        }
    }
    let mut distances = HashMap::new();
    let mut next = Some(find_head(entries)?);
    while let Some(entry) = next {
        if distances.insert(&entry.name, distances.len()).is_some() {
            return Err(format!("has a circle of replaces through {}", entry.name));
        }
        next = by_name.get(&entry.replaces).copied();
    }
    Ok(distances)
}

/// The head is the one entry that no other replaces or skips. It need not have the highest version.
fn find_head(entries: &[ChannelEntry]) -> Result<&ChannelEntry, String> {
    let replaced: HashSet<_> = entries.iter().flat_map(ChannelEntry::predecessors).collect();
    let heads: Vec<_> = entries.iter().filter(|entry| !replaced.contains(&*entry.name)).collect();
    match heads.as_slice() {
        [head] => Ok(head),
        [] if entries.is_empty() => Err("has no entries".into()),
        [] => Err("has no head: each entry is replaced or skipped".into()),
        _ => Err(format!(
            "has {} heads, which no entry replaces or skips: {}",
            heads.len(),
            first_names(&heads)
        )),
    }
}

fn first_names(entries: &[&ChannelEntry]) -> String {
    let names: Vec<_> = entries.iter().take(MAX_NAMES_SHOWN).map(|entry| &*entry.name).collect();
    let rest = if entries.len() > MAX_NAMES_SHOWN { " and more" } else { "" };
    format!("{}{rest}", names.join(", "))
}
