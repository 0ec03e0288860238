//! `validate --server`, and the offline rules beside the API server that they stand for.

use crate::harness::{kubectl, unique, unpacker};
use crate::support::{Run, Scratch, mistakes};

#[test]
#[ignore = "needs a cluster, and OLM's CRDs from BUNDLE_CORPUS"]
fn the_api_server_refuses_just_the_mistakes_that_it_is_said_to() {
    let (all, namespace) = (mistakes::all().collect::<Vec<_>>(), unique("mistakes"));
    kubectl(["create", "namespace", &namespace]).run().exits(0);
    crate::harness::eventually("the default service account", || {
        kubectl(["get", "serviceaccount/default", "-n", &namespace])
            .run()
            .code
            .filter(|number| *number == 0)
    });
    let mut command = unpacker(["validate", "--server", "-o=json", "-n", &namespace]);
    command.args(
        all.iter()
            .filter(|mistake| mistake.code != "none")
            .map(|mistake| format!("--allow={}", mistake.code)),
    );
    let report =
        command.args(all.iter().map(|mistake| mistake.bundle.path())).run().exits(3).json();
    let verdicts = all.iter().zip(report["sources"].as_array().unwrap());
    let wrong =
        verdicts.filter(|(it, source)| source["exitCode"] != if it.is_refused { 3 } else { 0 });
    let wrong = wrong.map(|(it, source)| format!("{}\n  {source}", it.line)).collect::<Vec<_>>();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    kubectl(["delete", "namespace", &namespace, "--wait=false"]).run();
}

#[test]
#[ignore = "needs a cluster"]
fn the_server_finds_what_only_it_knows() {
    let bundle = Scratch::demo();
    let validate = |flag| unpacker(["validate", flag, "-n", "absent"]).arg(bundle.path()).run();
    validate("--server").exits(0).prints(": valid;");
    let rule =
        "type: string\n                  x-kubernetes-validations: [{rule: self.sise() > 0}]";
    bundle.replace("manifests/greetings.crd.yaml", "type: string", rule);
    validate("--strict").exits(0);
    let ran = validate("--server").exits(3).prints("error[refused-by-server]").prints("sise");
    ran.prints("greetings.crd.yaml:2:").prints("invalid with 1 error;");
}
