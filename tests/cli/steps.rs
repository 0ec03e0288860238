//! The steps that `inspect` gives for a bundle are the ones that OLM makes.

use std::io::Read;
use std::path::Path;

use serde_json::Value;

use crate::support::{Run, Scratch, corpus, fixture, unpacker};

fn steps(bundle: &Path) -> Vec<Value> {
    let inspected = unpacker().args(["inspect", "-n", "ns", "-o", "json"]).arg(bundle).run();
    inspected.exits(0).json()["steps"].as_array().unwrap().clone()
}

fn kinds_and_names(bundle: &Path) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    steps(bundle).iter().map(|step| text(&step["kind"]) + " " + &text(&step["name"])).collect()
}

#[test]
fn crds_come_first_and_permissions_last() {
    assert_eq!(
        kinds_and_names(&fixture("demo")),
        [
            "CustomResourceDefinition greetings.demo.example.com",
            "ClusterServiceVersion demo.v0.1.0",
            "ConfigMap demo-settings",
            "ServiceAccount demo",
            "Role demo.v0.1.0-demo-1DTJtiEqfQpKxXYgyiE5aGQjK93H0J0CK54o5c",
            "RoleBinding demo.v0.1.0-demo-1DTJtiEqfQpKxXYgyiE5aGQjK93H0J0CK54o5c",
            "ClusterRole demo.v0.1.0-4toPWjV3a1E6NirHlPg9YTKFbHCGLVur0YP73j",
            "ClusterRoleBinding demo.v0.1.0-4toPWjV3a1E6NirHlPg9YTKFbHCGLVur0YP73j",
        ]
    );
}

#[test]
fn a_secret_is_a_bundle_secret_and_the_default_account_is_no_step() {
    let bundle = Scratch::demo();
    bundle.write("manifests/token.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: token}}");
    bundle.replace(Scratch::DEMO_CSV, "serviceAccountName: demo", "serviceAccountName: default");
    let steps = kinds_and_names(bundle.path());
    assert!(steps.contains(&"BundleSecret token".to_owned()), "{steps:?}");
    assert!(!steps.iter().any(|step| step.starts_with("ServiceAccount")), "{steps:?}");
}

/// The names are those that OLM's own code gave for these permissions.
#[test]
fn role_names_follow_the_quirks_of_go() {
    const CASES: &[(&str, &str)] = &[
        ("{serviceAccountName: a}", "demo.v0.1.0-a-cR8b0LeS4ViUnF2wmNaZ0XEFEOedVj8Q4KzEZE"),
        (
            "{serviceAccountName: a, rules: []}",
            "demo.v0.1.0-a-9Erq6Vt7ZxnUulzeEobIs0MnJ6SOSTWXHd5Fyv",
        ),
        (
            "{serviceAccountName: a, rules: [null, {}]}",
            "demo.v0.1.0-a-5vFmjcgx9K6fBOth0thFtPKlk2GttZNijv6JCc",
        ),
        (
            "{serviceAccountName: a, rules: [{verbs: [], resources: []}]}",
            "demo.v0.1.0-a-8L8IaP1fln1iRlAxWsYyKSTzSnSYgyAZ6YXQ38",
        ),
        (
            "{serviceAccountName: a, rules: [{verbs: [get, null], unknown: 1}]}",
            "demo.v0.1.0-a-789Dz3CAySBCIe43foX48tpfrjvwtvLgMQkT4z",
        ),
        (
            "{serviceaccountname: a, rules: [{nonResourceUrls: [/x], Verbs: [a], verbs: [b]}]}",
            "demo.v0.1.0-a-98YkdzQqvGpqoUicuo8O0zDvWJeT6aKGc6nBFb",
        ),
        (
            r#"{serviceAccountName: a, rules: [{resourceNames: ["<&>\u2028\b\x7f\x01é"]}]}"#,
            "demo.v0.1.0-a-4SKYXf5eLTtxNLeoS12fGSQQ3MqoCJ3E6b4tPz",
        ),
        (
            "{serviceAccountName: thirteen-long}",
            "demo.v0.1.0-thirteen-long-8ahnPxQGNKg1pMU7yvICXqwYz2AHfaoNEoplPE",
        ),
        (
            "{serviceAccountName: fourteen-longs}",
            "demo.v0.1.0-fourteen-lon-bAkfWEhhkmKIpGAml4KVXUPK1XvYz46XuOD4JJ",
        ),
        (
            "{serviceAccountName: a-name-that-is-far-too-long-to-be-kept}",
            "demo.v0.1.0-a-name-that--57KgrxYqZYg8nxhQ9UiwxQ2B2SmnFD6phPEecc",
        ),
    ];
    for (permission, name) in CASES {
        let bundle = Scratch::demo();
        let first = format!("      permissions:\n        - {permission}\n");
        bundle.replace(Scratch::DEMO_CSV, "      permissions:\n", &first);
        let steps = kinds_and_names(bundle.path());
        assert!(steps.contains(&format!("Role {name}")), "{permission}: {steps:?}");
    }
}

#[test]
#[ignore = "needs BUNDLE_CORPUS"]
fn every_public_bundle_gets_the_steps_of_olm() {
    /// OLM plans this one without a manifest that does not parse, and we refuse it.
    const INVALID: &str = "habana-ai-operator-1.20.0-543-5-pr";

    let mut compared = 0;
    for file in std::fs::read_dir(corpus("expected")).unwrap().map(Result::unwrap) {
        let file_name = file.file_name().into_string().unwrap();
        let Some(name) = file_name.strip_suffix(".json.gz").filter(|name| *name != INVALID) else {
            continue;
        };
        let mut json = String::new();
        let compressed = std::fs::File::open(file.path()).unwrap();
        flate2::read::GzDecoder::new(compressed).read_to_string(&mut json).unwrap();
        let expected: Value = serde_json::from_str(&json).unwrap();

        let mut ours = steps(&corpus(&format!("bundles/{name}")));
        for step in expected["steps"].as_array().unwrap() {
            let found = ours.iter().position(|ours| ours == step);
            ours.remove(found.unwrap_or_else(|| panic!("{name} lacks {step}")));
        }
        // OLM drops all but the first object of a file.
        assert!(ours.is_empty() || name.starts_with("kyverno"), "{name} also has {ours:?}");
        compared += 1;
    }
    assert_eq!(compared, 29);
}
