//! The record of a signature in a ConfigMap.

use serde_json::{Value, json};

use super::api_server::ApiServer;
use crate::pull::image::{Image, tar_of_folder};
use crate::pull::signatures::signer::Signer;
use crate::server::Server;
use crate::support::{Ran, Run, Scratch};

const KEY: &str = "bundle-unpacker/verified-key";

impl ApiServer {
    fn pulling(&self, registry: &Server, words: &str) -> Ran {
        self.unpacker(&format!("{words} {} --plain-http={}", registry.image(), registry.host)).run()
    }

    fn shown_keys(&self, name: &str) -> Value {
        self.unpacker(&format!("inspect configmap:{name} -o=json")).run().exits(0).json()["verifiedKeys"].take()
    }
}

#[test]
fn the_record_is_that_of_the_last_write_and_of_no_copy() {
    let (cluster, signer) = (ApiServer::start(), Signer::new());
    let registry = signer.signed_demo().serve();
    let verified = format!("unpack --configmap=a {}", signer.flag());
    cluster.pulling(&registry, "unpack --configmap=a").exits(0);
    assert_eq!(cluster.shown_keys("a"), json!([]));
    cluster.pulling(&registry, &verified).exits(0).prints("configured");
    cluster.pulling(&registry, &verified).exits(0).prints("unchanged");
    cluster
        .unpacker("inspect configmap:a")
        .run()
        .prints(&format!("Signed by {}", signer.fingerprint()));

    cluster.unpacker("unpack configmap:a --configmap=b").run().exits(0);
    assert_eq!(cluster.shown_keys("b"), json!([]));
    cluster.unpacker("unpack tests/fixtures/demo --configmap=a").run().exits(0);
    assert_eq!(cluster.get("ns/configmaps/a")["metadata"]["annotations"][KEY], Value::Null);
}

#[test]
fn a_record_that_an_earlier_release_left_on_other_content_does_not_count() {
    let (cluster, signer) = (ApiServer::start(), Signer::new());
    cluster
        .pulling(&signer.signed_demo().serve(), &format!("unpack --configmap=a {}", signer.flag()))
        .exits(0);
    assert_eq!(cluster.shown_keys("a"), json!([signer.fingerprint()]));
    let annotations = json!({"bundle-unpacker/source-digest": "sha256:other"});
    cluster.patch("ns/configmaps/a", json!({"metadata": {"annotations": annotations}}));
    assert_eq!(cluster.shown_keys("a"), json!([]));
}

#[test]
fn installing_again_with_a_key_records_it_and_leaves_the_operator_alone() {
    let (cluster, signer) = (ApiServer::start(), Signer::new());
    let registry = signer.signed_demo().serve();
    let install = |flag: &str| {
        cluster.pulling(&registry, &format!("install --no-wait --encoding=compact {flag}"))
    };
    install("-v").exits(0);
    cluster.carry_out_plans("ns");
    install(&Signer::new().flag()).exits(5);
    cluster.assert_writes(&[]);

    install(&signer.flag()).exits(0).prints("demo.v0.1.0 unchanged");
    cluster.assert_writes(&["update ns/configmaps/demo-v0-1-0-"]);
    let metadata = &cluster.get(&cluster.keys("ns/configmaps/demo-v0")[0])["metadata"];
    assert_eq!(metadata["annotations"][KEY], signer.fingerprint());
    assert_eq!(metadata["ownerReferences"][0]["kind"], "InstallPlan");
    install(&signer.flag()).exits(0);
    cluster.assert_writes(&[]);
}

#[test]
fn recording_a_signature_moves_no_object_from_under_a_plan() {
    let (bundle, cluster, signer) = (Scratch::demo(), ApiServer::start(), Signer::new());
    for name in ["a", "b", "c"] {
        let crd = include_str!("../../fixtures/demo/manifests/greetings.crd.yaml");
        let crd = crd.replace("greeting", name).replace("Greeting", &name.to_uppercase());
        bundle.write(&format!("manifests/{name}.yaml"), crd + &"#".repeat(10_000));
    }
    let mut image = Image::of(&[tar_of_folder(bundle.path())]);
    signer.sign(&mut image);
    let registry = image.serve();
    let install = |size: usize, flag: &str| {
        let words = format!("install --no-wait --encoding=plain --max-size={size} {flag}");
        cluster.pulling(&registry, &words)
    };
    install(22_000, "-v").exits(0).prints("part-2");
    cluster.take_writes();
    // The first gives as many parts, and the second gives one.
    for size in [30_000, 60_000] {
        install(size, &signer.flag()).exits(6).says("is divided otherwise");
        cluster.assert_writes(&[]);
    }
    install(22_000, &signer.flag()).exits(0).prints("configured");
}

#[test]
fn a_bundle_that_is_installed_where_it_stands_keeps_its_record() {
    let (cluster, signer) = (ApiServer::with_plan(), Signer::new());
    let registry = signer.signed_demo().serve();
    cluster.pulling(&registry, "unpack --install-plan=mine --configmap=a").exits(0);
    let verified = format!("unpack --install-plan=mine --configmap=b {}", signer.flag());
    cluster.pulling(&registry, &verified).exits(0);

    cluster.install_into_plan("").exits(0).prints("configmap/b unchanged");
    assert_eq!(cluster.configmaps_in_steps(), ["b"]);
    assert_eq!(cluster.shown_keys("b"), json!([signer.fingerprint()]));
    let copying = cluster.unpacker("install configmap:b --dry-run").run();
    copying.exits(0).says("the copy has no record of the signature");
}

#[test]
fn an_image_that_is_installed_through_a_named_plan_gets_a_record() {
    let (cluster, signer) = (ApiServer::with_plan(), Signer::new());
    let registry = signer.signed_demo().serve();
    let words = format!("install --no-wait --install-plan=mine {}", signer.flag());
    cluster.pulling(&registry, &words).exits(0);
    assert_eq!(
        cluster.shown_keys(&cluster.configmaps_in_steps()[0]),
        json!([signer.fingerprint()])
    );
}
