//! `render --config` and `--relocate`. `with_olm::settings` compares the merge with OLM's own.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{demo, objects, render};
use crate::catalog::Catalog;
use crate::catalog::sources::serve;
use crate::cluster::dependent;
use crate::operators::{Operator, POD};
use crate::support::{Ran, Run, Scratch, corpus, unpacker};

const DEPLOYMENT: &str = "Deployment ns/demo";

fn file_with(content: impl ToString) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content.to_string()).unwrap();
    file
}

fn with_config(file: &NamedTempFile) -> String {
    format!("-n ns --config {}", file.path().display())
}

fn render_bundle(bundle: &Path, flags: &[&str]) -> Ran {
    let mut command = unpacker();
    command.args(["render", "-n=ns", "-o=json", "--cert-provider=openshift"]);
    command.arg(bundle).args(flags).run()
}

/// An operator with an image of `a.example` in each place where `images` looks.
fn with_images() -> Operator {
    let container = |name: &str| {
        let env = json!([
            {"name": "RELATED_IMAGE_A", "value": format!("a.example/{name}-operand:1")},
            {"name": "OTHER", "value": "a.example/text"},
        ]);
        let args = [format!("--sidecar=a.example/{name}-sidecar:1")];
        json!({"name": name, "image": format!("a.example/{name}:1"), "env": env, "args": args})
    };
    demo()
        .with("/metadata/annotations", json!({"containerImage": "a.example/annotated:1"}))
        .with("/spec/relatedImages", json!([{"name": "a", "image": "a.example/related:1"}]))
        .with(&format!("{POD}/initContainers"), json!([container("init")]))
        .with(&format!("{POD}/containers/-"), container("main"))
}

#[test]
fn a_config_reaches_the_pods_and_its_annotations_yield_to_the_bundles() {
    let operator = demo().with("/metadata/annotations", json!({"a": "csv"})).with(
        "/spec/install/spec/deployments/0/spec/template/metadata/annotations",
        json!({"a": "template", "b": "template"}),
    );
    let config = json!({
        "env": [{"name": "LEVEL", "value": "debug"}],
        "annotations": {"a": "config", "b": "config", "c": "config"},
    });
    let deployment = &objects(&operator, &with_config(&file_with(&config)))[DEPLOYMENT];
    let template = &deployment["spec"]["template"];
    assert_eq!(template["spec"]["containers"][0]["env"][0], config["env"][0]);
    assert_eq!(deployment["metadata"]["annotations"], config["annotations"]);
    for (key, winner) in [("a", "csv"), ("b", "template"), ("c", "config")] {
        assert_eq!(template["metadata"]["annotations"][key], winner);
    }
}

#[test]
fn empty_settings_change_nothing() {
    let plain = render(&[&demo()], "-n ns").exits(0).stdout;
    let files = ["", "\n", "# nothing\n", "{}", "null", "---\n", "# nothing\n---\n"].map(file_with);
    let mut all: Vec<String> = files.iter().map(with_config).collect();
    all.extend(["-n ns --config /dev/null", "-n ns --config= --relocate="].map(String::from));
    for flags in all {
        assert_eq!(render(&[&demo()], &flags).exits(0).stdout, plain);
    }
}

#[test]
fn an_unknown_field_is_named_with_its_line() {
    let file = file_with("env:\n  - name: A\n    vaule: b\n");
    render(&[&demo()], &with_config(&file)).exits(2).says("line 3: env[0].vaule is not a known");
}

#[test]
fn images_are_relocated_and_other_values_are_not() {
    let config = file_with("env: [{name: RELATED_IMAGE_B, value: b.example/set:1}]");
    let flags = "--relocate a.example=m.example/a --relocate b.example=m.example/b";
    let ran = render(&[&with_images()], &format!("{} {flags}", with_config(&config))).exits(0);
    assert!(!ran.stderr.contains("--relocate"), "{}", ran.stderr);
    for name in ["annotated", "init", "init-operand", "main", "main-operand", "main-sidecar"] {
        assert!(ran.stdout.contains(&format!("m.example/a/{name}:1")), "{name}");
    }
    ran.prints("m.example/b/set:1").prints("a.example/text").prints("registry.k8s.io/pause:3.10");
}

#[test]
fn a_word_that_is_relocated_for_its_form_alone_is_logged() {
    let bundle = Scratch::demo();
    let image = "image: registry.k8s.io/pause:3.10\n";
    let args = "args: [--sel=a.example/role:infra, --a-image=a.example/named:1]";
    bundle.replace(Scratch::DEMO_CSV, image, &format!("{image}{:20}{args}\n", ""));
    let ran = render_bundle(bundle.path(), &["--relocate=a.example=m.example"]).exits(0);
    assert!(!ran.stderr.contains("named:1"), "{}", ran.stderr);
    ran.says("took a.example/role:infra for an image, and relocated it to m.example/role:infra");
}

