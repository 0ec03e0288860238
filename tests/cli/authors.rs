//! `validate` and `inspect`.

use serde_json::json;

use crate::support::{Run, Scratch, fixture, unpacker};

fn with_a_warning() -> Scratch {
    let bundle = Scratch::demo();
    bundle.write("manifests/100%,\n::error::.yaml", "kind: Secret\nmetadata: {name: a}\n");
    bundle
}

#[test]
fn a_finding_shows_its_code_place_excerpt_and_remedy() {
    let bundle = Scratch::demo();
    bundle.replace(Scratch::DEMO_CSV, "version: 0.1.0", "version: 0.1");
    let ran = unpacker().current_dir(bundle.path()).args(["validate", "."]).run().exits(3);
    let expected = "\
error[invalid-csv]: spec.version is the number 0.1, but must be a semantic version in a string, such as \"1.2.0\"
 --> manifests/demo.clusterserviceversion.yaml:8:12
  |
8 |   version: 0.1
  |            ^^^
  |
  = help: OLM cannot load the ClusterServiceVersion until this is fixed

.: invalid with 1 error
";
    assert_eq!(ran.stdout, expected);
}

#[test]
fn warnings_fail_only_when_strict() {
    let bundle = with_a_warning();
    unpacker().arg("validate").arg(bundle.path()).run().exits(0).prints("valid with 1 warning");
    unpacker().args(["validate", "--strict"]).arg(bundle.path()).run().exits(3);
}

#[test]
fn a_workflow_annotation_is_one_line_whatever_the_bundle_holds() {
    let bundle = with_a_warning();
    let ran = unpacker()
        .current_dir(bundle.path())
        .args(["validate", "-o", "github", "."])
        .run()
        .exits(0);
    let expected = "::warning file=manifests/100%25%2C\\n%3A%3Aerror%3A%3A.yaml,line=1,col=7,title=missing-api-version\
        ::the Secret has no apiVersion%0Ahelp: add the object's apiVersion\n";
    assert_eq!(ran.stdout, expected);
}

#[test]
fn one_bad_source_does_not_stop_the_rest() {
    let empty = tempfile::tempdir().unwrap();
    let ran = unpacker()
        .args(["validate", "-o", "json", "./absent"])
        .arg(empty.path())
        .arg(fixture("demo"))
        .run();
    let report = ran.exits(5).says("2 of 3 sources failed").json();
    let codes: Vec<_> =
        report["sources"].as_array().unwrap().iter().map(|source| &source["exitCode"]).collect();
    assert_eq!(codes, [5, 3, 0]);
}

#[test]
fn validation_checks_the_fit() {
    let validate = |flags: &[&str]| {
        unpacker()
            .arg("validate")
            .arg(fixture("demo"))
            .args(["--encoding", "plain"])
            .args(flags)
            .run()
    };
    validate(&["--max-size", "2000"]).exits(4).prints("error[too-large]");
    validate(&["--max-size", "2000", "--split"]).exits(0).prints("in 2 ConfigMaps");
}

#[test]
fn inspect_shows_what_is_inside() {
    let inspect =
        |flags: &[&str]| unpacker().arg("inspect").arg(fixture("demo")).args(flags).run().exits(0);
    inspect(&["--sizes"])
        .prints("Version   0.1.0")
        .prints("  ConfigMap (1)\n    demo-settings")
        .prints("  compact ▏");
    let json = inspect(&["-o", "json"]).json();
    assert_eq!(json["images"], json!(["registry.k8s.io/pause:3.10"]));
    let csv_size = Scratch::demo().read(Scratch::DEMO_CSV).len();
    assert_eq!(json["sizes"]["plain"]["keys"]["demo.clusterserviceversion.yaml"], csv_size);
}

#[test]
fn a_syntax_error_after_many_values_is_named_as_such() {
    let (bundle, list) = (Scratch::demo(), "- a: b\n".repeat(150_000));
    bundle
        .write("manifests/x.yaml", format!("a:\n b:\n  c:\n{}d: e: f\n", list.replace('-', "  -")));
    unpacker().arg("validate").arg(bundle.path()).run().exits(3).prints("x.yaml:150004");
}

#[test]
fn a_crds_descriptions_count_towards_its_size_and_their_indentation_does_not() {
    let validate = |lines| {
        let text = format!("\n            {}", "x".repeat(99)).repeat(lines);
        let (bundle, schema) = (Scratch::demo(), "openAPIV3Schema:\n");
        let described = format!("{schema}          description: a{text}\n");
        bundle.replace("manifests/greetings.crd.yaml", schema, &described);
        unpacker().arg("validate").arg(bundle.path()).run().exits(0)
    };
    validate(15_700).never_shows("object-too-large");
    validate(15_730).prints("object-too-large");
}

#[test]
fn the_remedy_for_too_large_a_bundle_suits_the_flags() {
    let validate = |flags: &[&str]| {
        unpacker()
            .args(["validate", "--max-size=500"])
            .args(flags)
            .arg(fixture("demo"))
            .run()
            .exits(4)
    };
    validate(&[]).prints("--split helps only if");
    validate(&["--encoding=plain"]).prints("pass --encoding auto");
    validate(&["--split"]).prints("only CRDs move").never_shows("--split");
}

