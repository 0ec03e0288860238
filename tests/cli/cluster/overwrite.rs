//! A write loses nothing that is someone else's, and says so if the cluster does not keep it.

use serde_json::{Value, json};

use super::api_server::ApiServer;
use super::renamed;
use super::store::{FIRST, SPLIT, in_parts, unpack};
use crate::pull::signatures::signer::Signer;
use crate::support::{Run, Scratch, files_in};

const ANNOTATIONS: &str = "metadata/annotations.yaml";

fn with_plans(names: &[&str]) -> ApiServer {
    let cluster = ApiServer::start();
    for name in names {
        let metadata = json!({"uid": format!("uid-of-{name}")});
        cluster.put(&format!("ns/installplans/{name}"), json!({"metadata": metadata}));
    }
    cluster
}

fn owner_uids(cluster: &ApiServer) -> Vec<Value> {
    let owners = cluster.get(FIRST)["metadata"]["ownerReferences"].take();
    owners.as_array().into_iter().flatten().map(|owner| owner["uid"].clone()).collect()
}

#[track_caller]
fn assert_refused(cluster: &ApiServer, bundle: &Scratch, flags: &str, words: &str) {
    cluster.take_writes();
    for dry_run in ["", "--dry-run"] {
        unpack(cluster, bundle, &format!("{flags} {dry_run}")).exits(6).says(words);
    }
    cluster.assert_writes(&[]);
}

#[test]
fn a_stale_uid_is_refused_whatever_the_configmap_holds() {
    let stale = "--install-plan=a --install-plan-uid=stale --force";
    for earlier in [None, Some(""), Some("--install-plan=a")] {
        let cluster = with_plans(&["a"]);
        if let Some(flags) = earlier {
            unpack(&cluster, &Scratch::demo(), flags).exits(0);
        }
        assert_refused(&cluster, &Scratch::demo(), stale, "does not have the UID stale");
        cluster.remove("ns/installplans/a");
        assert_refused(&cluster, &Scratch::demo(), stale, "does not exist");
    }
}

#[test]
fn a_uid_is_refused_on_a_cluster_that_has_no_installplans() {
    let cluster = ApiServer::start();
    cluster.stop_serving("installplans");
    let flags = "--install-plan=a --install-plan-uid=uid-of-a";
    assert_refused(&cluster, &Scratch::demo(), flags, "install OLM first");
}

#[test]
fn a_run_whose_plan_is_replaced_at_any_moment_leaves_the_new_plans_bundle() {
    for count in 0..3 {
        let (cluster, live) = (with_plans(&["a"]), in_parts(1, "live"));
        let mut overtaker = cluster.unpacker("unpack --configmap=demo --install-plan=a");
        overtaker.arg(live.path());
        let replace_plan = cluster.later("ns/installplans/a", json!({"metadata": {"uid": "new"}}));
        cluster.pause_after(count, move || {
            replace_plan();
            overtaker.run().exits(0);
        });
        let late = "--install-plan=a --install-plan-uid=uid-of-a --encoding=plain";
        unpack(&cluster, &in_parts(1, "late"), late).exits(6);
        assert_eq!(owner_uids(&cluster), ["new"]);
        cluster.assert_writes(&["create ns/configmaps/demo"]);
    }
}

#[test]
fn a_run_that_may_not_read_its_plan_takes_no_owner_and_no_content_away() {
    let stale = "--install-plan=a --install-plan-uid=stale --force";
    let cluster = with_plans(&["a"]);
    unpack(&cluster, &Scratch::demo(), "--install-plan=a").exits(0);
    cluster.forbid_reading("ns/installplans");
    assert_refused(&cluster, &in_parts(1, "late"), stale, "cannot get installplan/a");
    unpack(&cluster, &Scratch::demo(), stale).exits(0);
    assert_eq!(owner_uids(&cluster), ["uid-of-a", "stale"]);

    cluster.remove(FIRST);
    unpack(&cluster, &Scratch::demo(), "").exits(0);
    assert_refused(&cluster, &Scratch::demo(), stale, "has no owner, and would be deleted");
}

