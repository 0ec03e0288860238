//! Layers with odd headers. We see the files that skopeo puts in a vfs store, or refuse the image.

use std::collections::BTreeMap;
use std::path::Path;

use fastrand::Rng;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::skopeo;
use crate::harness::{manifests_of, stored_files, unpacker};
use crate::support::odd_tar::{Entry, GNU_MAGIC, LINK, MAGIC, PREFIX, SIZE, TYPE, configmap, tar};
use crate::support::{Run, files_in, fixture};

const CASES: u64 = 300;

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

/// The same few names come again, so that entries replace and hide each other.
fn path(random: &mut Rng) -> String {
    let folder = pick(random, &["manifests/", "manifests/", "./manifests/", "other/", ""]);
    format!("{folder}{}.yaml", pick(random, &["a", "b", "c"]))
}

/// Records that make the next file sparse, or seem to. Gives what must come before its content.
fn sparse_records(random: &mut Rng, size: usize) -> (Entry, String) {
    let (name, rest, size) = (path(random), (size - 5).to_string(), size.to_string());
    let map = format!("0,5,5,{rest}");
    let versions = [("", ""), ("0", "0"), ("0", "1"), ("1", "0"), ("1", ""), ("", "1"), ("2", "0")];
    let (major, minor) = versions[random.usize(..versions.len())];
    let mut records = vec![("major", major), ("minor", minor), ("name", &name), ("numblocks", "2")];
    records.push((pick(random, &["size", "realsize"]), &size));
    match random.u8(..3) {
        0 => records.push(("map", &map)),
        1 => records.extend([
            ("offset", "0"),
            ("numbytes", "5"),
            ("offset", "5"),
            ("numbytes", &rest),
        ]),
        _ => {}
    }
    let keys: Vec<String> = records.iter().map(|(key, _)| format!("GNU.sparse.{key}")).collect();
    let records: Vec<_> =
        keys.iter().zip(records).map(|(key, (_, value))| (&**key, value)).collect();
    let lines = format!("2\n{}\n", map.replace(',', "\n"));
    let start =
        if (major, minor) == ("1", "0") { format!("{lines:\0<512}") } else { String::new() };
    (Entry::pax(&records), start)
}

fn with_odd_format(random: &mut Rng, entry: Entry) -> Entry {
    let magics =
        ["ustar\x0000", "ustar\x0001", "ustar\0\0\0", GNU_MAGIC, GNU_MAGIC, "ustar 00", "\0"];
    let prefixes =
        ["manifests", "other/..", "0000000", "\0manifests", "é/../manifests", "1/../manifests"];
    let entry = entry.with(MAGIC, pick(random, &magics)).with(PREFIX, pick(random, &prefixes));
    entry.with(508, pick(random, &["", "", "tar\0"]))
}

fn with_odd_size(random: &mut Rng, entry: Entry, size: usize) -> Entry {
    let binary = |first: u8, second: u8| [&[first, second, 0, 0][..], &size.to_be_bytes()].concat();
    let field = match random.u8(..7) {
        0 => binary(0x80, 0),
        1 => binary(0x80, 1),
        2 => binary(0xc0, 0),
        3 => format!("{size:\0>12o}").into(),
        4 => format!("{size:<12o}").into(),
        5 => format!("{size:+012o}").into(),
        _ => format!("{size:03o}\0garbage!").into(),
    };
    entry.with(SIZE, field)
}

/// A file, with one oddity in it or before it.
fn odd_entries(random: &mut Rng) -> Vec<Entry> {
    let (name, content) = (path(random), configmap(&format!("c{}", random.u32(..))));
    let file = Entry::new(b'0', &name, &*content);
    let inner = tar(std::slice::from_ref(&file));
    let entry_type = *random.choice(b"0056gZ\0\0").unwrap();
    match random.u8(..12) {
        0..=2 => vec![with_odd_format(random, file)],
        3 => vec![with_odd_size(random, file, content.len())],
        4 | 5 => {
            let (records, start) = sparse_records(random, content.len());
            vec![records, Entry::new(b'0', &name, start + &content)]
        }
        6 => vec![Entry::new(entry_type, pick(random, &["wrapper", "wrapper/"]), inner)],
        7 => vec![Entry::new(b'0', &format!("{name}/"), content).with(TYPE, [entry_type])],
        8 => {
            let size = pick(random, &["0", "+0", "", "-1", "1024", "0x0"]);
            let records = Entry::pax(&[("size", size), ("path", pick(random, &["", "wrapper/"]))]);
            vec![records, Entry::new(entry_type, "wrapper", inner)]
        }
        9 => {
            let mut entries = vec![
                Entry::new(b'L', "long", pick(random, &["", "\0x", "manifests/long.yaml\0x"])),
                Entry::pax(&[
                    ("path", &path(random)),
                    ("mtime", pick(random, &["1.5", "-1", "x"])),
                ]),
                Entry::pax(&[("path", &path(random))]).with(TYPE, pick(random, &["x", "g"])),
            ];
            random.shuffle(&mut entries);
            entries.truncate(random.usize(1..=3));
            entries.push(file);
            entries
        }
        10 => {
            let whiteout = pick(random, &["manifests/.wh.a.yaml", "manifests/.wh.", ".wh.other"]);
            vec![Entry::new(entry_type, whiteout, ""), file]
        }
        _ => vec![file, Entry::new(b'1', &path(random), "").with(LINK, name)],
    }
}

