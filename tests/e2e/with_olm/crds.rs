//! A CRD is shared by the whole cluster, and holds other people's data.

use super::install::setting;
use crate::harness::Namespace;
use crate::support::Run;

const CRD_FILE: &str = "manifests/greetings.crd.yaml";

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn an_older_version_in_a_second_namespace_takes_no_field_away() {
    let ((first, demo), second) = (setting("newer"), Namespace::new("older"));
    demo.replace_everywhere("0.1.0", "1.1.0").install_own(&first).exits(0);
    let greeting = demo.greet(&first);
    demo.replace_everywhere("1.1.0", "1.0.0").replace_everywhere("message:", "other:");
    demo.install_own(&second).exits(6).says(&format!("{}/mine: spec.message", first.name));
    assert_eq!(first.get(&greeting)["spec"]["message"], "hi");

    demo.install(&second, &["--install-mode=OwnNamespace", "--allow=data-loss"]).run().exits(0);
    assert_eq!(first.get(&greeting)["spec"].get("message"), None);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_crd_that_was_there_before_is_ours_only_once_it_is_taken_over() {
    let (namespace, demo) = setting("theirs");
    namespace.apply(&demo.bundle.read(CRD_FILE));
    demo.install_own(&namespace).exits(0);
    let greeting = demo.greet(&namespace);
    demo.uninstall(&namespace, &["--delete-crds"]).exits(0).says("example.com stays");
    namespace.get(&greeting);

    demo.replace_everywhere("type: string", "{type: string, maxLength: 80}");
    demo.install_own(&namespace).exits(6).says("whoever made it without OLM");
    demo.install(&namespace, &["--install-mode=OwnNamespace", "--take-ownership"]).run().exits(0);
    demo.uninstall(&namespace, &[]).exits(0);
    demo.replace_everywhere("maxLength: 80", "maxLength: 90").install_own(&namespace).exits(0);
    demo.uninstall(&namespace, &["--delete-crds"]).exits(0);
    assert_eq!(namespace.find(&format!("crd/{}", demo.crd())), None);
}
