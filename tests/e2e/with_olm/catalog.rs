//! Serves a catalog beside the tests, and subscribes to it.

use std::net::TcpListener;
use std::path::Path;

use serde_json::{Value, json};

use super::olm::Daemon;
use crate::harness::{Namespace, eventually_ok, host_address, push_bundle, registry};
use crate::install::demo::Demo;

/// A catalog of one package, with a Subscription of the same name.
pub struct Catalog {
    _server: Daemon,
    _files: tempfile::TempDir,
}

impl Catalog {
    pub fn of(namespace: &Namespace, demo: &Demo) -> Self {
        let name = format!("to-{}", demo.name);
        Self::subscribe(namespace, &name, &[(demo.bundle.path(), "0.1.0")], &demo.name, "Automatic")
    }

    /// A bundle whose path does not exist gets an image that does not either.
    pub fn subscribe(
        namespace: &Namespace,
        name: &str,
        bundles: &[(&Path, &str)],
        package: &str,
        approval: &str,
    ) -> Self {
        let (mut entries, mut channel, mut previous) = (Vec::new(), Vec::new(), None);
        for (bundle, version) in bundles {
            let csv = format!("{package}.v{version}");
            let property = json!({"packageName": package, "version": version});
            let repository = format!("{}/{name}/{version}", namespace.name);
            let image = match bundle.exists() {
                true => push_bundle(bundle, &repository),
                false => format!("{}/{repository}:v1", registry()),
            };
            entries.push(json!({
                "schema": "olm.bundle", "package": package, "name": csv,
                "image": image,
                "properties": [{"type": "olm.package", "value": property}],
            }));
            channel.push(json!({"name": csv, "replaces": previous}));
            previous = Some(csv);
        }
        entries.extend([
            json!({"schema": "olm.package", "name": package, "defaultChannel": "stable"}),
            json!({"schema": "olm.channel", "package": package, "name": "stable", "entries": channel}),
        ]);
        let catalog = tempfile::tempdir().unwrap();
        let path = |name| catalog.path().join(name).display().to_string();
        std::fs::create_dir(path("configs")).unwrap();
        let text = entries.iter().map(|entry| format!("{entry}\n")).collect::<String>();
        std::fs::write(path("configs/catalog.json"), text).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let arguments = [
            "serve",
            &path("configs"),
            &format!("--port={port}"),
            &format!("--cache-dir={}", path("cache")),
            "--cache-enforce-integrity=false",
            &format!("--termination-log={}", path("log")),
        ];
        let server = Daemon::start("opm-serve", &arguments);

        let create = |version: &str, kind: &str, spec: Value| {
            let version = format!("operators.coreos.com/{version}");
            let metadata = json!({"name": name});
            namespace.apply(
                &json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}),
            );
        };
        // There is no cluster DNS, so the catalog is given by its address.
        let address = format!("{}:{port}", host_address());
        create("v1alpha1", "CatalogSource", json!({"sourceType": "grpc", "address": address}));
        eventually_ok("a connection to the catalog", || {
            let status = namespace.get(&format!("catalogsource/{name}"))["status"].take();
            (status["connectionState"]["lastObservedState"] == "READY").then_some(()).ok_or(status)
        });
        let subscription = json!({
            "name": package, "source": name, "sourceNamespace": namespace.name,
            "installPlanApproval": approval, "startingCSV": channel[0]["name"],
        });
        create("v1alpha1", "Subscription", subscription);
        Self { _server: server, _files: catalog }
    }
}
