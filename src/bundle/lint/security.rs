//! The rules for the security contexts of a pod and of its containers.

use super::field::{Field, check_unique};
use crate::names::{self, Rule};

const IDS: std::ops::RangeInclusive<i64> = 0..=i32::MAX as i64;
const PROFILE_TYPES: [&str; 3] = ["RuntimeDefault", "Localhost", "Unconfined"];
const LINUX_ONLY: [&str; 16] = [
    "allowPrivilegeEscalation",
    "appArmorProfile",
    "capabilities",
    "fsGroup",
    "fsGroupChangePolicy",
    "privileged",
    "procMount",
    "readOnlyRootFilesystem",
    "runAsGroup",
    "runAsUser",
    "seLinuxChangePolicy",
    "seLinuxOptions",
    "seccompProfile",
    "supplementalGroups",
    "supplementalGroupsPolicy",
    "sysctls",
];

const SYSCTL_NAME: Rule = Rule {
    holds: |text| {
        let is_word = |word: &str| !word.is_empty() && names::is_label_value(word);
        text.len() <= 253 && text == text.to_lowercase() && text.split(['.', '/']).all(is_word)
    },
    words: "lower-case words with '.' or '/' between them",
};
const APP_ARMOR_PROFILE: Rule =
    Rule { holds: |text| text.trim() == text, words: "a name with no space around it" };

/// What the rules for a container's context need to know about its pod.
pub struct PodSecurity<'a> {
    run_as_non_root: Field<'a>,
    run_as_user: Field<'a>,
    os: &'a str,
    has_own_users: bool,
}

pub fn check_pod(pod: Field<'_>) -> PodSecurity<'_> {
    let context = pod.get("securityContext");
    let os = pod.path("os/name");
    if pod.get("os").is_set() {
        os.required().one_of(&["linux", "windows"]);
    }
    check_context(context, os.text());
    context.get("fsGroup").within(IDS);
    for group in context.get("supplementalGroups").items() {
        group.within(IDS);
    }
    context.get("fsGroupChangePolicy").not_empty().one_of(&["OnRootMismatch", "Always"]);
    context.get("supplementalGroupsPolicy").not_empty().one_of(&["Merge", "Strict"]);
    context.get("seLinuxChangePolicy").not_empty().one_of(&["Recursive", "MountOption"]);

    let uses_host_network = pod.get("hostNetwork").is_true();
    let sysctls = context.get("sysctls").items().map(|sysctl| sysctl.get("name"));
    check_unique(sysctls.clone(), "sysctls");
    for name in sysctls {
        let is_of_network = name.required().follows(SYSCTL_NAME).text().starts_with("net.");
        if is_of_network && uses_host_network {
            name.report("a pod on the host's network may not set the network's sysctls");
        }
    }

    let has_own_users = pod.get("hostUsers").boolean() == Some(false);
    for namespace in pod.get_each(&["hostNetwork", "hostPID", "hostIPC"]) {
        if has_own_users && namespace.is_true() {
            namespace.must_be("false, since hostUsers is false");
        }
    }
    let shares_processes = pod.get("shareProcessNamespace");
    if shares_processes.is_true() && pod.get("hostPID").is_true() {
        shares_processes.must_be("false, since hostPID is true");
    }
    PodSecurity {
        run_as_non_root: context.get("runAsNonRoot"),
        run_as_user: context.get("runAsUser"),
        os: os.text(),
        has_own_users,
    }
}

pub fn check_container(context: Field<'_>, pod: &PodSecurity<'_>) {
    check_context(context, pod.os);
    let proc_mount = context.get("procMount").not_empty().one_of(&["Default", "Unmasked"]);
    if proc_mount.text() == "Unmasked" && !pod.has_own_users {
        proc_mount.must_be("Default, unless the pod has `hostUsers: false`");
    }

    let escalation = context.get("allowPrivilegeEscalation");
    if escalation.boolean() == Some(false) {
        if context.get("privileged").is_true() {
            escalation.must_be("true in a privileged container");
        } else if context
            .path("capabilities/add")
            .items()
            .any(|name| name.text() == "CAP_SYS_ADMIN")
        {
            escalation.must_be("true in a container with CAP_SYS_ADMIN");
        }
    }
}

/// The rules that a pod and a container share.
fn check_context(context: Field<'_>, os: &str) {
    context.get("runAsUser").within(IDS);
    context.get("runAsGroup").within(IDS);
    if let Some(path) = local_profile(context.get("seccompProfile")) {
        path.required_even_if_empty().follows(names::RELATIVE_PATH);
    }
    if let Some(name) = local_profile(context.get("appArmorProfile")) {
        name.required().follows(APP_ARMOR_PROFILE);
    }

    if os == "linux" {
        context.get("windowsOptions").only_for("a pod whose `os` is not linux");
    } else if os == "windows" {
        for field in context.get_each(&LINUX_ONLY).filter(|field| field.has_content()) {
            field.only_for("a pod whose `os` is not windows");
        }
    }
}

/// Checks a profile's type, and gives the field that names it if it is one of the node's own.
fn local_profile(profile: Field<'_>) -> Option<Field<'_>> {
    profile.node()?;
    let name = profile.get("localhostProfile");
    match profile.get("type").required().one_of(&PROFILE_TYPES).text() {
        "Localhost" => return Some(name),
        "RuntimeDefault" | "Unconfined" => name.only_for("the type Localhost"),
        _ => {}
    }
    None
}

pub fn check_run_as_non_root<'a>(context: Field<'a>, pod: &PodSecurity<'a>) {
    let own_or = |of_pod: Field<'a>| {
        let own = context.get(of_pod.key);
        if own.is_set() { own } else { of_pod }
    };
    let user = own_or(pod.run_as_user);
    if own_or(pod.run_as_non_root).is_true() && user.integer() == Some(0) {
        user.must_be("another user than root, since runAsNonRoot is true");
    }
}
