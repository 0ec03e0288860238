//! The findings about a bundle's size.

use super::encode::{Form, total};
use super::options::{Encoding, PackOptions};
use super::search;
use super::size::{Fit, is_nearly_full, room};
use crate::bundle::{Bundle, Code, Finding, Location};
use crate::text::grouped;

/// Whether the bundle fits, here and in a stock OLM.
pub fn size_findings(bundle: &Bundle, options: PackOptions) -> (Vec<Finding>, Option<Fit>) {
    let (ours, fit) = match search::arrange(bundle, options) {
        Ok((fit, _)) => (nearly_full(bundle, &fit), Some(fit)),
        Err(error) => (Some(finding(bundle, Code::TooLarge, error.message)), None),
    };
    (ours.into_iter().chain(too_large_for_opm(bundle, fit.as_ref())).collect(), fit)
}

pub fn nearly_full(bundle: &Bundle, fit: &Fit) -> Option<Finding> {
    let limit = fit.options.max_size;
    let percent = fit.size() * 100 / limit.max(1);
    let message = format!("the bundle takes {percent}% of the limit of {} bytes", grouped(limit));
    let is_full = fit.sizes.len() == 1 && is_nearly_full(fit.size(), limit);
    is_full.then(|| finding(bundle, Code::NearlyFull, message))
}

/// `fit` spares most bundles the work.
fn too_large_for_opm(bundle: &Bundle, fit: Option<&Fit>) -> Option<Finding> {
    let room = room(bundle);
    let mut gzipped = fit.iter().filter(|fit| fit.form.encoding == Encoding::Gzip);
    if gzipped.any(|fit| !is_nearly_full(fit.size(), room)) {
        return None;
    }
    let size = total(&Form::USUAL_GZIP.encode_all(&bundle.entries));
    let (needed, limit) = (grouped(size), grouped(room));
    let needs = format!("opm needs about {needed} bytes, and has {limit}");
    let message = format!("stock OLM cannot unpack this bundle: {needs}");
    (size > room).then(|| finding(bundle, Code::TooLargeForOlm, message))
}

fn finding(bundle: &Bundle, code: Code, message: String) -> Finding {
    Finding::new(code, Location::folder(&bundle.annotations.layout().manifests), message)
}
