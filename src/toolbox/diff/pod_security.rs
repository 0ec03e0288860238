//! What a pod may do to its node, by the fields that the Pod Security Standards restrict.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::change::{Change, Changes, Code};
use super::paths::some_of;
use crate::k8s::Json;

/// Of one container, with what it takes from its pod.
#[derive(Clone, Default)]
struct Access {
    /// What it has and a pod by default has not.
    powers: BTreeSet<String>,
    /// What it gives up and a pod by default does not.
    restraints: BTreeSet<String>,
}

/// By Deployment, and then by name.
type Containers<'a> = BTreeMap<&'a str, BTreeMap<&'a str, Access>>;

/// Linux has 41.
const MAX_CAPABILITIES: usize = 64;

pub fn compare(csvs: [&Value; 2], all: &mut Vec<Change>) {
    let [old, new] = csvs.map(containers);
    let gone = old.iter().filter(|(name, _)| !new.contains_key(*name));
    let of_new_deployment = Access::of_newcomer(
        gone.flat_map(|(_, it)| it.values()).collect(),
        old.values().flat_map(BTreeMap::values),
    );
    for (deployment, now) in &new {
        let before = old.get(deployment);
        let newcomer = before.map(|before| {
            let gone = before.iter().filter(|(name, _)| !now.contains_key(*name));
            Access::of_newcomer(gone.map(|(_, it)| it).collect(), before.values())
        });
        let (newcomer, mut found) =
            (newcomer.as_ref().unwrap_or(&of_new_deployment), BTreeMap::<_, Vec<_>>::new());
        for (container, now) in now {
            let before = before.and_then(|it| it.get(container)).unwrap_or(newcomer);
            now.beyond(before).for_each(|it| found.entry(it).or_default().push(container));
        }
        for (message, containers) in found {
            let message = format!("{message}, in {}", some_of(containers));
            Changes::of("Deployment", deployment, all).add(Code::PodPrivilegeAdded, message);
        }
    }
    let [old, new] = csvs.map(sysctls);
    let of_all = old.values().flatten().copied().collect();
    for (deployment, now) in new {
        let gained = some_of(now.difference(old.get(deployment).unwrap_or(&of_all)));
        if !gained.is_empty() {
            Changes::of("Deployment", deployment, all)
                .add(Code::PodPrivilegeAdded, format!("gains the sysctls {gained}"));
        }
    }
}

const ADDED: &str = "the capability ";
const DROPPED: &str = "dropping the capability ";
const READ_ONLY: &str = "read-only access to the host's ";
const WRITABLE: &str = "access to the host's ";
const NO_APPARMOR: &str = "the AppArmor profile Unconfined";

impl Access {
    /// What a new container is held against. It may be one of those that are `gone`, under another
    /// name. Where none is gone, it is held to the restraints that `all` the old ones had.
    fn of_newcomer<'a>(gone: Vec<&'a Self>, all: impl Iterator<Item = &'a Self>) -> Self {
        let powers = gone.iter().flat_map(|it| it.powers.clone()).collect();
        let peers = if gone.is_empty() { all.collect() } else { gone };
        let restraints = peers.iter().map(|it| it.restraints.clone()).reduce(|a, b| &a & &b);
        Self { powers, restraints: restraints.unwrap_or_default() }
    }

    fn beyond<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = String> {
        let gained = self.powers.difference(&before.powers).filter(|it| !before.has_more_than(it));
        let lost = before.restraints.difference(&self.restraints);
        let lost = lost.filter(|it| !self.is_stricter_than(it));
        gained.map(|it| format!("gains {it}")).chain(lost.map(|it| format!("runs without {it}")))
    }

    fn has_more_than(&self, power: &str) -> bool {
        let has = |lead: &str, rest: &str| self.powers.contains(&format!("{lead}{rest}"));
        let is_read_only = power.starts_with(READ_ONLY);
        let path = power.strip_prefix(READ_ONLY).or(power.strip_prefix(WRITABLE));
        let mut above =
            path.iter().flat_map(|it| Path::new(it).ancestors()).filter_map(Path::to_str);
        (power.starts_with(ADDED) && has(ADDED, "ALL"))
            || above.any(|it| has(WRITABLE, it) || (is_read_only && has(READ_ONLY, it)))
    }

    fn is_stricter_than(&self, restraint: &str) -> bool {
        restraint.starts_with(DROPPED) && self.restraints.contains(&format!("{DROPPED}ALL"))
    }
}

/// With their names.
fn templates(csv: &Value) -> impl Iterator<Item = (&str, &Value)> {
    csv.items("spec/install/spec/deployments")
        .iter()
        .map(|it| (it.text("name"), it.at("spec/template")))
}

