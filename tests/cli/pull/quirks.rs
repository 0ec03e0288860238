//! Registries that other clients pull from, though they bend the protocol. `tests/e2e` has those
//! clients pull from the same ones.

use std::time::Duration;

use serde_json::json;

use super::image::{Image, demo_layer, gzip};
use super::quirky::{self, GUEST_STATUSES, STEPS, Step, auth_file};
use super::{pull, unpack};
use crate::server::{Fault, Reply, Server};
use crate::support::{Ran, Run, Scratch};

fn pull_with_logins(server: &Server, passwords: &[&str]) -> Ran {
    let files: Vec<_> = passwords.iter().map(|password| auth_file(server, password)).collect();
    let mut command = pull(server);
    for file in &files {
        command.arg("--auth-file").arg(file.path().join("config.json"));
    }
    command.arg("--timeout=20s").run()
}

#[test]
fn a_cache_that_starts_again_for_each_request_is_waited_for() {
    // The first wait is a quarter of the time allowed.
    let delay = Duration::from_secs(5);
    std::thread::scope(|scope| {
        for step in STEPS {
            for fault in [Fault::LateHead(delay), Fault::LateEnd(delay)] {
                scope.spawn(move || {
                    let server = quirky::slow_cache(step, fault);
                    pull(&server)
                        .arg("--timeout=16s")
                        .run()
                        .gives_the_demo()
                        .says("nothing for 4s");
                });
            }
        }
    });
}

#[test]
fn a_dead_mirror_is_not_waited_for_again_while_the_registry_recovers() {
    let dead = Server::start(|_| Reply::new(200, "").fault(Fault::Silence));
    let origin = Image::demo().serve_with(|request, reply| {
        if request.repeat == 0 && !request.is_blob() { Reply::new(503, "") } else { reply }
    });
    let mirror = format!("--mirror={}={}", origin.host, dead.host);
    unpack(&origin.image(), &[&origin, &dead])
        .args([&mirror, "--timeout=12s"])
        .run()
        .gives_the_demo();
    assert_eq!(dead.requests().len(), 1);
}

#[test]
fn whatever_a_guest_is_told_the_login_is_tried() {
    for status in GUEST_STATUSES {
        for step in STEPS {
            for challenge in quirky::CHALLENGES {
                let server = quirky::refusing_guests(status, step, challenge);
                pull_with_logins(&server, &["stale", quirky::PASSWORD]).gives_the_demo();
            }
        }
    }
}

#[test]
fn a_wrong_login_does_not_keep_a_guest_from_its_turn() {
    for status in [400, 401, 403, 404] {
        let server =
            Image::demo().serve_with(move |request, reply| match request.authorization() {
                Some(_) => Reply::new(status, ""),
                None if request.repeat < 3 => Reply::new(429, ""),
                None => reply,
            });
        pull_with_logins(&server, &["stale"]).gives_the_demo();
    }
}

#[test]
fn a_rate_limit_lists_the_logins_and_keeps_its_reason() {
    let server = Server::start(|request| match request.authorization() {
        Some(_) => Reply::new(404, ""),
        None => Reply::new(429, "").header("retry-after", "3600"),
    });
    pull_with_logins(&server, &["stale"]).exits(75).says("answered 429").says("json: 404");
    pull_with_logins(&server, &[]).exits(75).says("give credentials");
}

#[test]
fn a_login_that_is_put_off_is_kept() {
    let server = Image::demo().serve_with(|request, reply| {
        if !quirky::has_password(request) {
            Reply::new(401, "").header("www-authenticate", "Basic")
        } else if request.repeat < 4 {
            Reply::new(429, "")
        } else {
            reply
        }
    });
    pull_with_logins(&server, &[quirky::PASSWORD, "stale"]).gives_the_demo();
}

