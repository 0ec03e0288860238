//! `catalog build`: bundles, trimmed packages, a base, and the directory that it writes.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::Catalog;
use super::sources::serve;
use crate::operators::Operator;
use crate::server::Server;
use crate::support::catalogs::{blobs, folder_of, generated_channel};
use crate::support::{Ran, Run, corpus, files_in, unpacker};

/// The output directory of one or more builds.
struct Built(TempDir);

impl Built {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn from(&self, catalog: &Catalog, words: &str) -> Ran {
        catalog.command(&format!("catalog build {words}")).arg(self.flag("output-dir")).run()
    }

    fn of(&self, images: &[&Server], flags: &[&str]) -> Ran {
        let mut command = unpacker();
        command.args(["catalog", "build", "--output-dir"]).arg(self.path()).args(flags);
        for image in images {
            command.arg(image.image()).arg(format!("--plain-http={}", image.host));
        }
        command.run()
    }

    fn documents(&self, package: &str, schema: &str) -> Vec<Value> {
        let text = std::fs::read(self.path().join(package).join("catalog.json")).unwrap();
        let all = serde_json::Deserializer::from_slice(&text).into_iter::<Value>();
        all.map(Result::unwrap).filter(|document| document["schema"] == schema).collect()
    }

    /// The entries of the package's first channel.
    fn entries(&self, package: &str) -> Value {
        self.documents(package, "olm.channel")[0]["entries"].take()
    }

    fn names(&self, package: &str, schema: &str) -> String {
        let documents = self.documents(package, schema);
        let names: Vec<&str> = documents.iter().map(|it| it["name"].as_str().unwrap()).collect();
        names.join(" ")
    }

    fn flag(&self, name: &str) -> String {
        format!("--{name}={}", self.path().display())
    }
}

fn version(number: &str, replaces: &str) -> Operator {
    let demo = Operator::new("demo").with("/spec/version", json!(number));
    let demo = demo.with("/metadata/name", json!(format!("demo.v{number}")));
    if replaces.is_empty() {
        demo
    } else {
        demo.with("/spec/replaces", json!(format!("demo.v{replaces}")))
    }
}

fn image(operator: &Operator) -> Server {
    serve(&operator.bundle())
}

#[test]
fn a_bundle_is_pinned_and_described_as_by_opm() {
    let operator = version("1.1.0", "1.0.0")
        .with("/metadata/annotations", json!({"olm.skipRange": "<1.1.0", "empty": ""}))
        .with("/spec/relatedImages", json!([{"name": "helper", "image": "a.test/helper:v1"}]))
        .with("/spec/icon", json!([{"base64data": "aGk=", "mediatype": "image/png"}]))
        .with("/spec/keywords", json!([]));
    let bundle = operator.bundle();
    let needs = "dependencies: [{type: olm.package, value: {packageName: a, version: '>1.0.0'}}]";
    bundle.write("metadata/dependencies.yaml", needs);
    let (built, server) = (Built::new(), serve(&bundle));
    built.of(&[&server], &[]).exits(0).prints("1 bundle of 1 package written to");

    let entry = json!({"name": "demo.v1.1.0", "replaces": "demo.v1.0.0", "skipRange": "<1.1.0"});
    assert_eq!(built.entries("demo"), json!([entry]));
    let package = built.documents("demo", "olm.package").remove(0);
    assert_eq!(package["defaultChannel"], built.names("demo", "olm.channel"));
    assert_eq!(package["icon"]["base64data"], "aGk=");

    let listed = built.documents("demo", "olm.bundle").remove(0);
    let pinned = listed["image"].as_str().unwrap();
    assert!(pinned.starts_with(&server.image().replace(":v1", "@sha256:")), "{pinned}");
    let related =
        [("", pinned), ("helper", "a.test/helper:v1"), ("", "registry.k8s.io/pause:3.10")];
    assert_eq!(
        listed["relatedImages"],
        json!(related.map(|(name, image)| json!({"name": name, "image": image})))
    );
    let spec = &operator.csv["spec"];
    let metadata = json!({
        "annotations": operator.csv["metadata"]["annotations"],
        "apiServiceDefinitions": {},
        "crdDescriptions": spec["customresourcedefinitions"],
        "displayName": "Demo",
        "installModes": spec["installModes"],
        "provider": {},
    });
    let expected = json!([
        {"type": "olm.gvk", "value": {"group": "demo.example.com", "kind": "Greeting", "version": "v1"}},
        {"type": "olm.package", "value": {"packageName": "demo", "version": "1.1.0"}},
        {"type": "olm.package.required", "value": {"packageName": "a", "versionRange": ">1.0.0"}},
        {"type": "olm.csv.metadata", "value": metadata},
    ]);
    assert_eq!(listed["properties"], expected);
}

