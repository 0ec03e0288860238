//! The objects through which the API server calls the operator: Services, admission webhooks,
//! APIServices and the conversion webhooks of CRDs.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1 as apiextensions;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::{
    APIService, APIServiceSpec, ServiceReference,
};
use serde_json::{Value, json};

use super::certificates::service_name;
use super::operator::{Operator, named, named_in};
use crate::k8s::Json;
use crate::olm::DeploymentDescription;
use crate::toolbox::json::{merge, remove, set};
use crate::toolbox::olm::generated;

/// OLM gives every APIService these priorities.
const GROUP_PRIORITY_MINIMUM: i32 = 2000;
const VERSION_PRIORITY: i32 = 15;

/// A Service for each Deployment that serves, and the objects that request its certificate.
pub fn services(operator: &Operator<'_>) -> Vec<Value> {
    let servers = operator.csv.servers();
    let mut objects = Vec::new();
    for deployment in &operator.csv.strategy().deployments {
        if !servers.contains(deployment.name.as_str()) {
            continue;
        }
        let mut service = Service {
            metadata: named_in(operator.namespace, service_name(&deployment.name)),
            spec: Some(ServiceSpec {
                ports: Some(generated::service_ports(operator.csv, &deployment.name)),
                selector: pod_selector(deployment),
                ..ServiceSpec::default()
            }),
            status: None,
        };
        if let Some(certificates) = operator.certificates {
            objects.extend(certificates.request(&deployment.name, &mut service));
        }
        objects.push(json!(service));
    }
    objects
}

/// A Service cannot select by expressions, and without a selector it has no endpoints. So the pods'
/// own labels stand in for a selector that has only expressions.
fn pod_selector(deployment: &DeploymentDescription) -> Option<BTreeMap<String, String>> {
    match &deployment.spec.selector.match_labels {
        Some(labels) if !labels.is_empty() => Some(labels.clone()),
        _ => deployment.spec.template.metadata.as_ref()?.labels.clone(),
    }
}

/// Merges our Service into one of the same name that the bundle ships. As with OLM, the shipped
/// Service keeps its other ports.
pub fn merge_service(shipped: &mut Value, generated: &Value) {
    let our_ports = generated.items("spec/ports");
    let mut ports = Vec::new();
    for port in shipped.items("spec/ports") {
        if our_ports.iter().any(|ours| ports_collide(ours, port)) {
            continue;
        }
        // A Service with several ports must name each one.
        let mut port = port.clone();
        if port.text("name").is_empty() {
            let name = port.at("port").to_string();
            set(&mut port, "name", name.into());
        }
        ports.push(port);
    }
    ports.extend_from_slice(our_ports);

    merge(shipped, generated.clone());
    set(shipped, "spec/selector", generated.at("spec/selector").clone());
    set(shipped, "spec/ports", ports.into());
}

fn ports_collide(one: &Value, other: &Value) -> bool {
    one.at("port") == other.at("port") || one.at("name") == other.at("name")
}

pub fn admission_webhooks(operator: &Operator<'_>) -> Vec<Value> {
    let mut configurations = Vec::new();
    for webhook in &operator.csv.spec.webhooks {
        let configuration = generated::webhook_configuration(
            &operator.qualified_name(&webhook.generate_name),
            webhook,
            &service_name(&webhook.deployment_name),
            operator.namespace,
            namespace_selector(operator),
        );
        if let Some(mut configuration) = configuration {
            inject_ca(operator, &webhook.deployment_name, &mut configuration.json);
            configurations.push(configuration.json);
        }
    }
    configurations
}

/// Limits a webhook to the namespaces that the operator watches.
fn namespace_selector(operator: &Operator<'_>) -> Option<LabelSelector> {
    if operator.watches_all_namespaces() {
        return None;
    }
    Some(LabelSelector {
        match_expressions: Some(vec![LabelSelectorRequirement {
            key: "kubernetes.io/metadata.name".into(),
            operator: "In".into(),
            values: Some(operator.targets.0.iter().cloned().collect()),
        }]),
        match_labels: None,
    })
}

/// A CSV lists each kind, so the kinds of one group and version give the same object several times.
pub fn api_services(operator: &Operator<'_>) -> Vec<Value> {
    let mut objects = Vec::new();
    for api in &operator.csv.spec.api_services.owned {
        let api_service = APIService {
            metadata: named(format!("{}.{}", api.version, api.group)),
            spec: Some(APIServiceSpec {
                group: Some(api.group.clone()),
                version: Some(api.version.clone()),
                group_priority_minimum: GROUP_PRIORITY_MINIMUM,
                version_priority: VERSION_PRIORITY,
                service: Some(ServiceReference {
                    name: Some(service_name(&api.deployment_name)),
                    namespace: Some(operator.namespace.into()),
                    port: Some(generated::service_port(api.container_port)),
                }),
                ..APIServiceSpec::default()
            }),
            status: None,
        };
        let mut object = json!(api_service);
        inject_ca(operator, &api.deployment_name, &mut object);
        objects.push(object);
    }
    objects
}

/// A CRD cannot know the namespace of a Service that is rendered with it, so this fills that in.
pub fn follow_conversion_service(
    operator: &Operator<'_>,
    crd: &mut Value,
    shipped: &BTreeSet<&str>,
) {
    const SERVICE: &str = "spec/conversion/webhook/clientConfig/service";

    let name = crd.at(SERVICE).text("name");
    if name.is_empty() {
        return;
    }
    let server =
        operator.csv.servers().into_iter().find(|deployment| service_name(deployment) == name);
    if server.is_some() || shipped.contains(name) {
        set(crd, &format!("{SERVICE}/namespace"), operator.namespace.into());
    }
    if let Some(deployment) = server {
        remove(crd, "spec/conversion/webhook/clientConfig/caBundle");
        inject_ca(operator, deployment, crd);
    }
}

/// Points a CRD at the webhook that converts it, if the CSV has one. Of several, the last wins.
pub fn set_conversion(operator: &Operator<'_>, crd: &mut Value) {
    let name = crd.text("metadata/name").to_owned();
    let mut webhooks = operator.csv.spec.webhooks.iter();
    let Some(webhook) = webhooks
        .rfind(|webhook| webhook.is_conversion() && webhook.conversion_crds.contains(&name))
    else {
        return;
    };

    let service = apiextensions::ServiceReference {
        name: service_name(&webhook.deployment_name),
        namespace: operator.namespace.into(),
        path: Some(webhook.webhook_path.clone().unwrap_or_else(|| "/".into())),
        port: Some(generated::service_port(webhook.container_port)),
    };
    let conversion = apiextensions::CustomResourceConversion {
        strategy: "Webhook".into(),
        webhook: Some(apiextensions::WebhookConversion {
            client_config: Some(apiextensions::WebhookClientConfig {
                service: Some(service),
                ..Default::default()
            }),
            conversion_review_versions: webhook.admission_review_versions.clone(),
        }),
    };

    // Nothing of the CRD's own conversion may remain, such as its CA.
    set(crd, "spec/conversion", json!(conversion));
    inject_ca(operator, &webhook.deployment_name, crd);
}

fn inject_ca(operator: &Operator<'_>, deployment: &str, object: &mut Value) {
    if let Some(certificates) = operator.certificates {
        certificates.inject_ca(deployment, object);
    }
}
