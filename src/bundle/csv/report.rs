//! What a check of the CSV's types has found.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::ptr;

use crate::text::closest;
use crate::yaml::{Member, Node};

/// More than a page of faults in one object helps nobody, and costs time to place.
const MAX_FAULTS: usize = 25;

/// Fields that people often put in the wrong place.
const HOMES: [(&str, &str); 5] = [
    ("skipRange", "in the annotation olm.skipRange"),
    ("permissions", "under spec.install.spec"),
    ("clusterPermissions", "under spec.install.spec"),
    ("deployments", "under spec.install.spec"),
    ("webhookdefinitions", "under spec"),
];

pub struct Report<'n> {
    root: &'n Node<'n>,
    /// An offset in the document, and what is wrong there.
    pub mismatches: Vec<(usize, String)>,
    /// The mismatches with which released versions store a bundle, and so we do too.
    pub tolerated: Vec<(usize, String)>,
    pub unknown: Vec<UnknownField>,
    /// The offsets of all unknown keys, however many they are.
    pub dropped: BTreeSet<usize>,
    /// The usual spellings of keys in Kubernetes' own types, by their offsets.
    pub miscased: BTreeMap<usize, &'static str>,
    /// The entries of the lists in Kubernetes' own types.
    pub typed_items: usize,
}

pub struct UnknownField {
    pub at: usize,
    key: String,
    pub meant: Option<&'static str>,
}

impl<'n> Report<'n> {
    pub fn on(root: &'n Node<'n>) -> Self {
        Self {
            root,
            mismatches: Vec::new(),
            tolerated: Vec::new(),
            unknown: Vec::new(),
            dropped: BTreeSet::new(),
            miscased: BTreeMap::new(),
            typed_items: 0,
        }
    }

    pub fn mismatch(&mut self, node: &Node<'_>, wanted: &str, is_tolerated: bool) {
        let list = if is_tolerated { &mut self.tolerated } else { &mut self.mismatches };
        if list.len() < MAX_FAULTS {
            let path = path_to(self.root, node).unwrap_or_default();
            let message = format!(
                "{} is {}",
                path.trim_start_matches('.'),
                node.instead_of(expected(wanted))
            );
            list.push((node.at, message));
        }
    }

    /// With `only_slips`, a field that is near none of the `known` passes.
    pub fn unknown(
        &mut self,
        member: &Member<'_>,
        known: impl Iterator<Item = &'static str>,
        only_slips: bool,
    ) {
        self.dropped.insert(member.at);
        if self.unknown.len() < MAX_FAULTS {
            let meant = closest(&member.key, known);
            let field =
                || UnknownField { at: member.at, key: format!("{:.60}", member.key), meant };
            self.unknown.extend((meant.is_some() || !only_slips).then(field));
        }
    }
}

impl Display for UnknownField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OLM knows no field `{}` here, and drops it", self.key)?;
        let home = HOMES.iter().find(|(key, _)| *key == self.key).filter(|_| self.meant.is_none());
        home.iter().try_for_each(|(_, home)| write!(f, "; it belongs {home}"))?;
        self.meant.iter().try_for_each(|meant| write!(f, "; did you mean `{meant}`?"))
    }
}

fn path_to(from: &Node<'_>, to: &Node<'_>) -> Option<String> {
    if ptr::addr_eq(from, to) {
        return Some(String::new());
    }
    let mut items = from.items().iter().enumerate();
    let in_list = items.find_map(|(index, item)| Some(format!("[{index}]{}", path_to(item, to)?)));
    let in_map = |it: &Member<'_>| Some(format!(".{:.60}{}", it.key, path_to(&it.node, to)?));
    in_list.or_else(|| from.members().iter().find_map(in_map))
}

fn expected(wanted: &str) -> crate::yaml::Expected<'_> {
    use crate::yaml::Expected;
    match wanted {
        "a string" => Expected::String,
        "true or false" => Expected::Bool,
        "a whole number" => Expected::Integer,
        "a number" => Expected::Number,
        _ => {
            wanted.strip_prefix("a number or ").map_or(Expected::Other(wanted), Expected::NumberOr)
        }
    }
}
