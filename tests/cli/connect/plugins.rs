//! Programs that print credentials.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Setup, TOKEN, reply_to, tls};
use crate::server::Reply;
use crate::support::Run;

fn user() -> Value {
    json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1",
        "interactiveMode": "IfAvailable",
        "command": "./plugin",
        "args": ["first", ""],
        "env": [{"name": "SET", "value": "a"}, {"name": "EMPTY", "value": ""}],
        "provideClusterInfo": true,
        "installHint": "get it from the platform team\n",
    }})
}

impl Setup {
    /// Each run adds a line to the file `runs`, and `$run` is its number.
    fn plugin(&self, script: &str) -> &Self {
        let record = r#"cd "${0%/*}"; echo "$# $SET ${EMPTY-unset} $KUBERNETES_EXEC_INFO" >>runs"#;
        self.folder.write_script("plugin", &format!("{record}\nrun=$(wc -l <runs)\n{script}"));
        self
    }

    fn runs(&self) -> usize {
        self.folder.read("runs").lines().count()
    }
}

fn print(token: &str, expires: &str) -> String {
    format!(r#"echo '{{"status": {{"token": "'{token}'", "expirationTimestamp": {expires}}}}}'"#)
}

#[test]
fn a_plugin_runs_once_and_is_told_of_the_cluster() {
    let setup = Setup::new(user());
    setup.plugin(&format!("echo open your browser >&2; {}", print(TOKEN, "null")));
    setup.unpack().run().exits(0).says("open your browser").never_shows(TOKEN);
    let told = setup.folder.read("runs");
    let info: Value = serde_json::from_str(told.strip_prefix("2 a  ").unwrap()).unwrap();
    let config: Value = serde_json::from_str(&setup.folder.read("config")).unwrap();
    let cluster = json!({
        "server": config["clusters"][0]["cluster"]["server"],
        "tls-server-name": tls::NAME,
        "certificate-authority-data": BASE64_STANDARD.encode(std::fs::read(tls::pem("ca")).unwrap()),
    });
    assert_eq!(info["spec"], json!({"interactive": false, "cluster": cluster}));
    assert_eq!(info["apiVersion"], "client.authentication.k8s.io/v1");
}

#[test]
fn it_runs_again_when_its_token_has_expired() {
    let setup = Setup::new(user());
    let [old, new] = [("stale", r#""2001-01-01T02:00:00+02:00""#), (TOKEN, "null")]
        .map(|pair| print(pair.0, pair.1));
    setup.plugin(&format!("if [ $run = 1 ]; then {old}; else {new}; fi")).unpack().run().exits(0);
    assert_eq!(setup.runs(), 2);
}

#[test]
fn it_runs_again_when_a_token_stops_working_but_not_for_one_that_never_did() {
    let setup =
        Setup::with(user(), |request| match (request.method.as_str(), request.authorization()) {
            ("GET", _) | (_, Some("Bearer 2")) => reply_to(request),
            _ => Reply::new(401, ""),
        });
    setup.plugin(&print("$run", "null")).unpack().run().exits(0);
    assert_eq!(setup.runs(), 2);

    let setup = Setup::new(user());
    setup.plugin(&print("wrong", "null")).unpack().run().exits(6).says("401 Unauthorized");
    assert_eq!(setup.runs(), 1);
}

#[test]
fn one_that_hangs_ends_with_the_timeout() {
    let setup = Setup::new(user());
    let ran = setup.plugin("sleep 30 2>&-; echo it went on >&2").unpack().arg("--timeout=2s").run();
    ran.exits(75).says("the credential plugin").says("within 2s").never_shows("it went on");
}

#[test]
fn one_that_fails_is_named_and_not_quoted() {
    Setup::new(user()).unpack().run().exits(6).says("is not installed").says("the platform team");
    for (script, cause) in [("exit 3", "exit status: 3"), ("echo hunter2", "no ExecCredential")] {
        let setup = Setup::new(user());
        setup.plugin(script).unpack().run().exits(6).says(cause).never_shows("hunter2");
        assert_eq!(setup.runs(), 1);
    }
    let setup = Setup::new(user());
    setup.edit(|config| config["users"][0]["user"]["exec"]["interactiveMode"] = "Always".into());
    setup.unpack().run().exits(6).says("needs a terminal");
}

#[test]
fn the_provider_gcp_is_refused_with_the_name_of_its_successor() {
    let config = json!({"access-token": TOKEN, "expiry": "2999-01-01T00:00:00Z"});
    let setup = Setup::new(json!({"auth-provider": {"name": "gcp", "config": config}}));
    let ran = setup.unpack().run().exits(6);
    ran.says("the auth-provider gcp").says("gke-gcloud-auth-plugin").never_shows(TOKEN);
    assert!(setup.server.requests().is_empty());
}
