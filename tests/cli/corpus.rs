//! Published bundles: a chosen set against what OLM's own reader made of it, and in
//! [`any_checkout`] whichever ones a contributor has at hand.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::Path;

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

pub fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut content = Vec::new();
    GzDecoder::new(bytes).read_to_end(&mut content).unwrap();
    content
}

/// A value of `binaryData`, which is base64 twice.
pub fn gunzip_stored(value: &str) -> Vec<u8> {
    gunzip(&BASE64_STANDARD.decode(BASE64_STANDARD.decode(value).unwrap()).unwrap())
}

/// The content under each key of a ConfigMap.
type Values = BTreeMap<String, Vec<u8>>;

fn stored(name: &str, flags: &[&str]) -> Option<Vec<Values>> {
    parts_of(&corpus("bundles").join(name), flags)
}

/// Each ConfigMap that `unpack` prints, or `None` if the bundle does not fit.
fn parts_of(bundle: &Path, flags: &[&str]) -> Option<Vec<Values>> {
    let ran = unpacker().args(["unpack", "-o", "json"]).args(flags).arg(bundle).run();
    let printed = (ran.code != Some(4)).then(|| ran.exits(0).json())?;
    let decode = |configmap: &Value| {
        let values = |field| {
            configmap[field]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, value)| (key.clone(), value.as_str().unwrap()))
        };
        let is_gzipped = configmap["metadata"]["annotations"].get("olm.contentEncoding").is_some();
        let binary = values("binaryData").map(|(key, value)| {
            (
                key,
                if is_gzipped {
                    gunzip_stored(value)
                } else {
                    BASE64_STANDARD.decode(value).unwrap()
                },
            )
        });
        values("data").map(|(key, value)| (key, value.into())).chain(binary).collect()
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

/// What holds for every bundle, so that `BUNDLE_CORPUS` may name any folder with bundles in it.
/// Manifests are read here by their lines, since our own parser is what is being tested.
mod any_checkout {
    use std::collections::BTreeSet;
    use std::fs;
    use std::path::{Path, PathBuf};
    use std::sync::Mutex;
    use std::thread;

    use serde_json::Value;

    use super::{Values, parts_of};
    use crate::support::{Run, corpus, unpacker};

    /// The warnings for a file that is left out on purpose, or whose bytes are not text as we read it.
    const NOT_COMPARABLE: [&str; 4] = ["leftover-file", "not-a-manifest", "empty-file", "utf-16"];

    /// Every folder with a `metadata/annotations.yaml`, at any depth. Links could loop.
    fn bundles() -> Vec<PathBuf> {
        let (mut found, mut folders) = (Vec::new(), vec![corpus("")]);
        while let Some(folder) = folders.pop() {
            let entries = fs::read_dir(&folder).unwrap().map(Result::unwrap);
            let below = entries.filter(|entry| entry.file_type().unwrap().is_dir());
            folders.extend(below.map(|entry| entry.path()).filter(|path| !path.ends_with(".git")));
            if folder.join("metadata/annotations.yaml").is_file() {
                found.push(folder);
            }
        }
        assert!(!found.is_empty(), "no metadata/annotations.yaml under {}", corpus("").display());
        found
    }

