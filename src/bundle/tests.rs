//! Tests of the first stage of the check, on variants of the demo bundle.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::rules::Rules;
use super::*;
use crate::oci::tree::NonFileKind;
use crate::olm::parse_version;
use crate::yaml::tests::seeded;

const CSV: &str = "manifests/demo.clusterserviceversion.yaml";
const ANNOTATIONS: &str = "metadata/annotations.yaml";

pub fn demo() -> Files {
    let paths =
        [ANNOTATIONS, CSV, "manifests/greetings.crd.yaml", "manifests/settings.configmap.yaml"];
    paths.into_iter().fold(Files::default(), |files, path| {
        let demo = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/demo");
        files.with(path, std::fs::read(format!("{demo}/{path}")).unwrap())
    })
}

pub fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

impl Files {
    pub(crate) fn with(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        let file = File::new(path, content.into());
        if path == ANNOTATIONS {
            self.annotations = Some(file);
            return self;
        }
        let folder =
            if path.starts_with("metadata/") { &mut self.metadata } else { &mut self.manifests };
        folder.retain(|file| file.path != path);
        folder.push(file);
        folder.sort_by(|a, b| a.path.cmp(&b.path));
        self
    }

    fn text(&self, path: &str) -> String {
        let file = self.annotations.iter().chain(&self.manifests).find(|file| file.path == path);
        String::from_utf8(file.unwrap().content.to_vec()).unwrap()
    }

    fn replacing(self, path: &str, old: &str, new: &str) -> Self {
        let text = self.text(path);
        assert!(text.contains(old), "no {old:?} in {path}");
        self.with(path, text.replace(old, new))
    }

    #[track_caller]
    pub(crate) fn valid(&self) -> Bundle {
        let Checked { findings, bundle, .. } = self.check_without_lint(Rules::Standard).unwrap();
        bundle.unwrap_or_else(|| panic!("{findings:#?}"))
    }

    fn codes(&self) -> Vec<Code> {
        self.check_without_lint(Rules::Standard)
            .unwrap()
            .findings
            .iter()
            .map(|finding| finding.code)
            .collect()
    }
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

fn content<'a>(bundle: &'a Bundle, key: &str) -> &'a [u8] {
    &bundle.entries.iter().find(|entry| entry.key == key).expect(key).content
}

#[test]
fn the_manual_has_each_code_once_and_under_its_severity() {
    let page = include_str!("../../docs/validate.md");
    let mut documented = BTreeSet::new();
    for group in page.split("\n### ").skip(1) {
        let severity =
            if group.starts_with("Errors") { Severity::Error } else { Severity::Warning };
        for row in group.split("\n| `").skip(1) {
            let (name, _) = row.split_once('`').unwrap();
            let code = *Code::ALL.iter().find(|code| code.name() == name).expect(name);
            assert_eq!(code.severity(), severity, "{name}");
            assert!(documented.insert(code), "{name} is there twice");
        }
    }
    assert_eq!(documented, Code::ALL.iter().copied().collect());
}

#[test]
fn each_example_gives_its_finding() {
    let examples = include_str!("../../tests/fixtures/findings.txt");
    for example in examples.split("=== ").skip(1) {
        let (heading, content) = example.split_once('\n').unwrap();
        let (name, path) = heading.split_once(' ').unwrap();
        let options = CheckOptions { lenient: true, ..CheckOptions::default() };
        let checked = demo().with(path, content).check_with(&options).unwrap();
        let codes: Vec<_> = checked.findings.iter().map(|finding| finding.code.name()).collect();
        assert!(codes.contains(&name), "the example of {name} gives {codes:?}");
    }
}

#[test]
fn the_demo_is_stored_byte_for_byte_with_no_finding() {
    let files = demo();
    assert_eq!(files.codes(), []);
    let bundle = files.valid();
    for file in &files.manifests {
        assert_eq!(content(&bundle, file.name()), file.content);
    }
}

