//! What holds for the images under one prefix.

use super::location::below;
use crate::oci::reference::Reference;

/// A location stays as it was typed, so that an odd one fails only the pull that would use it.
#[derive(Default)]
pub struct RegistryTable {
    pub prefix: String,
    /// The prefix was typed with capitals, or with another of Docker Hub's names.
    pub is_respelled: bool,
    /// Replaces the prefix, unless it is empty.
    pub location: String,
    pub insecure: bool,
    /// What blocks it, for a message.
    pub blocked_by: Option<String>,
    pub mirrors: Vec<Mirror>,
}

#[derive(PartialEq, Eq)]
pub struct Mirror {
    pub location: String,
    /// `None` leaves it to the table of the mirror's own host.
    pub insecure: Option<bool>,
    pub serves: Serves,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Serves {
    All,
    DigestOnly,
    TagOnly,
}

impl Mirror {
    pub fn serves(&self, image: &Reference) -> bool {
        let wanted = if image.digest.is_some() { Serves::DigestOnly } else { Serves::TagOnly };
        self.serves == Serves::All || self.serves == wanted
    }
}

/// The table that holds for `image`, and the rest of `image` after its prefix.
pub fn table_for<'a, 't>(
    tables: &'t [RegistryTable],
    image: &'a str,
) -> Option<(&'t RegistryTable, &'a str)> {
    let table = longest(tables.iter().filter(|table| below(&table.prefix, image).is_some()))?;
    Some((table, below(&table.prefix, image)?))
}

/// What blocks `image`, in the table that we take for it or in the one that skopeo takes.
pub fn block_of<'t>(tables: &'t [RegistryTable], image: &Reference) -> Option<&'t String> {
    let ours = table_for(tables, &image.to_string()).map(|(table, _)| table);
    ours.into_iter().chain(skopeos_table(tables, image)).find_map(|table| table.blocked_by.as_ref())
}

/// Whether our table for `image` allows any certificate, and skopeo's does not forbid that.
pub fn is_insecure(tables: &[RegistryTable], image: &Reference) -> bool {
    table_for(tables, &image.to_string()).is_some_and(|(table, _)| table.insecure)
        && skopeos_table(tables, image).is_none_or(|table| table.insecure)
}

/// skopeo compares prefixes as they were typed, with a name that has no tag. To it, a host with no
/// port also stands for that host at every port.
fn skopeos_table<'t>(tables: &'t [RegistryTable], image: &Reference) -> Option<&'t RegistryTable> {
    let name = image.name();
    longest(tables.iter().filter(|table| {
        let lacks_the_port =
            name.strip_prefix(&table.prefix).is_some_and(|rest| rest.starts_with(':'));
        let matches = lacks_the_port || below(&table.prefix, &name).is_some();
        matches && (!table.is_respelled || table.blocked_by.is_some())
    }))
}

/// As for skopeo, a wildcard outranks a host of the same length. Among equals it is the first.
fn longest<'t>(
    tables: impl DoubleEndedIterator<Item = &'t RegistryTable>,
) -> Option<&'t RegistryTable> {
    tables.rev().max_by_key(|table| (table.prefix.len(), table.prefix.starts_with('*')))
}
