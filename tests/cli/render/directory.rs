//! `--output-dir`, as a folder in Git that is rendered into again and again.

use std::path::PathBuf;

use serde_json::json;

use super::{demo, render};
use crate::catalog::sources::serve;
use crate::operators::Operator;
use crate::output_dir::{RECORD, on_a_full_disk, without_record};
use crate::support::{Ran, Run, Scratch, files_in, fixture, unpacker};

const KUSTOMIZATION: &str = "out/kustomization.yaml";

fn render_into(scratch: &Scratch, operator: &Operator) -> Ran {
    render_with(scratch, &[operator], "")
}

fn render_with(scratch: &Scratch, operators: &[&Operator], flags: &str) -> Ran {
    render(operators, &format!("-n ns --output-dir {}/out {flags}", scratch.path().display()))
}

fn listed(scratch: &Scratch) -> Vec<String> {
    let text = scratch.read(KUSTOMIZATION);
    text.lines()
        .filter_map(|line| {
            Some(line.trim_start().strip_prefix("- ")?.split(" #").next()?.to_owned())
        })
        .filter(|name| name.ends_with(".yaml"))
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
    let bodies = names.iter().map(|name| {
        format!("---\n{}", scratch.read(&format!("out/{name}")).split_once('\n').unwrap().1)
    });
    assert_eq!(bodies.collect::<String>(), render(&[&operator], "-n ns").stdout);
    assert_eq!(without_record(&scratch.path().join("out")).len(), names.len() + 1);
    assert!(
        names.contains(&"deployment_demo.yaml".into()) && !names.concat().contains([':', '\\']),
        "{names:?}"
    );
}

#[test]
fn kinds_of_one_name_in_two_groups_get_two_files() {
    let scratch = Scratch::demo();
    let bundle = demo().holding("v1", "Secret", "a", json!({})).bundle();
    let custom = "{apiVersion: vault.example.com/v1, kind: Secret, metadata: {name: a}}";
    render_bundle(bundle.write("manifests/vault.yaml", custom), &scratch).exits(0);
    for name in ["secret_a.yaml", "secret.vault.example.com_a.yaml"] {
        assert!(listed(&scratch).contains(&name.into()), "{name}");
    }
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
    names.extend(["kustomization.yaml".into(), RECORD.into()]);
    names.sort();
    let files = files_in(&scratch.path().join("out"));
    assert_eq!(
        files.keys().cloned().collect::<Vec<_>>(),
        names.iter().map(PathBuf::from).collect::<Vec<_>>()
    );
    assert!(
        ["mine.yaml", "deployment_other.yaml", "configmap_new.yaml"]
            .iter()
            .all(|name| names.contains(&(*name).into()))
    );

    render_into(&scratch, &with_settings("new")).exits(0);
    assert_eq!(files_in(&scratch.path().join("out")), files);
}

#[test]
fn a_dropped_crd_keeps_its_file_and_its_line_even_under_force() {
    const CRD: &str = "customresourcedefinition_greetings.demo.example.com.yaml";
    let scratch = Scratch::demo();
    let without_crd = Operator {
        crd: json!(null),
        ..demo().with("/spec/customresourcedefinitions", json!(null))
    };
    for flag in ["", "--force"] {
        render_into(&scratch, &demo()).exits(0);
        let file = scratch.read(&format!("out/{CRD}"));
        render_with(&scratch, &[&without_crd], flag).exits(0).says(&format!("{CRD} stays"));
        render_with(&scratch, &[&without_crd], flag).exits(0);
        assert_eq!(scratch.read(&format!("out/{CRD}")), file);
        assert!(listed(&scratch).contains(&CRD.into()));
    }
}

#[test]
fn an_edited_file_is_overwritten_or_removed_only_by_force() {
    for file in ["out/deployment_demo.yaml", "out/configmap_old.yaml"] {
        let (scratch, next) = (Scratch::demo(), with_settings("new"));
        render_into(&scratch, &with_settings("old")).exits(0);
        let before = files_in(scratch.write(file, scratch.read(file) + "# Mine\n").path());
        render_into(&scratch, &next).exits(2).says("were edited").says(&file[4..]);
        assert_eq!(files_in(scratch.path()), before);

        let fresh = Scratch::demo();
        render_into(&fresh, &next).exits(0);
        render_with(&scratch, &[&next], "--force").exits(0);
        assert_eq!(files_in(scratch.path()), files_in(fresh.path()));
    }
}

#[test]
fn a_shared_object_goes_with_the_last_package_that_needs_it() {
    let plain = [demo(), Operator::new("other")];
    let [one, other] = ["demo", "other"]
        .map(|package| Operator::new(package).holding("v1", "ConfigMap", "shared", json!({})));
    for runs in [vec![vec![&one, &other]], vec![vec![&one], vec![&other], vec![&one]]] {
        for (first, last) in [(0, 1), (1, 0)] {
            let scratch = Scratch::demo();
            let is_there = || {
                let is_listed = listed(&scratch).contains(&"configmap_shared.yaml".into());
                assert_eq!(is_listed, scratch.path().join("out/configmap_shared.yaml").exists());
                is_listed
            };
            for operators in &runs {
                render_with(&scratch, operators, "").exits(0);
            }
            render_into(&scratch, &plain[first]).exits(0);
            assert!(is_there());
            render_into(&scratch, &plain[last]).exits(0);
            assert!(!is_there());
        }
    }
}

