//! The rules for a container.

use std::collections::{BTreeMap, BTreeSet};

use super::field::{Field, repeated, unique};
use crate::bundle::code::Code;
use crate::k8s::parse_quantity;
use crate::names::{self, DNS_LABEL, PORT_NAME, Rule};
use crate::oci::reference::Reference;
use crate::olm::generated::CERTIFICATES;

pub const PROTOCOLS: [&str; 3] = ["TCP", "UDP", "SCTP"];
const VALUE_SOURCES: [&str; 5] =
    ["fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef"];
const POD_FIELDS: [&str; 9] = [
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
const VARIABLE: Rule = Rule {
    holds: |text| text.bytes().all(|byte| (b' '..=b'~').contains(&byte) && byte != b'='),
    words: "printable ASCII with no '='",
};
const IMAGE: Rule = Rule {
    holds: |text| text.trim() == text && !text.contains("://") && Reference::parse(text).is_ok(),
    words: "a reference such as example.com/team/operator:v1, with the repository in lower case",
};
const RESOURCE: Rule = Rule {
    holds: |text| match text.contains('/') {
        true => names::is_label_key(text),
        false => {
            matches!(text, "cpu" | "memory" | "ephemeral-storage") || text.starts_with("hugepages-")
        }
    },
    words: "cpu, memory, ephemeral-storage, hugepages-SIZE or DOMAIN/NAME",
};

/// What a container's pod has to do with it.
pub struct Setting<'a> {
    run_as_non_root: Field<'a>,
    run_as_user: Field<'a>,
    is_on_host: bool,
    volumes: BTreeSet<&'a str>,
    runs: bool,
}

impl<'a> Setting<'a> {
    pub fn of(pod: Field<'a>, volumes: BTreeSet<&'a str>, runs: bool) -> Self {
        let [run_as_non_root, run_as_user] =
            ["runAsNonRoot", "runAsUser"].map(|key| pod.get("securityContext").get(key));
        Self {
            run_as_non_root,
            run_as_user,
            is_on_host: pod.get("hostNetwork").is_true(),
            volumes,
            runs,
        }
    }
}

/// Where it `serves` a webhook or an API, OLM replaces its mounts of certificates.
pub fn check(container: Field<'_>, setting: &Setting<'_>, serves: bool) {
    container.get("name").required().follows(DNS_LABEL);
    let image = container.get("image").required();
    container.get("imagePullPolicy").one_of(&["Always", "IfNotPresent", "Never"]);
    container.get("terminationMessagePolicy").one_of(&["File", "FallbackToLogsOnError"]);
    ports(container.get("ports"), setting.is_on_host);
    environment(container);
    resources(container.get("resources"));
    probes(container);
    for hook in container.get("lifecycle").members().filter(|it| it.key != "stopSignal") {
        hook.has_one_of(&["exec", "httpGet", "tcpSocket", "sleep"], true);
    }

    let mounts = container.get("volumeMounts").items();
    unique(mounts.clone().map(|it| it.get("mountPath")), "mounts");
    for (index, mount) in mounts.clone().enumerate() {
        let (name, path) = (mount.get("name").required(), mount.get("mountPath").required().text());
        // OLM looks no further than a mount of its own volume.
        let is_first = |own| mounts.clone().take(index).all(|it| it.get("name").text() != own);
        let is_replaced =
            serves && CERTIFICATES.iter().any(|&(own, at)| at == path && is_first(own));
        if name.is_filled() && !is_replaced && !setting.volumes.contains(name.text()) {
            let message = format_args!("the pod has no volume named {:.63}", name.text());
            name.remedied("add the volume to the pod, or remove the mount").report(message);
        }
        let propagation =
            mount.get("mountPropagation").one_of(&["None", "HostToContainer", "Bidirectional"]);
        if propagation.text() == "Bidirectional"
            && !container.path("securityContext/privileged").is_true()
        {
            propagation.report("only a privileged container may have a Bidirectional mount");
        }
        mount.get("subPath").follows(names::RELATIVE_PATH);
    }

    let context = container.get("securityContext");
    security(context);
    let escalates = context.get("allowPrivilegeEscalation");
    if escalates.boolean() == Some(false) && context.get("privileged").is_true() {
        escalates.must_be("true in a privileged container");
    }
    // It is the kubelet that refuses these two.
    if setting.runs {
        image.follows(IMAGE);
        let [non_root, user] = [setting.run_as_non_root, setting.run_as_user].map(|of_pod| {
            Some(context.get(of_pod.key)).filter(|own| own.is_set()).unwrap_or(of_pod)
        });
        if non_root.is_true() && user.integer() == Some(0) {
            user.must_be("another user than root, since runAsNonRoot is true");
        }
    }
}

/// Of a pod or a container.
pub fn security(context: Field<'_>) {
    for key in ["runAsUser", "runAsGroup", "fsGroup"] {
        context.get(key).within(0..=i32::MAX.into());
    }
    let profile = context.get("seccompProfile");
    let types = ["RuntimeDefault", "Localhost", "Unconfined"];
    if profile.is_set() && profile.get("type").required().one_of(&types).text() == "Localhost" {
        profile.get("localhostProfile").required();
    }
}