#[test]
fn yaml_that_is_kept_as_text_takes_both_settings() {
    let bundle = Scratch::demo();
    bundle.replace(Scratch::DEMO_CSV, "displayName: Demo", "displayName: !t Demo");
    let account = "                serviceAccountName: demo\n";
    let selector = format!("{account}                nodeSelector: {{old: a}}\n");
    bundle.replace(Scratch::DEMO_CSV, account, &selector);
    let image = "image: registry.k8s.io/pause:3.10\n";
    let args = format!("{image}{:20}args: [registry.k8s.io/b:1, -v, registry.k8s.io/c:1]\n", "");
    bundle.replace(Scratch::DEMO_CSV, image, &args);
    let file =
        file_with("nodeSelector: {new: b}\nenv: [{name: RELATED_IMAGE, value: registry.k8s.io/a}]");
    let flags = ["--relocate=registry.k8s.io=m.example", "--config", file.path().to_str().unwrap()];
    let list = render_bundle(bundle.path(), &flags).exits(0).json();
    let pod = &list["items"].as_array().unwrap().last().unwrap()["spec"]["template"]["spec"];
    assert_eq!(pod["nodeSelector"], json!({"new": "b"}));
    assert_eq!(pod["containers"][0]["image"], "m.example/pause:3.10");
    assert_eq!(pod["containers"][0]["env"][0]["value"], "m.example/a");
    assert_eq!(pod["containers"][0]["args"], json!(["m.example/b:1", "-v", "m.example/c:1"]));
}

#[test]
fn a_dependency_is_relocated_but_not_configured() {
    let [provider, needy] = [Scratch::demo(), dependent("<0.2.0")].map(|bundle| serve(&bundle));
    let catalog = Catalog::of(&format!(
        "demo s 0.1.0; image {}\nother s 0.1.0; needs demo <0.2.0; image {}",
        provider.image(),
        needy.image()
    ));
    let config = file_with("nodeSelector: {pool: operators}");
    let flags = format!(
        "{} --with-dependencies --relocate registry.k8s.io=m.example --plain-http={},{}",
        with_config(&config),
        provider.host,
        needy.host
    );
    for (sources, configured) in [("package:other", 1), ("package:other package:demo", 2)] {
        let output = catalog.command(&format!("render {sources} {flags}")).run().exits(0).stdout;
        assert_eq!(output.matches("m.example/pause").count(), 2);
        assert_eq!(output.matches("pool: operators").count(), configured);
    }
}

#[test]
fn a_prefix_that_matches_nothing_is_a_warning() {
    render(&[&demo()], "-n ns --relocate registry.k8s.io/pa=m.example/pa")
        .exits(0)
        .says("--relocate registry.k8s.io/pa=m.example/pa matches no image")
        .prints("registry.k8s.io/pause:3.10");
}

#[test]
fn a_bad_relocation_is_wrong_usage() {
    for (value, cause) in [
        ("a.example", "the form FROM=TO"),
        ("a.example=", "the form FROM=TO"),
        ("a.example=b.example,c.example=d.example", "the form FROM=TO"),
        ("busybox=m.example/busybox", "docker.io/library"),
        ("a.example=https://m.example", "no scheme"),
        ("a.example=me:hunter2@m.example", "no credentials"),
        ("a.example=m.example/A", "not the start of any image's name"),
        ("*.example=m.example", "does not start with a registry's host"),
        ("a.example=m.example --relocate a.example/=n.example", "contradicts"),
        ("registry.k8s.io/pause=m.example", "m.example:3.10"),
    ] {
        let ran = render(&[&demo()], &format!("-n ns --relocate {value}"));
        ran.exits(2).says(cause).never_shows("hunter2");
    }
}

/// Feeds the lines of `images --to` to `--relocate`, and gives the number of images. Each line
/// must match, and each container must get its copy.
fn relocate_each_listed_image(bundle: &Path) -> usize {
    let listed = unpacker().args(["images", "--to=m.example/all"]).arg(bundle).run().exits(0);
    let flags: Vec<_> = listed.stdout.lines().map(|line| format!("--relocate={line}")).collect();
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    let ran = render_bundle(bundle, &flags).exits(0);
    assert!(!ran.stderr.contains("--relocate"), "{}", ran.stderr);
    for object in ran.json()["items"].as_array().unwrap() {
        let pod = &object["spec"]["template"]["spec"];
        let lists = [&pod["initContainers"], &pod["containers"]];
        for container in lists.into_iter().filter_map(Value::as_array).flatten() {
            let image = container["image"].as_str().unwrap();
            assert!(image.starts_with("m.example/all/"), "{}: {image}", bundle.display());
            assert!(!image.contains(":digest-"), "{image} has lost its digest");
        }
    }
    flags.len()
}

#[test]
fn a_line_of_images_is_a_relocation() {
    let pinned = format!("a.example:5000/b:1@sha256:{}", "a".repeat(64));
    let operator = with_images()
        .with(&format!("{POD}/containers/0/image"), "busybox".into())
        .with(&format!("{POD}/containers/1/image"), pinned.into());
    assert_eq!(relocate_each_listed_image(operator.bundle().path()), 9);
}

#[test]
#[ignore = "needs BUNDLE_CORPUS"]
fn each_line_of_images_relocates_a_published_bundle() {
    let mut count = 0;
    for folder in fs::read_dir(corpus("bundles")).unwrap() {
        let bundle = folder.unwrap().path();
        if bundle.is_dir() && render_bundle(&bundle, &[]).code == Some(0) {
            count += relocate_each_listed_image(&bundle);
        }
    }
    assert!(count > 0);
}
