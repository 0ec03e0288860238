//! Which bundles are chosen, and what is said when none can be.

use serde_json::{Value, json};

use super::Catalog;
use crate::support::Run;
use crate::support::catalogs::{api, blobs, folder_of};

const VERSIONS: &str = "
    a stable 1.0.0
    a stable 2.0.0-rc.1
    a stable 1.5.0
    a stable 1.2.0; skips 1.5.0
    a beta 3.0.0
    a alpha 3.1.0+one
    a alpha 3.1.0
    a alpha 3.1.0+two";

#[test]
fn the_head_of_the_default_channel_is_chosen_whatever_its_version() {
    let catalog = Catalog::of(VERSIONS);
    catalog.chooses("package:a", "a.v1.2.0");
    catalog.chooses("a/beta", "a.v3.0.0");
}

#[test]
fn a_range_gives_the_nearest_to_the_head_in_the_best_channel() {
    let catalog = Catalog::of(VERSIONS);
    catalog.chooses("package:a@>1.2.0_<2.0.0", "a.v2.0.0-rc.1");
    catalog.chooses("package:a@3.x", "a.v3.1.0+two");
    catalog.chooses("package:a@1.5.x", "a.v1.5.0");
}

#[test]
fn an_exact_version_may_be_skipped_in_another_channel_or_one_of_several_builds() {
    let catalog = Catalog::of(VERSIONS);
    for version in ["1.5.0", "3.0.0", "3.1.0", "3.1.0+one"] {
        catalog.chooses(&format!("package:a@v{version}"), &format!("a.v{version}"));
    }
}

#[test]
fn what_is_unknown_exits_5_with_the_nearest() {
    let catalog = Catalog::of(&format!("{VERSIONS}\netcd-operator stable 1.0.0"));
    catalog.resolve("package:etcd").exits(5).says("the nearest are etcd-operator, a");
    catalog.resolve("package:a/Stable").exits(5).says("the nearest are stable, ");
    catalog
        .resolve("package:a@1.1.0")
        .exits(5)
        .says("the nearest are 1.0.0, 1.2.0, 1.5.0, 2.0.0-rc.1\n");
    catalog.resolve("package:a/stable@3.0.0").exits(5).says("the channels that have it are beta");
    for slip in ["package:", "package:a/", "package:a@1.2", "package:a@^1.0.0", "package:a@"] {
        catalog.resolve(slip).exits(2).says("is not a package");
    }
}

#[test]
fn dependencies_come_first_each_with_its_reason() {
    let catalog =
        Catalog::of("a s 1.0.0; needs b >=1.0.0; uses K\nb s 1.0.0; uses K\nc s 1.0.0; provides K");
    let bundles =
        catalog.chooses("package:a", "c.v1.0.0 b.v1.0.0 a.v1.0.0").json()["bundles"].take();
    let expected = json!({
        "package": "c", "name": "c.v1.0.0", "version": "1.0.0", "image": "registry.invalid/c:1.0.0",
        "requiredBy": ["a.v1.0.0", "b.v1.0.0"], "reason": "a.v1.0.0 requires API K (example.com/v1)",
        "channel": "s", "catalog": catalog.0.path(),
    });
    assert_eq!(bundles[0], expected);
    assert_eq!(bundles[2]["requiredBy"], json!([]));
    catalog
        .command("catalog resolve a")
        .run()
        .exits(0)
        .prints("a.v1.0.0 requires package b >=1.0.0\n");
}

#[test]
fn a_circle_is_resolved() {
    let catalog = Catalog::of("a s 1.0.0; needs b 1.x\nb s 1.0.0; needs a 1.x");
    let ran = catalog.chooses("package:a", "b.v1.0.0 a.v1.0.0");
    assert_eq!(ran.json()["bundles"][1]["requiredBy"], json!(["b.v1.0.0"]));
}

#[test]
fn every_default_channel_outranks_any_other_channel() {
    let providers = "b stable 1.0.0\nb beta 2.0.0; provides K\nb alpha 3.0.0; provides K";
    Catalog::of(&format!("a s 1.0.0; uses K\n{providers}"))
        .chooses("package:a", "b.v3.0.0 a.v1.0.0");
    let catalog = Catalog::of(&format!("a s 1.0.0; uses K\n{providers}\nz s 1.0.0; provides K"));
    catalog.chooses("package:a", "z.v1.0.0 a.v1.0.0");
}

