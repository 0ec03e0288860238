//! The objects that OLM makes from a CSV, as far as the API server's verdict on them depends on it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::csv::Csv;
use crate::error::Result;
use crate::k8s::{Kind, Manifest, merge, view};

/// What OLM mounts in each container of a Deployment that serves a webhook or an API.
pub const CERTIFICATES: [(&str, &str); 2] = [
    ("apiservice-cert", "/apiserver.local.config/certificates"),
    ("webhook-cert", "/tmp/k8s-webhook-server/serving-certs"),
];
/// The fields of a webhook's description that its configuration has too.
const WEBHOOK_FIELDS: [&str; 7] = [
    "admissionReviewVersions",
    "failurePolicy",
    "matchPolicy",
    "objectSelector",
    "rules",
    "sideEffects",
    "timeoutSeconds",
];

/// The ServiceAccounts and RBAC objects, each of which has a step in the plan.
pub fn permissions(csv: &Csv, namespace: &str) -> Result<Vec<Manifest>> {
    let account = |name| Manifest::bare(Kind::SERVICE_ACCOUNT, namespace, name, json!({}));
    let mut all = Vec::from_iter(csv.accounts().into_iter().map(account));
    let (local, global) = (&csv.strategy().permissions, &csv.strategy().cluster_permissions);
    let local =
        local.iter().map(|it| (it, it.role_name(csv.name()), Kind::ROLE, Kind::ROLE_BINDING));
    let global = global.iter().map(|it| {
        (
            it,
            it.cluster_role_name(csv.name(), namespace),
            Kind::CLUSTER_ROLE,
            Kind::CLUSTER_ROLE_BINDING,
        )
    });
    for (permission, name, role, binding) in local.chain(global) {
        let (name, account) = (name?, &permission.service_account_name);
        let bound = json!({
            "roleRef": {"apiGroup": role.group, "kind": role.name, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
        });
        all.push(Manifest::bare(role, namespace, &name, json!({"rules": permission.rules})));
        all.push(Manifest::bare(binding, namespace, &name, bound));
    }
    Ok(all)
}

/// `json` is the whole of `csv`.
pub fn deployments(csv: &Csv, json: &Value, namespace: &str) -> Vec<Manifest> {
    let servers = csv.servers();
    let specs = items(json, "/spec/install/spec/deployments");
    let deployment = |(name, described): (&String, &Value)| {
        let mut spec = described.get("spec").cloned().unwrap_or_default();
        if let Some(pod) = spec.pointer_mut("/template/spec").filter(|_| servers.contains(&**name))
        {
            CERTIFICATES.into_iter().for_each(|certificate| mount(pod, certificate));
        }
        let body = json!({"metadata": {"labels": described.get("label")}, "spec": spec});
        Manifest::bare(Kind::DEPLOYMENT, namespace, name, body)
    };
    csv.strategy().deployments.iter().map(|it| &it.name).zip(specs).map(deployment).collect()
}

/// The Services and configurations of the webhooks. `json` is the whole of `csv`.
pub fn webhooks(csv: &Csv, json: &Value, namespace: &str) -> Vec<Manifest> {
    let names = csv.servers();
    let servers = csv.strategy().deployments.iter().filter(|it| names.contains(&*it.name));
    let services = servers.map(|it| {
        let spec = json!({"spec": {"ports": ports(json, &it.name)}});
        Manifest::bare(Kind::SERVICE, namespace, &service_name(&it.name), spec)
    });
    let described = csv.spec.webhooks.iter().zip(items(json, "/spec/webhookdefinitions"));
    let configurations = described.filter_map(|(webhook, json)| {
        let kind = match webhook.r#type.as_str() {
            "MutatingAdmissionWebhook" => Kind::MUTATING_WEBHOOKS,
            "ValidatingAdmissionWebhook" => Kind::VALIDATING_WEBHOOKS,
            _ => return None,
        };
        let fields = WEBHOOK_FIELDS.iter().map(|field| (*field, json.get(field).cloned()));
        let (name, mut hook) = (&webhook.generate_name, Value::from_iter(fields));
        let (server, path) = (service_name(&webhook.deployment_name), json.get("webhookPath"));
        let server = json!({"name": server, "namespace": namespace, "path": path});
        merge(&mut hook, json!({"name": name, "clientConfig": {"service": server}}));
        Some(Manifest::bare(kind, namespace, name, json!({"webhooks": [hook]})))
    });
    services.chain(configurations).collect()
}

/// Of the Service in front of a Deployment that serves a webhook or an API.
pub fn service_name(deployment: &str) -> String {
    format!("{deployment}-service")
}

/// Those of that Service. OLM merges two only if they are the same in every way.
fn ports(csv: &Value, deployment: &str) -> Vec<Value> {
    #[derive(Default, Deserialize)]
    struct Endpoint {
        deployment_name: String,
        container_port: i64,
        target_port: Option<Value>,
    }
    let described = ["/spec/apiservicedefinitions/owned", "/spec/webhookdefinitions"];
    let described = described.into_iter().flat_map(|pointer| items(csv, pointer));
    let mut all = Vec::new();
    for it in described.map(|json| view::<Endpoint>(json).unwrap_or_default()) {
        let number = if it.container_port > 0 { it.container_port } else { 443 };
        let target = it.target_port.unwrap_or(number.into());
        let port = json!({"name": number.to_string(), "port": number, "targetPort": target});
        all.extend((it.deployment_name == deployment && !all.contains(&port)).then_some(port));
    }
    all
}

/// It takes the place of a volume of its name, and of a mount at its path.
fn mount(pod: &mut Value, (name, path): (&str, &str)) {
    let is = |json: &Value, field: &str, text: &str| json.get(field).is_some_and(|it| it == text);
    let mut volumes = items(pod, "/volumes").to_vec();
    volumes.retain(|volume| !is(volume, "name", name));
    volumes.push(json!({"name": name, "secret": {"secretName": name}}));
    merge(pod, json!({"volumes": volumes}));
    for container in pod.get_mut("containers").and_then(Value::as_array_mut).into_iter().flatten() {
        let mounts = container.get_mut("volumeMounts").and_then(Value::as_array_mut);
        mounts.into_iter().for_each(|all| all.retain(|mount| !is(mount, "mountPath", path)));
    }
}

fn items<'a>(json: &'a Value, pointer: &str) -> &'a [Value] {
    json.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}
