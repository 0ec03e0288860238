//! Compares what a pod may do to its node, by the fields that the Pod Security Standards restrict.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::{Container, PodSpec, SecurityContext};

use super::change::{Change, Changes, Code, short_list};
use super::pair::Pair;
use crate::k8s::PodSpecExt;
use crate::olm::{Csv, DeploymentDescription};

/// Linux has 41.
const MAX_CAPABILITIES: usize = 64;
const APPARMOR_ANNOTATION_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";
/// It includes every capability.
const PRIVILEGED: &str = "privileged mode";
const NO_APPARMOR: Privilege = Privilege::Setting("the AppArmor profile Unconfined");

/// Something that a container may do, and that a container with default settings may not.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Privilege {
    /// Holds the words for a setting that is either on or off.
    Setting(&'static str),
    Capability(String),
    HostPath {
        path: String,
        is_writable: bool,
    },
    HostPort(i32),
    SeLinuxType(String),
    SecurityContextConstraint(String),
}

/// Something that a container gives up, and that a container with default settings does not.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Restriction {
    /// Holds the words for a setting that is either on or off.
    Setting(&'static str),
    DroppedCapability(String),
}

/// The security settings of one container, including those that it inherits from its pod.
#[derive(Default)]
struct Access {
    privileges: BTreeSet<Privilege>,
    restrictions: BTreeSet<Restriction>,
}

/// The containers of one Deployment, by name.
type Containers<'a> = BTreeMap<&'a str, Access>;

pub fn compare(csvs: Pair<&Csv>, all: &mut Vec<Change>) {
    let Pair { old, new } = csvs.map(containers_by_deployment);
    let removed_deployments = old.iter().filter(|(name, _)| !new.contains_key(*name));
    let baseline_of_new_deployment = Access::baseline(
        removed_deployments.flat_map(|(_, containers)| containers.values()).collect(),
        old.values().flat_map(Containers::values).collect(),
    );

    for (deployment, containers) in &new {
        let changes = &mut Changes::of("Deployment", deployment, all);
        let Some(old_containers) = old.get(deployment) else {
            report_gains(containers, |_| &baseline_of_new_deployment, changes);
            continue;
        };
        let removed = old_containers.iter().filter(|(name, _)| !containers.contains_key(*name));
        let baseline_of_new_container = Access::baseline(
            removed.map(|(_, access)| access).collect(),
            old_containers.values().collect(),
        );
        let baseline = |name: &str| old_containers.get(name).unwrap_or(&baseline_of_new_container);
        report_gains(containers, baseline, changes);
    }
    compare_sysctls(csvs, all);
}

/// Containers that gain the same thing share one change.
fn report_gains<'a>(
    containers: &Containers<'_>,
    baseline_of: impl Fn(&str) -> &'a Access,
    changes: &mut Changes<'_>,
) {
    let mut containers_by_gain: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (name, access) in containers {
        for gain in access.gains_over(baseline_of(name)) {
            containers_by_gain.entry(gain).or_default().push(name);
        }
    }
    for (gain, names) in containers_by_gain {
        changes.add(Code::PodPrivilegeAdded, format!("{gain}, in {}", short_list(names)));
    }
}

fn compare_sysctls(csvs: Pair<&Csv>, all: &mut Vec<Change>) {
    let Pair { old, new } = csvs.map(sysctls_by_deployment);
    let of_all_old: BTreeSet<&str> = old.values().flatten().copied().collect();
    for (deployment, sysctls) in new {
        let gained = short_list(sysctls.difference(old.get(deployment).unwrap_or(&of_all_old)));
        if !gained.is_empty() {
            Changes::of("Deployment", deployment, all)
                .add(Code::PodPrivilegeAdded, format!("gains the sysctls {gained}"));
        }
    }
}

fn sysctls_by_deployment(csv: &Csv) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut by_deployment = BTreeMap::new();
    for deployment in &csv.strategy().deployments {
        let context = deployment.pod_spec().and_then(|pod| pod.security_context.as_ref());
        let sysctls = context.and_then(|context| context.sysctls.as_deref()).unwrap_or_default();
        let names = sysctls.iter().map(|sysctl| sysctl.name.as_str()).collect();
        by_deployment.insert(deployment.name.as_str(), names);
    }
    by_deployment
}

fn containers_by_deployment(csv: &Csv) -> BTreeMap<&str, Containers<'_>> {
    let mut by_deployment: BTreeMap<&str, Containers<'_>> = BTreeMap::new();
    for deployment in &csv.strategy().deployments {
        let Some(pod) = deployment.pod_spec() else { continue };
        let host_paths = host_paths_by_volume(pod);
        let has_no_token = has_no_token(pod);
        for container in pod.all_containers() {
            let mut access = Access::default();
            access.add_host_namespaces(pod);
            access.restrict_if(has_no_token, "automountServiceAccountToken: false");
            access.add_security_context(&effective_security_context(pod, container));
            access.add_ports_and_mounts(container, &host_paths);
            access.add_annotations(csv, deployment, &container.name);
            by_deployment.entry(&deployment.name).or_default().insert(&container.name, access);
        }
    }
    by_deployment
}

