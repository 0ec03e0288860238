//! Does with a plan what OLM would, as far as our commands can tell. `with_olm::` runs the real one.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde_json::{Value, json};

use super::api_server::ApiServer;
use super::{PROPERTIES, manifest_of};
use crate::support::Scratch;

impl ApiServer {
    /// Installs a bundle, has its plan carried out, and forgets the writes.
    pub fn have_installed(&self, bundle: &Scratch, namespace: &str) {
        self.install(bundle, &format!("--encoding=compact --create-namespace -n {namespace}"))
            .exits(0);
        self.carry_out_plans(namespace);
    }

    /// For a change in place, which waits for its plan. The steps are not carried out.
    pub fn complete_plans_at_once(&self) {
        self.mutate(|object| {
            if object["kind"] == "InstallPlan" && object["status"]["phase"] == "Installing" {
                object["status"]["phase"] = "Complete".into();
            }
        });
    }

    /// Their bundles must be stored as `compact`. Each new CSV succeeds, and no old one is touched.
    pub fn carry_out_plans(&self, namespace: &str) {
        let plans = self.keys(&format!("{namespace}/installplans/"));
        for key in plans.iter().filter(|key| self.get(key)["status"]["phase"] == "Installing") {
            let mut steps = self.get(key)["status"]["plan"].take();
            // OLM keeps what it has loaded by the first step of each bundle that names a ConfigMap.
            let mut references = BTreeMap::new();
            for step in steps.as_array_mut().unwrap() {
                let mut manifest = manifest_of(step);
                if manifest["catalogSourceName"].is_string() {
                    manifest =
                        references.entry(step["resolving"].to_string()).or_insert(manifest).clone();
                }
                if step["status"] == "Unknown" {
                    self.carry_out(step, &manifest, namespace);
                    step["status"] = "Created".into();
                }
            }
            self.patch(key, json!({"status": {"phase": "Complete", "plan": steps}}));
        }
        for key in self.keys(&format!("{namespace}/operatorgroups/")) {
            self.patch(&key, json!({"status": {"namespaces": [""]}}));
        }
        self.take_writes();
    }

    /// `manifest` is the object itself, or a reference to a ConfigMap.
    fn carry_out(&self, step: &Value, manifest: &Value, namespace: &str) {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let (kind, name) = (text(&step["resource"]["kind"]), text(&step["resource"]["name"]));
        let csv = text(&step["resolving"]);
        let csv_key = format!("{namespace}/clusterserviceversions/{csv}");
        let owner =
            |uid: &Value| json!([{"kind": "ClusterServiceVersion", "name": csv, "uid": uid}]);
        let owners = owner(&self.get(&csv_key)["metadata"]["uid"]);
        let labels = json!({"olm.owner": csv, "olm.owner.kind": "ClusterServiceVersion", "olm.owner.namespace": namespace});

        let is_cluster_scoped = kind.starts_with("ClusterRole") || kind.starts_with("Custom");
        let home = if is_cluster_scoped { "" } else { namespace };
        let key = format!("{home}/{}s/{name}", kind.to_lowercase());
        if key == csv_key && !self.get(&key).is_null() {
            return;
        }
        let (shipped, properties, replaces) = if manifest["catalogSourceName"].is_string() {
            let stored = self.get(&format!("{namespace}/configmaps/{}", text(&manifest["name"])));
            let shipped = manifests(&stored)
                .find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
            (shipped, &manifest["properties"], &manifest["replaces"])
        } else {
            let properties = &manifest["metadata"]["annotations"][PROPERTIES];
            (Some(manifest.clone()), properties, &manifest["spec"]["replaces"])
        };
        let metadata = match kind.as_str() {
            "ClusterServiceVersion" => {
                json!({"annotations": {PROPERTIES: properties, "olm.targetNamespaces": ""}})
            }
            "CustomResourceDefinition" => {
                json!({"annotations": {"operatorframework.io/installed-alongside-1": format!("{namespace}/{csv}")}})
            }
            "ConfigMap" | "Service" => json!({"ownerReferences": owners}),
            _ if shipped.is_some() => json!({}),
            _ if is_cluster_scoped => json!({"labels": labels}),
            _ => json!({"ownerReferences": owners}),
        };
        self.put(&key, shipped.unwrap_or(json!({})));
        self.patch(&key, json!({"metadata": metadata}));
        self.patch(&key, json!({"metadata": {"labels": {"olm.managed": "true"}}}));
        if key == csv_key {
            self.patch(
                &key,
                json!({"spec": {"replaces": replaces}, "status": {"phase": "Succeeded"}}),
            );
            let made = self.get(&key);
            for it in made["spec"]["install"]["spec"]["deployments"].as_array().unwrap() {
                let metadata =
                    json!({"labels": labels, "ownerReferences": owner(&made["metadata"]["uid"])});
                let status = json!({"conditions": [{"type": "Available", "status": "True"}]});
                let key = format!("{namespace}/deployments/{}", text(&it["name"]));
                self.put(&key, json!({"metadata": metadata, "status": status}));
                self.patch(&key, json!({"metadata": {"labels": {"olm.managed": "true"}}}));
            }
        }
    }
}

fn manifests(configmap: &Value) -> impl Iterator<Item = Value> {
    configmap["binaryData"].as_object().unwrap().values().filter_map(|value| {
        let text = BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap();
        serde_json::from_reader(GzDecoder::new(&*BASE64_STANDARD.decode(text).unwrap())).ok()
    })
}
