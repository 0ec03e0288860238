//! The demo operator under a name of its own, since CRDs and ClusterRoles are shared by all tests.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::{Namespace, is_a_write, kubectl, unique};
use crate::support::{Ran, Run, Scratch};

pub const IMAGE: &str = "registry.k8s.io/pause:3.10";

pub struct Demo {
    /// Stands wherever the fixture says `demo`.
    pub name: String,
    pub bundle: Scratch,
}

impl Demo {
    pub fn new() -> Self {
        let demo = Self { name: unique("demo"), bundle: Scratch::demo() };
        demo.replace_everywhere("demo", &demo.name);
        demo
    }

    #[track_caller]
    pub fn replace_everywhere(&self, old: &str, new: &str) -> &Self {
        let mut found = false;
        for folder in ["manifests", "metadata"] {
            for entry in std::fs::read_dir(self.bundle.path().join(folder)).unwrap() {
                let file = format!("{folder}/{}", entry.unwrap().file_name().display());
                let text = self.bundle.read(&file);
                found |= text.contains(old);
                self.bundle.write(&file, text.replace(old, new));
            }
        }
        assert!(found, "no {old:?} in the bundle");
        self
    }

    /// Puts `line` below the one in the CSV that ends with `above`, indented by `indent`.
    #[track_caller]
    pub fn insert(&self, above: &str, indent: usize, line: &str) -> &Self {
        let lines = format!("{above}\n{:indent$}{line}\n", "");
        self.bundle.replace(Scratch::DEMO_CSV, &format!("{above}\n"), &lines);
        self
    }

    pub fn in_spec(&self, field: &str) -> &Self {
        self.insert("displayName: Demo", 2, field)
    }

    pub fn in_pod(&self, field: &str) -> &Self {
        self.insert("seccompProfile: {type: RuntimeDefault}", 16, field)
    }

    pub fn in_container(&self, field: &str) -> &Self {
        self.insert("- name: operator", 20, field)
    }

    pub fn without_mode(&self, mode: &str) -> &Self {
        let supported = |value| format!("{mode}, supported: {value}");
        self.replace_everywhere(&supported(true), &supported(false))
    }

    pub fn requiring(&self, other: &Self) -> &Self {
        let required =
            format!("required: [{{name: {}, version: v1, kind: Greeting}}]", other.crd());
        self.insert("customresourcedefinitions:", 4, &required)
    }

    /// A field for the CSV's spec, with a webhook that validates the demo's resources.
    pub fn webhook_definitions(&self) -> String {
        let api = format!("{}.example.com", self.name);
        let webhook = json!({
            "type": "ValidatingAdmissionWebhook",
            "generateName": api,
            "deploymentName": self.name,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": [{"apiGroups": [api], "apiVersions": ["v1"], "resources": ["greetings"], "operations": ["CREATE"]}],
        });
        format!("webhookdefinitions: [{webhook}]")
    }

    /// Adds `manifests/KIND.yaml`. Unless `body` names it, the object is named like the package.
    pub fn holding(&self, api_version: &str, kind: &str, mut body: Value) -> &Self {
        (body["apiVersion"], body["kind"]) = (api_version.into(), kind.into());
        if body["metadata"].is_null() {
            body["metadata"] = json!({"name": self.name});
        }
        self.bundle.write(&format!("manifests/{kind}.yaml"), body.to_string());
        self
    }

    pub fn drop_object(&self, kind: &str) {
        std::fs::remove_file(self.bundle.path().join(format!("manifests/{kind}.yaml"))).unwrap();
    }

    pub fn crd(&self) -> String {
        format!("greetings.{}.example.com", self.name)
    }

    /// Creates a resource of its CRD, and gives its `KIND/NAME`.
    pub fn greet(&self, namespace: &Namespace) -> String {
        let (api, metadata) = (format!("{}.example.com/v1", self.name), json!({"name": "mine"}));
        namespace.apply(&json!({"apiVersion": api, "kind": "Greeting", "metadata": metadata, "spec": {"message": "hi"}}));
        format!("{}/mine", self.crd())
    }

    pub fn csv(&self, version: &str) -> String {
        format!("csv/{}.v{version}", self.name)
    }

    pub fn install(&self, namespace: &Namespace, flags: &[&str]) -> Command {
        let mut command = namespace.unpacker(["install"]);
        command.arg(self.bundle.path()).args(flags);
        command
    }

    /// Installs for the namespace alone, so that OLM copies nothing into the other tests'.
    pub fn install_own(&self, namespace: &Namespace) -> Ran {
        self.install(namespace, &["--install-mode=OwnNamespace"]).run()
    }

    pub fn uninstall(&self, namespace: &Namespace, flags: &[&str]) -> Ran {
        namespace.unpacker(["uninstall", &self.name]).args(flags).run()
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            kubectl(["delete", "crd", &self.crd(), "--ignore-not-found", "--wait=false"]).run();
        }
    }
}

pub fn operator_group(namespace: &Namespace, name: &str, spec: Value) {
    namespace.apply(&json!({
        "apiVersion": "operators.coreos.com/v1",
        "kind": "OperatorGroup",
        "metadata": {"name": name},
        "spec": spec,
    }));
}

pub fn pull_secret(namespace: &Namespace, name: &str) {
    let login = ["--docker-server=r.example.com", "--docker-username=u", "--docker-password=hush"];
    namespace.kubectl(["create", "secret", "docker-registry", name]).args(login).run().exits(0);
}

/// Kills the run once it has made `writes` writes. False if it ended before that.
pub fn cut_off(command: &mut Command, writes: usize) -> bool {
    let mut child = command.arg("-v").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let reached = log.filter(|line| is_a_write(line)).nth(writes - 1).is_some();
    child.kill().unwrap();
    child.wait().unwrap();
    reached
}