fn demo_layer() -> Vec<u8> {
    let mut entries = vec![Entry::new(b'0', "manifests/a.yaml", configmap("lower"))];
    for (path, content) in files_in(&fixture("demo")) {
        entries.push(Entry::new(b'0', path.to_str().unwrap(), content));
    }
    tar(&entries)
}

fn write_layout(folder: &Path, layers: [Vec<u8>; 2]) {
    std::fs::create_dir_all(folder.join("blobs/sha256")).unwrap();
    let add = |kind: &str, content: Vec<u8>| {
        let hex = hex::encode(Sha256::digest(&content));
        std::fs::write(folder.join("blobs/sha256").join(&hex), &content).unwrap();
        let media_type = format!("application/vnd.oci.image.{kind}");
        json!({"mediaType": media_type, "digest": format!("sha256:{hex}"), "size": content.len()})
    };
    let layers = layers.map(|layer| add("layer.v1.tar", [layer, vec![0; 1024]].concat()));
    let rootfs = json!({"type": "layers", "diff_ids": [layers[0]["digest"], layers[1]["digest"]]});
    let config = json!({"os": "linux", "architecture": "amd64", "rootfs": rootfs});
    let config = add("config.v1+json", config.to_string().into());
    let manifest = json!({"schemaVersion": 2, "config": config, "layers": layers});
    let manifest = add("manifest.v1+json", manifest.to_string().into());
    let index = json!({"schemaVersion": 2, "manifests": [manifest]});
    std::fs::write(folder.join("index.json"), index.to_string()).unwrap();
    std::fs::write(folder.join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#).unwrap();
}

/// The manifests in the top layer's folder, or why skopeo refuses the image.
fn on_a_node(source: &str, folder: &Path) -> Result<BTreeMap<String, Vec<u8>>, String> {
    let store = format!("containers-storage:[vfs@{0}/store+{0}/run]a.test/image", folder.display());
    let ran = skopeo().args(["copy", source, &store]).run();
    if ran.code != Some(0) {
        return Err(ran.stderr);
    }
    let images = std::fs::read(folder.join("store/vfs-images/images.json")).unwrap();
    let images: Value = serde_json::from_slice(&images).unwrap();
    let root = folder.join("store/vfs/dir").join(images[0]["layer"].as_str().unwrap());
    // Only files are manifests, and reading a pipe would wait for ever.
    for entry in std::fs::read_dir(root.join("manifests")).unwrap() {
        let path = entry.unwrap().path();
        if !path.is_file() {
            std::fs::remove_dir_all(&path).or_else(|_| std::fs::remove_file(&path)).unwrap();
        }
    }
    Ok(manifests_of(&root))
}

#[test]
#[ignore = "needs root and skopeo"]
fn odd_headers_give_the_files_that_go_extracts() {
    let (mut accepted, mut differences) = (0, Vec::new());
    for seed in 0..CASES {
        let (mut random, folder) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let entries: Vec<_> =
            (0..random.u8(1..=2)).flat_map(|_| odd_entries(&mut random)).collect();
        write_layout(&folder.path().join("layout"), [demo_layer(), tar(&entries)]);
        let source = format!("oci:{}/layout", folder.path().display());
        let ours = unpacker(["unpack", &source, "-o=json"]).run();
        if ours.code != Some(0) {
            ours.exits(3);
            continue;
        }
        match on_a_node(&source, folder.path()) {
            Ok(files) if files == stored_files(&ours.json()) => accepted += 1,
            // This store takes no path twice in a layer. For containerd, as for us, the later wins.
            Err(why) if why.contains("duplicates of file paths") => {}
            theirs => {
                differences.push((seed, theirs.map(|files| files.into_keys().collect::<Vec<_>>())));
            }
        }
    }
    assert!(differences.is_empty(), "seeds, each with skopeo's files: {differences:?}");
    assert!(accepted > CASES / 2, "only {accepted} images were accepted");
}