#[test]
fn an_expired_token_is_renewed_whatever_the_refusal_says() {
    for (status, challenge) in quirky::EXPIRIES {
        let server = quirky::expiring_tokens(status, challenge);
        pull_with_logins(&server, &[quirky::PASSWORD]).gives_the_demo();
        assert_eq!(server.asked("/token").len(), 2, "{status} {challenge}");
    }
}

#[test]
fn a_token_may_expire_before_it_has_worked() {
    let server = Image::demo().serve_with(|request, reply| match request.authorization() {
        _ if Step::Token.includes(request) => quirky::grant(request, &request.repeat.to_string()),
        Some("Bearer 0") if request.repeat == 1 => Reply::new(503, ""),
        Some("Bearer 1") => reply,
        _ => quirky::challenge(request, quirky::BEARER),
    });
    pull_with_logins(&server, &[quirky::PASSWORD]).gives_the_demo();
}

#[test]
fn blobs_may_want_the_password_that_gave_the_manifests_token() {
    let server = Image::demo().serve_with(|request, reply| match request.authorization() {
        _ if Step::Token.includes(request) => quirky::grant(request, "good"),
        _ if request.is_blob() && !quirky::has_password(request) => {
            quirky::challenge(request, "Basic")
        }
        None => quirky::challenge(request, quirky::BEARER),
        Some(_) => reply,
    });
    pull_with_logins(&server, &[quirky::PASSWORD]).gives_the_demo();
}

#[test]
fn a_sloppy_challenge_is_answered() {
    for challenge in quirky::SLOPPY_CHALLENGES {
        let server = quirky::refusing_guests(401, Step::Manifest, challenge);
        pull_with_logins(&server, &[quirky::PASSWORD]).gives_the_demo();
    }
}

#[test]
fn a_content_encoding_is_taken_off() {
    for layer in [demo_layer(), gzip(&demo_layer())] {
        for has_length in [true, false] {
            let server = quirky::compressing(Image::of(std::slice::from_ref(&layer)), has_length);
            pull(&server).run().gives_the_demo();
        }
    }
}

#[test]
fn a_content_encoding_that_is_only_a_label_is_left_on() {
    for layer in [demo_layer(), gzip(&demo_layer())] {
        for has_length in [true, false] {
            let server = quirky::labelling(Image::of(std::slice::from_ref(&layer)), has_length);
            pull(&server).run().gives_the_demo();
            assert_eq!(server.requests().len(), 3);
        }
    }
}

#[test]
fn digests_and_limits_hold_for_what_was_encoded() {
    let encoding = |step: Step, spoil: fn(Vec<u8>) -> Vec<u8>| {
        let server = Image::of(&[demo_layer()]).serve_with(move |request, mut reply| {
            let is_layer = reply.body == demo_layer();
            if step.includes(request) && (is_layer || !request.is_blob()) {
                reply.body = spoil(reply.body);
                reply = reply.header("content-encoding", "gzip");
            }
            reply
        });
        pull(&server).arg("--timeout=20s").run()
    };
    let altered = |mut body: Vec<u8>| {
        *body.last_mut().unwrap() ^= 1;
        gzip(&body)
    };
    let bomb = |body: Vec<u8>| gzip(&[body, vec![b' '; 5 << 20]].concat());
    let empty_members = |body: Vec<u8>| [gzip(&body), gzip(b"").repeat(10_000)].concat();
    let damaged = |body: Vec<u8>| [gzip(&body), vec![1; 20]].concat();
    encoding(Step::Blob, altered).exits(3).says("the content's digest is");
    encoding(Step::Manifest, bomb).exits(4).says("4 MiB");
    encoding(Step::Blob, bomb).exits(4).says("that its manifest declares");
    encoding(Step::Blob, empty_members).exits(4).says("that its manifest declares");
    for step in [Step::Manifest, Step::Blob] {
        encoding(step, damaged).exits(5).says("Content-Encoding is not valid gzip");
    }
}

