use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use proptest::prelude::*;
use serde_json::Value;

use super::encode::{Form, total_size};
use super::options::MAX_CONFIGMAP_BYTES;
use super::size::{Fit, warning_for};
use super::*;
use crate::bundle::tests::{config_map, demo};
use crate::bundle::{Bundle, CRD_KIND, Code, Entry, Files, Folder, PART_CSV_KEY};
use crate::error::{ErrorKind, Result};
use crate::k8s::ObjectExt;
use crate::yaml::tests::seeded;

/// A CRD that takes about `size` bytes under any encoding.
fn crd(index: usize, size: usize) -> String {
    let mut random = fastrand::Rng::with_seed(index as u64);
    let noise: String = std::iter::repeat_with(|| random.alphanumeric()).take(size).collect();
    format!(
        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: crd{index}}}\nspec: &a [on, 010, x{noise}]\n"
    )
}

fn with_crds(sizes: &[usize]) -> Files {
    let mut files = demo().with("metadata/properties.yaml", "properties: []\n");
    for (index, size) in sizes.iter().enumerate() {
        files = files.with(&format!("manifests/crd:{index}.yaml"), crd(index, *size));
    }
    files.with("metadata/logo.png", b"\x89PNG")
}

fn stored(files: &Files, options: PackOptions) -> Vec<ConfigMap> {
    files.valid().pack(options).unwrap().configmaps("demo", None, None)
}

fn opened(configmaps: &[ConfigMap]) -> Result<Files> {
    restore(&configmaps[0], &configmaps[1..])
}

fn fit(bundle: &Bundle, options: PackOptions) -> Result<Fit> {
    Ok(bundle.pack(options)?.fit)
}

/// Each key with its folder, and its object or else its bytes.
fn meaning(files: &Files) -> Vec<(String, Folder, Value)> {
    let entries = files.valid().entries.into_iter();
    let value = |entry: &Entry| entry.value().unwrap_or_else(|_| entry.content.to_vec().into());
    entries.map(|entry| (entry.key.clone(), entry.folder, value(&entry))).collect()
}

fn size_on_the_server(configmap: &ConfigMap) -> usize {
    let binary = configmap.binary_values().values().map(|value| value.0.len());
    configmap.text_values().values().map(String::len).chain(binary).sum()
}

const SPLIT: PackOptions = PackOptions { encoding: None, max_size: 5000, split: true };

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn what_is_packed_comes_back_and_has_the_computed_size(
        sizes in prop::collection::vec(0..3000_usize, 0..8),
        encoding in prop::option::of(prop::sample::select(&[Encoding::Plain, Encoding::Gzip, Encoding::Compact])),
        max_size in 4000..20_000_usize,
    ) {
        let (files, options) = (with_crds(&sizes), PackOptions { encoding, max_size, split: true });
        let configmaps = stored(&files, options);
        prop_assert_eq!(meaning(&opened(&configmaps).unwrap()), meaning(&files));

        let sizes: Vec<_> = configmaps.iter().map(size_on_the_server).collect();
        prop_assert!(sizes.iter().all(|size| *size <= max_size));
        prop_assert_eq!(fit(&files.valid(), options).unwrap().sizes, sizes);
        let fits_one = fit(&files.valid(), PackOptions { split: false, ..options }).is_ok();
        prop_assert_eq!(configmaps.len() == 1, fits_one);
        prop_assert_eq!(stored(&files, options), configmaps);
    }
}

#[test]
fn the_limit_holds_to_the_byte() {
    let bundle = demo().valid();
    let plain = |max_size| {
        fit(&bundle, PackOptions { encoding: Some(Encoding::Plain), max_size, split: false })
    };
    let size = demo().manifests.iter().map(|file| file.content.len()).sum();
    let warning = warning_for(&bundle, &plain(size).unwrap());
    assert_eq!(warning.map(|finding| finding.code), Some(Code::NearlyFull));
    assert_eq!(warning_for(&bundle, &plain(size * 10 / 9 + 1).unwrap()), None);
    let error = plain(size - 1).unwrap_err();
    assert_eq!(error.kind, ErrorKind::TooLarge);
    assert!(error.message.contains("which is 1 over the limit"), "{error}");
    assert!(error.message.contains("files are demo.clusterserviceversion.yaml"), "{error}");
    assert!(error.help.unwrap().contains("--split"));
}

