//! Our verdicts on signatures, beside those of cosign and skopeo.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{KeyPair, cosign, crane, push_bundle, registry, unique, unpacker};
use crate::support::{Ran, Run, Scratch};

/// In a repository of its own, and with a digest of its own.
fn push() -> String {
    let (bundle, name) = (Scratch::demo(), unique("signed"));
    bundle.replace("manifests/settings.configmap.yaml", "hello", &name);
    push_bundle(bundle.path(), &name)
}

/// Where cosign keeps the image's signatures in that format.
fn signatures_of(image: &str, as_a_bundle: bool) -> String {
    let tag = crane(["digest", image]).run().exits(0).stdout.trim().replace(':', "-");
    image.replace(":v1", &format!(":{tag}{}", if as_a_bundle { "" } else { ".sig" }))
}

fn inspect(source: &str, key: &KeyPair) -> Ran {
    unpacker(["inspect", source, "-o=json", &key.flag()]).run()
}

#[track_caller]
fn both_accept(image: &str, key: &KeyPair, flags: &[&str]) {
    key.verify(image, flags).exits(0);
    assert_eq!(inspect(image, key).exits(0).json()["verifiedKeys"], json!([key.fingerprint()]));
}

#[track_caller]
fn both_refuse(image: &str, key: &KeyPair, cause: &str) {
    let theirs = key.verify(image, &[]);
    assert_ne!(theirs.code, Some(0), "{theirs:?}");
    inspect(image, key).exits(5).says(cause);
}

#[test]
#[ignore = "needs a registry and cosign"]
fn each_kind_of_key_verifies_what_cosign_signs_with_it() {
    let stranger = KeyPair::new();
    for (options, flags) in [
        ("-algorithm EC -pkeyopt ec_paramgen_curve:P-256", &[][..]),
        (
            "-algorithm EC -pkeyopt ec_paramgen_curve:P-384",
            &["--signature-digest-algorithm=sha384"],
        ),
        (
            "-algorithm EC -pkeyopt ec_paramgen_curve:P-521",
            &["--signature-digest-algorithm=sha512"],
        ),
        ("-algorithm RSA -pkeyopt rsa_keygen_bits:2048", &[]),
        ("-algorithm RSA -pkeyopt rsa_keygen_bits:4096", &[]),
    ] {
        let key = KeyPair::of(options);
        for as_a_bundle in [false, true] {
            let image = push();
            key.sign(&image, as_a_bundle);
            both_accept(&image, &key, flags);
            both_refuse(&image, &stranger, "by another key");
        }
    }
}

/// Signs as a KMS or a hardware token would, with these options of `openssl pkeyutl`.
fn sign_with_openssl(image: &str, key: &KeyPair, options: &str) {
    let payload = cosign(&["generate", "--allow-http-registry", image]).run().exits(0).stdout;
    std::fs::write(key.file("payload"), payload).unwrap();
    key.openssl(
        format!("pkeyutl -sign -rawin -inkey secret.pem -in payload -out raw {options}").trim(),
    );
    key.openssl("base64 -A -in raw -out signature");
    let mut attach = cosign(&["attach", "signature", "--allow-http-registry", image]);
    attach.arg("--payload").arg(key.file("payload")).arg("--signature").arg(key.file("signature"));
    attach.run().exits(0);
}

#[test]
#[ignore = "needs a registry and cosign"]
fn each_kind_of_key_verifies_with_each_hash() {
    for options in [
        "-algorithm EC -pkeyopt ec_paramgen_curve:P-256",
        "-algorithm EC -pkeyopt ec_paramgen_curve:P-384",
        "-algorithm EC -pkeyopt ec_paramgen_curve:P-521",
        "-algorithm RSA -pkeyopt rsa_keygen_bits:2048",
    ] {
        let key = KeyPair::of(options);
        for hash in ["sha256", "sha384", "sha512"] {
            let image = push();
            sign_with_openssl(&image, &key, &format!("-digest {hash}"));
            both_accept(&image, &key, &[&format!("--signature-digest-algorithm={hash}")]);
        }
        let image = push();
        sign_with_openssl(&image, &key, "-digest sha1");
        both_refuse(&image, &key, "by another key");
    }
}

/// cosign 3.0.4 writes the newer format to that repository too, but does not find it there.
#[test]
#[ignore = "needs a registry and cosign"]
fn a_signature_in_another_repository_counts_if_the_variable_names_it() {
    let key = KeyPair::new();
    for as_a_bundle in [false, true] {
        let image = push();
        let variable = [("COSIGN_REPOSITORY", format!("{}/{}", registry(), unique("signatures")))];
        key.command("sign", &image, as_a_bundle).envs(variable.clone()).run().exits(0);
        both_refuse(&image, &key, "it has no signature");
        if !as_a_bundle {
            key.verify_command(&image).envs(variable.clone()).run().exits(0);
        }

        let ours =
            |key: &KeyPair| unpacker(["inspect", &image, &key.flag()]).envs(variable.clone()).run();
        ours(&key).exits(0);
        ours(&KeyPair::new()).exits(5).says("by another key");
    }
}

/// `cosign sign` makes Ed25519ph of such a key, which `cosign verify` refuses too.
#[test]
#[ignore = "needs a registry and cosign"]
fn an_ed25519_signature_counts_where_cosign_verifies_it() {
    let (key, image) = (KeyPair::of("-algorithm ED25519"), push());
    key.sign(&image, false);
    both_refuse(&image, &key, "by another key");

    sign_with_openssl(&image, &key, "");
    both_accept(&image, &key, &[]);
}

