//! What a pod may do to its node, by the fields that the Pod Security Standards restrict.

use std::collections::{BTreeMap, BTreeSet};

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

/// A container that is new is held against the ones that are gone, since it may be one of them under
/// another name. Where none is gone, it is held to the restraints that all the old ones had.
pub fn compare(csvs: [&Value; 2], all: &mut Vec<Change>) {
    let [old, new] = csvs.map(containers);
    let gone = Vec::from_iter(old.iter().filter(|it| !new.contains_key(it.0)).map(|it| it.1));
    let peers = if gone.is_empty() { old.values().collect() } else { gone.clone() };
    let newcomer = Access {
        powers: gone.iter().flat_map(|it| it.powers.clone()).collect(),
        restraints: peers
            .iter()
            .map(|it| it.restraints.clone())
            .reduce(|a, b| &a & &b)
            .unwrap_or_default(),
    };
    let mut found: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (key @ (deployment, container), now) in &new {
        let before = old.get(key).unwrap_or(&newcomer);
        let gained = now.powers.difference(&before.powers).filter(|it| !before.has_more_than(it));
        let lost =
            before.restraints.difference(&now.restraints).filter(|it| !now.is_stricter_than(it));
        let messages = gained
            .map(|it| format!("gains {it}"))
            .chain(lost.map(|it| format!("runs without {it}")));
        messages
            .for_each(|message| found.entry((deployment, message)).or_default().push(container));
    }
    for ((deployment, message), containers) in found {
        let message = format!("{message}, in {}", some_of(containers));
        Changes::of("Deployment", deployment, all).add(Code::PodPrivilegeAdded, message);
    }
}

const ADDED: &str = "the capability ";
const DROPPED: &str = "dropping the capability ";
const READ_ONLY: &str = "read-only access to the host's ";

impl Access {
    fn has_more_than(&self, power: &str) -> bool {
        let capability = power.strip_prefix(ADDED).map(|_| format!("{ADDED}ALL"));
        let path = power.strip_prefix(READ_ONLY).map(|path| format!("access to the host's {path}"));
        capability.or(path).is_some_and(|it| self.powers.contains(&it))
    }

    fn is_stricter_than(&self, restraint: &str) -> bool {
        restraint.starts_with(DROPPED) && self.restraints.contains(&format!("{DROPPED}ALL"))
    }
}

/// By Deployment and name.
fn containers(csv: &Value) -> BTreeMap<(&str, &str), Access> {
    let mut all = BTreeMap::new();
    for deployment in csv.items("spec/install/spec/deployments") {
        let pod = deployment.at("spec/template/spec");
        let paths =
            pod.items("volumes").iter().map(|it| (it.text("name"), it.text("hostPath/path")));
        let paths = BTreeMap::from_iter(paths.filter(|(_, path)| !path.is_empty()));
        let sysctls = pod.items("securityContext/sysctls").iter().map(|it| it.text("name"));
        let sysctls = some_of(BTreeSet::from_iter(sysctls));
        for it in pod.items("initContainers").iter().chain(pod.items("containers")) {
            let mut access = access(pod, it, &paths);
            access.powers.extend((!sysctls.is_empty()).then(|| format!("the sysctls {sysctls}")));
            all.insert((deployment.text("name"), it.text("name")), access);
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
    let user = setting("runAsUser").as_i64();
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
        (is("appArmorProfile/type", "Unconfined"), "the AppArmor profile Unconfined"),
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
    restraints.extend(capabilities("drop", DROPPED));
    powers.extend(
        setting("seLinuxOptions/type").as_str().map(|it| format!("the SELinux type {it:.100}")),
    );
    let ports = container.items("ports").iter().filter_map(|it| it.at("hostPort").as_i64());
    powers.extend(ports.filter(|port| *port > 0).map(|port| format!("the host's port {port}")));
    powers.extend(container.items("volumeMounts").iter().filter_map(|mount| {
        let path = host_paths.get(mount.text("name"))?;
        let lead = if mount.is_true("readOnly") { READ_ONLY } else { "access to the host's " };
        Some(format!("{lead}{path:.500}"))
    }));
    Access { powers, restraints }
}
