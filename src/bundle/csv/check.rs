//! Checks that OLM can load a ClusterServiceVersion.

use super::report::{Report, UnknownField};
use super::schema;
use super::typed::MAX_TYPED_ITEMS;
use crate::bundle::code::Code;
use crate::bundle::documents::past_limit;
use crate::bundle::finding::{Finding, Location, Locator};
use crate::error::Result;
use crate::k8s::{drop_nulls, view};
use crate::olm::Csv;
use crate::text::grouped;
use crate::yaml::{Node, Rekey, to_value};

pub struct CheckedCsv {
    /// The place of its entry.
    pub location: Location,
    pub csv: Csv,
    /// With the offset of each name in the document.
    pub owned_crds: Vec<(String, usize)>,
    /// The offset of the document in its entry.
    pub start: usize,
    /// These count only for the CSV that OLM would take.
    pub findings: Vec<Finding>,
}

impl CheckedCsv {
    pub fn read(locator: &Locator<'_>, root: &Node<'_>, location: &Location) -> Result<Self> {
        let Report { mismatches: mut faults, typed_items, .. } = check_types(root);
        if typed_items > MAX_TYPED_ITEMS {
            let limit = grouped(MAX_TYPED_ITEMS);
            return Err(past_limit(
                location,
                &format!("its Deployments are past the limit of {limit} entries in lists"),
            ));
        }
        let strategy = root.field(&["spec", "install", "strategy"]);
        if faults.is_empty() && strategy.and_then(Node::text) != Some("deployment") {
            let at = strategy.or(root.field(&["spec", "install"])).unwrap_or(root).at;
            let message = "spec.install.strategy is not `deployment`, the only one that OLM has";
            faults.push((at, message.into()));
        }
        let finding = |(at, message)| locator.finding(Code::InvalidCsv, at, message);
        let findings = faults.into_iter().map(finding).collect();

        let owned = root.field(&["spec", "customresourcedefinitions", "owned"]);
        let names = owned.into_iter().flat_map(Node::items).filter_map(|crd| crd.field(&["name"]));
        let owned_crds = names.filter_map(|it| Some((it.text()?.to_owned(), it.at))).collect();
        Ok(Self {
            location: location.clone(),
            csv: view(&to_value(root))?,
            owned_crds,
            start: 0,
            findings,
        })
    }
}

/// As JSON, with each field in its usual letter case.
pub fn respelled(root: &Node<'_>) -> serde_json::Value {
    let miscased = check_types(root).miscased;
    rekeyed(root, &mut |it| Some((miscased.get(&it.at).copied(), it.at)))
}

/// The same without nulls, and without the fields that OLM does not know.
pub fn decoded(root: &Node<'_>) -> serde_json::Value {
    // Through an alias, one key can be known in one place and unknown in another.
    let mut numbers = 0..;
    let root = root.rekeyed(&mut |_| Some((None, numbers.next()?)));
    let Report { miscased, dropped, .. } = check_types(&root);
    let mut json = rekeyed(&root, &mut |it| {
        (!dropped.contains(&it.at)).then(|| (miscased.get(&it.at).copied(), it.at))
    });
    drop_nulls(&mut json);
    json
}

fn rekeyed(root: &Node<'_>, rekey: &mut Rekey<'_>) -> serde_json::Value {
    let mut json = to_value(&root.rekeyed(rekey));
    schema::CSV.respell(&mut json);
    json
}

/// Those that do not keep the CSV from being stored.
pub fn lesser_faults(root: &Node<'_>) -> (Vec<UnknownField>, Vec<(usize, String)>) {
    let Report { unknown, tolerated, .. } = check_types(root);
    (unknown, tolerated)
}

fn check_types<'n>(root: &'n Node<'n>) -> Report<'n> {
    let mut report = Report::on(root);
    schema::CSV.check(root, &mut report);
    report
}
