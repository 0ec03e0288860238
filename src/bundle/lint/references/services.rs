//! The Services through which the API server, Prometheus and OpenShift's console reach an operator.

use super::pods::check_source;
use super::provided::{Provided, selected};
use crate::bundle::lint::context::Context;
use crate::bundle::lint::field::Field;
use crate::bundle::{Code, Object};

/// Where a ServiceMonitor's endpoint may name a key of a Secret or of a ConfigMap.
const MONITOR_SOURCES: [(&str, &str); 9] = [
    ("Secret", "authorization/credentials"),
    ("Secret", "basicAuth/password"),
    ("Secret", "basicAuth/username"),
    ("Secret", "bearerTokenSecret"),
    ("Secret", "tlsConfig/ca/secret"),
    ("Secret", "tlsConfig/cert/secret"),
    ("Secret", "tlsConfig/keySecret"),
    ("ConfigMap", "tlsConfig/ca/configMap"),
    ("ConfigMap", "tlsConfig/cert/configMap"),
];

/// `reference` has a `name` and a `port`. Returns whether the Service exists.
pub fn check_reference(reference: Field<'_>, provided: &Provided<'_>) -> bool {
    let name = reference.get("name");
    let port = reference.get("port");
    if let Some(service) = provided.services.get(name.text())
        && let Some(number) = port.as_written()
        && !service.ports.contains(number)
    {
        report_unknown_port(
            port,
            format_args!("the Service {:.63} has no port {number:.15}", name.text()),
        );
    }
    provided.check_exists("Service", name)
}

fn report_unknown_port(port: Field<'_>, message: impl std::fmt::Display) {
    port.with_code(Code::UnknownPort)
        .with_remedy("name one of the Service's ports")
        .report(message);
}

pub fn check_conversion(
    crd: Field<'_>,
    object: &Object,
    provided: &Provided<'_>,
    context: &Context<'_>,
) {
    let spec = crd.get("spec");
    let service = spec.path("conversion/webhook/clientConfig/service");
    // With one version there is nothing to convert. For a CRD that a CSV's webhook converts, OLM
    // writes its own Service in.
    if !service.is_set()
        || spec.get("versions").items().count() < 2
        || provided.converted_crds.contains(object.name.as_str())
    {
        return;
    }

    let remedy = "list the CRD in the conversionCRDs of a ConversionWebhook in the CSV";
    let namespace = service.get("namespace");
    if check_reference(service.with_remedy(remedy), provided)
        && namespace.has_content()
        && Some(namespace.text()) != context.namespace
    {
        let (field, named) =
            (namespace.with_code(Code::FixedNamespace).with_remedy(remedy), namespace.text());
        if context.without_olm {
            field.report(format_args!(
                "the CRD is given its Service's namespace in place of {named:.63}"
            ));
        } else {
            field.report(format_args!(
                "the conversion works only if the operator is installed in {named:.63}"
            ));
        }
    }
}

/// A monitor that selects none of the bundle's Services may be meant for one that the operator makes.
pub fn check_monitor(spec: Field<'_>, provided: &Provided<'_>) {
    let selector = spec.path("selector/matchLabels");
    let services = selected(selector, &provided.services, |service| Some(&service.labels));
    for endpoint in spec.get("endpoints").items() {
        let port = endpoint.get("port");
        if let Some(name) = port.if_string()
            && !services.is_empty()
            && !services.iter().any(|service| service.ports.contains(name))
        {
            report_unknown_port(
                port,
                format_args!("no Service that it selects has a port named {name:.63}"),
            );
        }
        for (kind, path) in MONITOR_SOURCES {
            check_source(kind, endpoint.path(path), "name", provided);
        }
    }
}
