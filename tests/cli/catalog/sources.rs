//! `package:` as the source of other commands.

use serde_json::{Value, json};

use super::Catalog;
use crate::pull::image::{Image, gzip, tar_of_folder};
use crate::server::Server;
use crate::support::catalogs::CONFIGS_LABEL;
use crate::support::{Run, Scratch, unpacker};

pub fn serve(bundle: &Scratch) -> Server {
    Image::of(&[gzip(&tar_of_folder(bundle.path()))]).serve()
}

#[test]
fn the_choice_is_printed_and_recorded_with_the_catalogs_digest() {
    let bundles = serve(&Scratch::demo());
    let folder = Catalog::of(&format!("demo stable 0.1.0; image {}", bundles.image()));
    let image = Image::configured(
        &[tar_of_folder(folder.0.path())],
        json!({"config": {"Labels": {CONFIGS_LABEL: "/"}}}),
    );
    let (digest, catalog) = (image.digest(), image.serve());
    let unpack = |source: &str, from: &str| {
        let hosts = format!("--plain-http={},{}", bundles.host, catalog.host);
        unpacker()
            .args(["unpack", source, "-o=json", &hosts])
            .env("BUNDLE_UNPACKER_CATALOG", from)
            .run()
            .exits(0)
    };
    let pinned = catalog.image().replace(":v1", &format!("@{digest}"));
    let first = unpack("package:demo", &catalog.image())
        .says(&format!("chose package:demo/stable@0.1.0 from {pinned}"))
        .json();
    let annotations = &first["metadata"]["annotations"];
    assert_eq!(annotations["bundle-unpacker/source-catalog"], pinned);
    assert_eq!(annotations["bundle-unpacker/source-package"], "demo/stable@0.1.0");
    assert_eq!(annotations["olm.sourceImage"], bundles.image());
    assert_eq!(unpack("package:demo/stable@0.1.0", &pinned).json(), first);
}

#[test]
fn a_bundle_that_is_not_what_its_catalog_says_is_refused_by_every_command() {
    let bundles = serve(&Scratch::demo());
    let catalog = Catalog::of(&format!(
        "demo s 0.1.0; image {0}\ndemo s 0.2.0; image {0}\nother s 0.1.0; image {0}",
        bundles.image()
    ));
    for command in [
        "unpack",
        "validate",
        "inspect",
        "images",
        "install",
        "render -n=ns",
        "diff tests/fixtures/demo",
    ] {
        let run = |source| {
            catalog.command(&format!("{command} {source} --plain-http={}", bundles.host)).run()
        };
        run("package:demo").exits(3).says("lists it as demo 0.2.0, but it is demo 0.1.0");
        run("package:other").exits(3).says("lists it as other 0.1.0");
        run("package:demo@0.1.0").exits(if command == "install" { 6 } else { 0 });
    }
    let as_a_job = ["unpack", "tests/fixtures/demo", "--source-package=demo/s@0.2.0"];
    unpacker().args(as_a_job).run().exits(3).says("lists it as demo 0.2.0");
}

#[test]
fn a_package_needs_a_catalog_and_nothing_else_reads_one() {
    unpacker().args(["unpack", "package:demo"]).run().exits(2).says("--catalog");
    unpacker()
        .args(["unpack", "tests/fixtures/demo", "--with-dependencies"])
        .run()
        .exits(2)
        .says("--catalog");
    unpacker().args(["unpack", "tests/fixtures/demo", "--catalog=./absent"]).run().exits(0);
}

#[test]
fn a_catalog_cannot_name_a_file_of_this_machine() {
    for image in ["./tests/fixtures/demo", "dir:tests/fixtures/demo", "oci:/tmp"] {
        let catalog = Catalog::of(&format!("demo s 0.1.0; image {image}"));
        catalog.command("unpack package:demo").run().exits(3).says("is no reference");
    }
}

#[test]
fn a_directorys_dependencies_come_from_the_catalog() {
    let (bundles, other) = (serve(&Scratch::demo()), crate::cluster::dependent(">=0.1.0"));
    let catalog = Catalog::of(&format!("demo s 0.1.0; image {}", bundles.image()));
    let mut unpack = catalog
        .command(&format!("unpack -o=json --with-dependencies --plain-http={}", bundles.host));
    let list = unpack.arg(other.path()).run().exits(0).json();
    let package = |it: &Value| {
        it["metadata"]["annotations"]["operators.operatorframework.io.bundle.package.v1"].clone()
    };
    assert_eq!(
        list["items"].as_array().unwrap().iter().map(package).collect::<Value>(),
        json!(["demo", "other"])
    );
}

#[test]
fn launch_gives_each_job_its_image_and_what_the_catalog_says() {
    let catalog = Catalog::of("a $(HOME) 1.0.0; needs b 1.x\nb s 1.0.0");
    let flags =
        "--install-plan=plan --install-plan-uid=1 --unpacker-image=a.example/u --dry-run -o=json";
    let list = catalog
        .command(&format!("launch package:a --with-dependencies {flags}"))
        .run()
        .exits(0)
        .json();
    let jobs = list["items"].as_array().unwrap().iter().filter(|item| item["kind"] == "Job");
    let [b, a] = &jobs
        .map(|job| job["spec"]["template"]["spec"]["containers"][0]["args"].to_string())
        .collect::<Vec<_>>()[..]
    else {
        panic!("{list}")
    };
    assert!(b.contains("docker://registry.invalid/b:1.0.0") && !b.contains("--catalog"), "{b}");
    assert!(
        a.contains("--source-package=a/$$(HOME)@1.0.0") && a.contains("--source-catalog=/"),
        "{a}"
    );
}

#[test]
fn a_requirement_that_the_catalog_has_left_out_is_a_warning() {
    let bundles = serve(&crate::cluster::dependent(">=0.1.0"));
    let unpack = |clauses: &str| {
        let catalog = Catalog::of(&format!("other s 0.1.0; image {}{clauses}", bundles.image()));
        catalog
            .command(&format!("unpack package:other --plain-http={}", bundles.host))
            .run()
            .exits(0)
    };
    unpack("").says("requires package demo >=0.1.0, and its catalog does not say so");
    unpack("; needs demo >=0.1.0").never_shows("does not say so");
}
