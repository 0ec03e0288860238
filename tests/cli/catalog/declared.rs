//! What a bundle's metadata and CSV declare is read as opm reads it, or else refused.

use serde_json::json;

use super::Catalog;
use super::sources::serve;
use crate::support::catalogs::{blobs, folder_of};
use crate::support::{Ran, Run, Scratch, unpacker};

const FILE: &str = "metadata/dependencies.yaml";
const NEEDS_B: &str =
    "dependencies:\n  - type: olm.package\n    value:\n      packageName: b\n      version: 1.x\n";

fn catalog() -> Catalog {
    Catalog::of("b s 1.0.0\nc s 1.0.0")
}

fn run(command: &str, bundle: &Scratch) -> Ran {
    catalog().command(command).arg(bundle.path()).run()
}

fn resolve(bundle: &Scratch) -> Ran {
    run("catalog resolve -o json", bundle)
}

#[test]
fn a_slip_that_would_drop_a_requirement_stops_every_command_that_uses_them() {
    let slips = [
        NEEDS_B.replace("    value", "   value"),
        NEEDS_B.replace("    value", "\tvalue"),
        NEEDS_B.replace("      ", "    "),
        NEEDS_B.replace("      version", "    version"),
        NEEDS_B.replace("  - type", "    type"),
        NEEDS_B.replace("dependencies:\n", ""),
        NEEDS_B.replace("dependencies", "dependancies"),
        NEEDS_B.replace("dependencies", "properties: []\nrequires"),
        NEEDS_B.replace("olm.package", "olm.packages"),
        NEEDS_B.replace("type", "typo"),
        format!("dependencies: []\n---\n{NEEDS_B}"),
        format!("{NEEDS_B}dependencies: []\n"),
        format!("{NEEDS_B}      dependencies: [{{type: olm.label, value: {{label: a}}}}]\n"),
        format!("{NEEDS_B}Dependencies: []\n"),
        format!("{NEEDS_B}    type: olm.label\n    value: {{label: a}}\n"),
    ];
    for slip in slips {
        for file in ["metadata/needs.yml", FILE] {
            let bundle = Scratch::demo();
            resolve(bundle.write(file, &slip)).exits(3).says(&format!("requires: {file}:"));
            run("validate --strict", &bundle).exits(3);
        }
    }
    let bundle = Scratch::demo();
    bundle.write(FILE, NEEDS_B.replace("    value", "\tvalue"));
    for command in [
        "images",
        "images --with-dependencies",
        "unpack --with-dependencies",
        "render -n=ns",
        "diff ./tests/fixtures/demo",
    ] {
        let ran = run(command, &bundle).exits(3).says("cannot tell what demo.v0.1.0 requires");
        assert_eq!(ran.stdout, "", "{command}");
    }
    for command in ["unpack", "inspect"] {
        run(command, &bundle).exits(0).says("unparsable-metadata");
    }
}

#[test]
fn a_list_where_nothing_reads_it_is_a_slip_too() {
    resolve(Scratch::demo().write("manifests/dependencies.yaml", NEEDS_B)).exits(3);
    let annotation = r#"  annotations: {olm.properties: '[{"type": "olm.gvk.required",}]'}"#;
    let bundle = Scratch::demo();
    bundle.replace(Scratch::DEMO_CSV, "\nspec:\n", &format!("\n{annotation}\nspec:\n"));
    resolve(&bundle).exits(3).says("olm.properties");
}

#[test]
fn the_lists_count_in_a_file_of_any_name() {
    let annotations = Scratch::demo().read("metadata/annotations.yaml");
    let required = json!({"type": "olm.package.required", "value": {"packageName": "b", "versionRange": "1.x"}});
    for (file, content) in [
        ("metadata/dependency.yaml", NEEDS_B.to_owned()),
        ("metadata/needs", NEEDS_B.replace("packageName", "packagename")),
        ("metadata/extra.json", json!({"Properties": [required]}).to_string()),
        (FILE, json!({"dependencies": [required]}).to_string()),
        (FILE, format!("kind: Dependencies\n{NEEDS_B}")),
        ("metadata/annotations.yaml", annotations + NEEDS_B),
    ] {
        let (bundle, copy) = (Scratch::demo(), tempfile::tempdir().unwrap());
        resolve(bundle.write(file, content)).chose("b.v1.0.0");
        let mut unpack = unpacker();
        unpack.arg("unpack").arg(bundle.path()).arg("--output-dir").arg(copy.path());
        unpack.run().exits(0);
        resolve(&Scratch::copy_of(copy.path())).chose("b.v1.0.0");
    }
}

