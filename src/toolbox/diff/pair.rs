//! Holds the old and the new version of a thing side by side.

use std::collections::BTreeMap;

#[derive(Clone, Copy)]
pub struct Pair<T> {
    pub old: T,
    pub new: T,
}

impl<T> Pair<T> {
    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Pair<U> {
        Pair { old: convert(self.old), new: convert(self.new) }
    }

    pub fn try_map<U, E>(self, mut convert: impl FnMut(T) -> Result<U, E>) -> Result<Pair<U>, E> {
        Ok(Pair { old: convert(self.old)?, new: convert(self.new)? })
    }

    pub fn as_ref(&self) -> Pair<&T> {
        Pair { old: &self.old, new: &self.new }
    }

    pub fn as_mut(&mut self) -> Pair<&mut T> {
        Pair { old: &mut self.old, new: &mut self.new }
    }

    pub fn reversed(self) -> Self {
        Self { old: self.new, new: self.old }
    }

    /// Matches up the entries of two maps. Each key of either map gets its value in both.
    pub fn by_key<K: Ord, V>(self) -> BTreeMap<K, Pair<Option<V>>>
    where
        T: IntoIterator<Item = (K, V)>,
    {
        let mut pairs = BTreeMap::new();
        for (key, value) in self.old {
            pairs.insert(key, Pair { old: Some(value), new: None });
        }
        for (key, value) in self.new {
            pairs.entry(key).or_insert(Pair { old: None, new: None }).new = Some(value);
        }
        pairs
    }
}

/// Numbers the entries that have the same key, so that [`Pair::by_key`] loses none of them.
pub fn with_repeats_numbered<K: Ord + Copy, V>(
    entries: impl IntoIterator<Item = (K, V)>,
) -> Vec<((K, usize), V)> {
    let mut counts = BTreeMap::new();
    let mut numbered = Vec::new();
    for (key, value) in entries {
        let count = counts.entry(key).or_insert(0);
        numbered.push(((key, *count), value));
        *count += 1;
    }
    numbered
}

impl Pair<bool> {
    pub fn both(self) -> bool {
        self.old && self.new
    }

    pub fn is_lost(self) -> bool {
        self.old && !self.new
    }

    pub fn is_gained(self) -> bool {
        !self.old && self.new
    }
}
