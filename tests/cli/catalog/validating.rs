//! `validate` with a catalog as its source.

use serde_json::json;

use super::Catalog;
use crate::pull::image::{Image, tar_of_folder};
use crate::support::catalogs::{CONFIGS_LABEL, folder_of, mistakes, saved_forms};
use crate::support::{Run, fixture, unpacker};

#[test]
fn each_mistake_gives_its_one_finding_at_a_line() {
    for (code, words, documents) in mistakes() {
        let folder = folder_of(&documents);
        let ran = unpacker().args(["validate", "-o=json"]).arg(folder.path()).run();
        let findings = ran.json()["sources"][0]["findings"].take();
        let [finding] = &findings.as_array().unwrap()[..] else { panic!("{words}: {findings}") };
        assert_eq!(
            (&finding["code"], &finding["file"]),
            (&json!(code), &json!("catalog.json")),
            "{finding}"
        );
        assert!(finding["message"].as_str().unwrap().contains(words), "{words}: {finding}");
        assert!(finding["line"].is_number(), "{finding}");
        ran.exits(if code == "invalid-catalog" { 3 } else { 0 });
    }
}

#[test]
fn a_catalog_may_be_a_folder_a_file_or_an_image() {
    unpacker()
        .args(["validate", "--strict"])
        .arg(fixture("catalog"))
        .run()
        .exits(0)
        .prints(": valid");

    let catalog = Catalog::of("a s 1.0.0");
    let channel = "# fast\n---\nschema: olm.channel\npackage: a\nname: fast\nentries:\n- name: a.v1.0.0\n  skipRange: <1\n";
    catalog.write("more/fast.yml", channel);
    unpacker().arg("validate").arg(catalog.0.path()).run().exits(3).prints("more/fast.yml:8");
    let file = catalog.0.path().join("catalog.json");
    unpacker().arg("validate").arg(file).run().exits(0).prints("catalog.json: valid");

    let config = json!({"config": {"Labels": {CONFIGS_LABEL: "/"}}});
    let server = Image::configured(&[tar_of_folder(catalog.0.path())], config).serve();
    let plain = format!("--plain-http={}", server.host);
    unpacker()
        .args(["validate", &server.image(), &plain])
        .run()
        .exits(3)
        .prints("/more/fast.yml:8");
}

#[test]
fn a_form_that_only_we_can_read_is_a_fault_and_a_build_repairs_it() {
    for (content, loads) in saved_forms() {
        let (catalog, built) = (Catalog::empty(), Catalog::empty());
        catalog.write("a.yaml", content);
        unpacker().arg("validate").arg(catalog.0.path()).run().exits(if loads { 0 } else { 3 });
        let mut build = catalog.command("catalog build package:a");
        build.arg("--output-dir").arg(built.0.path()).run().exits(0);
    }
}

#[test]
fn a_catalog_with_no_readable_package_is_still_taken_for_one() {
    for (content, words) in
        [("{\n\"schema\": ]\n}", "catalog.json:2"), (r#"{"schema": "olm.pakage"}"#, "did you mean")]
    {
        let catalog = Catalog::empty();
        catalog.write("catalog.json", content);
        unpacker()
            .arg("validate")
            .arg(catalog.0.path())
            .run()
            .exits(3)
            .prints("invalid-catalog")
            .prints(words);
    }
}
