//! After any refusal, kill or race, the old bundle or the new one reads back whole.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc::channel;

use serde_json::json;

use super::api_server::ApiServer;
use super::store::{FIRST, SPLIT, in_parts, unpack};
use crate::support::{Run, Scratch, files_in};

/// The numbers of parts, before and after.
const CHANGES: [(usize, usize); 5] = [(1, 3), (3, 1), (3, 3), (2, 3), (3, 2)];

type Manifests = BTreeMap<PathBuf, Vec<u8>>;

fn manifests(bundle: &Scratch) -> Manifests {
    files_in(&bundle.path().join("manifests"))
}

#[track_caller]
fn stored(cluster: &ApiServer) -> Manifests {
    let copy = tempfile::tempdir().unwrap();
    cluster.unpacker("unpack configmap:demo --output-dir").arg(copy.path()).run().exits(0);
    files_in(&copy.path().join("manifests"))
}

fn holding(bundle: &Scratch) -> ApiServer {
    let cluster = ApiServer::start();
    unpack(&cluster, bundle, SPLIT).exits(0);
    cluster.take_writes();
    cluster
}

/// In format 1, under the usual names, and with nothing left over.
#[track_caller]
fn assert_at_rest(cluster: &ApiServer, bundle: &Scratch, parts: usize) {
    let later = (2..=parts).map(|number| format!("{FIRST}-part-{number}"));
    assert_eq!(
        cluster.keys("ns/"),
        [FIRST.to_owned()].into_iter().chain(later).collect::<Vec<_>>()
    );
    let annotations = &cluster.get(FIRST)["metadata"]["annotations"];
    assert_eq!(annotations["bundle-unpacker/format-version"], "1");
    assert_eq!(annotations.get("bundle-unpacker/writer"), None);
    assert!(stored(cluster) == manifests(bundle));
}

#[test]
fn a_run_may_end_after_any_write_and_the_next_tidies_up_whatever_it_brings() {
    let nexts = [(in_parts(1, "c"), 1, ""), (in_parts(4, "c"), 4, SPLIT)];
    for (before, after) in CHANGES {
        let (old, new) = (in_parts(before, "a"), in_parts(after, "b"));
        for (count, (next, parts, flags)) in (0..).zip(nexts.iter().cycle()) {
            let cluster = holding(&old);
            cluster.cut_off_after(count);
            if unpack(&cluster, &new, SPLIT).code == Some(0) {
                assert_at_rest(&cluster, &new, after);
                break;
            }
            let whole = [manifests(&old), manifests(&new)].contains(&stored(&cluster));
            assert!(whole, "from {before} to {after}, after {count} writes");
            cluster.script(|_, _| None);
            unpack(&cluster, next, flags).exits(0);
            assert_at_rest(&cluster, next, *parts);
        }
    }
}

#[test]
fn what_an_interrupted_first_write_leaves_goes_too() {
    let (cluster, next) = (ApiServer::start(), in_parts(1, "c"));
    cluster.cut_off_after(2);
    unpack(&cluster, &in_parts(3, "a"), SPLIT).exits(6);
    cluster.script(|_, _| None);
    assert_eq!(cluster.keys("ns/").len(), 2);
    unpack(&cluster, &next, "").exits(0);
    assert_at_rest(&cluster, &next, 1);
}

#[test]
fn a_writer_may_be_overtaken_before_any_request() {
    for (before, after, other) in [(1, 3, 3), (3, 3, 3), (3, 1, 2), (3, 2, 1), (0, 3, 2)] {
        let (old, new, rival) = (in_parts(before, "a"), in_parts(after, "b"), in_parts(other, "c"));
        for count in 0.. {
            let cluster = if before == 0 { ApiServer::start() } else { holding(&old) };
            let mut write = cluster.unpacker(&format!("unpack --configmap demo {SPLIT}"));
            write.arg(rival.path());
            let (tell, told) = channel();
            cluster.pause_after(count, move || tell.send(write.run()).unwrap());
            unpack(&cluster, &new, SPLIT).exits(0);
            let Ok(overtaker) = told.try_recv() else { break };
            overtaker.exits(0);
            if stored(&cluster) == manifests(&new) {
                assert_at_rest(&cluster, &new, after)
            } else {
                assert_at_rest(&cluster, &rival, other)
            }
        }
    }
}

