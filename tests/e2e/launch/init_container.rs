//! `--pull-by init-container`, with images that set variables and hold links.

use std::os::unix::fs::symlink;

use super::Plan;
use crate::harness::crane;
use crate::support::{Run, Scratch};

#[test]
#[ignore = "needs a cluster"]
fn the_images_variables_and_user_change_nothing() {
    let (plan, bundle) = (Plan::new(), Scratch::demo());
    let image = plan.push(&bundle);
    let mut mutate = crane(["mutate", &image, "-t", &image, "--user=0", "--workdir=/manifests"]);
    for variable in [
        "BUNDLE_UNPACKER_TIMEOUT=nonsense",
        "BUNDLE_UNPACKER_OUTPUT_DIR=/elsewhere",
        "BUNDLE_UNPACKER_VERIFY_KEY=/absent",
        "PATH=/manifests",
        "LD_PRELOAD=/metadata/annotations.yaml",
        "LD_LIBRARY_PATH=/manifests",
        "GLIBC_TUNABLES=glibc.malloc.perturb=1",
    ] {
        mutate.args(["--env", variable]);
    }
    mutate.run().exits(0);
    plan.launch(&[&image, "--pull-by=init-container"]).run().exits(0).prints("created");
    plan.holds(&bundle);

    // The pod as admission has left it.
    let pod = plan.0.list("pods", "").pop().unwrap();
    for container in pod["spec"]["initContainers"].as_array().unwrap() {
        assert!(!container["volumeMounts"].to_string().contains("serviceaccount"), "{container}");
    }
    assert_eq!(pod["spec"]["initContainers"][1]["image"], image);
}

#[test]
#[ignore = "needs a cluster"]
fn a_link_in_the_image_reaches_neither_the_token_nor_the_nodes_files() {
    let (plan, bundle) = (Plan::new(), Scratch::demo());
    let link = |target: &str, name: &str| symlink(target, bundle.path().join(name)).unwrap();
    link("/var/run/secrets/kubernetes.io/serviceaccount/token", "metadata/token");
    link("/etc/hosts", "metadata/hosts");
    link("/proc/self/environ", "metadata/environ");
    link("/metadata/annotations.yaml", "metadata/own");
    let image = plan.push(&bundle);
    plan.launch(&[&image, "--pull-by=init-container"]).run().exits(0);
    let stored = plan.bundles().pop().unwrap();
    let is_stored = |key: &str| stored["binaryData"].get(key).is_some();
    assert_eq!(["token", "hosts", "environ", "own"].map(is_stored), [false, false, false, true]);

    link("/etc/hosts", "manifests/hosts.yaml");
    plan.push(&bundle);
    let ran = plan.launch(&[&image, "--pull-by=init-container"]).run().exits(3);
    ran.says("manifests/hosts.yaml: this is a link that leads to no file inside the bundle");
}

#[test]
#[ignore = "needs a cluster"]
fn a_failed_copy_ends_the_job_with_its_cause() {
    let (plan, bundle) = (Plan::new(), Scratch::demo());
    bundle.write("manifests/huge.yaml", vec![b'#'; 65 << 20]);
    let ran =
        plan.launch(&[&plan.push(&bundle), "--pull-by=init-container", "--log-format=json"]).run();
    let log = plan.0.kubectl(["logs", "-l=olm.managed", "-c=copy-bundle"]).run().exits(0).json();
    assert_eq!(log["reason"], "LimitExceeded");
    // The cause is not the pod's line of JSON, quoted.
    ran.exits(4).says("past the limit of 64 MiB").never_shows(r#"\"level"#);
    assert_eq!(plan.0.list("pods", "").len(), 1);
}