#[test]
fn utf16_without_a_byte_order_mark_is_not_text() {
    let files = demo().with("manifests/a.yaml", utf16(&config_map("a"), u16::to_le_bytes));
    assert_eq!(files.codes(), [Code::NotText]);
}

#[test]
fn a_file_as_people_save_it_gives_the_same_bundle() {
    let savers: [fn(&str) -> Vec<u8>; 6] = [
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| text.trim_end().into(),
        |text| format!("---\n{text}---\n").into(),
        |text| utf16(&format!("\u{feff}{text}").replace('\n', "\r\n"), u16::to_le_bytes),
        |text| utf16(&format!("\u{feff}{text}"), u16::to_be_bytes),
    ];
    let meaning = |bundle: Bundle| {
        let values = bundle.entries.iter().map(|entry| entry.value().unwrap());
        (bundle.annotations.to_stored(), values.collect::<Vec<_>>())
    };
    for save in savers {
        let saved = |path| save(&demo().text(path));
        let saved = demo().with(ANNOTATIONS, saved(ANNOTATIONS)).with(CSV, saved(CSV));
        assert!(saved.codes().iter().all(|code| *code == Code::Utf16), "{:?}", saved.codes());
        assert_eq!(meaning(saved.valid()), meaning(demo().valid()));
    }
}

#[test]
fn annotations_keep_the_text_that_was_typed() {
    let oddities = "default.v1: 4.10\n  extra: .inf\n  other:\nmore: [1]";
    let files = demo()
        .replacing(ANNOTATIONS, "channels.v1: stable", "channels.v1: 4.10 , yes")
        .replacing(ANNOTATIONS, "default.v1: stable", oddities)
        .replacing(ANNOTATIONS, "manifests/", "./x/../manifests//");
    assert_eq!(files.codes(), []);
    let annotations = files.valid().annotations;
    assert_eq!(annotations.channels(), ["4.10", "yes"]);
    assert_eq!(annotations.default_channel(), Some("4.10"));
    assert_eq!(annotations.layout(), Layout::default());
    assert_eq!(demo().replacing(ANNOTATIONS, "default.v1: stable", "default.v1: null").codes(), []);
}

#[test]
fn only_a_label_that_means_something_else_is_a_finding() {
    let labelled = |key: &str, value: &str| Files {
        labels: [(format!("operators.operatorframework.io.bundle.{key}"), value.into())].into(),
        ..demo()
    };
    assert_eq!(labelled("manifests.v1", "/manifests").codes(), []);
    assert_eq!(labelled("package.v1", "other").codes(), [Code::LabelMismatch]);
}

#[test]
fn each_object_of_a_file_gets_a_key_and_its_own_bytes() {
    let (a, b) = (config_map("a"), config_map("b"));
    let files = demo()
        .with("manifests/x.yaml", format!("# licence\n---\n{a}---\n\n---\n{b}"))
        .with("manifests/x-2.yaml", config_map("c"));
    assert_eq!(files.codes(), [Code::EmptyDocument, Code::SeveralObjects]);
    let bundle = files.valid();
    assert_eq!(content(&bundle, "x.yaml"), a.as_bytes());
    assert_eq!(content(&bundle, "x-2.yaml"), config_map("c").as_bytes());
    assert_eq!(bundle.entries.iter().filter(|entry| entry.content == b.as_bytes()).count(), 1);
}

#[test]
fn a_manifest_wins_a_clash_with_metadata() {
    let files = demo()
        .with("manifests/properties.yaml", config_map("a"))
        .with("metadata/properties.yaml", "properties: []\n");
    assert_eq!(files.codes(), [Code::KeyCollision]);
    assert_eq!(content(&files.valid(), "properties.yaml"), config_map("a").as_bytes());
}

#[test]
fn metadata_is_stored_only_in_a_form_that_olm_passes_over() {
    let files = demo()
        .with("metadata/dependencies.yaml", "# c\n---\ndependencies: []\n")
        .with("metadata/logo.png", b"\x89PNG")
        .with("metadata/notes.yaml", "# none\n");
    assert_eq!(files.codes(), [Code::EmptyDocument, Code::EmptyFile]);
    let bundle = files.valid();
    assert_eq!(content(&bundle, "dependencies.yaml"), b"dependencies: []\n");
    assert_eq!(content(&bundle, "logo.png"), b"\x89PNG");
}

