//! Bundles that span several ConfigMaps, and `configmap:` as a source.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::{BUNDLE, configmaps, owners, unpack};
use crate::harness::*;
use crate::support::{Run, corpus, fixture};

fn name_of(configmap: &Value) -> &str {
    configmap["metadata"]["name"].as_str().unwrap()
}

#[test]
#[ignore = "needs a cluster and BUNDLE_CORPUS"]
fn webcenter_goes_in_split_and_comes_back_whole() {
    const NAME: &str = "webcenter-elasticsearch-operator-1558c5c";
    let namespace = Namespace::new("webcenter");
    namespace.install_plan("plan");
    let image = push_bundle(&corpus(&format!("bundles/{NAME}")), &namespace.name);
    unpack(&namespace, &image, &[]).exits(4).says("--split");
    unpack(&namespace, &image, &["--split", "--install-plan", "plan"]).exits(0);
    let parts = configmaps(&namespace);
    assert!(parts.len() > 1 && parts.iter().all(|part| owners(part) == ["plan"]));

    // kubectl reads YAML with the library that OLM uses, and this is what OLM made of the source.
    let expected = File::open(corpus(&format!("expected/{NAME}.json.gz"))).unwrap();
    let expected: Value = serde_json::from_reader(GzDecoder::new(expected)).unwrap();
    let files = read_back(&namespace, "bundle").unwrap();
    assert!(files.keys().eq(expected["objects"].as_object().unwrap().keys()), "{:?}", files.keys());
    for (name, content) in files {
        let mut convert = kubectl(["patch", "--local", "--type=merge", "-p={}", "-o=json", "-f=-"]);
        let object = convert.feed(String::from_utf8(content).unwrap()).run().exits(0).json();
        assert!(object == expected["objects"][&name], "{name} differs");
    }

    namespace.delete("installplan/plan");
    eventually("every part to go", || configmaps(&namespace).is_empty().then_some(()));
}

#[test]
#[ignore = "needs a cluster"]
fn parts_that_are_no_longer_needed_go() {
    let namespace = Namespace::new("stale");
    for (crds, parts) in [(8, 4), (4, 2), (6, 3), (1, 1)] {
        let bundle = bundle_in_parts(crds, 0);
        unpack(&namespace, bundle.path(), &SMALL_PARTS).exits(0);
        assert_eq!(configmaps(&namespace).len(), parts, "with {crds} CRDs");
        assert!(read_back(&namespace, "bundle").unwrap() == manifests_of(bundle.path()));
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_mix_of_two_versions_and_a_missing_part_are_refused_by_name() {
    let namespace = Namespace::new("mix");
    unpack(&namespace, bundle_in_parts(6, 1).path(), &SMALL_PARTS).exits(0);
    let mut old_part = configmaps(&namespace).pop().unwrap();
    let name = name_of(&old_part).to_owned();
    assert_ne!(name, "bundle");
    let new = bundle_in_parts(6, 2);
    unpack(&namespace, new.path(), &SMALL_PARTS).exits(0);

    let refused_then_mended = || {
        read_back(&namespace, "bundle").err().unwrap().exits(3).says(&name);
        unpack(&namespace, new.path(), &SMALL_PARTS).exits(0);
        assert!(read_back(&namespace, "bundle").unwrap() == manifests_of(new.path()));
    };
    old_part["metadata"]["resourceVersion"].take();
    namespace.kubectl(["replace", "-f", "-"]).feed(old_part).run().exits(0);
    refused_then_mended();
    namespace.delete(&format!("configmap/{name}"));
    refused_then_mended();
}

#[test]
#[ignore = "needs a cluster"]
fn both_of_opms_forms_are_read_and_can_be_written_over() {
    let (namespace, demo) = (Namespace::new("opm-form"), manifests_of(&fixture("demo")));
    let plain: fn(&[u8]) -> String = |content| String::from_utf8(content.to_vec()).unwrap();
    let gzipped: fn(&[u8]) -> String = |content| {
        let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::default());
        gzip.write_all(content).unwrap();
        BASE64_STANDARD.encode(BASE64_STANDARD.encode(gzip.finish().unwrap()))
    };
    for (field, encode) in [("data", plain), ("binaryData", gzipped)] {
        let mut annotations = json!({"olm.sourceImage": "registry.example.com/demo:v1"});
        for (key, value) in [
            ("mediatype", "registry+v1"),
            ("manifests", "manifests/"),
            ("metadata", "metadata/"),
            ("package", "demo"),
            ("channels", "stable"),
            ("channel.default", ""),
        ] {
            annotations[format!("operators.operatorframework.io.bundle.{key}.v1")] = value.into();
        }
        if field == "binaryData" {
            annotations["olm.contentEncoding"] = "gzip+base64".into();
        }
        let values: BTreeMap<_, _> = demo.iter().map(|(key, file)| (key, encode(file))).collect();
        let metadata = json!({"name": "bundle", "annotations": annotations});
        namespace.apply(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, field: values}),
        );

        assert_eq!(read_back(&namespace, "bundle").unwrap(), demo);
        let source = format!("configmap:{}/bundle", namespace.name);
        unpacker(["validate", &source]).run().exits(0);
        unpacker(["inspect", &source]).run().exits(0).prints("demo");
        unpack(&namespace, fixture("demo"), &[]).exits(0).prints("configured");
        namespace.delete(BUNDLE);
    }
}

/// A writer that has lost a race goes on to create its later parts, after the winner has deleted
/// its earlier ones.
#[test]
#[ignore = "needs a cluster"]
fn a_part_that_a_race_left_beyond_a_gap_goes_with_the_next_split_bundle() {
    let namespace = Namespace::new("gap");
    unpack(&namespace, bundle_in_parts(8, 1).path(), &SMALL_PARTS).exits(0);
    let mut late = configmaps(&namespace).pop().unwrap();
    late["metadata"]["resourceVersion"].take();
    let winner = bundle_in_parts(1, 2);
    unpack(&namespace, winner.path(), &SMALL_PARTS).exits(0);
    namespace.kubectl(["create", "-f", "-"]).feed(late).run().exits(0);

    assert!(read_back(&namespace, "bundle").unwrap() == manifests_of(winner.path()));
    unpack(&namespace, bundle_in_parts(3, 3).path(), &SMALL_PARTS).exits(0);
    assert_eq!(
        configmaps(&namespace).iter().map(name_of).collect::<Vec<_>>(),
        ["bundle", "bundle-part-2"]
    );
}
