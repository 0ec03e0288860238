//! The auth-provider `oidc`.

use std::os::unix::fs::{PermissionsExt, symlink};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;

use super::{Setup, TOKEN};
use crate::server::{Reply, Request, Server};
use crate::support::Run;

fn id_token(expires: u64, signature: &str) -> String {
    format!(
        "e30.{}.{signature}",
        BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expires}).to_string())
    )
}

fn grant() -> Reply {
    let tokens = json!({"id_token": id_token(1 << 33, TOKEN), "refresh_token": "second"});
    Reply::new(200, tokens.to_string())
}

fn issuer(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Server {
    Server::start(move |request| match request.path.as_str() {
        "/realm/.well-known/openid-configuration" => {
            Reply::new(200, json!({"token_endpoint": request.origin() + "/token"}).to_string())
        }
        _ => script(request),
    })
}

fn expired_at(issuer: &Server) -> Setup {
    Setup::new(json!({"auth-provider": {"name": "oidc", "config": {
        "idp-issuer-url": format!("http://{}/realm/", issuer.host),
        "client-id": "id",
        "client-secret": "s&cret",
        "id-token": id_token(1, "stale"),
        "refresh-token": "f1rst",
    }}}))
}

#[test]
fn an_expired_token_is_renewed_and_saved_for_the_next_run() {
    let issuer = issuer(|request| if request.repeat == 0 { Reply::new(503, "") } else { grant() });
    let setup = expired_at(&issuer);
    setup.edit(|config| config["preferences"] = json!({"colors": true}));
    let path = |name| setup.folder.path().join(name);
    symlink("config", path("link")).unwrap();
    std::fs::set_permissions(path("config"), PermissionsExt::from_mode(0o640)).unwrap();
    for _ in 0..2 {
        setup.unpack_with(&["link"]).run().exits(0).never_shows(TOKEN).never_shows("f1rst");
    }
    let [_, asked] = &issuer.asked("/token")[..] else { panic!("{:?}", issuer.requests()) };
    assert_eq!(asked.body, "grant_type=refresh_token&refresh_token=f1rst");
    assert_eq!(asked.authorization(), Some("Basic aWQ6cyUyNmNyZXQ="));
    let saved = setup.folder.read("config");
    assert!(saved.contains("refresh-token: second") && saved.contains("colors: true"), "{saved}");
    assert_eq!(path("config").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(path("link").is_symlink() && !path("config.lock").exists());
}

#[test]
fn an_empty_id_token_counts_as_none() {
    let issuer = issuer(|_| grant());
    let setup = expired_at(&issuer);
    setup.edit(|config| {
        config["users"][0]["user"]["auth-provider"]["config"]["id-token"] = "".into();
    });
    setup.unpack().run().exits(0);
    assert_eq!(issuer.asked("/token").len(), 1);
}

#[test]
fn an_issuer_may_want_the_clients_secret_in_the_form() {
    let issuer = issuer(|request| {
        if request.body.ends_with("&client_id=id&client_secret=s%26cret") {
            grant()
        } else {
            Reply::new(401, "")
        }
    });
    expired_at(&issuer).unpack().run().exits(0);
}

#[test]
fn a_kubeconfig_that_kubectl_has_locked_is_left_as_it_is() {
    let issuer = issuer(|_| grant());
    let setup = expired_at(&issuer);
    let before = setup.folder.write("config.lock", "").read("config");
    setup.unpack().run().exits(0).says("cannot save the renewed OIDC tokens");
    assert_eq!(
        [setup.folder.read("config"), setup.folder.read("config.lock")],
        [before, "".into()]
    );
}

#[test]
fn a_refresh_token_that_is_spent_calls_for_a_new_login() {
    let said = json!({"error": "invalid_grant", "error_description": "f1rst is spent"}).to_string();
    let issuer = issuer(move |_| Reply::new(400, said.clone()));
    let ran = expired_at(&issuer).unpack().run().exits(6);
    ran.says("Bad Request: invalid_grant").says("log in to the cluster again").never_shows("f1rst");
}
