//! What OLM and the kubelet do with a decoded CSV. It is written from OLM's source, and shares no
//! code with the program under test.

use std::collections::BTreeSet;

use regex_automata::nfa::thompson::pikevm::PikeVM;
use serde_json::{Value, json};

use super::originals::small_crd;

const CERTIFICATE_MOUNTS: [(&str, &str); 2] = [
    ("apiservice-cert", "/apiserver.local.config/certificates"),
    ("webhook-cert", "/tmp/k8s-webhook-server/serving-certs"),
];
/// Admission looks these up in the cluster before a pod is validated.
const LOOKED_UP: [&str; 6] = [
    "serviceAccountName",
    "serviceAccount",
    "priorityClassName",
    "priority",
    "preemptionPolicy",
    "runtimeClassName",
];

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn object(kind: &str, name: &Value, mut fields: Value) -> Value {
    fields["kind"] = kind.into();
    fields["metadata"]["name"] = name.clone();
    fields
}

/// The objects that come of the CSV, without their `apiVersion`.
pub fn generated_objects(csv: &Value) -> Vec<Value> {
    let strategy = &csv["spec"]["install"]["spec"];
    let webhooks = items(&csv["spec"]["webhookdefinitions"]);
    let mut objects = Vec::new();
    for (list, kind) in [("permissions", "Role"), ("clusterPermissions", "ClusterRole")] {
        for permission in items(&strategy[list]) {
            objects.push(object("ServiceAccount", &permission["serviceAccountName"], json!({})));
            objects.push(object(kind, &json!("generated"), json!({"rules": permission["rules"]})));
        }
    }
    for description in items(&strategy["deployments"]) {
        let mut served: Vec<&Value> = webhooks.iter().collect();
        served.retain(|webhook| webhook["deploymentName"] == description["name"]);
        let deployment = deployment(csv, description, !served.is_empty());
        let pod = (deployment["spec"]["replicas"] != 0).then(|| pod(&deployment));
        objects.push(deployment);
        objects.extend(pod);
        if !served.is_empty() {
            objects.push(service(description, &served));
        }
    }
    objects.extend(webhooks.iter().map(webhook_configuration));
    objects
}

fn deployment(csv: &Value, description: &Value, is_server: bool) -> Value {
    let mut spec = description["spec"].clone();
    spec["revisionHistoryLimit"] = 1.into();
    for (key, value) in csv["metadata"]["annotations"].as_object().into_iter().flatten() {
        spec["template"]["metadata"]["annotations"][key] = value.clone();
    }
    if is_server {
        mount_certificates(&mut spec["template"]["spec"]);
    }
    let mut labels = description["label"].clone();
    labels["olm.owner"] = csv["metadata"]["name"].clone();
    object(
        "Deployment",
        &description["name"],
        json!({"metadata": {"labels": labels}, "spec": spec}),
    )
}

fn mount_certificates(pod: &mut Value) {
    for (name, path) in CERTIFICATE_MOUNTS {
        let mut volumes = items(&pod["volumes"]).to_vec();
        volumes.retain(|volume| volume["name"] != name);
        volumes.push(json!({"name": name, "secret": {"secretName": "certificate"}}));
        pod["volumes"] = volumes.into();

        for container in pod["containers"].as_array_mut().into_iter().flatten() {
            let mut mounts = items(&container["volumeMounts"]).to_vec();
            let is_similar = |mount: &Value| mount["name"] == name || mount["mountPath"] == path;
            match mounts.iter().position(is_similar) {
                Some(index) if mounts[index]["name"] == name => continue,
                Some(index) => drop(mounts.remove(index)),
                None => {}
            }
            mounts.push(json!({"name": name, "mountPath": path}));
            container["volumeMounts"] = mounts.into();
        }
    }
}

fn pod(deployment: &Value) -> Value {
    let template = &deployment["spec"]["template"];
    let mut spec = template["spec"].as_object().cloned().unwrap_or_default();
    spec.retain(|key, _| !LOOKED_UP.contains(&key.as_str()));
    let metadata = &template["metadata"];
    let metadata = json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
    object("Pod", &json!("generated"), json!({"metadata": metadata, "spec": spec}))
}

fn port_of(webhook: &Value) -> i64 {
    webhook["containerPort"].as_i64().filter(|port| *port != 0).unwrap_or(443)
}

fn service(deployment: &Value, webhooks: &[&Value]) -> Value {
    let mut ports = Vec::new();
    for webhook in webhooks {
        let number = port_of(webhook);
        let target = webhook.get("targetPort").cloned().unwrap_or(number.into());
        let port = json!({"name": number.to_string(), "port": number, "targetPort": target});
        if !ports.contains(&port) {
            ports.push(port);
        }
    }
    let name = json!(format!("{}-service", text(&deployment["name"])));
    object("Service", &name, json!({"spec": {"ports": ports}}))
}

