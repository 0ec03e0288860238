//! The rules for a Deployment of the CSV, and for its pod.

use super::context::Context;
use super::field::{Field, repeated, unique};
use super::{container, meta, network};
use crate::bundle::code::Code;
use crate::names::{self, DNS_LABEL, DNS_SUBDOMAIN};
use crate::olm::generated::{CERTIFICATES, service_name};

/// Each source of a volume that names something, with the field that does.
const SOURCES: [(&str, &str); 6] = [
    ("configMap", "name"),
    ("secret", "secretName"),
    ("persistentVolumeClaim", "claimName"),
    ("hostPath", "path"),
    ("csi", "driver"),
    ("nfs", "server"),
];
const HOST_PATH_TYPES: [&str; 7] = [
    "Directory",
    "DirectoryOrCreate",
    "File",
    "FileOrCreate",
    "Socket",
    "CharDevice",
    "BlockDevice",
];
const NODE_OPERATORS: [&str; 6] = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// `serves` is whether it serves a webhook or an API. Where the CSV `lacks_permissions` by a slip,
/// that is why its account is missing.
pub fn check(deployment: Field<'_>, serves: bool, context: &Context<'_>, lacks_permissions: bool) {
    let name = deployment.get("name").required().coded(Code::InvalidName).follows(DNS_SUBDOMAIN);
    if serves && name.is_filled() && !names::is_dns_label(&service_name(name.text())) {
        name.must_be("at most 55 characters with no dot, since OLM names a Service after it");
    }
    meta::labels(deployment.get("label"));
    let spec = deployment.get("spec");
    if !spec.required().is_filled() {
        return;
    }
    let (selector, template) = (spec.get("selector").required(), spec.get("template").required());
    let (labels, pod) = (template.path("metadata/labels"), template.get("spec"));
    meta::selector(selector);
    meta::labels(labels);
    meta::annotations(template.path("metadata/annotations"));
    if selector.is_filled() && !selector.get("matchExpressions").is_filled() {
        selector.get("matchLabels").required();
    }
    if let Some(unmet) = meta::unmet(selector, labels).filter(|_| template.is_filled()) {
        let remedy = "give the template's metadata.labels every label that the selector asks for";
        unmet.remedied(remedy).report("the selector does not match the labels of the pod template");
    }
    rollout(spec);
    if template.is_filled() && pod.required().is_filled() {
        let runs = spec.get("replicas").within(0..=i64::MAX).integer() != Some(0);
        check_pod(pod, serves, runs);
        references(pod, Some(context).filter(|_| runs), lacks_permissions);
    }
}

fn rollout(spec: Field<'_>) {
    let rolling = spec.path("strategy/rollingUpdate");
    let is_zero =
        |key| matches!(rolling.get(key).node().and_then(|it| it.as_written()), Some("0" | "0%"));
    match spec.path("strategy/type").one_of(&["RollingUpdate", "Recreate"]).text() {
        "Recreate" if rolling.is_set() => {
            rolling.report("the strategy Recreate takes no `rollingUpdate`")
        }
        _ if is_zero("maxSurge") && is_zero("maxUnavailable") => {
            rolling.report("`maxSurge` and `maxUnavailable` may not both be 0");
        }
        _ => {}
    }
    rolling.members().for_each(meta::share);
    let ready = spec.get("minReadySeconds").within(0..=i64::MAX).integer().unwrap_or_default();
    if !spec.get("progressDeadlineSeconds").within(ready.saturating_add(1)..=i64::MAX).is_set()
        && ready >= 600
    {
        spec.get("minReadySeconds")
            .must_be("under progressDeadlineSeconds, which is 600 by default");
    }
}

/// Unless it `runs`, no pod is made, and only the template must be sound.
fn check_pod(pod: Field<'_>, serves: bool, runs: bool) {
    let volumes = pod.get("volumes").items();
    unique(volumes.clone().map(|it| it.get("name")), "volumes");
    let added = CERTIFICATES.iter().filter(|_| serves).map(|(name, _)| *name);
    volumes
        .clone()
        .filter(|it| added.clone().all(|own| own != it.get("name").text()))
        .for_each(volume);
    let volumes = volumes.map(|it| it.get("name").text()).chain(added).collect();

    let (first, main) =
        (pod.get("initContainers").items(), pod.get("containers").required().items());
    unique(first.clone().chain(main.clone()).map(|it| it.get("name")), "containers");
    let setting = container::Setting::of(pod, volumes, runs);
    for it in first {
        container::check(it, &setting, false);
        let of_a_service =
            ["livenessProbe", "readinessProbe", "startupProbe", "lifecycle"].map(|key| it.get(key));
        for field in of_a_service
            .into_iter()
            .filter(|field| field.is_set() && !it.get("restartPolicy").is_set())
        {
            field.report(format_args!(
                "an init container has no {field}, unless its restartPolicy is Always"
            ));
        }
    }
    main.for_each(|it| container::check(it, &setting, serves));

    pod.get("restartPolicy").one_of(&["Always"]);
    pod.get("dnsPolicy").one_of(&["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"]);
    pod.get("priorityClassName").follows(DNS_SUBDOMAIN);
    pod.path("dnsConfig/nameservers").items().for_each(|it| _ = it.follows(network::ADDRESS));
    pod.get("hostname").follows(DNS_LABEL);
    for it in ["activeDeadlineSeconds", "ephemeralContainers"].map(|key| pod.get(key)) {
        if it.is_filled() {
            it.report_key(format_args!("a Deployment's pod may not have {it}"));
        }
    }
    for (list, key) in [("imagePullSecrets", "name"), ("hostAliases", "ip")] {
        unique(pod.get(list).coded(Code::RepeatedEntry).items().map(|it| it.get(key)), list);
    }
    container::security(pod.get("securityContext"));
    scheduling(pod);
}

