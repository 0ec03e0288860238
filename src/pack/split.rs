//! Spreads a bundle over several ConfigMaps.
//!
//! OLM loads one ConfigMap for each `resolving` value in a plan, and wants a CSV in each. So a
//! later part holds a stand-in CSV that gets no step. Only CRDs can move there, because OLM derives
//! every other object's owner from `resolving`.

use std::cmp::Reverse;

use serde_json::json;

use super::encode::{Encoded, Form, Values, total_size};
use super::size::too_large;
use crate::bundle::{Bundle, CRD_KIND, CSV_KIND, Entry, Folder, Location, Object, PART_CSV_KEY};
use crate::error::{Error, ErrorKind, Result};
use crate::names::MAX_SUBDOMAIN_LENGTH;
use crate::reason::Reason;
use crate::text::{grouped, short_hash};

/// A narrow Role must name every part beforehand, so their number has a limit. 32 parts hold the
/// largest bundle that we take (64 MiB), even if it compresses a third as well as manifests do.
pub const MAX_PARTS: usize = 32;

/// A slot is one of the names that a bundle's parts may have. There are enough for the later parts
/// of two versions at once.
pub const MAX_SLOTS: usize = 2 * MAX_PARTS - 1;

const MAX_STEM_LENGTH: usize = MAX_SUBDOMAIN_LENGTH - "-part-99".len();
const HASH_LENGTH: usize = 10;

/// The name of a slot. Slot 0 has the bundle's own name, and slot 1 is `NAME-part-2`.
pub fn part_name(name: &str, slot: usize) -> String {
    if slot == 0 {
        return name.to_owned();
    }
    let number = slot + 1;
    if name.len() <= MAX_STEM_LENGTH {
        return format!("{name}-part-{number}");
    }
    let stem: String = name.chars().take(MAX_STEM_LENGTH - HASH_LENGTH - 1).collect();
    let stem = stem.trim_end_matches(['.', '-']);
    format!("{stem}-{}-part-{number}", short_hash(name, HASH_LENGTH))
}

/// The least CSV that OLM accepts, for the later part at `index`. Its bytes are part of the stored
/// format, so they are written out here and not derived from a struct.
pub(super) fn stand_in_csv(bundle: &Bundle, index: usize) -> Entry {
    let object = Object {
        api_version: "operators.coreos.com/v1alpha1".into(),
        kind: CSV_KIND.into(),
        name: part_name(bundle.name(), index),
    };
    let csv = json!({
        "apiVersion": object.api_version,
        "kind": object.kind,
        "metadata": {"name": object.name},
        "spec": {"install": {"strategy": "deployment"}},
    });
    let entry = Entry::new(Folder::Manifests, Location::file(PART_CSV_KEY), csv.to_string().into());
    Entry { key: PART_CSV_KEY.into(), object: Some(object), ..entry }
}

/// No smaller ConfigMaps could hold these values, however they were divided.
pub(super) fn least_room(values: &[Encoded<'_>]) -> usize {
    let mut largest_crd = 0;
    let mut first_part = 0;
    for value in values {
        if value.entry.is_of_kind(CRD_KIND) {
            largest_crd = largest_crd.max(value.size());
        } else {
            first_part += value.size();
        }
    }
    let even_share = total_size(values) / MAX_PARTS;
    largest_crd.max(first_part).max(even_share)
}

/// The values of each ConfigMap.
pub(super) struct Division<'a> {
    /// The stand-in CSVs are not among these.
    pub parts: Vec<Values<'a>>,
    /// The size of each part, with its stand-in CSV.
    pub sizes: Vec<usize>,
}

impl<'a> Division<'a> {
    pub fn starting_with(first: Values<'a>) -> Self {
        Self { sizes: vec![total_size(&first)], parts: vec![first] }
    }

    /// Adds `value` to the first part that has room for it. Gives false if none has.
    fn try_add(&mut self, value: &Encoded<'a>, limit: usize) -> bool {
        for (part, size) in self.parts.iter_mut().zip(&mut self.sizes) {
            if *size + value.size() <= limit {
                *size += value.size();
                part.push(value.clone());
                return true;
            }
        }
        false
    }
}

/// Puts all but the CRDs into the first part, and then places the CRDs, the largest first.
pub(super) fn divide<'a>(
    bundle: &Bundle,
    form: Form,
    values: &[Encoded<'a>],
    limit: usize,
) -> Result<Division<'a>> {
    let (mut crds, others): (Values, Values) =
        values.iter().cloned().partition(|value| value.entry.is_of_kind(CRD_KIND));
    if total_size(&others) > limit {
        return Err(too_large("apart from its CRDs, the bundle takes", form, others, limit)
            .help("OLM lets only CRDs move to another ConfigMap, so shorten these files"));
    }

    crds.sort_by_key(|crd| Reverse(crd.size()));
    let mut division = Division::starting_with(others);
    for crd in crds {
        if division.try_add(&crd, limit) {
            continue;
        }
        let stand_in = stand_in_csv(bundle, division.parts.len());
        let new_part = vec![crd.clone(), form.encode(&stand_in)];
        let size = total_size(&new_part);
        if size > limit {
            return Err(too_large(
                "one CRD in a ConfigMap of its own takes",
                form,
                new_part,
                limit,
            )
            .help("shorten that CRD"));
        }
        if division.parts.len() == MAX_PARTS {
            return Err(too_many_parts(form, values));
        }
        division.parts.push(vec![crd]);
        division.sizes.push(size);
    }
    Ok(division)
}

fn too_many_parts(form: Form, values: &[Encoded<'_>]) -> Error {
    let size = grouped(total_size(values));
    ErrorKind::TooLarge
        .because(format!(
            "the bundle takes {size} bytes as {form}, and is past the limit of {MAX_PARTS} ConfigMaps"
        )).reason(Reason::BundleTooLarge)
        .help("raise --max-size, or shorten the CRDs")
}
