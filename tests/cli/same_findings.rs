//! The library and `validate` give the same findings.

use std::path::Path;

use bundle_unpacker::{Fetcher, Finding, PullOptions};
use serde_json::{Value, json};

use crate::support::{Run, corpus, fixture, mistakes, unpacker};

fn describe(finding: &Finding) -> Value {
    let severity = format!("{:?}", finding.severity).to_lowercase();
    json!([severity, finding.code(), finding.file(), finding.line(), finding.message])
}

/// Gives the number of findings.
async fn assert_same_findings(bundle: &Path) -> usize {
    let source = bundle.to_str().unwrap().parse().unwrap();
    let files = Fetcher::new(PullOptions::default()).fetch(&source).await.unwrap();
    let checked = files.check().unwrap();
    let of_library: Vec<Value> = checked.findings.iter().map(describe).collect();

    let report = unpacker().args(["validate", "-o", "json"]).arg(bundle).run().json();
    let report = &report["sources"][0];
    let mut of_command = Vec::new();
    for finding in report["findings"].as_array().unwrap() {
        let fields = ["severity", "code", "file", "line", "message"];
        of_command.push(json!(fields.map(|field| &finding[field])));
    }

    assert_eq!(of_library, of_command, "{}", bundle.display());
    assert_eq!(report["passed"], checked.into_bundle().is_ok(), "{}", bundle.display());
    of_library.len()
}

#[tokio::test]
async fn for_our_own_fixtures() {
    assert_eq!(assert_same_findings(&fixture("demo")).await, 0);
    for mistake in mistakes::all() {
        let findings = assert_same_findings(mistake.bundle.path()).await;
        assert_eq!(findings == 0, mistake.code == "none", "{}", mistake.line);
    }
}

#[tokio::test]
#[ignore = "needs BUNDLE_CORPUS"]
async fn for_the_shared_mistakes() {
    for entry in std::fs::read_dir(corpus("mistakes")).unwrap() {
        let entry = entry.unwrap();
        let is_sound = entry.file_name().to_string_lossy().starts_with("sound-");
        assert_eq!(assert_same_findings(&entry.path()).await == 0, is_sound, "{entry:?}");
    }
}
