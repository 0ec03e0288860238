//! The expected values are what OLM's own reader gave for each input.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value as Json, json};

use super::*;

pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

fn parsed(yaml: &str, detail: Detail) -> Result<Parsed<'_>, ParseError> {
    parse(&first_document(yaml).unwrap(), detail, &ParseBudget::default())
}

/// Gives the JSON of `v: VALUE`, and whether that JSON may be stored in place of the YAML.
fn value(value: &str) -> Option<(Json, bool)> {
    let yaml = format!("v: {value}\n");
    let whole = parsed(&yaml, Detail::Whole).ok();
    assert_eq!(whole.is_some(), parsed(&yaml, Detail::Outline).is_ok(), "{value}");
    let whole = whole.filter(|parsed| parsed.not_finite.is_none())?;
    let json: Json = serde_json::from_slice(&to_json(&whole.root)).unwrap();
    Some((json["v"].clone(), !whole.in_doubt))
}

#[test]
fn scalars_merges_and_aliases_mean_what_they_mean_to_go() {
    let cases = [
        ("[yes, N, oN, 'no', ~, Null]", json!([true, false, "oN", "no", null, null])),
        (
            "[017, 019, 0o17, 0xfF, -0b11, 0b-1, 1_0, +7, 0x-1]",
            json!([15, 19, 15, 255, -3, -1, 10, 7, "0x-1"]),
        ),
        (
            "[2.0, 2.50, 1e2, .5_0, ._5, 1e, 1e999, -0.0]",
            json!([2, 2.5, 100, 0.5, "._5", "1e", "1e999", 0]),
        ),
        ("[12:30, 2020-02-20, 1.2.3, +inf]", json!(["12:30", "2020-02-20", "1.2.3", "+inf"])),
        ("18446744073709551615", json!(u64::MAX)),
        ("[!!str 2, !!int '3', !!float 4]", json!(["2", 3, 4])),
        ("{2: a, off: b, 2.5: c}", json!({"2": "a", "false": "b", "2.5": "c"})),
        ("{a: 1, b: 2, a: 3}", json!({"a": 3, "b": 2})),
        ("{a: 0, <<: {a: 1, b: 1}, b: 2}", json!({"a": 1, "b": 2})),
        ("{<<: [{a: 1}, {a: 2, b: 2}]}", json!({"a": 1, "b": 2})),
        ("{'<<': {a: 1}}", json!({"<<": {"a": 1}})),
        ("[[[&a {b: [1]}]], {<<: *a}, *a]", json!([[[{"b": [1]}]], {"b": [1]}, {"b": [1]}])),
        ("|\r\n  a\r\n  b\r", json!("a\nb\n")),
    ];
    for (yaml, expected) in cases {
        assert_eq!(value(yaml), Some((expected, true)), "{yaml}");
    }
}