/// Such a pod cannot use the permissions of its account.
fn has_no_token(pod: &PodSpec) -> bool {
    let projections = pod.volumes.iter().flatten().filter_map(|volume| volume.projected.as_ref());
    let mut sources = projections.flat_map(|projection| projection.sources.iter().flatten());
    pod.automount_service_account_token == Some(false)
        && sources.all(|source| source.service_account_token.is_none())
}

fn host_paths_by_volume(pod: &PodSpec) -> BTreeMap<&str, &str> {
    let mut paths = BTreeMap::new();
    for volume in pod.volumes.iter().flatten() {
        if let Some(source) = &volume.host_path
            && !source.path.is_empty()
        {
            paths.insert(volume.name.as_str(), source.path.as_str());
        }
    }
    paths
}

/// The container's own security context, with the pod's values for the fields that we compare and
/// that the container does not set.
fn effective_security_context(pod: &PodSpec, container: &Container) -> SecurityContext {
    let mut context = container.security_context.clone().unwrap_or_default();
    let Some(of_pod) = &pod.security_context else { return context };

    context.run_as_user = context.run_as_user.or(of_pod.run_as_user);
    context.run_as_non_root = context.run_as_non_root.or(of_pod.run_as_non_root);
    if context.seccomp_profile.as_ref().is_none_or(|profile| profile.type_.is_empty()) {
        context.seccomp_profile.clone_from(&of_pod.seccomp_profile);
    }
    if context.app_armor_profile.as_ref().is_none_or(|profile| profile.type_.is_empty()) {
        context.app_armor_profile.clone_from(&of_pod.app_armor_profile);
    }
    if context.se_linux_options.as_ref().is_none_or(|options| options.type_.is_none()) {
        context.se_linux_options.clone_from(&of_pod.se_linux_options);
    }
    if context.windows_options.as_ref().is_none_or(|options| options.host_process.is_none()) {
        context.windows_options.clone_from(&of_pod.windows_options);
    }
    context
}

/// Reading a container's settings.
impl Access {
    fn allow_if(&mut self, is_set: bool, words: &'static str) {
        if is_set {
            self.privileges.insert(Privilege::Setting(words));
        }
    }

    fn restrict_if(&mut self, is_set: bool, words: &'static str) {
        if is_set {
            self.restrictions.insert(Restriction::Setting(words));
        }
    }

    fn add_host_namespaces(&mut self, pod: &PodSpec) {
        self.allow_if(pod.host_network == Some(true), "the host's network");
        self.allow_if(pod.host_pid == Some(true), "the host's processes");
        self.allow_if(pod.host_ipc == Some(true), "the host's IPC");
        self.restrict_if(pod.host_users == Some(false), "a user namespace of its own");
    }

    fn add_security_context(&mut self, context: &SecurityContext) {
        let seccomp = context.seccomp_profile.as_ref().map_or("", |profile| &profile.type_);
        let host_process =
            context.windows_options.as_ref().and_then(|options| options.host_process);
        self.allow_if(context.privileged == Some(true), PRIVILEGED);
        self.allow_if(host_process == Some(true), "a process on the host");
        self.allow_if(context.run_as_user == Some(0), "the user root");
        self.allow_if(context.proc_mount.as_deref() == Some("Unmasked"), "an unmasked /proc");
        self.allow_if(seccomp == "Unconfined", "the seccomp profile Unconfined");
        if context.app_armor_profile.as_ref().is_some_and(|profile| profile.type_ == "Unconfined") {
            self.privileges.insert(NO_APPARMOR);
        }
        if let Some(options) = &context.se_linux_options
            && let Some(name) = &options.type_
        {
            self.privileges.insert(Privilege::SeLinuxType(format!("{name:.100}")));
        }

        let cannot_escalate = context.allow_privilege_escalation == Some(false);
        let is_non_root = context.run_as_non_root == Some(true)
            || context.run_as_user.is_some_and(|user| user > 0);
        self.restrict_if(cannot_escalate, "allowPrivilegeEscalation: false");
        self.restrict_if(is_non_root, "runAsNonRoot");
        self.restrict_if(context.read_only_root_filesystem == Some(true), "readOnlyRootFilesystem");
        self.restrict_if(matches!(seccomp, "RuntimeDefault" | "Localhost"), "a seccomp profile");

        if let Some(capabilities) = &context.capabilities {
            self.privileges.extend(capability_names(&capabilities.add).map(Privilege::Capability));
            let dropped = capability_names(&capabilities.drop).take(MAX_CAPABILITIES);
            self.restrictions.extend(dropped.map(Restriction::DroppedCapability));
        }
    }

