//! The findings about installing a bundle, and what each command makes of them.

use serde_json::Value;

use crate::support::{BINARY, Run, Scratch, files_in, mistakes, unpacker};

fn broken() -> Scratch {
    let bundle = Scratch::demo();
    bundle.replace(Scratch::DEMO_CSV, "verbs: [get]", "verbs: []");
    bundle
}

#[test]
fn each_mistake_gives_its_one_finding_at_a_line() {
    let all = mistakes::all().collect::<Vec<_>>();
    let report = unpacker()
        .args(["validate", "-o=json", "--allow=duplicate-csv-name"])
        .args(all.iter().map(|mistake| mistake.bundle.path()))
        .run();
    let (report, mut wrong) = (report.exits(3).json(), Vec::new());
    for (mistake, source) in all.iter().zip(report["sources"].as_array().unwrap()) {
        let is_it = |it: &Value| it["code"] == *mistake.code && it["line"].is_number();
        match &source["findings"].as_array().unwrap()[..] {
            [] if mistake.code == "none" && !mistake.is_refused && source["passed"] == true => {}
            [only] if is_it(only) => {}
            _ => wrong.push(format!("{}\n  {}", mistake.line, source["findings"])),
        }
    }
    assert!(all.len() > 200 && wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn only_validate_and_install_refuse_what_would_not_install() {
    let bundle = broken();
    let run = |command| unpacker().arg(command).arg(bundle.path()).run();
    run("validate").exits(3).prints("error[invalid-rbac]").prints(".yaml:33:15");
    run("install").exits(3).says("error[invalid-rbac]");
    run("unpack").exits(0).says("warning[invalid-rbac]").prints("kind: ConfigMap");
    run("inspect").exits(0).says("warning[invalid-rbac]");
    let mut opm = unpacker();
    opm.args(["alpha", "bundle", "extract", "-c=name", "-m"]).arg(bundle.path());
    opm.run().exits(6).says("warning[invalid-rbac]").says("no cluster is configured");
}

#[test]
fn allow_drops_a_finding_unless_it_keeps_the_bundle_from_being_stored() {
    let bundle = broken();
    bundle.write("manifests/logo.png", b"\0");
    let run =
        |command, codes| unpacker().args([command, "--allow", codes]).arg(bundle.path()).run();
    run("validate", "invalid-rbac").exits(0).prints("valid with 1 warning");
    run("unpack", "invalid-rbac,not-a-manifest").exits(0).never_shows("warning");
    run("install", "invalid-rbac").exits(6).says("no cluster is configured");
    run("validate", "invalid-rbca").exits(2).says("did you mean invalid-rbac?");
    run("validate", "missing-csv").exits(2).says("cannot be stored");
}

#[test]
fn a_slip_gets_a_suggestion_and_strict_does_not_call_it_valid() {
    let bundle = Scratch::demo();
    bundle.replace(Scratch::DEMO_CSV, "clusterPermissions:", "clusterPermission:");
    let ran = unpacker().args(["validate", "--strict"]).arg(bundle.path()).run().exits(3);
    ran.prints("did you mean `clusterPermissions`?").prints(": fails --strict with 1 warning");
}

#[test]
fn a_finding_has_its_line_in_any_document_and_with_any_line_ends() {
    let text = "# licence\n---\n{apiVersion: v1, kind: Secret, metadata: {name: a}}\n---\n\
                apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: B\n";
    for end in ["\n", "\r\n", "\r"] {
        let bundle = Scratch::demo();
        bundle.write("manifests/two.yaml", text.replace('\n', end));
        unpacker()
            .args(["validate", "-o=github"])
            .arg(bundle.path())
            .run()
            .exits(3)
            .prints("line=8,col=9,title=invalid-name");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_the_only_finding() {
    for file in [Scratch::DEMO_CSV, "manifests/greetings.crd.yaml"] {
        for slip in ["\tspec:", "<<<<<<< HEAD\nspec:"] {
            let bundle = Scratch::demo();
            bundle.replace(file, "\nspec:", &format!("\n{slip}"));
            let ran = unpacker().arg("validate").arg(bundle.path()).run().exits(3);
            ran.prints("unparsable-manifest").prints("invalid with 1 error\n");
        }
    }
}

#[test]
fn a_catalog_is_called_one() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("catalog.yaml"), "schema: olm.package").unwrap();
    unpacker().arg("inspect").arg(folder.path()).run().exits(3).says("this is a catalog");
}

#[test]
fn inspect_answers_an_administrators_questions() {
    let bundle = mistakes::all().next().unwrap().bundle;
    let fields = r#""replaces": "demo.v0.9.0", "skips": ["demo.v0.9.1"], "minKubeVersion": "1.25.0", "displayName""#;
    bundle.replace("manifests/csv.yaml", r#""displayName""#, fields);
    bundle.write(
        "metadata/dependencies.yaml",
        "dependencies:\n\
        - {type: olm.package, value: {packageName: etcd, version: '>=0.9.0'}}\n\
        - {type: olm.gvk, value: {group: a.test, version: v1, kind: A}}\n\
        - {type: olm.label, value: {label: fast}}\n",
    );
    let inspect = |flag| unpacker().args(["inspect", flag]).arg(bundle.path()).run().exits(0);
    let text = inspect("-o=text").stdout;
    insta::assert_snapshot!(text.split_once("\nObjects").unwrap().0);
    assert!(!text.contains('│') && inspect("--sizes").stdout.contains('│'));
    let json = inspect("-o=json").json();
    assert_eq!(json["requiredPackages"][0]["versionRange"], ">=0.9.0");
    assert_eq!([&json["requiredApis"][0]["kind"], &json["minKubeVersion"]], ["A", "1.25.0"]);
    assert_eq!(json["webhooks"][0]["rules"][0]["operations"][0], "CREATE");
    assert_eq!(json["permissions"][0]["rules"][0]["verbs"][0], "get");
}

#[test]
fn what_no_cluster_installs_is_invalid_and_can_still_be_stored() {
    let (old, foreign) = (Scratch::demo(), Scratch::demo());
    old.replace("manifests/greetings.crd.yaml", "k8s.io/v1", "k8s.io/v1beta1");
    foreign.write("manifests/job.yaml", "{apiVersion: batch/v1, kind: Job, metadata: {name: a}}");
    for (bundle, code, rendered) in [(old, "v1beta1-crd", 3), (foreign, "unsupported-kind", 0)] {
        let run = |words: &str| unpacker().args(words.split(' ')).arg(bundle.path()).run();
        run("validate").exits(3).prints(&format!("error[{code}]"));
        run("install").exits(3).says(&format!("error[{code}]"));
        run(&format!("validate --strict --allow={code}")).exits(0);
        run("unpack").exits(0).says(&format!("warning[{code}]"));
        run("render -n demo").exits(rendered).says(code);
    }
}

#[test]
fn two_different_bundles_may_not_share_a_csv_name() {
    let (first, same, other) = (Scratch::demo(), Scratch::demo(), Scratch::demo());
    other.replace(Scratch::DEMO_CSV, "replicas: 1", "replicas: 2");
    let validate = |second: &Scratch| {
        unpacker().args(["validate", "--strict"]).args([first.path(), second.path()]).run()
    };
    validate(&same).exits(0);
    let ran = validate(&other).exits(3).prints("warning[duplicate-csv-name]");
    ran.prints(&format!("{} is another bundle", first.path().display())).says("1 of 2 sources");
}

#[test]
fn a_folder_of_versions_gets_the_pattern_that_names_them_all() {
    let folder = Scratch::demo();
    for (file, content) in files_in(folder.path()) {
        for version in ["0.1.0", "0.2.0"] {
            folder.write(&format!("my operator/{version}/{}", file.display()), &content);
        }
    }
    folder.write("my operator/tests/notes.txt", "");
    let ran = unpacker().current_dir(folder.path()).args(["validate", "./my operator"]).run();
    let pattern = "'./my operator'/[0-9]*/";
    ran.exits(3).prints("this folder holds 2 bundles").prints(pattern);

    let mut shell = std::process::Command::new("sh");
    shell.current_dir(folder.path()).args(["-c", &format!("$0 validate {pattern}"), BINARY]);
    shell.run().exits(0).prints("0.1.0/: valid").prints("0.2.0/: valid");
}