fn webhook_configuration(webhook: &Value) -> Value {
    let (path, port) = (&webhook["webhookPath"], port_of(webhook));
    let client = json!({"service": {"name": "a", "namespace": "a", "path": path, "port": port}});
    let kind = match text(&webhook["type"]) {
        "ValidatingAdmissionWebhook" => "ValidatingWebhookConfiguration",
        "MutatingAdmissionWebhook" => "MutatingWebhookConfiguration",
        _ => return converted_crd(&client, &webhook["admissionReviewVersions"]),
    };
    // The other fields have the same names, and the server drops those that it does not know.
    let mut entry = webhook.clone();
    entry["name"] = webhook["generateName"].clone();
    entry["clientConfig"] = client;
    let metadata = json!({"labels": {"olm.webhook-description-generate-name": entry["name"]}});
    object(kind, &json!("generated"), json!({"metadata": metadata, "webhooks": [entry]}))
}

fn converted_crd(client: &Value, review_versions: &Value) -> Value {
    let webhook = json!({"clientConfig": client, "conversionReviewVersions": review_versions});
    let mut crd = small_crd(json!({"type": "object"}));
    crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    crd
}

/// Why the operator would never run, although the server takes each object.
pub fn later_failure(csv: &Value) -> Option<&'static str> {
    let strategy = &csv["spec"]["install"]["spec"];
    let deployments = items(&strategy["deployments"]);
    let webhooks = items(&csv["spec"]["webhookdefinitions"]);
    let permissions = items(&strategy["permissions"]).iter();
    let mut permissions = permissions.chain(items(&strategy["clusterPermissions"]));

    // OLM's own CRD refuses these, but the stand-in for it does not.
    if strategy["deployments"].is_null() || permissions.any(|entry| entry["rules"].is_null()) {
        return Some("a required list is null");
    }
    if has_twice(deployments, "name") || has_twice(webhooks, "generateName") {
        return Some("a name is used twice");
    }
    let of_webhooks = webhooks.iter().find_map(|webhook| webhook_failure(webhook, csv));
    of_webhooks.or_else(|| deployments.iter().find_map(kubelet_failure))
}

fn has_twice(list: &[Value], key: &str) -> bool {
    list.iter().map(|item| text(&item[key])).collect::<BTreeSet<_>>().len() < list.len()
}

fn webhook_failure(webhook: &Value, csv: &Value) -> Option<&'static str> {
    let spec = &csv["spec"];
    let has_name = |list, name: &Value| items(list).iter().any(|item| item["name"] == *name);
    if !has_name(&spec["install"]["spec"]["deployments"], &webhook["deploymentName"]) {
        return Some("no Deployment serves the webhook");
    }
    let mut groups = items(&webhook["rules"]).iter().flat_map(|rule| items(&rule["apiGroups"]));
    if groups.any(|group| matches!(text(group), "*" | "operators.coreos.com")) {
        return Some("the webhook intercepts OLM's own objects");
    }
    if matches!(text(&webhook["type"]), "ValidatingAdmissionWebhook" | "MutatingAdmissionWebhook") {
        return None;
    }
    let crds = items(&webhook["conversionCRDs"]);
    let is_for_all = |mode: &Value| mode["supported"] == (mode["type"] == "AllNamespaces");
    let converts = webhook["type"] == "ConversionWebhook"
        && !webhook["sideEffects"].is_null()
        && items(&spec["installModes"]).iter().all(is_for_all)
        && !crds.is_empty()
        && crds.iter().all(|crd| has_name(&spec["customresourcedefinitions"]["owned"], crd));
    if converts { None } else { Some("OLM cannot set the conversion up") }
}

fn kubelet_failure(deployment: &Value) -> Option<&'static str> {
    if deployment["spec"]["replicas"] == 0 {
        return None;
    }
    let pod = &deployment["spec"]["template"]["spec"];
    for container in items(&pod["containers"]).iter().chain(items(&pod["initContainers"])) {
        let setting =
            |key| container["securityContext"].get(key).unwrap_or(&pod["securityContext"][key]);
        if *setting("runAsNonRoot") == true && *setting("runAsUser") == 0 {
            return Some("the container may not run as root");
        }
        if !is_image(text(&container["image"])) {
            return Some("the image is no reference");
        }
    }
    None
}

/// The grammar of references that container runtimes share.
fn is_image(image: &str) -> bool {
    thread_local! {
        static GRAMMAR: PikeVM = {
            let label = "[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?";
            let host = format!(r"({label}(\.{label})+(:[0-9]+)?|{label}:[0-9]+)");
            let step = "[a-z0-9]+(([_.]|__|-+)[a-z0-9]+)*";
            let tag = "[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,127}";
            let whole = format!("^({host}/)?{step}(/{step})*(:{tag})?(@sha256:[0-9a-f]{{64}})?$");
            PikeVM::new(&whole).unwrap()
        };
    }
    image.len() <= 255
        && GRAMMAR.with(|grammar| grammar.is_match(&mut grammar.create_cache(), image))
}
