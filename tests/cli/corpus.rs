//! Published bundles, against what OLM's own reader made of them.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use serde_json::Value;

use crate::support::{Run, corpus, unpacker};

const REFUSED: [(&str, &str); 4] = [
    ("habana-ai-operator-1.20.0-543-5-pr", "error[several-csvs]"),
    ("kubecost-operator-v3.0.5-pr", "error[folder-in-manifests]"),
    ("netapp-astra-21.10.19-pr", "error[not-text]: the byte 0x92"),
    ("oracle-database-operator-2.0.0-pr", "error[invalid-csv]: spec.version is the number 2.0"),
];

fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut content = Vec::new();
    GzDecoder::new(bytes).read_to_end(&mut content).unwrap();
    content
}

/// The content under each key of each part, or `None` if the bundle does not fit.
fn stored(name: &str, flags: &[&str]) -> Option<Vec<BTreeMap<String, Vec<u8>>>> {
    let ran = unpacker()
        .args(["unpack", "-o", "json"])
        .args(flags)
        .arg(corpus("bundles").join(name))
        .run();
    let printed = (ran.code != Some(4)).then(|| ran.exits(0).json())?;
    let decode = |configmap: &Value| {
        let values = |field| {
            configmap[field]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, value)| (key.clone(), value.as_str().unwrap()))
        };
        let twice = |value| BASE64_STANDARD.decode(BASE64_STANDARD.decode(value).unwrap()).unwrap();
        let gzipped = values("binaryData").map(|(key, value)| (key, gunzip(&twice(value))));
        values("data").map(|(key, value)| (key, value.into())).chain(gzipped).collect()
    };
    Some(
        printed["items"]
            .as_array()
            .map_or_else(|| vec![decode(&printed)], |items| items.iter().map(decode).collect()),
    )
}

/// The expected objects went through Go's floats on their way into a file.
fn with_floats(value: Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.into_iter().map(with_floats).collect(),
        Value::Object(members) => {
            members.into_iter().map(|(key, value)| (key, with_floats(value))).collect()
        }
        other => other,
    }
}

#[test]
#[ignore = "needs BUNDLE_CORPUS"]
fn four_bundles_are_refused_with_their_true_causes() {
    for (name, cause) in REFUSED {
        unpacker().arg("unpack").arg(corpus("bundles").join(name)).run().exits(3).says(cause);
    }
}

#[test]
#[ignore = "needs BUNDLE_CORPUS"]
fn every_object_of_the_others_comes_out_equal_under_every_encoding() {
    let folders = fs::read_dir(corpus("bundles"))
        .unwrap()
        .map(|entry| entry.unwrap())
        .filter(|entry| entry.path().is_dir());
    let mut names: Vec<_> = folders.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.retain(|name| REFUSED.iter().all(|(refused, _)| refused != name));
    assert_eq!(names.len(), 30);
    for name in names {
        let [plain, gzip, compact] = ["plain", "gzip", "compact"].map(|encoding| {
            let parts = stored(&name, &["--encoding", encoding, "--split"]);
            parts.map(|parts| parts.into_iter().flatten().collect::<BTreeMap<_, _>>())
        });
        let Ok(expected) = fs::read(corpus(&format!("expected/{name}.json.gz"))) else {
            assert_eq!(name, "tomcat-operator-0.1.0-pr", "OLM fails on no other");
            continue;
        };
        let expected: Value = serde_json::from_slice(&gunzip(&expected)).unwrap();
        for (file, object) in expected["objects"].as_object().unwrap() {
            let key = file.replace([':', ' '], "-");
            let source = fs::read(corpus(&format!("bundles/{name}/manifests/{file}"))).unwrap();
            for content in plain.iter().chain([gzip.as_ref().unwrap()]).map(|values| &values[&key])
            {
                // Of a file with several objects, the key has the first one's bytes.
                let is_first = name.starts_with("kyverno")
                    && source.strip_prefix(b"---\n").unwrap_or(&source).starts_with(content);
                assert!(*content == source || is_first, "{name}/{file}");
            }
            let json = serde_json::from_slice(&compact.as_ref().unwrap()[&key])
                .unwrap_or_else(|_| panic!("{name}/{file} is not JSON"));
            assert!(with_floats(json) == with_floats(object.clone()), "{name}/{file}");
        }
    }
}

#[test]
#[ignore = "needs BUNDLE_CORPUS"]
fn what_stock_olm_cannot_take_goes_in_whole() {
    assert_eq!(stored("kyverno-operator-1.13.1", &[]).unwrap()[0].len(), 51);
    for content in stored("tomcat-operator-0.1.0-pr", &[]).unwrap()[0].values() {
        assert!(!String::from_utf8_lossy(content).contains("\n---"));
    }
    assert_eq!(stored("kubeblocks-1.0.1-pr", &["--split"]).unwrap().len(), 1);
    assert_eq!(stored("webcenter-elasticsearch-operator-1558c5c", &[]), None);
    assert_eq!(stored("webcenter-elasticsearch-operator-1558c5c", &["--split"]).unwrap().len(), 2);
    let kubeblocks = corpus("bundles/kubeblocks-1.0.1-pr");
    unpacker().arg("validate").arg(kubeblocks).run().exits(0).prints("warning[too-large-for-olm]");
}
