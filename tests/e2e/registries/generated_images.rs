//! Images with one or two odd fields. What containerd, crane and skopeo all read, we read.

use std::collections::BTreeMap;
use std::sync::Mutex;

use fastrand::Rng;
use serde_json::{Value, json};

use super::image::{INDEX, Image, MANIFEST, config_for, demo_layer, digest, gzip, tar_of_file};
use super::peers::{Client, Containerd};
use crate::server::{Reply, Server};
use crate::support::odd_tar::configmap;

/// Beside every single change, this many pairs of changes are drawn.
const PAIRS: u64 = 150;
const THREADS: usize = 3;
/// Stands for an escape that JSON's grammar allows and Unicode does not.
const LONE_SURROGATE: &str = "LONE SURROGATE";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Document {
    Index,
    Manifest,
    Config,
}

#[derive(Clone, Copy, Debug)]
struct Format {
    index: &'static str,
    manifest: &'static str,
    config: &'static str,
    layer: &'static str,
}

const OCI: Format = Format {
    index: INDEX,
    manifest: MANIFEST,
    config: "application/vnd.oci.image.config.v1+json",
    layer: "application/vnd.oci.image.layer.v1.tar+gzip",
};
const DOCKER: Format = Format {
    index: "application/vnd.docker.distribution.manifest.list.v2+json",
    manifest: "application/vnd.docker.distribution.manifest.v2+json",
    config: "application/vnd.docker.container.image.v1+json",
    layer: "application/vnd.docker.image.rootfs.diff.tar.gzip",
};

#[derive(Clone, Debug)]
enum Edit {
    Remove,
    Set(Value),
    UpperCase,
    /// Gives the field a second time, in upper case.
    Repeat,
}

#[derive(Clone, Debug)]
struct Change {
    document: Document,
    pointer: String,
    edit: Edit,
}

impl Change {
    /// Does nothing if an earlier change has taken the place away.
    fn apply(&self, document: &mut Value) {
        let (parent, name) = self.pointer.rsplit_once('/').unwrap();
        match (document.pointer_mut(parent), &self.edit) {
            (Some(Value::Object(fields)), Edit::Set(value)) => {
                drop(fields.insert(name.into(), value.clone()))
            }
            (Some(Value::Object(fields)), Edit::Remove) => drop(fields.remove(name)),
            (Some(Value::Object(fields)), Edit::UpperCase) => {
                if let Some(value) = fields.remove(name) {
                    fields.insert(name.to_uppercase(), value);
                }
            }
            (Some(Value::Object(fields)), Edit::Repeat) => {
                if let Some(value) = fields.get(name).cloned() {
                    fields.insert(name.to_uppercase(), value);
                }
            }
            (Some(Value::Array(_)), Edit::Set(value)) => {
                if let Some(item) = document.pointer_mut(&self.pointer) {
                    *item = value.clone();
                }
            }
            _ => {}
        }
    }
}

/// An index with an image for arm64, and then the one that is meant.
struct Case {
    image: Image,
    /// The three documents, before any change.
    originals: Vec<(Document, Value)>,
    top: String,
    format: Format,
    /// The digest of the layer that is meant.
    layer: String,
}

