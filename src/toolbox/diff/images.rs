//! Compares the images that the CSVs name, but that no Deployment runs.

use std::collections::BTreeSet;

use super::change::{Change, Changes, Code};
use super::pair::Pair;
use super::rest::Rest;
use crate::bundle::CSV_KIND;
use crate::k8s::{Json, ObjectExt, PodSpecExt};
use crate::olm::Csv;

pub fn compare_related(csvs: Pair<&Csv>, rest: &mut Rest, all: &mut Vec<Change>) {
    let changes = &mut Changes::of(CSV_KIND, csvs.new.name(), all);
    let pods = csvs.old.pod_specs().chain(csvs.new.pod_specs());
    let containers = pods.flat_map(PodSpecExt::all_containers);
    let running: BTreeSet<&str> =
        containers.filter_map(|container| container.image.as_deref()).collect();

    let Pair { old, new } = csvs.map(Csv::images);
    for image in new.difference(&old).filter(|image| !running.contains(*image)) {
        changes.add(Code::RelatedImageChanged, format!("now names the image {image}"));
    }
    for image in old.difference(&new).filter(|image| !running.contains(*image)) {
        changes.add(Code::RelatedImageChanged, format!("no longer names the image {image}"));
    }

    // An image that only one version has is reported above, or with the Deployment that runs it.
    let reported = &old ^ &new;
    rest.claim_items("spec/relatedImages", |related| reported.contains(related.text("image")));
    if csvs.map(|csv| reported.contains(csv.annotation("containerImage"))).both() {
        rest.claim("metadata/annotations/containerImage");
    }
}