#[test]
fn what_go_refuses_is_refused() {
    let values = [".inf", "-.INF", ".nan", "!!int x", "!!timestamp x", "&a [*a]", "&a.b 1"];
    let keys = ["{~: a}", "{[a]: b}", "{<<: 1}", "{\"a\"\n : b}"];
    let characters = ["a\u{7f}", "a\u{2028}b", "[a?b]", "[:a]", r#""\/""#, r#""\ud83d\ude00""#];
    let lines = ["a\n---x", "a\n\t", "'a'\n \t\nb: 1", "a\n\t# c", "\n  -\ta", "|\n  \ta"];
    for yaml in [&values[..], &keys, &characters, &lines].concat() {
        assert_eq!(value(yaml), None, "{yaml:?}");
    }
}

#[test]
fn tabs_and_escapes_that_go_takes_are_taken() {
    let tabs = ["a\tb", "\ta", "a\t# c", "a\n  \t\nb: 1", "[a,\tb]", "|\n  a\n  \tb", "|2\n  \ta"];
    for yaml in tabs.into_iter().chain([r#""\\/""#]) {
        assert!(value(yaml).is_some(), "{yaml:?}");
    }
}

#[test]
fn what_go_may_read_differently_is_taken_but_in_doubt() {
    let respelled = ["'a'#c", "|#c\n  a", "\n|\n  a", r#""\'""#, "[\n\ta]", "a\n%YAML 1.1"];
    let values = ["'a\u{2028}  b'", "[?a]", "!!binary aGk=", "!local a"];
    let keys = ["{a:}", "{1: a, '1': b}", "{1e7: a}"];
    for yaml in [&respelled[..], &values, &keys].concat() {
        assert_eq!(value(yaml).map(|(_, is_certain)| is_certain), Some(false), "{yaml:?}");
    }
}

#[test]
#[ignore = "needs BUNDLE_CORPUS"]
fn every_scalar_of_the_corpus_reads_as_in_olm() {
    let path = format!("{}/expected/yaml-scalars.tsv", std::env::var("BUNDLE_CORPUS").unwrap());
    let table = std::fs::read_to_string(path).unwrap();
    // The table went through Go's floats once more on its way out.
    let rounded = |json: Json| json.as_f64().map_or(json, Json::from);
    for (yaml, json) in table.lines().skip(1).map(|line| line.split_once('\t').unwrap()) {
        let read = value(yaml).map(|(json, _)| rounded(json));
        assert_eq!(read, serde_json::from_str(json).ok().map(rounded), "{yaml}");
    }
    assert!(table.lines().count() > 50);
}

#[test]
fn files_are_cut_where_kubernetes_cuts_them() {
    let cases: [(&str, &[&str], Option<BadStartKind>); 12] = [
        ("a: 1", &["a: 1"], None),
        ("\u{feff}--- # c\r\na: 1\r\n---\r\n\r\n", &["a: 1\r\n"], None),
        ("a: 1\n...\nb: 2\n---\n# c\n---\n\u{feff}c: 3\n", &["a: 1\n", "b: 2\n", "c: 3\n"], None),
        ("a: |\n  ---\n", &["a: |\n  ---\n"], None),
        ("{\"a\": 1}\n{\"b\": 2} # c", &["{\"a\": 1}", "{\"b\": 2}"], None),
        ("# c\n", &[], None),
        ("\n---\na: 1\n", &["a: 1\n"], Some(BadStartKind::EmptyDocument)),
        ("---\n---\na: 1\n", &["a: 1\n"], Some(BadStartKind::EmptyDocument)),
        ("%YAML 1.2\n---\na: 1\n", &["a: 1\n"], Some(BadStartKind::Directive)),
        ("--- {a: 1}\n", &["{a: 1}\n"], Some(BadStartKind::CrowdedMarker)),
        ("---\ra: 1\r", &["a: 1\r"], Some(BadStartKind::CrowdedMarker)),
        ("a: 1\n--- b: 2\n", &["a: 1\n", "b: 2\n"], Some(BadStartKind::CrowdedMarker)),
    ];
    for (file, expected_texts, expected_bad_start) in cases {
        let Split { documents, bad_start } = split(file, 10);
        let texts: Vec<_> = documents.iter().map(|document| document.text).collect();
        assert_eq!(texts, expected_texts, "{file:?}");
        assert_eq!(bad_start.map(|bad_start| bad_start.kind), expected_bad_start, "{file:?}");
    }
}

#[test]
fn nesting_stops_after_256_levels_even_through_aliases() {
    let nested = |depth, inner: &str| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    let is_limit =
        |yaml: &str| matches!(parsed(yaml, Detail::Outline), Err(ParseError::Limit { .. }));
    assert!(parsed(&nested(256, "a"), Detail::Whole).is_ok());
    assert!(is_limit(&nested(257, "a")));
    assert!(is_limit(&"[".repeat(100_000)));
    assert!(is_limit(&"- ".repeat(100_000)));
    assert!(is_limit(&format!("[&a {}, {}]", nested(200, "a"), nested(200, "*a"))));
}

#[test]
fn json_keeps_its_tokens_when_minified() {
    let json = "{ \"a b\\\\\" : [ 1.50, \"\\\" \" ]\r\n}";
    assert_eq!(minify_json(json), br#"{"a b\\":[1.50,"\" "]}"#);
}

const GENERATED: &str = r#"kind: A
spec:
  a: plain text
    on two lines
  b: |-
    block: # text

      more
  c:
  - d: 'it''s
      quoted'
    "on": {}
  - "a \" and \
    \ more"
  - - "\u00e9\t"
    - 1.5
  # comment
  d: >
    folded
    text
      kept

    end

  e:
    - http://a#b
    - -1
status:
  f: []
  g:
"#;

/// Returns whether the fast reader took the document. If it did, this asserts that every offset,
/// type and count is the same as the parser's.
#[track_caller]
fn fast_reader_agrees(yaml: &str) -> bool {
    if dialect::check_text(yaml) != Ok(false) {
        return false;
    }
    let took_outline = fast_reader_agrees_in(yaml, Detail::Outline);
    let took_whole = fast_reader_agrees_in(yaml, Detail::Whole);
    if !took_outline || !took_whole {
        return false;
    }
    let (whole, _) = fast::read(yaml, Detail::Whole).unwrap();
    let (abridged, _) = fast::read(yaml, Detail::Abridged(|_, _| true)).unwrap();
    assert_is_abridgement(&whole.root, &abridged.root);
    let bytes = to_json(&abridged.root).len() + abridged.abridged_bytes;
    assert_eq!(bytes, to_json(&whole.root).len(), "{yaml:.2000}");
    true
}

#[track_caller]
fn fast_reader_agrees_in(yaml: &str, detail: Detail) -> bool {
    let Some((fast, values)) = fast::read(yaml, detail) else { return false };
    let budget = ParseBudget::with_max_values(values);
    let parsed = reader::read_yaml(yaml, detail, &budget);
    assert!(budget.spend_values(1, 0).is_err(), "fewer than {values} values in {yaml:.2000}");
    let fast = format!("{:?}", Ok::<_, ParseError>(fast));
    let parsed = format!("{parsed:?}");
    // A whole CRD is too long to show, so only the text around the first difference is compared.
    let same = fast.bytes().zip(parsed.bytes()).take_while(|(left, right)| left == right).count();
    let near =
        |all: &str| format!("{:.200}", &all[all.floor_char_boundary(same.saturating_sub(100))..]);
    assert_eq!(near(&fast), near(&parsed), "{yaml:.2000}");
    true
}

#[track_caller]
fn assert_is_abridgement(whole: &Node<'_>, abridged: &Node<'_>) {
    assert_eq!(whole.at, abridged.at);
    assert_eq!(whole.text().map(str::is_empty), abridged.text().map(str::is_empty));
    assert_eq!(whole.integer(), abridged.integer());
    assert_eq!(whole.is_null(), abridged.is_null());
    let whole_text = whole.as_written().unwrap_or_default();
    assert!(whole_text.starts_with(abridged.as_written().unwrap_or_default()));
    for (whole, abridged) in whole.members().iter().zip(abridged.members()) {
        assert_is_abridgement(&whole.node, &abridged.node);
    }
    for (whole, abridged) in whole.items().iter().zip(abridged.items()) {
        assert_is_abridgement(whole, abridged);
    }
}

#[test]
#[ignore = "needs BUNDLE_CORPUS"]
fn the_fast_reader_agrees_with_the_parser_on_published_manifests() {
    let files = format!("{}/bundles/*/*/*", std::env::var("BUNDLE_CORPUS").unwrap());
    let mut all_bytes = 0;
    let mut fast_bytes = 0;
    for path in glob::glob(&files).unwrap() {
        let Ok(text) = std::fs::read_to_string(path.unwrap()) else { continue };
        for document in split(&text, usize::MAX).documents {
            all_bytes += document.text.len();
            if fast_reader_agrees(document.text) {
                fast_bytes += document.text.len();
            }
        }
    }
    assert!(
        fast_bytes > all_bytes / 10 * 8,
        "only {fast_bytes} of {all_bytes} bytes are read fast"
    );
}

#[test]
fn generated_yaml_needs_no_parser_and_still_hides_no_finding() {
    assert!(fast_reader_agrees(GENERATED));
    let duplicates = |yaml: String| parsed(&yaml, Detail::Outline).unwrap().duplicates.len();
    for repeat in ["spec: 1\n", "kind: B\n", "  f: 1\n", "  \"f\": 1\n"] {
        assert_eq!(duplicates(format!("{GENERATED}{repeat}")), 1);
    }
    assert_eq!(duplicates(format!("status: 1\n{GENERATED}")), 1);
}

#[test]
fn generated_values_that_are_not_kept_do_not_count_against_the_limit() {
    let keys: String = (0..=MAX_VALUES).map(|index| format!("    k{index}: a\n")).collect();
    let yaml = format!("spec:\n  selector:\n{keys}    text: |\n      a\n        \n      b");
    assert_eq!(parsed(&yaml, Detail::Outline).unwrap().values, 2);
    assert_eq!(parsed(&yaml, Detail::Wanted(|key| key == "spec")).unwrap().values, 2);
    assert!(matches!(parsed(&yaml, Detail::Whole), Err(ParseError::Limit { .. })));
}

#[test]
fn every_forbidden_character_is_found_at_every_offset() {
    for character in '\0'..='\u{a0}' {
        let is_forbidden = character.is_control() && !"\t\n\r\u{85}".contains(character);
        for offset in 0..17 {
            let text = format!("é{}{character}{}", "a".repeat(offset), "a".repeat(offset % 9));
            assert_eq!(dialect::check_text(&text).is_err(), is_forbidden, "{text:?}");
        }
    }
}

fn any_json() -> impl Strategy<Value = Json> {
    let text = || {
        prop_oneof![
            "(y|No|~|0o7|1_0|-|\\.5|a:|<<| a|a |#|1e3)",
            "[a-z \n\t:#'\"\\\\-]{0,12}",
            "(?s).{0,6}"
        ]
    };
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::from),
        any::<i64>().prop_map(Json::from),
        text().prop_map(Json::from)
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Json::from),
            prop::collection::btree_map(text(), inner, 0..4).prop_map(|members| json!(members)),
        ]
    })
}

