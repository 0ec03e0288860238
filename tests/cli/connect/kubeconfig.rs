//! Kubeconfigs as tools and people leave them.

use serde_json::json;

use super::{Setup, TOKEN, reply_to};
use crate::server::Reply;
use crate::support::Run;

#[test]
fn in_a_list_the_first_to_set_something_counts_and_a_missing_file_does_not() {
    let setup = Setup::new(json!({"token": "outranked"}));
    let users = json!([{"name": "it", "user": {"tokenFile": "token"}}]);
    setup.folder.write("a/first", json!({"current-context": "", "users": users}).to_string());
    setup.folder.write("a/token", format!("{TOKEN}\r\n")).write("empty", "");
    setup.folder.write("last", "current-context: other\ncontexts: null\n");
    setup.unpack_with(&["missing", "empty", "a/first", "config", "last"]).run().exits(0);
    setup.unpack_with(&["missing", "lost"]).run().exits(6).says("there is no file").says("lost");
}

#[test]
fn a_flaw_counts_only_in_an_entry_that_is_used() {
    let setup = Setup::new(json!({"token": TOKEN}));
    setup.edit(|config| {
        let mut add = |list: &str, entry| config[list].as_array_mut().unwrap().push(entry);
        add("contexts", json!({"name": "bare", "context": {"namespace": "other"}}));
        add("contexts", json!({"name": "typed", "context": {"cluster": "it", "user": "typed"}}));
        add("users", json!({"name": "typed", "user": {"username": "u", "password": 31337}}));
        add("users", json!({"name": "old", "user": {"auth-provider": {"config": null}}}));
        add("clusters", json!({"name": "none", "cluster": null}));
    });
    setup.unpack().run().exits(0);
    let with = |context| setup.unpack().args(["--context", context]).run().exits(6);
    with("bare").says("the context bare in").says("has no cluster");
    with("typed").says("the user typed in").says("wrong type").never_shows("31337");
    with("absent").says("it has no context absent");
}

#[test]
fn each_kind_of_user_sends_what_kubectl_would() {
    let plugin =
        json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "/nonexistent"});
    for (user, expected) in [
        (json!({"token": ""}), None),
        (json!(null), None),
        (json!({"token": "a", "client-certificate": "", "exec": null}), Some("Bearer a")),
        (json!({"token": "a", "exec": plugin}), Some("Bearer a")),
        (json!({"token": "a", "tokenFile": "token"}), Some("Bearer b")),
        (json!({"token": "a", "tokenFile": "missing"}), Some("Bearer a")),
        (json!({"token": "a", "tokenFile": "/dev/null"}), Some("Bearer a")),
        (json!({"username": "u", "password": "p"}), Some("Basic dTpw")),
    ] {
        let setup = Setup::with(user.clone(), reply_to);
        setup.folder.write("token", "b\n");
        setup.unpack().run().exits(0);
        assert_eq!(setup.server.requests()[0].authorization(), expected, "{user}");
    }
}

#[test]
fn a_setting_that_cannot_be_used_is_named() {
    let pem = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/pull/root.pem");
    for (noun, key, value, cause) in [
        ("cluster", "server", "127.0.0.1:1", "starts with https://"),
        ("cluster", "server", "", "has no server"),
        ("cluster", "certificate-authority", "config", "holds no PEM certificate"),
        ("cluster", "certificate-authority-data", "hunter2!", "is not base64"),
        ("cluster", "certificate-authority", "hunter2", "certificate-authority-data the content"),
        ("user", "tokenFile", "hunter2", "the tokenFile"),
        ("user", "client-certificate", pem, "no client-key"),
    ] {
        let setup = Setup::new(json!({}));
        setup.edit(|config| {
            config["clusters"][0]["cluster"]["certificate-authority"] = json!(null);
            config[format!("{noun}s")][0][noun][key] = value.into();
        });
        setup.unpack().run().exits(6).says(cause).never_shows("hunter2");
    }
}

#[test]
fn a_broken_file_is_named_with_its_line_and_not_quoted() {
    let setup = Setup::new(json!({}));
    setup.folder.write("config", "users:\n- user: {token: hunter2: x}\n");
    setup.unpack().run().exits(6).says("config: line 2").never_shows("hunter2");
}

#[test]
fn no_proxy_may_end_in_a_comma() {
    let setup = Setup::new(json!({"token": TOKEN}));
    setup.unpack().env("HTTPS_PROXY", "127.0.0.1:1").env("NO_PROXY", "a.test,").run().exits(0);
}

#[test]
fn what_windows_saves_is_read() {
    let setup = Setup::new(json!({"token": TOKEN}));
    let text = format!("\u{feff}{}\r\n", setup.folder.read("config"));
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for bytes in [text.into_bytes(), utf16] {
        setup.folder.write("config", bytes);
        setup.unpack().run().exits(0);
    }
}

#[test]
fn the_last_token_stands_in_for_a_file_that_has_gone() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, TOKEN).unwrap();
    let path = file.path().to_owned();
    // The 401 has the file read again.
    let setup = Setup::with(json!({"tokenFile": path}), move |request| {
        let is_gone = request.method == "POST" && std::fs::remove_file(&path).is_ok();
        if is_gone { Reply::new(401, "") } else { reply_to(request) }
    });
    setup.unpack().run().exits(0);
    assert!(
        setup
            .server
            .requests()
            .iter()
            .all(|request| request.authorization().unwrap().ends_with(TOKEN))
    );
}
