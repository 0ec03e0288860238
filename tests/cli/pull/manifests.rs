//! Manifests, indexes, and the checks on all that they name.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::image::{Image, MANIFEST, demo_layer, digest, gzip, index, tar_of_file};
use super::{pull, unpack};
use crate::server::{Reply, Server};
use crate::support::Run;

#[test]
fn a_public_image_takes_one_request_for_each_part() {
    let image = Image::demo();
    let server = image.clone().serve();
    let ran = pull(&server).run().gives_the_demo().prints(&image.digest()).prints(&server.image());
    ran.says("/v2/team/demo/manifests/v1: 200 OK");
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_system_with_no_roots_pulls_too() {
    let server = Image::demo().serve();
    let ran = pull(&server).env("SSL_CERT_FILE", "/nonexistent").run();
    ran.gives_the_demo();
}

#[test]
fn layers_come_at_once_and_apply_in_order() {
    let lower = tar_of_file("manifests/settings.configmap.yaml", "outdated");
    let (lower_digest, upper_digest) = (digest(&lower), digest(&demo_layer()));
    let upper_asked = (Mutex::new(false), Condvar::new());
    let server = Image::of(&[lower, demo_layer()]).serve_with(move |request, reply| {
        let (asked, change) = &upper_asked;
        if request.path.ends_with(&upper_digest) {
            *asked.lock().unwrap() = true;
            change.notify_all();
        } else if request.path.ends_with(&lower_digest) {
            drop(change.wait_while(asked.lock().unwrap(), |asked| !*asked));
            std::thread::sleep(Duration::from_millis(100));
        }
        reply
    });
    pull(&server).arg("--timeout=60s").run().gives_the_demo();
}

#[test]
fn dockers_media_types_are_accepted() {
    let mut image = Image::demo();
    image.top["config"]["mediaType"] = "application/vnd.docker.container.image.v1+json".into();
    image.top["layers"][0]["mediaType"] =
        "application/vnd.docker.image.rootfs.diff.tar.gzip".into();
    let manifest = "application/vnd.docker.distribution.manifest.v2+json";
    image.top = index([image.add(manifest, image.top.to_string())]);
    pull(&image.serve()).run().gives_the_demo();
}

#[test]
fn an_index_gives_amd64_else_a_real_platform_and_never_an_attestation() {
    let on = |mut entry: Value, os: &str, architecture: &str| {
        entry["platform"] = json!({"os": os, "architecture": architecture});
        entry
    };
    let mut image = Image::demo();
    let (right, wrong) = (image.describe_top(), image.add(MANIFEST, "wrong"));
    let mut attestation = wrong.clone();
    attestation["annotations"] = json!({"vnd.docker.reference.type": "attestation-manifest"});
    let unknown = on(wrong.clone(), "unknown", "unknown");
    for entries in [
        vec![on(wrong.clone(), "linux", "arm64"), on(right.clone(), "linux", "amd64")],
        vec![unknown.clone(), attestation.clone(), on(right.clone(), "linux", "s390x")],
        vec![on(wrong.clone(), "linux", "arm64"), right.clone()],
        vec![on(wrong.clone(), "windows", "amd64"), on(right.clone(), "linux", "novel")],
    ] {
        image.top = index(entries);
        pull(&image.clone().serve()).run().gives_the_demo().prints(&image.digest());
    }
    image.top = index([unknown]);
    pull(&image.serve()).run().exits(3).says("only attestations");
}

#[test]
fn indexes_nest_up_to_a_limit() {
    let mut image = Image::demo();
    for _ in 0..4 {
        image.top = index([image.describe_top()]);
    }
    pull(&image.clone().serve()).run().gives_the_demo();
    image.top = index([image.describe_top()]);
    pull(&image.serve()).run().exits(4).says("nesting of indexes");
}

#[test]
fn every_part_is_checked_to_its_last_byte() {
    // The layer's last byte lies far past the end of its archive.
    let mut image = Image::of(&[[demo_layer(), vec![0; 1 << 20]].concat()]);
    image.top = index([image.describe_top()]);
    for altered in image.blobs.keys().cloned().chain([image.digest()]) {
        let server = image.clone().serve_with(move |request, mut reply| {
            if request.path.ends_with(&altered) {
                *reply.body.last_mut().unwrap() ^= 1;
            }
            reply
        });
        let pinned = format!("{}@{}", server.image(), image.digest());
        unpack(&pinned, &[&server]).run().exits(3).says("the content's digest is");
    }
}

#[test]
fn a_wrong_digest_that_is_claimed_for_a_tag_is_not_the_one_recorded() {
    let (image, claimed) = (Image::demo(), digest(b""));
    let server = image.clone().serve_with(|_, it| it.header("docker-content-digest", &digest(b"")));
    let ran = pull(&server).run().gives_the_demo().prints(&image.digest()).says(&claimed);
    assert!(!ran.stdout.contains(&claimed));
}

#[test]
fn declared_sizes_are_checked() {
    for part in ["/config/size", "/layers/0/size"] {
        for (size, code) in [(1, 3), (100_000, 3), (-1, 3), (1_i64 << 40, 4)] {
            let mut image = Image::demo();
            *image.top.pointer_mut(part).unwrap() = size.into();
            pull(&image.serve()).run().exits(code);
        }
    }
}

#[test]
fn what_is_no_image_is_named() {
    let mut chart = Image::demo().top;
    chart["config"]["mediaType"] = "application/vnd.cncf.helm.config.v1+json".into();
    chart["layers"][0]["mediaType"] = "application/vnd.cncf.helm.chart.content.v1.tar+gzip".into();
    for (pointer, value, words) in [
        ("", json!({"schemaVersion": 1, "fsLayers": []}), "schema version 1"),
        ("", chart, "helm.config"),
        ("/config", json!(null), "names no config"),
        ("/layers/0/mediaType", json!("application/wasm"), "wasm"),
        ("/layers/0/digest", json!("sha256:../../../x"), "a digest is"),
        ("", json!("<html>"), "does not parse"),
    ] {
        let mut image = Image::demo();
        *image.top.pointer_mut(pointer).unwrap() = value;
        pull(&image.serve()).run().exits(3).says(words);
    }
}

#[test]
fn a_descriptors_urls_are_not_followed() {
    let elsewhere = Server::start(|_| Reply::new(200, gzip(&demo_layer())));
    let mut image = Image::demo();
    image.blobs.remove(image.top["layers"][0]["digest"].as_str().unwrap());
    image.top["layers"][0]["urls"] = json!([format!("http://{}/layer", elsewhere.host)]);
    let server = image.serve();
    unpack(&server.image(), &[&server, &elsewhere]).run().exits(5).says("404");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn plain_http_is_for_the_named_host_alone() {
    let (server, other) = (Image::demo().serve(), Image::demo().serve());
    let remedy = format!("--plain-http {}", server.host);
    unpack(&server.image(), &[&other]).run().exits(5).says("does not speak TLS").says(&remedy);
    let skipping = format!("--insecure-skip-tls-verify={}", server.host);
    unpack(&server.image(), &[]).arg(skipping).run().exits(5).says(&remedy);

    let target = server.host.clone();
    let front =
        Server::start(move |request| Reply::redirect(&format!("http://{target}{}", request.path)));
    pull(&front).run().exits(5).says("which has no TLS").says(&remedy);
    assert!(server.requests().is_empty());
}

#[test]
fn a_catalog_image_and_an_operators_own_are_called_what_they_are() {
    let catalog = json!({"Cmd": ["serve"], "Labels": {"operators.operatorframework.io.index.configs.v1": "/configs"}});
    for (config, words) in
        [(catalog, "this is a catalog"), (json!({"Entrypoint": ["/manager"]}), "runs a program")]
    {
        let mut image = Image::of(&[tar_of_file("manager", "")]);
        image.top["config"] = image
            .add("application/vnd.oci.image.config.v1+json", json!({"config": config}).to_string());
        pull(&image.serve()).run().exits(3).says(words);
    }
}
