//! OLM's own unpack Job with our image in opm's place, started as users start it: by a Subscription.

use std::path::Path;

use serde_json::{Value, json};

use super::catalog::Catalog;
use super::olm;
use crate::harness::{Namespace, eventually, eventually_ok, kubectl, registry};
use crate::install::demo::operator_group;
use crate::support::{Run, Scratch, corpus, fixture};

/// A namespace that is subscribed to the one package of a catalog of its own.
pub struct Subscribed {
    pub namespace: Namespace,
    _catalog: Catalog,
}

impl Subscribed {
    fn to(bundle: &Path, package: &str, version: &str, approval: &str) -> Self {
        Self::to_chain(&[(bundle, version)], package, approval)
    }

    /// Each bundle, given with its version, replaces the one before. It starts at the first.
    pub fn to_chain(bundles: &[(&Path, &str)], package: &str, approval: &str) -> Self {
        olm::start();
        let namespace = Namespace::new("subscription");
        operator_group(&namespace, "test", json!({"targetNamespaces": [namespace.name]}));
        let catalog = Catalog::subscribe(&namespace, "test", bundles, package, approval);
        Self { namespace, _catalog: catalog }
    }

    fn image(&self, version: &str) -> String {
        format!("{}/{}/test/{version}:v1", registry(), self.namespace.name)
    }

    /// OLM's unpack Job and its ConfigMap have the same name.
    fn job_name(&self) -> String {
        let job = eventually("OLM's unpack Job", || self.namespace.list("jobs", "").pop());
        job["metadata"]["name"].as_str().unwrap().to_owned()
    }

    /// The `resource` of each step, once OLM has planned them.
    fn steps(&self) -> Vec<Value> {
        let end = self.namespace.wait_for_job(&self.job_name());
        assert!(end.succeeded, "{}", end.message);
        eventually_ok("a plan with steps", || {
            let plan = self.namespace.list("installplans", "").pop().unwrap_or_default();
            let steps = plan["status"]["plan"].as_array().filter(|steps| !steps.is_empty());
            let resources = steps.map(|steps| steps.iter().map(|step| step["resource"].clone()));
            resources.map(Iterator::collect).ok_or_else(|| self.namespace.get("subscription/test"))
        })
    }
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn the_demo_bundle_installs() {
    let subscribed = Subscribed::to(&fixture("demo"), "demo", "0.1.0", "Automatic");
    subscribed.steps();
    let namespace = &subscribed.namespace;
    eventually_ok("the CSV to succeed", || {
        let status = namespace.find("csv/demo.v0.1.0").unwrap_or_default()["status"].take();
        (status["phase"] == "Succeeded").then_some(()).ok_or(status)
    });

    let stored = namespace.get(&format!("configmap/{}", subscribed.job_name()))["metadata"].take();
    assert_eq!(stored["ownerReferences"][0]["kind"], "CatalogSource");
    assert_eq!(stored["labels"]["olm.managed"], "true");
    assert_eq!(stored["annotations"]["olm.sourceImage"], subscribed.image("0.1.0"));
    assert_eq!(namespace.get("configmap/demo-settings")["data"]["greeting"], "hello");
}

#[test]
#[ignore = "needs a cluster, OLM_BIN and BUNDLE_CORPUS"]
fn a_bundle_that_is_too_large_for_opm_is_planned() {
    let bundle = corpus("bundles/kubeblocks-1.0.1-pr");
    let steps = Subscribed::to(&bundle, "kubeblocks", "1.0.1", "Manual").steps();
    assert_plans_every_object_of(&bundle, &steps);
}

#[test]
#[ignore = "needs a cluster, OLM_BIN and BUNDLE_CORPUS"]
fn every_object_of_a_file_is_planned() {
    let bundle = corpus("bundles/kyverno-operator-1.13.1");
    let steps = Subscribed::to(&bundle, "kyverno-operator", "1.13.1", "Manual").steps();
    assert_eq!(assert_plans_every_object_of(&bundle, &steps), 51);
}

/// Gives the number of objects, which kubectl reads with none of our code.
fn assert_plans_every_object_of(bundle: &Path, steps: &[Value]) -> usize {
    let mut list =
        kubectl(["label", "--local", "a=b", "-o", r#"jsonpath={.kind} {.metadata.name}{"\n"}"#]);
    let objects = list.arg("-f").arg(bundle.join("manifests")).run().exits(0).stdout;
    for (kind, name) in objects.lines().map(|line| line.split_once(' ').unwrap()) {
        let is_planned = steps.iter().any(|step| step["kind"] == kind && step["name"] == name);
        assert!(is_planned, "{kind} {name} has no step");
    }
    assert!(!objects.is_empty());
    objects.lines().count()
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_failed_pod_names_its_cause() {
    let bundle = Scratch::demo();
    bundle.replace(Scratch::DEMO_CSV, "  version: 0.1.0", "  version: one");
    let subscribed = Subscribed::to(bundle.path(), "demo", "0.1.0", "Automatic");
    let ended = eventually("the extract container to end", || {
        let pod = subscribed.namespace.list("pods", "").pop()?;
        pod.pointer("/status/containerStatuses/0/state/terminated").cloned()
    });
    let message = ended["message"].as_str().unwrap();
    assert_eq!(ended["exitCode"], 3, "{message}");
    assert!(
        message.contains(&subscribed.image("0.1.0")) && message.contains(Scratch::DEMO_CSV),
        "{message}"
    );
}
