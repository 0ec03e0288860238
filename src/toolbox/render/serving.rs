//! What has the API server call the operator: Services, webhooks, APIServices and conversions.

use serde_json::{Value, json};

use super::certificates::service_name;
use super::install::Install;
use crate::k8s::{Json, Kind, Manifest, drop_nulls, merge};
use crate::olm::{Targets, generated};

/// One for each Deployment that serves, with the request for its certificate.
pub fn services(install: &Install<'_>) -> Vec<Manifest> {
    let (servers, mut all) = (install.csv.servers(), Vec::new());
    let deployments = install.json.items("spec/install/spec/deployments").iter();
    for deployment in deployments.filter(|it| servers.contains(it.text("name"))) {
        let (name, spec) = (deployment.text("name"), deployment.at("spec"));
        // A Service has no expressions, and with no selector it would have no endpoints.
        let selector = match spec.members("selector/matchLabels").next() {
            Some(_) => spec.at("selector/matchLabels"),
            None => spec.at("template/metadata/labels"),
        };
        let body =
            json!({"spec": {"ports": generated::ports(&install.json, name), "selector": selector}});
        let mut service =
            Manifest::bare(Kind::SERVICE, install.namespace, &service_name(name), body);
        all.extend(install.certificates.iter().flat_map(|it| it.request(name, &mut service.json)));
        all.push(service);
    }
    all
}

/// A bundle may bring a Service of the same name. As with OLM, its other ports stay.
pub fn merge_service(shipped: &mut Value, generated: &Value) {
    let ours = generated.items("spec/ports");
    let is_taken = |it: &Value| {
        ours.iter().any(|port| ["port", "name"].iter().any(|key| port.at(key) == it.at(key)))
    };
    let mut ports =
        Vec::from_iter(shipped.items("spec/ports").iter().filter(|it| !is_taken(it)).cloned());
    for port in ports.iter_mut().filter(|it| it.text("name").is_empty()) {
        merge(port, json!({"name": port.at("port").to_string()}));
    }
    ports.extend_from_slice(ours);
    merge(shipped, json!({"spec": {"selector": null}}));
    merge(shipped, generated.clone());
    merge(shipped, json!({"spec": {"ports": ports}}));
}

pub fn admission_webhooks(install: &Install<'_>) -> Vec<Manifest> {
    let Install { namespace, targets, .. } = *install;
    let configuration = |described: &Value| {
        let service = service_name(described.text("deploymentName"));
        let (kind, mut webhook) = generated::admission_webhook(described, &service, namespace)?;
        if *targets != Targets::all() {
            let term = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": targets.0});
            merge(&mut webhook, json!({"namespaceSelector": {"matchExpressions": [term]}}));
        }
        let name = install.qualified(described.text("generateName"));
        let mut configuration = Manifest::bare(kind, "", &name, json!({"webhooks": [webhook]}));
        inject_ca(install, described, &mut configuration.json);
        Some(configuration)
    };
    install.json.items("spec/webhookdefinitions").iter().filter_map(configuration).collect()
}

/// A CSV has an entry for each kind, and those of one group and version give the same object.
pub fn api_services(install: &Install<'_>) -> Vec<Manifest> {
    let api_service = |described: &Value| {
        let (group, version) = (described.text("group"), described.text("version"));
        let spec = json!({
            "group": group,
            "version": version,
            "groupPriorityMinimum": 2000,
            "versionPriority": 15,
            "service": endpoint(install, described),
        });
        let name = format!("{version}.{group}");
        let mut api_service = Manifest::bare(Kind::API_SERVICE, "", &name, json!({"spec": spec}));
        inject_ca(install, described, &mut api_service.json);
        api_service
    };
    install.json.items("spec/apiservicedefinitions/owned").iter().map(api_service).collect()
}

/// Points a CRD at the webhook that converts it, if the CSV has one.
pub fn set_conversion(install: &Install<'_>, crd: &mut Value) {
    let converts = |it: &&Value| {
        it.text("type") == "ConversionWebhook"
            && it.texts("conversionCRDs").contains(&crd.text("metadata/name"))
    };
    let Some(described) = install.json.items("spec/webhookdefinitions").iter().rfind(converts)
    else {
        return;
    };
    let mut service = json!({"path": "/"});
    merge(&mut service, endpoint(install, described));
    let versions = described.at("admissionReviewVersions");
    let webhook =
        json!({"clientConfig": {"service": service}, "conversionReviewVersions": versions});
    merge(crd, json!({"spec": {"conversion": null}}));
    merge(crd, json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}));
    inject_ca(install, described, crd);
}

fn endpoint(install: &Install<'_>, described: &Value) -> Value {
    let service = service_name(described.text("deploymentName"));
    let mut endpoint = generated::endpoint(described, &service, install.namespace);
    drop_nulls(&mut endpoint);
    endpoint
}

fn inject_ca(install: &Install<'_>, described: &Value, client: &mut Value) {
    install
        .certificates
        .iter()
        .for_each(|it| it.inject_ca(described.text("deploymentName"), client));
}
