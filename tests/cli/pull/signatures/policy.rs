//! containers-policy.json. `tests/e2e` holds the verdicts to skopeo's.

use serde_json::{Value, json};

use super::signer::{NAME, Signer, base64, payload};
use crate::pull::image::Image;
use crate::pull::unpack;
use crate::server::Server;
use crate::support::{Ran, Run, Scratch};

const IMAGE: &str = "eu.registry.invalid:5000/team/demo:v1";

/// `server` is the only place that is asked for an image of that host.
fn under(policy: impl ToString, source: &str, server: &Server) -> Ran {
    let files = Scratch::demo();
    let conf = format!(
        "[[registry]]\nprefix = \"eu.registry.invalid:5000\"\nlocation = \"{}\"",
        server.host
    );
    files.write("policy.json", policy.to_string()).write("registries.conf", conf);
    let mut command = unpack(source, &[server]);
    command.arg("--registries-conf").arg(files.path().join("registries.conf"));
    command.arg("--signature-policy").arg(files.path().join("policy.json")).run()
}

fn of_type(name: &str) -> Value {
    json!([{"type": name}])
}

fn signed_by(signer: &Signer, identity: Value) -> Value {
    json!({"type": "sigstoreSigned", "keyPath": signer.file.path(), "signedIdentity": identity})
}

#[test]
fn the_most_specific_scope_alone_counts() {
    let server = Image::demo().serve();
    let scopes = [
        IMAGE,
        "eu.registry.invalid:5000/team/demo",
        "eu.registry.invalid:5000/team",
        "EU.registry.invalid:5000",
        "*.registry.invalid",
        "*.invalid",
        "",
    ];
    let strangers = [
        "eu.registry.invalid",
        "eu.registry.invalid:5000/te",
        "*.eu.registry.invalid",
        &server.host,
    ];
    for (position, scope) in scopes.iter().enumerate() {
        let policy = |own: &str, others: &str| {
            let all = scopes[position..].iter().chain(&strangers);
            let all =
                all.map(|key| (key.to_string(), of_type(if key == scope { own } else { others })));
            json!({"default": of_type(others), "transports": {"docker": all.collect::<serde_json::Map<_, _>>()}})
        };
        under(policy("insecureAcceptAnything", "reject"), IMAGE, &server)
            .gives_the_demo()
            .never_shows("verified");
        under(policy("reject", "insecureAcceptAnything"), IMAGE, &server)
            .refuses(&format!("scope \"{}\" rejects it", scope.to_lowercase()));
    }
    assert!(server.asked("sha256-").is_empty());
}

#[test]
fn the_signed_name_must_match_as_signed_identity_says() {
    let (signer, name) = (Signer::new(), IMAGE.trim_end_matches(":v1"));
    let by_digest = format!("{name}@{}", Image::demo().digest());
    let remap =
        |prefix| json!({"type": "remapIdentity", "prefix": prefix, "signedPrefix": "a.example/b"});
    for (identity, source, signed, is_accepted) in [
        (json!(null), IMAGE, IMAGE, true),
        (json!(null), IMAGE, name, false),
        (json!(null), IMAGE, &format!("{name}:v2"), false),
        (json!(null), &by_digest, &format!("{name}:v2"), true),
        (json!(null), &by_digest, name, false),
        (json!({"type": "matchExact"}), &by_digest, IMAGE, false),
        (json!({"type": "matchRepository"}), IMAGE, name, true),
        (json!({"type": "matchRepository"}), IMAGE, &format!("{name}2"), false),
        (
            json!({"type": "exactRepository", "dockerRepository": "b"}),
            IMAGE,
            "index.docker.io/library/b",
            true,
        ),
        (
            json!({"type": "exactReference", "dockerReference": "a.example/b:latest"}),
            IMAGE,
            "a.example/b",
            false,
        ),
        (remap("eu.registry.invalid:5000/team"), IMAGE, "a.example/b/demo:v1", true),
        (remap("eu.registry.invalid:5000/te"), IMAGE, "a.example/bam/demo:v1", false),
    ] {
        let mut image = Image::demo();
        signer.sign_as(&mut image, signed, &Image::demo().digest());
        let ran = under(json!({"default": [signed_by(&signer, identity)]}), source, &image.serve());
        if is_accepted {
            ran.credits(&signer)
        } else {
            ran.refuses(&format!("for the name {signed},"))
        };
    }
}

