//! Finds each place where a CSV names an image. No I/O.

use std::ops::Range;

use serde_json::Value;

use super::words::{Hint, Unreadable, read_declared, read_word, words_in};
use crate::k8s::Json;
use crate::oci::reference::Reference;
use crate::olm::Csv;
use crate::toolbox::bundle::CSV_DEPLOYMENTS;
use crate::toolbox::json::item_pointers;

/// A text that stands for an image.
pub struct Mention {
    /// The JSON pointer of the string that holds it.
    pub pointer: String,
    /// Where it is in that string.
    pub range: Range<usize>,
    pub text: String,
    pub image: Result<Reference, Unreadable>,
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
        Some(Self { pointer, range: 0..text.len(), text: text.into(), image })
    }
}

/// Those in one string are in their order. The fields of `csv` must have their usual letter case.
pub fn mentions_in_csv(csv: &Value) -> Vec<Mention> {
    let mut declared = vec!["/metadata/annotations/containerImage".to_owned()];
    for related in item_pointers(csv, "/spec/relatedImages") {
        declared.push(format!("{related}/image"));
    }

    let mut mentions = Vec::new();
    for deployment in item_pointers(csv, CSV_DEPLOYMENTS) {
        let in_pod = |list| item_pointers(csv, &format!("{deployment}/spec/template/spec/{list}"));
        for volume in in_pod("volumes") {
            declared.push(format!("{volume}/image/reference"));
        }
        for container in [in_pod("initContainers"), in_pod("containers")].concat() {
            declared.push(format!("{container}/image"));
            mentions.extend(mentions_in_command_line(csv, &container));
            for pointer in item_pointers(csv, &format!("{container}/env")) {
                if let Some(variable) = csv.pointer(&pointer) {
                    mentions.extend(mentions_in_variable(variable, &pointer));
                }
            }
        }
    }

    for pointer in declared {
        let text = text_at(csv, &pointer);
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
        let why = "its value is not in the CSV";
        let fault = if is_declared { Unreadable::Invalid(why) } else { Unreadable::Doubtful(why) };
        let text = format!("$({name})");
        return vec![Mention { pointer: pointer.into(), range: 0..0, text, image: Err(fault) }];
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

fn mentions_in_command_line(csv: &Value, container: &str) -> Vec<Mention> {
    let mut mentions = Vec::new();
    let mut flag = None;
    for list in ["command", "args"] {
        for pointer in item_pointers(csv, &format!("{container}/{list}")) {
            let argument = text_at(csv, &pointer);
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
    for (range, word) in words_in(text) {
        if word.starts_with('-') {
            *flag = Some(Hint::of(word));
        } else if let Some(image) = read_word(word, flag.take().unwrap_or(hint)) {
            mentions.push(Mention { pointer: pointer.into(), range, text: word.into(), image });
        }
    }
    if text.is_empty() || text.ends_with('=') {
        *flag = None;
    }
    mentions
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
            (json!(["--a-image", "b:1", "--listen", "c:1"]), "b:1"),
            (json!(["--a-image=", "c:1", "--b-image", "", "d:1"]), ""),
            (json!(["-c", "run --reloader=a.io/b:1 --a-image 'c:1'; d:1"]), "a.io/b:1 c:1"),
        ] {
            assert_eq!(show(mentions_in_command_line(&json!({"args": args}), "")), expected);
        }
    }
}
