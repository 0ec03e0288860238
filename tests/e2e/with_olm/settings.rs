//! Compares `render --config` with what OLM makes of the same settings in a Subscription.

use fastrand::Rng;
use serde_json::{Value, json};

use super::subscription::Subscribed;
use crate::harness::{Feed, Namespace, eventually_ok, seeds};
use crate::install::demo::{Demo, IMAGE};
use crate::support::{Run, Scratch};

/// Each takes OLM about two seconds. Try more after a change to the merge.
const CASES: u64 = 15;
/// The annotation or variable by which a Deployment shows which case it was made for.
const MARK: &str = "CASE";

fn variable(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}

fn source(name: &str) -> Value {
    json!({"configMapRef": {"name": name}})
}

fn affinity_part(part: &str, key: &str) -> Value {
    let terms = if part == "nodeAffinity" {
        json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "Exists"}]}]})
    } else {
        json!([{"topologyKey": key}])
    };
    json!({"requiredDuringSchedulingIgnoredDuringExecution": terms})
}

/// One Deployment has a value for each setting to collide with, and the other has almost none. They
/// have no pods, so that OLM never waits.
fn deployments() -> Value {
    let container = |name: &str| {
        json!({
            "name": name,
            "image": IMAGE,
            "env": [
                variable("A", "csv"),
                {"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
                variable("C", "$(A)"),
            ],
            "envFrom": [source("a")],
            "volumeMounts": [{"name": "a", "mountPath": "/csv", "readOnly": true}],
            "resources": {"limits": {"memory": "64Mi"}, "requests": {"cpu": "10m"}},
        })
    };
    let plain = json!({"name": "plain", "image": IMAGE, "env": [variable("A", "csv")]});
    let volumes =
        json!([{"name": "a", "emptyDir": {}}, {"name": "b", "secret": {"secretName": "b"}}]);
    let full = json!({
        "initContainers": [container("init")],
        "containers": [container("main"), plain],
        "volumes": volumes,
        "tolerations": [{"key": "a", "operator": "Exists"}],
        "nodeSelector": {"a": "csv", "b": "csv"},
        "affinity": {
            "nodeAffinity": affinity_part("nodeAffinity", "csv"),
            "podAffinity": affinity_part("podAffinity", "csv"),
            "podAntiAffinity": affinity_part("podAntiAffinity", "csv"),
        },
    });
    let deployment = |name: &str, annotations: Value, pod: Value| {
        let labels = json!({"app": name});
        let template =
            json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": pod});
        let spec =
            json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template});
        json!({"name": name, "spec": spec})
    };
    json!([
        deployment("full", json!({"a": "template", "b": "template"}), full),
        deployment("bare", json!({}), json!({"containers": [plain], "volumes": volumes})),
    ])
}

fn operator() -> Demo {
    let demo = Demo::new();
    let csv = demo.bundle.read(Scratch::DEMO_CSV);
    let (start, _) = csv.split_once("deployments:").unwrap();
    demo.bundle.write(Scratch::DEMO_CSV, format!("{start}deployments: {}\n", deployments()));
    demo.insert(".v0.1.0", 2, "annotations: {a: csv, c: csv}");
    demo
}

/// Any number of the items, in any order.
fn some_of(random: &mut Rng, mut items: Vec<Value>) -> Vec<Value> {
    random.shuffle(&mut items);
    items.truncate(random.usize(..=items.len()));
    items
}

fn some_keys(random: &mut Rng, keys: &[&str], value: &str) -> Value {
    keys.iter().filter(|_| random.bool()).map(|key| (*key, value)).collect()
}

/// Only a variable that every container has is repeated. If another is, OLM adds a variable with no
/// name, and cannot write the Deployment.
fn variables(random: &mut Rng) -> Vec<Value> {
    let mut variables = Vec::new();
    for name in ["A", "A", "A", "B", "C", "D", "E"] {
        let text = format!("v{}", random.u8(..));
        variables.push(match random.u8(..4) {
            0 => json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "s", "key": text}}}),
            1 => json!({"name": name}),
            _ => variable(name, &text),
        });
    }
    some_of(random, variables)
}

/// Moves the items named `first` to the front. OLM loses a replacement that follows a new item.
fn starting_with(first: &[&str], mut items: Vec<Value>) -> Vec<Value> {
    items.sort_by_key(|item| !first.iter().any(|name| item["name"] == *name));
    items
}

fn affinity(random: &mut Rng) -> Value {
    let mut affinity = json!({});
    for part in ["nodeAffinity", "podAffinity", "podAntiAffinity"] {
        match random.u8(..3) {
            0 => affinity[part] = affinity_part(part, "config"),
            1 => affinity[part] = json!({}),
            _ => {}
        }
    }
    affinity
}

