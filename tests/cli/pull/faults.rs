//! Registries that fail: for a moment, for good, or without end.

use std::time::{Duration, SystemTime};

use super::image::Image;
use super::{pull, unpack};
use crate::server::{Fault, Reply, Server};
use crate::support::Run;

/// Spoils the first reply for the manifest, the config and the layer.
fn spoiling_first_replies(spoil: impl Fn(Reply) -> Reply + Send + Sync + 'static) -> Server {
    Image::demo().serve_with(move |request, it| if request.repeat == 0 { spoil(it) } else { it })
}

#[test]
fn a_temporary_status_is_tried_again() {
    for status in [408, 429, 500, 502, 503] {
        pull(&spoiling_first_replies(move |_| Reply::new(status, ""))).run().gives_the_demo();
    }
}

#[test]
fn a_broken_connection_is_tried_again() {
    for fault in [Fault::HangUp, Fault::CutOff, Fault::CutOffUnannounced] {
        pull(&spoiling_first_replies(move |reply| reply.fault(fault))).run().gives_the_demo();
    }
}

#[test]
fn a_stall_is_tried_again() {
    // A host may be silent for a quarter of the time allowed.
    std::thread::scope(|scope| {
        for fault in [Fault::Silence, Fault::Stall] {
            scope.spawn(move || {
                let server = spoiling_first_replies(move |reply| reply.fault(fault));
                pull(&server).arg("--timeout=16s").run().gives_the_demo().says("nothing for 4s");
            });
        }
    });
}

#[test]
fn only_what_failed_is_fetched_again() {
    let image = Image::demo();
    let layer = image.top["layers"][0]["digest"].as_str().unwrap().to_owned();
    let server = image.serve_with(move |request, reply| {
        let fails = request.path.ends_with(&layer) && request.repeat < 2;
        if fails { reply.fault(Fault::CutOff) } else { reply }
    });
    pull(&server).run().gives_the_demo();
    assert_eq!(server.requests().len(), 5);
}

#[test]
fn retry_after_is_honoured() {
    let server = spoiling_first_replies(|_| Reply::new(429, "").header("retry-after", "1"));
    pull(&server).run().gives_the_demo();
    for first in server.requests().iter().filter(|request| request.repeat == 0) {
        assert!(server.asked(&first.path)[1].at - first.at >= Duration::from_secs(1));
    }
}

#[test]
fn a_wait_past_the_deadline_ends_the_run_at_once() {
    let tomorrow = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(86_400));
    for wait in ["86400".to_owned(), u64::MAX.to_string(), tomorrow] {
        let server = Server::start(move |_| Reply::new(503, "").header("retry-after", &wait));
        pull(&server).run().exits(75).says("503 Service Unavailable");
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn a_failure_that_outlasts_the_deadline_is_temporary() {
    let server = Server::start(|_| Reply::new(500, ""));
    pull(&server).arg("--timeout=2s").run().exits(75).says(&server.host).says("time allowed is 2s");
}

#[test]
fn connecting_has_its_own_timeout_and_names_the_endpoint() {
    // Nothing accepts, so the TLS handshake is never answered.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap();
    let ran = unpack(&format!("{host}/demo"), &[]).arg("--timeout=4s").run();
    ran.exits(75).says(&format!("cannot connect to {host}: timed out"));
}

#[test]
fn a_permanent_failure_names_the_image_the_host_and_the_status() {
    for (status, words) in [(403, "403 Forbidden"), (404, "404 Not Found")] {
        let body = r#"{"errors":[{"code":"DENIED","message":"ask\u001b[2J the owner"}]}"#;
        let server = Server::start(move |_| Reply::new(status, body));
        let cause = format!("cannot pull {}: {} answered {words}", server.image(), server.host);
        pull(&server).run().exits(5).says(&cause).says("the owner").never_shows("\x1b");
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn an_endless_body_is_past_a_limit() {
    let image = Image::demo();
    for part in image.blobs.keys().cloned().chain(["v1".into()]) {
        let server = image.clone().serve_with(move |request, reply| {
            if request.path.ends_with(&part) { reply.fault(Fault::Endless) } else { reply }
        });
        pull(&server).run().exits(4).says("past the limit");
    }
}

#[test]
fn an_endless_error_is_judged_by_its_status() {
    for blobs_only in [false, true] {
        let server = Image::demo().serve_with(move |request, reply| {
            let is_sound = blobs_only && !request.is_blob();
            if is_sound { reply } else { Reply::new(404, "").fault(Fault::Endless) }
        });
        pull(&server).run().exits(5).says("404 Not Found").never_shows("sent nothing");
    }
}

#[test]
fn a_redirect_loop_ends() {
    let server = Image::demo().serve_with(|request, reply| {
        if request.is_blob() { Reply::redirect(&request.path) } else { reply }
    });
    pull(&server).run().exits(5).says("redirected more than 10 times");
}

#[test]
fn a_public_blob_is_not_followed_to_plain_http_that_no_flag_allows() {
    let storage = Image::demo().serve();
    let target = storage.host.clone();
    let registry = Image::demo().serve_with(move |request, reply| {
        let elsewhere = Reply::redirect(&format!("http://{target}{}", request.path));
        if request.is_blob() { elsewhere } else { reply }
    });
    pull(&registry).run().exits(5).says(&format!("pass --plain-http {}", storage.host));
    assert_eq!(storage.requests().len(), 0);
    unpack(&registry.image(), &[&registry, &storage]).run().gives_the_demo();
}

#[test]
fn a_registrys_own_words_and_a_long_pause_are_in_the_message() {
    let body = r#"{"errors":[{"code":"OUR_OWN","message":"100 pulls in 6 hours"}]}"#;
    let server = Server::start(move |_| Reply::new(429, body).header("retry-after", "3600"));
    pull(&server).run().exits(75).says("100 pulls in 6 hours").says("a pause of 1h");
}
