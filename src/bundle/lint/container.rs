//! The rules for a container.

use std::collections::{BTreeMap, BTreeSet};

use super::field::{Field, check_unique};
use super::network::{PROTOCOLS, check_duplicate_ports, check_target_port};
use crate::bundle::Code;
use crate::k8s::parse_quantity;
use crate::names::{self, DNS_LABEL, PORT_NAME, Rule};
use crate::oci::reference::Reference;
use crate::olm::generated::CERTIFICATES;

const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];
const VALUE_SOURCES: [&str; 5] =
    ["fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef"];
/// What a variable's `fieldRef` may select, besides one label or annotation.
const POD_FIELD_PATHS: [&str; 9] = [
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];

const VARIABLE_NAME: Rule = Rule {
    holds: |text| text.bytes().all(|byte| (b' '..=b'~').contains(&byte) && byte != b'='),
    words: "printable ASCII with no '='",
};
const IMAGE: Rule = Rule {
    holds: |text| text.trim() == text && !text.contains("://") && Reference::parse(text).is_ok(),
    words: "a reference such as example.com/team/operator:v1, with the repository in lower case",
};
const RESOURCE_NAME: Rule = Rule {
    holds: is_resource_name,
    words: "cpu, memory, ephemeral-storage, hugepages-SIZE or DOMAIN/NAME",
};

/// What the rules for a container need to know about its pod.
pub struct PodSettings<'a> {
    pub run_as_non_root: Field<'a>,
    pub run_as_user: Field<'a>,
    pub uses_host_network: bool,
    pub volumes: BTreeSet<&'a str>,
    /// False if the Deployment has no replicas, so that no kubelet sees the container.
    pub will_run: bool,
    /// Whether OLM mounts serving certificates into the main containers.
    pub gets_certificates: bool,
}

pub fn check_main(container: Field<'_>, pod: &PodSettings<'_>) {
    check(container, pod, pod.gets_certificates);
}

pub fn check_init(container: Field<'_>, pod: &PodSettings<'_>) {
    check(container, pod, false);
    if !container.get("restartPolicy").is_set() {
        for field in container.get_each(&PROBES).chain(container.get_each(&["lifecycle"])) {
            field.report(format_args!(
                "an init container has no {field}, unless its restartPolicy is Always"
            ));
        }
    }
}

fn check(container: Field<'_>, pod: &PodSettings<'_>, gets_certificates: bool) {
    container.get("name").required().follows(DNS_LABEL);
    let image = container.get("image").required();
    container.get("imagePullPolicy").one_of(&["Always", "IfNotPresent", "Never"]);
    container.get("terminationMessagePolicy").one_of(&["File", "FallbackToLogsOnError"]);
    check_ports(container.get("ports"), pod);
    check_environment(container);
    check_resources(container.get("resources"));
    for key in PROBES {
        check_probe(container.get(key), container);
    }
    for hook in container.get("lifecycle").members() {
        if hook.key != "stopSignal" {
            hook.has_exactly_one_of(&["exec", "httpGet", "tcpSocket", "sleep"]);
        }
    }
    check_mounts(container, pod, gets_certificates);

    let security_context = container.get("securityContext");
    check_security_context(security_context);
    let escalation = security_context.get("allowPrivilegeEscalation");
    if escalation.boolean() == Some(false) && security_context.get("privileged").is_true() {
        escalation.must_be("true in a privileged container");
    }

    // The API server accepts these two mistakes, and only the kubelet refuses them.
    if pod.will_run {
        image.follows(IMAGE);
        check_run_as_non_root(security_context, pod);
    }
}

/// The rules that the security contexts of a pod and of a container share.
pub fn check_security_context(context: Field<'_>) {
    for key in ["runAsUser", "runAsGroup", "fsGroup"] {
        context.get(key).within(0..=i32::MAX.into());
    }
    let profile = context.get("seccompProfile");
    if profile.is_set() {
        let types = ["RuntimeDefault", "Localhost", "Unconfined"];
        if profile.get("type").required().one_of(&types).text() == "Localhost" {
            profile.get("localhostProfile").required();
        }
    }
}

fn check_run_as_non_root<'a>(context: Field<'a>, pod: &PodSettings<'a>) {
    let own_or = |of_pod: Field<'a>| {
        let own = context.get(of_pod.key);
        if own.is_set() { own } else { of_pod }
    };
    let user = own_or(pod.run_as_user);
    if own_or(pod.run_as_non_root).is_true() && user.integer() == Some(0) {
        user.must_be("another user than root, since runAsNonRoot is true");
    }
}

fn check_mounts(container: Field<'_>, pod: &PodSettings<'_>, gets_certificates: bool) {
    let mounts = container.get("volumeMounts").items();
    check_unique(mounts.clone().map(|mount| mount.get("mountPath")), "mounts");

    let mut earlier_volumes = BTreeSet::new();
    for mount in mounts {
        let volume = mount.get("name").required();
        let path = mount.get("mountPath").required().text();
        // OLM replaces a mount at the path of a certificate, unless it meets a mount of that
        // certificate's volume first.
        let is_replaced = gets_certificates
            && CERTIFICATES.iter().any(|&(certificate_volume, certificate_path)| {
                certificate_path == path && !earlier_volumes.contains(certificate_volume)
            });
        if volume.has_content() && !is_replaced && !pod.volumes.contains(volume.text()) {
            volume
                .with_remedy("add the volume to the pod, or remove the mount")
                .report(format_args!("the pod has no volume named {:.63}", volume.text()));
        }
        earlier_volumes.extend(volume.if_string());

        let propagation =
            mount.get("mountPropagation").one_of(&["None", "HostToContainer", "Bidirectional"]);
        if propagation.text() == "Bidirectional"
            && !container.path("securityContext/privileged").is_true()
        {
            propagation.report("only a privileged container may have a Bidirectional mount");
        }
        mount.get("subPath").follows(names::RELATIVE_PATH);
    }
}