#[test]
fn each_requirement_must_be_met_by_any_of_its_keys() {
    let [first, second, unused] = Signer::of_each_kind();
    let identity = json!({"type": "exactRepository", "dockerRepository": NAME});
    let keys = [base64(unused.pem()), base64(second.pem())];
    let either = json!({"type": "sigstoreSigned", "keyDatas": keys, "signedIdentity": identity});
    let (policy, mut image) =
        (json!({"default": [signed_by(&first, identity), either]}), first.signed_demo());
    second.sign_with_a_bundle(&mut image);
    under(&policy, IMAGE, &image.clone().serve()).refuses("has no name for a policy to match");
    second.sign(&mut image);
    under(&policy, IMAGE, &image.serve())
        .gives_the_demo()
        .prints(&first.fingerprint())
        .prints(&second.fingerprint());
}

#[test]
fn what_cannot_be_checked_refuses_by_name_but_only_within_its_scope() {
    let signer = Signer::new();
    let server = signer.signed_demo().serve();
    for (requirement, name) in [
        (
            json!({"type": "signedBy", "keyType": "GPGKeys", "keyPath": "/absent"}),
            "a GPG signature",
        ),
        (
            json!({"type": "sigstoreSigned", "fulcio": {}, "rekorPublicKeyPath": "/absent"}),
            "a keyless signature",
        ),
        (
            json!({"type": "sigstoreSigned", "keyPath": signer.file.path(), "rekorPublicKeyPath": "/absent"}),
            "transparency log",
        ),
    ] {
        under(json!({"default": [requirement]}), IMAGE, &server).refuses(name);
        let others = json!({"a.example": [requirement], "b.example": [{"type": "sigstoreSigned", "keyPath": "/absent"}]});
        let policy =
            json!({"default": of_type("insecureAcceptAnything"), "transports": {"docker": others}});
        under(policy, IMAGE, &server).gives_the_demo();
    }
}

#[test]
fn a_path_has_the_scopes_of_its_transport() {
    let (signer, layout, server) = (Signer::new(), Scratch::demo(), Image::demo().serve());
    signer.signed_demo().write_layout(layout.path(), &["v1"]);
    let (folder, above) =
        (layout.path().display().to_string(), layout.path().parent().unwrap().to_str().unwrap());
    let policy = |transport: &str, all: Value| json!({"default": of_type("reject"), "transports": {transport: {above: all}}});
    let run = |policy, prefix| under(policy, &format!("{prefix}:{folder}"), &server);
    run(policy("dir", of_type("insecureAcceptAnything")), "dir").gives_the_demo();
    run(policy("dir", of_type("insecureAcceptAnything")), "oci").refuses("default rejects it");
    let exact = json!({"type": "exactRepository", "dockerRepository": NAME});
    run(policy("oci", json!([signed_by(&signer, exact.clone())])), "oci").credits(&signer);
    run(policy("dir", json!([signed_by(&signer, exact)])), "dir")
        .refuses("a directory has no signature");
    run(policy("oci", json!([signed_by(&signer, json!(null))])), "oci").refuses("exactRepository");
}

