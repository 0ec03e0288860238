//! The recipes of docs/publishing.md, with an unmodified OLM.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::catalog::Served;
use super::olm;
use crate::guide::Reader;
use crate::harness::{KeyPair, Namespace, crane, push_bundle, push_catalog, registry, unique};
use crate::install::demo::Demo;
use crate::registries::servers::{closed_address, plain_registry};
use crate::support::{Run, Scratch, corpus, files_in};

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

const PACKAGES: [(&str, &str, &str); 2] = [
    ("rabbitmq-cluster-operator", "2.22.3", "cluster-operator"),
    ("rabbitmq-messaging-topology-operator", "1.19.3", "messaging-topology-operator"),
];

/// An operator's image whose `/manager` only answers the probes.
fn push_stand_in(image: &str) {
    let files = Scratch::demo();
    files.write("probes/healthz", "").write("probes/readyz", "");
    files.write("manager", "#!/bin/busybox sh\nexec /bin/busybox httpd -f -p 8081 -h /probes\n");
    let mut tar = Command::new("tar");
    tar.args(["--mode=a+rx", "-cf", "layer.tar", "manager", "probes"])
        .current_dir(files.path())
        .run()
        .exits(0);
    let mut mutate =
        crane(["mutate", &format!("{}/pause:3.10", registry()), "--user=65532", "--tag", image]);
    mutate.arg("--append").arg(files.path().join("layer.tar")).run().exits(0);
}

/// Puts a published catalog and two of its bundles on `source`, as signed images that name no other
/// host. Returns the catalog's image.
fn publish_on(source: &str, key: &KeyPair) -> String {
    let with_local_names = |content| {
        let text = String::from_utf8(content).unwrap();
        text.replace("quay.io/", &format!("{source}/"))
    };
    let publish = |pushed: String, image: &str| {
        crane(["copy", &pushed, image]).run().exits(0);
        key.sign(image, false);
    };
    let catalog = tempfile::tempdir().unwrap();
    for (package, version, operator) in PACKAGES {
        let bundle = Scratch::copy_of(&corpus(&format!("upgrades/{package}-{version}")));
        for (file, content) in files_in(bundle.path()) {
            bundle.write(file.to_str().unwrap(), with_local_names(content));
        }
        let image = format!("{source}/community-operator-pipeline-prod/{package}:{version}");
        publish(push_bundle(bundle.path(), &unique("bundle")), &image);
        let image = format!("{source}/rabbitmqoperator/{operator}:{version}");
        push_stand_in(&image);
        key.sign(&image, true);

        let entries =
            std::fs::read(corpus(&format!("catalogs/community-v4.19/{package}/catalog.yaml")));
        std::fs::write(
            catalog.path().join(format!("{package}.yaml")),
            with_local_names(entries.unwrap()),
        )
        .unwrap();
    }
    let image = format!("{source}/catalog:v1");
    publish(push_catalog(catalog.path(), &unique("catalog")), &image);
    image
}

#[test]
#[ignore = "needs a cluster, OLM_BIN, BUNDLE_CORPUS, docker-registry and cosign"]
fn an_operator_and_its_dependency_run_from_a_mirror_once_the_source_is_gone() {
    olm::start();
    let (host, key) = (closed_address(), KeyPair::new());
    let source = plain_registry(&host);
    let scratch = tempfile::tempdir().unwrap();
    std::fs::copy(key.file("cosign.pub"), scratch.path().join("cosign.pub")).unwrap();
    let mut reader = Reader::in_folder(scratch.path());
    reader.set("SOURCE", &host);
    reader.set("CATALOG", &publish_on(&host, &key));

    let namespace = Namespace { name: unique("messaging") };
    let page = recipe("Run an operator from a mirror");
    let page = page.replace(" messaging ", &format!(" {} ", namespace.name));
    let page = page.replace(" messaging\n", &format!(" {}\n", namespace.name));
    let (connected, disconnected) = page.split_once("From here on").unwrap();
    reader.follow(connected, || {});
    drop(source);
    reader.follow(disconnected, || {});

    let pods = namespace.list("pods", "");
    assert_eq!(pods.len(), PACKAGES.len());
    for pod in pods {
        let image = pod["status"]["containerStatuses"][0]["image"].as_str().unwrap();
        assert!(image.starts_with(&format!("{}/olm/", registry())), "{image}");
    }
    for (package, ..) in PACKAGES.into_iter().rev() {
        namespace.unpacker(["uninstall", package, "--delete-crds"]).run().exits(0);
    }
}
