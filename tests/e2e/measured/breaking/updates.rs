//! Creates a generated object, and tries to update it to a slightly different one.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Outcome, Tally};
use crate::harness::{ApiServer, Namespace, eventually, seeds, unique};
use crate::operators::{Operator, set};

/// For each kind, its URL, a plain object, and the values that each field may get. Null leaves the
/// field out.
fn kinds() -> Value {
    let selector = |app| json!({"matchLabels": {"app": app}});
    let role =
        |kind, name| json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name});
    let pod = Operator::new("demo").csv["spec"]["install"]["spec"]["deployments"][0]["spec"].take();
    let crd = Operator::new("demo").crd;
    let version = |name, served, storage| json!({"name": name, "served": served, "storage": storage, "schema": crd["spec"]["versions"][0]["schema"]});
    json!([
        ["/api/v1/NAMESPACE/configmaps", {"apiVersion": "v1", "kind": "ConfigMap"}, {
            "/immutable": [null, true, false],
            "/data": [null, {"a": "1"}, {"a": "2"}],
            "/binaryData": [null, {"b": "AA=="}],
        }],
        ["/api/v1/NAMESPACE/secrets", {"apiVersion": "v1", "kind": "Secret"}, {
            "/immutable": [null, true, false],
            "/type": [null, "Opaque", "example.com/token"],
            "/data": [null, {"a": "MQ=="}, {"a": "Mg=="}],
            "/stringData": [null, {"a": "1"}],
        }],
        ["/api/v1/NAMESPACE/services", {"apiVersion": "v1", "kind": "Service", "spec": {}}, {
            "/spec/type": [null, "ClusterIP", "NodePort", "LoadBalancer", "LoadBalancer"],
            "/spec/clusterIP": [null, null, "None"],
            "/spec/clusterIPs": [null, null, null, ["None"]],
            "/spec/ports": [[{"port": 80}], [{"port": 81, "protocol": "UDP"}]],
            "/spec/selector": [null, {"app": "a"}],
            "/spec/loadBalancerClass": [null, null, "example.com/a", "example.com/b"],
            "/spec/sessionAffinity": [null, "ClientIP"],
        }],
        ["/apis/rbac.authorization.k8s.io/v1/NAMESPACE/rolebindings", {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding"}, {
            "/roleRef": [role("Role", "a"), role("Role", "b"), role("ClusterRole", "a"), {"kind": "Role", "name": "a"}],
            "/subjects": [null, [{"kind": "ServiceAccount", "name": "a"}]],
        }],
        ["/apis/scheduling.k8s.io/v1/priorityclasses", {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}, {
            "/value": [null, 0, 1],
            "/preemptionPolicy": [null, "Never", "PreemptLowerPriority"],
            "/description": [null, "a"],
        }],
        ["/apis/policy/v1/NAMESPACE/poddisruptionbudgets", {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "spec": {}}, {
            "/spec/selector": [null, selector("a"), selector("b")],
            "/spec/minAvailable": [null, 1, "50%"],
            "/spec/maxUnavailable": [null, 1],
        }],
        ["/apis/apps/v1/NAMESPACE/deployments", {"apiVersion": "apps/v1", "kind": "Deployment", "spec": pod}, {
            "/spec/replicas": [0],
            "/spec/template/metadata/labels": [{"app": "demo", "tier": "a"}],
            "/spec/selector": [selector("demo"), {"matchLabels": {"tier": "a"}}, {"matchLabels": {"app": "demo"}, "matchExpressions": []}],
            "/spec/strategy": [null, {"type": "Recreate"}, {"type": "RollingUpdate"}, {"rollingUpdate": {"maxSurge": 2}}],
            "/spec/minReadySeconds": [null, 5],
        }],
        ["/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd, {
            "/spec/scope": ["Namespaced", "Cluster"],
            "/spec/names/kind": ["Greeting", "Hello"],
            "/spec/names/shortNames": [null, ["hi"]],
            "/spec/versions": [
                [version("v1", true, true)],
                [version("v2", true, true)],
                [version("v1", true, true), version("v2", true, false)],
                [version("v1", true, false), version("v2", false, true)],
            ],
        }],
    ])
}

#[test]
#[ignore = "needs a cluster"]
fn an_update_that_is_refused_means_a_breaking_line() {
    let (api, namespace, mut tally) =
        (ApiServer::connect(), Namespace::new("updates"), Tally::default());
    let kinds = kinds();
    for seed in seeds(60) {
        let random = &mut Rng::with_seed(seed);
        let kind = random.choice(kinds.as_array().unwrap()).unwrap();
        let (mut object, fields) = (kind[1].clone(), kind[2].as_object().unwrap());
        let package = unique("demo");
        object["metadata"] = json!({"name": package});
        if object["kind"] == "CustomResourceDefinition" {
            object = Operator::new(&package).crd;
        }
        let collection = kind[0]
            .as_str()
            .unwrap()
            .replace("NAMESPACE", &format!("namespaces/{}", namespace.name));
        let url = format!("{collection}/{}", object["metadata"]["name"].as_str().unwrap());

        let mut candidates =
            std::iter::repeat_with(|| with_values(random, &object, fields)).take(100);
        let apply = format!("{url}?fieldManager=test");
        let old = candidates.find(|old| api.send("PATCH", &apply, old).is_ok()).unwrap();
        let new = loop {
            let count = random.usize(1..=2);
            let changed = random.choose_multiple(fields, count);
            let new = with_values(random, &old, changed);
            if new != old {
                break new;
            }
        };

        let harm = refusal(&api, &url, &new);
        api.send("DELETE", &url, &Value::Null).unwrap();
        let description = format!("seed {seed}\n{old}\n{new}");
        let outcome = Outcome { description, harm, is_harmless: false };
        tally.add(&shipping(&package, &old), &shipping(&package, &new), outcome);
    }
    tally.finish("updates");
}

fn with_values<'a>(
    random: &mut Rng,
    object: &Value,
    fields: impl IntoIterator<Item = (&'a String, &'a Value)>,
) -> Value {
    let mut object = object.clone();
    for (pointer, values) in fields {
        let value = random.choice(values.as_array().unwrap()).unwrap();
        set(&mut object, pointer, value.clone());
        if value.is_null() {
            let (parent, key) = pointer.rsplit_once('/').unwrap();
            object.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(key);
        }
    }
    object
}

/// OLM replaces an object, and what `render` writes is applied.
fn refusal(api: &ApiServer, url: &str, new: &Value) -> Option<String> {
    let replaced = eventually("an update without a conflict", || {
        let live = api.send("GET", url, &Value::Null).unwrap();
        // A CRD's names are fixed only once it is established.
        if live["kind"] == "CustomResourceDefinition" {
            let conditions = live["status"]["conditions"].as_array()?;
            conditions.iter().find(|it| it["type"] == "Established" && it["status"] == "True")?;
        }
        let mut new = new.clone();
        new["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        match api.send("PUT", &format!("{url}?dryRun=All"), &new) {
            Err(status) if status.code == 409 => None,
            result => Some(result),
        }
    });
    let applied = api.send("PATCH", &format!("{url}?fieldManager=test&force=true&dryRun=All"), new);
    replaced.and(applied).err().map(|status| status.message)
}

fn shipping(package: &str, object: &Value) -> Operator {
    let mut operator = Operator::new(package);
    match object["kind"].as_str().unwrap() {
        "Deployment" => {
            return operator.with("/spec/install/spec/deployments/0/spec", object["spec"].clone());
        }
        "CustomResourceDefinition" => operator.crd = object.clone(),
        _ => operator.others.push(object.clone()),
    }
    operator
}