#[test]
fn auto_takes_the_cheapest_form_that_fits() {
    let comments: String =
        (0..2000).map(|line| format!("# line {}\n", line * line % 977)).collect();
    let bundle = demo().with("manifests/commented.yaml", comments + &config_map("a")).valid();
    let within = |max_size| fit(&bundle, PackOptions { max_size, ..PackOptions::default() });
    let form = |max_size| within(max_size).unwrap().form;
    let size = |form: Form| total_size(&form.encode_all(&bundle.entries));
    assert_eq!(form(MAX_CONFIGMAP_BYTES), Form::QUICK_GZIP);
    assert_eq!(form(size(Form::USUAL_GZIP)), Form::USUAL_GZIP);
    assert_eq!(form(size(Form::BEST_GZIP)), Form::BEST_GZIP);
    assert_eq!(form(size(Form::BEST_GZIP) - 1), Form::COMPACT);
    assert!(size(Form::COMPACT) * 2 < size(Form::USUAL_GZIP));
    assert_eq!(form(size(Form::COMPACT)), Form::COMPACT);

    let hopeless = within(100).unwrap_err();
    assert!(hopeless.message.contains("as gzip (level 6)"), "{hopeless}");
    assert!(hopeless.help.unwrap().starts_with("shorten"));
}

#[test]
fn compact_keeps_the_bytes_of_a_file_in_doubt() {
    let doubtful = config_map("a") + "data: {1: a, '1': b}\n";
    let files = demo().with("manifests/doubt.yaml", doubtful.clone());
    let compact = PackOptions { encoding: Some(Encoding::Compact), ..PackOptions::default() };
    for file in opened(&stored(&files, compact)).unwrap().manifests {
        assert_eq!(file.content == doubtful, file.name() == "doubt.yaml");
        assert_eq!(file.content.starts_with(b"{"), file.name() != "doubt.yaml");
    }
}

#[test]
fn only_crds_leave_the_first_part() {
    let bundle = with_crds(&[3000; 4]).valid();
    let packed = bundle.pack(SPLIT).unwrap();
    let crds: Vec<_> = bundle.entries.iter().filter(|entry| entry.is_of_kind(CRD_KIND)).collect();
    assert_eq!(packed.parts.len(), 4);
    for (index, part) in packed.parts.iter().enumerate().skip(1) {
        let mut keys = part.keys();
        assert!(keys.remove(PART_CSV_KEY));
        assert!(keys.iter().all(|key| crds.iter().any(|crd| crd.key == *key)));
        let stand_in = split::stand_in_csv(&bundle, index).object.unwrap();
        assert_eq!(stand_in.name, format!("demo.v0.1.0-part-{}", index + 1));
    }

    let refusal = |files: Files| fit(&files.valid(), SPLIT).unwrap_err().message;
    assert!(refusal(with_crds(&[6000])).starts_with("one CRD"));
    let secret = crd(0, 6000).replace("CustomResourceDefinition", "Secret");
    assert!(refusal(demo().with("manifests/a.yaml", secret)).starts_with("apart from its CRDs"));
    assert!(refusal(with_crds(&[3000; 40])).contains("limit of 32 ConfigMaps"));
}

#[test]
fn a_reader_never_takes_a_mix_for_a_bundle() {
    let (old, new) = (stored(&with_crds(&[3000; 3]), SPLIT), stored(&with_crds(&[3001; 3]), SPLIT));
    let refusal = |configmaps: &[ConfigMap]| opened(configmaps).unwrap_err().message;
    let mix = refusal(&[new[0].clone(), new[1].clone(), old[2].clone()]);
    assert!(mix.ends_with("part 3 of 3, configmap/demo-part-3, belongs to another version"));
    let lacking = restore(&new[0], &[ConfigMap::default()]).unwrap_err();
    assert!(lacking.message.ends_with("configmap/demo-part-2, is missing"));
    assert!(refusal(&new[1..]).ends_with("is part 2 of 3 of a bundle"));

    let mut edited = new.clone();
    edited[2].binary_data = old[2].binary_data.clone();
    assert!(refusal(&edited).ends_with("its content does not match its hash"));
    let mut future = new;
    let annotations = future[0].metadata.annotations.as_mut().unwrap();
    annotations.insert(labels::FORMAT.into(), "3".into());
    assert!(refusal(&future).contains("is in format 3"));
}

