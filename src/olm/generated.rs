//! The objects that OLM makes from a CSV, without its own labels and owners.

use serde_json::{Value, json};

use super::csv::Csv;
use crate::error::Result;
use crate::k8s::{Json, Kind, Manifest, drop_nulls, merge};

/// What OLM mounts in each container of a Deployment that serves a webhook or an API.
pub const CERTIFICATES: [(&str, &str); 2] = [
    ("apiservice-cert", "/apiserver.local.config/certificates"),
    ("webhook-cert", "/tmp/k8s-webhook-server/serving-certs"),
];
/// What each of those calls the certificate and its key.
const FILE_STEMS: [&str; 2] = ["apiserver", "tls"];
/// The fields of a webhook's description that its configuration has too.
const WEBHOOK_FIELDS: [&str; 8] = [
    "admissionReviewVersions",
    "failurePolicy",
    "matchPolicy",
    "objectSelector",
    "reinvocationPolicy",
    "rules",
    "sideEffects",
    "timeoutSeconds",
];

/// The ServiceAccounts and RBAC objects, each of which has a step in the plan.
pub fn permissions(csv: &Csv, namespace: &str) -> Result<Vec<Manifest>> {
    let mut all = accounts(csv, namespace);
    let (local, global) = (&csv.strategy().permissions, &csv.strategy().cluster_permissions);
    let local = local.iter().map(|it| (it, it.role_name(csv.name()), Some(namespace)));
    let global = global.iter().map(|it| (it, it.cluster_role_name(csv.name(), namespace), None));
    for (permission, name, scope) in local.chain(global) {
        let account = (namespace, &*permission.service_account_name);
        all.extend(grant(&name?, scope, json!(permission.rules), account));
    }
    Ok(all)
}

pub fn accounts(csv: &Csv, namespace: &str) -> Vec<Manifest> {
    let account = |name| Manifest::bare(Kind::SERVICE_ACCOUNT, namespace, name, json!({}));
    csv.accounts().into_iter().map(account).collect()
}

/// A ServiceAccount's namespace and name.
pub type Account<'a> = (&'a str, &'a str);

/// A Role in the namespace `scope`, or else a ClusterRole, and its binding.
pub fn grant(name: &str, scope: Option<&str>, rules: Value, to: Account<'_>) -> [Manifest; 2] {
    let kind = if scope.is_some() { Kind::ROLE } else { Kind::CLUSTER_ROLE };
    let role = Manifest::bare(kind, scope.unwrap_or_default(), name, json!({"rules": rules}));
    [role, binding(name, scope, name, to)]
}

/// To a Role in the namespace `scope`, or else to a ClusterRole.
pub fn binding(name: &str, scope: Option<&str>, role: &str, to: Account<'_>) -> Manifest {
    let (kind, role_kind) = match scope {
        Some(_) => (Kind::ROLE_BINDING, Kind::ROLE),
        None => (Kind::CLUSTER_ROLE_BINDING, Kind::CLUSTER_ROLE),
    };
    let body = json!({
        "roleRef": {"apiGroup": role_kind.group, "kind": role_kind.name, "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": to.1, "namespace": to.0}],
    });
    Manifest::bare(kind, scope.unwrap_or_default(), name, body)
}

/// `json` is the whole of `csv`. `secret` names the certificate of a Deployment that needs one.
pub fn deployments(
    csv: &Csv,
    json: &Value,
    namespace: &str,
    secret: fn(&str) -> String,
) -> Vec<Manifest> {
    let servers = csv.servers();
    let deployment = |described: &Value| {
        let (name, mut spec) = (described.text("name"), described.at("spec").clone());
        if let Some(pod) = spec.pointer_mut("/template/spec").filter(|_| servers.contains(name)) {
            mount_certificate(pod, &secret(name));
        }
        let body = json!({"metadata": {"labels": described.get("label")}, "spec": spec});
        Manifest::bare(Kind::DEPLOYMENT, namespace, name, body)
    };
    json.items("spec/install/spec/deployments").iter().map(deployment).collect()
}

