//! Checks the Kubernetes types inside a CSV by decoding them with k8s-openapi.
//!
//! The node is written as JSON with one value to a line, so the line in a decoding error tells
//! which value is at fault. That one is then left out, and the next fault is looked for.

use std::ptr;

use serde::de::DeserializeOwned;

use crate::yaml::{Meaning, Member, Node, Value, write_scalar};

pub type Decoder = fn(&[u8]) -> serde_json::Result<()>;

pub fn decode<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<()> {
    serde_json::from_slice::<T>(json).map(drop)
}

pub fn check(decoder: Decoder, root: &Node<'_>, path: &str, faults: &mut Faults) {
    let mut faulty = Vec::new();
    while faults.len() < MAX_FAULTS {
        let mut lines =
            Lines { json: Vec::new(), nodes: Vec::new(), faulty: &faulty, bad_quantity: None };
        lines.write(root, false);
        let (node, wanted) = match (lines.bad_quantity, decoder(&lines.json)) {
            (Some(node), _) => (node, "a quantity such as 100m or 64Mi".into()),
            (None, Err(error)) => {
                let node = lines.nodes.get(error.line().saturating_sub(1));
                (node.copied().unwrap_or(root), expectation(&error))
            }
            (None, Ok(())) => return,
        };
        let path = format!("{path}{}", path_to(root, node).unwrap_or_default());
        faults.push(mismatch(node, &path, &wanted));
        if ptr::eq(node, root) {
            return;
        }
        faulty.push(node);
    }
}

struct Lines<'n, 'a, 'f> {
    json: Vec<u8>,
    /// The node that each line starts or ends.
    nodes: Vec<&'n Node<'a>>,
    faulty: &'f [&'n Node<'a>],
    bad_quantity: Option<&'n Node<'a>>,
}

impl<'n, 'a> Lines<'n, 'a, '_> {
    fn write(&mut self, node: &'n Node<'a>, holds_quantities: bool) {
        self.nodes.push(node);
        match &node.value {
            // Go takes a number for a quantity too, and parses it; k8s-openapi does neither.
            Value::Scalar(meaning, text) if holds_quantities => {
                let is_odd_text = *meaning == Meaning::Text && !is_quantity(text);
                if is_odd_text || matches!(meaning, Meaning::Bool(_)) {
                    self.bad_quantity.get_or_insert(node);
                }
                write_scalar(&mut self.json, Meaning::Text, text);
            }
            Value::Scalar(meaning, text) => write_scalar(&mut self.json, *meaning, text),
            Value::List(all) => self.write_all(*b"[]", all.iter().map(|it| (None, it)), false),
            Value::Map(members) => {
                let children = members.iter().map(|member| (Some(&*member.key), &member.node));
                self.write_all(*b"{}", children, holds_quantities);
            }
        }
    }

    fn write_all(
        &mut self,
        [open, close]: [u8; 2],
        children: impl Iterator<Item = (Option<&'n str>, &'n Node<'a>)>,
        of_quantities: bool,
    ) {
        self.json.push(open);
        let faulty = self.faulty;
        let is_kept =
            |node: &Node<'a>| !node.is_null() && !faulty.iter().any(|it| ptr::eq(*it, node));
        for (index, (key, node)) in children.filter(|(_, node)| is_kept(node)).enumerate() {
            self.json.extend((index > 0).then_some(b','));
            self.json.push(b'\n');
            if let Some(key) = key {
                write_scalar(&mut self.json, Meaning::Text, key);
                self.json.push(b':');
            }
            // A label may have any of these names, but its value is never a map.
            let is_map = matches!(node.value, Value::Map(_));
            let names_quantities = match key {
                Some("limits" | "requests" | "overhead") => is_map,
                Some("sizeLimit" | "divisor") => {
                    node.text().is_none_or(|text| text.starts_with(|c: char| c.is_ascii_digit()))
                }
                _ => false,
            };
            self.write(node, of_quantities || names_quantities);
        }
        // The space keeps a decoder that looks one byte ahead on this line.
        self.json.extend([b' ', close]);
    }
}

fn is_quantity(text: &str) -> bool {
    let text = text.trim();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let digits = |c: char| c.is_ascii_digit();
    let fraction = unsigned.trim_start_matches(digits);
    let suffix = fraction.strip_prefix('.').unwrap_or(fraction).trim_start_matches(digits);
    let units =
        ["", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let is_exponent = suffix.strip_prefix(['e', 'E']).is_some_and(|it| it.parse::<i64>().is_ok());
    !text.is_empty() && (units.contains(&suffix) || is_exponent)
}

/// serde's expectation in a manifest's words.
fn expectation(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let expected = message.rsplit_once("expected ").and_then(|it| it.1.rsplit_once(" at line"));
    match expected.map(|(expected, _)| expected) {
        Some("a sequence") => "a list",
        Some("a boolean") => "true or false",
        Some("i32" | "i64") => "a whole number",
        Some("IntOrString" | "a 32-bit integer") => "a whole number or a string",
        Some("Quantity") => "a quantity such as 100m or 64Mi",
        Some(expected @ ("a string" | "a map")) => expected,
        Some(name) if name != "Time" && name.chars().all(char::is_alphanumeric) => "a map",
        _ => "a time such as 2024-01-02T03:04:05Z",
    }
    .into()
}

fn path_to<'a>(from: &Node<'a>, to: &Node<'a>) -> Option<String> {
    if ptr::eq(from, to) {
        return Some(String::new());
    }
    let mut items = from.items().iter().enumerate();
    let in_list = items.find_map(|(index, item)| Some(format!("[{index}]{}", path_to(item, to)?)));
    let in_map = |it: &Member<'a>| Some(format!(".{:.60}{}", it.key, path_to(&it.node, to)?));
    in_list.or_else(|| from.members().iter().find_map(in_map))
}

/// More than a page of faults in one object helps nobody, and costs time to place.
pub const MAX_FAULTS: usize = 25;

/// An offset in the document, and what is wrong there.
pub type Faults = Vec<(usize, String)>;

pub fn mismatch(node: &Node<'_>, path: &str, wanted: &str) -> (usize, String) {
    let needs_quotes = wanted == "a string" && node.typed().is_some();
    let hint = if needs_quotes { "; put it in quotes" } else { "" };
    (node.at, format!("{path} is {}, but must be {wanted}{hint}", node.describe()))
}