    /// Checks the bundles on all cores, and names every one that fails and not just the first.
    fn for_each_bundle<T: Send>(check: impl Fn(&Path) -> T + Sync) -> Vec<T> {
        let (queue, outcomes) = (Mutex::new(bundles()), Mutex::new(Vec::new()));
        let next = || queue.lock().unwrap().pop();
        let work = || {
            while let Some(bundle) = next() {
                let guarded = std::panic::AssertUnwindSafe(|| check(&bundle));
                let outcome = std::panic::catch_unwind(guarded).map_err(|_| bundle);
                outcomes.lock().unwrap().push(outcome);
            }
        };
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
                scope.spawn(work);
            }
        });
        let outcomes = outcomes.into_inner().unwrap();
        let failed: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
        assert!(failed.is_empty(), "{} of {} failed: {failed:#?}", failed.len(), outcomes.len());
        outcomes.into_iter().flatten().collect()
    }

    /// The exit code of `validate`, and its report.
    fn validate(bundle: &Path) -> (i32, Value) {
        let ran = unpacker().args(["validate", "--split", "-o", "json"]).arg(bundle).run();
        // A crash ends with 1, or with a signal.
        assert!(matches!(ran.code, Some(0 | 3 | 4)), "{ran:?}");
        (ran.code.unwrap(), ran.json()["sources"][0].take())
    }

    fn findings(report: &Value) -> impl Iterator<Item = &Value> {
        report["findings"].as_array().unwrap().iter()
    }

    #[test]
    #[ignore = "needs BUNDLE_CORPUS"]
    fn each_bundle_is_accepted_or_refused_with_a_documented_cause() {
        let manual = include_str!("../../docs/validate.md");
        let codes = for_each_bundle(|bundle| {
            let (code, report) = validate(bundle);
            assert_eq!(report["exitCode"], code);
            let has_error = findings(&report).any(|finding| finding["severity"] == "error");
            assert_eq!(code != 0, has_error || report["error"]["message"].is_string(), "{report}");
            for name in findings(&report).map(|finding| finding["code"].as_str().unwrap()) {
                assert!(manual.contains(&format!("\n| `{name}` |")), "{name} is not documented");
            }
            // Only a bundle that can be stored has a fit, whether or not it would install.
            let is_stored = report["fit"].is_object();
            let unpacked = unpacker().args(["unpack", "--split"]).arg(bundle).run();
            assert_eq!(
                unpacked.exits(if is_stored { 0 } else { code }).stdout.is_empty(),
                !is_stored
            );
            code
        });
        let accepted = codes.iter().filter(|&&code| code == 0).count();
        println!("{accepted} of {} bundles are accepted", codes.len());
    }

    #[test]
    #[ignore = "needs BUNDLE_CORPUS"]
    fn every_object_is_stored_under_every_encoding() {
        let counts = for_each_bundle(|bundle| {
            let (_, report) = validate(bundle);
            if report["fit"].is_null() {
                return 0;
            }
            let [plain, gzip, compact] = ["plain", "gzip", "compact"].map(|encoding| {
                let parts = parts_of(bundle, &["--split", "--encoding", encoding])?;
                let values = parts.into_iter().flatten();
                Some(values.filter(|(key, _)| key != "bundle-unpacker.part.json").collect())
            });
            // One large CRD may not fit in the roomier forms, but validate has promised one of these.
            assert!(gzip.is_some() || compact.is_some(), "it fits under no encoding");
            let Some(gzip): Option<Values> = gzip else { return 0 };
            assert!(plain.is_none_or(|plain| plain == gzip), "plain and gzip differ");
            assert_says_the_same(&compact.expect("what fits as gzip fits as compact"), &gzip);
            assert_holds_the_manifests(&gzip, bundle, &report)
        });
        let (files, bundles) = (counts.iter().sum::<usize>(), counts.iter().filter(|&&it| it > 0));
        assert!(files > 0, "none of the {} bundles could be packed", counts.len());
        println!("{files} manifests of {} bundles are compared", bundles.count());
    }

    /// Gives the number of files that it has compared.
    fn assert_holds_the_manifests(stored: &Values, bundle: &Path, report: &Value) -> usize {
        let annotations = fs::read(bundle.join("metadata/annotations.yaml")).unwrap();
        let annotations = String::from_utf8_lossy(&annotations);
        let mut lines = content_lines(&annotations);
        let named = lines.find_map(|line| Some(scalar(line.split_once("manifests.v1:")?.1)));
        let folder = named.filter(|name| !name.is_empty()).unwrap_or("manifests");
        let texts: Vec<_> = stored.values().map(|value| String::from_utf8_lossy(value)).collect();
        let mut compared = 0;
        for entry in fs::read_dir(bundle.join(folder.trim_start_matches('/'))).unwrap() {
            let path = entry.unwrap().path();
            let about_it = findings(report)
                .filter(|finding| bundle.join(finding["file"].as_str().unwrap()) == path);
            let codes: Vec<_> = about_it.map(|finding| finding["code"].as_str().unwrap()).collect();
            let is_left_out = codes.iter().any(|code| NOT_COMPARABLE.contains(code));
            if is_left_out || path.ends_with("annotations.yaml") {
                continue;
            }
            compared += 1;
            let source = fs::read_to_string(&path).unwrap();
            if texts.iter().any(|text| *text == source) {
                continue;
            }
            assert!(!codes.is_empty(), "{} is lost or changed with no warning", path.display());
            // A repair moves each document to a key of its own, with its lines as they were.
            let kept: BTreeSet<Vec<_>> =
                texts.iter().map(|text| content_lines(text).collect()).collect();
            for document in
                source.split("\n---").map(|text| content_lines(text).collect::<Vec<_>>())
            {
                let is_kept = document.is_empty() || kept.contains(&document);
                assert!(is_kept, "{} has lost {:.200}", path.display(), document.join("\n"));
            }
        }
        compared
    }

    /// Each minified object must have the top-level fields of its file, and its kind and name.
    fn assert_says_the_same(compact: &Values, files: &Values) {
        assert!(compact.keys().eq(files.keys()), "compact and gzip have different keys");
        for (key, file) in files.iter().filter(|(key, file)| compact[*key] != **file) {
            let object: Value = serde_json::from_slice(&compact[key]).expect(key);
            if let Ok(original) = serde_json::from_slice::<Value>(file) {
                assert!(object == original, "{key} has changed");
                continue;
            }
            let text = String::from_utf8_lossy(file);
            let is_word = |word: &str| !word.is_empty() && word.chars().all(char::is_alphabetic);
            let fields = content_lines(&text).filter_map(|line| line.split_once(':'));
            for (field, value) in fields.filter(|(field, _)| is_word(field)) {
                assert!(object.get(field).is_some(), "{key} has lost {field}");
                assert!(
                    field != "kind" || object["kind"] == scalar(value),
                    "{key} has another kind"
                );
            }
            let name = &object["metadata"]["name"];
            let name = name.as_str().or(object["metadata"]["generateName"].as_str());
            assert!(name.is_some_and(|name| text.contains(name)), "{key} has another name");
        }
    }

    /// The lines that say something: no blank line, comment, directive or document marker.
    fn content_lines(text: &str) -> impl Iterator<Item = &str> {
        let lines = text.trim_start_matches('\u{feff}').lines();
        let lines = lines.map(|line| line.trim_start_matches("---").trim_end());
        lines.filter(|line| {
            !matches!(*line, "" | "...") && !line.trim_start().starts_with(['#', '%'])
        })
    }

    fn scalar(text: &str) -> &str {
        text.split(" #").next().unwrap().trim().trim_matches(['"', '\''])
    }
}