#[test]
fn a_slip_in_a_policy_is_wrong_usage_and_never_lowers_the_bar() {
    let server = Image::demo().serve();
    let accept = r#""default": [{"type": "insecureAcceptAnything"}]"#;
    let scoped =
        |scopes: &str| format!("{{{accept},\n\"transports\": {{\"docker\": {{{scopes}}}}}}}");
    for (text, cause) in [
        (String::new(), "not JSON"),
        ("{}".into(), "\"default\" is missing"),
        (r#"{"default": []}"#.into(), "a list with something in it"),
        (format!("{{{accept},\n\"transport\": {{}}}}"), "line 2: \"transport\" is unknown"),
        (
            scoped(r#""a": [{"type": "reject"}], "a": [{"type": "reject"}]"#),
            "line 2: \"a\" is given twice",
        ),
        (scoped(r#""a": [{"type": "Reject"}]"#), "no requirement of the type \"Reject\""),
        (scoped(r#""a": [{"type": "sigstoreSigned"}]"#), "exactly one of keyPath"),
        (scoped(r#""a": [{"type": "sigstoreSigned", "keyData": "a?"}]"#), "it is not base64"),
        (
            scoped(r#""a": [{"type": "insecureAcceptAnything", "keyPath": "a"}]"#),
            "\"keyPath\" is unknown",
        ),
    ] {
        under(text, IMAGE, &server).exits(2).says(cause);
    }
    let reject = |transport: &str, scope: &str| {
        let transports = json!({transport: {scope: of_type("reject")}});
        let policy =
            json!({"default": of_type("insecureAcceptAnything"), "transports": transports});
        under(format!("\u{feff}{policy}"), IMAGE, &server).exits(2)
    };
    reject("Docker", "a.example").says("\"Docker\" is unknown");
    reject("dir", "/a/*").says("matches nothing");
    for scope in [
        "a.example ",
        "a.example/",
        "a.example/*",
        "a.example/team ",
        "a.example/Team",
        "https://a.example",
        "*",
        "*.example:5000",
        "busybox",
        "docker.io/busybox:1",
    ] {
        reject("docker", scope).says("matches no image");
    }
    assert!(server.requests().is_empty());
}

#[test]
fn of_two_keys_in_one_file_or_value_only_the_first_counts() {
    let (first, second, files) = (Signer::new(), Signer::new(), Scratch::demo());
    let both = first.pem() + &second.pem();
    let path = files.write("both.pub", &both).path().join("both.pub");
    let identity = json!({"type": "exactRepository", "dockerRepository": NAME});
    for (field, value) in [("keyPath", json!(path)), ("keyDatas", json!([base64(&both)]))] {
        let signed = json!({"type": "sigstoreSigned", field: value, "signedIdentity": identity});
        let policy = json!({"default": [signed]});
        under(&policy, IMAGE, &first.signed_demo().serve()).credits(&first);
        let ran = under(&policy, IMAGE, &second.signed_demo().serve());
        ran.refuses("by another key").says("only the first counts");
    }
}

#[test]
fn a_key_that_cannot_be_used_stops_only_the_images_of_its_scope() {
    let server = Image::demo().serve();
    let policy = |scope: &str| {
        let signed = json!([{"type": "sigstoreSigned", "keyData": base64("no key")}]);
        json!({"default": of_type("insecureAcceptAnything"), "transports": {"docker": {scope: signed}}})
    };
    under(policy("other.invalid"), IMAGE, &server).exits(0);
    under(policy(IMAGE), IMAGE, &server).exits(2).says("cannot use its keyData");
}

#[test]
fn a_critical_field_that_is_unknown_voids_a_signature() {
    let signer = Signer::new();
    let identity = json!({"type": "exactRepository", "dockerRepository": NAME});
    let policy = json!({"default": [signed_by(&signer, identity)]});
    for pointer in ["/critical", "/critical/image", "/critical/identity"] {
        let mut image = Image::demo();
        let mut payload = payload(NAME, &image.digest());
        payload.pointer_mut(pointer).unwrap()["expires"] = "soon".into();
        signer.sign_payload(&mut image, &payload);
        under(&policy, IMAGE, &image.serve()).exits(5).says("a critical field that is unknown");
    }
}
