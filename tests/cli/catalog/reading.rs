//! Catalogs as they are stored, and their faults.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{Catalog, names_in};
use crate::pull::image::{Image, gzip, tar_of_file, tar_of_folder};
use crate::support::catalogs::{CONFIGS_LABEL, blobs, json_lines};
use crate::support::{Ran, Run, corpus, fixture, unpacker};

const FIXTURE: &str = "catalog/demo/catalog.yaml";

fn yaml() -> String {
    std::fs::read_to_string(fixture(FIXTURE)).unwrap()
}

fn lines(package: &str) -> String {
    json_lines(&blobs(&format!("{package} s 1.0.0")))
}

impl Catalog {
    fn list(&self) -> Ran {
        self.command("catalog list -o json").run()
    }
}

impl Ran {
    #[track_caller]
    fn lists(self, names: &str) -> Self {
        assert_eq!(names_in(&self.json()["packages"]).join(" "), names, "{}", self.stderr);
        self
    }
}

#[test]
fn the_tables() {
    let list = |words: &[&str]| {
        unpacker()
            .args(["catalog", "list", "--catalog=tests/fixtures/catalog"])
            .args(words)
            .run()
            .exits(0)
            .stdout
    };
    insta::assert_snapshot!([list(&[]), list(&["demo"]), list(&["demo", "-o=json"])].join("\n"));
}

