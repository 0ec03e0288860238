//! What each command decides to write and to delete, and in which order, on a scripted API server.

mod api_server;
mod crds;
mod dependencies;
mod dry_run;
mod hand_written;
mod in_place;
mod install;
mod install_labels;
mod json_report;
mod launch;
mod library;
mod named_plan;
mod olm;
mod overwrite;
mod ownership;
mod preview;
mod properties;
mod replace;
mod secrets;
mod signatures;
mod store;
mod strict;
mod uninstall;
mod upgrade;
mod verify;

use serde_json::{Value, json};

use self::api_server::ApiServer;
use crate::support::{Ran, Run, Scratch};

const PROPERTIES: &str = "operatorframework.io/properties";

/// The demo bundle at another version.
fn demo(version: &str) -> Scratch {
    let bundle = Scratch::demo();
    bundle.replace(Scratch::DEMO_CSV, "0.1.0", version);
    bundle
}

const CRD: &str = "/customresourcedefinitions/greetings.demo.example.com";
const CRD_FILE: &str = "manifests/greetings.crd.yaml";
const CSV: &str = "ns/clusterserviceversions/demo.v0.1.0";

/// Another operator, with `name` wherever the demo has its own.
fn renamed(name: &str) -> Scratch {
    let bundle = Scratch::demo();
    for file in [
        Scratch::DEMO_CSV,
        CRD_FILE,
        "manifests/settings.configmap.yaml",
        "metadata/annotations.yaml",
    ] {
        bundle.replace(file, "demo", name);
    }
    bundle
}

/// The package `other`, which depends on the demo.
pub fn dependent(range: &str) -> Scratch {
    let bundle = renamed("other");
    let package =
        json!({"type": "olm.package", "value": {"packageName": "demo", "version": range}});
    bundle.write("metadata/dependencies.yaml", json!({"dependencies": [package]}).to_string());
    bundle
}

/// Adds the ClusterRole `reader`, which allows `verb`.
fn with_reader(bundle: Scratch, verb: &str) -> Scratch {
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": [verb]}]);
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "reader"}, "rules": rules});
    bundle.write("manifests/reader.json", role.to_string());
    bundle
}

/// A CSV that watches all namespaces and has succeeded, and that `install` did not make.
fn foreign_csv(package: &str, version: &str) -> Value {
    let value = json!({"packageName": package, "version": version});
    let properties = json!({"properties": [{"type": "olm.package", "value": value}]});
    json!({
        "metadata": {"annotations": {PROPERTIES: properties.to_string(), "olm.targetNamespaces": ""}},
        "spec": {"version": version},
        "status": {"phase": "Succeeded"},
    })
}

/// The reference to a ConfigMap that OLM loads the bundle by.
fn first_step(plan: &Value) -> Value {
    manifest_of(&plan["status"]["plan"][0])
}

fn manifest_of(step: &Value) -> Value {
    serde_json::from_str(step["resource"]["manifest"].as_str().unwrap()).unwrap()
}

/// The reason of the failure that ended a run with `--log-format=json`.
#[track_caller]
fn reason_of(ran: &Ran) -> String {
    let last: Value = serde_json::from_str(ran.stderr.lines().last().unwrap()).unwrap();
    last["reason"].as_str().unwrap().to_owned()
}

impl ApiServer {
    /// The properties that the package's plan in `ns` gives its CSV.
    fn planned_properties(&self, package: &str) -> Vec<Value> {
        let plan = self.get(&self.keys(&format!("ns/installplans/{package}"))[0]);
        let all: Value =
            serde_json::from_str(first_step(&plan)["properties"].as_str().unwrap()).unwrap();
        all["properties"].as_array().unwrap().clone()
    }

    fn install(&self, bundle: &Scratch, flags: &str) -> Ran {
        self.unpacker(&format!("install --no-wait {flags}")).arg(bundle.path()).run()
    }
}
