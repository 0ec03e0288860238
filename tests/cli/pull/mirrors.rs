//! Mirrors, blocked registries and proxies.

use super::image::Image;
use super::{pull, unpack};
use crate::server::{Fault, Reply, Server};
use crate::support::{Run, Scratch};

fn mirror(origin: &Server, mirror: &Server) -> String {
    format!("--mirror={}/team={}/copy", origin.host, mirror.host)
}

/// The same server, at an address that is not loopback and so may go through a proxy.
fn beyond_loopback(mut server: Server) -> Server {
    server.host = server.host.replace("127.0.0.1", "0.0.0.0");
    server
}

#[test]
fn a_mirror_serves_the_image_under_its_own_name() {
    let (origin, copy) = (Image::demo().serve(), Image::demo().serve());
    let ran = unpack(&origin.image(), &[&origin, &copy]).arg(mirror(&origin, &copy)).run();
    let ran = ran.gives_the_demo().prints(&origin.image());
    assert!(!ran.stdout.contains(&copy.host) && origin.requests().is_empty());
    assert_eq!(copy.asked("/v2/copy/demo/").len(), 3);
}

#[test]
fn a_mirror_that_fails_in_any_way_gives_way_to_the_next() {
    let spoiling_blobs = |spoil: fn(Reply) -> Reply| {
        Image::demo().serve_with(move |it, reply| if it.is_blob() { spoil(reply) } else { reply })
    };
    let origin = Image::demo().serve();
    let mirrors = [
        Server::start(|_| Reply::new(200, "").fault(Fault::Silence)),
        Server::start(|_| Reply::new(503, "").header("retry-after", "3600")),
        spoiling_blobs(|_| Reply::new(404, "")),
        spoiling_blobs(|reply| Reply::new(200, vec![0; reply.body.len()])),
    ];
    let servers: Vec<_> = mirrors.iter().chain([&origin]).collect();
    let mut command = unpack(&origin.image(), &servers);
    command.args(mirrors.iter().map(|copy| mirror(&origin, copy))).arg("--timeout=16s");
    command.run().gives_the_demo();
    let first_asked = |server: &&Server| server.requests()[0].at;
    assert!(servers.iter().map(first_asked).is_sorted());
}

#[test]
fn it_is_a_warning_if_the_source_serves_what_no_mirror_has() {
    let [origin, full] = [(); 2].map(|()| Image::demo().serve());
    let empty = Server::start(|_| Reply::new(404, ""));
    let mut command = unpack(&origin.image(), &[&origin, &empty, &full]);
    command.run().gives_the_demo().never_shows("warning");

    let ran = command.arg(mirror(&origin, &empty)).run().gives_the_demo();
    ran.says(&format!("\n  {0}/copy/demo:v1: {0} answered 404", empty.host))
        .says(&format!("warning: {} came from its source", origin.image()));
    command.arg(mirror(&origin, &full)).run().gives_the_demo().never_shows("warning");
}

#[test]
fn a_mirrors_404_is_told_once_and_before_the_source_is_asked() {
    let origin = Image::demo()
        .serve_with(|it, reply| if it.repeat == 0 { Reply::new(503, "") } else { reply });
    let copy = Server::start(|_| Reply::new(404, ""));
    let ran = unpack(&origin.image(), &[&origin, &copy]).arg(mirror(&origin, &copy)).run();
    let log = ran.gives_the_demo().stderr;
    let [before, after] = log.split("warning: no mirror served").collect::<Vec<_>>()[..] else {
        panic!("{log}")
    };
    assert!(!before.contains("503") && after.contains("503"), "{log}");
}

#[test]
fn with_mirror_only_the_source_is_never_asked() {
    let [origin, full] = [(); 2].map(|()| Image::demo().serve());
    let empty = Server::start(|_| Reply::new(404, ""));
    let mut command = unpack(&origin.image(), &[&origin, &empty, &full]);
    command.arg("--mirror-only").run().exits(5).says("it is blocked by --mirror-only");
    let ran = command.arg(mirror(&origin, &empty)).run();
    ran.exits(5).says("answered 404").never_shows("its source is asked");
    command.arg(mirror(&origin, &full)).run().gives_the_demo();
    assert!(origin.requests().is_empty());
}

#[test]
fn a_mirror_that_failed_for_a_moment_has_another_turn() {
    let origin = Server::start(|_| Reply::new(502, ""));
    let copy = Image::demo()
        .serve_with(|it, reply| if it.repeat == 0 { Reply::new(500, "") } else { reply });
    unpack(&origin.image(), &[&origin, &copy]).arg(mirror(&origin, &copy)).run().gives_the_demo();
}