#[test]
fn yaml_reads_the_same_however_it_was_saved() {
    let channels = |content: &[u8]| {
        Catalog::empty().write("a", content).list().exits(0).json()["packages"][0]["channels"]
            .take()
    };
    let (yaml, utf16) = (yaml(), format!("\u{feff}{}", yaml().replace('\n', "\r\n")));
    for saved in [
        format!("\u{feff}# A comment\n\n{yaml}\n---\n").into_bytes(),
        yaml.replace('\n', "\r\n").into(),
        yaml.replace('\n', "\r").into(),
        yaml.replace('\n', " \n").into(),
        yaml.replace("\nschema:", "\nSchema:").replace("replaces:", "Replaces:").into(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        assert_eq!(channels(&saved), channels(yaml.as_bytes()));
    }
}

#[test]
fn json_may_be_laid_out_in_any_way_and_mixed_with_yaml() {
    let all = blobs("a s 1.0.0");
    let joined = |each: fn(&Value) -> String| all.iter().map(each).collect::<String>();
    for text in [
        joined(|blob| blob.to_string()),
        joined(|blob| format!("\u{feff}{blob:#}\r\n")),
        joined(|blob| format!("{blob:#}\n").replace("  ", "")),
        joined(|blob| format!("---\n{blob:#}\n")),
        joined(|blob| format!("{blob}\n---\nschema: other\nname: [1]\n---\n")),
        joined(|blob| format!("{blob}\n").replace("\"schema\":", "schema: ")),
    ] {
        Catalog::empty().write("deep/down/any.name", text).list().exits(0).lists("a");
    }
}

#[test]
fn documents_are_read_across_the_ends_of_reads_whatever_manifests_they_hold() {
    let data = "QUJD".repeat(100_000);
    let object = format!("has olm.bundle.object {}", json!({"data": data}));
    let all =
        blobs(&(0..9).map(|major| format!("a s {major}.0.0; {object}\n")).collect::<String>());
    Catalog::empty().write("a.json", json_lines(&all)).chooses("package:a", "a.v8.0.0");

    let object = format!("properties:\n- type: olm.bundle.object\n  value:\n    data: {data}\n");
    Catalog::empty()
        .write("a.yaml", yaml().replace("properties:\n", &object))
        .list()
        .exits(0)
        .lists("demo");
}

#[test]
fn a_document_past_the_limit_is_refused() {
    let huge = json!({"schema": "other", "data": "a".repeat(33 << 20)});
    Catalog::empty()
        .write("a.json", format!("\n{huge}"))
        .list()
        .exits(4)
        .says("past the limit of 32 MiB");
    let many = json!({"schema": "olm.channel", "entries": vec![0; 100_001]});
    Catalog::empty().write("a.json", many.to_string()).list().exits(4).says("100,000 values");
}

#[test]
fn an_indexignore_holds_for_its_folder_and_those_below() {
    let catalog = Catalog::empty();
    catalog
        .write(".indexignore", "*.md\nold/\n")
        .write("README.md", "# Read me\nPlease.")
        .write("old/c", lines("c"));
    catalog
        .write("a/.indexignore", "*\n!/a.*\n")
        .write("a/a.md", lines("a"))
        .write("a/objects/a.yaml", "kind: Role");
    catalog.write("b/b.json", lines("b")).write(".git/HEAD", "ref: x").list().exits(0).lists("a b");
}

#[test]
fn a_mounted_configmap_and_a_single_file_are_catalogs() {
    let catalog = Catalog::empty();
    let path = |name| catalog.0.path().join(name);
    catalog.write("..2026/a.json", lines("a"));
    symlink("..2026", path("..data")).unwrap();
    symlink("..data/a.json", path("a.json")).unwrap();
    catalog.list().exits(0).lists("a");
    unpacker()
        .args(["catalog", "list", "-o=json", "--catalog"])
        .arg(path("a.json"))
        .run()
        .exits(0)
        .lists("a");

    symlink(fixture(FIXTURE), path("outside")).unwrap();
    catalog
        .list()
        .exits(3)
        .lists("a")
        .says("outside is a link that leads nowhere, or out of the catalog");
}

#[test]
fn a_fault_has_a_file_and_a_line_and_blocks_only_its_package() {
    // The line is that of `marker` in the changed file.
    for (old, new, marker, words) in [
        ("  replaces: demo.v0.1.0\n", "", "entries:", "channel stable of demo has 2 heads"),
        (
            "- name: demo.v0.1.0\n",
            "- {name: demo.v0.1.0, replaces: demo.v0.2.0}\n",
            "entries:",
            "has no head",
        ),
        (
            "- name: demo.v0.1.0\n",
            "- name: demo.v0.1.0\n- name: demo.v0.1.0\n",
            "entries:",
            "lists demo.v0.1.0 twice",
        ),
        ("\nname: demo.v0.1.0", "\nname: demo.v0.1.1", "entries:", "which no olm.bundle defines"),
        (
            "- name: demo.v0.1.0\n",
            "",
            "image: registry.example.com/demo-bundle:v1",
            "is in no channel",
        ),
        (
            "defaultChannel: stable",
            "defaultChannel: fast",
            "defaultChannel",
            "no olm.channel defines fast",
        ),
        (
            "name: stable",
            "name: 4.10",
            "name: 4.10",
            "the number 4.10, but must be a string; put it in quotes",
        ),
        ("version: 0.2.0", "version: v0.2.0", "version: v0.2.0", "must have the form 1.2.3"),
        ("olm.channel\n---\n", "olm.channel\n", "name: demo.v0.1.0\npackage", "is a --- missing?"),
        ("    displayName: Demo\n", "    displayName: Demo: again\n", "Demo: again", ""),
    ] {
        let text = yaml().replacen(old, new, 1);
        let line = 1 + text[..text.find(marker).unwrap()].matches('\n').count();
        let catalog = Catalog::empty();
        catalog.write("all.yaml", format!("{text}---\n{}", lines("b")));
        let place = format!("all.yaml:{line}: ");
        catalog.list().exits(3).lists("b").says(&place).says(words);
        catalog.resolve("package:demo").exits(3).says(&place);
        catalog.chooses("package:b", "b.v1.0.0");
    }
}

#[test]
fn a_faulty_json_object_leaves_the_next_readable() {
    let catalog = Catalog::empty();
    catalog.write("all.json", lines("a").replace("\"image\":", "\"image\"") + &lines("b"));
    catalog.list().exits(3).lists("b").says("all.json:3: expected `:`");
    catalog.write("all.json", lines("b") + &lines("a")[..lines("a").len() - 30]);
    catalog.list().exits(3).lists("b").says("all.json:6: EOF");
}

#[test]
fn a_fault_that_takes_other_documents_with_it_blocks_the_whole_file() {
    let text = lines("a") + &lines("b").replace("\"image\":", "\"image\"") + &lines("c");
    let catalog = Catalog::empty();
    catalog.write("all.json", text.replace('\n', "\n  "));
    for package in ["a", "b", "c"] {
        catalog.resolve(&format!("package:{package}")).exits(3).says("all.json:6: expected `:`");
    }
}

#[test]
fn a_release_is_the_build_of_its_version_and_no_two_bundles_share_both() {
    let text = json_lines(&blobs("a s 1.0.0\na s 1.0.0-2\na s 2.0.0"));
    let catalog = Catalog::empty();
    catalog.write("a", text.replace(r#""1.0.0-2""#, r#""1.0.0", "release": "2""#));
    catalog.chooses("package:a@1.0.0", "a.v1.0.0");
    catalog.chooses("package:a@1.0.0+2", "a.v1.0.0-2");
    catalog.chooses("package:a --from 1.0.0", "a.v1.0.0-2 a.v2.0.0");
    catalog.write("a", text.replace(r#""1.0.0-2""#, r#""1.0.0""#));
    catalog.list().exits(3).says("bundle a.v1.0.0-2 has the version of a.v1.0.0");
}

#[test]
fn what_is_kept_of_a_catalog_has_limits() {
    let range = |count| vec!["1.x"; count].join(" ");
    let needy = |major| format!("a s {major}.0.0; needs b {}\n", range(1000));
    let catalog = Catalog::of(&(0..1100).map(needy).collect::<String>());
    catalog.list().exits(4).says("past the limit of 128 MiB");
    let catalog = Catalog::of(&format!("a s 1.0.0; needs b {}\nb s 1.0.0", range(1100)));
    catalog.resolve("package:a").exits(3).says("cannot read");
    let catalog = Catalog::of(&format!("a s 1.0.0; image {}", "a".repeat(5000)));
    catalog.list().exits(3).says("image is longer than 4,096 bytes");
    catalog.write("catalog.json", format!("#\n---\n#\r---\r{}", "{}".repeat(100_001)));
    catalog.list().exits(4).says("100,000 values");
}

#[test]
fn a_file_that_names_no_package_is_a_warning_until_something_is_missing() {
    let catalog = Catalog::of("a s 1.0.0");
    catalog
        .write("NOTES", "Our catalog.\n")
        .chooses("package:a", "a.v1.0.0")
        .says("warning: ")
        .says(".indexignore");
    catalog.resolve("package:b").exits(3).says("NOTES:1: ");
    catalog.list().exits(3).lists("a");
}

#[test]
fn a_faulty_package_is_never_silently_replaced() {
    let broken = Catalog::of("a s 1.0.0; uses K\nb s 1.0.0; provides K\nb s 2.0.0; replaces 0.1.0");
    broken.resolve("package:a").exits(3).says("package b cannot be used").says("2 heads");
    let second = Catalog::of("b s 3.0.0; provides K\nc s 1.0.0; uses K; uses Other");
    second.resolve(&format!("package:c {}", broken.flag())).exits(5).never_shows("2 heads");
    second.resolve(&format!("package:b {}", broken.flag())).exits(3).says("2 heads");
    second
        .resolve(&format!("package:a {}", broken.flag()))
        .chose("b.v3.0.0 a.v1.0.0")
        .says("b is passed over");
}

fn list_image(layers: &[Vec<u8>], labels: Value) -> (Ran, String) {
    let layers = layers.iter().map(|layer| gzip(layer)).collect::<Vec<_>>();
    let image = Image::configured(&layers, json!({"config": {"Labels": labels}}));
    let (digest, server) = (image.digest(), image.serve());
    let flags = [format!("--catalog={}", server.image()), format!("--plain-http={}", server.host)];
    (unpacker().args(["catalog", "list", "-o=json"]).args(flags).run(), digest)
}

#[test]
fn an_images_label_names_the_folder_and_its_layers_are_applied() {
    let links = Catalog::empty();
    links.write("fbc/.indexignore", "*.md").write("fbc/a.md", "Read me.");
    symlink("/elsewhere/d", links.0.path().join("fbc/d")).unwrap();
    let layers = [
        tar_of_file("configs/x", &lines("x")),
        tar_of_file("fbc-cache/y", "{"),
        tar_of_file("elsewhere/d", &lines("d")),
        tar_of_file("fbc/a", "broken: ["),
        tar_of_file("fbc/a", &lines("a")),
        tar_of_file("fbc/gone/b", &lines("b")),
        tar_of_file("fbc/.wh.gone", ""),
        tar_of_folder(links.0.path()),
    ];
    let (ran, digest) = list_image(&layers, json!({CONFIGS_LABEL: "/fbc/"}));
    ran.exits(0).lists("a d").prints(&format!("@{digest}"));
    list_image(&layers, json!({CONFIGS_LABEL: "/absent"}))
        .0
        .exits(3)
        .says("/absent, which it does not have");
    list_image(&layers, json!({})).0.exits(3).says(CONFIGS_LABEL);
}

#[test]
fn an_sqlite_catalog_is_refused_by_name() {
    let labels = json!({"operators.operatorframework.io.index.database.v1": "/database/index.db"});
    list_image(&[], labels).0.exits(3).says("is an SQLite catalog").says("opm migrate 127.0.0.1:");
    Catalog::empty()
        .write("index.db", "SQLite format 3\0\x10")
        .list()
        .exits(3)
        .says("index.db ./catalog");
}

#[test]
#[ignore = "needs BUNDLE_CORPUS"]
fn the_heads_of_a_real_catalog_are_opms() {
    let mut list = unpacker();
    list.args(["catalog", "list", "-o=json", "--catalog"]).arg(corpus("catalogs/community-v4.19"));
    let mut heads = Vec::new();
    for package in list.run().exits(0).json()["packages"].as_array().unwrap() {
        for it in package["channels"].as_array().unwrap() {
            let (entries, is_default) =
                (it["entries"].as_array().unwrap(), it["name"] == package["defaultChannel"]);
            let row = format!(
                "{}\t{}\t{is_default}\t{}\t{}\t{}",
                package["name"],
                it["name"],
                entries.len(),
                it["head"],
                entries[0]["image"]
            );
            heads.push(row.replace('"', ""));
        }
    }
    heads.sort();
    let expected = std::fs::read_to_string(corpus("catalogs/community-v4.19.heads.tsv")).unwrap();
    assert_eq!(heads, expected.lines().collect::<Vec<_>>());
}

#[test]
fn a_layout_needs_its_prefix_and_its_recorded_name_reads_it_again() {
    let (folder, layout) = (Catalog::of("a s 1.0.0"), Catalog::empty());
    let labels = json!({"config": {"Labels": {CONFIGS_LABEL: "/"}}});
    let image = Image::configured(&[tar_of_folder(folder.0.path())], labels);
    image.clone().write_layout(layout.0.path(), &["v1"]);
    layout.list().exits(2).says("oci:DIR");

    let list =
        |name: &str| unpacker().args(["catalog", "list", "-o=json", "--catalog", name]).run();
    let typed = format!("oci:{}", layout.0.path().display());
    let recorded = format!("{typed}:@{}", image.digest());
    assert_eq!(list(&typed).exits(0).json()["packages"][0]["catalog"], recorded);
    assert_eq!(list(&recorded).exits(0).json()["packages"][0]["catalog"], recorded);
    list(&format!("{typed}:@sha256:{}", "0".repeat(64))).exits(5).says("it has no @sha256:000");
}

#[test]
fn a_catalog_may_be_a_pipe_and_an_empty_one_is_a_warning() {
    let list = |text: &str| {
        let (output, mut input) = std::io::pipe().unwrap();
        std::io::Write::write_all(&mut input, text.as_bytes()).unwrap();
        drop(input);
        unpacker().args(["catalog", "list", "-o=json", "--catalog=/dev/stdin"]).stdin(output).run()
    };
    list(&lines("a")).exits(0).lists("a");
    list("schema: olm.template.basic\n").exits(0).says("has no packages");
}