#[test]
fn a_bundle_in_a_folder_brings_its_manifests() {
    let (built, bundle) = (Built::new(), version("1.0.0", "").bundle());
    built.of(&[], &[bundle.path().to_str().unwrap()]).exits(0);
    let listed = built.documents("demo", "olm.bundle").remove(0);
    let properties = listed["properties"].as_array().unwrap();
    assert_eq!(properties.iter().filter(|it| it["type"] == "olm.bundle.object").count(), 2);
    assert_eq!(listed["image"], "");
}

#[test]
fn the_same_bundles_give_the_same_bytes_in_any_order_and_in_any_number_of_steps() {
    let images = [("1.0.0", ""), ("1.1.0", "1.0.0"), ("2.0.0", "1.1.0")];
    let [a, b, c] = images.map(|(number, replaces)| image(&version(number, replaces)));
    let (first, reversed, stepwise) = (Built::new(), Built::new(), Built::new());
    first.of(&[&a, &b, &c], &[]).exits(0);
    reversed.of(&[&c, &b, &a], &[]).exits(0);
    stepwise.of(&[&a, &b], &[]).exits(0);
    stepwise.of(&[&b, &c], &[&stepwise.flag("base")]).exits(0).prints("3 bundles");
    assert_eq!(files_in(first.path()), files_in(reversed.path()));
    assert_eq!(files_in(first.path()), files_in(stepwise.path()));
    unpacker().args(["validate", "--strict"]).arg(first.path()).run().exits(0);

    let other = image(&version("2.0.0", "1.1.0").with("/spec/displayName", json!("Other")));
    let ran = stepwise.of(&[&other], &[&stepwise.flag("base")]).exits(3);
    ran.says("cannot add demo.v2.0.0").says("has it already");
    assert_eq!(files_in(first.path()), files_in(stepwise.path()));
}

#[test]
fn bundles_that_do_not_replace_each_other_need_the_semver_mode() {
    let skipping = version("1.10.0", "").with("/spec/skips", json!(["demo.v1.9.0", "demo.v0.1.0"]));
    let images = [version("1.9.0", ""), skipping, version("1.2.0", "")].map(|it| image(&it));
    let built = Built::new();
    built.of(&images.each_ref(), &[]).exits(3).says("has 2 heads").says("--mode semver");
    assert_eq!(files_in(built.path()).len(), 0);

    built.of(&images.each_ref(), &["--mode=semver"]).exits(0);
    let expected = json!([
        {"name": "demo.v1.2.0"},
        {"name": "demo.v1.9.0", "replaces": "demo.v1.2.0"},
        {"name": "demo.v1.10.0", "replaces": "demo.v1.9.0", "skips": ["demo.v0.1.0"]},
    ]);
    assert_eq!(built.entries("demo"), expected);
}

#[test]
fn what_opm_would_not_load_is_refused_with_the_source_at_fault() {
    let ranged =
        version("2.0.0", "1.0.0").with("/metadata/annotations", json!({"olm.skipRange": "<v2"}));
    let related = json!([{"name": "a", "image": "oci://a.test/a"}]);
    for (faulty, cause) in [
        (ranged, "the skipRange of demo.v2.0.0"),
        (
            version("2.0.0", "1.0.0").with("/spec/relatedImages", related),
            "demo.v2.0.0 names the image",
        ),
        (version("2.0.0", "1.0.0").with("/spec/release", json!("1")), "demo.v2.0.0 has a release"),
    ] {
        let (built, sound, faulty) = (Built::new(), image(&version("1.0.0", "")), image(&faulty));
        built.of(&[&sound, &faulty], &[]).exits(3).says(&format!("{}: {cause}", faulty.image()));
        assert_eq!(files_in(built.path()).len(), 0);
    }
}

