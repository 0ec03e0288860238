//! The rules for a container.

use std::collections::{BTreeMap, BTreeSet};

use super::field::{Field, check_unique};
use super::network::{PROTOCOLS, check_duplicate_ports};
use super::probe::{self, PROBES};
use super::{environment, resources, security, volume};
use crate::names::{self, DNS_LABEL, PORT_NAME, Rule};
use crate::oci::reference::Reference;
use crate::olm::generated::CERTIFICATES;

const IMAGE: Rule = Rule {
    holds: |text| text.trim() == text && !text.contains("://") && Reference::parse(text).is_ok(),
    words: "a reference such as example.com/team/operator:v1, with the repository in lower case",
};

/// What the rules for a container need to know about its pod.
pub struct PodSettings<'a> {
    pub security: security::PodSecurity<'a>,
    pub uses_host_network: bool,
    pub grace_period_seconds: i64,
    /// The name of each volume, and whether it comes from a claim.
    pub volumes: BTreeMap<&'a str, bool>,
    pub resource_claims: BTreeSet<&'a str>,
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
    if container.get("restartPolicy").text() != "Always" {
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
    environment::check(container);
    resources::check(container.get("resources"), &pod.resource_claims);
    check_resize_policy(container.get("resizePolicy"));
    probe::check(container, pod.grace_period_seconds);
    check_mounts(container, pod, gets_certificates);
    let security_context = container.get("securityContext");
    security::check_container(security_context, &pod.security);

    // The API server accepts these two mistakes, and only the kubelet refuses them.
    if pod.will_run {
        image.follows(IMAGE);
        security::check_run_as_non_root(security_context, &pod.security);
    }
}

fn check_resize_policy(policies: Field<'_>) {
    check_unique(policies.items().map(|policy| policy.get("resourceName")), "policies");
    for policy in policies.items() {
        policy.get("resourceName").required().one_of(&["cpu", "memory"]);
        policy.get("restartPolicy").required().one_of(&["NotRequired", "RestartContainer"]);
    }
}

fn check_mounts(container: Field<'_>, pod: &PodSettings<'_>, gets_certificates: bool) {
    let mounts = container.get("volumeMounts").items();
    let is_privileged = container.path("securityContext/privileged").is_true();
    let mut earlier_volumes = BTreeSet::new();
    for mount in mounts.clone() {
        let path = mount.get("mountPath").required().text();
        // OLM replaces a mount at the path of a certificate, unless it meets a mount of that
        // certificate's volume first.
        let is_replaced = gets_certificates
            && CERTIFICATES.iter().any(|&(certificate_volume, certificate_path)| {
                certificate_path == path && !earlier_volumes.contains(certificate_volume)
            });
        if !is_replaced {
            check_volume_exists(mount.get("name"), pod);
            check_mount(mount, is_privileged);
        }
        earlier_volumes.extend(mount.get("name").if_string());
    }

    let devices = container.get("volumeDevices").items();
    for device in devices.clone() {
        let name = device.get("name");
        check_volume_exists(name, pod);
        if pod.volumes.get(name.text()) == Some(&false) || !earlier_volumes.insert(name.text()) {
            name.must_be("the volume of a claim, which the container uses only here");
        }
        device.get("devicePath").required().follows(volume::HOST_PATH);
    }
    let mount_paths = mounts.map(|mount| mount.get("mountPath"));
    check_unique(mount_paths.chain(devices.map(|device| device.get("devicePath"))), "mounts");
}

fn check_volume_exists(name: Field<'_>, pod: &PodSettings<'_>) {
    if name.required().has_content() && !pod.volumes.contains_key(name.text()) {
        name.with_remedy("add the volume to the pod, or remove the mount")
            .report(format_args!("the pod has no volume named {:.63}", name.text()));
    }
}

fn check_mount(mount: Field<'_>, is_privileged: bool) {
    let propagation = mount.get("mountPropagation").not_empty();
    propagation.one_of(&["None", "HostToContainer", "Bidirectional"]);
    if propagation.text() == "Bidirectional" && !is_privileged {
        propagation.report("only a privileged container may have a Bidirectional mount");
    }

    let recursive = mount.get("recursiveReadOnly").not_empty();
    let may_be_recursive =
        mount.get("readOnly").is_true() && matches!(propagation.text(), "" | "None");
    if matches!(recursive.text(), "Enabled" | "IfPossible") && !may_be_recursive {
        recursive.only_for("a mount with `readOnly: true` and no propagation");
    }
    recursive.one_of(&["Disabled", "IfPossible", "Enabled"]);

    let expression = mount.get("subPathExpr").follows(names::RELATIVE_PATH);
    if mount.get("subPath").follows(names::RELATIVE_PATH).has_content() && expression.has_content()
    {
        expression.only_for("a mount without `subPath`");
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