#[test]
fn the_lists_count_in_the_usual_folder_when_the_annotations_name_an_empty_one() {
    let bundle = Scratch::demo();
    bundle.replace("metadata/annotations.yaml", "metadata.v1: metadata/", "metadata.v1: meta/");
    resolve(bundle.write(FILE, NEEDS_B)).chose("b.v1.0.0");
}

#[test]
fn the_lists_count_in_the_usual_folder_beside_another_that_has_files() {
    let bundle = Scratch::demo();
    bundle.replace("metadata/annotations.yaml", "v1: metadata/", "v1: meta/");
    bundle.write("meta/notes.txt", "Notes").write("metadata/needs.yaml", NEEDS_B);
    resolve(&bundle).exits(0).prints("b.v1.0.0");
}

#[test]
fn the_later_documents_of_a_list_count_against_the_bundles_limits() {
    let bundle = Scratch::demo();
    for index in 0..12 {
        let text = format!("properties: [] # olm.package\n---\n{}", "- a\n".repeat(90_000));
        bundle.write(&format!("metadata/{index}.yaml"), text);
    }
    run("validate", &bundle).exits(4);
}

#[test]
fn prose_and_a_catalogs_entries_beside_the_list_are_no_slip() {
    let bundle = Scratch::demo();
    let entry = "schema: olm.bundle\nproperties: [{type: olm.package, value: {packageName: a}}]";
    bundle.write("metadata/README", "See olm.package: it says why: really.");
    bundle.write("metadata/catalog.yaml", format!("schema: olm.package\n---\n{entry}"));
    resolve(bundle.write(FILE, NEEDS_B)).exits(0).prints("b.v1.0.0");
}

#[test]
fn a_list_behind_the_annotations_or_beside_a_kind_is_not_dropped() {
    let (bundle, annotations) = (Scratch::demo(), "metadata/annotations.yaml");
    bundle.write(annotations, format!("{}---\n{NEEDS_B}", bundle.read(annotations)));
    resolve(&bundle).exits(0).prints("b.v1.0.0");
    let misspelt = format!("kind: Needs\n{}", NEEDS_B.replace("dependencies", "dependancies"));
    resolve(Scratch::demo().write(FILE, misspelt)).exits(3).says("dependancies");
}

#[test]
fn the_first_list_that_is_not_empty_counts_and_other_files_do_no_harm() {
    let bundle = Scratch::demo();
    bundle.write("metadata/a.yaml", "dependencies: []\n");
    bundle.write("metadata/b.yaml", NEEDS_B.replace(": b", ": c"));
    bundle.write("metadata/README.md", format!("Say:\n```\n{NEEDS_B}```\n"));
    bundle.write("metadata/schema.json", r#"{"type": "object", "properties": {"a": {}}}"#);
    bundle.write("metadata/template.yaml", "a: {{ b }}: [");
    bundle.write(FILE, format!("---\n{NEEDS_B}---\n"));
    resolve(&bundle).chose("c.v1.0.0").says("opm takes `dependencies` from metadata/b.yaml");
}

#[test]
fn a_bundle_must_have_the_release_that_its_catalog_lists() {
    for (release, listed, code) in [("1", "3", 3), ("", "3", 3), ("3", "3", 0), ("1", "", 0)] {
        let bundle = Scratch::demo();
        if !release.is_empty() {
            let field = format!("  release: '{release}'\n  installModes");
            bundle.replace(Scratch::DEMO_CSV, "  installModes", &field);
        }
        let registry = serve(&bundle);
        let mut all = blobs(&format!("demo s 0.1.0; image {}", registry.image()));
        all[2]["properties"][0]["value"]["release"] = listed.into();
        let catalog = Catalog(folder_of(&all));
        let command = format!("unpack package:demo --plain-http={}", registry.host);
        let ran = catalog.command(&command).run().exits(code);
        assert_eq!(ran.stderr.contains("lists it as demo 0.1.0+3"), code == 3);
        catalog.command(&command.replace("unpack", "validate")).run().exits(code);
    }
}

#[test]
fn every_command_that_resolves_takes_the_users_word_on_a_cel_rule() {
    let registry = serve(&Scratch::demo());
    let rule = json!({"cel": {"rule": "true"}});
    let listed = format!("demo s 0.1.0; image {}; has olm.constraint {rule}", registry.image());
    for command in [
        "unpack",
        "images",
        "render -n=ns",
        "launch --dry-run -n=ns --install-plan=a --install-plan-uid=1 --unpacker-image=a.invalid/b:1",
    ] {
        let flags = format!("package:demo --with-dependencies --plain-http={}", registry.host);
        let run = |more| Catalog::of(&listed).command(&format!("{command} {flags}{more}")).run();
        run("").exits(3).says("--allow cel-constraint");
        run(" --allow=cel-constraint").says("warning: demo.v0.1.0 has a constraint");
    }
}
