//! `launch` against a real Job controller and kubelet.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{
    Namespace, SMALL_PARTS, assert_stores, bundle_in_parts, crane, eventually, eventually_ok,
    push_bundle, registry, unpacker_image,
};
use crate::support::{Run, Scratch, fixture};

mod causes;
mod init_container;
mod packages;
mod pull_config;
mod report;
mod signatures;
mod strict;

const ALL_KINDS: &str = "jobs,pods,configmaps,secrets,serviceaccounts,roles,rolebindings";

/// A namespace with the InstallPlan `plan`.
struct Plan(Namespace);

impl Plan {
    fn new() -> Self {
        let namespace = Namespace::new("launch");
        namespace.install_plan("plan");
        Self(namespace)
    }

    fn push(&self, bundle: &Scratch) -> String {
        push_bundle(bundle.path(), &self.0.name)
    }

    fn launch(&self, arguments: &[&str]) -> Command {
        let mut command = self.0.unpacker(["launch", "--install-plan=plan", "--timeout=8m"]);
        command.env("BUNDLE_UNPACKER_UNPACKER_IMAGE", unpacker_image()).args(arguments);
        command
    }

    #[track_caller]
    fn job(&self) -> Value {
        let [job] = <[Value; 1]>::try_from(self.0.list("jobs", "")).unwrap();
        job
    }

    fn job_uid(&self) -> Value {
        self.job()["metadata"]["uid"].take()
    }

    fn bundles(&self) -> Vec<Value> {
        let mut configmaps = self.0.list("configmaps", "olm.managed=true");
        configmaps.retain(|configmap| {
            configmap["metadata"]["annotations"].get("olm.sourceImage").is_some()
        });
        configmaps
    }

    #[track_caller]
    fn holds(&self, bundle: &Scratch) {
        let [stored] = <[Value; 1]>::try_from(self.bundles()).unwrap();
        assert_stores(&stored, bundle.path());
    }

    fn events(&self) -> String {
        let about = ["get", "events", "--field-selector=involvedObject.kind=InstallPlan"];
        self.0.kubectl(about).run().exits(0).stdout
    }

    /// Deletes the plan, and waits until only what Kubernetes puts in every namespace is left.
    fn leaves_nothing(&self) {
        self.0.delete("installplan/plan");
        eventually_ok("the garbage collector", || {
            let left = self.0.kubectl(["get", ALL_KINDS, "-o", "name"]).run().exits(0).stdout;
            (left == "configmap/kube-root-ca.crt\nserviceaccount/default\n")
                .then_some(())
                .ok_or(left)
        });
    }
}

fn changed_demo() -> Scratch {
    let bundle = Scratch::demo();
    bundle.replace("manifests/settings.configmap.yaml", "hello", "goodbye");
    bundle
}

#[test]
#[ignore = "needs a cluster"]
fn twenty_bundles_are_unpacked_once_and_go_with_their_plan() {
    let plan = Plan::new();
    let first = plan.push(&Scratch::demo());
    let mut images = vec![first.clone()];
    for number in 2..=20 {
        crane(["tag", &first, &format!("v{number}")]).run().exits(0);
        images.push(first.replace(":v1", &format!(":v{number}")));
    }
    let ran = plan.launch(&["--parallel=5"]).args(&images).run().exits(0);
    assert_eq!(ran.stdout.matches(" created").count(), 20, "{ran:?}");
    let stored = plan.bundles();
    assert_eq!(stored.len(), 20);
    for it in &stored {
        assert_stores(it, &fixture("demo"));
    }
    assert_eq!(plan.0.list("pods", "").len(), 20);
    assert!(plan.events().contains("20 bundles"), "{}", plan.events());

    let jobs = plan.0.list("jobs", "");
    let time = |job: &Value, field: &str| job["status"][field].as_str().unwrap().to_owned();
    for moment in jobs.iter().map(|job| time(job, "startTime")) {
        let runs =
            |job: &&Value| time(job, "startTime") <= moment && moment < time(job, "completionTime");
        assert!(jobs.iter().filter(runs).count() <= 5, "too many at {moment}");
    }

    let again = plan.launch(&[]).args(&images).run().exits(0);
    assert_eq!(again.stdout.matches(" unchanged").count(), 20, "{again:?}");
    assert_eq!(plan.0.list("jobs", ""), jobs);
    plan.leaves_nothing();
}

#[test]
#[ignore = "needs a cluster"]
fn a_lost_configmap_a_moved_tag_and_other_flags_each_get_a_fresh_job() {
    let (plan, bundle) = (Plan::new(), Scratch::demo());
    let image = plan.push(&bundle);
    plan.launch(&[&image]).run().exits(0);

    plan.0.kubectl(["delete", "configmaps", "-l", "olm.managed"]).run().exits(0);
    plan.launch(&[&image]).run().exits(0).says("the ConfigMap is gone").prints("created");
    plan.holds(&bundle);

    let changed = changed_demo();
    plan.push(&changed);
    plan.launch(&[&image]).run().exits(0).says("the tag has moved").prints("configured");
    plan.holds(&changed);

    plan.launch(&[&image, "--encoding=plain"]).run().exits(0).says("settings have changed");
    assert!(plan.bundles()[0]["data"].is_object());
}

