//! The rules for the spec of a Deployment's pod, including its volumes and its scheduling.

use std::collections::BTreeSet;

use super::container::{self, PodSettings};
use super::field::{Field, check_unique, duplicates};
use super::{metadata, network};
use crate::bundle::Code;
use crate::names::{self, DNS_LABEL, DNS_SUBDOMAIN};
use crate::olm::generated::CERTIFICATES;

/// The common sources of a volume, each with the field that it requires, if there is one.
const VOLUME_SOURCES: [(&str, Option<&str>); 9] = [
    ("configMap", Some("name")),
    ("secret", Some("secretName")),
    ("persistentVolumeClaim", Some("claimName")),
    ("hostPath", Some("path")),
    ("csi", Some("driver")),
    ("nfs", Some("server")),
    ("emptyDir", None),
    ("projected", None),
    ("downwardAPI", None),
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
const NODE_SELECTOR_OPERATORS: [&str; 6] = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];
const REQUIRED_TERMS: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED_TERMS: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// The two flags are described at [`PodSettings`].
pub fn check(pod: Field<'_>, gets_certificates: bool, will_run: bool) {
    let volumes = check_volumes(pod.get("volumes"), gets_certificates);

    let init_containers = pod.get("initContainers").items();
    let containers = pod.get("containers").required().items();
    let all_containers = init_containers.clone().chain(containers.clone());
    check_unique(all_containers.map(|container| container.get("name")), "containers");
    let settings = PodSettings {
        run_as_non_root: pod.path("securityContext/runAsNonRoot"),
        run_as_user: pod.path("securityContext/runAsUser"),
        uses_host_network: pod.get("hostNetwork").is_true(),
        volumes,
        will_run,
        gets_certificates,
    };
    for container in init_containers {
        container::check_init(container, &settings);
    }
    for container in containers {
        container::check_main(container, &settings);
    }

    pod.get("restartPolicy").one_of(&["Always"]);
    pod.get("dnsPolicy").one_of(&["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"]);
    pod.get("priorityClassName").follows(DNS_SUBDOMAIN);
    for nameserver in pod.path("dnsConfig/nameservers").items() {
        nameserver.follows(network::IP_ADDRESS);
    }
    pod.get("hostname").follows(DNS_LABEL);
    for field in pod.get_each(&["activeDeadlineSeconds", "ephemeralContainers"]) {
        if field.has_content() {
            field.report_key(format_args!("a Deployment's pod may not have {field}"));
        }
    }
    for (list, key) in [("imagePullSecrets", "name"), ("hostAliases", "ip")] {
        let entries = pod.get(list).with_code(Code::RepeatedEntry).items();
        check_unique(entries.map(|entry| entry.get(key)), list);
    }
    container::check_security_context(pod.get("securityContext"));

    metadata::check_labels(pod.get("nodeSelector"));
    for toleration in pod.get("tolerations").items() {
        check_toleration(toleration);
    }
    check_node_affinity(pod.path("affinity/nodeAffinity"));
    check_pod_affinity(pod.path("affinity/podAffinity"));
    check_pod_affinity(pod.path("affinity/podAntiAffinity"));
    check_topology_spread(pod.get("topologySpreadConstraints"));
}

/// Returns the names of the pod's volumes, including those that OLM adds.
fn check_volumes(volumes: Field<'_>, gets_certificates: bool) -> BTreeSet<&str> {
    check_unique(volumes.items().map(|volume| volume.get("name")), "volumes");

    let mut added_by_olm = BTreeSet::new();
    if gets_certificates {
        added_by_olm.extend(CERTIFICATES.map(|(name, _path)| name));
    }
    let mut names = added_by_olm.clone();
    for volume in volumes.items() {
        let name = volume.get("name").text();
        // OLM replaces a volume that has the name of one of its own.
        if !added_by_olm.contains(name) {
            check_volume(volume);
        }
        names.insert(name);
    }
    names
}

fn check_volume(volume: Field<'_>) {
    volume.get("name").required().follows(DNS_LABEL);
    volume.path("hostPath/type").one_of(&HOST_PATH_TYPES);
    for source in volume.path("projected/sources").items() {
        source.path("serviceAccountToken/expirationSeconds").within(600..=1 << 32);
    }

    volume.has_at_most_one_of(&VOLUME_SOURCES.map(|(source, _)| source));
    for (source, required_key) in VOLUME_SOURCES {
        let source = volume.get(source);
        if source.is_set()
            && let Some(key) = required_key
        {
            source.get(key).required();
        }
    }

    for source in volume.get_each(&["configMap", "secret", "projected", "downwardAPI"]) {
        source
            .get("defaultMode")
            .with_remedy("write the mode in octal, as 0644, or as 420")
            .within(0..=0o777);
        for item in source.get("items").items() {
            item.get("path").required().follows(names::RELATIVE_PATH);
        }
    }
}

fn check_toleration(toleration: Field<'_>) {
    toleration.get("effect").one_of(&["NoSchedule", "PreferNoSchedule", "NoExecute"]);
    let key = toleration.get("key").follows(names::LABEL_KEY);
    let value = toleration.get("value");
    let operator = toleration.get("operator").one_of(&["Equal", "Exists", "Lt", "Gt"]).text();
    if operator != "Exists" {
        key.required();
    } else if value.has_content() {
        value.report("the operator Exists takes no `value`");
    }
}

fn check_node_affinity(affinity: Field<'_>) {
    check_weights(affinity);
    let preferred = affinity.get(PREFERRED_TERMS).items().map(|term| term.get("preference"));
    let required = affinity.get(REQUIRED_TERMS).get("nodeSelectorTerms").items();
    for term in preferred.chain(required) {
        for expression in term.get("matchExpressions").items() {
            metadata::check_match_expression(expression, &NODE_SELECTOR_OPERATORS);
        }
    }
}

fn check_pod_affinity(affinity: Field<'_>) {
    check_weights(affinity);
    let preferred = affinity.get(PREFERRED_TERMS).items().map(|term| term.get("podAffinityTerm"));
    for term in preferred.chain(affinity.get(REQUIRED_TERMS).items()) {
        term.get("topologyKey").required().follows(names::LABEL_KEY);
        metadata::check_selector(term.get("labelSelector"));
    }
}

fn check_weights(affinity: Field<'_>) {
    for term in affinity.get(PREFERRED_TERMS).items() {
        term.get("weight").required().within(1..=100);
    }
}

fn check_topology_spread<'a>(constraints: Field<'a>) {
    for constraint in constraints.items() {
        constraint.get("maxSkew").required().at_least(1);
        constraint.get("topologyKey").required();
        constraint.get("whenUnsatisfiable").required().one_of(&["DoNotSchedule", "ScheduleAnyway"]);
    }
    let identity = |constraint: Field<'a>| {
        (constraint.get("topologyKey").text(), constraint.get("whenUnsatisfiable").text())
    };
    for constraint in duplicates(constraints.items(), identity) {
        constraint.report("an earlier constraint has this topologyKey");
    }
}