    fn add_ports_and_mounts(&mut self, container: &Container, host_paths: &BTreeMap<&str, &str>) {
        for port in container.ports.iter().flatten() {
            if let Some(number @ 1..) = port.host_port {
                self.privileges.insert(Privilege::HostPort(number));
            }
        }
        for mount in container.volume_mounts.iter().flatten() {
            let is_bidirectional = mount.mount_propagation.as_deref() == Some("Bidirectional");
            self.allow_if(is_bidirectional, "mounts that reach the host");

            if let Some(volume_path) = host_paths.get(mount.name.as_str()) {
                let sub_path = mount.sub_path.as_deref().unwrap_or_default();
                let joined = Path::new(volume_path).join(sub_path.trim_start_matches('/'));
                let normalized: PathBuf = joined.components().collect();
                self.privileges.insert(Privilege::HostPath {
                    path: format!("{:.500}", normalized.to_string_lossy()),
                    is_writable: mount.read_only != Some(true),
                });
            }
        }
    }

    fn add_annotations(&mut self, csv: &Csv, deployment: &DeploymentDescription, container: &str) {
        // OLM copies the CSV's annotations over those of the pod template.
        let annotation = |key: &str| {
            let of_csv = csv.metadata.annotations.as_ref().and_then(|all| all.get(key));
            let of_pod =
                || deployment.spec.template.metadata.as_ref()?.annotations.as_ref()?.get(key);
            of_csv.or_else(of_pod).map(String::as_str)
        };
        if annotation(&format!("{APPARMOR_ANNOTATION_PREFIX}{container}")) == Some("unconfined") {
            self.privileges.insert(NO_APPARMOR);
        }
        if let Some(name) = annotation("openshift.io/required-scc")
            && !name.starts_with("restricted")
        {
            self.privileges.insert(Privilege::SecurityContextConstraint(format!("{name:.100}")));
        }
    }
}

/// Container runtimes accept any letter case, with or without `CAP_`.
fn capability_names(list: &Option<Vec<String>>) -> impl Iterator<Item = String> {
    let names = list.iter().flatten().filter(|name| !name.is_empty());
    names.map(|name| name.to_uppercase().trim_start_matches("CAP_").to_owned())
}

/// Comparing two containers.
impl Access {
    /// What a new container is compared with. It may be one of the `removed` containers under a new
    /// name. If none was removed, it should have the restrictions that `all_old` containers shared.
    fn baseline(removed: Vec<&Self>, all_old: Vec<&Self>) -> Self {
        let privileges = removed.iter().flat_map(|access| &access.privileges).cloned().collect();
        let peers = if removed.is_empty() { all_old } else { removed };
        let mut restrictions =
            peers.first().map(|first| first.restrictions.clone()).unwrap_or_default();
        for peer in peers {
            restrictions.retain(|restriction| peer.restrictions.contains(restriction));
        }
        Self { privileges, restrictions }
    }

    /// Describes each way in which this allows more than `baseline`.
    fn gains_over(&self, baseline: &Self) -> Vec<String> {
        let mut gains = Vec::new();
        for privilege in &self.privileges {
            if !baseline.allows(privilege) {
                gains.push(format!("gains {privilege}"));
            }
        }
        for restriction in &baseline.restrictions {
            if !self.enforces(restriction) {
                gains.push(format!("runs without {restriction}"));
            }
        }
        gains
    }

    fn allows(&self, privilege: &Privilege) -> bool {
        if self.privileges.contains(privilege) {
            return true;
        }
        match privilege {
            Privilege::Capability(_) => {
                self.privileges.contains(&Privilege::Capability("ALL".into()))
                    || self.privileges.contains(&Privilege::Setting(PRIVILEGED))
            }
            Privilege::HostPath { path, is_writable } => {
                let mut ancestors = Path::new(path).ancestors().filter_map(Path::to_str);
                ancestors.any(|ancestor| {
                    self.mounts(ancestor, true) || self.mounts(ancestor, *is_writable)
                })
            }
            _ => false,
        }
    }

    fn mounts(&self, path: &str, is_writable: bool) -> bool {
        self.privileges.contains(&Privilege::HostPath { path: path.into(), is_writable })
    }

    fn enforces(&self, restriction: &Restriction) -> bool {
        let drops_all =
            || self.restrictions.contains(&Restriction::DroppedCapability("ALL".into()));
        self.restrictions.contains(restriction)
            || (matches!(restriction, Restriction::DroppedCapability(_)) && drops_all())
    }
}

impl Display for Privilege {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting(words) => f.write_str(words),
            Self::Capability(name) => write!(f, "the capability {name}"),
            Self::HostPath { path, is_writable: true } => write!(f, "access to the host's {path}"),
            Self::HostPath { path, .. } => write!(f, "read-only access to the host's {path}"),
            Self::HostPort(port) => write!(f, "the host's port {port}"),
            Self::SeLinuxType(name) => write!(f, "the SELinux type {name}"),
            Self::SecurityContextConstraint(name) => {
                write!(f, "the security context constraint {name}")
            }
        }
    }
}

impl Display for Restriction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting(words) => f.write_str(words),
            Self::DroppedCapability(name) => write!(f, "dropping the capability {name}"),
        }
    }
}
