//! Makes an object safe to apply on the server's side, version after version.
//!
//! An apply removes only the fields that an earlier one has set. A default that the API server has
//! filled in stays, even where it contradicts the next version. So such defaults are spelt out.

use serde_json::{Value, json};

use crate::k8s::Json;
use crate::toolbox::json::{merge, remove, set};

pub fn prepare(object: &mut Value) {
    match (object.text("apiVersion"), object.text("kind")) {
        ("apps/v1", "Deployment") => {
            spell_out_strategy(object);
            if let Some(pod_spec) = object.pointer_mut("/spec/template/spec") {
                spell_out_pod(pod_spec);
            }
        }
        // Kubernetes fills these rules in, and an apply that names them conflicts with that.
        ("rbac.authorization.k8s.io/v1", "ClusterRole")
            if object.get("aggregationRule").is_some() =>
        {
            remove(object, "rules");
        }
        _ => {}
    }
}

/// The strategy `Recreate` forbids the fields of a rolling update.
fn spell_out_strategy(deployment: &mut Value) {
    let written = deployment.at("spec/strategy").clone();
    if written.text("type") == "Recreate" {
        return;
    }
    let mut strategy = json!({"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}});
    if written.is_object() {
        merge(&mut strategy, written);
    }
    set(&mut strategy, "type", "RollingUpdate".into());
    set(deployment, "spec/strategy", strategy);
}

fn spell_out_pod(pod_spec: &mut Value) {
    // The API server keeps the old name in `serviceAccount`, and would fall back on that.
    if pod_spec.text("serviceAccountName").is_empty() {
        let account = match pod_spec.text("serviceAccount") {
            "" => "default".to_owned(),
            deprecated => deprecated.to_owned(),
        };
        set(pod_spec, "serviceAccountName", account.into());
    }
    let Some(Value::Array(volumes)) = pod_spec.get_mut("volumes") else { return };
    for volume in volumes {
        if volume.members("").all(|(key, _)| key == "name") {
            set(volume, "emptyDir", json!({}));
        }
    }
}