#[test]
fn a_reader_that_a_writer_overtakes_reads_again() {
    let (cluster, new) = (holding(&in_parts(3, "a")), in_parts(3, "b"));
    let mut write = cluster.unpacker(&format!("unpack --configmap demo {SPLIT}"));
    write.arg(new.path());
    cluster.pause_after(1, move || drop(write.run()));
    assert!(stored(&cluster) == manifests(&new));
}

#[test]
fn a_refusal_takes_back_what_was_staged() {
    let old = in_parts(1, "a");
    let cluster = holding(&old);
    cluster.script(|write, _| (write == "create ns/configmaps/demo-part-3").then_some(403));
    unpack(&cluster, &in_parts(3, "b"), SPLIT).exits(6);
    assert_at_rest(&cluster, &old, 1);
}

#[test]
fn a_dry_run_counts_all_the_parts_against_a_quota() {
    let cluster = holding(&in_parts(1, "a"));
    let with_quota = |hard: &str| {
        let status = json!({"hard": {"count/configmaps": hard}, "used": {"count/configmaps": "1"}});
        cluster.put("ns/resourcequotas/few", json!({"status": status}));
        unpack(&cluster, &in_parts(3, "b"), &format!("{SPLIT} --dry-run"))
    };
    with_quota("2").exits(6).says("it takes 2 more configmaps, and there is room for 1");
    with_quota("3").exits(0);
    with_quota("2k").exits(0);
    cluster.assert_writes(&[]);
}

#[test]
fn an_immutable_part_is_refused_before_any_write() {
    for (key, parts) in [(FIRST, 1), ("ns/configmaps/demo-part-3", 3)] {
        let cluster = holding(&in_parts(3, "a"));
        let mut part = cluster.get(key);
        part["immutable"] = true.into();
        cluster.put(key, part);
        unpack(&cluster, &in_parts(parts, "b"), SPLIT).exits(6).says("is immutable");
        cluster.assert_writes(&[]);
    }
}

#[test]
fn other_content_is_never_borrowed_as_a_spare() {
    let (cluster, new) = (holding(&in_parts(2, "a")), in_parts(2, "b"));
    cluster.put("ns/configmaps/demo-part-3", json!({"data": {"theirs": "precious"}}));
    unpack(&cluster, &new, &format!("{SPLIT} --force")).exits(0);
    assert_eq!(cluster.get("ns/configmaps/demo-part-3")["data"]["theirs"], "precious");
    assert!(stored(&cluster) == manifests(&new));
}

#[test]
fn a_role_that_names_too_few_spares_is_told_the_rule_to_add() {
    for (denied, names) in [(4, r#"["demo-part-4", "demo-part-5"]"#), (5, r#"["demo-part-5"]"#)] {
        let cluster = holding(&in_parts(3, "a"));
        cluster.forbid_reading(&format!("{FIRST}-part-{denied}"));
        let flags = format!("{SPLIT} --force");
        unpack(&cluster, &in_parts(3, "b"), &flags).exits(6).says(names);
        cluster.assert_writes(&[]);
        unpack(&cluster, &in_parts(3, "a"), SPLIT).exits(0).prints("unchanged");
    }
}

#[test]
fn the_largest_bundle_is_replaced_whole_too() {
    let (cluster, new) = (holding(&in_parts(32, "a")), in_parts(32, "b"));
    assert!(!unpack(&cluster, &new, SPLIT).exits(0).stderr.contains("warning: "));
    assert!(stored(&cluster) == manifests(&new) && cluster.keys("ns/").len() == 32);
}
