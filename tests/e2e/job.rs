//! Runs the manifests in `deploy/` as they are, but for the images' names.

use std::path::Path;

use crate::harness::*;
use crate::support::catalogs::{blobs, folder_of};
use crate::support::{Run, Scratch, corpus, fixture};

const PLAN: &str = "install-demo";

/// A file of `deploy/`, for our image and the bundle `image` in the cluster's registry.
fn manifest(file: &str, image: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy").join(file);
    let ours = concat!("registry.example.com/bundle-unpacker:", env!("CARGO_PKG_VERSION"), "-job");
    let source = format!("{image}\n            - --plain-http={}", registry());
    let text = std::fs::read_to_string(path).unwrap();
    let text = replaced(&text, ours, &unpacker_image());
    replaced(&text, "registry.example.com/demo-bundle:v1", &source)
}

#[track_caller]
fn replaced(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "no {old:?} in:\n{text}");
    text.replace(old, new)
}

fn run(namespace: &Namespace, manifest: &str, job: &str) -> JobEnd {
    let delete = ["delete", "job", job, "--ignore-not-found", "--cascade=foreground"];
    namespace.kubectl(delete).run().exits(0);
    // Pod Security warns of a Job whose pods it would refuse.
    let apply = ["apply", "--warnings-as-errors", "-f", "-"];
    namespace.kubectl(apply).feed(manifest).run().exits(0);
    namespace.wait_for_job(job)
}

#[test]
#[ignore = "needs a cluster"]
fn a_job_finds_its_package_in_a_catalog_that_is_larger_than_its_memory() {
    let namespace = Namespace::new("job");
    namespace.install_plan(PLAN);
    let image = push_bundle(&fixture("demo"), &namespace.name);
    let object = serde_json::json!({"data": "QUJD".repeat(1 << 20)});
    let old = (0..75)
        .map(|major| format!("old s {major}.0.0; has olm.bundle.object {object}\n"))
        .collect::<String>();
    let folder = folder_of(&blobs(&format!("{old}demo stable 0.1.0; image {image}")));
    let catalog = push_catalog(folder.path(), &format!("{}/catalog", namespace.name));

    let job =
        manifest("job.yaml", &format!("package:demo/stable\n            - --catalog={catalog}"));
    let end = run(&namespace, &job, "unpack");
    assert!(end.succeeded, "{end:?}");
    let configmap = namespace.get("configmap/bundle");
    assert_stores(&configmap, &fixture("demo"));
    let digest = crane(["digest", &catalog]).run().exits(0).stdout;
    let pinned = catalog.replace(":v1", &format!("@{}", digest.trim()));
    assert_eq!(configmap["metadata"]["annotations"]["bundle-unpacker/source-catalog"], pinned);
}

fn lives_and_goes_with_its_plan(bundle: &Path) {
    let namespace = Namespace::new("job");
    let plan = namespace.install_plan(PLAN);
    let job = manifest("job.yaml", &push_bundle(bundle, &namespace.name));

    let first = run(&namespace, &job, "unpack");
    assert!(first.succeeded && first.message.contains("configmap/bundle created"), "{first:?}");
    let configmap = namespace.get("configmap/bundle");
    assert_stores(&configmap, bundle);
    assert_eq!(configmap["metadata"]["ownerReferences"][0]["uid"], plan["metadata"]["uid"]);

    let second = run(&namespace, &job, "unpack");
    assert!(
        second.succeeded && second.message.contains("configmap/bundle unchanged"),
        "{second:?}"
    );
    assert_eq!(namespace.get("configmap/bundle")["metadata"], configmap["metadata"]);

    namespace.delete(&format!("installplan/{PLAN}"));
    namespace.wait_until_gone("configmap/bundle");
}

#[test]
#[ignore = "needs a cluster"]
fn the_job_unpacks_the_demo() {
    lives_and_goes_with_its_plan(&fixture("demo"));
}

#[test]
#[ignore = "needs a cluster and BUNDLE_CORPUS"]
fn the_job_unpacks_published_bundles() {
    std::thread::scope(|scope| {
        for name in ["etcd-0.9.4", "cert-manager-1.16.0-beta.0", "sn-operator-0.19.7"] {
            scope.spawn(move || lives_and_goes_with_its_plan(&corpus(&format!("bundles/{name}"))));
        }
    });
}

