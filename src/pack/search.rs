//! Looks for the cheapest form in which a bundle fits.

use super::encode::{Encoded, Form, total};
use super::options::{Encoding, MAX_CONFIGMAP_BYTES, PackOptions};
use super::size::{self, Fit, is_nearly_full, too_large};
use super::{annotations, split};
use crate::bundle::Bundle;
use crate::error::{ErrorKind, Result};

/// The highest level takes many times as long as the usual one, so a form is tried only if the one
/// before it came within its reach. Each reach is a share of the limit.
///
/// Manifests shrink about sixfold at the quick level.
const QUICK_REACH_PERCENT: usize = 500;
/// The highest level usually saves 7%. Past this, `auto` goes straight to compact.
const LIKELY_REACH_PERCENT: usize = 112;
/// Neither the highest level nor minifying has halved any bundle that we measured.
const UTMOST_REACH_PERCENT: usize = 200;

type Values<'a> = Vec<Encoded<'a>>;

/// How the bundle fits, and the values of each ConfigMap.
pub(super) fn arrange(bundle: &Bundle, options: PackOptions) -> Result<(Fit, Vec<Values<'_>>)> {
    annotations::check_size(bundle)?;
    let room = size::room(bundle);
    let limit = options.max_size.min(room);
    arrange_within(bundle, options, limit).map_err(|mut error| {
        if limit == room && room < MAX_CONFIGMAP_BYTES {
            error.message +=
                "; the limit is what the files' names leave of the 1.5 MiB that etcd takes";
            error.help = Some("give the bundle fewer files, or shorter names".into());
        }
        error
    })
}

fn arrange_within(
    bundle: &Bundle,
    options: PackOptions,
    limit: usize,
) -> Result<(Fit, Vec<Values<'_>>)> {
    let options = PackOptions { max_size: limit, ..options };
    let mut search = Search { bundle, options, encoded: Vec::new() };
    let raw_size = bundle.entries.iter().map(|entry| entry.content.len()).sum();
    let in_one = search.climb(raw_size, total, |form, values| match total(&values) {
        size if size <= limit => Ok((vec![size], vec![values])),
        _ => {
            let help = advice(options, split::least_room(&values));
            Err(too_large("the bundle takes", form, values, limit).help(help))
        }
    });
    if in_one.is_ok() || !options.split {
        return in_one;
    }
    // With several ConfigMaps either way, the first form that works keeps the files' own bytes.
    search.climb(usize::MAX, split::least_room, |form, values| {
        split::divide(bundle, form, &values, limit)
    })
}

fn advice(options: PackOptions, least_room: usize) -> &'static str {
    if !options.allows_the_smallest_form() {
        "pass --encoding auto for a smaller form, or --split to spread its CRDs over several ConfigMaps"
    } else if least_room <= options.max_size {
        "pass --split to spread its CRDs over several ConfigMaps"
    } else {
        "shorten the largest files: --split moves only whole CRDs, which is not enough"
    }
}

struct Search<'a> {
    bundle: &'a Bundle,
    options: PackOptions,
    encoded: Vec<(Form, Values<'a>)>,
}

impl<'a> Search<'a> {
    /// Gives `place` each form that has a chance, at rising effort, until it takes one. `room` is
    /// the size of ConfigMap that some values need, and `last` stands for it at the start.
    fn climb(
        &mut self,
        mut last: usize,
        room: fn(&[Encoded<'_>]) -> usize,
        place: impl Fn(Form, Values<'a>) -> Result<(Vec<usize>, Vec<Values<'a>>)>,
    ) -> Result<(Fit, Vec<Values<'a>>)> {
        let (limit, is_auto) = (self.options.max_size, self.options.encoding.is_none());
        let is_within = |size: usize, percent| size <= limit * percent / 100;
        let mut outcome = Err(ErrorKind::Unforeseen.because("no encoding was tried"));
        for &form in ladder(self.options.encoding) {
            let has_a_chance = match form {
                Form::QUICK_GZIP => is_within(last, QUICK_REACH_PERCENT),
                Form::BEST_GZIP if is_auto => is_within(last, LIKELY_REACH_PERCENT),
                Form::BEST_GZIP => is_within(last, UTMOST_REACH_PERCENT),
                // Minifying drops comments, however many, so only a trial can rule it out.
                Form::COMPACT if is_auto => {
                    is_within(last, UTMOST_REACH_PERCENT)
                        || is_within(room(&self.values(Form::TRIAL_COMPACT)), UTMOST_REACH_PERCENT)
                }
                _ => true,
            };
            if !has_a_chance {
                continue;
            }
            let values = self.values(form);
            last = room(&values);
            let placed = place(form, values).map(|placed| (form, placed));
            outcome = placed.or_else(|error| outcome.map_err(|_| error));
            // Haste alone must not earn a bundle the warning.
            if outcome.is_ok() && !(form == Form::QUICK_GZIP && is_nearly_full(last, limit)) {
                break;
            }
        }
        let (form, (sizes, parts)) = outcome?;
        let size_for_opm = self.known(Form::USUAL_GZIP).map(|values| total(values));
        Ok((Fit { form, sizes, options: self.options, size_for_opm }, parts))
    }

    fn known(&self, form: Form) -> Option<&Values<'a>> {
        self.encoded.iter().find(|(known, _)| *known == form).map(|(_, values)| values)
    }

    fn values(&mut self, form: Form) -> Values<'a> {
        if let Some(values) = self.known(form) {
            return values.clone();
        }
        let values = form.encode_all(&self.bundle.entries);
        self.encoded.push((form, values.clone()));
        values
    }
}

fn ladder(encoding: Option<Encoding>) -> &'static [Form] {
    match encoding {
        None => &[Form::QUICK_GZIP, Form::USUAL_GZIP, Form::BEST_GZIP, Form::COMPACT],
        Some(Encoding::Plain) => &[Form::PLAIN],
        Some(Encoding::Gzip) => &[Form::QUICK_GZIP, Form::USUAL_GZIP, Form::BEST_GZIP],
        Some(Encoding::Compact) => &[Form::COMPACT],
    }
}
