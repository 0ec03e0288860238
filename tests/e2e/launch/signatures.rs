//! `launch` with a key or a policy.

use serde_json::{Value, json};

use super::{Plan, changed_demo};
use crate::harness::KeyPair;
use crate::support::{Run, Scratch};

impl Plan {
    fn recorded_key(&self) -> Value {
        self.bundles()[0]["metadata"]["annotations"]["bundle-unpacker/verified-key"].clone()
    }

    fn delete_jobs(&self) {
        self.0.kubectl(["delete", "jobs", "--all"]).run().exits(0);
    }
}

#[test]
#[ignore = "needs a cluster and cosign"]
fn what_was_stored_unverified_is_not_done_for_a_launch_with_a_key() {
    let (plan, bundle, key) = (Plan::new(), Scratch::demo(), KeyPair::new());
    let image = plan.push(&bundle);
    plan.launch(&[&image]).run().exits(0);
    plan.delete_jobs();
    let launch = |key: &KeyPair| plan.launch(&[&image, &key.flag()]).run();
    launch(&key).exits(5).says("it has no signature");

    key.sign(&image, true);
    launch(&key).exits(0).prints("configured");
    plan.holds(&bundle);
    assert_eq!(plan.recorded_key(), key.fingerprint());
    plan.delete_jobs();
    launch(&key).exits(0).prints("unchanged");
    assert!(plan.0.list("jobs", "").is_empty());
    launch(&KeyPair::new()).exits(5).says("by another key");
    plan.leaves_nothing();
}

#[test]
#[ignore = "needs a cluster and cosign"]
fn a_job_follows_a_policy_whose_key_is_a_file_of_this_machine() {
    let (plan, files, key) = (Plan::new(), Scratch::demo(), KeyPair::new());
    let image = plan.push(&Scratch::demo());
    key.sign(&image, false);
    let launch = |identity: &str| {
        let signed = json!({"type": "sigstoreSigned", "keyPath": key.file("cosign.pub"), "signedIdentity": {"type": identity}});
        files.write("policy.json", json!({"default": [signed]}).to_string());
        plan.launch(&[&image, "--signature-policy"]).arg(files.path().join("policy.json")).run()
    };
    launch("matchRepository").exits(0);
    assert_eq!(plan.recorded_key(), key.fingerprint());
    // The key on record is the right one, but the name that it signed is not.
    plan.delete_jobs();
    launch("matchExact").exits(5).says("is for the name");
}

#[test]
#[ignore = "needs a cluster and cosign"]
fn the_node_pulls_only_the_digest_that_was_verified() {
    let (plan, bundle, key) = (Plan::new(), Scratch::demo(), KeyPair::new());
    let image = plan.push(&bundle);
    let launch = || plan.launch(&[&image, "--pull-by=node", &key.flag()]).run();
    launch().exits(5).says("it has no signature");
    assert!(plan.0.list("jobs,roles", "").is_empty());

    key.sign(&image, false);
    launch().exits(0).prints("created");
    assert_eq!(plan.recorded_key(), key.fingerprint());
    assert!(plan.job()["spec"].to_string().contains(&format!("\"{image}@sha256:")));
    launch().exits(0).prints("unchanged");

    plan.push(&changed_demo());
    launch().exits(5);
    plan.holds(&bundle);
    key.sign(&image, true);
    plan.delete_jobs();
    launch().exits(0).prints("configured");
    plan.holds(&changed_demo());
}
