//! Looks for the cheapest form in which a bundle fits.
//!
//! The highest level of compression takes many times as long as the usual one. So the forms are
//! tried in the order of their cost, and a form is skipped if the size of the one before shows that
//! it cannot fit.

use super::annotations;
use super::encode::{Encoded, Form, Values, total_size};
use super::options::{Encoding, MAX_CONFIGMAP_BYTES, PackOptions};
use super::size::{self, Fit, is_nearly_full, too_large};
use super::split::{self, Division};
use crate::bundle::Bundle;
use crate::error::{ErrorKind, Result};

/// The quick level is tried on files of up to this share of the limit. It shrinks manifests about
/// sixfold.
const QUICK_LEVEL_PERCENT: usize = 500;
/// The highest level usually saves 7% over the usual one. Past this, `auto` goes straight to the
/// compact encoding.
const LIKELY_TO_FIT_PERCENT: usize = 112;
/// Neither the highest level nor minifying has halved any bundle that we measured.
const MAY_FIT_PERCENT: usize = 200;

/// A bundle's values, encoded and divided among its ConfigMaps.
pub(super) struct Arrangement<'a> {
    pub fit: Fit,
    pub parts: Vec<Values<'a>>,
}

pub(super) fn arrange(bundle: &Bundle, options: PackOptions) -> Result<Arrangement<'_>> {
    annotations::check_size(bundle)?;
    let room = size::room(bundle);
    let limit = options.max_size.min(room);
    let options = PackOptions { max_size: limit, ..options };

    let mut search = Search { bundle, options, encoded: Vec::new() };
    let mut result = search.first_form_that_fits(Layout::OneConfigMap);
    if result.is_err() && options.split {
        result = search.first_form_that_fits(Layout::Split);
    }

    if let Err(error) = &mut result
        && limit == room
        && room < MAX_CONFIGMAP_BYTES
    {
        error.message +=
            "; the limit is what the files' names leave of the 1.5 MiB that etcd takes";
        error.help = Some("give the bundle fewer files, or shorter names".into());
    }
    result
}

#[derive(Clone, Copy)]
enum Layout {
    OneConfigMap,
    Split,
}

impl Layout {
    /// How large a ConfigMap must be, at least, for `values` to fit in this layout.
    fn room_needed(self, values: &[Encoded<'_>]) -> usize {
        match self {
            Self::OneConfigMap => total_size(values),
            Self::Split => split::least_room(values),
        }
    }
}

struct Search<'a> {
    bundle: &'a Bundle,
    options: PackOptions,
    /// Every form that was tried, so that none is compressed twice.
    encoded: Vec<(Form, Values<'a>)>,
}

impl<'a> Search<'a> {
    fn first_form_that_fits(&mut self, layout: Layout) -> Result<Arrangement<'a>> {
        let mut last_size = match layout {
            Layout::OneConfigMap => {
                self.bundle.entries.iter().map(|entry| entry.content.len()).sum()
            }
            // This skips the quick level, which would only make more parts.
            Layout::Split => usize::MAX,
        };
        let mut best = Err(ErrorKind::Unforeseen.because("no encoding was tried"));
        for &form in forms_by_cost(self.options.encoding) {
            if !self.is_worth_trying(form, last_size, layout) {
                continue;
            }
            let values = self.values(form);
            last_size = layout.room_needed(&values);
            match self.place(form, values, layout) {
                Ok(division) => best = Ok((form, division)),
                Err(error) if best.is_err() => best = Err(error),
                Err(_) => {}
            }
            // A bundle must not get the warning `nearly-full` only because we used the quick level.
            let earns_needless_warning =
                form == Form::QUICK_GZIP && is_nearly_full(last_size, self.options.max_size);
            if best.is_ok() && !earns_needless_warning {
                break;
            }
        }

        let (form, Division { parts, sizes }) = best?;
        let size_for_opm = self.known_values(Form::USUAL_GZIP).map(|values| total_size(values));
        let fit = Fit { form, sizes, options: self.options, size_for_opm };
        Ok(Arrangement { fit, parts })
    }

    /// `last_size` is the room that the last form needed, or the files' own size before the first.
    fn is_worth_trying(&mut self, form: Form, last_size: usize, layout: Layout) -> bool {
        let limit = self.options.max_size;
        let is_within = |size: usize, percent: usize| size <= limit * percent / 100;
        let is_auto = self.options.encoding.is_none();
        match form {
            Form::QUICK_GZIP => is_within(last_size, QUICK_LEVEL_PERCENT),
            Form::BEST_GZIP if is_auto => is_within(last_size, LIKELY_TO_FIT_PERCENT),
            Form::BEST_GZIP => is_within(last_size, MAY_FIT_PERCENT),
            Form::COMPACT if is_auto && !is_within(last_size, MAY_FIT_PERCENT) => {
                // Minifying drops any amount of comments, so only a trial can rule it out.
                let trial = self.values(Form::TRIAL_COMPACT);
                is_within(layout.room_needed(&trial), MAY_FIT_PERCENT)
            }
            _ => true,
        }
    }

    /// Gives the values of each ConfigMap, or says why they do not fit.
    fn place(&self, form: Form, values: Values<'a>, layout: Layout) -> Result<Division<'a>> {
        let limit = self.options.max_size;
        match layout {
            Layout::Split => split::divide(self.bundle, form, &values, limit),
            Layout::OneConfigMap if total_size(&values) <= limit => {
                Ok(Division::starting_with(values))
            }
            Layout::OneConfigMap => {
                let help = self.advice(&values);
                Err(too_large("the bundle takes", form, values, limit).help(help))
            }
        }
    }

    fn advice(&self, values: &[Encoded<'_>]) -> &'static str {
        if !self.options.allows_the_smallest_form() {
            "pass --encoding auto for a smaller form, or --split to spread its CRDs over several ConfigMaps"
        } else if split::least_room(values) <= self.options.max_size {
            "pass --split to spread its CRDs over several ConfigMaps"
        } else {
            "shorten the largest files: --split moves only whole CRDs, which is not enough"
        }
    }

    fn known_values(&self, form: Form) -> Option<&Values<'a>> {
        let (_, values) = self.encoded.iter().find(|(known, _)| *known == form)?;
        Some(values)
    }

    fn values(&mut self, form: Form) -> Values<'a> {
        if let Some(values) = self.known_values(form) {
            return values.clone();
        }
        let values = form.encode_all(&self.bundle.entries);
        self.encoded.push((form, values.clone()));
        values
    }
}

fn forms_by_cost(encoding: Option<Encoding>) -> &'static [Form] {
    match encoding {
        None => &[Form::QUICK_GZIP, Form::USUAL_GZIP, Form::BEST_GZIP, Form::COMPACT],
        Some(Encoding::Plain) => &[Form::PLAIN],
        Some(Encoding::Gzip) => &[Form::QUICK_GZIP, Form::USUAL_GZIP, Form::BEST_GZIP],
        Some(Encoding::Compact) => &[Form::COMPACT],
    }
}
