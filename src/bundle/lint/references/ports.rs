//! The ports to which a Service, a webhook or an API sends its requests.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Container;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::provided::{Provided, selected};
use crate::bundle::Code;
use crate::bundle::lint::field::Field;
use crate::k8s::PodSpecExt;
use crate::olm::DeploymentDescription;
use crate::text::some_of;

/// controller-runtime serves metrics, probes and webhooks here, unless it is told otherwise.
const USUAL_PORTS: [i32; 3] = [8080, 8081, 9443];
const DEFAULT_SERVED_PORT: i64 = 443;

/// What a Deployment's pod shows of the ports on which it listens.
pub struct Listeners<'a> {
    deployment: &'a str,
    labels: Option<&'a BTreeMap<String, String>>,
    names: BTreeSet<&'a str>,
    declared: BTreeSet<i32>,
    /// A port need not be declared, so any number in an argument, a variable or a probe may be one.
    mentioned: BTreeSet<i32>,
}

impl<'a> Listeners<'a> {
    pub fn of(deployment: &'a DeploymentDescription) -> Self {
        let metadata = deployment.spec.template.metadata.as_ref();
        let mut listeners = Self {
            deployment: &deployment.name,
            labels: metadata.and_then(|metadata| metadata.labels.as_ref()),
            names: BTreeSet::new(),
            declared: BTreeSet::new(),
            mentioned: USUAL_PORTS.into(),
        };
        for container in deployment.pod_spec().into_iter().flat_map(PodSpecExt::all_containers) {
            for port in container.ports.iter().flatten() {
                listeners.names.extend(port.name.as_deref());
                listeners.declared.insert(port.container_port);
            }
            listeners.add_mentions(container);
        }
        listeners
    }

    fn add_mentions(&mut self, container: &Container) {
        let values = container.env.iter().flatten().filter_map(|variable| variable.value.as_ref());
        for text in container.command.iter().chain(&container.args).flatten().chain(values) {
            let numbers = text.split(|character: char| !character.is_ascii_alphanumeric());
            self.mentioned.extend(numbers.filter_map(|number| number.parse::<i32>().ok()));
        }
        for probe in container.liveness_probe.iter().chain(&container.readiness_probe) {
            if let Some(IntOrString::Int(port)) = probe.http_get.as_ref().map(|get| &get.port) {
                self.mentioned.insert(*port);
            }
        }
    }

    /// A pod that declares no port may listen on any number.
    fn may_serve(&self, port: &str) -> bool {
        match port.parse() {
            Ok(number) => {
                self.declared.is_empty()
                    || self.declared.contains(&number)
                    || self.mentioned.contains(&number)
            }
            Err(_) => self.names.contains(port),
        }
    }

    fn report_unserved(&self, port: &str, field: Field<'_>, remedy: &'static str) {
        let deployment = self.deployment;
        let message = if port.parse::<i32>().is_ok() {
            let declared = some_of(&self.declared);
            format!(
                "requests go to port {port}, but the Deployment {deployment:.253} declares only {declared}"
            )
        } else {
            format!("the Deployment {deployment:.253} has no port named {port:.15}")
        };
        field.with_code(Code::UnknownPort).with_remedy(remedy).report(message);
    }
}

/// The field that says where requests go, and its value. Without a `targetPort`, that is `port`.
fn target<'a>(entry: Field<'a>, port_key: &'a str) -> Option<(Field<'a>, &'a str)> {
    [entry.get("targetPort"), entry.get(port_key)].into_iter().find_map(|field| {
        let port = field.as_written().filter(|port| !matches!(*port, "" | "0"))?;
        Some((field, port))
    })
}

/// Checks the ports of a CSV's webhooks and APIs.
pub fn check_served_ports(spec: Field<'_>, provided: &Provided<'_>) {
    let apis = spec.path("apiservicedefinitions/owned").items();
    for entry in spec.get("webhookdefinitions").items().chain(apis) {
        let name = entry.get("deploymentName");
        let Some(listeners) = provided.deployments.get(name.text()) else { continue };
        let default = DEFAULT_SERVED_PORT.to_string();
        let (field, port) = target(entry, "containerPort").unwrap_or((name, &default));
        if !listeners.may_serve(port) {
            let remedy = "name the container's port here, or declare this port in the container";
            listeners.report_unserved(port, field, remedy);
        }
    }
}

/// A Service that selects none of the CSV's Deployments may be meant for pods that the operator makes.
pub fn check_service(spec: Field<'_>, provided: &Provided<'_>) {
    let pods = selected(spec.get("selector"), &provided.deployments, |listeners| listeners.labels);
    let Some(first) = pods.first() else { return };
    for entry in spec.get("ports").items() {
        if let Some((field, port)) = target(entry, "port")
            && !pods.iter().any(|listeners| listeners.may_serve(port))
        {
            let remedy = "set targetPort to a port of the container, or declare this port there";
            first.report_unserved(port, field, remedy);
        }
    }
}
