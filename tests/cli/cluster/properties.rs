//! What OLM's resolver, and a later `uninstall`, learn from an installed CSV.

use serde_json::{Value, json};

use super::api_server::ApiServer;
use super::{CRD, dependent};
use crate::support::{Run, Scratch};

fn types(properties: &[Value]) -> Vec<&str> {
    properties.iter().map(|property| property["type"].as_str().unwrap()).skip(3).collect()
}

#[test]
fn declared_properties_and_dependencies_reach_the_csv() {
    let (cluster, bundle) = (ApiServer::start(), dependent(">=0.1.0"));
    bundle.write(
        "metadata/properties.yaml",
        "properties: [{type: olm.maxOpenShiftVersion, value: '4.18'}]",
    );
    let annotation = r#"  annotations: {olm.properties: '[{"type": "tier", "value": "gold"}]'}"#;
    bundle.replace(Scratch::DEMO_CSV, "\nspec:\n", &format!("\n{annotation}\nspec:\n"));
    cluster.install(&bundle, "").exits(0);
    let expected = json!([
        {"type": "tier", "value": "gold"},
        {"type": "olm.package.required", "value": {"packageName": "demo", "versionRange": ">=0.1.0"}},
        {"type": "olm.maxOpenShiftVersion", "value": "4.18"},
    ]);
    assert_eq!(json!(cluster.planned_properties("other")[3..]), expected);
}

#[test]
fn a_requirement_that_would_stop_a_subscription_is_hidden_from_the_resolver() {
    let hidden = "bundle-unpacker.hidden.olm.package.required";
    for (range, r#type) in [(">=0.1.0", "olm.package.required"), (">0.1.0", hidden), ("^1", hidden)]
    {
        let cluster = ApiServer::start();
        cluster.have_installed(&Scratch::demo(), "ns");
        cluster.put("ns/subscriptions/a", json!({"spec": {"name": "a"}}));
        cluster.have_installed(&dependent(range), "ns");
        assert_eq!(types(&cluster.planned_properties("other")), [r#type]);

        let ran = cluster.unpacker("uninstall demo --delete-crds").run().exits(0);
        ran.says("other.v0.1.0 in ns (package other) requires demo").says("example.com stays");
        assert!(cluster.get(CRD).is_object());
    }
}

#[test]
fn an_api_that_no_operator_here_provides_is_always_hidden() {
    let (cluster, bundle) = (ApiServer::start(), Scratch::demo());
    bundle.write(
        "metadata/dependencies.yaml",
        "dependencies: [{type: olm.gvk, value: {group: '', version: v1, kind: Namespace}}]",
    );
    cluster.install(&bundle, "").exits(0);
    assert_eq!(
        types(&cluster.planned_properties("demo")),
        ["bundle-unpacker.hidden.olm.gvk.required"]
    );
}
