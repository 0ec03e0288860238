//! A namespace of its own for each test.

use std::ffi::OsStr;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Feed, eventually, eventually_ok, kubeconfig_for, kubectl, unique, unpacker};
use crate::support::Run;

/// Deleted when its test passes, and kept to be looked at when it fails.
pub struct Namespace {
    pub name: String,
}

/// How a Job ended, as told by the container that ended last.
#[derive(Debug)]
pub struct JobEnd {
    pub succeeded: bool,
    pub exit_code: Option<i64>,
    /// The termination message, which `kubectl describe pod` shows.
    pub message: String,
    /// Oldest first.
    pub pods: Vec<Value>,
}

impl Namespace {
    /// A fresh namespace that enforces the `restricted` Pod Security level.
    pub fn new(stem: &str) -> Self {
        let namespace = Self { name: unique(stem) };
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let metadata = json!({"name": namespace.name, "labels": labels});
        namespace.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        eventually("the default service account", || namespace.find("serviceaccount/default"));
        namespace
    }

    pub fn kubectl(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = kubectl(["-n", &self.name]);
        command.args(arguments);
        command
    }

    /// The binary, with `arguments` and then `-n` for this namespace.
    pub fn unpacker(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = unpacker(arguments);
        command.args(["-n", &self.name]);
        command
    }

    /// A kubeconfig that logs in as one of this namespace's service accounts.
    pub fn kubeconfig_of(&self, account: &str) -> NamedTempFile {
        let token = self.kubectl(["create", "token", account]).run().exits(0).stdout;
        kubeconfig_for(json!({"token": token.trim()}))
    }

    /// Creates or changes an object, given as JSON or YAML, and returns it as stored.
    #[track_caller]
    pub fn apply(&self, manifest: &(impl ToString + ?Sized)) -> Value {
        let apply = ["apply", "--server-side", "--force-conflicts", "-o", "json", "-f", "-"];
        self.kubectl(apply).feed(manifest.to_string()).run().exits(0).json()
    }

    /// The object `KIND/NAME`, if it exists.
    #[track_caller]
    pub fn find(&self, object: &str) -> Option<Value> {
        let ran = self.kubectl(["get", object, "--ignore-not-found", "-o", "json"]).run().exits(0);
        (!ran.stdout.is_empty()).then(|| ran.json())
    }

    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        self.kubectl(["get", object, "-o", "json"]).run().exits(0).json()
    }

    /// All objects of `kinds` (separated by commas) that match `selector`, which may be empty.
    #[track_caller]
    pub fn list(&self, kinds: &str, selector: &str) -> Vec<Value> {
        let list = self.kubectl(["get", kinds, "-l", selector, "-o", "json"]).run().exits(0).json();
        list["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn delete(&self, object: &str) {
        self.kubectl(["delete", object]).run().exits(0);
    }

    #[track_caller]
    pub fn wait_until_gone(&self, object: &str) {
        eventually(&format!("{object} to go"), || self.find(object).is_none().then_some(()));
    }

    /// For a cluster-wide object that has this namespace's name, and is deleted with it.
    pub(super) fn metadata_of_dependent(&self) -> Value {
        let name = &self.name;
        let uid = self.get(&format!("namespace/{name}"))["metadata"]["uid"].take();
        let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": name, "uid": uid});
        json!({"name": name, "ownerReferences": [owner]})
    }

    /// A label selector for this namespace alone.
    pub(super) fn selector(&self) -> Value {
        json!({"matchLabels": {"kubernetes.io/metadata.name": self.name}})
    }

    /// Creates an InstallPlan with no steps, and returns it as stored.
    #[track_caller]
    pub fn install_plan(&self, name: &str) -> Value {
        self.apply(&json!({
            "apiVersion": "operators.coreos.com/v1alpha1",
            "kind": "InstallPlan",
            "metadata": {"name": name},
            "spec": {"approval": "Automatic", "approved": true, "clusterServiceVersionNames": []},
        }))
    }

    /// Waits until the Job `name` is complete or has failed.
    #[track_caller]
    pub fn wait_for_job(&self, name: &str) -> JobEnd {
        let selector = format!("batch.kubernetes.io/job-name={name}");
        let succeeded = eventually_ok(&format!("the end of job/{name} in {}", self.name), || {
            let status = self.get(&format!("job/{name}"))["status"].take();
            let conditions = status["conditions"].as_array().into_iter().flatten();
            let mut holding = conditions.filter(|condition| condition["status"] == "True");
            let end =
                holding.find(|held| matches!(held["type"].as_str(), Some("Complete" | "Failed")));
            end.map(|end| end["type"] == "Complete").ok_or(status.to_string())
        });
        let mut pods = self.list("pods", &selector);
        pods.sort_by_key(|pod| pod["metadata"]["creationTimestamp"].to_string());
        let ended = pods
            .iter()
            .flat_map(|pod| {
                ["initContainerStatuses", "containerStatuses"].map(|s| &pod["status"][s])
            })
            .filter_map(Value::as_array)
            .flatten()
            .filter_map(|container| container["state"].get("terminated"))
            .next_back()
            .unwrap_or(&Value::Null);
        let message = ended["message"].as_str().unwrap_or_default().to_owned();
        JobEnd { succeeded, exit_code: ended["exitCode"].as_i64(), message, pods }
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the namespace {} is kept", self.name);
        } else {
            kubectl(["delete", "namespace", &self.name, "--wait=false"]).run();
        }
    }
}
