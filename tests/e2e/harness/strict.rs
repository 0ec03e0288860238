//! A namespace with the rules of a strict cluster, and a mock of a service mesh's injector.

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Feed, Namespace, eventually_ok, patch_response, unpacker_image};
use crate::support::Run;

/// The flag that meets a strict namespace's policy.
pub const TEAM_LABEL: &str = "--label=team=operators";

/// What this program creates, and the pods of Jobs. OLM's objects and the tests' own are exempt.
const IS_OURS: &str = "\
    object.metadata.?managedFields.orValue([]).exists(f, f.manager.startsWith('bundle-unpacker')) \
    || object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'Job')";

/// Which of the Jobs' pods get a sidecar. Other pods never do.
#[derive(Clone, Copy, Debug)]
pub enum Injector {
    /// Those that lack Istio's or Linkerd's opt-out.
    HonoursOptOut,
    Always(Sidecar),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sidecar {
    /// A container that never ends, in front of the pod's own.
    First,
    Last,
    /// An init container that runs beside the others, until they end.
    Native,
    /// An init container that succeeds.
    Init,
    /// An init container that exits with 2.
    FailingInit,
    /// A container that exits with 2, in front of the pod's own.
    Failing,
}

/// A file for `launch --config`, with resources that a strict namespace admits.
pub fn config_within_limits() -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let resources = "resources:
  requests: {cpu: 10m, memory: 50Mi}
  limits: {cpu: 500m, memory: 320Mi}
";
    std::fs::write(&file, resources).unwrap();
    file
}

impl Namespace {
    /// A namespace with the `restricted` level, a LimitRange of 500m, a policy that demands the
    /// label `team`, and a sidecar injector. All of them are in force when this returns.
    pub fn strict(stem: &str, injector: Injector) -> Self {
        let namespace = Self::new(stem);
        let limit =
            json!({"type": "Container", "max": {"cpu": "500m"}, "defaultRequest": {"cpu": "10m"}});
        namespace.apply(&json!({
            "apiVersion": "v1",
            "kind": "LimitRange",
            "metadata": {"name": "half-a-core"},
            "spec": {"limits": [limit]},
        }));
        namespace.demand_team_label();
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]});
        let of_a_job = json!({"key": "batch.kubernetes.io/job-name", "operator": "Exists"});
        let selector = json!({"matchExpressions": [of_a_job]});
        namespace
            .register_mutating_webhook(rule, selector, move |request| injector.review(&request));

        namespace.wait_for_answer(json!({}), "1m", "the label team is required");
        namespace.wait_for_answer(json!({"team": "a"}), "1", "maximum cpu usage");
        let of_a_job = json!({"team": "a", "batch.kubernetes.io/job-name": "a"});
        namespace.wait_for_answer(of_a_job, "1m", "mesh-proxy");
        namespace
    }

    fn demand_team_label(&self) {
        let api_version = "admissionregistration.k8s.io/v1";
        let rule = json!({
            "apiGroups": ["*"],
            "apiVersions": ["*"],
            "resources": ["*"],
            "operations": ["CREATE"],
            "scope": "Namespaced",
        });
        self.apply(&json!({
            "apiVersion": api_version,
            "kind": "ValidatingAdmissionPolicy",
            "metadata": self.metadata_of_dependent(),
            "spec": {
                "matchConstraints": {"resourceRules": [rule], "namespaceSelector": self.selector()},
                "matchConditions": [{"name": "ours", "expression": IS_OURS}],
                "validations": [{
                    "expression": "'team' in object.metadata.?labels.orValue({})",
                    "message": "the label team is required",
                }],
            },
        }));
        self.apply(&json!({
            "apiVersion": api_version,
            "kind": "ValidatingAdmissionPolicyBinding",
            "metadata": self.metadata_of_dependent(),
            "spec": {"policyName": self.name, "validationActions": ["Deny"]},
        }));
    }

    /// Offers a pod in a dry run, until the answer holds `words`.
    fn wait_for_answer(&self, labels: Value, cpu: &str, words: &str) {
        let mut container = container("probe", &[]);
        container["resources"] = json!({"limits": {"cpu": cpu}});
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "probe", "labels": labels},
            "spec": {"containers": [container]},
        });
        eventually_ok(words, || {
            let create = "create --dry-run=server --field-manager=bundle-unpacker -o=json -f=-";
            let ran = self.kubectl(create.split(' ')).feed(&pod).run();
            if ran.stdout.contains(words) || ran.stderr.contains(words) { Ok(()) } else { Err(ran) }
        });
    }
}

impl Injector {
    fn review(self, request: &Value) -> Value {
        let pod = &request["object"];
        let has_opted_out = pod["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"
            && pod["metadata"]["annotations"]["linkerd.io/inject"] == "disabled";
        match self {
            Self::HonoursOptOut if has_opted_out => json!({"allowed": true}),
            Self::HonoursOptOut => patch_response(&[Sidecar::First.patch(pod)]),
            Self::Always(sidecar) => patch_response(&[sidecar.patch(pod)]),
        }
    }
}

impl Sidecar {
    fn patch(self, pod: &Value) -> Value {
        let arguments: &[&str] = match self {
            // Nothing listens on this port of the pod, so it tries for ever.
            Self::First | Self::Last | Self::Native => {
                &["unpack", "127.0.0.1:1/a:1", "--plain-http=127.0.0.1:1", "--timeout=0"]
            }
            Self::Init => &["--version"],
            Self::FailingInit | Self::Failing => &["--no-such-flag"],
        };
        let mut sidecar = container("mesh-proxy", arguments);
        if self == Self::Native {
            sidecar["restartPolicy"] = "Always".into();
        }
        let (path, value) = match self {
            Self::First | Self::Failing => ("/spec/containers/0", sidecar),
            Self::Last => ("/spec/containers/-", sidecar),
            _ if pod["spec"]["initContainers"].is_array() => ("/spec/initContainers/0", sidecar),
            _ => ("/spec/initContainers", json!([sidecar])),
        };
        json!({"op": "add", "path": path, "value": value})
    }
}

/// It passes the `restricted` level and the LimitRange.
fn container(name: &str, arguments: &[&str]) -> Value {
    json!({
        "name": name,
        "image": unpacker_image(),
        "args": arguments,
        "resources": {"requests": {"cpu": "10m"}, "limits": {"cpu": "100m"}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "runAsNonRoot": true,
            "seccompProfile": {"type": "RuntimeDefault"},
            "capabilities": {"drop": ["ALL"]},
        },
    })
}
