//! Which signatures count, and which keys can be given.

use serde_json::json;

use super::signer::{SIGNING, Signer, attach, base64};
use super::verify;
use crate::pull::image::{Image, digest};
use crate::pull::pull;
use crate::support::{Run, Scratch, unpacker};

#[test]
fn each_kind_of_key_verifies_each_format() {
    for signer in Signer::of_each_kind() {
        for sign in [Signer::sign, Signer::sign_with_a_bundle] {
            let mut image = Image::demo();
            sign(&signer, &mut image);
            verify(image.clone(), &signer).credits(&signer).says(&image.digest());
            verify(image, &Signer::new()).refuses("by another key");
        }
    }
}

#[test]
fn a_refusal_says_where_we_looked_and_no_layer_is_asked_for() {
    let (image, signer) = (Image::demo(), Signer::new());
    let (tag, server) = (image.digest().replace(':', "-"), image.serve());
    let ran = pull(&server).arg(signer.flag()).run().refuses("it has no signature");
    ran.says(&format!("looked in {}/team/demo", server.host)).says(&format!("{tag}.sig and {tag}"));
    assert!(server.asked("/blobs/").is_empty());
}

#[test]
fn a_signature_that_was_moved_from_another_image_refuses() {
    let (signer, other) = (Signer::new(), digest(b"other"));
    let (mut older, mut newer) = (Image::demo(), Image::demo());
    signer.sign_as(&mut older, "demo", &other);
    attach(&mut newer, &signer.bundle(SIGNING, &other));
    for image in [older, newer] {
        verify(image, &signer).refuses(&format!("for another digest, {other}"));
    }
}

#[test]
fn an_attestation_by_the_right_key_is_no_signature() {
    let (signer, mut image) = (Signer::new(), Image::demo());
    let attestation = signer.bundle("https://slsa.dev/provenance/v1\u{1b}[2J", &image.digest());
    attach(&mut image, &attestation);
    verify(image.clone(), &signer)
        .refuses("an attestation (https://slsa.dev")
        .never_shows("\u{1b}");
    signer.sign_with_a_bundle(&mut image);
    verify(image, &signer).credits(&signer);
}

#[test]
fn a_damaged_signature_refuses_and_spoils_no_other() {
    let signer = Signer::new();
    let sound = signer.bundle(SIGNING, &Image::demo().digest());
    let signature = &sound["dsseEnvelope"]["signatures"][0];
    for (field, value) in [
        ("payload", json!(base64("{}"))),
        ("payload", json!("?")),
        ("payloadType", json!("text/plain")),
        ("signatures", json!([])),
        ("signatures", json!([signature, signature])),
        ("signatures", json!([{"sig": base64("short")}])),
    ] {
        let (mut image, mut bundle) = (Image::demo(), sound.clone());
        bundle["dsseEnvelope"][field] = value;
        attach(&mut image, &bundle);
        verify(image.clone(), &signer).refuses("is damaged");
        signer.sign(&mut image);
        verify(image, &signer).credits(&signer);
    }
    let mut image = signer.signed_demo();
    for blob in image.blobs.values_mut() {
        if blob.starts_with(b"{\"critical") {
            blob[3] ^= 1;
        }
    }
    verify(image, &signer).refuses("is damaged: the content's digest is");
}

#[test]
fn a_keyless_signature_is_named() {
    let mut image = Image::demo();
    let mut bundle = Signer::new().bundle(SIGNING, &image.digest());
    bundle["verificationMaterial"] = json!({"certificate": {"rawBytes": ""}});
    attach(&mut image, &bundle);
    verify(image, &Signer::new()).refuses("keyless");
}

#[test]
fn any_one_key_will_do_and_the_first_that_signed_is_recorded() {
    let [unused, first, second] = Signer::of_each_kind();
    let mut image = second.signed_demo();
    first.sign_with_a_bundle(&mut image);
    let server = image.serve();
    pull(&server).args([&unused, &first, &second].map(Signer::flag)).run().credits(&first);
    std::fs::write(&unused.file, unused.pem() + &second.pem()).unwrap();
    pull(&server).env("BUNDLE_UNPACKER_VERIFY_KEY", unused.file.path()).run().credits(&second);
}

#[test]
fn a_key_reads_the_same_however_it_was_saved() {
    let signer = Signer::new();
    let (server, pem) = (signer.signed_demo().serve(), signer.pem());
    let utf16 =
        format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let texts = [
        format!("\u{feff}{}", pem.replace('\n', "\r\n")),
        format!("Our key:\n  {}", pem.replace('\n', " \n  ")),
        pem.trim().into(),
    ];
    for content in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        std::fs::write(&signer.file, content).unwrap();
        pull(&server).arg(signer.flag()).run().credits(&signer);
    }
}

#[test]
fn a_key_that_does_not_parse_is_wrong_usage_before_any_request() {
    let (signer, server, files) = (Signer::new(), Image::demo().serve(), Scratch::demo());
    let mut off_the_curve = signer.pem().into_bytes();
    off_the_curve[80..84].copy_from_slice(b"AAAA");
    for (content, cause) in [
        (Vec::new(), "no line -----BEGIN PUBLIC KEY"),
        (signer.pem().replace("PUBLIC", "ENCRYPTED SIGSTORE PRIVATE").into(), "a private key"),
        (signer.pem()[..60].into(), "damaged"),
        (off_the_curve, "damaged"),
        (vec![b'\n'; 2 << 20], "past the limit"),
    ] {
        files.write("key", content);
        pull(&server).arg("--verify-key").arg(files.path().join("key")).run().exits(2).says(cause);
    }
    for typed in ["", "absent.pub", "k8s://ns/secret"] {
        pull(&server).args(["--verify-key", typed]).run().exits(2);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn a_key_that_is_given_in_place_of_its_path_is_not_shown() {
    let text = "-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----";
    let run = |last: &str| {
        unpacker().args(["validate", last]).env("BUNDLE_UNPACKER_VERIFY_KEY", text).run()
    };
    run("tests/fixtures/demo").exits(2).says("not the path of a file").never_shows("c2Vj");
    run("--help").exits(0).never_shows("c2Vj");
}

#[test]
fn the_help_for_an_ed25519_key_names_the_variant_that_cosign_signs_with() {
    let [_, other, ed25519] = Signer::of_each_kind();
    verify(other.signed_demo(), &ed25519).refuses("Ed25519ph");
    verify(ed25519.signed_demo(), &other).refuses("current public key");
}