#[test]
fn an_object_counts_whatever_its_extension_and_so_does_its_fault() {
    assert_eq!(demo().with("manifests/extra.txt", config_map("a")).valid().objects().count(), 4);
    assert_eq!(demo().with("manifests/extra", config_map("[")).codes(), [Code::UnparsableManifest]);
    assert_eq!(demo().with("manifests/extra.yaml", b"a: \xe9").codes(), [Code::NotText]);
    assert_eq!(demo().with("manifests/logo.png", b"\x89PNG\0").codes(), [Code::NotAManifest]);
    for name in [".DS_Store", ".x.yaml.swp", "x.yaml~", "#x.yaml#", "._x.yaml", ".wh..wh..opq"] {
        let files = demo().with(&format!("manifests/{name}"), demo().text(CSV));
        assert_eq!(files.codes(), [Code::LeftoverFile], "{name}");
    }
}

#[test]
fn what_is_no_file_and_what_olm_cannot_read_are_findings() {
    let entry = |path: &str, kind| NonFile {
        path: path.into(),
        kind,
        among_manifests: path.starts_with("manifests"),
    };
    let mut files = demo();
    files.non_files = vec![
        entry("manifests/a", NonFileKind::Folder),
        entry("manifests/b", NonFileKind::BrokenLink),
        entry("metadata/c", NonFileKind::Folder),
    ];
    files.manifests[0].readable_by_all = false;
    use Code::*;
    let codes = [FolderInManifests, UnreadableManifest, NotWorldReadable, StrayInMetadata];
    assert_eq!(files.codes(), codes);
    assert_eq!(Files::default().codes(), [Code::MissingAnnotations]);
}

#[test]
fn every_fault_of_a_csv_is_reported_at_its_place() {
    let files = demo()
        .replacing(CSV, "version: 0.1.0", "version: 0.1")
        .replacing(CSV, "verbs: [get]", "verbs: get")
        .replacing(CSV, "replicas: 1", "replicas: one")
        .replacing(CSV, "- name: operator", "- name: operator\n                    env: [{name: A, value: 1}]\n                    resources: {limits: {cpu: 1, memory: 5MB}}");
    let findings = files.check_without_lint(Rules::Standard).unwrap().findings;
    let pod = "spec.install.spec.deployments[0].spec.template.spec";
    let expected = [
        (8, "spec.version is the number 0.1, but must be a semantic version in a string, such as \"1.2.0\"".to_owned()),
        (33, "spec.install.spec.clusterPermissions[0].rules[0].verbs is the string \"get\", but must be a list".into()),
        (37, "spec.install.spec.deployments[0].spec.replicas is the string \"one\", but must be a whole number".into()),
        (51, format!("{pod}.containers[0].env[0].value is the number 1, but must be a string; put it in quotes")),
        (52, format!("{pod}.containers[0].resources.limits.memory is the string \"5MB\", but must be a quantity such as 100m or 64Mi")),
    ];
    let found = findings.into_iter().map(|finding| (finding.line().unwrap(), finding.message));
    assert_eq!(found.collect::<Vec<_>>(), expected);
}

#[test]
fn a_merge_key_may_have_its_tag() {
    let text =
        format!("{}a: &a {{b: 1}}\nc: {{!!merge <<: *a}}\nd: {{'<<': *a}}\n", config_map("a"));
    let value =
        demo().with("manifests/z.yaml", text).valid().entries.pop().unwrap().value().unwrap();
    assert_eq!([&value["c"]["b"], &value["d"]["<<"]["b"]], [1, 1]);
}