#[test]
fn a_package_keeps_the_fields_and_documents_that_we_do_not_know() {
    let mut documents = blobs("a stable,fast 1.0.0\na stable,fast 2.0.0\na fast 3.0.0\nb s 1.0.0");
    for document in &mut documents {
        document["mine"] = json!({"n": 1.5});
        if let Some(entry) = document.pointer_mut("/entries/0") {
            entry["note"] = "first".into();
        }
    }
    let deprecated =
        |name| json!({"reference": {"schema": "olm.bundle", "name": name}, "message": "old"});
    let entries = [deprecated("a.v1.0.0"), deprecated("a.v2.0.0")];
    documents.push(json!({"schema": "olm.deprecations", "package": "a", "entries": entries}));
    documents.push(json!({"schema": "example.notes", "package": "a", "name": "hello"}));
    let (catalog, built) = (Catalog(folder_of(&documents)), Built::new());

    built.from(&catalog, "package:a --all-versions").exits(0).prints("3 bundles of 1 package");
    for original in documents.iter().filter(|it| it["package"] == "a" || it["name"] == "a") {
        let schema = original["schema"].as_str().unwrap();
        assert!(built.documents("a", schema).contains(original), "{original}");
    }

    built
        .from(&catalog, "package:a/fast@>=2.0.0 --all-versions")
        .exits(0)
        .says("default channel of a is now fast");
    assert_eq!(built.names("a", "olm.channel"), "fast");
    assert_eq!(
        built.documents("a", "olm.deprecations")[0]["entries"],
        json!([deprecated("a.v2.0.0")])
    );
}

#[test]
fn a_gap_in_a_channel_is_mended_and_reported() {
    let (catalog, built) = (Catalog::of("a s 1.0.0\na s 2.0.0\na s 3.0.0"), Built::new());
    let ran = built.from(&catalog, "package:a@1.0.0 package:a@3.0.0").exits(0);
    ran.says("a.v3.0.0 now replaces a.v1.0.0 and skips a.v2.0.0");

    built.from(&catalog, "package:a@1.0.0").exits(0);
    built.of(&[], &["package:a", &catalog.flag(), &built.flag("base")]).exits(0);
    assert_eq!(built.entries("a")[1]["replaces"], "a.v1.0.0");
}

#[test]
fn a_gap_is_skipped_whole_and_can_be_filled_again() {
    let catalog = Catalog::of("a s 1.0.0\na s 2.0.0\na s 3.0.0\na s 4.0.0");
    let (built, whole) = (Built::new(), Built::new());
    built.from(&catalog, "package:a@1.0.0 package:a@4.0.0").exits(0);
    assert_eq!(built.entries("a")[1]["skips"], json!(["a.v2.0.0", "a.v3.0.0"]));
    built.of(&[], &["package:a", "--all-versions", &catalog.flag(), &built.flag("base")]).exits(0);
    whole.from(&catalog, "package:a --all-versions").exits(0);
    assert_eq!(files_in(built.path()), files_in(whole.path()));
}

#[test]
fn a_base_meets_requirements_and_its_own_files_are_replaced_only_by_force() {
    let (catalog, built) = (Catalog::of(SHOP), Built(folder_of(&blobs("queue s 2.0.0"))));
    let flags =
        ["package:shop", "--with-dependencies", &catalog.flag(), &built.flag("base"), "--force"];
    built.of(&[], &flags[..4]).exits(2).says("would be replaced: catalog.json");
    built.of(&[], &flags).exits(0).says("removed catalog.json");
    assert_eq!(built.names("queue", "olm.bundle"), "queue.v2.0.0");
}

