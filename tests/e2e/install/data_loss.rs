//! The values that `install` says a CRD's change would drop, beside those that the API server drops.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::demo::Demo;
use crate::harness::{Feed, Namespace, eventually, kubectl};
use crate::support::Run;

const ROUNDS: u64 = 24;
const RESOURCES: usize = 6;
const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
/// The only default. No generated value is this, unless its field has the default.
const DEFAULT: &str = "default";

fn schema(random: &mut Rng, depth: usize) -> Value {
    let mut schema = match random.usize(if depth == 0 { 0..3 } else { 1..11 }) {
        0 => return json!({"type": "string", "nullable": true}),
        1 => return json!({"type": "string", "default": DEFAULT}),
        2 => return json!({PRESERVE: true}),
        3 => return json!({"type": "object", "additionalProperties": schema(random, depth - 1)}),
        4 => return json!({"type": "object", "additionalProperties": true}),
        5 => return json!({"type": "object", "title": "resource", PRESERVE: true}),
        6 | 7 => json!({"type": "array", "items": object_schema(random, depth - 1)}),
        _ => object_schema(random, depth - 1),
    };
    if random.usize(..3) == 0 {
        schema[PRESERVE] = true.into();
    }
    schema
}

fn object_schema(random: &mut Rng, depth: usize) -> Value {
    json!({"type": "object", "properties": {"a": schema(random, depth), "b": schema(random, depth)}})
}

/// The same schema with a few changes. Each resource that fits the first is valid under the second.
fn changed(random: &mut Rng, old: &Value) -> Value {
    let mut new = old.clone();
    let Some(members) = new.as_object_mut() else { return new };
    for key in ["items", "additionalProperties"] {
        if let Some(below) = members.get_mut(key) {
            *below = changed(random, below);
        }
    }
    if let Some(Value::Object(properties)) = members.get_mut("properties") {
        properties.retain(|_, _| random.usize(..12) > 0);
        for property in properties.values_mut() {
            *property = changed(random, property);
        }
    }
    if old["type"] == "string" {
        return new;
    }
    let is_map = old.get("additionalProperties").is_some();
    match random.usize(..10) {
        0..5 if old["title"] == "resource" => new["x-kubernetes-embedded-resource"] = true.into(),
        0 if is_map => new["additionalProperties"] = true.into(),
        1 if is_map => new = json!({"type": "object"}),
        0 | 1 => {
            members.remove(PRESERVE);
            members.entry("type").or_insert("object".into());
        }
        2 => new[PRESERVE] = true.into(),
        3 if old["type"] == "object" && !is_map => {
            new["properties"]["unknown"] = json!({"type": "object"});
        }
        _ => {}
    }
    new
}

fn value(random: &mut Rng, schema: &Value) -> Value {
    let unknown = json!({"list": [{"deep": 1}], "text": "unknown"});
    if schema["type"] == "string" {
        return match random.usize(..3) {
            0 if schema["nullable"] == true => Value::Null,
            0 => DEFAULT.into(),
            _ => "chosen".into(),
        };
    }
    if schema["title"] == "resource" {
        let metadata = json!({"name": "inner", "unknown": 1});
        return json!({"apiVersion": "v1", "kind": "Inner", "metadata": metadata});
    }
    if let Some(items) = schema.get("items") {
        return (0..random.usize(..3)).map(|_| value(random, items)).collect();
    }
    if let Some(values) = schema.get("additionalProperties") {
        return json!({"key": value(random, values)});
    }
    let mut object = json!({});
    if random.bool() {
        object["unknown"] = unknown;
    }
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        if random.usize(..5) > 0 {
            object[key] = value(random, property);
        }
    }
    object
}

/// The field `round` shows when the API server has begun to use this CRD.
fn crd(demo: &Demo, specs: [&Value; 2], storage: &str, serves_v2: bool, round: &str) -> Value {
    let version = |name: &str, spec: &Value| {
        let round = json!({"type": "string", "default": DEFAULT, "title": round});
        let properties = json!({"spec": spec, round["title"].as_str().unwrap(): round});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": properties}});
        let served = name == "v1" || serves_v2;
        json!({"name": name, "served": served, "storage": name == storage, "schema": schema})
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": demo.crd()},
        "spec": {
            "group": format!("{}.example.com", demo.name),
            "scope": "Namespaced",
            "names": {"kind": "Greeting", "plural": "greetings"},
            "versions": [version("v1", specs[0]), version("v2", specs[1])],
        },
    })
}

fn is_only_defaults(value: &Value) -> bool {
    match value.as_object() {
        Some(members) => !members.is_empty() && members.values().all(is_only_defaults),
        None => value == DEFAULT,
    }
}

