//! Where signatures are sought, and what a registry's faults come to.

use serde_json::{Value, json};

use super::signer::{NAME, SIGNING, Signer, attach, payload};
use super::verify;
use crate::pull::image::{Image, digest, index};
use crate::pull::quirky;
use crate::pull::{pull, unpack};
use crate::server::{Fault, Reply, Server};
use crate::support::Run;

#[test]
fn with_neither_flag_nothing_is_sought_or_recorded() {
    let server = Signer::new().signed_demo().serve();
    pull(&server).run().gives_the_demo().never_shows("verified");
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn the_referrers_api_is_followed_through_its_pages() {
    let (signer, mut image) = (Signer::new(), Image::demo());
    let bundle = signer.bundle(SIGNING, &image.digest());
    let entry = attach(&mut image, &bundle);
    image.tags.clear();
    let server = image.serve_with(move |request, reply| match &request.path {
        path if path.ends_with("?page=2") => Reply::new(200, index([entry.clone()]).to_string()),
        path if path.contains("/referrers/") => Reply::new(200, index([]).to_string())
            .header("link", &format!("<{path}?page=2>; rel=\"next\"")),
        _ => reply,
    });
    pull(&server).arg(signer.flag()).run().credits(&signer);
}

#[test]
fn a_next_page_on_another_host_is_not_asked_for() {
    let (elsewhere, signer) = (Image::demo().serve(), Signer::new());
    let link = format!("<http://{}/next>; rel=next", elsewhere.host);
    let server = Image::demo().serve_with(move |request, reply| {
        if request.path.contains("/referrers/") {
            Reply::new(200, index([]).to_string()).header("link", &link)
        } else {
            reply
        }
    });
    unpack(&server.image(), &[&server, &elsewhere])
        .arg(signer.flag())
        .run()
        .refuses("cannot tell whether it is signed: the referrers API: its next page");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_registry_may_say_in_any_way_that_it_has_no_referrers_api() {
    let signer = Signer::new();
    for status in [200, 400, 405, 501] {
        let serve = |image: Image| {
            image.serve_with(move |request, reply| {
                if request.path.contains("/referrers/") {
                    Reply::new(status, "<html>")
                } else {
                    reply
                }
            })
        };
        pull(&serve(signer.signed_demo())).arg(signer.flag()).run().credits(&signer);
        pull(&serve(Image::demo())).arg(signer.flag()).run().refuses("it has no signature");
    }
}

#[test]
fn what_a_registry_keeps_from_us_never_means_unsigned() {
    let signer = Signer::new();
    let image = signer.signed_demo();
    let payload = digest(payload(NAME, &image.digest()).to_string().as_bytes());
    let refusals =
        [401, 403, 407].into_iter().flat_map(|status| [(".sig", status), (&*payload, status)]);
    for (step, status) in refusals.chain([(".sig", 200), (&*payload, 404)]) {
        let step = step.to_owned();
        let server = image.clone().serve_with(move |request, reply| {
            if request.path.ends_with(&step) { Reply::new(status, "<html>") } else { reply }
        });
        let ran = pull(&server).arg(signer.flag()).run();
        ran.refuses("cannot tell whether it is signed").never_shows("it has no");
    }
}

#[test]
fn a_forbidden_referrers_api_hides_only_what_it_lists() {
    let signer = Signer::new();
    for status in [401, 403] {
        let serve = |image: Image| {
            image.serve_with(move |request, reply| {
                if request.path.contains("/referrers/") { Reply::new(status, "") } else { reply }
            })
        };
        pull(&serve(signer.signed_demo())).arg(signer.flag()).run().credits(&signer);
        pull(&serve(Image::demo())).arg(signer.flag()).run().refuses("cannot tell");
    }
}

#[test]
fn a_signature_that_guests_may_not_see_is_asked_for_with_the_login() {
    let signer = Signer::new();
    for status in [401, 403, 429] {
        let server = signer.signed_demo().serve_with(move |request, reply| {
            let is_served = quirky::has_password(request) || !request.path.ends_with(".sig");
            if is_served { reply } else { Reply::new(status, "") }
        });
        let home = quirky::auth_file(&server, quirky::PASSWORD);
        pull(&server).arg(signer.flag()).env("DOCKER_CONFIG", home.path()).run().credits(&signer);
    }
}

#[test]
fn a_stale_login_that_was_tried_for_the_referrers_does_not_cost_a_guest_the_image() {
    let signer = Signer::new();
    for status in [401, 403, 404] {
        let server = signer.signed_demo().serve_with(move |request, reply| {
            if request.authorization().is_some() {
                Reply::new(status, "")
            } else if request.path.contains("/referrers/") {
                Reply::new(403, "")
            } else {
                reply
            }
        });
        let home = quirky::auth_file(&server, "stale");
        pull(&server).arg(signer.flag()).env("DOCKER_CONFIG", home.path()).run().credits(&signer);
    }
}

#[test]
fn a_later_page_that_is_missing_is_not_the_end_of_the_list() {
    for status in [200, 400, 404] {
        let server = Signer::new().signed_demo().serve_with(move |it, reply| match &it.path {
            path if path.ends_with("?page=2") => Reply::new(status, "<html>"),
            path if path.contains("/referrers/") => Reply::new(200, index([]).to_string())
                .header("link", &format!("<{path}?page=2>; rel=\"next\"")),
            _ => reply,
        });
        let ran = pull(&server).arg(Signer::new().flag()).run();
        ran.refuses("cannot tell whether it is signed").says("by another key");
    }
}

#[test]
fn the_newest_payload_is_read_first_and_each_only_once() {
    let (signer, mut image) = (Signer::new(), Image::demo());
    let signed = image.digest();
    let asked = |server: &Server, name: &str| {
        server.asked(&digest(payload(name, &signed).to_string().as_bytes())).len()
    };
    for _ in 0..20 {
        Signer::new().sign(&mut image);
    }
    let server = image.clone().serve();
    pull(&server).arg(signer.flag()).run().refuses("by another key");
    assert_eq!(asked(&server, NAME), 1);

    for index in 0..50 {
        signer.sign_as(&mut image, &format!("a.example/{index}"), &signed);
    }
    let server = image.serve();
    pull(&server).arg(signer.flag()).run().credits(&signer);
    assert_eq!(asked(&server, "a.example/0"), 0);
}

#[test]
fn a_fault_at_any_step_is_temporary_and_never_means_unsigned() {
    let (signer, mut image) = (Signer::new(), Image::demo());
    Signer::new().sign(&mut image);
    let bundle = signer.bundle(SIGNING, &image.digest());
    let entry = attach(&mut image, &bundle);
    let steps = [
        image.digest().replace(':', "-"),
        entry["digest"].as_str().unwrap().into(),
        digest(bundle.to_string().as_bytes()),
    ];
    let faults: [fn(Reply) -> Reply; 3] = [
        |_| Reply::new(503, ""),
        |reply| reply.fault(Fault::HangUp),
        |reply| reply.fault(Fault::CutOffUnannounced),
    ];
    for (step, fault) in steps.iter().flat_map(|step| faults.map(|fault| (step, fault))) {
        let run = |times: usize, timeout: &str| {
            let step = step.clone();
            let server = image.clone().serve_with(move |request, reply| {
                if request.path.ends_with(&step) && request.repeat < times {
                    fault(reply)
                } else {
                    reply
                }
            });
            pull(&server).args([&signer.flag(), timeout]).run()
        };
        assert_eq!(run(usize::MAX, "--timeout=1s").exits(75).never_shows("has no").stdout, "");
        run(1, "--timeout=1m").credits(&signer);
    }
}

#[test]
fn a_fault_in_one_place_does_not_hide_a_signature_in_another() {
    let signer = Signer::new();
    let failing = |image: Image| {
        image.serve_with(
            |it, reply| if it.path.contains("/referrers/") { Reply::new(500, "") } else { reply },
        )
    };
    pull(&failing(signer.signed_demo())).arg(signer.flag()).run().credits(&signer);
    pull(&failing(Image::demo())).args([&signer.flag(), "--timeout=1s"]).run().exits(75);
}

#[test]
fn a_fault_in_a_layer_is_told_only_of_a_signed_image() {
    let (signer, mut image) = (Signer::new(), Image::of(&[b"\x1f\x8b no gzip".to_vec()]));
    Signer::new().sign(&mut image);
    verify(image.clone(), &signer).refuses("by another key").never_shows("layer");
    signer.sign(&mut image);
    verify(image, &signer).exits(3).says("layer");
}

#[test]
fn it_is_the_index_that_must_be_signed_and_the_tag_is_asked_for_once() {
    let signer = Signer::new();
    let mut image = signer.signed_demo();
    image.top = index([image.describe_top()]);
    verify(image.clone(), &signer).refuses("it has no signature").says("it is an index");
    signer.sign(&mut image);
    let server = image.serve();
    pull(&server).arg(signer.flag()).run().credits(&signer);
    assert_eq!(server.asked("/manifests/v1").len(), 1);
}

#[test]
fn a_registry_cannot_pass_other_content_off_under_a_signed_digest() {
    let signer = Signer::new();
    let mut image = signer.signed_demo();
    let signed = image.digest();
    image.top["annotations"] = json!({"changed": "yes"});
    let server = image.serve_with(move |_, reply| reply.header("docker-content-digest", &signed));
    pull(&server).arg(signer.flag()).run().refuses("it has no signature");
}

#[test]
fn signatures_are_sought_where_the_image_comes_from() {
    let signer = Signer::new();
    let run = |origin: Image, mirror: Image| {
        let (origin, mirror) = (origin.serve(), mirror.serve());
        let flags = [signer.flag(), format!("--mirror={}={}", origin.host, mirror.host)];
        (unpack(&origin.image(), &[&origin, &mirror]).args(flags).run(), origin)
    };
    let (ran, origin) = run(Image::demo(), signer.signed_demo());
    ran.credits(&signer);
    assert!(origin.requests().is_empty());
    run(signer.signed_demo(), Image::demo()).0.credits(&signer);
    let ran = run(Image::demo(), Image::demo()).0.refuses("every place failed");
    assert_eq!(ran.stderr.rsplit("error:").next().unwrap().matches("looked in").count(), 2);
}

#[test]
fn the_number_and_the_size_of_signatures_have_limits() {
    let (signer, stranger, mut image) = (Signer::new(), Signer::new(), Image::demo());
    let mut large = signer.bundle(SIGNING, &image.digest());
    large["padding"] = Value::from("a".repeat(256 << 10));
    attach(&mut image, &large);
    verify(image, &signer).exits(4).says("262,144 bytes");

    for (sign, noun) in [
        (Signer::sign as fn(&Signer, &mut Image), "signatures"),
        (Signer::sign_with_a_bundle, "referrers"),
    ] {
        let mut image = Image::demo();
        for _ in 0..100 {
            sign(&stranger, &mut image);
        }
        verify(image.clone(), &signer).refuses("by another key");
        sign(&stranger, &mut image);
        verify(image.clone(), &signer).exits(4).says(&format!("100 {noun}"));
        sign(&signer, &mut image);
        verify(image, &signer).credits(&signer);
    }
}