#[test]
fn a_plan_shares_the_same_bundle_with_another_and_replaces_no_other() {
    for (parts, flags) in [(1, ""), (3, SPLIT)] {
        let (cluster, old, new) =
            (with_plans(&["a", "b"]), in_parts(parts, "a"), in_parts(parts, "b"));
        let owned_by = |plan| format!("--install-plan={plan} {flags}");
        unpack(&cluster, &old, &owned_by("a")).exits(0);
        assert_refused(&cluster, &new, &owned_by("b"), "content that installplan/a owns");
        assert_refused(&cluster, &new, flags, "content that installplan/a owns");

        unpack(&cluster, &old, &owned_by("b")).exits(0);
        assert_eq!(owner_uids(&cluster), ["uid-of-a", "uid-of-b"]);
        assert_refused(&cluster, &new, &owned_by("a"), "content that installplan/b owns");
        unpack(&cluster, &new, &format!("{} --force", owned_by("a"))).exits(0);
        assert_eq!(owner_uids(&cluster), ["uid-of-a", "uid-of-b"]);

        cluster.remove("ns/installplans/b");
        unpack(&cluster, &old, &owned_by("a")).exits(0);
        assert_eq!(owner_uids(&cluster), ["uid-of-a"]);
    }
}

#[test]
fn another_plan_does_not_remove_the_record_of_a_signature() {
    let (cluster, signer) = (with_plans(&["a", "b"]), Signer::new());
    let registry = signer.signed_demo().serve();
    let pull = |flags: &str| {
        let source = format!("{} --plain-http={}", registry.image(), registry.host);
        cluster.unpacker(&format!("unpack {source} --configmap=demo {flags}")).run()
    };
    pull(&format!("--install-plan=a {}", signer.flag())).exits(0);
    pull("--install-plan=b").exits(6).says("signed content that installplan/a owns");
    pull(&format!("--install-plan=b {}", signer.flag())).exits(0);
}

#[test]
fn another_package_is_replaced_only_by_force() {
    let (cluster, other) = (ApiServer::start(), renamed("other"));
    unpack(&cluster, &Scratch::demo(), "").exits(0);
    assert_refused(&cluster, &other, "", "holds a bundle of the package demo");
    unpack(&cluster, &other, "--force").exits(0).prints("configured");
}

#[test]
fn a_key_that_someone_added_is_named_and_is_dropped_only_by_force() {
    let gzipped_nothing = "SDRzSUFBQUFBQUFBQXdNQUFBQUFBQUFBQUFBPQ==";
    for (flags, parts, part, addition) in [
        ("", 1, "", json!({"data": {"notes": "mine"}})),
        ("", 1, "", json!({"binaryData": {"notes": "bWluZQ=="}})),
        ("", 1, "", json!({"binaryData": {"notes": gzipped_nothing}})),
        ("--encoding=plain", 1, "", json!({"data": {"notes": "mine", "more": ""}})),
        (SPLIT, 3, "-part-3", json!({"data": {"notes": "mine"}})),
    ] {
        let (cluster, old, new) = (ApiServer::start(), in_parts(parts, "a"), in_parts(1, "b"));
        std::fs::remove_file(new.path().join("manifests/settings.configmap.yaml")).unwrap();
        unpack(&cluster, &old, flags).exits(0);
        cluster.patch(&format!("{FIRST}{part}"), addition);
        assert_refused(&cluster, &old, flags, "notes");
        unpack(&cluster, &new, flags).exits(6).says("notes").never_shows("settings.configmap");
        unpack(&cluster, &new, &format!("{flags} --force")).exits(0);
    }
}