#[test]
fn when_all_fail_each_is_listed_with_its_cause() {
    for (status, code) in [(403, 5), (503, 75)] {
        let origin = Server::start(move |_| Reply::new(status, "").header("retry-after", "3600"));
        let copy = Server::start(|_| Reply::new(404, ""));
        let ran = unpack(&origin.image(), &[&origin, &copy]).arg(mirror(&origin, &copy)).run();
        let (copy, origin) = (&copy.host, &origin.host);
        let first = format!("\n  {copy}/copy/demo:v1: {copy} answered 404 Not Found");
        ran.exits(code)
            .says(&format!("{first}\n  {origin}/team/demo:v1: {origin} answered {status}"));
    }
}

#[test]
fn a_blocked_registry_is_never_asked_and_its_mirror_serves_digests() {
    let image = Image::demo();
    let (origin, copy) = (image.clone().serve(), image.clone().serve());
    let folder = Scratch::demo();
    let table =
        format!("location = '{}'\nblocked = true\nmirror-by-digest-only = true", origin.host);
    let mirror = format!("location = '{}'\ninsecure = true", copy.host);
    folder.write("conf", format!("[[registry]]\n{table}\n[[registry.mirror]]\n{mirror}"));
    let conf = format!("--registries-conf={}/conf", folder.path().display());

    pull(&origin).arg(&conf).run().exits(5).says("blocked by --registries-conf");
    assert!(copy.requests().is_empty());
    let pinned = format!("{}@{}", origin.image(), image.digest());
    unpack(&pinned, &[&origin]).arg(&conf).run().gives_the_demo();
    assert!(origin.requests().is_empty());
}

#[test]
fn every_request_takes_the_proxy_unless_no_proxy_covers_the_host() {
    let (server, proxy) = (beyond_loopback(Image::demo().serve()), Image::demo().serve());
    let mut command = pull(&server);
    command.env("HTTP_PROXY", format!("http://{}", proxy.host)).run().gives_the_demo();
    assert_eq!((proxy.asked(&server.host).len(), server.requests().len()), (3, 0));
    command.env("NO_PROXY", ".example, 0.0.0.0/8").run().gives_the_demo();
    assert_eq!((proxy.requests().len(), server.requests().len()), (3, 3));
}

#[test]
fn a_proxy_that_refuses_is_named_without_its_password() {
    let (server, proxy) =
        (beyond_loopback(Image::demo().serve()), Server::start(|_| Reply::new(407, "")));
    let mut command = unpack(&server.image(), &[]);
    command.arg("--timeout=30s");
    let ran = command.env("HTTPS_PROXY", format!("http://user:hunter2@{}", proxy.host)).run();
    ran.exits(5).says(&format!("through the proxy http://{}", proxy.host)).never_shows("hunter2");
}

#[test]
fn a_refused_tunnel_is_judged_by_the_status_of_the_proxy() {
    let server = beyond_loopback(Image::demo().serve());
    for (status, code, help) in [(403, 5, "allow"), (401, 5, "credentials"), (503, 75, "allow")] {
        let proxy = Server::start(move |_| Reply::new(status, ""));
        let mut command = unpack(&server.image(), &[]);
        command.env("HTTPS_PROXY", format!("http://user:p@ss@{}", proxy.host));
        let ran = command.arg("--timeout=8s").run().exits(code);
        ran.says(&format!("the proxy answered {status}")).says(help).never_shows("ss@");
        for request in proxy.requests() {
            assert_eq!((&*request.method, &request.path), ("CONNECT", &server.host));
            assert_eq!(request.headers["proxy-authorization"], "Basic dXNlcjpwQHNz");
        }
    }
}

#[test]
fn no_proxy_with_a_port_holds_for_blobs_too() {
    let (server, proxy) = (beyond_loopback(Image::demo().serve()), Image::demo().serve());
    let mut command = unpack(&server.image(), &[&server]);
    command.env("HTTP_PROXY", &proxy.host).env("NO_PROXY", &server.host).run().gives_the_demo();
    assert!(proxy.requests().is_empty());
}

#[test]
fn a_proxy_that_cannot_be_read_is_not_bypassed() {
    let server = beyond_loopback(Image::demo().serve());
    let mut command = unpack(&server.image(), &[&server]);
    let ran = command.env("HTTP_PROXY", "http://127.0.0.1:hunter2 #@127.0.0.1:1").run();
    ran.exits(2).says("cannot use HTTP_PROXY").never_shows("hunter2");
    assert!(server.requests().is_empty());
}

#[test]
fn loopback_never_goes_through_a_proxy() {
    let (server, proxy) = (Image::demo().serve(), Image::demo().serve());
    pull(&server).env("HTTP_PROXY", &proxy.host).run().gives_the_demo();
    assert!(proxy.requests().is_empty());
}

