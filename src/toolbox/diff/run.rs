//! Runs each comparison, and puts the worst changes first.

use super::change::{Change, check_size};
use super::pair::Pair;
use super::{csv, deployments, objects, permissions, pod_security, updates, webhooks};
use crate::bundle::{Bundle, threads};
use crate::error::Result;

pub fn diff(old: &Bundle, new: &Bundle) -> Result<Vec<Change>> {
    let bundles = Pair { old, new };
    let (of_operator, of_objects) = threads::with_bounded_pool(|| {
        rayon::join(|| compare_operator(bundles), || objects::compare(bundles))
    });
    let mut changes = of_operator?;
    changes.extend(of_objects?);
    updates::report_new_errors(bundles, &mut changes);
    check_size(changes.iter().map(Change::text_bytes).sum())?;
    changes.sort_by_key(|change| change.code);
    Ok(changes)
}

fn compare_operator(bundles: Pair<&Bundle>) -> Result<Vec<Change>> {
    let csvs = bundles.map(|bundle| &bundle.csv);
    let mut changes = Vec::new();
    csv::compare(bundles, &mut changes)?;
    deployments::compare(bundles, &mut changes)?;
    updates::compare_strategies(csvs, &mut changes);
    pod_security::compare(csvs, &mut changes);
    webhooks::compare(csvs, &mut changes)?;
    permissions::compare(bundles, &mut changes)?;
    Ok(changes)
}
