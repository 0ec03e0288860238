//! Finds the cheapest form in which a bundle fits, and explains it when none does.

use std::cmp::Reverse;

use super::encode::{Encoded, total};
use super::{Encoding, Form, MAX_CONFIGMAP_BYTES, PackOptions, split};
use crate::bundle::{Bundle, Code, Finding, Place};
use crate::error::{Error, ErrorKind, Result};
use crate::text::{count, grouped, printable};

/// From here on, the next release may not fit.
const NEARLY_FULL_PERCENT: usize = 90;
/// Manifests shrink about sixfold at the quick level, so it is not tried on more than this many
/// times the limit.
const QUICK_RATIO: usize = 5;
/// The best level takes a hundred times as long as the usual one and saves about 7%, so `auto`
/// goes straight to compact beyond this share of the limit.
const WITHIN_REACH_PERCENT: usize = 112;
/// How many of the largest files a size error names.
const NAMED_FILES: usize = 5;

/// How a bundle fits.
#[derive(Clone, Debug)]
pub struct Fit {
    pub form: Form,
    /// Of each ConfigMap, as the API server counts it.
    pub sizes: Vec<usize>,
    pub options: PackOptions,
}

impl Fit {
    pub fn size(&self) -> usize {
        self.sizes.iter().sum()
    }

    /// Such as `gzip (level 6), 11,900 of 1,048,576 bytes`.
    pub fn describe(&self) -> String {
        let room = match self.sizes.len() {
            1 => format!("of {} bytes", grouped(self.options.max_size)),
            parts => format!("bytes in {}", count(parts, "ConfigMap")),
        };
        format!("{}, {} {room}", self.form, grouped(self.size()))
    }

    pub fn warning(&self, bundle: &Bundle) -> Option<Finding> {
        let limit = self.options.max_size;
        let message = format!(
            "the bundle takes {}% of the limit of {} bytes",
            self.size() * 100 / limit.max(1),
            grouped(limit)
        );
        let is_full = self.sizes.len() == 1 && is_nearly_full(self.size(), limit);
        is_full.then(|| {
            Finding::new(
                Code::NearlyFull,
                Place::folder(&bundle.annotations.layout().manifests),
                message,
            )
        })
    }
}

fn is_nearly_full(size: usize, limit: usize) -> bool {
    size * 100 > limit * NEARLY_FULL_PERCENT
}

pub fn fit(bundle: &Bundle, options: PackOptions) -> Result<Fit> {
    Ok(arrange(bundle, options)?.0)
}

/// The room that each entry takes in `form`.
pub fn sizes(bundle: &Bundle, form: Form) -> Vec<usize> {
    form.encode_all(&bundle.entries).iter().map(Encoded::size).collect()
}

/// About what opm would store, if that is more than it can. `fit` spares most bundles the work.
pub fn size_in_stock_olm(bundle: &Bundle, fit: Option<&Fit>) -> Option<usize> {
    let is_roomy = |fit: &Fit| {
        fit.form.encoding == Encoding::Gzip && !is_nearly_full(fit.size(), MAX_CONFIGMAP_BYTES)
    };
    if fit.is_some_and(is_roomy) {
        return None;
    }
    Some(total(&Form::USUAL_GZIP.encode_all(&bundle.entries)))
        .filter(|&size| size > MAX_CONFIGMAP_BYTES)
}

/// The values of each ConfigMap.
pub(super) fn arrange(
    bundle: &Bundle,
    options: PackOptions,
) -> Result<(Fit, Vec<Vec<Encoded<'_>>>)> {
    let limit = options.max_size;
    let mut tried = climb(bundle, options);
    if let Some((form, values)) = tried.iter().rfind(|(_, values)| total(values) <= limit) {
        return Ok((
            Fit { form: *form, sizes: vec![total(values)], options },
            vec![values.clone()],
        ));
    }
    // With several ConfigMaps either way, the first form that works keeps the files' own bytes.
    let mut failure = None;
    for (form, values) in
        tried.iter().filter(|(form, _)| options.split && *form != Form::QUICK_GZIP)
    {
        match split::divide(bundle, *form, values, limit) {
            Ok((sizes, parts)) => return Ok((Fit { form: *form, sizes, options }, parts)),
            Err(error) => failure = Some(error),
        }
    }
    let (form, values) = tried.pop().unwrap_or((Form::PLAIN, Vec::new()));
    let help = match options.encoding {
        None | Some(Encoding::Compact) => "pass --split to spread its CRDs over several ConfigMaps",
        Some(_) => {
            "pass --encoding auto for a smaller form, or --split to spread its CRDs over several ConfigMaps"
        }
    };
    Err(failure.unwrap_or_else(|| too_large("the bundle takes", form, values, limit).help(help)))
}

/// Encodes at rising effort, up to the first form that fits.
fn climb(bundle: &Bundle, options: PackOptions) -> Vec<(Form, Vec<Encoded<'_>>)> {
    let limit = options.max_size;
    let mut size: usize = bundle.entries.iter().map(|entry| entry.content.len()).sum();
    let mut tried = Vec::new();
    for &form in ladder(options.encoding) {
        let is_hopeless = match form {
            Form::QUICK_GZIP => size > limit * QUICK_RATIO,
            Form::BEST_GZIP => {
                options.encoding.is_none() && size * 100 > limit * WITHIN_REACH_PERCENT
            }
            _ => false,
        };
        if is_hopeless {
            continue;
        }
        let values = form.encode_all(&bundle.entries);
        size = total(&values);
        tried.push((form, values));
        // Haste alone must not earn a bundle the warning.
        if size <= limit && !(form == Form::QUICK_GZIP && is_nearly_full(size, limit)) {
            break;
        }
    }
    tried
}

fn ladder(encoding: Option<Encoding>) -> &'static [Form] {
    match encoding {
        None => &[Form::QUICK_GZIP, Form::USUAL_GZIP, Form::BEST_GZIP, Form::COMPACT],
        Some(Encoding::Plain) => &[Form::PLAIN],
        Some(Encoding::Gzip) => &[Form::QUICK_GZIP, Form::USUAL_GZIP, Form::BEST_GZIP],
        Some(Encoding::Compact) => &[Form::COMPACT],
    }
}

pub(super) fn too_large(
    subject: &str,
    form: Form,
    mut values: Vec<Encoded<'_>>,
    limit: usize,
) -> Error {
    let size = total(&values);
    values.sort_by_key(|value| Reverse(value.size()));
    let name = |value: &Encoded<'_>| {
        format!("{} ({})", printable(value.entry.file_name()), grouped(value.size()))
    };
    let largest: Vec<_> = values.iter().take(NAMED_FILES).map(name).collect();
    ErrorKind::TooLarge.because(format!(
        "{subject} {} bytes as {form}, which is {} over the limit of {}; the largest files are {}",
        grouped(size),
        grouped(size.saturating_sub(limit)),
        grouped(limit),
        largest.join(", ")
    ))
}
