//! `install --with-dependencies`: what the cluster already has counts.

use serde_json::json;

use super::api_server::ApiServer;
use super::{demo, dependent, foreign_csv};
use crate::catalog::Catalog;
use crate::catalog::sources::serve;
use crate::support::{Ran, Run, Scratch};

/// From a catalog that has the demo at 0.1.0 and 0.2.0.
fn install(cluster: &ApiServer, source: &str) -> Ran {
    let [old, new] = ["0.1.0", "0.2.0"].map(|version| serve(&demo(version)));
    let catalog = Catalog::of(&format!(
        "demo s 0.1.0; image {}\ndemo s 0.2.0; image {}",
        old.image(),
        new.image()
    ));
    let flags = format!("{} --plain-http={},{}", catalog.flag(), old.host, new.host);
    cluster.unpacker(&format!("install {source} --no-wait --with-dependencies {flags}")).run()
}

fn path(bundle: &Scratch) -> &str {
    bundle.path().to_str().unwrap()
}

#[test]
fn a_missing_dependency_is_installed_in_a_version_that_suits() {
    let ran = install(&ApiServer::start(), path(&dependent("<0.2.0"))).exits(0);
    ran.prints("installplan/demo-v0-1-0").says("chose package:demo/s@0.1.0");
}

#[test]
fn an_operator_that_runs_here_or_watches_here_counts_and_is_left_alone() {
    for (home, targets, counts) in [("ns", "ns", true), ("far", "", true), ("far", "far", false)] {
        let (cluster, key) =
            (ApiServer::start(), format!("{home}/clusterserviceversions/demo.v0.1.0"));
        cluster.put(&key, foreign_csv("demo", "0.1.0"));
        cluster
            .patch(&key, json!({"metadata": {"annotations": {"olm.targetNamespaces": targets}}}));
        install(&cluster, path(&dependent(">=0.1.0"))).exits(0);
        assert_eq!(cluster.keys("ns/installplans/demo").is_empty(), counts, "{home} {targets}");
    }
}

#[test]
fn an_installed_version_outside_the_range_is_refused_until_it_is_named_too() {
    let (cluster, bundle) = (ApiServer::start(), dependent(">=0.2.0"));
    cluster.have_installed(&Scratch::demo(), "ns");
    install(&cluster, path(&bundle)).exits(5).says("demo.v0.1.0 is installed");
    cluster.assert_writes(&[]);
    cluster
        .install(&bundle, "--dry-run")
        .exits(0)
        .says("in the range >=0.2.0, and would have demo.v0.1.0");
    install(&cluster, &format!("{} package:demo", path(&bundle)))
        .exits(0)
        .says("chose package:demo/s@0.2.0");
}

#[test]
fn an_upgrade_stays_within_the_range_that_an_installed_operator_requires() {
    let cluster = ApiServer::start();
    cluster.have_installed(&Scratch::demo(), "ns");
    cluster.have_installed(&dependent("<0.2.0"), "ns");
    install(&cluster, "package:demo")
        .exits(0)
        .says("chose package:demo/s@0.1.0")
        .says("other.v0.1.0 is installed");
    install(&cluster, "package:demo@0.2.0")
        .exits(5)
        .says("other.v0.1.0 requires package demo <0.2.0");
}

#[test]
fn an_api_that_kubernetes_serves_needs_no_operator() {
    let bundle = Scratch::demo();
    let requiring = |kind| {
        format!(
            "dependencies: [{{type: olm.gvk, value: {{group: '', version: v1, kind: {kind}}}}}]"
        )
    };
    install(
        &ApiServer::start(),
        path(bundle.write("metadata/dependencies.yaml", requiring("Namespace"))),
    )
    .exits(0);
    install(
        &ApiServer::start(),
        path(bundle.write("metadata/dependencies.yaml", requiring("Absent"))),
    )
    .exits(5);
}

#[test]
fn an_api_group_that_cannot_be_read_counts_as_absent_only_if_it_is_down() {
    for (status, exit) in [(503, 0), (404, 0), (403, 6), (429, 75)] {
        let cluster = ApiServer::start();
        cluster.list_a_group_that_answers(status);
        install(&cluster, "package:demo --timeout=3s").exits(exit);
    }
}
