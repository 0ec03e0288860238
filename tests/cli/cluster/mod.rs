//! What each command decides to write and to delete, and in which order, on a scripted API server.

mod api_server;
mod install;
mod launch;
mod library;
mod replace;
mod store;
mod uninstall;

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
    let manifest = &plan["status"]["plan"][0]["resource"]["manifest"];
    serde_json::from_str(manifest.as_str().unwrap()).unwrap()
}

impl ApiServer {
    fn install(&self, bundle: &Scratch, flags: &str) -> Ran {
        self.unpacker(&format!("install --no-wait {flags}")).arg(bundle.path()).run()
    }

    /// Installs a bundle, does with its plan what OLM would, and forgets the writes.
    fn have_installed(&self, bundle: &Scratch, namespace: &str) {
        self.install(bundle, &format!("--create-namespace -n {namespace}")).exits(0);
        let plans = self.keys(&format!("{namespace}/installplans/"));
        for key in plans.iter().filter(|key| self.get(key)["status"]["phase"] == "Installing") {
            let mut plan = self.get(key);
            for step in plan["status"]["plan"].as_array().unwrap() {
                self.carry_out(&step["resource"], &first_step(&plan)["properties"], namespace);
            }
            plan["status"]["phase"] = "Complete".into();
            self.put(key, plan);
        }
        self.take_writes();
    }

    fn carry_out(&self, resource: &Value, properties: &Value, namespace: &str) {
        let text = |field: &str| resource[field].as_str().unwrap();
        let (kind, name) = (text("kind").to_lowercase(), text("name"));
        let mut object = json!({});
        if kind == "clusterserviceversion" {
            let (package, version) = name.split_once(".v").unwrap();
            object = foreign_csv(package, version);
            object["metadata"]["annotations"][PROPERTIES] = properties.clone();
        }
        // What OLM generates from a CSV is named after it.
        if let Some((csv, _)) = name.split_once('-').filter(|(csv, _)| csv.contains(".v")) {
            object["metadata"]["labels"] = json!({
                "olm.owner": csv,
                "olm.owner.kind": "ClusterServiceVersion",
                "olm.owner.namespace": namespace,
            });
        }
        let is_cluster_scoped = kind.starts_with("clusterrole") || kind.starts_with("custom");
        let namespace = if is_cluster_scoped { "" } else { namespace };
        self.put(&format!("{namespace}/{kind}s/{name}"), object);
    }
}