/// A number, or the name of a container's port.
pub fn target_port(port: Field<'_>) {
    match port.node().and_then(|it| it.text()) {
        Some(text) if text.parse::<u16>().is_ok() => port.must_be("a number or a port's name"),
        Some(_) => _ = port.follows(PORT_NAME),
        None => _ = port.within(1..=65535),
    }
}

fn ports(ports: Field<'_>, is_on_host: bool) {
    unique(ports.items().map(|it| it.get("name").follows(PORT_NAME)), "ports");
    for port in ports.items() {
        port.get("containerPort").required().within(1..=65535);
        let outer = port.get("hostPort").within(0..=65535).integer().filter(|it| *it != 0);
        if is_on_host && outer.is_some() && outer != port.get("containerPort").integer() {
            port.get("hostPort").must_be("the same as containerPort, since hostNetwork is true");
        }
        port.get("protocol").one_of(&PROTOCOLS);
    }
    repeated_ports(ports, "containerPort");
}

pub fn repeated_ports<'a>(ports: Field<'a>, key: &'a str) {
    let protocol = |port: Field<'a>| Some(port.get("protocol").text()).filter(|it| !it.is_empty());
    let identity = |port: Field<'a>| (port.get(key).integer(), protocol(port).unwrap_or("TCP"));
    for port in repeated(ports.items().filter(|it| it.get(key).is_set()), identity) {
        port.get(key).report("an earlier port has the same number and protocol");
    }
}

fn environment(container: Field<'_>) {
    let variables = container.get("env").items();
    unique(variables.clone().map(|it| it.get("name").coded(Code::RepeatedEntry)), "variables");
    for variable in variables {
        variable.get("name").required().follows(VARIABLE);
        let from = variable.get("valueFrom");
        if from.is_set() && variable.get("value").is_filled() {
            from.report("a variable may have `value` or `valueFrom`, not both");
        }
        from.has_one_of(&VALUE_SOURCES, true);
        for source in ["configMapKeyRef", "secretKeyRef"]
            .map(|key| from.get(key))
            .into_iter()
            .filter(|it| it.is_set())
        {
            source.get("name").required().follows(names::DNS_SUBDOMAIN);
            source.get("key").required().follows(names::DATA_KEY);
        }
        let path = from.path("fieldRef/fieldPath");
        let picks = |map| {
            path.text()
                .strip_prefix(map)
                .is_some_and(|it| it.starts_with("['") && it.ends_with("']"))
        };
        if from.get("fieldRef").is_set()
            && !picks("metadata.labels")
            && !picks("metadata.annotations")
        {
            path.required().one_of(&POD_FIELDS);
        }
    }
    for all in container.get("envFrom").items() {
        all.has_one_of(&["configMapRef", "secretRef"], true);
    }
}

fn resources(resources: Field<'_>) {
    let amount = |it: Field<'_>| parse_quantity(it.node()?.as_written()?);
    let (limits, requests) =
        (resources.get("limits").members(), resources.get("requests").members());
    for it in limits.clone().chain(requests.clone()) {
        it.key_follows(RESOURCE);
        if amount(it).is_some_and(|amount| amount < 0.0) {
            it.must_be("0 or more");
        }
    }
    let limits = BTreeMap::from_iter(limits.map(|it| (it.key, it)));
    let is_extended = |name: &str| name.contains('/') && !name.contains("kubernetes.io/");
    for request in requests.clone().filter(|it| is_extended(it.key) && !limits.contains_key(it.key))
    {
        request.report_key(format_args!("{request} needs a limit too"));
    }
    for (request, limit) in requests.filter_map(|it| Some((it, *limits.get(it.key)?))) {
        // The margin keeps 0.1 and 100m equal.
        if amount(request)
            .zip(amount(limit))
            .is_some_and(|(asked, most)| asked > most * (1.0 + 1e-12))
        {
            let most = limit.node().and_then(|it| it.as_written()).unwrap_or_default();
            request
                .report(format_args!("the request for {request} is over its limit of {most:.60}"));
        }
    }
}

fn probes(container: Field<'_>) {
    for probe in ["livenessProbe", "readinessProbe", "startupProbe"].map(|key| container.get(key)) {
        probe.has_one_of(&["httpGet", "tcpSocket", "exec", "grpc"], true);
        probe.path("httpGet/scheme").one_of(&["HTTP", "HTTPS"]);
        for handler in ["httpGet", "tcpSocket", "grpc"]
            .map(|key| probe.get(key))
            .into_iter()
            .filter(|it| it.is_set())
        {
            let port = handler.get("port").required();
            target_port(port);
            let named = port.node().and_then(|it| it.text());
            let has = |name| container.get("ports").items().any(|it| it.get("name").text() == name);
            if let Some(name) = named.filter(|name| !has(*name)) {
                let message = format_args!("the container has no port named {name:.15}");
                port.coded(Code::UnknownPort).report(message);
            }
        }
        for key in ["initialDelaySeconds", "timeoutSeconds", "periodSeconds", "failureThreshold"] {
            probe.get(key).within(0..=i64::MAX);
        }
        let successes = probe.get("successThreshold");
        if probe.key != "readinessProbe" && successes.integer().is_some_and(|it| it > 1) {
            successes.must_be("1");
        }
    }
}
