//! Checks that OLM can load a ClusterServiceVersion.

use super::schema;
use super::typed::MAX_FAULTS;
use crate::bundle::code::Code;
use crate::bundle::entry::value_of;
use crate::bundle::finding::{Finding, Location, Locator};
use crate::error::Result;
use crate::k8s::view;
use crate::olm::Csv;
use crate::yaml::Node;

pub struct CheckedCsv {
    /// The place of its entry.
    pub location: Location,
    pub csv: Csv,
    pub owned_crds: Vec<(String, Location)>,
    /// These count only for the CSV that OLM would take.
    pub findings: Vec<Finding>,
}

/// Bounds the time spent placing them. The largest published operators own a few hundred CRDs.
const MAX_OWNED_CRDS: usize = 2000;

impl CheckedCsv {
    pub fn read(locator: &Locator<'_>, root: &Node<'_>, location: &Location) -> Result<Self> {
        let mut faults = Vec::new();
        schema::CSV.check(root, "", &mut faults);
        let strategy = root.field(&["spec", "install", "strategy"]);
        if faults.is_empty() && strategy.and_then(Node::text) != Some("deployment") {
            let at = strategy.or(root.field(&["spec", "install"])).unwrap_or(root).at;
            let message = "spec.install.strategy is not `deployment`, the only one that OLM has";
            faults.push((at, message.into()));
        }
        let finding = |(at, message)| locator.finding(Code::InvalidCsv, at, message);
        let findings = faults.into_iter().take(MAX_FAULTS).map(finding).collect();

        let owned = root.field(&["spec", "customresourcedefinitions", "owned"]);
        let owned = owned.into_iter().flat_map(Node::items).take(MAX_OWNED_CRDS);
        let placed = |name: &Node<'_>| Some((name.text()?.to_owned(), locator.location(name.at)));
        let owned_crds = owned.filter_map(|crd| placed(crd.field(&["name"])?)).collect();
        Ok(Self { location: location.clone(), csv: view(&value_of(root)?)?, owned_crds, findings })
    }
}
