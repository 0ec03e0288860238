//! Spreads a bundle over several ConfigMaps.
//!
//! OLM loads one ConfigMap for each `resolving` value in a plan, and wants a CSV in each. So a
//! later part holds a stand-in CSV that gets no step. Only CRDs can move there, since OLM derives
//! every other object's owner from `resolving`.

use std::cmp::Reverse;

use serde_json::json;

use super::encode::{Encoded, Form, total};
use super::size::too_large;
use crate::bundle::{Bundle, CRD_KIND, CSV_KIND, Entry, Folder, Location, Object, PART_CSV_KEY};
use crate::error::{ErrorKind, Result};
use crate::names::MAX_SUBDOMAIN_LENGTH;
use crate::text::{grouped, short_hash};

/// A narrow Role must name every part beforehand. 32 hold the 64 MiB that a bundle may have, at a
/// third of the compression that manifests get.
pub const MAX_PARTS: usize = 32;

/// The names that a bundle's parts may have: enough for the later parts of two versions at once.
pub const MAX_SLOTS: usize = 2 * MAX_PARTS - 1;

/// The name of the slot at `index`, from 0. A part at rest is in the slot of its own index.
pub fn part_name(name: &str, index: usize) -> String {
    const ROOM: usize = MAX_SUBDOMAIN_LENGTH - "-part-99".len();
    match index {
        0 => name.to_owned(),
        _ if name.len() <= ROOM => format!("{name}-part-{}", index + 1),
        _ => {
            let stem: String = name.chars().take(ROOM - 11).collect();
            let (stem, hash) = (stem.trim_end_matches(['.', '-']), short_hash(name, 10));
            format!("{stem}-{hash}-part-{}", index + 1)
        }
    }
}

pub(super) fn stand_in(bundle: &Bundle, index: usize) -> Entry {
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
    let crds = values.iter().filter(|value| value.entry.is_of_kind(CRD_KIND)).map(Encoded::size);
    let fixed = total(values) - crds.clone().sum::<usize>();
    crds.fold(fixed.max(total(values) / MAX_PARTS), usize::max)
}

/// Each part's size and values. The largest CRD goes first, into the first part with room for it.
pub(super) fn divide<'a>(
    bundle: &Bundle,
    form: Form,
    values: &[Encoded<'a>],
    limit: usize,
) -> Result<(Vec<usize>, Vec<Vec<Encoded<'a>>>)> {
    let (mut crds, fixed): (Vec<_>, Vec<_>) =
        values.iter().cloned().partition(|value| value.entry.is_of_kind(CRD_KIND));
    if total(&fixed) > limit {
        let help = "OLM lets only CRDs move to another ConfigMap, so shorten these files";
        let error = too_large("apart from its CRDs, the bundle takes", form, fixed, limit);
        return Err(error.help(help));
    }
    crds.sort_by_key(|crd| Reverse(crd.size()));
    let mut parts = vec![(total(&fixed), fixed)];
    for crd in crds {
        if let Some((size, part)) = parts.iter_mut().find(|(size, _)| size + crd.size() <= limit) {
            *size += crd.size();
            part.push(crd);
            continue;
        }
        let stand_in = stand_in(bundle, parts.len());
        let alone = vec![crd.clone(), form.encode(&stand_in)];
        if total(&alone) > limit {
            return Err(too_large("one CRD in a ConfigMap of its own takes", form, alone, limit)
                .help("shorten that CRD"));
        }
        if parts.len() == MAX_PARTS {
            let size = format!("the bundle takes {} bytes as {form}", grouped(total(values)));
            let what = format!("{size}, and is past the limit of {MAX_PARTS} ConfigMaps");
            return Err(ErrorKind::TooLarge
                .because(what)
                .help("raise --max-size, or shorten the CRDs"));
        }
        parts.push((total(&alone), vec![crd]));
    }
    Ok(parts.into_iter().unzip())
}