impl Case {
    /// `number` goes into the layer, so that no client has it from an earlier case.
    fn new(format: Format, changes: &[Change], number: usize) -> Self {
        let mut originals = Vec::new();
        let mut text_of = |document, mut value: Value| {
            originals.push((document, value.clone()));
            for change in changes.iter().filter(|change| change.document == document) {
                change.apply(&mut value);
            }
            value.to_string().replace(LONE_SURROGATE, "\\ud800")
        };
        let annotated = |mut descriptor: Value| {
            descriptor["annotations"] = json!({"a": "b"});
            descriptor
        };

        let mut image = Image::default();
        let marker = tar_of_file("manifests/marker.yaml", &configmap(&format!("case-{number}")));
        let tar = [&marker[..marker.len() - 1024], &demo_layer()].concat();
        let mut config = config_for(&tar);
        config["created"] = "2020-01-01T00:00:00Z".into();
        config["history"] = json!([{"created_by": "COPY", "empty_layer": false}]);
        config["config"] = json!({
            "Labels": {"a": "b"}, "WorkingDir": "/", "User": "1", "Env": ["A=b"], "Cmd": ["a"],
            "Entrypoint": ["a"], "Volumes": {"/a": {}},
        });
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": format.manifest,
            "config": annotated(image.add(format.config, text_of(Document::Config, config))),
            "layers": [annotated(image.add(format.layer, gzip(&tar)))],
            "annotations": {"a": "b"},
        });
        let mut meant =
            annotated(image.add(format.manifest, text_of(Document::Manifest, manifest)));
        meant["platform"] = json!({"os": "linux", "architecture": "amd64"});

        let mut config = config_for(&demo_layer());
        config["architecture"] = "arm64".into();
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": format.manifest,
            "config": image.add(format.config, config.to_string()),
            "layers": [image.add(format.layer, gzip(&demo_layer()))],
        });
        let mut other = image.add(format.manifest, manifest.to_string());
        other["platform"] = json!({"os": "linux", "architecture": "arm64"});

        let index = json!({
            "schemaVersion": 2,
            "mediaType": format.index,
            "manifests": [other, meant],
            "annotations": {"a": "b"},
        });
        let top = text_of(Document::Index, index);
        Self { image, originals, top, format, layer: digest(&gzip(&tar)) }
    }

    fn serve(&self) -> Server {
        let (top, format) = (self.top.clone(), self.format);
        self.image.clone().serve_with(move |request, reply| {
            if request.path.ends_with("/v1") || request.path.ends_with(&digest(top.as_bytes())) {
                Reply::new(200, &*top).header("content-type", format.index)
            } else if request.path.contains("/manifests/") {
                reply.header("content-type", format.manifest)
            } else {
                reply
            }
        })
    }

    /// The error says why `client` did not read the image that is meant.
    fn is_read_by(&self, client: Client) -> Result<(), String> {
        let server = self.serve();
        let ran = client.pull(&server);
        if ran.code != Some(0) {
            assert!(!matches!(client, Client::Ours) || matches!(ran.code, Some(3..=5)), "{ran:?}");
            return Err(ran.stderr);
        }
        if server.asked(&self.layer).is_empty() { Err("another image".into()) } else { Ok(()) }
    }
}

/// The fields that the specifications have and our documents lack, each with a value of its type.
fn further_fields(document: Document) -> Vec<(String, Value)> {
    let subject = json!({"mediaType": MANIFEST, "digest": digest(b""), "size": 2});
    let of_descriptor = [
        ("artifactType", json!("application/example")),
        ("urls", json!([])),
        ("data", json!("")),
        ("annotations/vnd.docker.reference.type", json!("attestation-manifest")),
    ];
    let mut fields = vec![("/unknown".to_owned(), json!("a"))];
    let mut add = |place: &str, more: &[(&str, Value)]| {
        fields.extend(more.iter().map(|(name, value)| (format!("{place}/{name}"), value.clone())));
    };
    if document != Document::Config {
        add(
            "",
            &[
                ("artifactType", json!("application/example")),
                ("subject", subject),
                ("fsLayers", json!([])),
            ],
        );
    }
    match document {
        Document::Index => {
            add("", &[("layers", json!([])), ("config", json!({}))]);
            add("/manifests/1", &of_descriptor);
            let features = [("os.features", json!(["a"])), ("features", json!(["a"]))];
            add("/manifests/1/platform", &[("variant", json!("v1")), ("os.version", json!("1"))]);
            add("/manifests/1/platform", &features);
        }
        Document::Manifest => {
            add("", &[("manifests", json!([]))]);
            for place in ["/config", "/layers/0"] {
                add(place, &of_descriptor);
                add(place, &[("platform", json!({"os": "linux"}))]);
            }
        }
        Document::Config => {
            add("", &[("variant", json!("v1")), ("container_config", json!({"Labels": {}}))])
        }
    }
    fields
}