fn edited() -> impl Strategy<Value = String> {
    let new = "[ \n:#'\"\\\\|>&*?{},.+a1é~-]{0,2}|\n {0,6}(- |a: |a:|\\.inf|#|\n|)";
    prop::collection::vec((0..GENERATED.len(), 0..3_usize, new), 1..3).prop_map(|edits| {
        let mut yaml = GENERATED.to_owned();
        for (at, length, new) in edits {
            let range = yaml.floor_char_boundary(at)..yaml.floor_char_boundary(at + length);
            yaml.replace_range(range, &new);
        }
        yaml
    })
}

/// Gives what lies under the wanted keys, with the offset of each key.
fn kept(node: &Node<'_>, wanted: fn(&str) -> bool) -> Json {
    match &node.value {
        Value::Scalar(..) => json!([node.as_written()]),
        Value::List(items) => items.iter().map(|item| kept(item, wanted)).collect(),
        Value::Map(members) => members
            .iter()
            .filter(|member| wanted(&member.key))
            .map(|member| json!([member.key, member.at, kept(&member.node, wanted)]))
            .collect(),
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn the_fast_reader_gives_the_parsers_result_or_none(yaml in edited()) {
        fast_reader_agrees(&yaml);
        let findings = |detail| parsed(&yaml, detail).map(|parsed| (parsed.duplicates, parsed.not_finite));
        prop_assert_eq!(findings(Detail::Outline), findings(Detail::Whole), "{}", yaml);
    }

    #[test]
    fn the_wanted_values_are_those_of_the_whole(yaml in edited()) {
        let wanted: [fn(&str) -> bool; 2] = [|key| key.len() % 2 == 0, |key| key.len() < 7];
        for wanted in wanted {
            let kept = |detail| parsed(&yaml, detail).map(|parsed| kept(&parsed.root, wanted));
            prop_assert_eq!(kept(Detail::Wanted(wanted)), kept(Detail::Whole), "{}", yaml);
        }
    }

    #[test]
    fn written_yaml_reads_back_the_same(inner in any_json()) {
        let written = json!({"v": inner});
        let yaml = to_yaml(&written);
        let read = to_json(&parsed(&yaml, Detail::Whole).unwrap().root);
        let abridged = parsed(&yaml, Detail::Abridged(|_, _| true)).unwrap();
        prop_assert!(json_exceeds(&abridged, read.len() - 1) && !json_exceeds(&abridged, read.len()));
        prop_assert_eq!(serde_json::from_slice::<Json>(&read).unwrap(), written, "{}", yaml);
    }
}
