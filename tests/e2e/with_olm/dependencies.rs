//! `install --with-dependencies`, from a catalog image to running operators.

use std::path::Path;

use super::install::setting;
use super::olm;
use crate::harness::{Namespace, kubectl, push_bundle, push_catalog, registry};
use crate::install::demo::{Demo, IMAGE};
use crate::support::catalogs::{blobs, folder_of};
use crate::support::{Run, Scratch, corpus, files_in};

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_crd_counts_as_its_operator_only_if_it_is_not_olms() {
    let ((namespace, needy), provider) = (setting("dependencies"), Demo::new());
    needy.requiring(&provider);
    let (name, image) = (&provider.name, push_bundle(provider.bundle.path(), &provider.name));
    let api = format!(r#"{{"group": "{name}.example.com", "version": "v1", "kind": "Greeting"}}"#);
    let catalog = folder_of(&blobs(&format!("{name} s 0.1.0; image {image}; has olm.gvk {api}")));
    let flags = [
        "--install-mode=OwnNamespace",
        "--with-dependencies",
        "--catalog",
        catalog.path().to_str().unwrap(),
    ];
    let (install, chose) =
        (|| needy.install(&namespace, &flags).run().exits(0), format!("chose package:{name}"));

    install().says(&chose).prints(&format!("{name}.v0.1.0 is running"));
    install().never_shows(&chose);
    provider.uninstall(&namespace, &[]).exits(0);
    install().says(&chose).prints(&format!("{name}.v0.1.0 is running"));

    needy.uninstall(&namespace, &[]).exits(0);
    provider.uninstall(&namespace, &["--delete-crds"]).exits(0);
    let crd = provider.bundle.path().join("manifests/greetings.crd.yaml");
    kubectl(["create", "-f"]).arg(&crd).run().exits(0);
    kubectl(["wait", "--for=condition=Established", "-f"]).arg(crd).run().exits(0);
    install().never_shows(&chose);
    needy.uninstall(&namespace, &[]).exits(0);
}

/// The real bundle, whose containers run the pause image with no command, arguments or probes.
fn paused(bundle: &Path) -> Scratch {
    let copy = Scratch::copy_of(bundle);
    let files = files_in(copy.path());
    let csv =
        files.keys().find(|path| path.to_str().unwrap().contains("clusterserviceversion")).unwrap();
    let mut read = kubectl(["label", "--local", "a-", "-o=json", "-f"]);
    let mut json = read.arg(copy.path().join(csv)).run().exits(0).json();
    for deployment in json["spec"]["install"]["spec"]["deployments"].as_array_mut().unwrap() {
        for container in
            deployment["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap()
        {
            container["image"] = IMAGE.into();
            container["securityContext"]["runAsUser"] = 65532.into();
            let is_the_programs =
                |key: &str| ["command", "args"].contains(&key) || key.ends_with("Probe");
            container.as_object_mut().unwrap().retain(|key, _| !is_the_programs(key));
        }
    }
    copy.write(csv.to_str().unwrap(), json.to_string());
    copy
}

#[test]
#[ignore = "needs a cluster, OLM_BIN and BUNDLE_CORPUS"]
fn one_command_installs_a_real_operator_and_its_dependency_from_a_real_catalog() {
    olm::start();
    let namespace = Namespace::new("rabbitmq");
    kubectl(["label", "namespace", &namespace.name, "pod-security.kubernetes.io/enforce-"])
        .run()
        .exits(0);
    let packages = [
        ("rabbitmq-messaging-topology-operator", "1.19.3"),
        ("rabbitmq-cluster-operator", "2.22.3"),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (path, content) in files_in(&corpus("catalogs/community-v4.19")) {
        // No name in it may lead to a public host.
        let mut text = String::from_utf8(content)
            .unwrap()
            .replace("image: ", &format!("image: {}/", registry()));
        for (package, version) in packages.iter().filter(|(it, _)| path.starts_with(it)) {
            let image = push_bundle(
                paused(&corpus(&format!("upgrades/{package}-{version}"))).path(),
                package,
            );
            let listed = format!(
                "{}/quay.io/community-operator-pipeline-prod/{package}:{version}",
                registry()
            );
            text = text.replace(&listed, &image);
        }
        std::fs::write(folder.path().join(path.to_str().unwrap().replace('/', "-")), text).unwrap();
    }
    let catalog = push_catalog(folder.path(), "community");

    let source = format!("package:{}", packages[0].0);
    let mut install =
        namespace.unpacker(["install", &source, "--with-dependencies", "--catalog", &catalog]);
    let ran = install.arg("--install-mode=OwnNamespace").run().exits(0);
    for (package, version) in packages {
        assert!(ran.stdout.contains(&format!("{package}.v{version} is running")), "{ran:?}");
        assert_eq!(
            namespace.get(&format!("csv/{package}.v{version}"))["status"]["phase"],
            "Succeeded"
        );
    }
    for (package, _) in packages {
        namespace.unpacker(["uninstall", package, "--delete-crds"]).run().exits(0);
    }
}