fn fields_in(value: &Value, pointer: &str, found: &mut Vec<(String, Value)>) {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(name, child)| (name.clone(), child)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, item)| (at.to_string(), item)).collect()
        }
        _ => Vec::new(),
    };
    for (name, child) in children.into_iter().filter(|(name, _)| !name.contains('/')) {
        let pointer = format!("{pointer}/{name}");
        fields_in(child, &pointer, found);
        found.push((pointer, child.clone()));
    }
}

/// Null, empty, unexpected, and of another type.
fn odd_values(pointer: &str, usual: &Value) -> Vec<Value> {
    let mut values = match usual {
        Value::String(_) => vec![json!(""), json!("text/html"), json!(LONE_SURROGATE), json!(1)],
        Value::Number(_) => vec![json!(0), json!(1), json!(-1), json!(100_000), json!("2")],
        Value::Array(_) => vec![json!([]), json!([null]), json!("a")],
        Value::Object(_) => vec![json!({}), json!([]), json!("a")],
        _ => vec![json!(true), json!("a")],
    };
    values.push(Value::Null);
    if pointer.ends_with("/mediaType") {
        for format in [OCI, DOCKER] {
            let kinds = [format.index, format.manifest, format.config, format.layer];
            values.extend(kinds.map(Value::from));
        }
        values.push(json!("application/vnd.oci.image.layer.nondistributable.v1.tar+gzip"));
        values.push(json!("application/vnd.docker.image.rootfs.foreign.diff.tar.gzip"));
    }
    values
}

fn single_changes(format: Format) -> Vec<Change> {
    let mut changes = Vec::new();
    for (document, original) in Case::new(format, &[], 0).originals {
        let mut fields = further_fields(document);
        fields_in(&original, "", &mut fields);
        for (pointer, usual) in fields {
            let mut edits: Vec<_> =
                odd_values(&pointer, &usual).into_iter().map(Edit::Set).collect();
            if original.pointer(&pointer).is_some() {
                edits.extend([Edit::Remove, Edit::UpperCase, Edit::Repeat]);
            } else {
                edits.push(Edit::Set(usual));
            }
            changes.extend(edits.into_iter().map(|edit| Change {
                document,
                pointer: pointer.clone(),
                edit,
            }));
        }
    }
    changes
}

#[test]
#[ignore = "needs containerd, crane and skopeo"]
fn what_three_other_clients_read_is_read() {
    let containerd = Containerd::start();
    let peers = Client::peers(&containerd);
    let mut cases = Vec::new();
    for format in [OCI, DOCKER] {
        for client in [Client::Ours].into_iter().chain(peers) {
            Case::new(format, &[], 0).is_read_by(client).unwrap();
        }
        let changes = single_changes(format);
        cases.extend(changes.iter().map(|change| (format, vec![change.clone()])));
        for seed in 0..PAIRS {
            cases.push((format, Rng::with_seed(seed).choose_multiple(changes.iter().cloned(), 2)));
        }
    }

    // The others are asked only about what we do not read, and only until one of them refuses.
    let queue = Mutex::new(cases.iter().enumerate());
    let (counts, gaps) = (Mutex::new(BTreeMap::new()), Mutex::new(Vec::new()));
    let next_case = || queue.lock().unwrap().next();
    let work = || {
        while let Some((number, (format, changes))) = next_case() {
            let case = Case::new(*format, changes, number + 1);
            let outcome = match case.is_read_by(Client::Ours) {
                Ok(()) => "read".to_owned(),
                Err(why) => match peers.iter().find(|peer| case.is_read_by(**peer).is_err()) {
                    Some(peer) => format!("not read by us or {}", peer.name()),
                    None => {
                        gaps.lock().unwrap().push(format!("{} {changes:?}: {why}", format.index));
                        "read by all but us".to_owned()
                    }
                },
            };
            *counts.lock().unwrap().entry(outcome).or_insert(0) += 1;
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(work);
        }
    });

    let (counts, gaps) = (counts.into_inner().unwrap(), gaps.into_inner().unwrap());
    println!("{} images: {counts:#?}", cases.len());
    assert!(gaps.is_empty(), "{}", gaps.join("\n"));
}
