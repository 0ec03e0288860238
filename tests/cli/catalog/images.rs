//! `images`.

use serde_json::json;

use super::Catalog;
use super::sources::serve;
use crate::support::catalogs::{blobs, folder_of};
use crate::support::{Run, Scratch, unpacker};

#[test]
fn every_image_is_listed_once_and_in_full() {
    let (bundle, digest) = (Scratch::demo(), format!("sha256:{}", "a".repeat(64)));
    let related = format!(
        "  relatedImages: [{{image: redis}}, {{image: 'docker.io/library/redis:latest'}}, {{image: 'a.example/b:1@{digest}'}}, {{image: $(NONE)}}]\n  displayName:"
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
        "registry.k8s.io/pause:3.10",
    ];
    assert_eq!(
        ran.says("names \"$(NONE)\", which is no image").json(),
        json!({"images": expected})
    );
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
