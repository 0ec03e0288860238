//! `catalog resolve --from`.

use super::Catalog;
use crate::support::Run;

const EDGES: &str = "
    a stable 1.0.0; replaces 0.9.0
    a stable 1.1.0
    a stable 1.2.0
    a stable 1.3.0; skips 1.2.0 1.1.0
    a stable 2.0.0; range >=0.5.0 <0.9.0
    a stable,fast 2.1.0
    a fast 3.0.0
    a fast 3.1.0";

#[test]
fn each_step_goes_as_near_to_the_head_as_an_edge_leads() {
    let catalog = Catalog::of(EDGES);
    let ran = catalog.chooses("package:a --from 1.1.0", "a.v1.3.0 a.v2.0.0 a.v2.1.0");
    ran.prints("skips a.v1.1.0").prints("replaces a.v1.3.0");
    catalog.chooses("package:a --from 0.6.0", "a.v2.0.0 a.v2.1.0").prints("its skipRange");
    catalog.chooses("package:a --from 2.1.0", "");
}

#[test]
fn the_channel_is_the_default_unless_it_is_named_or_only_another_has_the_version() {
    let catalog = Catalog::of(EDGES);
    catalog.chooses("package:a/fast --from 2.1.0", "a.v3.0.0 a.v3.1.0");
    catalog.chooses("package:a --from 3.0.0", "a.v3.1.0");
    catalog
        .resolve("package:a/stable --from 3.0.0")
        .exits(5)
        .says("the channels that have it are fast");
    catalog.resolve("package:a --from 0.1.0").exits(5).says("the nearest are 1.0.0");
}

#[test]
fn a_version_that_the_catalog_has_dropped_is_known_by_the_edge_to_it() {
    let catalog = Catalog::of("a s 1.0.0; replaces 0.9.0\na s 1.1.0; replaces 1.0.0; skips 10.9.0");
    catalog.chooses("package:a --from 0.9.0", "a.v1.0.0 a.v1.1.0");
}

#[test]
fn a_version_in_the_request_ends_the_path() {
    let catalog = Catalog::of(EDGES);
    catalog.chooses("package:a@2.0.0 --from 1.2.0", "a.v1.3.0 a.v2.0.0");
    catalog.chooses("package:a@1.x --from 1.2.0", "a.v1.3.0");
    catalog
        .resolve("package:a@1.3.0 --from 0.6.0")
        .exits(5)
        .says("it would go to 2.0.0, then 2.1.0");
    catalog
        .resolve("package:a@3.0.0 --from 2.1.0")
        .exits(5)
        .says("at the head already; try channel fast");

    let stuck_later = Catalog::of("a s 1.0.0\na s 1.1.0\na s 2.0.0; uses K");
    stuck_later.chooses("package:a@1.x --from 1.0.0", "a.v1.1.0");
}

#[test]
fn it_stops_where_a_subscription_would() {
    Catalog::of(EDGES).resolve("package:a --from 1.0.0").exits(5).says("would stay at a.v1.0.0");
    let catalog = Catalog::of("a s 1.0.0\na s 2.0.0\na s 3.0.0; range <3.0.0; uses K");
    catalog
        .resolve("package:a --from 1.0.0")
        .exits(5)
        .says("would stay at a.v2.0.0")
        .says("requires API K");
}

#[test]
fn a_skip_range_that_holds_later_versions_leads_nowhere_backwards() {
    let catalog = Catalog::of("a s 1.0.0\na s 2.0.0; range >0.0.0\na s 3.0.0; range ^1");
    catalog
        .chooses("package:a --from 1.0.0", "a.v2.0.0 a.v3.0.0")
        .says("cannot read the skipRange of a.v3.0.0");
}

#[test]
fn what_olm_cannot_read_is_told_with_its_place_even_if_there_is_no_path() {
    let catalog = Catalog::of("a s 2.0.0; range ^1; needs b ~1");
    let listed = catalog.command("catalog list a").run().exits(0);
    for ran in [listed, catalog.resolve("package:a --from 1.0.0").exits(5)] {
        ran.says("catalog.json:2: opm cannot read the skipRange of a.v2.0.0")
            .says("catalog.json:3: OLM cannot read a requirement of a.v2.0.0");
    }
}