#[test]
#[ignore = "needs a registry and cosign"]
fn no_signature_a_moved_one_and_a_damaged_one_are_refused() {
    let key = KeyPair::new();
    for as_a_bundle in [false, true] {
        let (signed, other) = (push(), push());
        both_refuse(&other, &key, "it has no signature");
        key.sign(&signed, as_a_bundle);
        crane(["copy", &signatures_of(&signed, as_a_bundle), &signatures_of(&other, as_a_bundle)])
            .run()
            .exits(0);
        both_refuse(&other, &key, "for another digest");
    }
    let image = push();
    std::fs::write(key.file("signature"), "not base64!").unwrap();
    let mut attach = cosign(&["attach", "signature", "--allow-http-registry", &image]);
    attach.arg("--signature").arg(key.file("signature")).run().exits(0);
    both_refuse(&image, &key, "is damaged");
}

/// Here cosign is no yardstick: `verify` of 3.0.4 takes an attestation in the newer format for one.
#[test]
#[ignore = "needs a registry and cosign"]
fn an_attestation_is_no_signature() {
    let key = KeyPair::new();
    std::fs::write(key.file("predicate"), "{}").unwrap();
    for (as_a_bundle, cause) in
        [(false, "it has no signature"), (true, "an attestation (https://example.com/a)")]
    {
        let image = push();
        let mut attest = key.command("attest", &image, as_a_bundle);
        attest
            .args(["--type=https://example.com/a", "--predicate"])
            .arg(key.file("predicate"))
            .run()
            .exits(0);
        inspect(&image, &key).exits(5).says(cause);
        key.sign(&image, as_a_bundle);
        both_accept(&image, &key, &[]);
    }
}

#[test]
#[ignore = "needs a registry and cosign"]
fn a_layout_that_cosign_saved_has_its_signatures() {
    let key = KeyPair::new();
    for as_a_bundle in [false, true] {
        let (image, layout) = (push(), tempfile::tempdir().unwrap());
        key.sign(&image, as_a_bundle);
        cosign(&["save", "--allow-http-registry", &image, "--dir"])
            .arg(layout.path())
            .run()
            .exits(0);
        let source = format!("oci:{}", layout.path().display());
        inspect(&source, &key).exits(0);
        inspect(&source, &KeyPair::new()).exits(5).says("by another key");
    }
}

#[test]
#[ignore = "needs a registry, cosign and skopeo"]
fn a_policy_gives_skopeos_verdicts() {
    let (key, stranger, files) = (KeyPair::new(), KeyPair::new(), Scratch::demo());
    files.write("registries.d/all.yaml", "default-docker: {use-sigstore-attachments: true}");
    let [bare, named, renamed, bundled, unsigned] = [(); 5].map(|()| push());
    key.sign(&bare, false);
    key.sign(&bundled, true);
    let vendors = renamed.replace(&registry(), "vendor.invalid");
    for (image, name) in [(&named, &named), (&renamed, &vendors)] {
        key.command("sign", image, false).args(["--sign-container-identity", name]).run().exits(0);
    }
    let by_digest =
        named.replace(":v1", &format!("@{}", crane(["digest", &named]).run().stdout.trim()));

    let (own, other) = (key.file("cosign.pub"), stranger.file("cosign.pub"));
    let signed = |identity: Value| json!({"type": "sigstoreSigned", "keyPath": own, "signedIdentity": identity});
    let in_its_repository = signed(json!({"type": "matchRepository"}));
    let joined = |name: &str, keys: [&PathBuf; 2]| {
        files.write(name, keys.map(|key| std::fs::read(key).unwrap()).concat());
        let mut requirement = in_its_repository.clone();
        requirement["keyPath"] = json!(files.path().join(name));
        json!([requirement])
    };
    let requirements = [
        json!([{"type": "insecureAcceptAnything"}]),
        json!([{"type": "sigstoreSigned", "keyPaths": [other, own]}]),
        json!([in_its_repository]),
        joined("first.pub", [&own, &other]),
        joined("second.pub", [&other, &own]),
        json!([in_its_repository, {"type": "sigstoreSigned", "keyPath": other}]),
        json!([signed(json!({"type": "matchExact"}))]),
        json!([signed(json!({"type": "exactReference", "dockerReference": vendors}))]),
        json!([signed(
            json!({"type": "exactRepository", "dockerRepository": vendors.replace(":v1", "")})
        )]),
        json!([signed(
            json!({"type": "remapIdentity", "prefix": registry(), "signedPrefix": "vendor.invalid"})
        )]),
    ];
    let reject = json!([{"type": "reject"}]);
    let scoped = |scopes: Value| json!({"default": reject, "transports": {"docker": scopes}});
    let policies =
        requirements.iter().map(|requirement| scoped(json!({registry(): requirement}))).chain([
            scoped(json!({"": requirements[0], bare.replace(":v1", ""): reject, &named: reject})),
            json!({"default": requirements[0], "transport": {}}),
        ]);
    let mut accepted = 0;
    for policy in policies {
        let path = files.write("policy.json", policy.to_string()).path().join("policy.json");
        for image in [&bare, &named, &by_digest, &renamed, &bundled, &unsigned] {
            let mut skopeo = Command::new("skopeo-1.22");
            skopeo.current_dir(files.path()).args([
                "--policy=policy.json",
                "--registries.d=registries.d",
                "copy",
            ]);
            let theirs = skopeo
                .args(["--src-tls-verify=false", &format!("docker://{image}"), "dir:copy"])
                .run();
            let ours = unpacker(["inspect", image, "--signature-policy"]).arg(&path).run();
            assert_eq!(
                ours.code == Some(0),
                theirs.code == Some(0),
                "{policy} {image}\n{ours:?}\n{theirs:?}"
            );
            accepted += usize::from(ours.code == Some(0));
        }
    }
    assert_eq!(accepted, 22);
}
