//! `images`.

use serde_json::json;

use super::Catalog;
use super::sources::serve;
use crate::support::catalogs::{blobs, folder_of};
use crate::support::{Ran, Run, Scratch, unpacker};

#[test]
fn every_image_is_listed_once_and_in_full() {
    let (bundle, digest) = (Scratch::demo(), format!("sha256:{}", "a".repeat(64)));
    let related = format!(
        "  relatedImages: [{{image: redis}}, {{image: 'docker.io/library/redis:latest'}}, {{image: 'a.example/b:1@{digest}'}}, {{image: 'oci://e.example/f:1'}}]\n  displayName:"
    );
    bundle.replace(Scratch::DEMO_CSV, "  displayName:", &related);
    let server = serve(&bundle);
    let mut all = blobs(&format!("demo s 0.1.0; image {}", server.image()));
    all[2]["relatedImages"] = json!([{"image": "c.example/d:1"}, {"name": "none"}]);
    let catalog = Catalog(folder_of(&all));
    let ran = catalog
        .command(&format!("images package:demo -o=json --plain-http={}", server.host))
        .run()
        .exits(0);
    let expected = [
        &server.image(),
        &format!("a.example/b@{digest}"),
        "c.example/d:1",
        "docker.io/library/redis:latest",
        "e.example/f:1",
        "registry.k8s.io/pause:3.10",
    ];
    assert_eq!(ran.json(), json!({"images": expected}));
}

fn images_with(container_fields: &str) -> Ran {
    let bundle = Scratch::demo();
    let name = "- name: operator\n";
    bundle.replace(Scratch::DEMO_CSV, name, &format!("{name}{:20}{container_fields}\n", ""));
    unpacker().arg("images").arg(bundle.path()).run()
}

#[test]
fn a_name_that_cannot_be_read_is_an_error() {
    let ran = images_with("env: [{name: RELATED_IMAGE_A, value: \"a.example/b:\\e[1m\"}]");
    let ran = ran.exits(3).says("containers/0/env/0/value: a tag is").never_shows("\x1b");
    assert_eq!(ran.stdout, "");

    let server = serve(&Scratch::demo());
    let mut all = blobs(&format!("demo s 0.1.0; image {}", server.image()));
    all[2]["relatedImages"] = json!([{"image": "c.example/d@"}]);
    let words = format!("images package:demo --plain-http={}", server.host);
    Catalog(folder_of(&all)).command(&words).run().exits(3).says("d@\" in its catalog");
}

#[test]
fn what_may_be_a_part_of_a_name_is_a_warning() {
    let ran = images_with("args: [--a-image=a.example/b, --a-image-tag=1, --c=a.example/c:1]");
    let ran = ran.exits(0).says("\"a.example/b\" at /spec/").says("is not listed");
    assert_eq!(ran.stdout, "a.example/c:1\nregistry.k8s.io/pause:3.10\n");
}

#[test]
fn the_copy_of_a_pinned_image_has_a_tag() {
    for digest in [format!("sha256:{}", "a".repeat(64)), format!("sha512:{}", "a".repeat(128))] {
        let bundle = Scratch::demo();
        bundle.replace(Scratch::DEMO_CSV, "pause:3.10", &format!("pause:3.10@{digest}"));
        let ran = unpacker().args(["images", "--to=m.example"]).arg(bundle.path()).run().exits(0);
        let copy = format!("m.example/registry.k8s.io/pause:digest-{}", "a".repeat(64));
        assert_eq!(ran.stdout, format!("registry.k8s.io/pause@{digest}={copy}\n"));
    }
}

#[test]
fn a_destination_keeps_the_host_so_that_no_two_collide() {
    let bundle = Scratch::demo();
    bundle.replace(
        Scratch::DEMO_CSV,
        "  displayName:",
        "  relatedImages: [{image: '[::1]:5000/pause:3.10'}]\n  displayName:",
    );
    let to = |prefix| unpacker().arg("images").arg(bundle.path()).args(["--to", prefix]).run();
    let lines = "[::1]:5000/pause:3.10=m.example:5000/olm/1-5000/pause:3.10\n\
        registry.k8s.io/pause:3.10=m.example:5000/olm/registry.k8s.io/pause:3.10\n";
    assert_eq!(to("m.example:5000/olm/").exits(0).stdout, lines);
    for slip in ["mirror", "m.example/a:1", "m.example/A"] {
        to(slip).exits(2);
    }
}
