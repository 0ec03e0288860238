//! The findings about a bundle's size.

use super::encode::{Form, total};
use super::options::{Encoding, MAX_CONFIGMAP_BYTES, PackOptions};
use super::search;
use super::size::{Fit, is_nearly_full, room};
use crate::bundle::{Bundle, Code, Finding, Location};
use crate::error::Error;
use crate::text::grouped;

/// Whether the bundle fits, here and in a stock OLM.
pub fn size_findings(bundle: &Bundle, options: PackOptions) -> (Vec<Finding>, Option<Fit>) {
    let fit = match search::arrange(bundle, options) {
        Ok((fit, _)) => fit,
        Err(error) => return (vec![too_large(bundle, options, error)], None),
    };
    // No program unpacks for a Subscription what needs several ConfigMaps at their full size.
    let is_told = fit.sizes.len() > 1
        && options.max_size == MAX_CONFIGMAP_BYTES
        && options.encoding.is_none();
    let for_opm = (!is_told).then(|| too_large_for_opm(bundle, &fit)).flatten();
    (of_fit(bundle, &fit).into_iter().chain(for_opm).collect(), Some(fit))
}

/// Where no flag is in the way, the usual remedy stands, since an author cannot count on `--split`.
fn too_large(bundle: &Bundle, options: PackOptions, error: Error) -> Finding {
    let finding = finding(bundle, Code::TooLarge, error.message);
    match error.help.filter(|_| options.split || !options.allows_the_smallest_form()) {
        Some(help) => finding.with_remedy(help),
        None => finding,
    }
}

pub fn of_fit(bundle: &Bundle, fit: &Fit) -> Option<Finding> {
    if fit.sizes.len() > 1 {
        let message = format!(
            "the bundle takes {} ConfigMaps, and a Subscription reads only one",
            fit.sizes.len()
        );
        return Some(finding(bundle, Code::NeedsSplit, message));
    }
    let limit = fit.options.max_size;
    let percent = fit.size() * 100 / limit.max(1);
    let message = format!("the bundle takes {percent}% of the limit of {} bytes", grouped(limit));
    is_nearly_full(fit.size(), limit).then(|| finding(bundle, Code::NearlyFull, message))
}

/// `fit` spares most bundles the work.
fn too_large_for_opm(bundle: &Bundle, fit: &Fit) -> Option<Finding> {
    let room = room(bundle);
    if fit.form.encoding == Encoding::Gzip && !is_nearly_full(fit.size(), room) {
        return None;
    }
    let measure = || total(&Form::USUAL_GZIP.encode_all(&bundle.entries));
    let size = fit.size_for_opm.unwrap_or_else(measure);
    let (needed, limit) = (grouped(size), grouped(room));
    let needs = format!("opm needs about {needed} bytes, and has {limit}");
    let message = format!("stock OLM cannot unpack this bundle: {needs}");
    (size > room).then(|| finding(bundle, Code::TooLargeForOlm, message))
}

fn finding(bundle: &Bundle, code: Code, message: String) -> Finding {
    Finding::new(code, Location::folder(&bundle.annotations.layout().manifests), message)
}
