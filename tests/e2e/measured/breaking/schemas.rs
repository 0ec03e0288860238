//! Tries generated resources under a CRD's old schema and under its new one.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::generated_schemas::{Case, case, value};
use super::{Outcome, Tally};
use crate::harness::{ApiServer, eventually, seeds, unique};
use crate::operators::Operator;

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
/// A CRD is costly for the cluster, so each holds this many cases, as one field each.
const CASES_PER_CRD: usize = 40;
const RESOURCES_PER_CASE: usize = 30;

#[derive(Clone, Copy, Debug)]
enum Layout {
    /// The one version changes.
    Served,
    /// The served version stays, and the version that is only stored changes.
    Stored,
}

#[test]
#[ignore = "needs a cluster"]
fn a_resource_that_is_newly_refused_or_pruned_means_a_breaking_line() {
    let (api, mut tally) = (ApiServer::connect(), Tally::default());
    for layout in [Layout::Served, Layout::Stored] {
        let is_stored = |seed: &u64| seed.is_multiple_of(5);
        let seeds: Vec<u64> =
            seeds(100).filter(|seed| is_stored(seed) == matches!(layout, Layout::Stored)).collect();
        for batch in seeds.chunks(CASES_PER_CRD) {
            try_batch(&api, layout, batch, &mut tally);
        }
    }
    tally.finish("schema edits");
}

fn try_batch(api: &ApiServer, layout: Layout, seeds: &[u64], tally: &mut Tally) {
    let cases: Vec<(u64, Case)> = seeds.iter().map(|&seed| (seed, valid_case(api, seed))).collect();
    let fields = |schema_of: fn(&Case) -> &Value| -> Map<String, Value> {
        cases.iter().map(|(seed, case)| (format!("case{seed}"), schema_of(case).clone())).collect()
    };
    let (old_fields, new_fields) = (fields(|case| &case.old), fields(|case| &case.new));
    let old_crd = Installed::new(api, operator(&unique("old"), layout, &old_fields, &old_fields));
    let new_crd = Installed::new(api, operator(&unique("new"), layout, &old_fields, &new_fields));

    for (seed, Case { old, new, is_widening }) in &cases {
        let random = &mut Rng::with_seed(*seed);
        let harm = (0..RESOURCES_PER_CASE).find_map(|_| {
            let resource = json!({format!("case{seed}"): value(random, old)});
            old_crd.takes_whole(&resource).ok()?;
            new_crd.takes_whole(&resource).err().map(|harm| format!("{resource} {harm}"))
        });
        let description = format!("seed {seed}, {layout:?}\n{old}\n{new}");
        let [old, new] = [old, new].map(as_spec);
        let (old, new) =
            (operator("demo", layout, &old, &old), operator("demo", layout, &old, &new));
        tally.add(&old, &new, Outcome { description, harm, is_harmless: *is_widening });
    }
}

/// Generates cases until the server takes both schemas of one.
fn valid_case(api: &ApiServer, seed: u64) -> Case {
    let random = &mut Rng::with_seed(seed);
    let is_valid = |schema: &Value| {
        let fields = as_spec(schema);
        let crd = operator("trial", Layout::Served, &fields, &fields).crd;
        // The whole field's default would reach the resources of the other cases.
        schema.get("default").is_none()
            && api.send("POST", &format!("{CRDS}?dryRun=All"), &crd).is_ok()
    };
    let mut candidates = std::iter::repeat_with(|| case(random)).take(100);
    candidates.find(|case| is_valid(&case.old) && is_valid(&case.new)).unwrap()
}

fn as_spec(schema: &Value) -> Map<String, Value> {
    Map::from_iter([("spec".into(), schema.clone())])
}

/// The version that `layout` changes has the fields `changed`, and any other has `unchanged`.
fn operator(
    name: &str,
    layout: Layout,
    unchanged: &Map<String, Value>,
    changed: &Map<String, Value>,
) -> Operator {
    let version = |name, served, storage, fields| {
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": fields}});
        json!({"name": name, "served": served, "storage": storage, "schema": schema})
    };
    let versions = match layout {
        Layout::Served => json!([version("v1", true, true, changed)]),
        Layout::Stored => {
            json!([version("v1", true, false, unchanged), version("v2", false, true, changed)])
        }
    };
    Operator::new(name).with_crd("/spec/versions", versions)
}

/// A CRD that is on the cluster until this is dropped.
struct Installed<'a> {
    api: &'a ApiServer,
    group: String,
}

impl<'a> Installed<'a> {
    fn new(api: &'a ApiServer, operator: Operator) -> Self {
        api.send("POST", CRDS, &operator.crd).unwrap();
        let installed = Self { api, group: operator.crd["spec"]["group"].as_str().unwrap().into() };
        eventually("the CRD", || installed.takes_whole(&json!({})).ok());
        installed
    }

    fn takes_whole(&self, fields: &Value) -> Result<(), String> {
        let mut resource = fields.clone();
        resource["apiVersion"] = format!("{}/v1", self.group).into();
        resource["kind"] = "Greeting".into();
        resource["metadata"] = json!({"name": "trial"});
        let path = format!("/apis/{}/v1/namespaces/default/greetings?dryRun=All", self.group);
        match self.api.send("POST", &path, &resource) {
            Ok(stored) if holds(&stored, fields) => Ok(()),
            Ok(_) => Err("is pruned".into()),
            Err(status) => Err(format!("is refused: {}", status.message)),
        }
    }
}

impl Drop for Installed<'_> {
    fn drop(&mut self) {
        let _ = self.api.send("DELETE", &format!("{CRDS}/greetings.{}", self.group), &Value::Null);
    }
}

/// Whether `stored` has all that was `sent`. It may have defaults besides.
fn holds(stored: &Value, sent: &Value) -> bool {
    match (stored, sent) {
        (Value::Object(stored), Value::Object(sent)) => {
            sent.iter().all(|(key, sent)| stored.get(key).is_some_and(|stored| holds(stored, sent)))
        }
        (Value::Array(stored), Value::Array(sent)) => {
            stored.len() == sent.len() && stored.iter().zip(sent).all(|(a, b)| holds(a, b))
        }
        _ => stored == sent,
    }
}