#[test]
fn a_mirror_that_was_passed_over_is_named() {
    let (origin, folder) = (Server::start(|_| Reply::new(404, "")), tempfile::tempdir().unwrap());
    let conf = folder.path().join("registries.conf");
    let mirror = "{location = '127.0.0.1:1', pull-from-mirror = 'digest-only'}";
    let table = format!("[[registry]]\nlocation = '{}'\nmirror = [{mirror}]", origin.host);
    std::fs::write(&conf, table).unwrap();
    let ran = unpack(&origin.image(), &[&origin]).arg("--registries-conf").arg(conf).run();
    ran.exits(5).says("127.0.0.1:1 was not asked: it mirrors only digests");
}

#[test]
fn the_help_is_for_the_mirror_when_the_origin_is_down() {
    let [origin, mirror] = [503, 403].map(|status| Server::start(move |_| Reply::new(status, "")));
    let mut command = unpack(&origin.image(), &[&origin, &mirror]);
    command.arg(format!("--mirror={}={}", origin.host, mirror.host)).arg("--timeout=4s");
    command.run().exits(75).says("give credentials");
}

#[test]
fn a_missing_image_at_an_insecure_mirror_is_not_blamed_on_tls() {
    let (server, folder) = (Server::start(|_| Reply::new(404, "")), Scratch::demo());
    folder.write("conf", format!("[[registry]]\nlocation = '{}'\ninsecure = true", server.host));
    let ran =
        unpack(&server.image(), &[]).arg("--registries-conf").arg(folder.path().join("conf")).run();
    let ran = ran.exits(5).says("404 Not Found").says("help: check the repository's name");
    assert!(!ran.stderr.split_once("error: ").unwrap().1.contains("speak TLS"), "{}", ran.stderr);
}

#[test]
fn a_drop_in_file_outranks_registries_conf() {
    let [origin, old, new] = [(); 3].map(|()| Image::demo().serve());
    let folder = Scratch::demo();
    for (file, copy) in [("conf", &old), ("conf.d/10-new.conf", &new), ("conf.d/20.bak", &old)] {
        let mirror = format!("mirror = [{{location = '{}'}}]", copy.host);
        folder.write(file, format!("[[registry]]\nlocation = '{}'\n{mirror}", origin.host));
    }
    let mut command = unpack(&origin.image(), &[&origin, &old, &new]);
    command.arg("--registries-conf").arg(folder.path().join("conf")).run().gives_the_demo();
    assert_eq!([&origin, &old, &new].map(|server| server.requests().len()), [0, 0, 3]);
}

#[test]
fn mirror_sets_are_read_from_a_folder_as_oc_mirror_writes_it() {
    let image = Image::demo();
    let (origin, copy, folder) = (image.clone().serve(), image.clone().serve(), Scratch::demo());
    let rule = format!(
        "{{source: {}/team, mirrors: [{}/copy], mirrorSourcePolicy: NeverContactSource}}",
        origin.host, copy.host
    );
    let set = "---\nkind: ImageDigestMirrorSet\nmetadata: {name: closed}\nspec:";
    folder.write("sets/idms.yaml", format!("{set}\n  imageDigestMirrors:\n  - {rule}\n"));
    folder.write("sets/catalog.yaml", "kind: CatalogSource\n");
    let run = |image: &str, sets: &str| {
        unpack(image, &[&origin, &copy]).arg("--mirror-sets").arg(folder.path().join(sets)).run()
    };
    run(&format!("{}@{}", origin.image(), image.digest()), "sets").gives_the_demo();
    let ran = run(&origin.image(), "sets/idms.yaml").exits(5).says("it mirrors only digests");
    ran.says("NeverContactSource in the ImageDigestMirrorSet closed");
    run(&origin.image(), "sets/catalog.yaml").exits(2).says("holds no ImageDigestMirrorSet");
    folder.replace("sets/idms.yaml", "NeverContact", "neverContact");
    run(&origin.image(), "sets").exits(2).says("unknown mirrorSourcePolicy");
    assert_eq!((origin.requests().len(), copy.asked("/v2/copy/demo/").len()), (0, 3));
}

#[test]
fn a_socks_proxy_that_is_meant_for_other_programs_is_left_alone() {
    pull(&Image::demo().serve()).env("ALL_PROXY", "socks5://127.0.0.1:1").run().gives_the_demo();
}

#[test]
fn a_proxy_that_lacks_tls_is_not_taken_for_a_registry_that_does() {
    let (server, proxy) = (beyond_loopback(Image::demo().serve()), Image::demo().serve());
    let ran =
        unpack(&server.image(), &[]).env("HTTPS_PROXY", format!("https://{}", proxy.host)).run();
    ran.exits(5).says("TLS with the proxy failed").never_shows("--plain-http");
}
