//! The three forms of the report, and the exit code.

use serde_json::json;

use super::demo;
use crate::operators::{CLUSTER_PERMISSIONS, Operator, rule};
use crate::support::{Ran, Run, fixture, unpacker};

fn report(new: &Operator, flags: &str) -> Ran {
    let (old, new) = (demo().bundle(), new.bundle());
    unpacker().arg("diff").args([old.path(), new.path()]).args(flags.split_whitespace()).run()
}

fn gaining(resources: &str) -> Operator {
    demo().next().with(&format!("{CLUSTER_PERMISSIONS}/0/rules/-"), rule("", resources, "get"))
}

#[test]
fn the_worst_comes_first_and_a_long_run_is_shortened() {
    let new = gaining("a b c d e f g h i j k secrets").with_crd("/spec/scope", json!("Cluster"));
    insta::assert_snapshot!("text", report(&new, "").exits(0).stdout);
    insta::assert_snapshot!("markdown", report(&new, "-o markdown").exits(0).stdout);
    insta::assert_snapshot!("json", report(&gaining("a"), "-o json").exits(0).stdout);
    report(&new, "--all").exits(0).prints("get on k cluster-wide").never_shows("more");
    assert_eq!(report(&demo(), "").exits(0).stdout, "demo.v1.0.0 to demo.v1.0.0: no changes\n");
}

#[test]
fn it_fails_only_on_the_severities_that_are_named_and_prints_the_report_first() {
    report(&gaining("a"), "--fail-on breaking").exits(0);
    let ran = report(&gaining("a"), "--fail-on breaking --fail-on privilege -o json").exits(8);
    assert_eq!(ran.says("1 privilege").json()["changes"].as_array().unwrap().len(), 2);
    report(&demo(), "--fail-on info").exits(0);
    report(&demo(), "--fail-on all").exits(2);
}

#[test]
fn an_allowed_change_is_listed_and_passes() {
    let new = gaining("a").with_crd("/spec/scope", json!("Cluster"));
    let gate = |allowed| report(&new, &format!("--fail-on breaking,privilege --allow {allowed}"));
    gate("scope-changed").exits(8).says("1 privilege").says("--allow permission-added");
    gate("scope-changed,permission-added").exits(0).prints("gains get on a");
    gate("scope-changed").prints("[scope-changed] (allowed)\n").prints("[permission-added]\n");
    gate("scope-changed -o markdown").prints("**scope-changed** (allowed)\n");
    gate("permision-added").exits(2).says("did you mean permission-added?");
}

#[test]
fn a_bundles_words_stay_words() {
    let new = gaining("`@all<b>[x](y)\n::error::\u{1b}[2J##[x]");
    let span = r"`` gains get on `@all<b>[x](y)\n::error::\u{1b}[2J##\[x] cluster-wide ``";
    report(&new, "-o markdown").exits(0).prints(span);
    for format in ["text", "json"] {
        report(&new, &format!("-o {format}"))
            .exits(0)
            .never_shows("\u{1b}")
            .never_shows("\n::")
            .never_shows("##[");
    }
}

#[test]
fn it_takes_two_sources_or_a_plan() {
    unpacker().arg("diff").arg(fixture("demo")).run().exits(2).says("<NEW>");
    report(&demo(), "--install-plan a").exits(2).says("cannot be used with");
    report(&demo().with("/spec/version", json!("one")), "").exits(3).says("invalid-csv");
}
