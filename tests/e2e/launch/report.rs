//! What `launch` and its pods tell: warnings, reasons, `-o json` and the JSON log.

use serde_json::{Value, json};

use super::Plan;
use crate::harness::{SMALL_PARTS, bundle_in_parts, crane, push_bundle, registry};
use crate::support::{Run, Scratch};

fn with_an_old_crd() -> Scratch {
    let bundle = Scratch::demo();
    bundle.replace("manifests/greetings.crd.yaml", "k8s.io/v1", "k8s.io/v1beta1");
    bundle
}

#[test]
#[ignore = "needs a cluster"]
fn warnings_are_repeated_with_the_job_and_without_it() {
    let (plan, bundle) = (Plan::new(), with_an_old_crd());
    let image = plan.push(&bundle);
    // The pod warns of this table, and that is no finding.
    bundle.write("conf", "[[registry]]\nprefix = 'a.example//b'\nlocation = 'b.example'");
    let conf = bundle.path().join("conf");
    let launch = || plan.launch(&[&image, "--registries-conf"]).arg(&conf).run().exits(0);
    let of_the_pod = format!("warning: {image}: /etc/bundle-unpacker/registries.conf");
    launch().prints("created").says("[v1beta1-crd]").says(&of_the_pod);
    assert!(plan.events().contains("v1beta1-crd"), "{}", plan.events());
    launch().prints("unchanged").says("[v1beta1-crd]").says(&of_the_pod);
    plan.0.kubectl(["delete", "jobs", "--all"]).run().exits(0);
    launch().prints("unchanged").says("[v1beta1-crd]");
}

#[test]
#[ignore = "needs a cluster"]
fn each_image_is_reported_and_each_pod_logs_json() {
    let (plan, noisy, invalid) = (Plan::new(), with_an_old_crd(), Scratch::demo());
    for index in 0..80 {
        noisy.write(&format!("manifests/a-{index}.yaml"), "a: b\n");
    }
    invalid.write("manifests/broken.yaml", "a: [");
    let name = |word: &str| format!("{}-{word}", plan.0.name);
    let images = [
        push_bundle(bundle_in_parts(3, 1).path(), &name("split")),
        push_bundle(noisy.path(), &name("noisy")),
        push_bundle(invalid.path(), &name("invalid")),
        format!("{}/{}:v1", registry(), name("absent")),
    ];
    let mut launch = plan.launch(&["-o=json", "--log-format=json"]);
    let ran = launch.args(SMALL_PARTS).args(&images).run().exits(5);
    let bundles = ran.json()["bundles"].take();
    let each = |pointer| -> Value {
        let bundles = bundles.as_array().unwrap().iter();
        bundles.map(|bundle| bundle.pointer(pointer).cloned().unwrap_or_default()).collect()
    };
    assert_eq!(each("/image"), json!(images));
    assert_eq!(each("/outcome"), json!(["created", "created", "failed", "failed"]));
    assert_eq!(each("/error/reason"), json!([null, null, "InvalidBundle", "ImageNotFound"]));
    assert_eq!(bundles[0]["digest"], crane(["digest", &images[0]]).run().exits(0).stdout.trim());
    let last_part = bundles[0]["configMaps"].as_array().unwrap().last().unwrap().as_str().unwrap();
    assert!(last_part.contains("-part-") && plan.0.find(&format!("cm/{last_part}")).is_some());
    assert_eq!(bundles[2]["findings"][0]["file"], "manifests/broken.yaml");

    let findings = bundles[1]["findings"].as_array().unwrap();
    assert!(findings.iter().any(|finding| finding["code"] == "v1beta1-crd"));
    let left_out = bundles[1]["warningsLeftOut"].as_u64().unwrap() as usize;
    assert!(left_out > 0 && findings.len() + left_out > 80, "{}", bundles[1]);

    let events = plan.events();
    assert!(events.contains("InvalidBundle: ") && events.contains("ImageNotFound: "), "{events}");
    let logs = ["logs", "-l=olm.managed", "--tail=-1", "--all-containers"];
    let logs = plan.0.kubectl(logs).run().exits(0).prints(" created").stdout + &ran.stderr;
    for line in logs.lines() {
        assert!(serde_json::from_str::<Value>(line).expect(line)["level"].is_string());
    }
}
