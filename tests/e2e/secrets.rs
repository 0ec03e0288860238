//! A real admission policy whose refusal quotes a Secret's value.

use serde_json::json;

use crate::harness::{Namespace, eventually, kubectl};
use crate::support::{Run, Scratch};

#[test]
#[ignore = "needs a cluster"]
fn a_policy_that_quotes_a_secret_is_named_and_not_quoted() {
    let (namespace, bundle) = (Namespace::new("secrets"), Scratch::demo());
    let name = &namespace.name;
    let object = |kind, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]});
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": selector},
        "validations": [{"expression": "false", "messageExpression": "'weak: ' + object.data.password"}],
    });
    namespace.apply(&object("ValidatingAdmissionPolicy", policy));
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    namespace.apply(&object("ValidatingAdmissionPolicyBinding", binding));
    let encoded = "aHVudGVyMg==";
    let probe = "create secret generic a --from-literal=password=hunter2 --dry-run=server";
    eventually("the policy", || {
        namespace.kubectl(probe.split(' ')).run().stderr.contains(encoded).then_some(())
    });

    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": {"password": encoded}});
    bundle.write("manifests/db.json", secret.to_string());
    let ran = namespace.unpacker(["validate", "--server", "-v"]).arg(bundle.path()).run();
    let kinds = "validatingadmissionpolicy,validatingadmissionpolicybinding";
    kubectl(["delete", kinds, name]).run().exits(0);
    ran.exits(3).never_shows(encoded).prints(&format!("ValidatingAdmissionPolicy {name}"));
}