/// By Deployment.
fn sysctls(csv: &Value) -> BTreeMap<&str, BTreeSet<&str>> {
    let names = |(deployment, template)| {
        let all = Value::items(template, "spec/securityContext/sysctls").iter();
        (deployment, all.map(|it| it.text("name")).collect())
    };
    templates(csv).map(names).collect()
}

fn containers(csv: &Value) -> Containers<'_> {
    let mut all = Containers::new();
    for (deployment, template) in templates(csv) {
        let pod = template.at("spec");
        let paths =
            pod.items("volumes").iter().map(|it| (it.text("name"), it.text("hostPath/path")));
        let paths = BTreeMap::from_iter(paths.filter(|(_, path)| !path.is_empty()));
        // OLM lays the CSV's annotations over the pod's.
        let annotation = |key: &str| {
            [csv, template].iter().find_map(|it| it.at("metadata/annotations").get(key)?.as_str())
        };
        for it in pod.items("initContainers").iter().chain(pod.items("containers")) {
            let (name, mut access) = (it.text("name"), access(pod, it, &paths));
            let profile =
                annotation(&format!("container.apparmor.security.beta.kubernetes.io/{name}"));
            access.powers.extend((profile == Some("unconfined")).then(|| NO_APPARMOR.into()));
            let scc =
                annotation("openshift.io/required-scc").filter(|it| !it.starts_with("restricted"));
            access
                .powers
                .extend(scc.map(|it| format!("the security context constraint {it:.100}")));
            all.entry(deployment).or_default().insert(name, access);
        }
    }
    all
}

/// `host_paths` are those of the pod's volumes, by name.
fn access(pod: &Value, container: &Value, host_paths: &BTreeMap<&str, &str>) -> Access {
    let setting = |path: &str| {
        let both = [container, pod].map(|it| it.at("securityContext").at(path));
        both.into_iter().find(|it| !it.is_null()).unwrap_or(&Value::Null)
    };
    let is = |path: &str, value: &str| setting(path) == value;
    let is_confined = |path| is(path, "RuntimeDefault") || is(path, "Localhost");
    let (user, mounts) = (setting("runAsUser").as_i64(), container.items("volumeMounts"));
    let flags = |all: &[(bool, &str)]| {
        BTreeSet::from_iter(all.iter().filter(|it| it.0).map(|it| it.1.to_owned()))
    };
    let mut powers = flags(&[
        (pod.is_true("hostNetwork"), "the host's network"),
        (pod.is_true("hostPID"), "the host's processes"),
        (pod.is_true("hostIPC"), "the host's IPC"),
        (*setting("privileged") == true, "privileged mode"),
        (*setting("windowsOptions/hostProcess") == true, "a process on the host"),
        (user == Some(0), "the user root"),
        (is("procMount", "Unmasked"), "an unmasked /proc"),
        (is("seccompProfile/type", "Unconfined"), "the seccomp profile Unconfined"),
        (is("appArmorProfile/type", "Unconfined"), NO_APPARMOR),
        (
            mounts.iter().any(|it| it.text("mountPropagation") == "Bidirectional"),
            "mounts that reach the host",
        ),
    ]);
    let mut restraints = flags(&[
        (*setting("allowPrivilegeEscalation") == false, "allowPrivilegeEscalation: false"),
        (*setting("runAsNonRoot") == true || user.is_some_and(|it| it > 0), "runAsNonRoot"),
        (*setting("readOnlyRootFilesystem") == true, "readOnlyRootFilesystem"),
        (is_confined("seccompProfile/type"), "a seccomp profile"),
        (*pod.at("hostUsers") == false, "a user namespace of its own"),
    ]);
    let capabilities = |list: &str, lead: &'static str| {
        let names = container.at("securityContext/capabilities").texts(list).into_iter();
        names.map(move |it| format!("{lead}{}", it.to_uppercase().trim_start_matches("CAP_")))
    };
    powers.extend(capabilities("add", ADDED));
    restraints.extend(capabilities("drop", DROPPED).take(MAX_CAPABILITIES));
    powers.extend(
        setting("seLinuxOptions/type").as_str().map(|it| format!("the SELinux type {it:.100}")),
    );
    let ports = container.items("ports").iter().filter_map(|it| it.at("hostPort").as_i64());
    powers.extend(ports.filter(|port| *port > 0).map(|port| format!("the host's port {port}")));
    powers.extend(mounts.iter().filter_map(|mount| {
        let root = Path::new(host_paths.get(mount.text("name"))?);
        let path = PathBuf::from_iter(
            root.join(mount.text("subPath").trim_start_matches('/')).components(),
        );
        let lead = if mount.is_true("readOnly") { READ_ONLY } else { WRITABLE };
        Some(format!("{lead}{:.500}", path.to_string_lossy()))
    }));
    Access { powers, restraints }
}
