//! Finds each place where a CSV or a shipped workload names an image. No I/O.

use std::ops::Range;

use serde_json::Value;

use super::words::{Hint, Unreadable, read_declared, read_word, words_in};
use crate::bundle::{Bundle, CRD_KIND, CSV_KIND, Entry};
use crate::error::Result;
use crate::k8s::Json;
use crate::oci::reference::Reference;
use crate::olm::Csv;
use crate::toolbox::bundle::CSV_DEPLOYMENTS;
use crate::toolbox::json::item_pointers;

/// Where workloads have their pod. Going by place and not by kind finds those of other APIs too.
const POD_SPECS: [&str; 4] =
    ["/spec", "/template/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];

/// A text that stands for an image.
pub struct Mention {
    /// The JSON pointer of the string that holds it.
    pub pointer: String,
    /// Where it is in that string.
    pub range: Range<usize>,
    pub text: String,
    pub image: Result<Reference, Unreadable>,
    /// Whether only its form speaks for an image, and not the name of its flag or variable.
    pub is_guess: bool,
}

impl Mention {
    /// The JSON pointer of the field that holds it. For an argument, that is the whole list.
    pub fn field(&self) -> &str {
        match self.pointer.rsplit_once('/') {
            Some((list, last)) if last.parse::<usize>().is_ok() => list,
            _ => &self.pointer,
        }
    }

    /// For a field whose whole value is meant as an image. Returns `None` if it is blank.
    fn declared(pointer: String, text: &str) -> Option<Self> {
        let image = read_declared(text)?;
        Some(Self { pointer, range: 0..text.len(), text: text.into(), image, is_guess: false })
    }
}

/// Each with the name of the object that holds it, which is empty for the CSV.
pub fn mentions_in_bundle(bundle: &Bundle) -> Result<Vec<(String, Mention)>> {
    let mut mentions = Vec::new();
    for mention in mentions_in_csv(&bundle.decoded_csv()?) {
        mentions.push((String::new(), mention));
    }
    for (key, entry) in bundle.shipped() {
        if may_be_workload(entry) {
            for mention in mentions_in_workload(&entry.decoded()?) {
                mentions.push((format!("{} {}", key.kind, key.name), mention));
            }
        }
    }
    Ok(mentions)
}

/// A CRD has no pod, and can take long to parse.
pub fn may_be_workload(entry: &Entry) -> bool {
    entry.object.is_some() && !entry.is_of_kind(CSV_KIND) && !entry.is_of_kind(CRD_KIND)
}

/// Those in one string are in their order. The fields of `csv` must have their usual letter case.
pub fn mentions_in_csv(csv: &Value) -> Vec<Mention> {
    let mut declared = vec!["/metadata/annotations/containerImage".to_owned()];
    for related in item_pointers(csv, "/spec/relatedImages") {
        declared.push(format!("{related}/image"));
    }

    let mut mentions = declared_at(csv, declared);
    for deployment in item_pointers(csv, CSV_DEPLOYMENTS) {
        mentions.extend(mentions_in_pod(csv, &format!("{deployment}/spec/template/spec")));
    }
    mentions
}

/// Those in one string are in their order. An object without a pod has none.
pub fn mentions_in_workload(object: &Value) -> Vec<Mention> {
    POD_SPECS.into_iter().flat_map(|pod| mentions_in_pod(object, pod)).collect()
}

/// `pod` is the JSON pointer of a pod's spec.
fn mentions_in_pod(object: &Value, pod: &str) -> Vec<Mention> {
    let in_pod = |list| item_pointers(object, &format!("{pod}/{list}"));
    let mut declared = Vec::new();
    let mut mentions = Vec::new();
    for volume in in_pod("volumes") {
        declared.push(format!("{volume}/image/reference"));
    }
    for container in [in_pod("initContainers"), in_pod("containers")].concat() {
        declared.push(format!("{container}/image"));
        mentions.extend(mentions_in_command_line(object, &container));
        for pointer in item_pointers(object, &format!("{container}/env")) {
            if let Some(variable) = object.pointer(&pointer) {
                mentions.extend(mentions_in_variable(variable, &pointer));
            }
        }
    }
    mentions.extend(declared_at(object, declared));
    mentions
}

fn declared_at(object: &Value, pointers: Vec<String>) -> Vec<Mention> {
    let mut mentions = Vec::new();
    for pointer in pointers {
        let text = text_at(object, &pointer);
        mentions.extend(Mention::declared(pointer, text));
    }
    mentions
}

/// `variable` is an item of a container's `env`, and is at `pointer`.
pub fn mentions_in_variable(variable: &Value, pointer: &str) -> Vec<Mention> {
    let (name, value) = (variable.text("name"), variable.text("value"));
    let is_declared = Csv::is_image_variable(name);
    let hint = Hint::of(name);

    if value.is_empty() && is_set_elsewhere(variable) && (is_declared || hint == Hint::IsImage) {
        let why = "its value is not in the bundle";
        let fault = if is_declared { Unreadable::Invalid(why) } else { Unreadable::Doubtful(why) };
        let text = format!("$({name})");
        return vec![Mention {
            pointer: pointer.into(),
            range: 0..0,
            text,
            image: Err(fault),
            is_guess: false,
        }];
    }

    let pointer = format!("{pointer}/value");
    if is_declared {
        return Mention::declared(pointer, value).into_iter().collect();
    }
    // The name speaks for a single word, and not for each word of a list or a document.
    let hint = if words_in(value).len() > 1 { hint.min(Hint::AboutImages) } else { hint };
    mentions_in_text(&pointer, value, hint, &mut None)
}

/// A copy of the annotation `containerImage` is no further image.
fn is_set_elsewhere(variable: &Value) -> bool {
    let field = variable.text("valueFrom/fieldRef/fieldPath");
    variable.at("valueFrom").is_object() && field != "metadata.annotations['containerImage']"
}

fn mentions_in_command_line(object: &Value, container: &str) -> Vec<Mention> {
    let mut mentions = Vec::new();
    let mut flag = None;
    for list in ["command", "args"] {
        for pointer in item_pointers(object, &format!("{container}/{list}")) {
            let argument = text_at(object, &pointer);
            mentions.extend(mentions_in_text(&pointer, argument, Hint::None, &mut flag));
        }
    }
    mentions
}

/// `flag` is the hint of a flag that still lacks its value, which may be in the next argument.
fn mentions_in_text(
    pointer: &str,
    text: &str,
    hint: Hint,
    flag: &mut Option<Hint>,
) -> Vec<Mention> {
    let mut mentions = Vec::new();
    // The end of the last word, and the hint that it had from a flag.
    let mut previous: Option<(usize, Hint)> = None;
    for (range, word) in words_in(text) {
        let continued = previous
            .take()
            .and_then(|(end, earlier)| hint_across(text.get(end..range.start)?, earlier));
        if word.starts_with('-') {
            // A bare dash starts an item of a list in YAML.
            *flag = if word == "-" { None } else { Some(Hint::of(&word)) };
            continue;
        }
        let of_flag = flag.take().or(continued.map(|continued| continued.max(hint)));
        previous = of_flag.map(|of_flag| (range.end, of_flag));
        if let Some(image) = read_word(&word, of_flag.unwrap_or(hint)) {
            let is_guess = hint == Hint::None && of_flag.unwrap_or(hint) == Hint::None;
            mentions.push(Mention { pointer: pointer.into(), range, text: word, image, is_guess });
        }
    }
    if text.is_empty() || text.ends_with('=') {
        *flag = None;
    }
    mentions
}

/// What is left of a flag's hint for the word after `gap`. Returns `None` if its value has ended.
fn hint_across(gap: &str, hint: Hint) -> Option<Hint> {
    if gap == "," {
        Some(hint)
    } else if gap == "=" || gap.contains(',') {
        // These may also lead to something else, such as the next argument of a list in JSON.
        Some(hint.min(Hint::AboutImages))
    } else {
        None
    }
}

fn text_at<'a>(json: &'a Value, pointer: &str) -> &'a str {
    json.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// An invalid mention is marked with `!`, and a doubtful one with `?`.
    fn show(mentions: Vec<Mention>) -> String {
        let show_one = |Mention { text, image, .. }| match image {
            Ok(_) => text,
            Err(Unreadable::Invalid(_)) => format!("!{text}"),
            Err(Unreadable::Doubtful(_)) => format!("?{text}"),
        };
        mentions.into_iter().map(show_one).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_variable_is_read_by_its_name_and_its_value() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for (name, value, expected) in [
            ("RELATED_IMAGE_A", "redis", "redis"),
            ("RELATED_IMAGE_A", "oci://a.io/b:1", "oci://a.io/b:1"),
            ("RELATED_IMAGE_A", "a.io/b:to do", "!a.io/b:to do"),
            ("RELATED_IMAGE_A", " ", ""),
            ("BUILDER", "a.io/b:1", "a.io/b:1"),
            ("BUILDER", "b@DIGEST", "b@DIGEST"),
            ("BUILDER", "a.io/b:$(TAG)", "!a.io/b:$(TAG)"),
            ("VERSIONS", r#"[{"é":"a.io/b:1"},{"i": "a.io/b:2"}]"#, "a.io/b:1 a.io/b:2"),
            ("A_IMAGES", "1.0=a/b:1\n2.0=a/b:2\n", "a/b:1 a/b:2"),
            ("A_IMAGES", "- team/y1:1\n- team/y2:1", "team/y1:1 team/y2:1"),
            ("CONFIG", "{image: h:5000/flow:1}", "h:5000/flow:1"),
            ("CONFIG", "{a: {b: a.io/b:1}} {a.io/c:1}", "a.io/b:1 a.io/c:1"),
            ("CONFIG", r#""{\"i\":\"h:5000/esc:1\"}""#, "h:5000/esc:1"),
            ("CONFIG", r#"{"i":"h:5000\/t\/g:1","u":"https:\/\/a.io\/b:1"}"#, "h:5000/t/g:1"),
            ("CONFIG", r"a.io/b:1\na.io/c:1\u003da.io/d:1\", "a.io/b:1 a.io/c:1 a.io/d:1"),
            ("CONFIG", r"\é {é} \u00é }{ {", ""),
            ("BUILDER", "${X:-h:5000/h:1} ${X:=a.io/b:1}", "h:5000/h:1 a.io/b:1"),
            ("BUILDER", "${X:-${Y-a.io/b:1}}", "a.io/b:1"),
            ("BUILDER", "a.io/b:${TAG}", "!a.io/b:${TAG}"),
            ("BUILDER", "a.io/b:v{n} {zone}a.io/b:1 ${ZONE}a.io/b:1", ""),
            ("JAVA_OPTS", "-Da.image=b:1 -Dc=d:1", "b:1"),
            ("A_IMAGE", "memcached:1.5", "memcached:1.5"),
            ("A_IMAGE", "$(HOST)/b:1", "!$(HOST)/b:1"),
            ("A_IMAGE", "a.io/b@sha256:short", "!a.io/b@sha256:short"),
            ("A_IMAGE", "a.io/b", "?a.io/b"),
            ("A_IMAGE", "DIGEST", "?DIGEST"),
            ("A_IMAGE", "$(RELATED_IMAGE_A)", ""),
            ("A_IMAGE", "https://a.io/disk.iso", ""),
            ("PULL_IMAGE", "true", ""),
            ("IMAGE_REGISTRY", "registry:5000", ""),
            ("IMAGE_REGISTRY", "a.io:5000/team", ""),
            ("ADDRESS", "0.0.0.0:8080", ""),
            ("ALLOW", "10.0.0.0/8:443", ""),
            ("DOMAIN", "knative.dev/sources", ""),
            ("ROLE", "team/role:admin", ""),
            ("TAINT", "a.io/gpu:NoSchedule", ""),
            ("LABEL", "app.kubernetes.io/name:a", ""),
            ("DATABASE", "postgres://a.io/b:1", ""),
        ] {
            let variable = json!({"name": name, "value": value.replace("DIGEST", &digest)});
            let found = show(mentions_in_variable(&variable, ""));
            assert_eq!(found.replace(&digest, "DIGEST"), expected, "{name}={value}");
        }
    }

    #[test]
    fn an_image_that_comes_from_elsewhere_is_not_passed_over() {
        let secret = json!({"secretKeyRef": {"name": "a", "key": "b"}});
        let copy = json!({"fieldRef": {"fieldPath": "metadata.annotations['containerImage']"}});
        for (name, from, expected) in [
            ("RELATED_IMAGE_A", &secret, "!$(RELATED_IMAGE_A)"),
            ("A_IMAGE", &secret, "?$(A_IMAGE)"),
            ("PASSWORD", &secret, ""),
            ("RELATED_IMAGE_A", &copy, ""),
        ] {
            let variable = json!({"name": name, "valueFrom": from});
            assert_eq!(show(mentions_in_variable(&variable, "")), expected);
        }
    }

    #[test]
    fn a_flag_speaks_for_its_own_value_alone() {
        for (args, expected) in [
            (json!(["--a-image=b:1", "c:1"]), "b:1"),
            (json!(["--images=team/a:1,team/b:1", "team/c:1"]), "team/a:1 team/b:1"),
            (json!(["--images", "x=team/a:1,y=team/b:1 team/c:1"]), "team/a:1 team/b:1"),
            (json!(["--a-image=a:1,b:1", "--roles=team/a:1,team/b:1"]), "a:1 b:1"),
            (json!([r#"["--a-image","a:1","host:80"]"#]), "a:1"),
            (json!(["--a-image", "b:1", "--listen", "c:1"]), "b:1"),
            (json!(["--a-image=", "c:1", "--b-image", "", "d:1"]), ""),
            (json!(["-c", "run --reloader=a.io/b:1 --a-image 'c:1'; d:1"]), "a.io/b:1 c:1"),
        ] {
            assert_eq!(show(mentions_in_command_line(&json!({"args": args}), "")), expected);
        }
    }
}