fn volume(volume: Field<'_>) {
    volume.get("name").required().follows(DNS_LABEL);
    volume.path("hostPath/type").one_of(&HOST_PATH_TYPES);
    for source in volume.path("projected/sources").items() {
        source.path("serviceAccountToken/expirationSeconds").within(600..=1 << 32);
    }
    let kinds = SOURCES.iter().map(|(source, _)| *source);
    volume
        .has_one_of(&Vec::from_iter(kinds.chain(["emptyDir", "projected", "downwardAPI"])), false);
    for (source, key) in SOURCES.map(|(source, key)| (volume.get(source), key)) {
        if source.is_set() {
            source.get(key).required();
        }
    }
    for source in ["configMap", "secret", "projected", "downwardAPI"].map(|key| volume.get(key)) {
        source
            .get("defaultMode")
            .remedied("write the mode in octal, as 0644, or as 420")
            .within(0..=0o777);
        source
            .get("items")
            .items()
            .for_each(|it| _ = it.get("path").required().follows(names::RELATIVE_PATH));
    }
}

fn scheduling(pod: Field<'_>) {
    meta::labels(pod.get("nodeSelector"));
    for toleration in pod.get("tolerations").items() {
        toleration.get("effect").one_of(&["NoSchedule", "PreferNoSchedule", "NoExecute"]);
        let (key, value) =
            (toleration.get("key").follows(names::LABEL_KEY), toleration.get("value"));
        match toleration.get("operator").one_of(&["Equal", "Exists", "Lt", "Gt"]).text() {
            "Exists" if value.is_filled() => value.report("the operator Exists takes no `value`"),
            "Exists" => {}
            _ => _ = key.required(),
        }
    }
    let preferred = |affinity: Field<'_>| {
        affinity
            .get(PREFERRED)
            .items()
            .for_each(|it| _ = it.get("weight").required().within(1..=100))
    };
    let nodes = pod.path("affinity/nodeAffinity");
    preferred(nodes);
    let terms = nodes.get(PREFERRED).items().map(|it| it.get("preference"));
    for term in terms.chain(nodes.get(REQUIRED).get("nodeSelectorTerms").items()) {
        term.get("matchExpressions").items().for_each(|it| meta::requirement(it, &NODE_OPERATORS));
    }
    for pods in ["affinity/podAffinity", "affinity/podAntiAffinity"].map(|path| pod.path(path)) {
        preferred(pods);
        let terms = pods.get(PREFERRED).items().map(|it| it.get("podAffinityTerm"));
        for term in terms.chain(pods.get(REQUIRED).items()) {
            term.get("topologyKey").required().follows(names::LABEL_KEY);
            meta::selector(term.get("labelSelector"));
        }
    }
    let spread = pod.get("topologySpreadConstraints").items();
    for it in spread.clone() {
        it.get("maxSkew").required().within(1..=i64::MAX);
        it.get("topologyKey").required();
        it.get("whenUnsatisfiable").required().one_of(&["DoNotSchedule", "ScheduleAnyway"]);
    }
    let identity = |it: Field<'_>| {
        ["topologyKey", "whenUnsatisfiable"].map(|key| it.get(key).text().to_owned())
    };
    repeated(spread, identity)
        .for_each(|it| it.report("an earlier constraint has this topologyKey"));
}

/// The cluster may have these, or the operator may make them.
fn references(pod: Field<'_>, context: Option<&Context<'_>>, lacks_permissions: bool) {
    let both = ["serviceAccountName", "serviceAccount"].map(|key| pod.get(key));
    let account = both.into_iter().find(|it| it.is_filled()).map(|it| it.follows(DNS_SUBDOMAIN));
    let Some(Context { accounts, priority_classes, .. }) = context else { return };
    let lacks = |field: Field<'_>, code, kind| {
        field
            .coded(code)
            .report(format_args!("nothing in the bundle creates the {kind} {:.253}", field.text()));
    };
    if let Some(account) = account
        .filter(|it| !lacks_permissions && it.text() != "default" && !accounts.contains(it.text()))
    {
        lacks(account, Code::MissingServiceAccount, "ServiceAccount");
    }
    let class = pod.get("priorityClassName");
    if class.is_filled()
        && !class.text().starts_with("system-")
        && !priority_classes.contains(class.text())
    {
        lacks(class, Code::MissingPriorityClass, "PriorityClass");
    }
}
