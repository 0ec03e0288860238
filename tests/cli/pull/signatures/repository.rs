//! `COSIGN_REPOSITORY`.

use std::process::Command;

use serde_json::json;

use super::signer::{NAME, Signer, base64};
use crate::pull::image::{Image, digest};
use crate::pull::{pull, unpack};
use crate::server::{Reply, Server};
use crate::support::{Run, Scratch};

fn verify_in(repository: &Server, images: &Server, signer: &Signer) -> Command {
    let mut command = unpack(&images.image(), &[images, repository]);
    command.arg(signer.flag()).env("COSIGN_REPOSITORY", format!("{}/all", repository.host));
    command
}

#[test]
fn a_signature_counts_there_and_beside_the_image() {
    let signer = Signer::new();
    let (signed, unsigned) = (signer.signed_demo().serve(), Image::demo().serve());
    verify_in(&signed, &unsigned, &signer).run().credits(&signer);
    assert!(!signed.asked("/v2/all/blobs/").is_empty());
    verify_in(&unsigned, &signed, &signer).run().credits(&signer);
    assert!(unsigned.asked("/v2/all/").is_empty());
}

#[test]
fn a_signature_of_another_image_is_refused_before_any_layer_is_read() {
    let (signer, mut moved, images) = (Signer::new(), Image::demo(), Image::demo().serve());
    signer.sign_as(&mut moved, NAME, &digest(b""));
    let ran = verify_in(&moved.serve(), &images, &signer).run();
    ran.refuses("in COSIGN_REPOSITORY: it has no valid signature").says("for another digest");
    assert!(images.asked("/blobs/").is_empty());
}

#[test]
fn it_has_its_own_logins_and_mirrors() {
    let (signer, images, files) = (Signer::new(), Image::demo().serve(), Scratch::demo());
    let login = format!("Basic {}", base64("user:word"));
    let copy = signer.signed_demo().serve_with(move |request, reply| {
        if request.authorization() == Some(&login) {
            reply
        } else {
            Reply::new(401, "").header("www-authenticate", r#"Basic realm="test""#)
        }
    });
    let auths = json!({"auths": {&copy.host: {"username": "user", "password": "word"}}});
    files.write("auth.json", auths.to_string());
    let original = signer.signed_demo().serve();

    let mut command = verify_in(&original, &images, &signer);
    command.args(["--mirror-only", &format!("--mirror={0}={0}/copy", images.host)]);
    command.run().refuses("in COSIGN_REPOSITORY: it is blocked by --mirror-only");
    command.arg(format!("--mirror={}={}", original.host, copy.host));
    command.args(["--plain-http", &copy.host, "--auth-file"]).arg(files.path().join("auth.json"));
    command.run().credits(&signer);
    assert!(original.requests().is_empty());
}

#[test]
fn a_wrong_value_matters_only_if_a_signature_is_required() {
    let signer = Signer::new();
    let server = signer.signed_demo().serve();
    let mut command = pull(&server);
    command.env("COSIGN_REPOSITORY", format!("{}/all:v1", server.host)).run().gives_the_demo();
    command.arg(signer.flag()).run().exits(2).says("cannot use COSIGN_REPOSITORY");
    command.env("COSIGN_REPOSITORY", "").run().credits(&signer);
}