#[test]
fn later_parts_are_guarded_though_the_first_is_gone() {
    let (cluster, bundle) = (with_plans(&["a", "b"]), in_parts(3, "a"));
    let flags = &format!("--install-plan=a {SPLIT}");
    unpack(&cluster, &bundle, flags).exits(0);
    cluster.remove(FIRST);
    assert_refused(&cluster, &renamed("other"), "--install-plan=a", "of the package demo");
    assert_refused(&cluster, &Scratch::demo(), "--install-plan=b", "installplan/a owns");
    cluster.patch(&format!("{FIRST}-part-2"), json!({"data": {"notes": "mine"}}));
    assert_refused(&cluster, &bundle, flags, "notes");
}

#[test]
fn an_added_key_is_not_overwritten_by_a_new_file_of_its_name() {
    let (cluster, new) = (ApiServer::start(), Scratch::demo());
    unpack(&cluster, &Scratch::demo(), "--encoding=plain").exits(0);
    cluster.patch(FIRST, json!({"data": {"notes.txt": "mine"}}));
    assert_refused(&cluster, new.write("metadata/notes.txt", "the author's"), "", "notes.txt");
}

type Mutation = fn(&mut Value);

fn take(object: &mut Value, pointer: &str, key: &str) {
    if let Some(Value::Object(map)) = object.pointer_mut(pointer) {
        map.remove(key);
    }
}

const MUTATIONS: [(Mutation, &str); 7] = [
    (|sent| take(sent, "/data", "settings.configmap.yaml"), "removes the key settings.configmap"),
    (|sent| sent["data"]["settings.configmap.yaml"] = "".into(), "changes the key settings"),
    (|sent| sent["data"]["extra"] = "".into(), "adds the key extra"),
    (|sent| take(sent, "/metadata", "annotations"), "removes the annotation"),
    (|sent| take(sent, "/metadata/labels", "olm.managed"), "removes the label olm.managed"),
    (|sent| take(sent, "/metadata", "ownerReferences"), "removes the owner installplan/a"),
    (
        |sent| sent["metadata"]["annotations"]["olm.contentEncoding"] = "gzip+base64".into(),
        "adds the annotation olm.contentEncoding",
    ),
];

#[test]
fn what_admission_alters_is_named_and_is_not_kept() {
    let flags = &format!("--install-plan=a {SPLIT}");
    for (mutation, words) in MUTATIONS {
        for parts in [1, 3] {
            let cluster = with_plans(&["a"]);
            cluster.mutate(mutation);
            unpack(&cluster, &in_parts(parts, "a"), flags).exits(6).says("does not store");
            assert_eq!(cluster.keys("ns/configmaps"), [""; 0]);

            cluster.mutate(|_| {});
            unpack(&cluster, &in_parts(parts, "a"), flags).exits(0);
            cluster.mutate(mutation);
            assert_refused(&cluster, &in_parts(1, "b"), flags, words);
        }
    }
}

#[test]
fn install_finds_an_alteration_before_it_removes_the_operator() {
    let cluster = ApiServer::start();
    cluster.have_installed(&Scratch::demo(), "ns");
    cluster.take_writes();
    cluster.mutate(|sent| take(sent, "/binaryData", "settings.configmap.yaml"));
    cluster.install(&in_parts(1, "rebuilt"), "").exits(6).says("removes the key settings");
    cluster.assert_writes(&[]);
}

#[test]
fn the_refusal_of_a_later_source_comes_before_the_first_write() {
    let (cluster, first, second) = (with_plans(&["a"]), Scratch::demo(), renamed("other"));
    let unpack_a = || cluster.unpacker("unpack --install-plan=a");
    unpack_a().arg(second.path()).run().exits(0);
    cluster.patch(&cluster.keys("ns/configmaps/")[0], json!({"data": {"notes": "mine"}}));
    cluster.take_writes();
    unpack_a().arg(first.path()).arg(second.path()).run().exits(6).says("notes");
    cluster.assert_writes(&[]);
}