fn check_ports(ports: Field<'_>, pod: &PodSettings<'_>) {
    check_unique(ports.items().map(|port| port.get("name").follows(PORT_NAME)), "ports");
    for port in ports.items() {
        let container_port = port.get("containerPort").required().within(1..=65535);
        let host_port = port.get("hostPort").within(0..=65535);
        if pod.uses_host_network
            && let Some(number) = host_port.integer()
            && number != 0
            && Some(number) != container_port.integer()
        {
            host_port.must_be("the same as containerPort, since hostNetwork is true");
        }
        port.get("protocol").one_of(&PROTOCOLS);
    }
    check_duplicate_ports(ports, "containerPort");
}

fn check_environment(container: Field<'_>) {
    let variables = container.get("env").items();
    let names =
        variables.clone().map(|variable| variable.get("name").with_code(Code::RepeatedEntry));
    check_unique(names, "variables");

    for variable in variables {
        variable.get("name").required().follows(VARIABLE_NAME);
        let value_from = variable.get("valueFrom");
        if value_from.is_set() {
            if variable.get("value").has_content() {
                value_from.report("a variable may have `value` or `valueFrom`, not both");
            }
            check_value_source(value_from);
        }
    }
    for source in container.get("envFrom").items() {
        source.has_exactly_one_of(&["configMapRef", "secretRef"]);
    }
}

fn check_value_source(value_from: Field<'_>) {
    value_from.has_exactly_one_of(&VALUE_SOURCES);
    for reference in value_from.get_each(&["configMapKeyRef", "secretKeyRef"]) {
        reference.get("name").required().follows(names::DNS_SUBDOMAIN);
        reference.get("key").required().follows(names::DATA_KEY);
    }
    let field_ref = value_from.get("fieldRef");
    let path = field_ref.get("fieldPath");
    if field_ref.is_set() && !selects_label_or_annotation(path.text()) {
        path.required().one_of(&POD_FIELD_PATHS);
    }
}

fn selects_label_or_annotation(path: &str) -> bool {
    (path.starts_with("metadata.labels['") || path.starts_with("metadata.annotations['"))
        && path.ends_with("']")
}

fn check_resources(resources: Field<'_>) {
    let limits = resources.get("limits").members();
    let requests = resources.get("requests").members();
    for resource in limits.clone().chain(requests.clone()) {
        resource.key_follows(RESOURCE_NAME);
        if quantity(resource).is_some_and(|amount| amount < 0.0) {
            resource.must_be("0 or more");
        }
    }

    let limits: BTreeMap<&str, Field<'_>> = limits.map(|limit| (limit.key, limit)).collect();
    for request in requests.clone() {
        let is_extended = request.key.contains('/') && !request.key.contains("kubernetes.io/");
        if is_extended && !limits.contains_key(request.key) {
            request.report_key(format_args!("{request} needs a limit too"));
        }
    }
    for request in requests {
        if let Some(&limit) = limits.get(request.key)
            && let Some(requested) = quantity(request)
            && let Some(allowed) = quantity(limit)
            // The margin keeps 0.1 and 100m equal.
            && requested > allowed * (1.0 + 1e-12)
        {
            let limit = limit.as_written().unwrap_or_default();
            request
                .report(format_args!("the request for {request} is over its limit of {limit:.60}"));
        }
    }
}

fn quantity(resource: Field<'_>) -> Option<f64> {
    parse_quantity(resource.as_written()?)
}

fn is_resource_name(name: &str) -> bool {
    if name.contains('/') {
        return names::is_label_key(name);
    }
    matches!(name, "cpu" | "memory" | "ephemeral-storage") || name.starts_with("hugepages-")
}

fn check_probe(probe: Field<'_>, container: Field<'_>) {
    probe.has_exactly_one_of(&["httpGet", "tcpSocket", "exec", "grpc"]);
    probe.path("httpGet/scheme").one_of(&["HTTP", "HTTPS"]);
    for handler in probe.get_each(&["httpGet", "tcpSocket", "grpc"]) {
        let port = handler.get("port").required();
        check_target_port(port);
        if let Some(name) = port.if_string()
            && !container.get("ports").items().any(|declared| declared.get("name").text() == name)
        {
            port.with_code(Code::UnknownPort)
                .report(format_args!("the container has no port named {name:.15}"));
        }
    }

    for key in ["initialDelaySeconds", "timeoutSeconds", "periodSeconds", "failureThreshold"] {
        probe.get(key).at_least(0);
    }
    let threshold = probe.get("successThreshold");
    if probe.key != "readinessProbe" && threshold.integer().is_some_and(|count| count > 1) {
        threshold.must_be("1");
    }
}
