//! A channel: a graph of upgrades with one head.

use std::collections::{HashMap, HashSet};

/// More would not help to find the slip.
const MAX_NAMED: usize = 5;

#[derive(Debug)]
pub struct Entry {
    /// Of its bundle.
    pub name: String,
    pub replaces: String,
    pub skips: Vec<String>,
    pub skip_range: String,
}

impl Entry {
    /// The bundles that it replaces or skips. A skipRange names none.
    pub fn predecessors(&self) -> impl Iterator<Item = &str> {
        self.skips.iter().chain([&self.replaces]).map(String::as_str).filter(|it| !it.is_empty())
    }
}

#[derive(Debug)]
pub struct Channel {
    pub name: String,
    /// From the head, along `replaces`. OLM prefers them in this order.
    pub chain: Vec<Entry>,
    /// Those that an entry skips. OLM installs one only if it is asked for by name.
    pub skipped: Vec<Entry>,
    pub deprecation: Option<String>,
}

impl Channel {
    /// An error continues "channel NAME".
    pub fn new(name: &str, entries: Vec<Entry>) -> Result<Self, String> {
        let mut by_name = HashMap::new();
        if let Some(twice) = entries.iter().find(|it| by_name.insert(&*it.name, *it).is_some()) {
            return Err(format!("lists {} twice", twice.name));
        }
        let skipped: HashSet<&str> =
            entries.iter().flat_map(|it| &it.skips).map(String::as_str).collect();
        // Each entry that is reached from the head, and how far from it.
        let (mut reached, mut next) = (HashMap::new(), Some(head(&entries)?));
        while let Some(entry) = next {
            if reached.insert(&*entry.name, reached.len()).is_some() {
                return Err(format!("has a circle of replaces through {}", entry.name));
            }
            next = by_name.get(&*entry.replaces).copied();
        }
        let is_stranded = |name: &str| !reached.contains_key(name) && !skipped.contains(name);
        let stranded = Vec::from_iter(entries.iter().filter(|it| is_stranded(&it.name)));
        if !stranded.is_empty() {
            return Err(format!("has no upgrade to its head from {}", some_of(&stranded)));
        }
        let place =
            |it: &Entry| reached.get(&*it.name).copied().filter(|_| !skipped.contains(&*it.name));
        let places = Vec::from_iter(entries.iter().map(place));
        let (mut chain, mut skipped) = (std::collections::BTreeMap::new(), Vec::new());
        for (entry, place) in entries.into_iter().zip(places).rev() {
            match place {
                Some(place) => drop(chain.insert(place, entry)),
                None => skipped.push(entry),
            }
        }
        Ok(Self {
            name: name.into(),
            chain: chain.into_values().collect(),
            skipped,
            deprecation: None,
        })
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.chain.iter().chain(&self.skipped)
    }

    /// The name of its bundle.
    pub fn head(&self) -> &str {
        self.chain.first().map_or("", |entry| &entry.name)
    }
}

/// The one entry that no other replaces or skips. It need not have the highest version.
fn head(entries: &[Entry]) -> Result<&Entry, String> {
    let replaced: HashSet<_> = entries.iter().flat_map(Entry::predecessors).collect();
    match Vec::from_iter(entries.iter().filter(|it| !replaced.contains(&*it.name)))[..] {
        [head] => Ok(head),
        [] if entries.is_empty() => Err("has no entries".into()),
        [] => Err("has no head: each entry is replaced or skipped".into()),
        ref all => Err(format!(
            "has {} heads, which no entry replaces or skips: {}",
            all.len(),
            some_of(all)
        )),
    }
}

fn some_of(entries: &[&Entry]) -> String {
    let names = Vec::from_iter(entries.iter().take(MAX_NAMED).map(|it| &*it.name)).join(", ");
    if entries.len() > MAX_NAMED { names + " and more" } else { names }
}