#[test]
fn an_altered_configmap_that_may_not_be_deleted_is_emptied_and_is_filled_next_time() {
    let cluster = ApiServer::start();
    cluster.script(|write, _| write.starts_with("delete").then_some(403));
    cluster.mutate(|sent| take(sent, "/metadata", "annotations"));
    unpack(&cluster, &Scratch::demo(), "").exits(6);
    assert_eq!(cluster.get(FIRST).get("binaryData"), None);
    cluster.mutate(|_| {});
    unpack(&cluster, &Scratch::demo(), "").exits(0);
}

#[test]
fn admission_may_add_to_the_metadata_and_change_what_it_has_added() {
    let cluster = ApiServer::start();
    cluster.mutate(|sent| {
        sent["metadata"]["labels"]["team"] = "blue".into();
        sent["metadata"]["annotations"]["stamp"] = fastrand::u64(..).to_string().into();
    });
    unpack(&cluster, &in_parts(3, "a"), SPLIT).exits(0);
    unpack(&cluster, &in_parts(3, "a"), SPLIT).exits(0).prints("demo unchanged");
    unpack(&cluster, &in_parts(3, "b"), SPLIT).exits(0).prints("demo configured");
}

#[test]
fn all_of_annotations_yaml_comes_back_and_goes_with_its_bundle() {
    let (cluster, bundle) = (ApiServer::start(), Scratch::demo());
    let others =
        "  com.redhat.openshift.versions: 4.10 # Why\n  a: [b]\n  olm.contentEncoding: x\n";
    bundle.write(ANNOTATIONS, bundle.read(ANNOTATIONS) + others);
    let read_back = || {
        let copy = tempfile::tempdir().unwrap();
        cluster.unpacker("unpack configmap:demo --output-dir").arg(copy.path()).run().exits(0);
        files_in(&copy.path().join("metadata"))
    };
    for flags in ["", "--encoding=plain", "--encoding=compact"] {
        unpack(&cluster, &bundle, flags).exits(0);
        assert_eq!(read_back(), files_in(&bundle.path().join("metadata")));
    }
    unpack(&cluster, &Scratch::demo(), "").exits(0);
    assert!(!cluster.get(FIRST).to_string().contains("openshift"));

    // The content hash does not cover the text, so it may not contradict what the hash covers.
    let text = bundle.read(ANNOTATIONS).replace("package.v1: demo", "package.v1: other");
    let annotations = json!({"bundle-unpacker/annotations-file": text});
    cluster.patch(FIRST, json!({"metadata": {"annotations": annotations}}));
    let file = read_back().into_values().next().unwrap();
    assert!(String::from_utf8(file).unwrap().contains("package.v1: demo"));
}

#[test]
fn the_stand_in_for_opm_fails_on_a_manifest_that_olm_would_pass_over() {
    let policy = "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: a}\n";
    for (content, place) in [
        (format!("{policy}spec: [").into_bytes(), "policy.yaml:4"),
        (format!("{policy}---\n{policy}spec:\n\ta: b").into_bytes(), "policy.yaml:9"),
        (format!("{policy}---\nkind: NetworkPolicy").into_bytes(), "policy.yaml:5"),
        (policy.replace("kind", "Kind").into_bytes(), "policy.yaml:1"),
        ([policy.as_bytes(), b"# caf\xe9"].concat(), "policy.yaml:4"),
    ] {
        let (cluster, bundle) = (ApiServer::start(), Scratch::demo());
        cluster.put(FIRST, json!({}));
        bundle.write("manifests/policy.yaml", content);
        let mut extract = cluster.unpacker("alpha bundle extract -n ns -c demo -z -m");
        extract.arg(bundle.path()).run().exits(3).says(place);
        cluster.assert_writes(&[]);
    }
}

#[test]
fn the_stand_in_for_opm_fills_its_configmap_whoever_owns_it() {
    let (cluster, other) = (with_plans(&["a"]), renamed("other"));
    unpack(&cluster, &Scratch::demo(), "--install-plan=a").exits(0);
    cluster.forbid_reading("ns/installplans");
    cluster.unpacker("alpha bundle extract -n ns -c demo -m").arg(other.path()).run().exits(0);
    assert_eq!(owner_uids(&cluster), ["uid-of-a"]);
}