fn generate(seed: u64) -> Value {
    let random = &mut Rng::with_seed(seed);
    let volume = |name: &str| json!({"name": name, "configMap": {"name": "config"}});
    let volumes = some_of(random, ["a", "b", "c", "d"].map(volume).to_vec());
    let has_volumes = random.bool();
    let mut mounts = Vec::new();
    for (index, name) in ["a", "a", "b", "b", "c"].into_iter().enumerate() {
        if name != "c" || (has_volumes && volumes.contains(&volume(name))) {
            mounts.push(json!({"name": name, "mountPath": format!("/{index}")}));
        }
    }
    let sources = vec![
        source("a"),
        source("b"),
        source("b"),
        json!({"prefix": "", "configMapRef": {"name": "a"}}),
        json!({"prefix": "P_", "configMapRef": {"name": "a"}}),
        json!({"configMapRef": {"name": "a", "optional": false}}),
        json!({"secretRef": {"name": "a"}}),
    ];
    let tolerations = vec![
        json!({"key": "a", "operator": "Exists"}),
        json!({"key": "a", "operator": "Exists", "value": "", "effect": ""}),
        json!({"key": "a", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}),
        json!({"key": "b", "value": "b"}),
        json!({"key": "b", "value": "b"}),
    ];
    let resources = [
        json!({}),
        json!({"limits": {}}),
        json!({"limits": {"cpu": 1}}),
        json!({"limits": {"memory": "1024Mi"}, "requests": {"cpu": "0.5"}}),
    ];

    let mut config = json!({});
    if has_volumes {
        config["volumes"] = starting_with(&["a", "b"], volumes).into();
    }
    for (field, value) in [
        ("env", variables(random).into()),
        ("envFrom", some_of(random, sources).into()),
        ("volumeMounts", starting_with(&["a"], some_of(random, mounts)).into()),
        ("tolerations", some_of(random, tolerations).into()),
        ("resources", random.choice(resources).unwrap()),
        ("nodeSelector", some_keys(random, &["a", "c"], "config")),
        ("affinity", affinity(random)),
        ("annotations", some_keys(random, &["a", "b", "c", "d"], "config")),
    ] {
        if random.u8(..3) > 0 {
            config[field] = value;
        }
    }
    config
}

fn add_mark(config: &mut Value, seed: u64) -> String {
    let mark = format!("case-{seed}");
    if seed.is_multiple_of(2) {
        config["annotations"][MARK] = mark.as_str().into();
    } else {
        let mut variables = config["env"].as_array().cloned().unwrap_or_default();
        variables.push(variable(MARK, &mark));
        config["env"] = variables.into();
    }
    format!("\"{mark}\"")
}

/// The parts of a Deployment that settings can change, without what OLM adds for itself.
fn comparable(deployment: &Value) -> Value {
    let ours = |metadata: &Value| -> Value {
        let all = metadata["annotations"].as_object().cloned().unwrap_or_default();
        all.into_iter().filter(|(key, _)| !key.contains('.')).collect()
    };
    let template = &deployment["spec"]["template"];
    let mut pod = template["spec"].clone();
    // `render` spells this default out.
    let fields = pod.as_object_mut().unwrap();
    fields.retain(|key, value| !(key.starts_with("serviceAccount") && value == "default"));
    for container in pod["containers"].as_array_mut().unwrap() {
        let variables = container["env"].as_array_mut().unwrap();
        variables.retain(|variable| variable["name"] != "OPERATOR_CONDITION_NAME");
    }
    json!({
        "annotations": ours(&deployment["metadata"]),
        "podAnnotations": ours(&template["metadata"]),
        "pod": pod,
    })
}

/// OLM ignores a change while it is at work, so this also waits for the CSV.
fn made_by_olm(namespace: &Namespace, config: &Value, mark: &str) -> Vec<Value> {
    let patch = json!([{"op": "add", "path": "/spec/config", "value": config}]);
    let mut command = namespace.kubectl(["patch", "subscription/test", "--type=json", "-p"]);
    command.arg(patch.to_string()).run().exits(0);
    eventually_ok(&format!("OLM to apply {config}"), || {
        let mut objects = namespace.list("deployments,csv", "");
        let status = objects.pop().unwrap_or_default()["status"].take();
        let is_marked = |deployment: &Value| deployment["spec"].to_string().contains(mark);
        if status["phase"] == "Succeeded" && objects.iter().all(is_marked) {
            Ok(objects.iter().map(comparable).collect())
        } else {
            Err(status["message"].clone())
        }
    })
}

/// The Deployments go through a dry run, in which the API server fills in its defaults.
fn rendered(namespace: &Namespace, demo: &Demo, config: &Value) -> Vec<Value> {
    let mut render = namespace.unpacker(["render", "-o=json", "--config=/dev/stdin"]);
    let mut list = render.arg(demo.bundle.path()).feed(config).run().exits(0).json();
    let objects = list["items"].as_array_mut().unwrap();
    objects.retain(|object| object["kind"] == "Deployment");
    objects.sort_by_key(|object| object["metadata"]["name"].to_string());
    let mut deployments = Vec::new();
    for object in objects {
        object["metadata"]["name"] = "rendered".into();
        let mut create = namespace.kubectl(["create", "--dry-run=server", "-o=json", "-f=-"]);
        deployments.push(comparable(&create.feed(object).run().exits(0).json()));
    }
    deployments
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn generated_settings_give_the_deployments_that_olm_makes() {
    let demo = operator();
    let subscribed =
        Subscribed::to_chain(&[(demo.bundle.path(), "0.1.0")], &demo.name, "Automatic");
    let namespace = &subscribed.namespace;
    for seed in seeds(CASES) {
        let mut config = generate(seed);
        let mark = add_mark(&mut config, seed);
        let theirs = made_by_olm(namespace, &config, &mark);
        assert_eq!(rendered(namespace, &demo, &config), theirs, "seed {seed}: {config}");
    }
}