#[test]
#[ignore = "needs a cluster"]
fn a_job_that_its_ttl_removed_is_not_run_again_without_a_reason() {
    let plan = Plan::new();
    let image = plan.push(&Scratch::demo());
    plan.launch(&[&image, "--job-ttl=1s"]).run().exits(0).prints("created");
    eventually("the TTL", || plan.0.list("jobs", "").is_empty().then_some(()));
    plan.launch(&[&image]).run().exits(0).prints("unchanged");
    assert_eq!(plan.0.list("jobs", ""), [Value::Null; 0]);
    plan.launch(&[&image, "--encoding=plain"]).run().exits(0).prints("configured");
}

#[test]
#[ignore = "needs a cluster"]
fn launches_side_by_side_share_one_job() {
    let plan = Plan::new();
    let image = plan.push(&Scratch::demo());
    let race = || {
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| plan.launch(&[&image]).run().exits(0));
            }
        });
    };
    race();
    assert_eq!(plan.0.list("pods", "").len(), 1);
    plan.0.kubectl(["delete", "configmaps", "-l", "olm.managed"]).run().exits(0);
    race();
    let made = ["get", "events", "--field-selector=reason=SuccessfulCreate", "-o", "name"];
    assert_eq!(plan.0.kubectl(made).run().exits(0).stdout.lines().count(), 2);
}

#[test]
#[ignore = "needs a cluster"]
fn with_no_images_it_takes_the_plans_lookups_and_need_not_wait() {
    let (plan, bundle) = (Plan::new(), Scratch::demo());
    plan.launch(&[]).run().exits(2).says("no status.bundleLookups");
    let lookup = json!({"path": plan.push(&bundle), "identifier": "demo", "replaces": "", "catalogSourceRef": {}});
    let status =
        json!({"status": {"phase": "Planning", "catalogSources": [], "bundleLookups": [lookup]}});
    let patch = ["patch", "installplan/plan", "--subresource=status", "--type=merge", "-p"];
    plan.0.kubectl(patch).arg(status.to_string()).run().exits(0);

    plan.launch(&["--no-wait"]).run().exits(0).prints("job.batch/plan-").prints("created");
    let started = plan.job_uid();
    plan.launch(&[]).run().exits(0);
    assert_eq!(plan.job_uid(), started);
    plan.holds(&bundle);
}

#[test]
#[ignore = "needs a cluster"]
fn the_printed_objects_do_the_work_and_a_launch_takes_them_for_its_own() {
    let (plan, bundle) = (Plan::new(), Scratch::demo());
    let image = plan.push(&bundle);
    let printed = plan.launch(&[&image, "--dry-run"]).run().exits(0).stdout;
    assert_eq!(plan.0.list("jobs,roles", ""), [Value::Null; 0]);
    plan.0.apply(&printed);
    let applied = plan.job_uid();
    plan.launch(&[&image]).run().exits(0);
    assert_eq!(plan.job_uid(), applied);
    plan.holds(&bundle);
}

#[test]
#[ignore = "needs a cluster"]
fn the_role_covers_the_parts_of_a_split_bundle_as_they_come_and_go() {
    let plan = Plan::new();
    let image = plan.push(&bundle_in_parts(3, 1));
    let split = [&[image.as_str()], SMALL_PARTS.as_slice()].concat();
    let parts = || plan.0.list("configmaps", "olm.managed=true");
    plan.launch(&split).run().exits(0);
    let count = parts().len();
    assert!(count > 1);

    let last = parts().pop().unwrap();
    plan.0.delete(&format!("configmap/{}", last["metadata"]["name"].as_str().unwrap()));
    plan.launch(&split).run().exits(0).says("incomplete");
    assert_eq!(parts().len(), count);

    plan.launch(&[&image]).run().exits(0);
    assert_eq!(parts().len(), 1);
}

#[test]
#[ignore = "needs a cluster"]
fn the_node_can_do_the_pulling() {
    let (plan, bundle) = (Plan::new(), Scratch::demo());
    let image = plan.push(&bundle);
    plan.launch(&[&image, "--pull-by=node"]).run().exits(0).prints("created");
    plan.holds(&bundle);
    assert_eq!(plan.bundles()[0]["metadata"]["annotations"]["olm.sourceImage"], image);
    plan.launch(&[&image, "--pull-by=node"]).run().exits(0).prints("unchanged");

    let changed = changed_demo();
    plan.push(&changed);
    plan.launch(&[&image, "--pull-by=node"]).run().exits(0).says("the tag has moved");
    plan.holds(&changed);

    let absent = format!("{}/absent:v1", registry());
    plan.launch(&[&absent, "--pull-by=node"]).run().exits(5).says("cannot pull the bundle image");
    plan.leaves_nothing();
}

#[test]
#[ignore = "needs a cluster"]
fn where_only_the_node_reaches_the_registry_each_launch_runs_a_job() {
    let plan = Plan::new();
    let image = plan.push(&Scratch::demo());
    // Without leave to use plain HTTP, the launcher cannot talk to this registry.
    let launch = || {
        let mut command = plan.launch(&[&image, "--pull-by=node"]);
        command.env_remove("BUNDLE_UNPACKER_PLAIN_HTTP").run().exits(0)
    };
    launch().prints("created");
    let changed = changed_demo();
    plan.push(&changed);
    launch().says("only a Job can tell").prints("configured");
    plan.holds(&changed);

    plan.0.kubectl(["delete", "jobs", "--all"]).run().exits(0);
    launch().says("only a Job can tell").prints("unchanged");
}
