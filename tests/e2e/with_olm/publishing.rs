//! The recipes of docs/publishing.md, with an unmodified OLM.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::catalog::Served;
use super::olm;
use crate::guide::Reader;
use crate::harness::{Namespace, crane, push_bundle, registry, unique};
use crate::install::demo::Demo;
use crate::support::Run;

fn recipe(heading: &str) -> &'static str {
    let sections = include_str!("../../../docs/publishing.md").split("\n## ");
    sections.into_iter().find(|section| section.starts_with(heading)).expect(heading)
}

/// The testbed has neither opm's image nor a cluster DNS, so this does what the catalog's pod would:
/// it serves the folder of the CatalogSource's image, and gives OLM the address.
fn stand_in_for_pod(namespace: &Namespace, scratch: &Path) -> Option<Served> {
    let source = format!("catalogsource/{}", namespace.name);
    let image = namespace.find(&source)?["spec"]["image"].as_str()?.to_owned();
    let root = scratch.join(unique("pod"));
    std::fs::create_dir(&root).unwrap();
    crane(["export", &image]).arg(root.join("image.tar")).run().exits(0);
    Command::new("tar").args(["-xf", "image.tar", "configs"]).current_dir(&root).run().exits(0);

    let served = Served::start(&root.join("configs"));
    let patch = json!({"spec": {"image": null, "address": served.address}});
    namespace.kubectl(["patch", &source, "--type=merge", "-p", &patch.to_string()]).run().exits(0);
    Some(served)
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_subscription_upgrades_through_a_catalog_that_was_built_and_then_added_to() {
    olm::start();
    let name = unique("demo");
    for minor in 1..=4 {
        let demo = Demo::new();
        demo.replace_everywhere(&demo.name, &name)
            .replace_everywhere("0.1.0", &format!("0.{minor}.0"));
        if minor > 1 {
            demo.in_spec(&format!("replaces: {name}.v0.{}.0", minor - 1));
        }
        let image = push_bundle(demo.bundle.path(), &format!("{name}-bundle"));
        crane(["tag", &image, &format!("0.{minor}.0")]).run().exits(0);
    }

    let scratch = tempfile::tempdir().unwrap();
    let mut reader = Reader::in_folder(scratch.path());
    reader.set("OPM_IMAGE", &format!("{}/pause:3.10", registry()));
    let namespace = Namespace { name: name.clone() };
    let mut servers = Vec::new();
    reader.follow(&recipe("Publish your operator").replace("demo", &name), || {
        servers.extend(stand_in_for_pod(&namespace, scratch.path()));
    });
    assert_eq!(servers.len(), 2);
}
