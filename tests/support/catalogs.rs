//! Catalogs from a short notation, with a line for each bundle:
//!
//!     PACKAGE CHANNEL,CHANNEL VERSION; CLAUSE; CLAUSE
//!
//! A package's first channel is its default, and an entry replaces the one before it.
//!
//! | Clause | Meaning |
//! |---|---|
//! | `needs PACKAGE RANGE` | It requires that package |
//! | `provides KIND`, `uses KIND` | It provides or requires that API |
//! | `has TYPE JSON` | Any other property |
//! | `replaces VERSION`, `skips VERSION`, `range RANGE` | Its edges |
//! | `image REFERENCE` | In place of one that does not exist |

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tempfile::TempDir;

pub const CONFIGS_LABEL: &str = "operators.operatorframework.io.index.configs.v1";

pub fn api(kind: &str) -> Value {
    json!({"group": "example.com", "version": "v1", "kind": kind})
}

pub fn blobs(notation: &str) -> Vec<Value> {
    let (mut packages, mut bundles) = (BTreeMap::new(), Vec::new());
    let mut channels = BTreeMap::<_, Vec<Value>>::new();
    for line in notation.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let mut clauses = line.split("; ");
        let [package, its_channels, version] =
            clauses.next().unwrap().split(' ').collect::<Vec<_>>()[..]
        else {
            panic!("{line}")
        };
        let name = |version| format!("{package}.v{version}");
        let property = |r#type: &str, value: Value| json!({"type": r#type, "value": value});
        let mut properties =
            vec![property("olm.package", json!({"packageName": package, "version": version}))];
        let mut entry = json!({"name": name(version)});
        let mut image = format!("registry.invalid/{package}:{}", version.replace('+', "_"));
        for (verb, rest) in clauses.map(|clause| clause.split_once(' ').unwrap()) {
            let (first, more) = rest.split_once(' ').unwrap_or_default();
            match verb {
                "needs" => properties.push(property(
                    "olm.package.required",
                    json!({"packageName": first, "versionRange": more}),
                )),
                "provides" => properties.push(property("olm.gvk", api(rest))),
                "uses" => properties.push(property("olm.gvk.required", api(rest))),
                "has" => properties.push(property(first, serde_json::from_str(more).unwrap())),
                "replaces" => entry["replaces"] = name(rest).into(),
                "skips" => entry["skips"] = rest.split(' ').map(name).collect(),
                "range" => entry["skipRange"] = rest.into(),
                "image" => image = rest.into(),
                _ => panic!("{line}"),
            }
        }
        for channel in its_channels.split(',') {
            packages.entry(package).or_insert(channel);
            let (entries, mut entry) =
                (channels.entry((package, channel)).or_default(), entry.clone());
            if let Some(previous) = entries.last().filter(|_| entry["replaces"].is_null()) {
                entry["replaces"] = previous["name"].clone();
            }
            entries.push(entry);
        }
        bundles.push(json!({"schema": "olm.bundle", "package": package, "name": name(version), "image": image, "properties": properties}));
    }
    let package =
        |(name, default)| json!({"schema": "olm.package", "name": name, "defaultChannel": default});
    let channel = |((package, name), entries)| json!({"schema": "olm.channel", "package": package, "name": name, "entries": entries});
    packages
        .into_iter()
        .map(package)
        .chain(channels.into_iter().map(channel))
        .chain(bundles)
        .collect()
}

pub fn json_lines(blobs: &[Value]) -> String {
    blobs.iter().map(|blob| format!("{blob}\n")).collect()
}

/// A folder with `catalog.json`.
pub fn folder_of(blobs: &[Value]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("catalog.json"), json_lines(blobs)).unwrap();
    folder
}

/// The packages `p0` to `p4`, which require each other by name, by API and by constraint. Circles,
/// conflicts and dead ends are common.
pub fn generated(seed: u64) -> String {
    let (mut random, mut text) = (fastrand::Rng::with_seed(seed), String::new());
    for package in 0..5 {
        let mut versions = (1..=random.usize(2..=4)).collect::<Vec<_>>();
        if random.usize(..4) == 0 {
            random.shuffle(&mut versions);
        }
        for (index, major) in versions.into_iter().enumerate() {
            let channels = ["stable", "stable", "stable,beta", "alpha", "beta"];
            let channel = channels[random.usize(..if index == 0 { 3 } else { 5 })];
            text += &format!("p{package} {channel} {major}.0.0");
            if random.usize(..3) > 0 {
                text += &format!("; provides K{}", (package + random.usize(..2)) % 5);
            }
            for _ in 0..random.usize(usize::from(package == 0)..=2) {
                let other = random.usize(1..5);
                let operator = random.choice([">=", ">=", "<=", "<=", "!", ""]).unwrap();
                let range = format!("{operator}{}.0.0", random.usize(1..=3));
                let named =
                    json!({"package": {"packageName": format!("p{other}"), "versionRange": range}});
                let provider = json!({"gvk": api(&format!("K{}", random.usize(1..5)))});
                let unless = json!({"not": {"constraints": [named]}});
                text += &match random.usize(..8) {
                    0 => format!(
                        "; has olm.constraint {}",
                        json!({"any": {"constraints": [provider, named]}})
                    ),
                    1 => format!(
                        "; has olm.constraint {}",
                        json!({"all": {"constraints": [provider, unless]}})
                    ),
                    2..=4 => format!("; uses K{other}"),
                    _ => format!("; needs p{other} {range}"),
                };
            }
            text += "\n";
        }
    }
    text
}

