//! Runs each comparison, and puts the worst changes first.

use super::change::{Change, check_size};
use super::pair::Pair;
use super::rest::Rest;
use super::{
    apis, csv, deployments, images, left_out, objects, permissions, pod_security, shapes, updates,
    webhooks,
};
use crate::bundle::{Bundle, threads};
use crate::error::Result;

pub fn diff(old: &Bundle, new: &Bundle) -> Result<Vec<Change>> {
    let bundles = Pair { old, new };
    let (of_operator, of_objects) = threads::with_bounded_pool(|| {
        rayon::join(|| compare_operator(bundles), || objects::compare(bundles))
    });
    let mut changes = of_operator?;
    changes.extend(of_objects?);
    objects::report_overwritten(bundles, &mut changes);
    updates::report_new_errors(bundles, &mut changes);
    check_size(changes.iter().map(Change::text_bytes).sum())?;
    changes.sort_by_key(|change| change.code);
    Ok(changes)
}

fn compare_operator(bundles: Pair<&Bundle>) -> Result<Vec<Change>> {
    let csvs = bundles.map(|bundle| &bundle.csv);
    let mut rest = Rest::of(bundles.try_map(Bundle::decoded_csv)?);
    // These grow when they are normalized, so that is done for one at a time.
    let deployments = rest.take("spec/install/spec/deployments");
    let mut rest = rest.normalized(shapes::CSV);
    left_out::remove_from_csv(csvs, &mut rest);

    let mut changes = Vec::new();
    csv::compare(bundles, &mut rest, &mut changes)?;
    apis::compare_owned(bundles, &mut rest, &mut changes);
    images::compare_related(csvs, &mut rest, &mut changes);
    deployments::compare(deployments, &mut changes);
    updates::compare_strategies(csvs, &mut changes);
    pod_security::compare(csvs, &mut changes);
    webhooks::compare(csvs, rest.take("spec/webhookdefinitions"), &mut changes)?;
    permissions::compare(bundles, &mut rest, &mut changes)?;
    csv::report_rest(bundles, rest, &mut changes);
    Ok(changes)
}
