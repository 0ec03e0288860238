//! Passwords and tokens: that the right ones are tried, and that none goes anywhere else.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::image::Image;
use super::{pull, unpack};
use crate::server::{Fault, Reply, Request, Server};
use crate::support::{Run, Scratch};

const PASSWORD: &str = "hunter2";
const TOKEN: &str = "t0ken";

fn basic(password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("user:{password}")))
}

fn login(password: &str) -> Value {
    json!({"username": "user", "password": password})
}

fn has_password(request: &Request) -> bool {
    request.authorization() == Some(&basic(PASSWORD))
}

fn ask_for_password() -> Reply {
    Reply::new(401, "").header("www-authenticate", r#"Basic realm="test""#)
}

fn ask_for_token(origin: &str) -> Reply {
    let challenge = format!(r#"Bearer realm="{origin}/token",service="test""#);
    Reply::new(401, "").header("www-authenticate", &challenge)
}

fn grant(token: &str) -> Reply {
    Reply::new(200, json!({"token": token}).to_string())
}

fn password_registry() -> Server {
    Image::demo().serve_with(|it, reply| if has_password(it) { reply } else { ask_for_password() })
}

/// Accepts `TOKEN`, and is its own token service.
fn token_registry(service: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Server {
    Image::demo().serve_with(move |request, reply| match request.authorization() {
        _ if request.path.starts_with("/token") => service(request),
        Some(header) if header == format!("Bearer {TOKEN}") => reply,
        _ => ask_for_token(&request.origin()),
    })
}

struct AuthFile(Scratch);

impl AuthFile {
    fn with(config: &Value) -> Self {
        let scratch = Scratch::demo();
        scratch.write("config.json", config.to_string());
        Self(scratch)
    }

    fn of(server: &Server, entry: &Value) -> Self {
        Self::with(&json!({"auths": {&server.host: entry}}))
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("config.json")
    }

    fn flag(&self) -> String {
        format!("--auth-file={}", self.path().display())
    }
}

#[test]
fn one_token_serves_the_whole_pull() {
    let server =
        token_registry(
            |request| if has_password(request) { grant(TOKEN) } else { Reply::new(401, "") },
        );
    let file = AuthFile::of(&server, &login(PASSWORD));
    pull(&server).arg(file.flag()).run().gives_the_demo().never_shows(TOKEN).never_shows(PASSWORD);
    assert_eq!(server.requests().len(), 5);
    let query = "/token?service=test&scope=repository%3Ateam%2Fdemo%3Apull";
    assert_eq!(server.asked(query).len(), 1);
}

#[test]
fn the_most_specific_login_comes_first_and_none_comes_last() {
    let server = token_registry(|request| match request.authorization() {
        Some(header) if header == basic("host") => grant("for another repository"),
        Some(_) => Reply::new(401, ""),
        None => grant(TOKEN),
    });
    let host = &server.host;
    let first = AuthFile::with(&json!({"auths": {
        host.replacen("127", "*", 1): login("wildcard"),
        format!("https://{host}/v1/"): login("host"),
        format!("{host}/other"): login("unrelated"),
    }}));
    let second = AuthFile::with(&json!({format!("{host}/team"): login("team")}));
    pull(&server).args([first.flag(), second.flag()]).run().gives_the_demo();
    let tried = server
        .asked("/token")
        .into_iter()
        .map(|request| request.authorization().map(str::to_owned));
    let expected = ["team", "host", "wildcard"].map(|password| Some(basic(password)));
    assert_eq!(tried.collect::<Vec<_>>(), [&expected[..], &[None]].concat());
}

#[test]
fn a_denial_names_each_origin_and_no_secret_that_is_echoed() {
    let server = Server::start(|request| {
        let mut reply = ask_for_password();
        let error = json!({"code": "DENIED", "message": request.authorization().unwrap_or("")});
        reply.body = json!({"errors": [error]}).to_string().into();
        reply
    });
    let file = AuthFile::of(&server, &login(PASSWORD));
    let tried = format!("tried {} in {}: 401", server.host, file.path().display());
    let ran =
        pull(&server).arg(file.flag()).run().exits(5).says(&tried).says("tried no credentials");
    ran.never_shows(PASSWORD).never_shows(&basic(PASSWORD));
}

#[test]
fn a_missing_tag_is_not_mistaken_for_a_denial() {
    let server = password_registry();
    let file = AuthFile::of(&server, &login(PASSWORD));
    let missing = server.image() + "-absent";
    unpack(&missing, &[&server]).arg(file.flag()).run().exits(5).says("answered 404 Not Found");
}

#[test]
fn a_registry_that_hides_private_images_is_asked_how_to_log_in() {
    let server = Image::demo().serve_with(|request, reply| match request.path.as_str() {
        "/v2/" => ask_for_password(),
        _ if has_password(request) => reply,
        _ => Reply::new(404, ""),
    });
    pull(&server).arg(AuthFile::of(&server, &login(PASSWORD)).flag()).run().gives_the_demo();
}

#[test]
fn blobs_may_need_a_login_that_the_manifest_did_not() {
    let server = Image::demo().serve_with(|request, reply| {
        if request.is_blob() && !has_password(request) { ask_for_password() } else { reply }
    });
    pull(&server).arg(AuthFile::of(&server, &login(PASSWORD)).flag()).run().gives_the_demo();
}

#[test]
fn requests_that_are_denied_together_skip_no_login() {
    let both_denied = std::sync::Barrier::new(2);
    let server = Image::demo().serve_with(move |request, reply| match request.authorization() {
        None => ask_for_password(),
        Some(_) if has_password(request) || !request.is_blob() => reply,
        Some(_) => {
            both_denied.wait();
            Reply::new(403, "")
        }
    });
    let files = ["for manifests", PASSWORD].map(|password| AuthFile::of(&server, &login(password)));
    pull(&server).args(files.iter().map(AuthFile::flag)).run().gives_the_demo();
}

#[test]
fn an_expired_token_is_renewed_once_for_all_requests() {
    let issued = AtomicUsize::new(0);
    let server = Image::demo().serve_with(move |request, reply| match request.authorization() {
        _ if request.path.starts_with("/token") => grant(&issued.fetch_add(1, SeqCst).to_string()),
        Some("Bearer 0") if !request.is_blob() => reply,
        Some("Bearer 1") => reply,
        _ => ask_for_token(&request.origin()),
    });
    pull(&server).run().gives_the_demo();
    assert_eq!(server.asked("/token").len(), 2);
}

#[test]
fn identity_and_registry_tokens_work() {
    let server = token_registry(|request| {
        assert_eq!((request.method.as_str(), request.authorization()), ("POST", None));
        assert!(request.body.contains("grant_type=refresh_token&refresh_token=r3fresh"));
        Reply::new(200, json!({"access_token": TOKEN}).to_string())
    });
    for entry in [json!({"identitytoken": "r3fresh"}), json!({"registrytoken": TOKEN})] {
        let file = AuthFile::of(&server, &entry);
        pull(&server).arg(file.flag()).run().gives_the_demo().never_shows("r3fresh");
    }
    assert_eq!(server.asked("/token").len(), 1);
}

#[test]
fn a_faulty_token_service_is_named() {
    let flaky =
        token_registry(
            |request| if request.repeat == 0 { Reply::new(503, "") } else { grant(TOKEN) },
        );
    pull(&flaky).run().gives_the_demo();
    let endless = token_registry(|_| grant(TOKEN).fault(Fault::Endless));
    pull(&endless).run().exits(4).says("cannot get a token").says("4 MiB");
    let two_lines = token_registry(|_| grant("t0ken\nhost: x"));
    pull(&two_lines).run().exits(5).says("no header may hold").never_shows(TOKEN);
    let not_json = token_registry(|_| Reply::new(200, TOKEN));
    pull(&not_json).run().exits(5).says("holds none").never_shows(TOKEN);
}

#[test]
fn no_hop_of_a_redirect_gets_the_credential_and_no_signature_is_shown() {
    for (last_status, code) in [(200, 0), (403, 5)] {
        let storage = Image::demo().serve_with(move |request, reply| {
            match request.path.strip_prefix("/first") {
                Some(path) => Reply::redirect(path),
                None if last_status == 200 => reply,
                None => Reply::new(last_status, "bad signature s1gned"),
            }
        });
        let target = storage.host.clone();
        let server = Image::demo().serve_with(move |request, reply| match &request.path {
            _ if !has_password(request) => ask_for_password(),
            path if request.is_blob() => {
                Reply::redirect(&format!("http://{target}/first/s1gned{path}?signature=s1gned"))
            }
            _ => reply,
        });
        let file = AuthFile::of(&server, &login(PASSWORD));
        let ran = unpack(&server.image(), &[&server, &storage]).arg(file.flag()).run();
        ran.exits(code).says(&storage.host).never_shows("s1gned");
        assert!(storage.requests().iter().any(|request| !request.path.starts_with("/first")));
        for Request { headers, .. } in storage.requests() {
            assert!(!headers.contains_key("authorization") && !headers.contains_key("referer"));
        }
    }
}

#[test]
fn another_hosts_challenge_gets_an_anonymous_token_and_no_credential() {
    for (is_public, code) in [(true, 0), (false, 5)] {
        let stranger =
            token_registry(move |_| if is_public { grant(TOKEN) } else { Reply::new(401, "") });
        let target = stranger.host.clone();
        let server = Server::start(move |request| {
            if has_password(request) {
                Reply::redirect(&format!("http://{target}{}", request.path))
            } else {
                ask_for_password()
            }
        });
        let file = AuthFile::with(&json!({"auths": {
            &server.host: login(PASSWORD),
            &stranger.host: login(PASSWORD),
        }}));
        let ran = unpack(&server.image(), &[&server, &stranger]).arg(file.flag()).run().exits(code);
        assert_eq!(ran.stderr.contains("credentials follow no redirect"), !is_public);
        assert!(
            !stranger.asked("/token").is_empty() && !stranger.requests().iter().any(has_password)
        );
    }
}

#[test]
fn a_challenges_scope_is_added_to_the_repositorys_own() {
    let server = Image::demo().serve_with(|request, reply| {
        let scopes = ["repository%3Ateam%2Fdemo%3Apull", "scope=other"];
        match request.authorization() {
            _ if scopes.iter().all(|scope| request.path.contains(scope)) => grant(TOKEN),
            Some(_) => reply,
            None => {
                let challenge =
                    format!(r#"Bearer realm="{}/token",scope="other""#, request.origin());
                Reply::new(401, "").header("www-authenticate", &challenge)
            }
        }
    });
    pull(&server).run().gives_the_demo();
}

#[test]
fn a_secret_that_cannot_be_read_fails_only_a_pull_that_needs_it() {
    let public = token_registry(|_| grant(TOKEN));
    pull(&public).arg("--pull-secret=mine").run().gives_the_demo().says("warning: no cluster");
    pull(&password_registry()).arg("--pull-secret=mine").run().exits(6).says("the Secret mine");
}

#[test]
fn a_token_service_passes_no_secret_on() {
    let stranger = Server::start(|_| grant(TOKEN));
    let target = format!("http://{}/", stranger.host);
    let server = token_registry(move |_| Reply::redirect(&target));
    for entry in [login(PASSWORD), json!({"identitytoken": "r3fresh"})] {
        let file = AuthFile::of(&server, &entry);
        unpack(&server.image(), &[&server, &stranger]).arg(file.flag()).run().gives_the_demo();
    }
    assert!(
        stranger
            .requests()
            .iter()
            .all(|request| request.authorization().is_none() && request.body.is_empty())
    );
}

#[test]
fn a_token_service_without_tls_needs_its_own_flag() {
    let service = Server::start(|_| grant(TOKEN));
    let origin = format!("http://{}", service.host);
    let server = Server::start(move |_| ask_for_token(&origin));
    let file = AuthFile::of(&server, &login(PASSWORD));
    pull(&server).arg(file.flag()).run().exits(5).says(&format!("--plain-http {}", service.host));
    assert!(service.requests().is_empty());
}

#[test]
fn an_insecure_registry_of_registries_conf_gets_no_login_in_the_clear() {
    let server = password_registry();
    let file = AuthFile::of(&server, &login(PASSWORD));
    file.0.write("conf", format!("[[registry]]\nlocation = '{}'\ninsecure = true", server.host));
    let mut command = unpack(&server.image(), &[]);
    command.arg(file.flag()).arg("--registries-conf").arg(file.0.path().join("conf"));
    command.run().exits(5).says("credentials need --plain-http").says("401");
    assert!(server.requests().iter().all(|request| request.authorization().is_none()));
}

#[test]
fn the_usual_files_are_read_unless_a_flag_names_others() {
    let server = password_registry();
    for (variable, value, place) in [
        ("REGISTRY_AUTH_FILE", "a.json", "a.json"),
        ("DOCKER_CONFIG", "", "config.json"),
        ("XDG_RUNTIME_DIR", "", "containers/auth.json"),
        ("XDG_CONFIG_HOME", "", "containers/auth.json"),
        ("HOME", "", ".config/containers/auth.json"),
        ("HOME", "", ".docker/config.json"),
        ("HOME", "", ".dockercfg"),
    ] {
        let home = Scratch::demo();
        home.write(place, json!({"auths": {&server.host: login(PASSWORD)}}).to_string());
        let mut command = pull(&server);
        command.env(variable, home.path().join(value)).run().gives_the_demo();
        command.arg(AuthFile::with(&json!({})).flag()).run().exits(5);
    }
    pull(&server).arg("--auth-file=/nonexistent").run().exits(2).says("/nonexistent");
}

#[test]
fn beside_registry_auth_file_no_other_is_read() {
    let (server, home) = (password_registry(), Scratch::demo());
    home.write(
        ".docker/config.json",
        json!({"auths": {&server.host: login(PASSWORD)}}).to_string(),
    );
    home.write("empty.json", "{}").write("broken.json", "{");
    for (file, code) in [("empty.json", 5), ("missing.json", 5), ("broken.json", 2)] {
        let mut command = pull(&server);
        command.env("HOME", home.path()).env("REGISTRY_AUTH_FILE", home.path().join(file));
        command.run().exits(code).says(file);
    }
    pull(&server).env("HOME", home.path()).env("REGISTRY_AUTH_FILE", "").run().gives_the_demo();
}

#[test]
fn a_helper_is_asked_for_the_host() {
    let server = password_registry();
    let answer = json!({"Username": "user", "Secret": PASSWORD});
    let folder = Scratch::demo();
    let script = format!("read -r host\n[ \"$1 $host\" = 'get {}' ]", server.host);
    folder.write_script("docker-credential-good", &format!("{script} && echo '{answer}'"));
    folder.write_script("docker-credential-bad", &format!("{script}; echo {PASSWORD} >&2; exit 1"));
    let run =
        |config| pull(&server).env("PATH", folder.path()).arg(AuthFile::with(&config).flag()).run();

    run(json!({"credHelpers": {&server.host: "good"}})).gives_the_demo();
    run(json!({"auths": {&server.host: {}}, "credsStore": "good"})).gives_the_demo();
    let ran = run(json!({"credHelpers": {&server.host: "absent"}, "credsStore": "bad"})).exits(5);
    ran.says("docker-credential-absent of").says("it gave no credentials").never_shows(PASSWORD);
}

#[test]
fn a_helper_that_hangs_or_knows_nothing_lets_the_next_login_have_its_turn() {
    let (server, folder) = (password_registry(), Scratch::demo());
    folder.write_script("docker-credential-stuck", "exec /bin/sleep 600");
    let script = "echo credentials not found in native keychain; exit 1";
    folder.write_script("docker-credential-empty", script);
    let file =
        AuthFile::with(&json!({"credHelpers": {&server.host: "stuck"}, "credsStore": "empty"}));
    let ran = pull(&server).env("PATH", folder.path()).arg(file.flag()).arg("--timeout=16s").run();
    ran.exits(5).says("it gave no answer in 4s").says("it has no credentials");
}

#[test]
fn a_denial_points_at_slips_in_an_auth_file() {
    let server = password_registry();
    let run =
        |auths: Value| pull(&server).arg(AuthFile::with(&json!({"auths": auths})).flag()).run();
    run(json!({"127.0.0.1": login(PASSWORD)})).exits(5).says("matches this image");
    let ran = run(json!({&server.host: login("hunter2\n")})).exits(5);
    ran.says("ends with a line break").never_shows("matches this image").never_shows(PASSWORD);
}

#[test]
fn an_auth_file_may_be_saved_as_windows_saves_it() {
    let (server, file) = (password_registry(), tempfile::NamedTempFile::new().unwrap());
    let text = format!("\u{feff}{}", json!({"auths": {&server.host: login(PASSWORD)}}));
    for bytes in [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into_bytes()] {
        std::fs::write(&file, bytes).unwrap();
        pull(&server).env("REGISTRY_AUTH_FILE", file.path()).run().exits(0);
    }
}

#[test]
fn a_login_in_a_reference_or_a_mirror_is_not_repeated() {
    let server = password_registry();
    let image = format!("user:{PASSWORD}@{}", server.image());
    unpack(&image, &[]).run().exits(2).says("holds no credentials").never_shows(PASSWORD);
    let mirror = format!("--mirror={0}=user:{PASSWORD}@{0}", server.host);
    pull(&server).arg(mirror).run().exits(2).says("holds no credentials").never_shows(PASSWORD);
}