#[test]
fn the_first_catalog_has_priority_but_a_bundle_prefers_its_own() {
    let first = Catalog::of("a s 1.0.0; needs c >0.0.0\nd s 1.0.0");
    let second = Catalog::of("a s 2.0.0\nb s 1.0.0; needs d >0.0.0\nc s 1.0.0\nd s 2.0.0");
    let resolve = |request| second.resolve(&format!("{request} {}", first.flag()));
    resolve("package:a").chose("c.v1.0.0 a.v1.0.0");
    resolve("package:a@2.0.0").chose("a.v2.0.0");
    resolve("package:b").chose("d.v2.0.0 b.v1.0.0");
}

#[test]
fn a_skipped_or_withdrawn_bundle_is_no_dependency() {
    let catalog = Catalog::of(
        "a s 1.0.0; needs b <4.0.0
         b s 1.0.0
         b s 2.0.0; has olm.deprecated {}
         b s 3.0.0
         b s 4.0.0; skips 3.0.0",
    );
    catalog.chooses("package:a", "b.v1.0.0 a.v1.0.0");
    catalog.resolve("package:b@2.0.0").exits(5).says("olm.deprecated");
}

#[test]
fn an_older_bundle_is_chosen_with_a_warning_if_the_head_cannot_be_had() {
    let ran = Catalog::of("a s 1.0.0\na s 2.0.0; uses K").chooses("package:a", "a.v1.0.0");
    ran.says("warning: a.v1.0.0 is chosen because").says("a.v2.0.0 requires API K");
}

#[test]
fn a_conflict_shows_who_needs_what() {
    let catalog = Catalog::of(
        "a s 1.0.0; needs b 1.x; needs c 1.x
         b s 1.0.0; needs d >=2.0.0
         c s 1.0.0; needs d <2.0.0
         d s 1.0.0; provides K
         d s 2.0.0
         e s 1.0.0; provides K",
    );
    let chain = "the requirements cannot be met:
  you asked for package:a, which a.v1.0.0 meets
  a.v1.0.0 requires package c 1.x, which c.v1.0.0 meets
  c.v1.0.0 requires package d <2.0.0
  d.v1.0.0 would do, but d.v2.0.0 is of the same package, and:
    you asked for package:a, which a.v1.0.0 meets
    a.v1.0.0 requires package b 1.x, which b.v1.0.0 meets
    b.v1.0.0 requires package d >=2.0.0, which d.v2.0.0 meets\n";
    catalog.resolve("package:a").exits(5).says(chain);
    catalog
        .resolve("package:e package:c")
        .exits(5)
        .says("e.v1.0.0 provides K (example.com/v1) too");
}

fn constrained(constraint: Value) -> Catalog {
    let others =
        "b s 1.0.0; provides K\nc s 1.0.0; provides K; has olm.label {\"label\": \"gold\"}";
    Catalog::of(&format!("a s 1.0.0; has olm.constraint {constraint}\n{others}"))
}

fn package(name: &str) -> Value {
    json!({"package": {"packageName": name, "versionRange": ">=1.0.0"}})
}

fn compound<const N: usize>(kind: &str, constraints: [Value; N]) -> Value {
    json!({kind: {"constraints": Vec::from(constraints)}})
}

