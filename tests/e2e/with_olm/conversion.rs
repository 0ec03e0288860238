//! A CRD that converts goes on converting, whatever is installed over its operator.

use std::net::TcpListener;
use std::process::{Child, Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::install::setting;
use super::upgrade::say_upgradeable;
use crate::harness::{self, Feed, Namespace, eventually, kubectl, registry};
use crate::install::demo::{Demo, IMAGE};
use crate::support::{Ran, Run};

/// The API server has port 443 of every address.
const PORT: u16 = 9443;

/// Adds the storage version v2, which calls `spec.message` `spec.text`, and a webhook between the two.
/// The CRD itself names no webhook, as OLM fills that in.
fn add_conversion(demo: &Demo) {
    let file = "manifests/greetings.crd.yaml";
    let crd = demo.bundle.read(file);
    let v2 =
        crd[crd.find("    - name: v1").unwrap()..].replace("v1", "v2").replace("message", "text");
    demo.bundle.write(file, crd.replace("storage: true", "storage: false") + &v2);
    let webhook = json!({
        "type": "ConversionWebhook",
        "generateName": format!("{}.example.com", demo.name),
        "deploymentName": demo.name,
        "containerPort": PORT,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "conversionCRDs": [demo.crd()],
    });
    demo.in_spec(&format!("webhookdefinitions: [{webhook}]"));
    demo.without_mode("OwnNamespace")
        .without_mode("SingleNamespace")
        .without_mode("MultiNamespace");
}

/// Answers at the address of the Service that OLM made, and with its certificate. The testbed has no
/// kube-proxy, so the address becomes one of the testbed's own.
fn serve_webhook(namespace: &Namespace, demo: &Demo) {
    let service = namespace.get(&format!("service/{}-service", demo.name));
    let address = service["spec"]["clusterIP"].as_str().unwrap();
    Command::new("ip").args(["address", "replace", address, "dev", "lo"]).run().exits(0);
    let listener = TcpListener::bind((address, PORT)).unwrap();
    let (namespace, secret) = (namespace.name.clone(), format!("{}-service-cert", demo.name));
    // OLM issues another certificate after an upgrade.
    let certificate = move || {
        let found = kubectl(["get", "secret", &secret, "-n", &namespace, "-o", "json"]).run();
        let data = (found.code == Some(0)).then(|| found.json()["data"].take())?;
        let pem = |key| BASE64_STANDARD.decode(data[key].as_str().unwrap()).unwrap();
        Some(["tls.crt", "tls.key"].map(pem))
    };
    harness::serve_webhook(listener, certificate, convert);
}

fn convert(mut request: Value) -> Value {
    let wanted = request["desiredAPIVersion"].take();
    let field = if wanted.as_str().unwrap().ends_with("v1") { "message" } else { "text" };
    for object in request["objects"].as_array_mut().unwrap() {
        let words = object["spec"].get("message").or(object["spec"].get("text")).cloned();
        (object["apiVersion"], object["spec"]) = (wanted.clone(), json!({field: words}));
    }
    json!({"result": {"status": "Success"}, "convertedObjects": request["objects"]})
}

/// Every conversion strategy that the CRD has from now on, however briefly.
struct Strategies(Child, NamedTempFile);

impl Strategies {
    fn watch(demo: &Demo) -> Self {
        let log = NamedTempFile::new().unwrap();
        let format = "jsonpath={.spec.versions[*].name}={.spec.conversion.strategy};";
        let mut watch = kubectl(["get", "crd", &demo.crd(), "--watch", "-o", format]);
        let strategies = Self(watch.stdout(log.reopen().unwrap()).spawn().unwrap(), log);
        eventually("the watch", || strategies.seen().find(';'));
        strategies
    }

    fn seen(&self) -> String {
        std::fs::read_to_string(&self.1).unwrap()
    }

    #[track_caller]
    fn assert_never_off(&self) {
        assert!(!self.seen().contains("v1 v2=None"), "{}", self.seen());
    }
}

impl Drop for Strategies {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// As the old pods do, in v1.
fn write(namespace: &Namespace, demo: &Demo, message: &str) -> Ran {
    let api = format!("{}.example.com/v1", demo.name);
    let greeting = json!({"apiVersion": api, "kind": "Greeting", "metadata": {"name": "mine"}, "spec": {"message": message}});
    namespace.kubectl(["apply", "--validate=false", "-f", "-"]).feed(greeting).run()
}

#[track_caller]
fn assert_converts(namespace: &Namespace, demo: &Demo, message: &str) {
    eventually("a write", || (write(namespace, demo, message).code == Some(0)).then_some(()));
    let stored = namespace.get(&format!("greetings.v2.{}.example.com/mine", demo.name));
    assert_eq!(stored["spec"], json!({"text": message}));
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn it_stays_on_through_a_failed_upgrade_the_way_back_a_change_and_a_reinstall() {
    let (namespace, demo) = setting("converts");
    add_conversion(&demo);
    let install = || demo.install(&namespace, &[]).run();
    install().exits(0);
    serve_webhook(&namespace, &demo);
    assert_converts(&namespace, &demo, "installed");

    let missing = format!("{}/missing:v1", registry());
    demo.replace_everywhere("0.1.0", "0.2.0").replace_everywhere(IMAGE, &missing);
    install().exits(7).says("v0.1.0, still runs");
    assert_converts(&namespace, &demo, "half upgraded");
    let strategies = Strategies::watch(&demo);
    demo.replace_everywhere("0.2.0", "0.1.0").replace_everywhere(&missing, IMAGE);
    install().exits(0).prints("v0.1.0 is running");
    strategies.assert_never_off();
    assert_converts(&namespace, &demo, "gone back");

    demo.replace_everywhere("0.1.0", "0.3.0");
    install().exits(0).prints("v0.3.0 is running");
    assert_converts(&namespace, &demo, "upgraded");
    demo.replace_everywhere("hello", "goodbye");
    install().exits(0).says("is changed in place");
    assert_converts(&namespace, &demo, "changed");
    demo.replace_everywhere("abels: {", "abels: {tier: a, ");
    demo.install(&namespace, &["--allow=outage"]).run().exits(0).says("must go first");
    strategies.assert_never_off();

    demo.uninstall(&namespace, &[]).exits(0);
    let crd = namespace.get(&format!("crd/{}", demo.crd()));
    assert_eq!(crd["spec"]["conversion"], json!({"strategy": "None"}));
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_write_fails_while_the_first_webhook_is_held_back() {
    let (namespace, demo) = setting("begins");
    demo.install(&namespace, &[]).run().exits(0);
    write(&namespace, &demo, "before").exits(0);
    say_upgradeable(&namespace, &demo, "False");
    let strategies = Strategies::watch(&demo);
    add_conversion(demo.replace_everywhere("0.1.0", "0.2.0"));
    demo.install(&namespace, &["--no-wait"]).run().exits(0);
    eventually("the new CSV", || namespace.find(&demo.csv("0.2.0")));
    write(&namespace, &demo, "lost").exits(1).says("conversion webhook");

    say_upgradeable(&namespace, &demo, "True");
    demo.install(&namespace, &[]).run().exits(0).prints("v0.2.0 is running");
    serve_webhook(&namespace, &demo);
    assert_converts(&namespace, &demo, "after");
    strategies.assert_never_off();
    demo.uninstall(&namespace, &["--delete-crds"])
        .exits(0)
        .prints(&format!("{} deleted", demo.crd()));
}
