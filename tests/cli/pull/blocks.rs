//! No way of writing a block in registries.conf or a mirror set lets the registry be asked.

use serde_json::json;

use super::image::Image;
use super::{pull, unpack};
use crate::server::Server;
use crate::support::{Ran, Run, Scratch};

/// `HOST` stands for the server's host with its port, and `TABLE` for a table of that location.
fn under(conf: &str, server: &Server) -> Ran {
    let text =
        conf.replace("TABLE", "[[registry]]\nlocation = 'HOST'").replace("HOST", &server.host);
    let folder = Scratch::demo();
    folder.write("conf", text);
    pull(server).arg("--registries-conf").arg(folder.path().join("conf")).run()
}

#[test]
fn what_blocks_for_skopeo_blocks() {
    let server = Image::demo().serve();
    for conf in [
        "TABLE\nBlocked = true",
        "[[REGISTRY]]\nLocation = 'HOST'\nblocked = true",
        "[Registries.Block]\nregistries = ['HOST']",
        "[[registry]]\nlocation = '127.0.0.1'\nblocked = true",
        "TABLE\nblocked = true\n[[registry]]\nlocation = 'HOST/team/demo:v1'",
        "[[registry]]\nlocation = '127.0.0.1'\nblocked = true\n[[registry]]\nprefix = '*.0.1'",
    ] {
        under(conf, &server).exits(5).says("blocked by --registries-conf");
    }
    assert!(server.requests().is_empty());
    under("[[registry]]\nlocation = '127.0.0.1'\nblocked = true\nTABLE", &server).gives_the_demo();
}

#[test]
fn a_file_that_skopeo_refuses_or_that_has_a_slip_is_wrong_usage() {
    let server = Image::demo().serve();
    for (conf, cause) in [
        ("TABLE\nTABLE\nblocked = true", "two tables for"),
        ("TABLE\n[[registry]]\nprefix = 'HOST'\nlocation = 'HOST/a'\nblocked = true", "two tables"),
        ("TABLE\n[registries.block]\nregistries = ['HOST']", "the old [registries.*] lists"),
        ("TABLE\nBlocked = true\nblocked = false", "given twice"),
        ("TABLE\nblock = true", "line 3: unknown field `block`"),
        ("TABLE\n[[registry.mirror]]\nlocation = 'HOST/a'\nblocked = true", "field `blocked`"),
        ("[registries.blocked]\nregistries = ['HOST']", "field `blocked`"),
        ("[[registry]]\nlocation = 'HOST/*'\nblocked = true", "not the start of any image's name"),
        ("[[registry]]\nprefix = 'HOST'", "no location"),
        ("TABLE\nmirror = [{location = 'odd'}]", "cannot use a mirror"),
    ] {
        under(conf, &server).exits(2).says(cause);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn a_file_that_has_gone_is_not_passed_over() {
    let (server, folder) = (Image::demo().serve(), Scratch::demo());
    let run = || pull(&server).arg("--registries-conf").arg(folder.path()).run();
    run().exits(2).says("registries.conf");
    folder.write("registries.conf", "").write("storage.conf", "[storage]");
    run().gives_the_demo();
    folder.write("registries.conf.d/a.conf", "");
    std::os::unix::fs::symlink("gone", folder.path().join("registries.conf.d/b.conf")).unwrap();
    run().exits(2).says("b.conf");
}

#[test]
fn a_mirror_is_insecure_only_if_it_says_so_itself() {
    let (origin, mirror, folder) = (Image::demo().serve(), Image::demo().serve(), Scratch::demo());
    let conf = format!(
        "[[registry]]\nlocation = '{0}'\nblocked = true\nmirror = [{{location = '{1}', insecure = false}}]\n\
         [[registry]]\nlocation = '{1}'\ninsecure = true",
        origin.host, mirror.host
    );
    let mut command = unpack(&origin.image(), &[]);
    command.arg("--registries-conf").arg(folder.write("conf", conf).path().join("conf"));
    command.run().exits(5).says("does not speak TLS");
    assert!(mirror.requests().is_empty());
    folder.replace("conf", "insecure = false", "insecure = true");
    command.run().gives_the_demo();
}

#[test]
fn a_slip_in_a_mirror_set_lifts_no_block() {
    let (server, folder) = (Image::demo().serve(), Scratch::demo());
    let rule =
        json!({"source": server.host, "mirrors": [], "mirrorSourcePolicy": "NeverContactSource"});
    let set = json!({"kind": "ImageTagMirrorSet", "spec": {"imageTagMirrors": [rule]}}).to_string();
    for (old, new, code, cause) in [
        ("", "", 5, "blocked by NeverContactSource"),
        ("mirrorSourcePolicy", "mirrorSourcePolcy", 2, "unknown key mirrorSourcePolcy"),
        ("spec", "Specs", 2, "has no spec"),
        ("imageTagMirrors", "imageTagMirror", 2, "unknown key imageTagMirror"),
        (&*server.host, &*format!("{}/*", server.host), 2, "not the start of any image's name"),
    ] {
        folder.write("set.json", set.replace(old, new));
        let ran = pull(&server).arg("--mirror-sets").arg(folder.path().join("set.json")).run();
        ran.exits(code).says(cause);
    }
    assert!(server.requests().is_empty());
}
