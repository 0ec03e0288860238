//! Makes one small edit to one object, as an author might by mistake.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use fastrand::Rng;
use serde_json::{Value, json};

use super::originals::{CSV, Original};

/// The author chooses the keys of these maps, so all their members count as one field.
const MAPS: [&str; 11] = [
    "annotations",
    "binaryData",
    "data",
    "default",
    "label",
    "labels",
    "matchLabels",
    "nodeSelector",
    "properties",
    "selector",
    "stringData",
];
const UNITS: [&str; 8] = ["", "m", "Mi", "MB", "mi", "G", "s", "%"];
const NUMBERS: [i64; 9] = [-1, 0, 2, 101, 644, 65_536, 100_000, 1 << 31, 1 << 40];

pub struct Edited {
    pub object: Value,
    /// The object's kind, or the part of it that was edited.
    pub part: String,
    pub description: String,
}

impl Display for Edited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

/// One value within one of the originals.
#[derive(Clone)]
struct Place {
    original: usize,
    /// A JSON pointer to the list or the map that holds the value.
    parent: String,
    key: String,
}

impl Place {
    fn pointer(&self) -> String {
        format!("{}/{}", self.parent, self.key.replace('~', "~0").replace('/', "~1"))
    }
}

pub struct Editor<'a> {
    originals: &'a [Original],
    /// The places of each field, by its part and its path without positions.
    fields: BTreeMap<(String, String), Vec<Place>>,
}

impl<'a> Editor<'a> {
    pub fn new(originals: &'a [Original]) -> Self {
        let mut editor = Self { originals, fields: BTreeMap::new() };
        for (index, original) in originals.iter().enumerate() {
            editor.add_places(index, &original.object, "", "");
        }
        editor
    }

    fn add_places(&mut self, original: usize, parent: &Value, pointer: &str, field: &str) {
        let children: Vec<(String, &Value)> = match parent {
            Value::Array(items) => (0..).map(|index: u32| index.to_string()).zip(items).collect(),
            Value::Object(members) => members.iter().map(|(k, value)| (k.clone(), value)).collect(),
            _ => return,
        };
        let last_step = field.rsplit('/').next().unwrap();
        for (key, value) in children {
            let is_entry =
                parent.is_array() || (MAPS.contains(&last_step) && !key.starts_with("match"));
            let field = match last_step {
                // A keyword is the same field at any depth of a schema.
                "properties" => "/schema".to_owned(),
                _ if is_entry => format!("{field}/*"),
                _ => format!("{field}/{key}"),
            };
            let place = Place { original, parent: pointer.into(), key };
            let pointer = place.pointer();
            self.add_places(original, value, &pointer, &field);
            if let Some(part) = part_of(&self.originals[original].object, &pointer) {
                self.fields.entry((part, field)).or_default().push(place);
            }
        }
    }

    /// Half of the seeds take each part equally often, and the other half each field.
    pub fn edit(&self, seed: u64) -> Edited {
        let random = &mut Rng::with_seed(seed);
        let mut fields: Vec<_> = self.fields.iter().collect();
        if random.bool() {
            let mut parts: Vec<&String> = self.fields.keys().map(|(part, _)| part).collect();
            parts.dedup();
            let chosen = random.choice(parts).unwrap();
            fields.retain(|((part, _), _)| part == chosen);
        }
        loop {
            let ((part, field), places) = *random.choice(&fields).unwrap();
            let place = random.choice(places).unwrap();
            let original = &self.originals[place.original];
            let mut object = original.object.clone();
            if let Some(what) = self.change(&mut object, place, (part, field), random)
                && object != original.object
            {
                let description =
                    format!("seed {seed}, {}: {} {what:.120}", original.title, place.pointer());
                return Edited { object, part: part.clone(), description };
            }
        }
    }

    /// Returns `None` if the chosen kind of edit does not suit the place.
    fn change(
        &self,
        object: &mut Value,
        place: &Place,
        (part, field): (&str, &str),
        random: &mut Rng,
    ) -> Option<String> {
        let pointer = place.pointer();
        let value = object.pointer(&pointer)?.clone();
        let new_value = match random.u8(..12) {
            0 => {
                match object.pointer_mut(&place.parent)? {
                    Value::Array(items) => drop(items.remove(place.key.parse().ok()?)),
                    map => drop(map.as_object_mut()?.remove(&place.key)),
                }
                return Some("is dropped".into());
            }
            1 => return rename(object, place, misspelt(&place.key, random)),
            // OLM finds an object's name before it knows its type, and would plan a nameless step.
            2 if matches!(pointer.as_str(), "/metadata" | "/metadata/name") => return None,
            2 => return rename(object, place, in_another_case(&place.key, random)),
            3 => {
                object.pointer_mut(&place.parent)?.as_array_mut()?.push(value);
                return Some("is repeated".into());
            }
            4 => {
                let other = self.another_value(part, field, random);
                let (key, member) = random.choice(other.as_object()?)?;
                object.pointer_mut(&pointer)?.as_object_mut()?.insert(key.clone(), member.clone());
                return Some(format!("gains {key}: {member}"));
            }
            5 => self.another_value(part, field, random).clone(),
            6 | 7 => of_another_type(&value, random),
            _ => of_the_same_type(&value, random),
        };
        let what = format!("becomes {new_value}");
        *object.pointer_mut(&pointer)? = new_value;
        Some(what)
    }

