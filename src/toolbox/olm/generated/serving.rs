//! The Services and webhook configurations that OLM generates from a CSV.

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhook, MutatingWebhookConfiguration, ServiceReference, ValidatingWebhook,
    ValidatingWebhookConfiguration, WebhookClientConfig,
};
use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::ObjectMeta;

use crate::olm::generated::service_name;
use crate::olm::{Csv, Webhook};
use crate::toolbox::manifest::Manifest;

const DEFAULT_PORT: i32 = 443;

/// The name of the Secret that holds the certificate of a Deployment's Service.
pub fn secret_name(deployment: &str) -> String {
    service_name(deployment) + "-cert"
}

/// The Service of each Deployment that serves, and the configuration of each admission webhook.
pub fn webhooks(csv: &Csv, namespace: &str) -> Vec<Manifest> {
    let servers = csv.servers();
    let mut objects = Vec::new();
    for deployment in &csv.strategy().deployments {
        if servers.contains(deployment.name.as_str()) {
            objects.push(Manifest::of(&service(csv, &deployment.name, namespace)));
        }
    }
    for webhook in &csv.spec.webhooks {
        let name = &webhook.generate_name;
        let service = service_name(&webhook.deployment_name);
        if let Some(configuration) = webhook_configuration(name, webhook, &service, namespace, None)
        {
            objects.push(configuration);
        }
    }
    objects
}

fn service(csv: &Csv, deployment: &str, namespace: &str) -> Service {
    Service {
        metadata: ObjectMeta {
            name: Some(service_name(deployment)),
            namespace: Some(namespace.into()),
            ..ObjectMeta::default()
        },
        spec: Some(ServiceSpec {
            ports: Some(service_ports(csv, deployment)),
            ..ServiceSpec::default()
        }),
        status: None,
    }
}

/// The Service's port for the `containerPort` of a webhook or an API.
pub fn service_port(container_port: Option<i32>) -> i32 {
    container_port.filter(|port| *port > 0).unwrap_or(DEFAULT_PORT)
}

/// The ports of a Deployment's Service. OLM merges two ports only if they are identical.
pub fn service_ports(csv: &Csv, deployment: &str) -> Vec<ServicePort> {
    let mut ports = Vec::new();
    let mut add = |container_port: Option<i32>, target_port: Option<IntOrString>| {
        let number = service_port(container_port);
        let port = ServicePort {
            name: Some(number.to_string()),
            port: number,
            target_port: Some(target_port.unwrap_or(IntOrString::Int(number))),
            ..ServicePort::default()
        };
        if !ports.contains(&port) {
            ports.push(port);
        }
    };
    for api_service in &csv.spec.api_services.owned {
        if api_service.deployment_name == deployment {
            add(api_service.container_port, None);
        }
    }
    for webhook in &csv.spec.webhooks {
        if webhook.deployment_name == deployment {
            add(webhook.container_port, webhook.target_port.clone());
        }
    }
    ports
}

/// The configuration `name` that has the API server call `webhook` through the Service `service` in
/// `namespace`. Returns `None` for a conversion webhook, which is configured in its CRDs.
pub fn webhook_configuration(
    name: &str,
    webhook: &Webhook,
    service: &str,
    namespace: &str,
    namespace_selector: Option<LabelSelector>,
) -> Option<Manifest> {
    let webhook = webhook.clone();
    let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
    let client_config = WebhookClientConfig {
        service: Some(ServiceReference {
            name: service.into(),
            namespace: namespace.into(),
            path: webhook.webhook_path,
            port: Some(service_port(webhook.container_port)),
        }),
        ..WebhookClientConfig::default()
    };
    match webhook.r#type.as_str() {
        "MutatingAdmissionWebhook" => Some(Manifest::of(&MutatingWebhookConfiguration {
            metadata,
            webhooks: Some(vec![MutatingWebhook {
                name: webhook.generate_name,
                client_config,
                namespace_selector,
                admission_review_versions: webhook.admission_review_versions,
                failure_policy: webhook.failure_policy,
                match_policy: webhook.match_policy,
                object_selector: webhook.object_selector,
                reinvocation_policy: webhook.reinvocation_policy,
                rules: webhook.rules,
                side_effects: webhook.side_effects.unwrap_or_default(),
                timeout_seconds: webhook.timeout_seconds,
                match_conditions: None,
            }]),
        })),
        "ValidatingAdmissionWebhook" => Some(Manifest::of(&ValidatingWebhookConfiguration {
            metadata,
            webhooks: Some(vec![ValidatingWebhook {
                name: webhook.generate_name,
                client_config,
                namespace_selector,
                admission_review_versions: webhook.admission_review_versions,
                failure_policy: webhook.failure_policy,
                match_policy: webhook.match_policy,
                object_selector: webhook.object_selector,
                rules: webhook.rules,
                side_effects: webhook.side_effects.unwrap_or_default(),
                timeout_seconds: webhook.timeout_seconds,
                match_conditions: None,
            }]),
        })),
        _ => None,
    }
}
