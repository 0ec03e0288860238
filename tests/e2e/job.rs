//! Runs the manifests in `deploy/`.

use serde_json::json;

use crate::harness::*;
use crate::support::{Run, fixture};

#[test]
#[ignore = "needs a cluster"]
fn the_image_runs_in_a_restricted_pod() {
    let namespace = Namespace::new("image");
    namespace.install_plan("plan");
    push_bundle(&fixture("demo"), &namespace.name);
    let security = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    namespace.apply(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "version"}, "spec": {"backoffLimit": 0, "template": {"spec": {
        "restartPolicy": "Never",
        "containers": [{"name": "main", "image": unpacker_image(), "args": ["--version"], "securityContext": security}],
    }}}}));
    let end = namespace.wait_for_job("version");
    assert!(end.succeeded, "{end:?}");
    namespace.kubectl(["logs", "job/version"]).run().prints("bundle-unpacker");
}
