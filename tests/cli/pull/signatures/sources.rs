//! The demand holds for every kind of source, in every command.

use serde_json::{Value, json};

use super::signer::Signer;
use crate::catalog::Catalog;
use crate::pull::image::{Image, digest, gzip, tar_of_folder};
use crate::pull::{pull, unpack};
use crate::support::catalogs::CONFIGS_LABEL;
use crate::support::{Run, Scratch, unpacker};

#[test]
fn every_command_refuses_what_is_not_signed() {
    let (signer, server) = (Signer::new(), Image::demo().serve());
    let launch = "launch --install-plan=p --install-plan-uid=1 --unpacker-image=a.example/u --dry-run --pull-by=node";
    for command in ["unpack", "validate", "inspect", "images", "install", launch] {
        let arguments = [server.image(), signer.flag(), format!("--plain-http={}", server.host)];
        unpacker()
            .args(command.split(' '))
            .args(arguments)
            .run()
            .exits(5)
            .says("it has no signature");
    }
}

#[test]
fn what_cannot_have_a_signature_refuses() {
    let signer = Signer::new();
    for (source, what) in [
        ("tests/fixtures/demo", "a directory"),
        ("configmap:a", "a ConfigMap"),
        ("docker-archive:a.tar", "a docker-archive"),
    ] {
        unpack(source, &[]).arg(signer.flag()).run().refuses(&format!("{what} has no signature"));
    }
    let mut opm = unpacker();
    opm.args(["alpha", "bundle", "extract", "-c=a", "-m=tests/fixtures/demo"]);
    opm.env("BUNDLE_UNPACKER_VERIFY_KEY", signer.file.path()).run().refuses("given files");
}

#[test]
fn a_layout_carries_its_signatures() {
    let signer = Signer::new();
    for sign in [Signer::sign, Signer::sign_with_a_bundle] {
        let (layout, mut image) = (Scratch::demo(), Image::demo());
        sign(&signer, &mut image);
        image.write_layout(layout.path(), &["v1"]);
        let archive = Scratch::demo();
        archive.write("a.tar.gz", gzip(&tar_of_folder(layout.path())));
        for source in [
            format!("oci:{}", layout.path().display()),
            format!("oci-archive:{}/a.tar.gz:v1", archive.path().display()),
        ] {
            unpack(&source, &[]).arg(signer.flag()).run().credits(&signer);
            unpack(&source, &[]).arg(Signer::new().flag()).run().refuses("by another key");
            unpack(&source, &[]).run().gives_the_demo();
        }
    }
}

#[test]
fn a_catalog_and_its_bundle_must_both_be_signed() {
    let signer = Signer::new();
    let run = |bundle: Image, is_signed: bool| {
        let bundles = bundle.serve();
        let folder = Catalog::of(&format!("demo s 0.1.0; image {}", bundles.image()));
        let labels = json!({"config": {"Labels": {CONFIGS_LABEL: "/"}}});
        let mut catalog = Image::configured(&[tar_of_folder(folder.0.path())], labels);
        if is_signed {
            signer.sign(&mut catalog);
        }
        let catalog = catalog.serve();
        let flags = [format!("--catalog={}", catalog.image()), signer.flag()];
        unpack("package:demo", &[&bundles, &catalog]).args(flags).run()
    };
    run(signer.signed_demo(), true).credits(&signer);
    run(signer.signed_demo(), false).refuses("cannot read the catalog");
    run(Image::demo(), true).refuses("cannot pull");
}

#[test]
fn a_key_accepts_a_catalog_in_a_directory_but_not_its_unsigned_bundle() {
    let (signer, files) = (Signer::new(), Scratch::demo());
    files.write("policy", json!({"default": [{"type": "reject"}]}).to_string());
    let run = |bundle: Image, flags: &[String]| {
        let bundles = bundle.serve();
        let catalog = Catalog::of(&format!("demo s 0.1.0; image {}", bundles.image()));
        unpack("package:demo", &[&bundles]).args([catalog.flag(), signer.flag()]).args(flags).run()
    };
    run(signer.signed_demo(), &[]).credits(&signer);
    run(Image::demo(), &[]).refuses("it has no signature").says("cannot pull");
    let policy = format!("--signature-policy={}/policy", files.path().display());
    run(signer.signed_demo(), &[policy]).refuses("cannot read the catalog");
}

#[test]
fn a_bundle_cannot_write_the_record_itself() {
    let bundle = Scratch::demo();
    let file = "metadata/annotations.yaml";
    bundle.write(file, bundle.read(file) + "  bundle-unpacker/verified-key: sha256:abc\n");
    let ran = pull(&Image::of(&[gzip(&tar_of_folder(bundle.path()))]).serve()).run().exits(0);
    assert_eq!(ran.json()["metadata"]["annotations"]["bundle-unpacker/verified-key"], Value::Null);
}

#[test]
fn an_image_that_is_tagged_with_a_digest_is_no_attachment() {
    let image = Image::demo();
    // The second is the digest that it had before it was converted.
    for digest in [image.digest(), digest(b"")] {
        let layout = Scratch::demo();
        image.clone().write_layout(layout.path(), &[&digest.replace(':', "-")]);
        unpack(&format!("oci:{}", layout.path().display()), &[]).run().exits(0);
    }
}
