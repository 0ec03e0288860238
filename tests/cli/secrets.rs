//! No value of a Secret is printed, however its file is written or damaged.

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;

use crate::support::{Ran, Run, Scratch, unpacker};

/// A name that gives nothing away.
const FILE: &str = "manifests/extra.yaml";
const PASSWORD: &str = "zq7Xw9Kj2Vb4Qz8Jx3Wk";
const NUMBER: &str = "86420975318642097";
/// So much of a value counts as shown.
const PIECE: usize = 6;

/// Sound files. `PLAIN` and `BASE64` stand for values.
const FORMS: [&str; 10] = [
    "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\nstringData:\n  user: PLAIN\n  password: PLAIN\n",
    "apiVersion: v1\ndata:\n  password: BASE64\n  token: \"BASE64\"\nkind: Secret\nmetadata:\n  name: db\ntype: Opaque\n",
    "kind: Secret\napiVersion: v1\nstringData:\n  config: |\n    PLAIN\n    PLAIN\n  pin: 'NUMBER'\nmetadata:\n  name: db\n  namespace: a\n",
    r#"{"apiVersion":"v1","kind":"Secret","metadata":{"name":"db"},"stringData":{"a":"PLAIN","b":"NUMBER"}}"#,
    "{\n  \"apiVersion\": \"v1\",\n  \"data\": {\n    \"a\": \"BASE64\",\n    \"b\": \"BASE64\"\n  },\n  \"kind\": \"Secret\",\n  \"metadata\": {\n    \"name\": \"db\"\n  }\n}\n",
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {a: b}\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: db}\ndata: {a: BASE64, b: BASE64}\n---\napiVersion: v1\nkind: ServiceAccount\nmetadata: {name: b}\n",
    "apiVersion: v1\nkind: List\nitems:\n- apiVersion: v1\n  kind: Secret\n  metadata: {name: db}\n  stringData:\n    password: PLAIN\n",
    "x: [&kind Secret, &value PLAIN]\napiVersion: v1\nkind: *kind\nmetadata: {name: db}\nstringData:\n  <<: {a: PLAIN}\n  b: *value\n",
    "# password: PLAIN\n---\napiVersion: v1\nkind: Secret\nmetadata:\n  annotations:\n    kubectl.kubernetes.io/last-applied-configuration: |\n      {\"kind\":\"Secret\",\"stringData\":{\"a\":\"PLAIN\"}}\n  name: db\ndata:\n  a: BASE64\n",
    r#"{"apiVersion":"v1","kind":"ServiceAccount","metadata":{"name":"a"}}{"apiVersion":"v1","kind":"Secret","metadata":{"name":"db"},"data":{"a":"BASE64"}}"#,
];
const SLIPS: [&str; 26] = [
    " ", "  ", "\t", "\n", "\n---\n", ":", ": ", "\"", "'", "\\", "{", "}", "[", "]", ",", "#",
    "&", "*", "!", "@", "%", "- ", "? ", "\u{a0}", "\u{e9}", "\u{1}",
];

fn filled(form: &str) -> String {
    let encoded = BASE64_STANDARD.encode(PASSWORD);
    form.replace("PLAIN", PASSWORD).replace("BASE64", &encoded).replace("NUMBER", NUMBER)
}

/// The first line of `output` that holds a piece of a value.
fn leak(output: &str) -> Option<&str> {
    let values = [PASSWORD, NUMBER, &BASE64_STANDARD.encode(PASSWORD)].map(str::to_owned);
    let pieces = values.iter().flat_map(|value| value.as_bytes().windows(PIECE));
    let mut pieces = pieces.map(|piece| str::from_utf8(piece).unwrap());
    let piece = pieces.find(|piece| output.contains(piece))?;
    output.lines().find(|line| line.contains(piece))
}

#[track_caller]
fn shows_no_value(ran: Ran) -> Ran {
    assert_eq!(leak(&ran.stdout).or(leak(&ran.stderr)), None);
    ran
}

fn damage(text: &str, random: &mut Rng) -> String {
    let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
    let (index, other) = (random.usize(..lines.len()), random.usize(..lines.len()));
    let line = &mut lines[index];
    let at = line.floor_char_boundary(random.usize(..line.len()));
    match random.u8(..11) {
        0..=2 => line.insert_str(at, random.choice(SLIPS).unwrap()),
        3 => drop(line.remove(at)),
        4 => line.insert_str(0, &" ".repeat(random.usize(1..5))),
        5 => *line = line.trim_start_matches(' ').to_owned(),
        6 => *line = line.replacen(random.choice([": ", "\"", "'"]).unwrap(), " ", 1),
        7 => line.truncate(at),
        8 => drop(lines.remove(index)),
        9 => lines.insert(other, lines[index].clone()),
        _ => lines.swap(index, other),
    }
    lines.concat() + "\n"
}

/// As editors and shells save it.
fn encode(text: &str, random: &mut Rng) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    match random.u8(..16) {
        0 => text.replace('\n', "\r\n").into(),
        1 => text.replace('\n', "\r").into(),
        2 => marked.into(),
        3 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        4 => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        5 => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        6 => marked.chars().flat_map(|letter| u32::from(letter).to_le_bytes()).collect(),
        7 => text.chars().map(|letter| letter as u8).collect(),
        _ => text.into(),
    }
}

