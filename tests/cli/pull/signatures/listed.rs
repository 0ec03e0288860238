//! The signatures that `images` lists.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::json;

use super::signer::{SIGNING, Signer, attach};
use crate::pull::image::{Image, gzip, index, tar_of_folder};
use crate::server::{Reply, Server};
use crate::support::{Run, Scratch, unpacker};

/// A signed bundle whose operator runs the image of another server.
struct Published {
    signer: Signer,
    bundle: Server,
    operator: Server,
    /// The bundle, its signature and the operator's image.
    listed: [String; 3],
}

impl Published {
    fn with(operator: Server) -> Self {
        let (signer, files) = (Signer::new(), Scratch::demo());
        files.replace(Scratch::DEMO_CSV, "registry.k8s.io/pause:3.10", &operator.image());
        let mut image = Image::of(&[gzip(&tar_of_folder(files.path()))]);
        signer.sign(&mut image);
        let (digest, bundle) = (image.digest(), image.serve());
        let listed = [bundle.image(), tagged(&bundle, &digest, ".sig"), operator.image()];
        Self { signer, bundle, operator, listed }
    }

    fn command(&self) -> Command {
        let mut command = unpacker();
        command.args(["images", &self.bundle.image()]);
        command.arg(format!("--plain-http={},{}", self.bundle.host, self.operator.host));
        command
    }

    fn with_key(&self) -> Command {
        let mut command = self.command();
        command.arg(self.signer.flag());
        command
    }

    #[track_caller]
    fn also_lists(&self, command: &mut Command, more: &[String]) {
        let expected: BTreeSet<_> = self.listed.iter().chain(more).collect();
        let expected: String = expected.into_iter().map(|name| format!("{name}\n")).collect();
        assert_eq!(command.run().exits(0).stdout, expected);
    }
}

fn tagged(server: &Server, digest: &str, suffix: &str) -> String {
    server.image().replace(":v1", &format!(":{}{suffix}", digest.replace(':', "-")))
}

#[test]
fn both_formats_are_listed_and_only_under_a_key() {
    let mut image = Signer::new().signed_demo();
    Signer::new().sign_with_a_bundle(&mut image);
    let (digest, published) = (image.digest(), Published::with(image.serve()));
    published.command().run().exits(0).never_shows("sha256-");
    assert!(published.operator.requests().is_empty());

    let tags = ["", ".sig"].map(|suffix| tagged(&published.operator, &digest, suffix));
    published.also_lists(&mut published.with_key(), &tags);
}

#[test]
fn a_referrer_is_listed_by_its_digest() {
    let mut image = Image::demo();
    let bundle = Signer::new().bundle(SIGNING, &image.digest());
    let entry = attach(&mut image, &bundle);
    image.tags.clear();
    let pin = format!("@{}", entry["digest"].as_str().unwrap());
    let published = Published::with(image.serve_with(move |request, reply| {
        let is_list = request.path.contains("/referrers/");
        if is_list { Reply::new(200, index([entry.clone()]).to_string()) } else { reply }
    }));
    let referrer = published.operator.image().replace(":v1", &pin);
    published.also_lists(&mut published.with_key(), &[referrer]);
}

#[test]
fn the_signature_of_each_platform_is_listed() {
    let mut image = Signer::new().signed_demo();
    let platform = image.digest();
    image.top = index([image.describe_top()]);
    let published = Published::with(image.serve());
    let signature = tagged(&published.operator, &platform, ".sig");
    published.also_lists(&mut published.with_key(), &[signature]);
}

#[test]
fn a_mirror_without_the_signatures_does_not_hide_them() {
    let (copy, digest) = (Image::demo().serve(), Image::demo().digest());
    let published = Published::with(Signer::new().signed_demo().serve());
    let mut command = published.with_key();
    command.arg(format!("--mirror={}={}", published.operator.host, copy.host));
    command.args(["--plain-http", &copy.host]);
    published.also_lists(&mut command, &[tagged(&published.operator, &digest, ".sig")]);
}

#[test]
fn a_policy_decides_whose_signatures_are_sought() {
    let (published, files) =
        (Published::with(Signer::new().signed_demo().serve()), Scratch::demo());
    let signed = json!([{"type": "sigstoreSigned", "keyPath": published.signer.file.path(),
        "signedIdentity": {"type": "exactRepository", "dockerRepository": super::signer::NAME}}]);
    let policy = json!({
        "default": [{"type": "insecureAcceptAnything"}],
        "transports": {"docker": {&published.bundle.host: signed}},
    });
    files.write("policy", policy.to_string());
    let mut command = published.command();
    published.also_lists(command.arg("--signature-policy").arg(files.path().join("policy")), &[]);
    assert!(published.operator.requests().is_empty());
}

#[test]
fn a_refused_search_is_an_error_and_a_missing_image_a_warning() {
    let refusing = Image::demo().serve_with(|it, reply| {
        if it.path.ends_with(".sig") { Reply::new(403, "") } else { reply }
    });
    Published::with(refusing).with_key().run().refuses("cannot list the signatures of");

    let published = Published::with(Server::start(|_| Reply::new(404, "")));
    published.also_lists(&mut published.with_key(), &[]);
    published.with_key().run().says("warning: no signature is listed for");
}
