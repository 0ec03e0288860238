//! The settings for the images under one prefix, and the choice of the table for an image.

use super::location::strip_scope;
use crate::oci::reference::Reference;

/// Locations are kept as they were typed, so that a wrong one fails only a pull that would use it.
#[derive(Default)]
pub struct RegistryTable {
    pub prefix: String,
    /// The prefix was typed with capitals, or with another of Docker Hub's names.
    pub was_normalised: bool,
    /// Replaces the prefix, unless it is empty.
    pub location: String,
    pub insecure: bool,
    /// The setting that blocks the prefix, as a message names it.
    pub blocked_by: Option<String>,
    /// The value of `ns` in each request to the location, unless it is empty.
    pub namespace_proxy: String,
    pub mirrors: Vec<Mirror>,
}

#[derive(PartialEq, Eq)]
pub struct Mirror {
    pub location: String,
    /// `None` leaves it to the table of the mirror's own host.
    pub insecure: Option<bool>,
    pub serves: Serves,
    /// The value of `ns` in each request, unless it is empty.
    pub namespace_proxy: String,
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

/// The table that applies to `image`, and the rest of `image` after its prefix.
pub fn table_for<'a, 't>(
    tables: &'t [RegistryTable],
    image: &'a str,
) -> Option<(&'t RegistryTable, &'a str)> {
    let table = with_longest_prefix(
        tables.iter().filter(|table| strip_scope(&table.prefix, image).is_some()),
    )?;
    Some((table, strip_scope(&table.prefix, image)?))
}

/// What blocks `image`, in the table that we take for it or in the one that skopeo takes.
pub fn blocked_by<'t>(tables: &'t [RegistryTable], image: &Reference) -> Option<&'t String> {
    let ours = table_for(tables, &image.to_string()).map(|(table, _)| table);
    ours.into_iter().chain(skopeos_table(tables, image)).find_map(|table| table.blocked_by.as_ref())
}

/// Whether our table for `image` allows any certificate, and skopeo's does not forbid that.
pub fn is_insecure(tables: &[RegistryTable], image: &Reference) -> bool {
    table_for(tables, &image.to_string()).is_some_and(|(table, _)| table.insecure)
        && skopeos_table(tables, image).is_none_or(|table| table.insecure)
}

/// The table that skopeo would choose. It compares the prefixes as they were typed with the name
/// without its tag, and a host with no port matches that host at every port.
fn skopeos_table<'t>(tables: &'t [RegistryTable], image: &Reference) -> Option<&'t RegistryTable> {
    let name = image.name();
    with_longest_prefix(tables.iter().filter(|table| {
        let lacks_the_port =
            name.strip_prefix(&table.prefix).is_some_and(|rest| rest.starts_with(':'));
        let matches = lacks_the_port || strip_scope(&table.prefix, &name).is_some();
        matches && (!table.was_normalised || table.blocked_by.is_some())
    }))
}

/// As for skopeo, a wildcard wins over a host of the same length. Among equal tables the first
/// wins.
fn with_longest_prefix<'t>(
    tables: impl DoubleEndedIterator<Item = &'t RegistryTable>,
) -> Option<&'t RegistryTable> {
    tables.rev().max_by_key(|table| (table.prefix.len(), table.prefix.starts_with('*')))
}
