//! The objects that are edited, cut down so that a case is quick to judge.

use std::fs::File;

use flate2::read::GzDecoder;
use serde_json::{Deserializer, Value, json};

use crate::harness::kubectl;
use crate::support::{Run, Scratch, corpus, fixture};

pub const CSV: &str = "ClusterServiceVersion";
pub const CRD: &str = "CustomResourceDefinition";
/// Larger objects take the server long, and have no kinds of field that the others lack.
const MAX_OBJECT_BYTES: usize = 40_000;
const MAX_TEXT_BYTES: usize = 500;

pub struct Original {
    /// Its bundle, kind and name.
    pub title: String,
    pub object: Value,
}

pub fn own() -> Vec<Original> {
    let mut read = kubectl(["patch", "--local", "--type=merge", "--patch={}", "-o=json", "-f"]);
    let json = read.arg(fixture("rich/manifests")).run().exits(0).stdout;
    let objects = Deserializer::from_str(&json).into_iter::<Value>().map(Result::unwrap);
    objects.map(|object| original("rich", object)).collect()
}

/// The objects of the published bundles, as OLM's own reader gave them.
pub fn published() -> Vec<Original> {
    let files = std::fs::read_dir(corpus("expected")).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = files.collect();
    files.sort();

    let mut originals = Vec::new();
    for file in files {
        let name = file.file_name().unwrap().to_str().unwrap();
        let Some(bundle) = name.strip_suffix(".json.gz") else { continue };
        let json = std::io::read_to_string(GzDecoder::new(File::open(&file).unwrap())).unwrap();
        let mut expected: Value = serde_json::from_str(&json).unwrap();
        for object in expected["objects"].as_object_mut().unwrap().values_mut() {
            shorten(object);
            originals.push(original(bundle, object.take()));
        }
    }
    originals.retain(|original| original.object.to_string().len() <= MAX_OBJECT_BYTES);
    originals
}

fn original(bundle: &str, mut object: Value) -> Original {
    if object["kind"] == CSV {
        keep_what_is_installed(&mut object);
    }
    let title = format!("{bundle}, {} {}", object["kind"], object["metadata"]["name"]);
    Original { title: title.replace('"', ""), object }
}

/// Empties the descriptions of a schema, and drops long annotations such as the examples.
fn shorten(json: &mut Value) {
    match json {
        Value::Array(items) => {
            for item in items {
                shorten(item);
            }
        }
        Value::Object(members) => {
            for (key, value) in members {
                match (key.as_str(), value) {
                    ("description", Value::String(text)) => text.clear(),
                    ("annotations", Value::Object(annotations)) => {
                        annotations.retain(|_, value| value.to_string().len() <= MAX_TEXT_BYTES);
                    }
                    (_, value) => shorten(value),
                }
            }
        }
        _ => {}
    }
}

fn keep_what_is_installed(csv: &mut Value) {
    let spec = csv["spec"].take();
    let owned = spec["customresourcedefinitions"]["owned"].as_array().into_iter().flatten();
    let owned: Vec<Value> = owned
        .map(|crd| json!({"name": crd["name"], "version": crd["version"], "kind": crd["kind"]}))
        .collect();
    csv["spec"] = json!({"displayName": "Edited", "customresourcedefinitions": {"owned": owned}});
    for key in ["version", "installModes", "install", "webhookdefinitions"] {
        if let Some(value) = spec.get(key) {
            csv["spec"][key] = value.clone();
        }
    }
    csv.as_object_mut().unwrap().remove("status");
}

/// A bundle of the one object. Any other kind than a CSV is given the demo's CSV.
pub fn bundle(object: &Value) -> Scratch {
    let bundle = Scratch::demo();
    let file = if object["kind"] == CSV { Scratch::DEMO_CSV } else { "manifests/edited.yaml" };
    bundle.write(file, format!("{object:#}"));
    bundle
}

pub fn small_crd(schema: Value) -> Value {
    let schema = json!({"openAPIV3Schema": schema});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": CRD,
        "metadata": {"name": "things.small.test"},
        "spec": {
            "group": "small.test",
            "scope": "Cluster",
            "names": {"kind": "Thing", "plural": "things"},
            "versions": [version],
        },
    })
}