#[test]
#[ignore = "needs a cluster"]
fn only_the_full_image_has_the_toolbox() {
    let namespace = Namespace::new("job-toolbox");
    let bundle = push_bundle(&fixture("demo"), &namespace.name);
    let job = replaced(&manifest("job.yaml", &bundle), "- unpack\n", "- inspect\n");
    let job = replaced(&job, "--install-plan=install-demo", "--quiet");
    let job = replaced(&job, "--configmap=bundle", "--output=json");

    let end = run(&namespace, &job, "unpack");
    assert!(!end.succeeded && end.message.contains("is only in the full image"), "{end:?}");

    let job = replaced(&job, &unpacker_image(), &variable("FULL_IMAGE"));
    let end = run(&namespace, &job, "unpack");
    assert!(end.succeeded, "{end:?}");
}

#[test]
#[ignore = "needs a cluster"]
fn the_role_is_enough_to_follow_a_moved_tag() {
    let namespace = Namespace::new("job-moved");
    namespace.install_plan(PLAN);
    for (seed, outcome) in [(1, "created"), (2, "configured")] {
        let bundle = demo_with_crds(1, 100, seed);
        let job = manifest("job.yaml", &push_bundle(bundle.path(), &namespace.name));
        let end = run(&namespace, &job, "unpack");
        assert!(end.succeeded && end.message.contains(outcome), "{end:?}");
        assert_stores(&namespace.get("configmap/bundle"), bundle.path());
    }
}

#[test]
#[ignore = "needs a cluster"]
fn the_init_container_hands_its_files_to_the_next() {
    let namespace = Namespace::new("init");
    let image = push_bundle(&fixture("demo"), &namespace.name);
    let end = run(&namespace, &manifest("init-container.yaml", &image), "use-bundle");
    assert!(end.succeeded, "{end:?}");

    let log = namespace.kubectl(["logs", "job/use-bundle", "-c", "consumer"]).run().exits(0).stdout;
    // The log holds standard error too, whose line may come between any two of the JSON's.
    let printed = log.lines().filter(|line| line.starts_with(['{', ' ', '}'])).collect::<String>();
    assert_stores(&serde_json::from_str(&printed).unwrap(), &fixture("demo"));
}

#[test]
#[ignore = "needs a cluster"]
fn the_image_has_opm_on_its_path() {
    let namespace = Namespace::new("job-opm");
    let command = "command: [opm, alpha, bundle, extract, --help]\n          args:";
    let end =
        run(&namespace, &replaced(&manifest("job.yaml", "unused"), "args:", command), "unpack");
    assert!(end.succeeded, "{end:?}");
    namespace.kubectl(["logs", "job/unpack"]).run().prints("--configmapname");
}

/// The Job must end after one pod, with `code`, and with `causes` where people look for them.
fn fails(namespace: &Namespace, job: &str, code: i64, causes: &[&str]) {
    namespace.install_plan(PLAN);
    let end = run(namespace, job, "unpack");
    assert_eq!((end.succeeded, end.exit_code, end.pods.len()), (false, Some(code), 1), "{end:?}");
    let described = namespace.kubectl(["describe", "pod"]).run().exits(0).stdout;
    for cause in causes {
        assert!(end.message.contains(cause), "no {cause:?} in:\n{}", end.message);
        assert!(described.contains(cause), "no {cause:?} in:\n{described}");
    }
    assert_eq!(namespace.find("configmap/bundle"), None);
}

#[test]
#[ignore = "needs a cluster"]
fn a_missing_image_is_named() {
    let image = format!("{}/never-pushed:v1", registry());
    fails(&Namespace::new("job-missing"), &manifest("job.yaml", &image), 5, &[&image, "404"]);
}

#[test]
#[ignore = "needs a cluster"]
fn an_invalid_bundle_is_named() {
    let (namespace, bundle) = (Namespace::new("job-invalid"), Scratch::demo());
    bundle.write("manifests/broken.yaml", "kind: Service\nmetadata: {name: [\n");
    let job = manifest("job.yaml", &push_bundle(bundle.path(), &namespace.name));
    fails(&namespace, &job, 3, &["manifests/broken.yaml"]);
}

#[test]
#[ignore = "needs a cluster"]
fn an_oversized_bundle_is_named() {
    let (namespace, bundle) = (Namespace::new("job-large"), demo_with_crds(3, 400_000, 0));
    let job = manifest("job.yaml", &push_bundle(bundle.path(), &namespace.name));
    fails(&namespace, &job, 4, &["1,048,576", "extra-0.crd.yaml", "--split"]);
}

#[test]
#[ignore = "needs a cluster"]
fn a_missing_token_is_named() {
    let namespace = Namespace::new("job-token");
    let job = manifest("job.yaml", &push_bundle(&fixture("demo"), &namespace.name));
    let job = replaced(&job, "ServiceAccountToken: true", "ServiceAccountToken: false");
    fails(&namespace, &job, 6, &["no service account token", "automountServiceAccountToken"]);
}