/// A channel of the package `a` in which some entries are skipped, and some of its versions.
pub fn generated_channel(seed: u64) -> (String, Vec<String>) {
    let (mut random, mut text) = (fastrand::Rng::with_seed(seed), String::new());
    let (mut replaces, mut skips, mut kept) = ("0.1.0".to_owned(), Vec::new(), Vec::new());
    for major in 1..=8 {
        let version = format!("{major}.0.0");
        text += &format!("a s {version}; replaces {replaces}");
        if major < 8 && random.u8(..3) == 0 {
            skips.push(version.clone());
        } else {
            if !skips.is_empty() {
                text += &format!("; skips {}", std::mem::take(&mut skips).join(" "));
            }
            replaces.clone_from(&version);
        }
        text += "\n";
        if random.bool() || (major == 8 && kept.is_empty()) {
            kept.push(version);
        }
    }
    (text, kept)
}

/// Catalogs with one mistake each, with the code and some words of its finding. opm refuses those
/// with the code `invalid-catalog`, and no others.
pub fn mistakes() -> Vec<(&'static str, &'static str, Vec<Value>)> {
    // The documents are the package, the channel and the three bundles.
    let with = |pointer: &str, key: &str, value: Value| {
        let mut documents = Value::from(blobs("a s 1.0.0\na s 2.0.0\na s 3.0.0"));
        match documents.pointer_mut(pointer).unwrap() {
            Value::Array(items) => items.push(value),
            map => map[key] = value,
        }
        serde_json::from_value::<Vec<Value>>(documents).unwrap()
    };
    let property = |name, value| with("/2/properties", "", json!({"type": name, "value": value}));
    let deprecations =
        |entries| json!({"schema": "olm.deprecations", "package": "a", "entries": entries});
    let of_bundle = |name, message| json!({"reference": {"schema": "olm.bundle", "name": name}, "message": message});
    let deprecating = |entries| with("", "", deprecations(entries));
    let mut twice = deprecating(json!([]));
    twice.push(deprecations(json!([])));

    let errors = [
        ("skipRange of a.v3.0.0", with("/1/entries/2", "skipRange", json!(">=v1 <3"))),
        ("from a.v1.0.0", with("/1/entries/2", "skips", json!(["a.v2.0.0"]))),
        ("skips an empty name", with("/1/entries/2", "skips", json!([""]))),
        ("2 heads", with("/1/entries/2", "replaces", json!("a.v0.1.0"))),
        ("no olm.channel defines", with("/0", "defaultChannel", json!("t"))),
        ("description is", with("/0", "description", json!(1))),
        (
            "icon is not base64",
            with("/0", "icon", json!({"base64data": "a b", "mediatype": "image/png"})),
        ),
        ("names the image", with("/2", "image", json!("a.test/Upper:v1"))),
        ("names the image", with("/2", "relatedImages", json!([{"image": "oci://a.test/a"}]))),
        ("has a release", with("/2/properties/0/value", "release", json!("2"))),
        ("keywords is", property("olm.csv.metadata", json!({"keywords": "a"}))),
        ("version is", property("olm.gvk", json!({"group": "a", "kind": "A", "version": 1}))),
        ("not base64", property("olm.bundle.object", json!({"data": "{}"}))),
        ("`shema` may be a slip", with("", "", json!({"shema": "olm.channel", "package": "a"}))),
        ("names nothing", deprecating(json!([of_bundle("a.v9.0.0", "old")]))),
        ("has no message", deprecating(json!([of_bundle("a.v1.0.0", "")]))),
        (
            "listed twice",
            deprecating(json!([of_bundle("a.v1.0.0", "a"), of_bundle("a.v1.0.0", "b")])),
        ),
        ("only one olm.deprecations", twice),
    ];
    let warnings = [
        ("did you mean `skipRange`", with("/1/entries/2", "skipRnage", json!("<3.0.0"))),
        ("did you mean `skipRange`", with("/1/entries/2", "skip_range", json!("<3.0.0"))),
        ("nothing reads `olm.skipRange`", with("/1/entries/2", "olm.skipRange", json!("<3.0.0"))),
        ("nothing reads `skipRange`", with("/4", "skipRange", json!("<3.0.0"))),
        (
            "did you mean olm.deprecations",
            with("", "", json!({"schema": "olm.deprecation", "package": "a"})),
        ),
    ];
    let errors = errors.map(|(words, documents)| ("invalid-catalog", words, documents));
    errors
        .into_iter()
        .chain(warnings.map(|(words, documents)| ("unknown-field", words, documents)))
        .collect()
}

/// One sound catalog as people may save it, and whether opm loads it.
pub fn saved_forms() -> Vec<(Vec<u8>, bool)> {
    let documents = blobs("a s 1.0.0");
    let json = json_lines(&documents);
    let as_yaml = |document: &Value| -> String {
        document
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| format!("{key}: {value}\n"))
            .collect()
    };
    let yaml = documents.iter().map(as_yaml).collect::<Vec<_>>().join("---\n");
    let utf16 = format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms = [
        (format!("{json}\n\n"), true),
        (format!("# ours\n{yaml}---\n"), true),
        (format!("\u{feff}---\n{yaml}").replace('\n', "\r\n"), true),
        (format!("# ours\n---\n{yaml}"), false),
        (format!("{yaml}---\n# schema: later\n"), false),
        (format!("{yaml}---\n\n"), false),
        (format!("\u{feff}{json}"), false),
    ];
    forms
        .into_iter()
        .map(|(text, loads)| (text.into_bytes(), loads))
        .chain([(utf16, false)])
        .collect()
}
