//! `--output-dir`, as a folder in Git that is rendered into again and again.

use std::path::PathBuf;

use serde_json::json;

use super::{demo, render};
use crate::operators::Operator;
use crate::support::{Ran, Scratch, files_in};

const KUSTOMIZATION: &str = "out/kustomization.yaml";

fn render_into(scratch: &Scratch, operator: &Operator) -> Ran {
    render(&[operator], &format!("-n ns --output-dir {}/out", scratch.path().display()))
}

fn listed(scratch: &Scratch) -> Vec<String> {
    let text = scratch.read(KUSTOMIZATION);
    text.lines()
        .filter_map(|it| Some(it.trim_start().strip_prefix("- ")?.split(" #").next()?.to_owned()))
        .filter(|it| it.ends_with(".yaml"))
        .collect()
}

fn with_settings(name: &str) -> Operator {
    demo().holding("v1", "ConfigMap", name, json!({}))
}

#[test]
fn each_object_has_a_file_that_the_kustomization_lists() {
    let (scratch, operator) = (
        Scratch::demo(),
        demo().holding("rbac.authorization.k8s.io/v1", "ClusterRole", "..:A\\b", json!({})),
    );
    render_into(&scratch, &operator).exits(0).prints("9 objects written");
    let names = listed(&scratch);
    let bodies = names.iter().map(|it| {
        format!("---\n{}", scratch.read(&format!("out/{it}")).split_once('\n').unwrap().1)
    });
    assert_eq!(String::from_iter(bodies), render(&[&operator], "-n ns").stdout);
    assert_eq!(files_in(&scratch.path().join("out")).len(), names.len() + 1);
    assert!(
        names.contains(&"deployment_demo.yaml".into()) && !names.concat().contains([':', '\\']),
        "{names:?}"
    );
}

#[test]
fn an_upgrade_keeps_what_people_added_and_removes_what_the_package_dropped() {
    let scratch = Scratch::demo();
    render_into(&scratch, &with_settings("old")).exits(0);
    render_into(&scratch, &Operator::new("other")).exits(0);
    scratch.write("out/mine.yaml", "a: b\n").replace(
        KUSTOMIZATION,
        "resources:\n",
        "# Above\nresources:\n- mine.yaml # Beside\n",
    );
    let tail = "\n# Our mirror\nimages:\n  - {name: a, newName: b}\n";
    scratch.write(KUSTOMIZATION, scratch.read(KUSTOMIZATION) + tail);

    render_into(&scratch, &with_settings("new")).exits(0).says("removed configmap_old.yaml");
    let (text, mut names) = (scratch.read(KUSTOMIZATION), listed(&scratch));
    assert!(
        text.ends_with(tail) && text.contains("# Above\n") && text.contains("# Beside\n"),
        "{text}"
    );
    names.push("kustomization.yaml".into());
    names.sort();
    let files = files_in(&scratch.path().join("out"));
    assert_eq!(
        Vec::from_iter(files.keys().cloned()),
        Vec::from_iter(names.iter().map(PathBuf::from))
    );
    assert!(
        ["mine.yaml", "deployment_other.yaml", "configmap_new.yaml"]
            .iter()
            .all(|it| names.contains(&(*it).into()))
    );

    render_into(&scratch, &with_settings("new")).exits(0);
    assert_eq!(files_in(&scratch.path().join("out")), files);
    let without_crd = Operator {
        crd: json!(null),
        ..demo().with("/spec/customresourcedefinitions", json!(null))
    };
    render_into(&scratch, &without_crd).exits(0).says("will delete a CRD and all its resources");
}

#[test]
fn a_kustomization_keeps_its_meaning_however_it_is_written() {
    for text in [
        "\u{feff}resources:\r\n  - mine.yaml\r\nnamePrefix: a-\r\n",
        r#"{"resources": ["mine.yaml"], "namePrefix": "a-"}"#,
        "---\nresources: [mine.yaml]\nnamePrefix: a-",
        "\"resources\" : [mine.yaml] # Why\nnamePrefix: a-",
        "# Why\n  resources:\n  - mine.yaml\n  namePrefix: a-",
    ] {
        let scratch = Scratch::demo();
        render_into(scratch.write(KUSTOMIZATION, text), &demo()).exits(0);
        assert_eq!(
            listed(&scratch)[..2],
            ["mine.yaml", "customresourcedefinition_greetings.demo.example.com.yaml"]
        );
        for kept in ["namePrefix: a-", "resources", "# Why"] {
            let expected = usize::from(kept != "# Why" || text.contains(kept));
            assert_eq!(scratch.read(KUSTOMIZATION).matches(kept).count(), expected, "{text}");
        }
    }
}

#[test]
fn an_upgrade_changes_only_the_lines_of_the_files_that_come_and_go() {
    let scratch = Scratch::demo();
    render_into(&scratch, &with_settings("old")).exits(0);
    let edited = (scratch.read(KUSTOMIZATION).replace("\n- ", "\n  - ")
        + "  # Ours\n  - z # Why\n")
        .replace("- deployment_demo", "# - deployment_demo");
    render_into(scratch.write(KUSTOMIZATION, &edited), &with_settings("new"))
        .exits(0)
        .says("deployment_demo.yaml stays out");
    assert_eq!(scratch.read(KUSTOMIZATION), edited.replace("configmap_old", "configmap_new"));
}

#[test]
fn nothing_is_written_beside_a_file_that_is_in_the_way() {
    for (file, text, words) in [
        ("out/deployment_demo.yaml", "mine", "first line is not that of `render`"),
        (KUSTOMIZATION, "resources: [\n  a, # Why\n]", "its comments would be lost"),
        (KUSTOMIZATION, "a: b\nc:\u{a0}d\ne: f", "no-break space"),
        (KUSTOMIZATION, "a: [", "line 1"),
        (KUSTOMIZATION, "resources: mine.yaml", "not a list"),
        ("out", "", "not a directory"),
    ] {
        let scratch = Scratch::demo();
        let before = files_in(scratch.write(file, text).path());
        render_into(&scratch, &demo()).exits(2).says(words);
        assert_eq!(files_in(scratch.path()), before);
    }
}

#[test]
fn a_copy_of_a_rendered_file_is_the_users_and_the_namespace_is_never_changed() {
    let scratch = Scratch::demo();
    let flags = format!("-n ns --create-namespace --output-dir {}/out", scratch.path().display());
    render(&[&demo()], &flags).exits(0);
    scratch.write("out/patch.yaml", scratch.read("out/deployment_demo.yaml"));
    scratch.replace("out/namespace_ns.yaml", "metadata:", "metadata:\n  labels: {a: b}");
    let before = files_in(scratch.path());
    render(&[&demo()], &flags).exits(0);
    render_into(&scratch, &demo()).exits(0);
    assert_eq!(files_in(scratch.path()), before);
}

#[test]
fn another_install_does_not_overwrite_an_object_with_other_content() {
    let scratch = Scratch::demo();
    render_into(&scratch, &with_settings("shared")).exits(0);
    let other = |data| Operator::new("other").holding("v1", "ConfigMap", "shared", data);
    let before = files_in(scratch.path());
    render_into(&scratch, &other(json!({"data": {"a": "b"}})))
        .exits(2)
        .says("configmap_shared.yaml has another object, from demo for the namespace ns");
    render(&[&demo()], &format!("-n far --output-dir {}/out", scratch.path().display())).exits(2);
    assert_eq!(files_in(scratch.path()), before);
    render_into(&scratch, &other(json!({}))).exits(0);
}