#[test]
fn an_encoded_reply_that_is_cut_off_is_asked_for_again() {
    let server = Image::demo().serve_with(|request, mut reply| {
        reply.body = gzip(&reply.body);
        reply = reply.header("content-encoding", "GZip");
        if request.repeat == 0 { reply.fault(Fault::CutOffUnannounced) } else { reply }
    });
    pull(&server).run().gives_the_demo();
}

#[test]
fn an_encoded_refusal_is_explained() {
    let body = gzip(br#"{"message":"ask the owner"}"#);
    let server = Server::start(move |_| Reply::new(403, &*body).header("content-encoding", "gzip"));
    pull(&server).run().exits(5).says("(ask the owner)");
}

#[test]
fn a_redirect_is_followed_as_it_is_spelled() {
    pull(&quirky::signing_redirects()).run().gives_the_demo();
}

#[test]
fn a_redirect_may_bring_its_own_login() {
    let storage = Image::demo().serve_with(|request, reply| {
        if request.authorization() == Some("Basic YTpi") { reply } else { Reply::new(403, "") }
    });
    let host = storage.host.clone();
    let server = Image::demo().serve_with(move |request, reply| {
        let location = format!("http://a:b@{host}{}", request.path);
        if request.is_blob() { Reply::redirect(&location) } else { reply }
    });
    let ran = unpack(&server.image(), &[&server, &storage]).run().gives_the_demo();
    assert!(!ran.stderr.contains("a:b@"), "{ran:?}");
}

#[test]
fn headers_may_be_sloppy_or_many() {
    let many = "a\r\nx-other: ".repeat(150);
    for (name, value) in [("x-a", "b\r\n  c"), ("x-a ", "b"), ("x a", "b"), ("x-a", &many)] {
        let value = value.to_owned();
        let server = Image::demo().serve_with(move |_, reply| reply.header(name, &value));
        pull(&server).arg("--timeout=20s").run().gives_the_demo();
    }
}

#[test]
fn a_token_is_read_as_go_reads_it() {
    for json in [r#"{"Token":"a"}"#, r#"{"token":"b","token":"a"}"#] {
        let server =
            Image::demo().serve_with(move |request, reply| match request.authorization() {
                _ if Step::Token.includes(request) => Reply::new(200, json),
                Some("Bearer a") => reply,
                _ => quirky::challenge(request, quirky::BEARER),
            });
        pull(&server).run().gives_the_demo();
    }
}

#[test]
fn a_guest_who_is_shown_a_web_page_has_the_logins_tried() {
    let server = Image::demo().serve_with(|request, reply| {
        if quirky::has_password(request) {
            reply
        } else if request.path == "/v2/" || request.authorization().is_some() {
            quirky::challenge(request, "Basic")
        } else {
            Reply::new(200, "\n<html>Sign in</html>")
        }
    });
    pull_with_logins(&server, &["wrong", quirky::PASSWORD]).gives_the_demo();
    pull_with_logins(&server, &[]).exits(5).says("a web page").says("--auth-file");
    pull_with_logins(&server, &["wrong"]).exits(5).says("config.json: 401 Unauthorized");
}

#[test]
fn a_config_may_have_any_media_type() {
    for media_type in [json!("text/html"), json!(""), json!(null)] {
        pull(&quirky::with_config_type(media_type).serve()).run().gives_the_demo();
    }
}

#[test]
fn a_wide_zstd_window_counts_only_as_far_as_it_is_filled() {
    let zeros = |mib: usize| vec![0; mib << 20];
    let pull_of = |frames: &[Vec<u8>]| pull(&Image::of(&[frames.concat()]).serve()).run();
    for window_log in [26, 27, 31] {
        pull_of(&[quirky::zstd(&demo_layer(), window_log)]).gives_the_demo();
    }
    let start = quirky::zstd(&demo_layer(), 27);
    pull_of(&[start.clone(), quirky::zstd(&zeros(32), 27), quirky::zstd(&zeros(40), 25)])
        .gives_the_demo();
    pull_of(&[start.clone(), quirky::zstd(&zeros(33), 26)]).exits(4).says("zstd window");
    pull_of(&[start[..start.len() - 1].to_vec()]).exits(3).says("middle of a zstd frame");
}

#[test]
fn a_layer_that_is_no_tar_is_named_and_not_quoted() {
    let with_junk = |start: &[u8], length| [start, &b"\x1b\xffjunk".repeat(length)].concat();
    for length in [1, 1000] {
        for (layer, words) in [
            (with_junk(b"\xfd7zXZ\0", length), "it is compressed with xz"),
            (with_junk(b"BZh91AY&SY", length), "it is compressed with bzip2"),
            (gzip(&gzip(&with_junk(b"", length))), "it is compressed twice"),
            (with_junk(b"PK\x03\x04", length), "does not begin with a tar header"),
        ] {
            let ran = pull(&Image::of(&[layer]).serve()).run();
            assert!(ran.exits(3).says(words).never_shows("junk").stderr.is_ascii());
        }
    }
}

/// A home whose registries.conf is `conf`, with helpers that give the password of their name.
fn home_with(conf: &str) -> Scratch {
    let home = Scratch::demo();
    home.write("registries.conf", conf);
    for password in ["stale", quirky::PASSWORD] {
        let answer = json!({"Username": "user", "Secret": password});
        home.write_script(&format!("docker-credential-{password}"), &format!("echo '{answer}'"));
    }
    home
}

fn pull_at_home(server: &Server, home: &Scratch) -> std::process::Command {
    let mut command = pull(server);
    command
        .env("PATH", home.path())
        .arg("--registries-conf")
        .arg(home.path().join("registries.conf"));
    command
}

#[test]
fn the_helpers_of_registries_conf_are_asked_in_their_order() {
    let server = quirky::refusing_guests(401, Step::Manifest, "Basic");
    let home = home_with("credential-helpers = ['absent', 'stale', 'hunter2']");
    pull_at_home(&server, &home).run().gives_the_demo();

    let file = auth_file(&server, quirky::PASSWORD);
    let run = |helpers: &str| {
        home.write("registries.conf.d/a.conf", format!("credential-helpers = [{helpers}]"));
        pull_at_home(&server, &home).env("DOCKER_CONFIG", file.path()).run()
    };
    run("'stale'").exits(5).says("docker-credential-stale of").says("lacks containers-auth.json");
    run("'stale', 'containers-auth.json'").gives_the_demo().says("credential-stale");
    run("'containers-auth.json', 'stale'").gives_the_demo().never_shows("credential-stale");
    run("").gives_the_demo().never_shows("docker-credential");
}

#[test]
fn a_namespace_proxy_is_told_in_each_request_which_registry_is_meant() {
    let server = Image::demo().serve_with(|request, reply| match request.authorization() {
        _ if Step::Token.includes(request) => Reply::new(200, r#"{"token":"a"}"#),
        None => quirky::challenge(request, quirky::BEARER),
        Some(_) if request.path.ends_with("?ns=a.test%3A5000") => reply,
        Some(_) => Reply::new(404, ""),
    });
    let endpoint =
        |namespace| format!("location = '{}'\nnamespace-proxy = '{namespace}'", server.host);
    let (right, wrong) = (endpoint("a.test:5000"), endpoint("b.test"));
    for conf in [
        format!("[[registry]]\n{right}"),
        format!("[[registry]]\n{wrong}\n[[registry.mirror]]\n{right}"),
        format!("[[registry]]\n{right}\n[[registry.mirror]]\n{wrong}"),
    ] {
        pull_at_home(&server, &home_with(&conf)).run().gives_the_demo();
    }
    assert!(server.asked("/token").iter().all(|request| !request.path.contains("ns=")));
}
