//! An image has the files that a node sees in it, or it is refused. `tests/e2e` asks skopeo too.

use serde_json::json;

use super::image::{Image, MANIFEST, demo_layer, digest, gzip, index};
use super::{pull, quirky, unpack};
use crate::support::odd_tar::{Entry, GNU_MAGIC, LINK, MAGIC, PREFIX, SIZE, configmap, tar};
use crate::support::{Ran, Run, Scratch};

const HIDDEN: &str = "manifests/hidden.yaml";

fn file(name: &str) -> Entry {
    Entry::new(b'0', name, configmap("hidden"))
}

fn empty(entry_type: u8, name: &str) -> Entry {
    Entry::new(entry_type, name, "")
}

fn over_the_demo(layers: &[&[Entry]]) -> Ran {
    let mut all = vec![demo_layer()];
    all.extend(layers.iter().map(|entries| tar(entries)));
    pull(&Image::of(&all).serve()).run()
}

#[track_caller]
fn shows_the_manifest(entries: &[Entry]) {
    let ran = over_the_demo(&[entries]).gives_the_demo();
    assert_eq!(ran.json()["data"]["hidden.yaml"], configmap("hidden"));
}

#[test]
fn a_prefix_counts_wherever_go_reads_one() {
    for magic in ["ustar\x0001", "ustar\0\0\0", GNU_MAGIC] {
        shows_the_manifest(&[file("hidden.yaml").with(MAGIC, magic).with(PREFIX, "manifests")]);
    }
}

#[test]
fn a_file_of_an_unknown_sparse_version_is_an_ordinary_one() {
    let records = Entry::pax(&[("GNU.sparse.major", "2"), ("GNU.sparse.name", "elsewhere")]);
    shows_the_manifest(&[records, file(HIDDEN)]);
}

#[test]
fn a_sparse_file_of_a_pax_form_has_its_content() {
    let (content, name) = (configmap("hidden"), ("GNU.sparse.name", HIDDEN));
    let size = content.len().to_string();
    let map = format!("0,{size}");
    let in_records = [name, ("GNU.sparse.numblocks", "1"), ("GNU.sparse.map", &map)];
    shows_the_manifest(&[Entry::pax(&in_records), file("elsewhere")]);
    let in_content = [
        name,
        ("GNU.sparse.major", "1"),
        ("GNU.sparse.minor", "0"),
        ("GNU.sparse.realsize", &size),
    ];
    let stored = format!("{:\0<512}{content}", format!("1\n0\n{size}\n"));
    shows_the_manifest(&[Entry::pax(&in_content), Entry::new(b'0', "elsewhere", stored)]);
}

#[test]
fn a_slash_makes_a_folder_only_of_an_entry_with_no_type() {
    shows_the_manifest(&[Entry::new(0, "folder/", tar(&[file(HIDDEN)]))]);
    shows_the_manifest(&[file("manifests/hidden.yaml/")]);
}

