//! Checks that OLM can load a ClusterServiceVersion.

mod schema;
mod shape;
mod typed;

use super::entry::value_of;
use super::finding::Site;
use super::{Code, Finding, Place};
use crate::error::Result;
use crate::yaml::Node;

pub struct Csv {
    /// The place of its entry.
    pub place: Place,
    pub value: serde_json::Value,
    pub owned_crds: Vec<(String, Place)>,
    /// These count only for the CSV that OLM would take.
    pub findings: Vec<Finding>,
}

/// More than a page of faults in one object helps nobody, and costs time to place.
const MAX_FAULTS: usize = 25;
/// Bounds the time spent placing them. The largest published operators own a few hundred CRDs.
const MAX_OWNED_CRDS: usize = 2000;

impl Csv {
    pub fn read(site: &Site<'_>, root: &Node<'_>, place: &Place) -> Result<Self> {
        let mut faults = Vec::new();
        schema::CSV.check(root, "", &mut faults);
        let strategy = root.field(&["spec", "install", "strategy"]);
        if faults.is_empty() && strategy.and_then(Node::text) != Some("deployment") {
            let at = strategy.or(root.field(&["spec", "install"])).unwrap_or(root).at;
            faults.push((
                at,
                "spec.install.strategy is not `deployment`, the only one that OLM has".into(),
            ));
        }
        let findings = faults
            .iter()
            .take(MAX_FAULTS)
            .map(|(at, message)| site.finding(Code::InvalidCsv, *at, message));

        let owned = root
            .field(&["spec", "customresourcedefinitions", "owned"])
            .map_or(&[][..], Node::items);
        let names = owned.iter().take(MAX_OWNED_CRDS).filter_map(|crd| crd.field(&["name"]));
        let owned_crds =
            names.filter_map(|name| Some((name.text()?.to_owned(), site.place(name.at))));
        let mut value = value_of(root)?;
        schema::CSV.spell_as_declared(&mut value);
        Ok(Self {
            place: place.clone(),
            value,
            owned_crds: owned_crds.collect(),
            findings: findings.collect(),
        })
    }
}