fn damaged_bundle(seed: u64) -> Scratch {
    let mut random = Rng::with_seed(seed);
    let mut text = filled(random.choice(FORMS).unwrap());
    for _ in 0..random.u8(1..=3) {
        text = damage(&text, &mut random);
    }
    let bundle = Scratch::demo();
    let file = if random.u8(..10) == 0 { "metadata/extra.yaml" } else { FILE };
    bundle.write(file, encode(&text, &mut random));
    bundle
}

#[test]
fn no_finding_about_a_damaged_secret_shows_a_value() {
    let bundles: Vec<Scratch> = (0..600).map(damaged_bundle).collect();
    for format in ["text", "json", "github"] {
        let mut command = unpacker();
        command.args(["validate", "-v", "-o", format]).args(bundles.iter().map(Scratch::path));
        shows_no_value(command.run()).exits(3).prints("unparsable-manifest").prints("not base64");
    }
}

#[test]
fn no_command_shows_a_value_of_a_damaged_secret() {
    let sound = Scratch::demo();
    sound.write(FILE, filled(FORMS[0]));
    for seed in 1000..1040 {
        let bundle = damaged_bundle(seed);
        bundle.write("termination-log", "");
        for words in [
            "inspect . -o json -n a",
            "unpack . --output-dir copy --log-format json",
            "render . -n a --output-dir rendered",
            "images .",
            "diff --all SOUND .",
        ] {
            let words = words.replace("SOUND", sound.path().to_str().unwrap());
            let mut command = unpacker();
            command.args(words.split(' ')).args(["-v", "--termination-log=termination-log"]);
            let ran = shows_no_value(command.current_dir(bundle.path()).run());
            assert!(matches!(ran.code, Some(0 | 3)), "{seed}: {ran:?}");
            assert_eq!(leak(&bundle.read("termination-log")), None, "{seed}");
        }
    }
}

fn with_secret(rest: &str) -> Scratch {
    let bundle = Scratch::demo();
    bundle.write(FILE, filled(&format!("apiVersion: v1\nkind: Secret\n{rest}")));
    bundle
}

#[test]
fn a_finding_about_a_secret_still_says_where_and_what() {
    for (rest, place, words) in [
        ("data:\n  pw: PLAIN!", "5:3", "the value of `pw` is not base64"),
        ("stringData:\n  pin: NUMBER", "5:8", "`pin` is a number, but must be a string; put it in"),
        ("stringData:\n  pw: PLAIN: a", "5:", "mapping values are not allowed"),
        ("stringData:\n  pw:PLAIN", "5:3", "`stringData` is a string, but must be a map"),
        ("stringData: {pw:PLAIN}", "4:14", "this key must be at most 253 letters"),
        ("stringData: {PLAIN, PLAIN}", "4:", "this key is here twice"),
    ] {
        let bundle = with_secret(&format!("metadata: {{name: db}}\n{rest}\n"));
        let ran = unpacker().args(["validate", "--strict"]).arg(bundle.path()).run();
        shows_no_value(ran).exits(3).prints(&format!("extra.yaml:{place}")).prints(words);
    }
}

#[test]
fn a_value_that_has_slipped_into_a_name_or_a_key_is_not_listed() {
    let named = with_secret("metadata:\n  name: db\n    PLAIN\n");
    let ran = unpacker().arg("inspect").arg(named.path()).run();
    shows_no_value(ran).exits(0).prints("Secret (1)").says("invalid-name");

    let old = with_secret("metadata: {name: db}\nstringData: {a: b}\n");
    let new = with_secret("metadata: {name: db}\nstringData: {a: c, PLAIN}\n");
    let ran = unpacker().args(["diff", "--all"]).args([old.path(), new.path()]).run();
    shows_no_value(ran).exits(0).prints("data.a changes").prints("data.(not shown) is added");
}

#[test]
fn another_object_keeps_its_message_beside_a_secret_and_its_excerpt_in_another_file() {
    let other = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {port: 8080}\n";
    let validate = |bundle: &Scratch| unpacker().arg("validate").arg(bundle.path()).run().exits(3);
    let together = with_secret(&format!("metadata: {{name: db}}\n---\n{other}"));
    validate(&together).prints("the number 8080").never_shows("data: {port: 8080}");
    let apart = with_secret("metadata: {name: db}\n");
    validate(apart.write("manifests/other.yaml", other)).prints("data: {port: 8080}");
}

#[test]
fn a_secret_among_a_csvs_examples_is_not_quoted() {
    let bundle = Scratch::demo();
    let examples = filled(r#"[{"kind": "Secret", "stringData": {"a": "PLAIN"},]"#);
    let annotated = format!("\nmetadata:\n  annotations: {{alm-examples: '{examples}'}}\n");
    let csv = bundle.read(Scratch::DEMO_CSV);
    let (head, rest) = csv.split_once("\nmetadata:\n").unwrap();
    let spec = &rest[rest.find("\nspec:").unwrap()..];
    bundle.write(Scratch::DEMO_CSV, format!("{head}{annotated}  name: demo.v0.1.0{spec}"));
    shows_no_value(unpacker().arg("validate").arg(bundle.path()).run()).prints("invalid-examples");
}