    /// A value that the same field has somewhere else.
    fn another_value(&self, part: &str, field: &str, random: &mut Rng) -> &Value {
        let place = random.choice(&self.fields[&(part.into(), field.into())]).unwrap();
        self.originals[place.original].object.pointer(&place.pointer()).unwrap()
    }
}

/// `None` for what is not edited: an object's type, and what only OLM reads in a CSV.
fn part_of(object: &Value, pointer: &str) -> Option<String> {
    let kind = object["kind"].as_str()?;
    let part = match pointer {
        "/apiVersion" | "/kind" => return None,
        _ if pointer.contains("/openAPIV3Schema/") => "CRD's schema",
        _ if kind != CSV => kind,
        _ if pointer.starts_with("/metadata") => "CSV's metadata",
        _ if pointer.starts_with("/spec/install/spec/deployments") => "CSV's Deployments",
        _ if pointer.starts_with("/spec/install/spec/") => "CSV's permissions",
        _ if pointer.starts_with("/spec/webhookdefinitions") => "CSV's webhooks",
        _ => return None,
    };
    Some(part.into())
}

fn rename(object: &mut Value, place: &Place, key: String) -> Option<String> {
    let members = object.pointer_mut(&place.parent)?.as_object_mut()?;
    let value = members.remove(&place.key)?;
    members.insert(key.clone(), value);
    Some(format!("is spelt {key}"))
}

fn misspelt(word: &str, random: &mut Rng) -> String {
    let mut letters: Vec<char> = word.chars().collect();
    let index = random.usize(..letters.len().max(1));
    match random.u8(..4) {
        0 if index < letters.len() => drop(letters.remove(index)),
        1 if index + 1 < letters.len() => letters.swap(index, index + 1),
        2 => letters.insert(index, random.choice(['_', ' ', '.', '/', '-', ':', '(']).unwrap()),
        _ => letters.push('s'),
    }
    letters.into_iter().collect()
}

fn in_another_case(word: &str, random: &mut Rng) -> String {
    let (first, rest) = word.split_at(word.chars().next().map_or(0, char::len_utf8));
    let cases = [word.to_lowercase(), word.to_uppercase(), first.to_uppercase() + rest];
    random.choice(cases).unwrap()
}

fn of_another_type(value: &Value, random: &mut Rng) -> Value {
    let likely = match value {
        Value::String(text) => serde_json::from_str(text).unwrap_or(json!([text])),
        Value::Array(items) => items.first().cloned().unwrap_or(json!({})),
        Value::Object(_) => json!([value]),
        _ => json!(value.to_string()),
    };
    let others = [json!(null), json!(true), json!(1), json!(1.5), json!("a"), json!([]), json!({})];
    if random.bool() { likely } else { random.choice(others).unwrap() }
}

fn of_the_same_type(value: &Value, random: &mut Rng) -> Value {
    match value {
        Value::Bool(flag) => json!(!flag),
        Value::Number(_) => json!(random.choice(NUMBERS)),
        Value::String(text) => json!(another_text(text, random)),
        Value::Array(_) => json!([]),
        Value::Object(_) | Value::Null => json!({}),
    }
}

fn another_text(text: &str, random: &mut Rng) -> String {
    let number = text.trim_end_matches(|letter: char| letter.is_alphabetic() || letter == '%');
    if number.parse::<f64>().is_ok() && random.bool() {
        let number = random.choice([number, number, "-1", "0", "0.5", "150"]).unwrap();
        return format!("{number}{}", random.choice(UNITS).unwrap());
    }
    match random.u8(..8) {
        0 => String::new(),
        1 => format!("{text}{}", "x".repeat(random.choice([16, 64, 256]).unwrap())),
        2 => format!("{}{text}", random.choice(["/", "../", "*", "1", " "]).unwrap()),
        3 | 4 => in_another_case(text, random),
        _ => misspelt(text, random),
    }
}
