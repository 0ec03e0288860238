//! Reads a CSV into its struct, and finds what would keep OLM from loading it.

use super::types::{MAX_KUBERNETES_ITEMS, check_types};
use crate::bundle::code::Code;
use crate::bundle::documents::past_limit;
use crate::bundle::finding::Finding;
use crate::bundle::location::{Location, Locator};
use crate::error::Result;
use crate::k8s::view;
use crate::olm::Csv;
use crate::text::grouped;
use crate::yaml::{Node, to_value};

pub struct CheckedCsv {
    /// The location of the CSV's entry.
    pub location: Location,
    pub csv: Csv,
    pub owned_crds: Vec<OwnedCrd>,
    /// The offset of the document in its entry.
    pub start: usize,
    /// A bundle may have several CSVs. These are reported only for the one that OLM would take.
    pub findings: Vec<Finding>,
}

pub struct OwnedCrd {
    pub name: String,
    /// The offset of the name in the document.
    pub at: usize,
}

impl CheckedCsv {
    pub fn read(locator: &Locator<'_>, root: &Node<'_>, location: &Location) -> Result<Self> {
        let report = check_types(root);
        if report.kubernetes_items > MAX_KUBERNETES_ITEMS {
            let limit = grouped(MAX_KUBERNETES_ITEMS);
            let message = format!("its Deployments are past the limit of {limit} entries in lists");
            return Err(past_limit(location, &message));
        }

        let mut findings = Vec::new();
        for error in report.errors {
            findings.push(locator.finding(Code::InvalidCsv, error.at, error.message));
        }
        if findings.is_empty()
            && let Some(finding) = check_strategy(locator, root)
        {
            findings.push(finding);
        }

        Ok(Self {
            location: location.clone(),
            csv: view(&to_value(root))?,
            owned_crds: owned_crds(root),
            start: 0,
            findings,
        })
    }
}

fn check_strategy(locator: &Locator<'_>, root: &Node<'_>) -> Option<Finding> {
    let strategy = root.field(&["spec", "install", "strategy"]);
    if strategy.and_then(Node::text) == Some("deployment") {
        return None;
    }
    let nearest = strategy.or(root.field(&["spec", "install"])).unwrap_or(root);
    let message = "spec.install.strategy is not `deployment`, the only one that OLM has";
    Some(locator.finding(Code::InvalidCsv, nearest.at, message))
}

fn owned_crds(root: &Node<'_>) -> Vec<OwnedCrd> {
    let mut crds = Vec::new();
    if let Some(owned) = root.field(&["spec", "customresourcedefinitions", "owned"]) {
        for description in owned.items() {
            if let Some(node) = description.field(&["name"])
                && let Some(name) = node.text()
            {
                crds.push(OwnedCrd { name: name.to_owned(), at: node.at });
            }
        }
    }
    crds
}
