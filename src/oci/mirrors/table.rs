//! What holds for the images under one prefix.

use super::location::below;
use crate::oci::reference::Reference;

/// A location stays as it was typed, so that an odd one fails only the pull that would use it.
#[derive(Default)]
pub struct Table {
    pub prefix: String,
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
    pub insecure: bool,
    pub serves: Serves,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Serves {
    #[default]
    #[serde(alias = "")]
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

/// The table with the longest prefix, the first among equals, and the rest of `image`.
pub fn table_for<'a, 't>(tables: &'t [Table], image: &'a str) -> Option<(&'t Table, &'a str)> {
    let matching = tables.iter().filter_map(|it| Some((it, below(&it.prefix, image)?)));
    matching.rev().max_by_key(|(table, _)| table.prefix.trim_start_matches('*').len())
}