#[test]
fn each_version_that_a_trim_keeps_can_reach_the_head() {
    for seed in 0..40 {
        let (notation, kept) = generated_channel(seed);
        let (catalog, built) = (Catalog::of(&notation), Built::new());
        let sources: Vec<String> =
            kept.iter().map(|version| format!("package:a@{version}")).collect();
        built.from(&catalog, &sources.join(" ")).exits(0);
        let head = format!("a.v{}", kept.last().unwrap());
        for version in &kept[..kept.len() - 1] {
            let mut resolve = unpacker();
            resolve.args([
                "catalog",
                "resolve",
                "a",
                "-o=json",
                "--from",
                version,
                &built.flag("catalog"),
            ]);
            let path = resolve.run().exits(0).json()["bundles"].take();
            assert_eq!(
                path.as_array().unwrap().last().unwrap()["name"],
                head,
                "{notation}\n{kept:?}"
            );
        }
    }
}

const SHOP: &str = "
    shop s 1.0.0; needs queue <2.0.0
    shop s 2.0.0; needs queue >=2.0.0
    queue s 1.0.0
    queue s 1.1.0; uses Lock
    queue s 2.0.0
    queue s 2.1.0
    locks s 1.0.0; provides Lock
    other s 1.0.0";

#[test]
fn each_version_brings_what_it_requires_unless_that_is_asked_for_anyway() {
    let (catalog, built) = (Catalog::of(SHOP), Built::new());
    built.from(&catalog, "package:shop --all-versions --with-dependencies").exits(0);
    assert_eq!(built.names("queue", "olm.bundle"), "queue.v1.1.0 queue.v2.1.0");
    assert_eq!(built.names("locks", "olm.bundle"), "locks.v1.0.0");

    built
        .from(&catalog, "package:shop package:queue@2.0.0 --with-dependencies")
        .exits(0)
        .says("removed locks/");
    assert_eq!(built.names("queue", "olm.bundle"), "queue.v2.0.0");
    assert!(!built.path().join("locks").exists());
}

#[test]
fn other_peoples_files_stay_and_must_load_too() {
    let (catalog, built) = (Catalog::of(SHOP), Built::new());
    let write = |file, text| std::fs::write(built.path().join(file), text).unwrap();
    write("README.md", "# Our catalog\nIt has: a: b\n");
    built.from(&catalog, "package:other").exits(3).says("README.md").says(".indexignore");
    write(".indexignore", "README.md\nother/");
    built.from(&catalog, "package:other").exits(2).says("would hide other/catalog.json");
    write(".indexignore", "README.md");
    built.from(&catalog, "package:other").exits(0);
    let ignored = std::fs::read_to_string(built.path().join(".indexignore")).unwrap();
    assert_eq!(ignored, "README.md\n.bundle-unpacker-record\n");

    write("other/catalog.json", "{}");
    built.from(&catalog, "package:other").exits(2).says("--force");
    built.from(&catalog, "package:other --force").exits(0);
}

#[test]
fn a_version_that_has_been_rebuilt_names_its_rebuild() {
    let catalog = Catalog::of("a s 1.0.0\na s 1.0.0+2; skips 1.0.0");
    let warning = "its rebuild a.v1.0.0+2, which package:a@1.0.0+2 chooses";
    catalog.chooses("a@1.0.0", "a.v1.0.0").says(warning);
    Built::new().from(&catalog, "package:a@1.0.0").exits(0).says(warning);
    catalog.chooses("a", "a.v1.0.0+2").never_shows("rebuild");
}

#[test]
#[ignore = "needs BUNDLE_CORPUS"]
fn a_real_catalog_comes_out_with_the_same_channels_and_heads() {
    let original = format!("--catalog={}", corpus("catalogs/community-v4.19").display());
    let list = |catalog: &str| {
        let mut packages = unpacker()
            .args(["catalog", "list", "-o=json", catalog])
            .run()
            .exits(0)
            .json()["packages"]
            .take();
        for package in packages.as_array_mut().unwrap() {
            package["catalog"].take();
            for channel in package["channels"].as_array_mut().unwrap() {
                channel["entries"].as_array_mut().unwrap().sort_by_key(Value::to_string);
            }
        }
        packages
    };
    let (built, before) = (Built::new(), list(&original));
    let sources = before
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("package:{}", it["name"].as_str().unwrap()));
    let sources: Vec<String> = sources.chain([original.clone(), "--all-versions".into()]).collect();
    built.of(&[], &sources.iter().map(String::as_str).collect::<Vec<_>>()).exits(0);
    assert!(list(&built.flag("catalog")) == before);
}