#[test]
fn only_an_empty_file_that_has_bytes_is_said_to_fail_in_stock_olm() {
    let validate = |content| {
        unpacker()
            .arg("validate")
            .arg(Scratch::demo().write("manifests/x.yaml", content).path())
            .run()
    };
    validate("").prints("empty-file").never_shows("stock OLM would");
    validate("\n").prints("empty-file").prints("stock OLM would fail");
}

#[test]
fn past_a_limit_the_exit_code_is_4() {
    let laughs: String = (1..30)
        .map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1))
        .collect();
    let long_aliases = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(17));
    let cases = [
        (format!("a0: &a0 x\n{laughs}"), "aliases make up more of the document than OLM allows"),
        (long_aliases, "aliases expand past the limit of 16 MiB"),
        ("[".repeat(300), "256 levels"),
        ("a\n---\n".repeat(20_000), "8,192 documents"),
        (format!("[{}]", "0,".repeat(100_001)), "100,000 values"),
        (
            format!("a:\n b:\n  c:\n{}---\n", "  - a\n".repeat(400_000)).repeat(3),
            "1,000,000 values",
        ),
        (format!("a: {{{}}}", "<<: {},".repeat(1_000_000)), "1,000,000 values"),
        (
            format!("a: {}\n{}---\n", "x".repeat(60_000), "b: \"v\"#c\n".repeat(15)).repeat(120),
            "the bundle is past the limit for what only old YAML allows",
        ),
        (format!("kind: Secret\nmetadata: {{name: {}}}", "x".repeat(1025)), "1,024 bytes"),
        (
            format!("kind: ClusterServiceVersion\n#{}", " ".repeat(8 << 20)),
            "8 MiB in ClusterServiceVersions",
        ),
        (
            format!("kind: ClusterServiceVersion\na: [{}]\n---\n", "0,".repeat(60_000)).repeat(2),
            "100,000 values in Cluster",
        ),
        (
            format!(
                "kind: ClusterServiceVersion\nmetadata: {{ownerReferences: [{}]}}",
                "{},".repeat(10_001)
            ),
            "10,000 entries",
        ),
        (
            format!("a: {}\n{}", "x".repeat(1 << 20), "b: \"v\"#c\n".repeat(3)),
            "only old YAML allows",
        ),
        (" ".repeat(64 << 20), "64 MiB"),
    ];
    for (content, limit) in cases {
        unpacker()
            .arg("validate")
            .arg(Scratch::demo().write("manifests/x.yaml", content).path())
            .run()
            .exits(4)
            .says(limit);
    }
    let crowded = Scratch::demo();
    for index in 0..4096 {
        crowded.write(&format!("manifests/{index}"), "");
    }
    unpacker().arg("validate").arg(crowded.path()).run().exits(4).says("4,096 files");
}

#[test]
fn only_so_many_findings_of_one_code_are_shown() {
    let bundle = Scratch::demo();
    bundle.write("manifests/x.yaml", "a: [\n---\n".repeat(150));
    let ran = unpacker().arg("validate").arg(bundle.path()).run().exits(3);
    ran.prints("unparsable-manifest: 50 more findings left out").prints("with 100 errors");
    bundle.write("manifests/x.yaml", "a: b\n---\n".repeat(150));
    unpacker()
        .args(["validate", "--strict", "--allow=missing-kind"])
        .arg(bundle.path())
        .run()
        .exits(0);
}

#[test]
fn a_bundles_words_command_no_ci_runner_and_name_no_odd_file() {
    let (bundle, out) = (Scratch::demo(), tempfile::tempdir().unwrap());
    bundle
        .replace(Scratch::DEMO_CSV, "name: demo.v0.1.0", "name: '::error title=x::##[group]y'")
        .write("log", "");
    let object =
        "kind: Secret\nmetadata: {name: a}\nnote: |\n  ::stop-commands::x\n  ##vso[task.y]\n";
    bundle.write("manifests/\u{1b}[2J\n.yaml", object);
    let output_dir = format!("unpack --output-dir={}", out.path().display());
    for line in [
        "unpack --encoding=plain",
        "unpack -o=json --encoding=plain",
        "inspect",
        "inspect -o=json",
        "validate",
        "validate -o=json",
        &output_dir,
    ] {
        let mut command = unpacker();
        let ran = command
            .args(line.split(' '))
            .args([".", "--termination-log=log"])
            .current_dir(bundle.path())
            .run();
        let all = format!("{}\n{}\n{}", ran.stdout, ran.stderr, bundle.read("log"));
        let is_a_command = |it: &&str| {
            it.trim_start().starts_with("::") && it.trim() != ":::"
                || it.contains("##[")
                || it.contains("##vso[")
        };
        assert!(all.contains("error title=x"), "{all}");
        assert_eq!(all.lines().find(is_a_command), None, "{line}");
    }
    assert_eq!(std::fs::read_to_string(out.path().join("manifests/--2J-.yaml")).unwrap(), object);
    let printed =
        unpacker().args(["unpack", "--encoding=plain", "-o=json"]).arg(bundle.path()).run();
    assert_eq!(printed.json()["data"]["--2J-.yaml"], object);
}
