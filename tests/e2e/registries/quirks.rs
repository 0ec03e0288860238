//! Registries that bend the protocol. Each is one that another client pulls from, and so do we.

use std::process::Command;
use std::time::Duration;

use serde_json::json;

use super::image::{Image, config_for, demo_layer};
use super::peers::Client::{self, Crane, Ctr, Ours, Skopeo};
use super::peers::Containerd;
use super::quirky::{self, PASSWORD, STEPS, Step, auth_file};
use super::{assert_is_demo, skopeo};
use crate::harness::unpacker;
use crate::server::{Fault, Server};
use crate::support::{Run, Scratch};

/// Each client gets a server of its own.
#[track_caller]
fn pulls_beside(peers: &[Client], start_server: impl Fn() -> Server) {
    for peer in peers {
        let ran = peer.pull(&start_server());
        assert_eq!(ran.code, Some(0), "{}: {}", peer.name(), ran.stderr);
    }
    assert_is_demo(&Ours.pull(&start_server()).exits(0).json());
}

fn image_of(layer: Vec<u8>, compression: &str) -> Image {
    let mut image = Image::configured(&[layer], config_for(&demo_layer()));
    let media_type = format!("application/vnd.oci.image.layer.v1.tar{compression}");
    image.top["layers"][0]["mediaType"] = media_type.into();
    image
}

#[test]
#[ignore = "needs skopeo"]
fn a_cache_may_send_nothing_for_40_seconds() {
    let delay = Duration::from_secs(40);
    std::thread::scope(|scope| {
        for step in STEPS {
            for fault in [Fault::LateHead(delay), Fault::LateEnd(delay)] {
                for client in [Skopeo, Ours] {
                    scope.spawn(move || client.pull(&quirky::slow_cache(step, fault)).exits(0));
                }
            }
        }
    });
}

#[test]
#[ignore = "needs crane and skopeo"]
fn guests_may_be_refused_in_any_way() {
    for status in quirky::GUEST_STATUSES {
        for step in STEPS {
            for challenge in quirky::CHALLENGES {
                let peers: &[_] = if challenge.is_empty() { &[Crane] } else { &[Crane, Skopeo] };
                pulls_beside(peers, || quirky::refusing_guests(status, step, challenge));
            }
        }
    }
}

#[test]
#[ignore = "needs crane"]
fn a_token_may_expire_after_the_manifest() {
    for (status, challenge) in quirky::EXPIRIES {
        // No other client recovers without a challenge.
        let peers: &[_] = if challenge.is_empty() { &[] } else { &[Crane] };
        pulls_beside(peers, || quirky::expiring_tokens(status, challenge));
    }
}

#[test]
#[ignore = "needs crane and skopeo"]
fn replies_may_be_compressed() {
    for image in [image_of(demo_layer(), ""), Image::demo()] {
        for has_length in [true, false] {
            pulls_beside(&[Crane, Skopeo], || quirky::compressing(image.clone(), has_length));
        }
    }
}

#[test]
#[ignore = "needs containerd and skopeo"]
fn a_challenge_may_be_sloppy() {
    let containerd = Containerd::start();
    for challenge in quirky::SLOPPY_CHALLENGES {
        pulls_beside(&[Skopeo, Ctr(&containerd)], || {
            quirky::refusing_guests(401, Step::Manifest, challenge)
        });
    }
}

#[test]
#[ignore = "needs crane and skopeo"]
fn a_config_may_be_called_a_web_page() {
    pulls_beside(&[Crane, Skopeo], || quirky::with_config_type(json!("text/html")).serve());
}

#[test]
#[ignore = "needs containerd, crane and skopeo"]
fn a_redirect_may_be_signed() {
    pulls_beside(&Client::peers(&Containerd::start()), quirky::signing_redirects);
}

/// The demo's layer, piped through a compressor.
fn piped_through(program: &str) -> Vec<u8> {
    let folder = Scratch::demo();
    folder.write("layer", demo_layer());
    let script = format!("cat layer | {program} >compressed");
    Command::new("sh").args(["-c", &script]).current_dir(folder.path()).run().exits(0);
    std::fs::read(folder.path().join("compressed")).unwrap()
}

#[test]
#[ignore = "needs containerd, crane, skopeo and zstd"]
fn a_small_layer_may_declare_a_wide_window() {
    for program in ["zstd --ultra -22", "zstd --long=28"] {
        let image = image_of(piped_through(program), "+zstd");
        pulls_beside(&Client::peers(&Containerd::start()), || image.clone().serve());
    }
}

#[test]
#[ignore = "needs containerd, xz and bzip2"]
fn a_layer_in_xz_or_bzip2_is_refused_by_name() {
    for program in ["xz", "bzip2"] {
        let server = image_of(piped_through(program), "").serve();
        Ctr(&Containerd::start()).pull(&server).exits(1);
        Ours.pull(&server).exits(3).says(&format!("it is compressed with {program}\n"));
    }
}

#[test]
#[ignore = "needs skopeo"]
fn credential_helpers_give_the_login_that_they_give_skopeo() {
    let (good, files) = (format!("'{PASSWORD}'"), "'containers-auth.json'");
    for (helpers, drop_in, stored_password, is_served) in [
        (good.clone(), None, "stale", true),
        (format!("'absent', 'ignorant', {good}"), None, "stale", true),
        (format!("{good}, {files}"), None, "stale", true),
        (format!("{files}, 'stale'"), None, PASSWORD, true),
        (format!("'ignorant', {files}"), None, PASSWORD, true),
        ("'ignorant'".into(), None, PASSWORD, false),
        (good.clone(), Some("credential-helpers = ['stale']"), PASSWORD, false),
        (good, Some(""), "stale", true),
        ("'stale'".into(), Some("credential-helpers = []"), PASSWORD, true),
    ] {
        let server = quirky::refusing_guests(401, Step::Manifest, quirky::BEARER);
        let (home, conf) =
            (auth_file(&server, stored_password), ".config/containers/registries.conf");
        home.write(conf, format!("credential-helpers = [{helpers}]"));
        if let Some(drop_in) = drop_in {
            home.write(&format!("{conf}.d/a.conf"), drop_in);
        }
        for password in ["stale", PASSWORD] {
            let answer = json!({"Username": "user", "Secret": password});
            let script =
                format!("read -r host\n[ \"$host\" = {} ] && echo '{answer}'", server.host);
            home.write_script(&format!("docker-credential-{password}"), &script);
        }
        let script = "echo credentials not found in native keychain; exit 1";
        home.write_script("docker-credential-ignorant", script);

        let mut theirs = skopeo();
        theirs.args([
            "inspect",
            "--raw",
            "--tls-verify=false",
            &format!("docker://{}", server.image()),
        ]);
        theirs.arg("--authfile").arg(home.path().join("config.json"));
        let mut ours = unpacker(["unpack", &server.image(), "--plain-http", &server.host]);
        ours.arg("--auth-file").arg(home.path().join("config.json"));
        ours.arg("--registries-conf").arg(home.path().join(conf));
        // skopeo is looked for on the same PATH as the helpers.
        let path = format!("{}:{}", home.path().display(), crate::harness::variable("PATH"));
        for mut command in [theirs, ours] {
            let ran = command.env("HOME", home.path()).env("PATH", &path).run();
            assert_eq!(
                ran.code == Some(0),
                is_served,
                "{helpers} {drop_in:?}: {command:?} {ran:?}"
            );
        }
    }
}
