//! Serves a catalog beside the tests, and subscribes to it.

use std::net::TcpListener;
use std::path::Path;

use serde_json::{Value, json};

use super::olm::Daemon;
use crate::harness::{Namespace, eventually_ok, host_address, push_bundle, registry};
use crate::install::demo::Demo;
use crate::support::catalogs::folder_of;

pub struct Catalog {
    _server: Served,
    pub configs: tempfile::TempDir,
}

/// `opm serve`, until this is dropped.
pub struct Served {
    /// There is no cluster DNS, so OLM is given this.
    pub address: String,
    _server: Daemon,
    _scratch: tempfile::TempDir,
}

impl Served {
    pub fn start(configs: &Path) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let path = |name| scratch.path().join(name).display().to_string();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let arguments = [
            "serve",
            configs.to_str().unwrap(),
            &format!("--port={port}"),
            &format!("--cache-dir={}", path("cache")),
            "--cache-enforce-integrity=false",
            // Otherwise all servers would want the same port for their profiles.
            "--pprof-addr=",
            &format!("--termination-log={}", path("log")),
        ];
        let server = Daemon::start("opm-serve", &arguments);
        Self { address: format!("{}:{port}", host_address()), _server: server, _scratch: scratch }
    }
}

impl Catalog {
    pub fn of(namespace: &Namespace, demo: &Demo) -> Self {
        let name = format!("to-{}", demo.name);
        Self::subscribe(namespace, &name, &[(demo.bundle.path(), "0.1.0")], &demo.name, "Automatic")
    }

    /// A catalog of one package, with a Subscription of the same name. A bundle whose path does not
    /// exist gets an image that does not either.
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
            let image = if bundle.exists() {
                push_bundle(bundle, &repository)
            } else {
                format!("{}/{repository}:v1", registry())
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
        let catalog = Self::serve(namespace, name, &entries, 0);
        let subscription = json!({"name": package, "installPlanApproval": approval, "startingCSV": channel[0]["name"]});
        subscription_to(namespace, name, subscription);
        catalog
    }

    /// With a CatalogSource of that name and priority.
    pub fn serve(namespace: &Namespace, name: &str, blobs: &[Value], priority: i64) -> Self {
        let configs = folder_of(blobs);
        let server = Served::start(configs.path());
        create(
            namespace,
            "CatalogSource",
            name,
            json!({"sourceType": "grpc", "address": server.address, "priority": priority}),
        );
        eventually_ok("a connection to the catalog", || {
            let status = namespace.get(&format!("catalogsource/{name}"))["status"].take();
            (status["connectionState"]["lastObservedState"] == "READY").then_some(()).ok_or(status)
        });
        Self { _server: server, configs }
    }
}

/// It is named like its catalog.
pub fn subscription_to(namespace: &Namespace, catalog: &str, mut spec: Value) {
    (spec["source"], spec["sourceNamespace"]) = (catalog.into(), namespace.name.as_str().into());
    create(namespace, "Subscription", catalog, spec);
}

fn create(namespace: &Namespace, kind: &str, name: &str, spec: Value) {
    let version = "operators.coreos.com/v1alpha1";
    namespace.apply(
        &json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}),
    );
}
