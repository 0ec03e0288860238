//! One random edit to a bundle gives a line, unless it is known to mean nothing.

use std::collections::BTreeMap;
use std::fs;

use fastrand::Rng;
use serde_json::{Value, json};

use super::demo;
use crate::corpus::gunzip;
use crate::operators::{Operator, POD, SCHEMA, rule, set};
use crate::support::{Run, Scratch, corpus, unpacker};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// The lists in which a swap means nothing. So it does within rules, which count by what they match.
const UNORDERED: [&str; 19] = [
    "clusterPermissions",
    "conversionCRDs",
    "deployments",
    "egress",
    "enum",
    "finalizers",
    "from",
    "imagePullSecrets",
    "ingress",
    "installModes",
    "permissions",
    "policyTypes",
    "ports",
    "relatedImages",
    "required",
    "subjects",
    "volumeMounts",
    "volumes",
    "webhookdefinitions",
];

/// Published bundles spell out these defaults, so removing one means nothing.
const DEFAULTS: [(&str, &str); 23] = [
    ("apiGroup", "rbac.authorization.k8s.io"),
    ("apiVersion", "v1"),
    ("containerPort", "443"),
    ("dnsPolicy", "ClusterFirst"),
    ("failurePolicy", "Fail"),
    ("failureThreshold", "3"),
    ("matchPolicy", "Equivalent"),
    ("periodSeconds", "10"),
    ("progressDeadlineSeconds", "600"),
    ("protocol", "TCP"),
    ("replicas", "1"),
    ("restartPolicy", "Always"),
    ("schedulerName", "default-scheduler"),
    ("scheme", "HTTP"),
    ("scope", "Namespaced"),
    ("strategy", "None"),
    ("successThreshold", "1"),
    ("terminationGracePeriodSeconds", "30"),
    ("timeoutSeconds", "1"),
    ("timeoutSeconds", "10"),
    ("type", "ClusterIP"),
    ("type", "RollingUpdate"),
    ("x-kubernetes-list-type", "atomic"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Edit {
    Change,
    Add,
    Remove,
    Swap,
}

/// The JSON pointer of each value within `json`, by its depth.
fn add_pointers(json: &Value, pointer: &str, all: &mut BTreeMap<usize, Vec<String>>) {
    let inner: Vec<(String, &Value)> = match json {
        Value::Array(items) => {
            items.iter().enumerate().map(|(i, item)| (i.to_string(), item)).collect()
        }
        Value::Object(members) => members.iter().map(|(key, value)| (key.clone(), value)).collect(),
        _ => return,
    };
    for (key, value) in inner {
        let pointer = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
        add_pointers(value, &pointer, all);
        all.entry(pointer.matches('/').count()).or_default().push(pointer);
    }
}

/// Returns `None` if that edit cannot be made there.
fn edited(object: &Value, pointer: &str, edit: Edit, random: &mut Rng) -> Option<Value> {
    let mut object = object.clone();
    match (edit, object.pointer_mut(pointer)?) {
        (Edit::Change, Value::String(text)) => text.push('1'),
        (Edit::Change, Value::Bool(flag)) => *flag = !*flag,
        (Edit::Change, Value::Number(number)) => *number = (number.as_i64()? / 2 + 1001).into(),
        (Edit::Swap, Value::Array(items)) if items.len() > 1 => {
            let second = random.usize(1..items.len());
            let first = random.usize(..second);
            if items[first] == items[second] {
                return None;
            }
            items.swap(first, second);
        }
        // To add a value is to remove it, with the versions exchanged.
        (Edit::Add | Edit::Remove, _) => {
            let (parent, key) = pointer.rsplit_once('/')?;
            match object.pointer_mut(parent)? {
                Value::Array(items) => items.remove(key.parse().ok()?),
                map => map.as_object_mut()?.remove(&key.replace("~1", "/").replace("~0", "~"))?,
            };
        }
        _ => return None,
    }
    Some(object)
}

/// Whether the manual says that this edit is left out.
fn is_left_out(pointer: &str, edit: Edit) -> bool {
    let key = pointer.rsplit('/').next().unwrap();
    let is_reordering = UNORDERED.contains(&key) || is_in_rules(pointer);
    pointer == "/apiVersion" || (edit == Edit::Swap && is_reordering)
}

fn is_in_rules(pointer: &str) -> bool {
    pointer.split('/').any(|key| key == "rules") && !pointer.contains("/groups/")
}

fn is_default(key: &str, value: &Value) -> bool {
    match value {
        Value::Object(members) => members.iter().all(|(key, value)| is_default(key, value)),
        Value::Array(items) => items.is_empty(),
        _ => {
            let text = value.to_string();
            let text = text.trim_matches('"');
            ["", "null", "false", "0"].contains(&text) || DEFAULTS.contains(&(key, text))
        }
    }
}

/// What an edit to a published bundle may hit besides: a default, a rule that another repeats, or
/// something that the cluster overwrites or drops.
fn may_mean_nothing(object: &Value, pointer: &str, edit: Edit) -> bool {
    let key = pointer.rsplit('/').next().unwrap();
    let is_overwritten = ["/status", "/metadata/namespace", "/metadata/creationTimestamp"]
        .iter()
        .any(|overwritten| pointer.starts_with(overwritten));
    let is_dropped = pointer.starts_with("/spec/versions") && pointer.contains("/x-descriptors");
    let is_derived = ["listKind", "singular"].contains(&key);
    let is_removal = matches!(edit, Edit::Add | Edit::Remove);
    is_overwritten
        || is_dropped
        || (is_removal
            && (is_in_rules(pointer)
                || is_derived
                || is_default(key, object.pointer(pointer).unwrap())))
}

/// Makes `count` edits, each by itself, to the files of `objects`. Returns those that gave no line.
fn silent_edits(
    bundle: &Scratch,
    objects: &[(String, Value)],
    count: usize,
    is_excused: impl Fn(&Value, &str, Edit) -> bool,
) -> Vec<String> {
    let copy = Scratch::copy_of(bundle.path());
    let csv = objects.iter().find(|(_, object)| object["kind"] == "ClusterServiceVersion").unwrap();
    let (mut random, mut silent, mut made, mut refused) = (Rng::with_seed(1), Vec::new(), 0, 0);
    while made < count {
        let (file, object) = if random.bool() { csv } else { random.choice(objects).unwrap() };
        let mut pointers = BTreeMap::new();
        add_pointers(object, "", &mut pointers);
        let at_one_depth = random.choice(pointers.values()).unwrap();
        let pointer = random.choice(at_one_depth).unwrap();
        let edit = random.choice([Edit::Change, Edit::Add, Edit::Remove, Edit::Swap]).unwrap();
        // Few places are lists that can be swapped, so most edits would otherwise be removals.
        let is_skipped = matches!(edit, Edit::Add | Edit::Remove) && random.u8(..3) > 0;
        if is_skipped || is_left_out(pointer, edit) || is_excused(object, pointer, edit) {
            continue;
        }
        let Some(new) = edited(object, pointer, edit, &mut random) else { continue };
        made += 1;

        copy.write(file, new.to_string());
        let mut versions = [bundle.path(), copy.path()];
        if edit == Edit::Add {
            versions.reverse();
        }
        let ran = unpacker().args(["diff", "-o", "json"]).args(versions).run();
        if ran.stdout.is_empty() {
            ran.exits(3);
            refused += 1;
        } else if ran.exits(0).json()["changes"] == json!([]) {
            silent.push(format!("{edit:?} {pointer} in {file}"));
        }
        copy.write(file, bundle.read(file));
    }
    assert!(refused < count / 2, "{refused} of {count} edits made an invalid bundle");
    silent
}

/// No value in it is a default, and no rule repeats another.
fn full_operator() -> Operator {
    let variable = |name: &str, value: &str| json!({"name": name, "value": value});
    let container = |name: &str| {
        json!({
            "name": name,
            "image": format!("registry.example.com/{name}:1"),
            "args": ["--a", "--b"],
            "env": [variable("A", "1"), variable("B", "2"), variable("RELATED_IMAGE_DB", "registry.example.com/db:1")],
            "envFrom": [{"configMapRef": {"name": "a"}}, {"secretRef": {"name": "b", "optional": true}}],
            "ports": [{"containerPort": 80, "protocol": "UDP"}, {"containerPort": 81, "name": "web"}],
            "resources": {"limits": {"cpu": 1, "memory": 1000000}},
            "readinessProbe": {"httpGet": {"path": "/", "port": 80}, "periodSeconds": 5},
            "volumeMounts": [{"name": "a", "mountPath": "/a", "readOnly": true}],
        })
    };
    let related = ["db:1", "db:11"]
        .map(|name| json!({"name": name, "image": format!("registry.example.com/{name}")}));
    let mut webhook = demo().webhook("MutatingAdmissionWebhook");
    set(&mut webhook, "/admissionReviewVersions", json!(["v1", "v1beta1"]));
    set(&mut webhook, "/objectSelector", json!({"matchLabels": {"a": "b"}}));
    let api = json!({"group": "a.example.com", "version": "v1", "kind": "A", "name": "as", "deploymentName": "demo", "containerPort": 8443});
    let required =
        json!({"name": "bs.b.example.com", "version": "v1", "kind": "B", "displayName": "B"});
    let metadata =
        json!({"labels": {"protocol": "TCP", "name": "", "value": ""}, "annotations": {"a": "b"}});
    let role = json!({"rules": [rule("", "pods nodes", "get list")], "metadata": metadata});
    let subjects =
        json!([{"kind": "ServiceAccount", "name": "demo"}, {"kind": "User", "name": "ann"}]);
    let relabelings = json!([{"action": "drop"}, {"action": "keep"}]);
    let monitor = json!({"endpoints": [{"port": "a", "relabelings": relabelings}, {"port": "b"}], "selector": {}, "replicas": 1});
    let field = json!({"type": "string", "maxLength": 9, "description": "A name", "default": "a"});

    demo()
        .with_crd(&format!("{SCHEMA}/properties"), json!({"name": field}))
        .with_crd("/spec/names/shortNames", json!(["gr"]))
        .with("/metadata/labels", json!({"a": "b"}))
        .with("/metadata/annotations", json!({"a": "b", "containerImage": "registry.example.com/a:1", "olm.skipRange": "<1.0.0"}))
        .with("/spec/replaces", json!("demo.v0.9.0"))
        .with("/spec/skips", json!(["demo.v0.9.1"]))
        .with("/spec/minKubeVersion", json!("1.30.0"))
        .with("/spec/maintainers", json!([{"name": "Ann"}, {"name": "Bo"}]))
        .with("/spec/cleanup", json!({"enabled": true}))
        .with("/spec/relatedImages", json!(related))
        .with("/spec/webhookdefinitions", json!([webhook]))
        .with("/spec/apiservicedefinitions", json!({"owned": [api]}))
        .with("/spec/customresourcedefinitions/required", json!([required]))
        .with("/spec/install/spec/deployments/0/label", json!({"a": "b"}))
        .with(&format!("{POD}/containers"), json!([container("a"), container("b")]))
        .with(&format!("{POD}/initContainers"), json!([container("c"), container("d")]))
        .with(&format!("{POD}/volumes"), json!([{"name": "a", "emptyDir": {}}]))
        .with(&format!("{POD}/tolerations"), json!([{"key": "a"}, {"operator": "Exists"}]))
        .holding("v1", "ConfigMap", "a", json!({"data": {"name": "", "protocol": "TCP"}, "metadata": metadata}))
        .holding("v1", "Secret", "a", json!({"stringData": {"a": "b"}, "type": "example.com/a"}))
        .holding("v1", "Service", "a", json!({"spec": {"ports": [{"port": 80}], "selector": {"a": "b"}}}))
        .holding(RBAC, "Role", "a", role.clone())
        .holding(RBAC, "ClusterRole", "a", role)
        .holding(RBAC, "RoleBinding", "a", json!({"roleRef": {"kind": "Role", "name": "a"}, "subjects": subjects}))
        .holding("monitoring.coreos.com/v1", "ServiceMonitor", "a", json!({"spec": monitor}))
}

#[test]
fn no_edit_is_silent() {
    let bundle = full_operator().bundle();
    let mut objects = Vec::new();
    for entry in fs::read_dir(bundle.path().join("manifests")).unwrap() {
        let file = format!("manifests/{}", entry.unwrap().file_name().display());
        let object = serde_json::from_str(&bundle.read(&file)).unwrap();
        objects.push((file, object));
    }
    objects.sort_by_key(|(file, _)| file.clone());
    // A CRD's scope is the one default that cannot be left out of a valid bundle.
    let is_scope =
        |_: &Value, pointer: &str, edit| pointer == "/spec/scope" && edit != Edit::Change;
    assert_eq!(silent_edits(&bundle, &objects, 200, is_scope), [""; 0]);
}

#[test]
#[ignore = "needs BUNDLE_CORPUS"]
fn no_edit_to_a_published_bundle_is_silent() {
    /// A debug build takes too long for a larger one.
    const MAX_BYTES: usize = 300_000;

    let (mut silent, mut bundles) = (Vec::new(), 0);
    for entry in fs::read_dir(corpus("expected")).unwrap() {
        let path = entry.unwrap().path();
        let file_name = path.file_name().unwrap().to_str().unwrap();
        let Some(name) = file_name.strip_suffix(".json.gz") else { continue };
        let (json, source) =
            (gunzip(&fs::read(&path).unwrap()), corpus(&format!("bundles/{name}")));
        if json.len() > MAX_BYTES
            || unpacker().arg("diff").args([&source, &source]).run().stdout.is_empty()
        {
            continue;
        }
        let (bundle, mut objects) = (Scratch::copy_of(&source), Vec::new());
        let expected: Value = serde_json::from_slice(&json).unwrap();
        for (file, object) in expected["objects"].as_object().unwrap() {
            let file = format!("manifests/{file}");
            bundle.write(&file, object.to_string());
            objects.push((file, object.clone()));
        }
        let edits = silent_edits(&bundle, &objects, 50, may_mean_nothing);
        silent.extend(edits.into_iter().map(|edit| format!("{name}: {edit}")));
        bundles += 1;
    }
    assert!(bundles >= 10, "only {bundles} bundles");
    assert!(silent.is_empty(), "{silent:#?}");
}