#[test]
fn one_bundle_must_meet_the_whole_of_a_constraint() {
    let not_b = compound("not", [package("b")]);
    constrained(compound("all", [json!({"gvk": api("K")}), not_b.clone()]))
        .chooses("package:a", "c.v1.0.0 a.v1.0.0");
    constrained(compound("any", [package("x"), package("c"), package("b")]))
        .chooses("package:a", "b.v1.0.0 a.v1.0.0");
    constrained(not_b).chooses("package:a package:b", "a.v1.0.0 b.v1.0.0");

    let mut both = compound("all", [package("b"), package("c")]);
    both["failureMessage"] = "wants\n::error::both".into();
    constrained(both).resolve("package:a").exits(5).says(r#"("wants\n::error::both")"#);
}

#[test]
fn a_label_can_be_required() {
    let gold = r#"{"label": "gold"}"#;
    let notation = format!(
        "a s 1.0.0; has olm.label.required {gold}\nb s 1.0.0\nc s 1.0.0; has olm.label {gold}"
    );
    Catalog::of(&notation).chooses("package:a", "c.v1.0.0 a.v1.0.0");
}

#[test]
fn a_cel_rule_is_refused_unless_it_is_allowed() {
    let cel = json!({"cel": {"rule": "properties.exists(p, p.type == 'certified')"}});
    for (constraint, names) in [
        (cel.clone(), "a.v1.0.0"),
        (compound("all", [package("c"), compound("not", [cel.clone()])]), "c.v1.0.0 a.v1.0.0"),
    ] {
        let catalog = constrained(constraint);
        for command in ["catalog resolve", "images --with-dependencies"] {
            let ran = catalog.command(&format!("{command} package:a")).run().exits(3);
            ran.says("CEL rule properties.exists").says("--allow cel-constraint");
        }
        catalog.chooses("package:a --allow=cel-constraint", names).says("is unchecked");
    }
    let either = compound("any", [cel.clone(), package("c")]);
    constrained(either).chooses("package:a package:c", "a.v1.0.0 c.v1.0.0");

    let upgrades = Catalog::of(&format!("a s 1.0.0\na s 2.0.0; has olm.constraint {cel}"));
    upgrades.resolve("package:a --from=1.0.0").exits(3).says("--allow cel-constraint");
    upgrades.chooses("package:a --from=1.0.0 --allow=cel-constraint", "a.v2.0.0");
}

#[test]
fn a_requirement_that_olm_cannot_read_is_never_met() {
    Catalog::of("a s 1.0.0; needs b ^1.0\nb s 1.0.0")
        .resolve("package:a")
        .exits(3)
        .says("catalog.json:5: ")
        .says("OLM cannot read");
    for slip in [
        json!({"pakage": {}}),
        json!({"all": {"constraint": [package("x")]}}),
        json!({"all": {"constraints": package("x")}}),
        json!({"not": [package("a")]}),
        json!({"cel": "true"}),
    ] {
        constrained(slip).resolve("package:a").exits(3).says("OLM cannot read");
    }
}

#[test]
fn deprecations_are_warnings() {
    let mut all = blobs("a s 1.0.0\na s 2.0.0");
    let entry = |schema: &str, name: &str| json!({"reference": {"schema": schema, "name": name}, "message": "use b\ninstead\n"});
    let entries =
        [entry("olm.package", ""), entry("olm.channel", "s"), entry("olm.bundle", "a.v1.0.0")];
    all.push(json!({"schema": "olm.deprecations", "package": "a", "entries": entries}));
    let catalog = Catalog(folder_of(&all));
    let ran = catalog.chooses("package:a", "a.v2.0.0").never_shows("a.v1.0.0 is deprecated");
    ran.says("warning: package a is deprecated: use b instead\n")
        .says("warning: channel s of a is deprecated");
    catalog.chooses("package:a@1.0.0", "a.v1.0.0").says("warning: a.v1.0.0 is deprecated");
    catalog
        .command("catalog list a")
        .run()
        .exits(0)
        .prints("1.0.0 (deprecated)")
        .says("use b instead");
}

#[test]
fn two_wildcards_in_a_request_mean_any_minor_version() {
    Catalog::of("a s 1.0.0\na s 1.1.0\na s 2.0.0").chooses("package:a@1.x.x", "a.v1.1.0");
}

#[test]
fn a_missing_dependency_is_told_with_the_nearest() {
    let catalog =
        Catalog::of("a s 1.0.0; needs queue 2.x\nb s 1.0.0; needs qeue 1.x\nqueue s 1.4.0");
    catalog.resolve("package:a").exits(5).says("the nearest are 1.4.0");
    catalog.resolve("package:b").exits(5).says("the nearest are queue");
}
