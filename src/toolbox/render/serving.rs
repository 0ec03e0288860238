//! What has the API server call the operator: Services, webhooks, APIServices and conversions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde_json::{Value, json};

use super::certificates::service_name;
use super::install::Install;
use crate::k8s::{Json, Kind, Manifest, merge, view};
use crate::olm::Webhook;
use crate::toolbox::bundle::drop_nulls;
use crate::toolbox::olm::{Targets, generated};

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
        let body = json!({"spec": {"ports": generated::service_ports(install.csv, name), "selector": selector}});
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
    let namespace_selector = (*targets != Targets::all()).then(|| LabelSelector {
        match_expressions: Some(vec![LabelSelectorRequirement {
            key: "kubernetes.io/metadata.name".into(),
            operator: "In".into(),
            values: Some(targets.0.iter().cloned().collect()),
        }]),
        match_labels: None,
    });
    let configuration = |webhook: &Webhook| {
        let mut configuration = generated::webhook_configuration(
            &install.qualified(&webhook.generate_name),
            webhook,
            &service_name(&webhook.deployment_name),
            namespace,
            namespace_selector.clone(),
        )?;
        if let Some(certificates) = &install.certificates {
            certificates.inject_ca(&webhook.deployment_name, &mut configuration.json);
        }
        Some(configuration)
    };
    install.csv.spec.webhooks.iter().filter_map(configuration).collect()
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
    let port = generated::service_port(view(described.at("containerPort")).ok());
    let path = described.get("webhookPath");
    let mut endpoint =
        json!({"name": service, "namespace": install.namespace, "path": path, "port": port});
    drop_nulls(&mut endpoint);
    endpoint
}

fn inject_ca(install: &Install<'_>, described: &Value, client: &mut Value) {
    install
        .certificates
        .iter()
        .for_each(|it| it.inject_ca(described.text("deploymentName"), client));
}