#[test]
fn a_header_that_go_refuses_is_refused() {
    let beyond_64_bits = [0x80, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    for entries in [
        &[empty(b'0', "a").with(SIZE, beyond_64_bits)][..],
        &[empty(b'0', "a").with(SIZE, "+")],
        &[Entry::pax(&[("path", "a\0b")]), empty(b'0', "a")],
        &[Entry::pax(&[("uid", "root")]), empty(b'0', "a")],
        &[empty(b'Z', "a")],
    ] {
        over_the_demo(&[entries]).exits(3).says("not a readable tar archive");
    }
}

#[test]
fn layers_that_runtimes_apply_differently_are_refused() {
    let link = empty(b'2', "link").with(LINK, "manifests");
    let redirect = Entry::pax(&[("SCHILY.xattr.trusted.overlay.redirect", "/other")]);
    let differ = "differ from one container runtime to another";
    for (lower, upper, cause) in [
        (link.clone(), vec![empty(b'0', "link/.wh.hidden.yaml")], differ),
        (link, vec![file("link/hidden.yaml")], differ),
        (file("a/b"), vec![empty(b'0', ".wh.a"), empty(b'5', "a/")], differ),
        (file("a/b"), vec![file("a"), empty(b'5', "a/")], differ),
        (file("a"), vec![empty(b'0', ".wh..wh..opq")], differ),
        (file("a"), vec![file(HIDDEN), empty(b'0', "manifests/.wh.hidden.yaml")], differ),
        (file(HIDDEN), vec![empty(b'g', HIDDEN)], differ),
        (file("other/a"), vec![redirect, empty(b'5', "manifests/")], "overlayfs"),
        (file("a"), vec![empty(b'1', "a").with(LINK, "a")], "a hard link to itself"),
        (file("a"), vec![file("BZh9")], "both as a plain tar and as a compressed one"),
    ] {
        over_the_demo(&[&[lower], &upper]).exits(3).says(cause);
    }
    // Some builders write this for `rm -r a`.
    let removal = [empty(b'0', ".wh.a"), empty(b'0', "a/.wh.b")];
    over_the_demo(&[&[file("a/b")], &removal]).gives_the_demo();
}

#[test]
fn a_list_that_is_given_twice_in_any_letter_case_is_refused() {
    let mut demo = Image::demo();
    let other = demo.add("application/vnd.oci.image.layer.v1.tar", tar(&[file(HIDDEN)]));
    let sound = demo.top.to_string();
    for (old, new, cause) in [
        (r#""schemaVersion""#, format!(r#""Layers":[{other}],"schemaVersion""#), "given twice"),
        (r#""schemaVersion""#, format!(r#""layerſ":[{other}],"schemaVersion""#), "given twice"),
        (
            r#""schemaVersion""#,
            format!(r#""Manifests":[{other}],"schemaVersion""#),
            "both an index and an image",
        ),
        (r#""schemaVersion""#, r#""fsLayers":[],"schemaVersion""#.into(), "two schema versions"),
    ] {
        let mut image = demo.clone();
        image.top = index([image.add(MANIFEST, sound.replace(old, &new))]);
        pull(&image.serve()).run().exits(3).says(cause);
    }
}

#[test]
fn a_field_is_read_in_any_letter_case() {
    let mut image = Image::demo();
    let respelled = image.top.to_string().replace("layers", "LAYERS").replace("digest", "Digeſt");
    let (mut right, mut wrong) = (image.add(MANIFEST, respelled), image.add(MANIFEST, "wrong"));
    wrong["Platform"] = json!({"OS": "linux", "Architecture": "arm64"});
    right["PLATFORM"] = json!({"Os": "linux", "ARCHITECTURE": "amd64"});
    image.top = index([wrong, right]);
    pull(&image.serve()).run().gives_the_demo();
    let labels = json!({"config": {"Labels": {"Config": "a", "config": "b"}}, "Size": 1});
    pull(&Image::configured(&[demo_layer()], labels).serve()).run().gives_the_demo();
}

#[test]
fn an_index_gives_the_image_that_an_amd64_node_takes() {
    let mut image = Image::demo();
    let (mut right, mut wrong) = (image.describe_top(), image.add(MANIFEST, "wrong"));
    right["platform"] = json!({"os": "linux", "architecture": "x86_64"});
    wrong["platform"] = json!({"os": "linux", "architecture": "amd64", "variant": "v4"});
    image.top = index([wrong.clone(), right.clone()]);
    pull(&image.clone().serve()).run().gives_the_demo();

    right["platform"] = json!({"os": "linux", "architecture": "amd64"});
    wrong["platform"] = right["platform"].clone();
    wrong["annotations"] = json!({"vnd.docker.reference.type": "attestation-manifest"});
    image.top = index([right.clone(), wrong.clone()]);
    pull(&image.clone().serve()).run().gives_the_demo();
    right["artifactType"] = "application/example".into();
    image.top = index([right.clone(), wrong.clone()]);
    pull(&image.clone().serve()).run().gives_the_demo();
    wrong["mediaType"] = "application/example".into();
    image.top = index([wrong, right]);
    pull(&image.serve()).run().exits(3).says("first for the image's platform");
}

#[test]
fn an_entry_with_no_platform_counts_as_it_does_on_a_node() {
    let mut image = Image::demo();
    let (right, wrong) = (image.describe_top(), image.add(MANIFEST, "wrong"));
    let mut variant = wrong.clone();
    variant["platform"] = json!({"os": "linux", "architecture": "amd64", "variant": "v3"});
    image.top = index([variant.clone(), right.clone()]);
    pull(&image.clone().serve()).run().gives_the_demo();

    let mut older = right.clone();
    older["platform"] = json!({"os": "linux", "architecture": "386"});
    image.top = index([variant, older.clone()]);
    pull(&image.clone().serve()).run().gives_the_demo();
    image.top = index([wrong.clone(), older]);
    pull(&image.clone().serve()).run().exits(3).says("nodes differ");

    let mut attestation = wrong;
    attestation["annotations"] = json!({"vnd.docker.reference.type": "attestation-manifest"});
    image.top = index([right.clone(), attestation.clone()]);
    pull(&image.clone().serve()).run().gives_the_demo();
    image.top = index([attestation, right]);
    pull(&image.serve()).run().exits(3).says("first for the image's platform");
}

#[test]
fn a_layer_that_a_node_passes_over_is_refused() {
    for media_type in ["application/vnd.example.tar", "application/vnd.docker.image.rootfs.a.tar"] {
        let mut image = Image::of(&[demo_layer(), tar(&[file(HIDDEN)])]);
        image.top["layers"][1]["mediaType"] = media_type.into();
        pull(&image.serve()).run().exits(3).says(media_type);
    }
}

#[test]
fn a_content_encoding_does_not_hide_that_a_layer_is_also_a_plain_tar() {
    // A gzip header whose extra field holds the rest of a tar's first block, and a second entry.
    let extra_bytes = 500 + 1024_u16;
    let header = [b"\x1f\x8b\x08\x04aaaaaa".as_slice(), &extra_bytes.to_le_bytes()].concat();
    let plain = tar(&[empty(b'0', "a").with(0, header), file(HIDDEN)]);
    let layer = [&plain[..12 + usize::from(extra_bytes)], &gzip(&demo_layer())[10..]].concat();
    let server = quirky::labelling(Image::of(&[layer]), true);
    pull(&server).run().exits(3).says("both as a plain tar and as a compressed one");
}

#[test]
fn a_docker_archive_that_says_two_things_is_refused() {
    let folder = Scratch::demo();
    let config = json!({"rootfs": {"diff_ids": [digest(&demo_layer())]}}).to_string();
    let read = |manifests: &[&str]| {
        let mut members =
            vec![Entry::new(b'0', "c.json", &*config), Entry::new(b'0', "a.tar", demo_layer())];
        members.extend(manifests.iter().map(|text| Entry::new(b'0', "manifest.json", *text)));
        folder.write("archive", tar(&members));
        unpack(&format!("docker-archive:{}/archive", folder.path().display()), &[]).run()
    };
    let sound = r#"[{"Config": "c.json", "Layers": ["a.tar"]}]"#;
    read(&[sound]).gives_the_demo();
    read(&["[]", sound]).exits(3).says("manifest.json twice");
    read(&[&sound.replace("]}", r#"], "layers": ["b.tar"]}"#)]).exits(3).says("given twice");
}
