//! What `validate` reports about a bundle's size.

use super::encode::{Form, total_size};
use super::options::{Encoding, MAX_CONFIGMAP_BYTES, PackOptions};
use super::search;
use super::size::{Fit, finding, is_nearly_full, room, warning_for};
use crate::bundle::{Bundle, Code, Finding};
use crate::error::Error;
use crate::text::grouped;

/// Reports whether the bundle fits when we pack it, and when an unmodified OLM does.
pub fn size_findings(bundle: &Bundle, options: PackOptions) -> (Vec<Finding>, Option<Fit>) {
    let fit = match search::arrange(bundle, options) {
        Ok(arrangement) => arrangement.fit,
        Err(error) => return (vec![too_large(bundle, options, error)], None),
    };
    let mut findings = Vec::new();
    findings.extend(warning_for(bundle, &fit));

    // With the default options, `needs-split` says already that no Subscription can install it.
    let has_default_limits = options.max_size == MAX_CONFIGMAP_BYTES && options.encoding.is_none();
    if !(fit.is_split() && has_default_limits) {
        findings.extend(too_large_for_opm(bundle, &fit));
    }
    (findings, Some(fit))
}

fn too_large(bundle: &Bundle, options: PackOptions, error: Error) -> Finding {
    let finding = finding(bundle, Code::TooLarge, error.message);
    // The error's advice is about flags. It helps only someone who has passed one, because an
    // author cannot count on `--split`.
    let depends_on_flags = options.split || !options.allows_the_smallest_form();
    match error.help {
        Some(help) if depends_on_flags => finding.with_remedy(help),
        _ => finding,
    }
}

fn too_large_for_opm(bundle: &Bundle, fit: &Fit) -> Option<Finding> {
    let room = room(bundle);
    // Most bundles are so far below the limit that they need not be compressed again.
    if fit.form.encoding == Encoding::Gzip && !is_nearly_full(fit.size(), room) {
        return None;
    }
    let size = match fit.size_for_opm {
        Some(size) => size,
        None => total_size(&Form::USUAL_GZIP.encode_all(&bundle.entries)),
    };
    if size <= room {
        return None;
    }
    let message = format!(
        "stock OLM cannot unpack this bundle: opm needs about {} bytes, and has {}",
        grouped(size),
        grouped(room),
    );
    Some(finding(bundle, Code::TooLargeForOlm, message))
}