/// The Services and configurations of the webhooks. `json` is the whole of `csv`.
pub fn webhooks(csv: &Csv, json: &Value, namespace: &str) -> Vec<Manifest> {
    let names = csv.servers();
    let servers = csv.strategy().deployments.iter().filter(|it| names.contains(&*it.name));
    let services = servers.map(|it| {
        let spec = json!({"spec": {"ports": ports(json, &it.name)}});
        Manifest::bare(Kind::SERVICE, namespace, &service_name(&it.name), spec)
    });
    let configurations = json.items("spec/webhookdefinitions").iter().filter_map(|described| {
        let service = service_name(described.text("deploymentName"));
        let (kind, webhook) = admission_webhook(described, &service, namespace)?;
        let name = described.text("generateName");
        Some(Manifest::bare(kind, namespace, name, json!({"webhooks": [webhook]})))
    });
    services.chain(configurations).collect()
}

/// The kind of its configuration, and its entry there. A conversion webhook has neither.
pub fn admission_webhook(
    described: &Value,
    service: &str,
    namespace: &str,
) -> Option<(Kind, Value)> {
    let kind = match described.text("type") {
        "MutatingAdmissionWebhook" => Kind::MUTATING_WEBHOOKS,
        "ValidatingAdmissionWebhook" => Kind::VALIDATING_WEBHOOKS,
        _ => return None,
    };
    let fields = WEBHOOK_FIELDS.iter().map(|field| (*field, described.get(field).cloned()));
    let has = |field| field != "reinvocationPolicy" || kind == Kind::MUTATING_WEBHOOKS;
    let mut webhook = Value::from_iter(fields.filter(|(field, _)| has(*field)));
    let client = json!({"service": endpoint(described, service, namespace)});
    merge(&mut webhook, json!({"name": described.text("generateName"), "clientConfig": client}));
    drop_nulls(&mut webhook);
    Some((kind, webhook))
}

/// Where the API server reaches a webhook or an API.
pub fn endpoint(described: &Value, service: &str, namespace: &str) -> Value {
    let (path, port) = (described.get("webhookPath"), port(described));
    json!({"name": service, "namespace": namespace, "path": path, "port": port})
}

fn port(described: &Value) -> i64 {
    described.at("containerPort").as_i64().filter(|port| *port > 0).unwrap_or(443)
}

/// Of the Service in front of a Deployment that serves a webhook or an API.
pub fn service_name(deployment: &str) -> String {
    format!("{deployment}-service")
}

/// Of the Secret with that Service's certificate.
pub fn secret_name(deployment: &str) -> String {
    service_name(deployment) + "-cert"
}

/// Those of that Service. OLM merges two only if they are the same in every way.
pub fn ports(csv: &Value, deployment: &str) -> Vec<Value> {
    let described = ["spec/apiservicedefinitions/owned", "spec/webhookdefinitions"];
    let described = described.into_iter().flat_map(|path| csv.items(path));
    let mut all = Vec::new();
    for it in described.filter(|it| it.text("deploymentName") == deployment) {
        let number = port(it);
        let target = it.get("targetPort").filter(|it| !it.is_null()).cloned();
        let target = target.unwrap_or(number.into());
        let port = json!({"name": number.to_string(), "port": number, "targetPort": target});
        all.extend((!all.contains(&port)).then_some(port));
    }
    all
}

/// Each copy takes the place of a volume of its name, and of a mount at its path, unless an earlier
/// mount has that volume already.
fn mount_certificate(pod: &mut Value, secret: &str) {
    for ((name, path), stem) in CERTIFICATES.into_iter().zip(FILE_STEMS) {
        let file = |it| json!({"key": format!("tls.{it}"), "path": format!("{stem}.{it}")});
        let source = json!({"secretName": secret, "items": [file("crt"), file("key")]});
        put(pod, "volumes", "name", json!({"name": name, "secret": source}));
        let containers =
            pod.get_mut("containers").and_then(Value::as_array_mut).into_iter().flatten();
        let is_it = |it: &&Value| it.text("name") == name || it.text("mountPath") == path;
        let lacks_it = |it: &&mut Value| {
            it.items("volumeMounts").iter().find(is_it).is_none_or(|it| it.text("name") != name)
        };
        for it in containers.filter(lacks_it) {
            put(it, "volumeMounts", "mountPath", json!({"name": name, "mountPath": path}));
        }
    }
}

/// Adds `item` to the list `field`, in the place of those with the same `key`.
fn put(parent: &mut Value, field: &str, key: &str, item: Value) {
    let others = parent.items(field).iter().filter(|it| it.get(key) != item.get(key));
    let all = Value::from_iter(others.chain([&item]).cloned());
    merge(parent, json!({field: all}));
}