#[test]
fn a_csv_may_be_as_loose_as_go_allows() {
    let files = demo()
        .replacing(CSV, "version: 0.1.0", "version: v01.2\n  keywords: [null]\n  links:\n  unknown: [1]")
        .replacing(CSV, "replicas: 1", "replicas: 1.0\n            strategy: {rollingUpdate: {maxSurge: 1}}")
        .replacing(CSV, "- name: operator", "- name: operator\n                    args: [null]\n                    resources: {limits: {cpu: 0.5}}");
    assert_eq!(files.codes(), []);
    assert_eq!(parse_version("v01.2"), Some(semver::Version::new(1, 2, 0)));
    assert_eq!(["", "1.2-rc", "1.2.3.4", "latest"].map(parse_version), [None, None, None, None]);
}

#[test]
fn the_fields_of_a_csv_match_in_any_case() {
    let fields = [
        ("apiVersion", "ApiVersion"),
        ("install:", "Install:"),
        ("serviceAccountName: demo\n          r", "serviceaccountname: demo\n          r"),
    ];
    let files = fields.iter().fold(demo(), |files, (usual, odd)| files.replacing(CSV, usual, odd));
    assert_eq!(files.codes(), []);
    assert_eq!(format!("{:?}", files.valid().csv), format!("{:?}", demo().valid().csv));
}

#[test]
fn standing_in_for_opm_lets_nothing_that_olm_never_saw_do_harm() {
    let unseen = |text: &str| utf16(&format!("\u{feff}{text}"), u16::to_le_bytes);
    let pod = config_map("a").replace("ConfigMap", "Pod");
    let files = demo()
        .with("manifests/w.yaml", unseen(&config_map("demo-settings")))
        .with("manifests/x.yaml", unseen("kind: Secret"))
        .with("manifests/y.yaml", format!("%YAML 1.1\n---\n{pod}"))
        .with("manifests/z.yaml", unseen(&demo().text(CSV).replace("demo.v0.1.0", "later")));
    let bundle = files.check_without_lint(Rules::Opm).unwrap().bundle.unwrap();
    assert_eq!(bundle.entries, demo().valid().entries);
}

#[test]
fn standing_in_for_opm_refuses_only_what_olm_would() {
    let later_csv = demo().text(CSV).replace("demo.v0.1.0", "later");
    let hidden = later_csv.replace("later", "hidden");
    let files = demo()
        .replacing(ANNOTATIONS, "registry+v1", "plain")
        .with("manifests/broken.yaml", "a: [")
        .with("manifests/z.yaml", later_csv.clone())
        .with("manifests/zz.yaml", format!("{}---\nkind: Pod\n---\n{hidden}", config_map("a")));
    assert!(files.check_without_lint(Rules::Standard).unwrap().bundle.is_none());
    let bundle = files.check_without_lint(Rules::Opm).unwrap().bundle.unwrap();
    assert_eq!(bundle.name(), "later");
    assert_eq!(content(&bundle, "broken.yaml"), b"a: [");
    assert_eq!(bundle.entries.iter().filter(|entry| entry.key.starts_with("zz")).count(), 1);
    let unloadable = demo().replacing(CSV, "0.1.0\n  install", "1\n  install");
    assert!(unloadable.check_without_lint(Rules::Opm).unwrap().bundle.is_none());
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn keys_are_legal_unique_and_independent_of_order(
        names in prop::collection::btree_map("(\\.\\.|a{250})?[ab:é -]{1,2}(-2)?(\\.yaml)?", 1..4_usize, 1..12),
    ) {
        let mut files = demo();
        for (name, count) in &names {
            files = files.with(&format!("manifests/{name}"), vec![config_map("a"); *count].join("---\n"));
        }
        let bundle = files.valid();
        let keys: BTreeSet<_> = bundle.entries.iter().map(|entry| entry.key.as_str()).collect();
        prop_assert_eq!(keys.len(), 3 + names.values().sum::<usize>());
        for key in keys {
            let is_legal = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
            prop_assert!(is_legal && key.len() <= 253 && !key.starts_with(".."), "{}", key);
        }
        files.manifests.reverse();
        prop_assert_eq!(files.valid().entries, bundle.entries);
    }
}
