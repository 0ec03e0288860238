//! `catalog resolve` beside OLM's own resolver, on the same catalogs.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::catalog::{Catalog, subscription_to};
use super::olm;
use crate::harness::{Namespace, eventually_ok, unpacker};
use crate::install::demo::operator_group;
use crate::support::Run;
use crate::support::catalogs::{blobs, generated};

struct Both {
    namespace: Namespace,
    catalogs: Vec<Catalog>,
}

impl Both {
    /// The catalogs are `c0`, `c1` and so on, and the first has priority.
    fn with(notations: &[&str]) -> Self {
        olm::start();
        let namespace = Namespace::new("resolver");
        operator_group(&namespace, "test", json!({"targetNamespaces": [namespace.name]}));
        let serve = |(notation, index): (&&str, i64)| {
            Catalog::serve(&namespace, &format!("c{index}"), &with_manifests(notation), -index)
        };
        Self { catalogs: notations.iter().zip(0..).map(serve).collect(), namespace }
    }

    /// `None` if there is no solution.
    fn ours(&self, arguments: &[&str]) -> Option<Vec<String>> {
        let mut command = unpacker(["catalog", "resolve", "-o=json"]);
        for catalog in &self.catalogs {
            command.arg("--catalog").arg(catalog.configs.path());
        }
        let ran = command.args(arguments).run();
        let bundles = (ran.code != Some(5)).then(|| ran.exits(0).json()["bundles"].take())?;
        Some(
            bundles
                .as_array()
                .unwrap()
                .iter()
                .map(|bundle| bundle["name"].as_str().unwrap().into())
                .collect(),
        )
    }

    /// The CSVs of each plan, oldest first.
    fn plans(&self) -> Vec<Vec<String>> {
        let mut plans = self.namespace.list("installplans", "");
        plans.sort_by_key(|plan| plan["spec"]["generation"].as_i64());
        let names = |plan: &Value| {
            serde_json::from_value(plan["spec"]["clusterServiceVersionNames"].clone()).unwrap()
        };
        plans.iter().map(names).collect()
    }

    /// Whether there is a solution.
    fn agree_on(&self, package: &str, catalog: &str, context: &str) -> bool {
        subscription_to(
            &self.namespace,
            catalog,
            json!({"name": package, "installPlanApproval": "Manual"}),
        );
        let theirs = eventually_ok("OLM's verdict", || {
            let status =
                self.namespace.get(&format!("subscription/{catalog}"))["status"].to_string();
            let has_failed = status.contains("ConstraintsNotSatisfiable")
                && !status.contains("no operators found");
            let plan = self.plans().pop();
            if plan.is_some() || has_failed { Ok(plan) } else { Err(status) }
        });
        let [ours, theirs] = [self.ours(&[package]), theirs]
            .map(|names| names.map(std::collections::BTreeSet::from_iter));
        assert_eq!(ours, theirs, "{context}");
        ours.is_some()
    }
}

/// With a CSV in place of each image, OLM plans without unpacking, and installs without pods.
fn with_manifests(notation: &str) -> Vec<Value> {
    let mut all = blobs(notation);
    for bundle in all.iter_mut().filter(|blob| blob["schema"] == "olm.bundle") {
        let csv = json!({
            "apiVersion": "operators.coreos.com/v1alpha1",
            "kind": "ClusterServiceVersion",
            "metadata": {"name": bundle["name"]},
            "spec": {
                "displayName": "Generated",
                "version": bundle["properties"][0]["value"]["version"],
                "installModes": [{"type": "OwnNamespace", "supported": true}],
                "install": {"strategy": "deployment", "spec": {"deployments": []}},
            },
        });
        let object = json!({"type": "olm.bundle.object", "value": {"data": BASE64_STANDARD.encode(csv.to_string())}});
        bundle["properties"].as_array_mut().unwrap().push(object);
        bundle["image"] = "".into();
    }
    all
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn olm_chooses_what_we_choose_from_generated_catalogs() {
    let agree = |notation: &String| Both::with(&[notation]).agree_on("p0", "c0", notation);
    let solved = (0..40).map(generated).filter(agree).count();
    assert!((20..40).contains(&solved), "{solved} had a solution");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn olm_prefers_a_bundles_own_catalog_and_then_goes_by_priority() {
    let catalogs = [
        "b s 1.0.0\nc s 1.0.0; needs d >0.0.0\nd s 1.0.0",
        "c s 2.0.0",
        "a s 1.0.0; needs b >0.0.0; needs c >0.0.0\nb s 3.0.0\nd s 3.0.0",
    ];
    assert!(Both::with(&catalogs).agree_on("a", "c2", ""));
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn olm_reads_skips_withdrawals_and_ranges_as_we_do() {
    let catalog = r#"
        a s 1.0.0; needs b <4.0.0; needs c 1.2.x; has olm.label.required {"label": "gold"}
        b s 1.0.0
        b s 2.0.0; has olm.deprecated {}
        b s 3.0.0
        b s 4.0.0; replaces 2.0.0; skips 3.0.0
        c s 1.2.0
        c s 1.3.0-rc.1
        c s 1.2.0-rc.1
        d s 1.0.0; has olm.label {"label": "gold"}"#;
    assert!(Both::with(&[catalog]).agree_on("a", "c0", ""));
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_subscription_takes_our_upgrade_path() {
    let edges = "
        a s 1.0.0
        a s 1.1.0
        a s 1.2.0
        a s 1.3.0; replaces 1.1.0; skips 1.2.0
        a s 2.0.0-rc.1
        a s 2.1.0; range >=1.3.0-0 <1.3.0 || >1.3.0 <2.0.0
        a s 1.9.0";
    let ranges =
        "a s 1.0.0\na s 1.1.0; range <1.1.0\na s 1.2.0; range <1.2.0\na s 2.0.0; range 1.2.x";
    let needs = "a s 1.0.0\na s 2.0.0\na s 3.0.0; range <3.0.0; uses K\na s 4.0.0; range 2.x";
    for (notation, from) in [
        (edges, "1.1.0"),
        (edges, "1.2.0"),
        (edges, "2.0.0-rc.1"),
        (ranges, "1.0.0"),
        (needs, "1.0.0"),
    ] {
        let both = Both::with(&[notation]);
        let path = both.ours(&["package:a", "--from", from]).unwrap();
        let start = format!("a.v{from}");
        subscription_to(
            &both.namespace,
            "c0",
            json!({"name": "a", "channel": "s", "startingCSV": start}),
        );
        eventually_ok("the end of the path", || {
            let status = both.namespace.get("subscription/c0")["status"].take();
            (status["installedCSV"] == *path.last().unwrap()).then_some(()).ok_or(status)
        });
        let mut taken = both.plans().concat();
        taken.dedup();
        assert_eq!(taken, [vec![start], path].concat(), "{notation}");
    }
}