#[test]
fn an_install_that_has_taken_a_file_by_force_may_change_it_afterwards() {
    let scratch = Scratch::demo();
    let holding = |package, value| {
        Operator::new(package).holding("v1", "ConfigMap", "a", json!({"data": {"a": value}}))
    };
    render_into(&scratch, &holding("other", "1")).exits(0);
    render_with(&scratch, &[&holding("demo", "2")], "--force").exits(0);
    render_into(&scratch, &holding("demo", "3")).exits(0);
}

#[test]
fn runs_that_overlap_lose_no_line() {
    let scratch = Scratch::demo();
    std::thread::scope(|threads| {
        for index in 0..12 {
            let (scratch, operator) = (&scratch, Operator::new(&format!("package{index}")));
            threads.spawn(move || render_into(scratch, &operator).exits(0));
        }
    });
    assert_eq!(listed(&scratch).len(), without_record(&scratch.path().join("out")).len() - 1);
    assert_eq!(scratch.read(KUSTOMIZATION).matches("- deployment_").count(), 12);
}

#[test]
fn a_full_disk_leaves_the_old_version() {
    let scratch = Scratch::demo();
    render_into(&scratch, &with_settings("old")).exits(0);
    let before = files_in(scratch.path());
    let large = demo().holding("v1", "ConfigMap", "z", json!({"data": {"a": "a".repeat(50_000)}}));
    let (large, mut command) = (large.bundle(), on_a_full_disk());
    command.args(["render", "-n=ns", "--output-dir"]).arg(scratch.path().join("out"));
    command.arg(large.path()).run().exits(1).says("cannot write to");
    assert_eq!(files_in(scratch.path()), before);
}

/// 0.2.0 rendered the demo into this folder. Never regenerate it.
fn rendered_with_no_record() -> Scratch {
    let scratch = Scratch::demo();
    for (name, content) in files_in(&fixture("format-2/rendered")) {
        scratch.write(&format!("out/{}", name.display()), content);
    }
    scratch
}

fn render_bundle(bundle: &Scratch, into: &Scratch) -> Ran {
    let mut command = unpacker();
    command.args(["render", "-n=ns", "--create-namespace", "--output-dir"]);
    command.arg(into.path().join("out")).arg(bundle.path()).run()
}

#[test]
fn a_folder_with_no_record_gets_one_from_the_version_that_it_holds() {
    let (scratch, next) = (rendered_with_no_record(), Scratch::demo());
    next.replace(Scratch::DEMO_CSV, "0.1.0", "0.2.0");
    std::fs::remove_file(next.path().join("manifests/settings.configmap.yaml")).unwrap();
    let before = files_in(&scratch.path().join("out"));
    render_bundle(&next, &scratch).exits(2).says("configmap_demo-settings.yaml").says("once more");
    assert_eq!(files_in(&scratch.path().join("out")), before);

    render_bundle(&Scratch::demo(), &scratch).exits(0);
    assert!(without_record(&scratch.path().join("out")).keys().eq(before.keys()));
    assert!(scratch.read("out/deployment_demo.yaml").contains("rendered-package: demo"));
    render_bundle(&next, &scratch).exits(0).says("removed configmap_demo-settings.yaml");
}

#[test]
fn an_edit_in_a_folder_with_no_record_is_not_taken_for_an_earlier_releases_form() {
    for (old, new) in [("replicas: 1", "replicas: 2"), ("replicas: 1", "replicas: 1 # Mine")] {
        let scratch = rendered_with_no_record();
        scratch.replace("out/deployment_demo.yaml", old, new);
        render_bundle(&Scratch::demo(), &scratch).exits(2).says("deployment_demo.yaml");
    }
}

#[test]
fn nothing_is_removed_that_a_package_with_no_record_may_need() {
    let (scratch, other) = (rendered_with_no_record(), Operator::new("other"));
    render_into(&scratch, &Operator::new("other").holding("v1", "ConfigMap", "a", json!({})))
        .exits(0);
    render_into(&scratch, &other).exits(2).says("whether demo for the namespace ns needs");
    render_bundle(&Scratch::demo(), &scratch).exits(0);
    render_into(&scratch, &other).exits(0).says("removed configmap_a.yaml");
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
        ("out/deployment_demo.yaml", "mine", "not written by bundle-unpacker"),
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
        .says("another object, from demo for the namespace ns: configmap_shared.yaml");
    render(&[&demo()], &format!("-n far --output-dir {}/out", scratch.path().display())).exits(2);
    assert_eq!(files_in(scratch.path()), before);
    render_into(&scratch, &other(json!({}))).exits(0);
}

#[test]
fn diff_finds_the_image_that_the_directory_was_rendered_from() {
    let (scratch, old, new) = (Scratch::demo(), demo().bundle(), demo().next().bundle());
    let (server, out) = (serve(&old), scratch.path().join("out"));
    let plain = format!("--plain-http={}", server.host);
    let render = |source: &str| {
        unpacker()
            .args(["render", "-n=ns", source, &plain, "--output-dir"])
            .arg(&out)
            .run()
            .exits(0)
    };
    let diff = || unpacker().args(["diff", &plain]).args([&out, new.path()]).run();

    render(&server.image());
    assert!(scratch.read(&format!("out/{RECORD}")).contains(r#""digest": "sha256:"#));
    diff().exits(0).prints("demo.v1.0.0 to demo.v2.0.0");
    render(old.path().to_str().unwrap());
    diff().exits(2).says("from a source that is not in a registry");
}