#[test]
fn requirements_under_any_name_come_back_as_metadata_from_opms_configmap() {
    let lists = "dependencies: [{type: olm.package, value: {packageName: a, version: 1.0.0}}]";
    let files = demo().with("metadata/needs.yaml", lists);
    let mut as_opm = stored(&files, PackOptions::default()).remove(0);
    as_opm.annotations_mut().remove(labels::FORMAT);
    as_opm.annotations_mut().remove(labels::METADATA_KEYS);
    assert_eq!(opened(&[as_opm]).unwrap().metadata, files.metadata);
}

#[test]
fn part_names_are_legal_and_distinct_at_any_length() {
    let long = "a.".repeat(126);
    let names = [part_name(&format!("{long}b"), 31), part_name(&format!("{long}c"), 31)];
    assert_ne!(names[0], names[1]);
    assert!(names.iter().all(|name| crate::names::is_dns_subdomain(name)), "{names:?}");
}

/// These files were written by the release that brought format 1, and must never be regenerated.
#[test]
fn every_form_of_format_1_opens_whole() {
    let open = |form: &str| {
        let path = format!("{}/tests/fixtures/format-1/{form}.json", env!("CARGO_MANIFEST_DIR"));
        let stored: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let items = stored.get("items").cloned().unwrap_or_else(|| vec![stored].into());
        let configmaps: Vec<ConfigMap> = serde_json::from_value(items).unwrap();
        assert_eq!(configmaps.len() > 1, form == "split");
        opened(&configmaps).unwrap()
    };
    let plain = open("plain");
    let path = |(key, folder, _): (String, Folder, _)| format!("{}/{key}", folder.name());
    let keys: Vec<_> = meaning(&plain).into_iter().map(path).collect();
    let expected = [
        "manifests/demo.clusterserviceversion.yaml",
        "manifests/greetings.crd.yaml",
        "metadata/properties.yaml",
        "manifests/settings.configmap.yaml",
    ];
    assert_eq!(keys, expected);
    assert_eq!(plain.valid().annotations.package(), "demo");
    assert_eq!(open("gzip"), plain);
    assert_eq!(open("split"), plain);
    assert_eq!(meaning(&open("compact")), meaning(&plain));
}

/// A run of the release that brought format 2 was killed to make this file. Never regenerate it.
#[test]
fn format_2_opens_whole() {
    let path = format!("{}/tests/fixtures/format-2/split.json", env!("CARGO_MANIFEST_DIR"));
    let stored: Vec<ConfigMap> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let named =
        |slot| stored.iter().find(|part| part.name() == part_name("demo", slot)).unwrap().clone();
    assert_eq!(stored[0].later_slots(), [configmap::LaterSlot { index: 1, slot: 2 }]);
    let files = restore(&stored[0], &[named(2)]).unwrap();
    assert_eq!(files.valid().name(), "demo.v0.1.0");
    assert!(restore(&stored[0], &[named(1)]).is_err());
}

#[test]
fn the_highest_level_goes_to_the_largest_files_within_its_budget() {
    let sizes = [("a", 13 << 20), ("b", 1 << 20)];
    let add = |files: Files, (name, size)| files.with(&format!("metadata/{name}"), vec![0; size]);
    let bundle = sizes.into_iter().fold(demo(), add).valid();
    // A gzip header has a byte that is 2 for the slowest levels.
    let values = Form::BEST_GZIP.encode_all(&bundle.entries);
    let hurried =
        values.iter().filter(|value| value.bytes[8] != 2).map(|value| value.entry.file_name());
    assert_eq!(hurried.collect::<Vec<_>>(), ["a"]);
}