/// Adds the path of each outermost value of `before` that `after` lacks.
fn find_lost(before: &Value, after: &Value, path: String, lost: &mut BTreeSet<String>) {
    match (before, after) {
        (Value::Object(members), Value::Object(_)) => {
            for (key, member) in members {
                find_lost(member, &after[key], format!("{path}.{key}"), lost);
            }
        }
        (Value::Array(items), Value::Array(_)) => {
            for (index, item) in items.iter().enumerate() {
                find_lost(item, &after[index], format!("{path}[{index}]"), lost);
            }
        }
        _ if before == after || before.is_null() || is_only_defaults(before) => {}
        _ => _ = lost.insert(path),
    }
}

/// `NAMESPACE/NAME: PATH` for each outermost value that the refusal names.
fn foretold(refusal: &str) -> BTreeSet<String> {
    let mut named = BTreeSet::new();
    let Some((_, list)) = refusal.split_once("would lose values: ") else { return named };
    for resource in list.lines().next().unwrap().split("; ") {
        let (name, paths) = resource.split_once(": ").unwrap();
        named.extend(paths.split(", ").map(|path| format!("{name}: {path}")));
    }
    let lies_below = |path: &String, other: &String| {
        path.strip_prefix(other).is_some_and(|rest| rest.starts_with(['.', '[']))
    };
    named
        .iter()
        .filter(|path| !named.iter().any(|other| lies_below(path, other)))
        .cloned()
        .collect()
}

#[test]
#[ignore = "needs a cluster"]
fn it_names_just_the_values_that_the_api_server_drops() {
    let (home, far) = (Namespace::new("prune"), Namespace::new("prune-far"));
    let mut rounds_with_losses = 0;
    for seed in 0..ROUNDS {
        let (mut random, demo) = (Rng::with_seed(seed), Demo::new());
        let group = format!("{}.example.com", demo.name);
        let old = object_schema(&mut random, 2);
        let old_storage = if random.bool() { "v1" } else { "v2" };
        home.apply(&crd(&demo, [&old, &old], old_storage, true, "before"));
        let resources = (0..RESOURCES).map(|index| {
            let (metadata, spec) = (json!({"name": format!("r{index}")}), value(&mut random, &old));
            json!({"apiVersion": format!("{group}/v1"), "kind": "Greeting", "metadata": metadata, "spec": spec})
        });
        let list =
            json!({"apiVersion": "v1", "kind": "List", "items": resources.collect::<Value>()});
        eventually("the resources", || {
            let created = far.kubectl(["create", "--validate=false", "-f", "-"]).feed(&list).run();
            (created.code == Some(0)).then_some(())
        });
        let read = || far.list(&format!("greetings.v1.{group}"), "");
        let before = read();

        let mut specs = [changed(&mut random, &old), old.clone()];
        if random.bool() {
            specs.reverse();
        }
        let (storage, serves_v2) = [("v1", true), ("v1", false), ("v2", true)][random.usize(..3)];
        let new = crd(&demo, specs.each_ref(), storage, serves_v2, "after");
        demo.bundle.write("manifests/greetings.crd.yaml", new.to_string());
        let ran = demo.install(&home, &["--dry-run", "--take-ownership"]).run();

        let mut replacement = new.clone();
        eventually("the new CRD", || {
            let live = home.get(&format!("crd/{}", demo.crd()));
            replacement["metadata"]["resourceVersion"] =
                live["metadata"]["resourceVersion"].clone();
            let replaced = kubectl(["replace", "-f", "-"]).feed(&replacement).run();
            (replaced.code == Some(0)).then_some(())
        });
        eventually("the new schema", || read()[0].get("after").map(drop));
        for version in if serves_v2 { &["v1", "v2"][..] } else { &["v1"] } {
            let (kind, note) =
                (format!("greetings.{version}.{group}"), format!("{version}=written"));
            far.kubectl(["annotate", "--all", &kind, &note]).run().exits(0);
        }
        let mut lost = BTreeSet::new();
        for (before, after) in before.iter().zip(read()) {
            let name = before["metadata"]["name"].as_str().unwrap();
            let path = format!("{}/{name}: spec", far.name);
            find_lost(&before["spec"], &after["spec"], path, &mut lost);
        }
        assert_eq!(foretold(&ran.stderr), lost, "seed {seed}\n{old}\n{new}\n{}", ran.stderr);
        ran.exits(if lost.is_empty() { 0 } else { 6 });
        rounds_with_losses += u64::from(!lost.is_empty());
    }
    assert!((5..=ROUNDS - 5).contains(&rounds_with_losses), "{rounds_with_losses} rounds lose");
}
