//! Reads the settings from a file. k8s-openapi's types pass over a field that they do not know, and
//! make up one that is missing, so the file is checked against those types here.
//!
//! No message quotes a value, since a variable may hold a password.

use std::path::Path;

use serde_json::{Map, Value};

use super::SubscriptionConfig;
use crate::error::{ErrorKind, Result};
use crate::k8s::{Schema, Struct, parse_quantity};
use crate::machine::{self, read_text};
use crate::text::{closest, line_breaks, printable};
use crate::yaml::{self, Detail, Document, Expected, Member, Node, ParseBudget, ParseError};

/// A file with one of these at its top holds more of a Subscription than its `spec.config`.
const ENCLOSING_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "config"];

/// What is wrong at a byte offset of the document.
struct Fault {
    at: usize,
    message: String,
}

impl SubscriptionConfig {
    /// The file is YAML or JSON. An empty one gives no settings.
    pub fn read(path: &Path) -> Result<Self> {
        let name = machine::shown(path);
        let config = read_text(path).and_then(|text| parse(&text)).map_err(|why| {
            ErrorKind::Usage
                .because(printable(&format!("cannot use --config {name}: {why}")))
                .help("the file holds what a Subscription has under spec.config, such as resources")
        })?;
        if config.selector.is_some() {
            tracing::warn!("selector in {name} has no effect, just as in a Subscription");
        }
        Ok(config)
    }
}

fn parse(text: &str) -> Result<SubscriptionConfig, String> {
    match yaml::split(text, usize::MAX).documents.as_slice() {
        [] => Ok(SubscriptionConfig::default()),
        [document] => parse_document(document).map_err(|Fault { at, message }| {
            let text_before = document.text.get(..at).unwrap_or_default();
            format!("line {}: {message}", document.lines_before + line_breaks(text_before) + 1)
        }),
        [_, second, ..] => {
            Err(format!("line {}: a second document begins", second.lines_before + 1))
        }
    }
}

fn parse_document(document: &Document<'_>) -> Result<SubscriptionConfig, Fault> {
    let parsed = yaml::parse(document, Detail::Whole, &ParseBudget::default()).map_err(
        |(ParseError::Syntax { at, message } | ParseError::Limit { at, message })| Fault {
            at,
            message,
        },
    )?;
    if let Some((key, at)) = parsed.duplicates.first() {
        return Err(Fault { at: *at, message: format!("{key} is given twice") });
    }

    let root = &parsed.root;
    if root.is_null() {
        return Ok(SubscriptionConfig::default());
    }
    let at_root = |error: serde_json::Error| Fault { at: root.at, message: error.to_string() };
    let json = checked_value(root, &Schema::of::<SubscriptionConfig>(), "")?;
    let config: SubscriptionConfig = serde_json::from_value(json).map_err(at_root)?;
    check_required_fields(root, &serde_json::to_value(&config).map_err(at_root)?, "")?;
    Ok(config)
}

/// Gives the node as JSON, if it has the type `schema`.
fn checked_value(node: &Node<'_>, schema: &Schema, path: &str) -> Result<Value, Fault> {
    let wrong_type = |expected: Expected<'_>| {
        let subject = if path.is_empty() { "the content" } else { path };
        let (found, hint) = (node.type_name(), node.quoting_hint(expected));
        Fault {
            at: node.at,
            message: format!("{subject} is {found}, but must be {expected}{hint}"),
        }
    };
    let scalar = |value: Option<Value>, expected| value.ok_or_else(|| wrong_type(expected));
    let as_int32 = || Some(Value::from(i32::try_from(node.integer()?).ok()?));
    let as_string = || node.text().map(Value::from);

    match schema {
        Schema::Struct(fields) => {
            let mut object = Map::new();
            for member in node.as_map().ok_or_else(|| wrong_type(Expected::Map))? {
                let schema = schema_of_member(member, fields, path)?;
                if !member.node.is_null() {
                    let value = checked_value(&member.node, schema, &join(path, &member.key))?;
                    object.insert(member.key.to_string(), value);
                }
            }
            Ok(object.into())
        }
        Schema::Map(schema) => {
            let mut object = Map::new();
            for member in node.as_map().ok_or_else(|| wrong_type(Expected::Map))? {
                let value = checked_value(&member.node, schema, &join(path, &member.key))?;
                object.insert(member.key.to_string(), value);
            }
            Ok(object.into())
        }
        Schema::List(schema) => {
            let items = node.as_list().ok_or_else(|| wrong_type(Expected::List))?.iter();
            let checked = |(index, item)| checked_value(item, schema, &format!("{path}[{index}]"));
            items.enumerate().map(checked).collect()
        }
        Schema::Shared(schema) => checked_value(node, schema, path),
        Schema::String | Schema::Bytes | Schema::Time | Schema::Version | Schema::Release => {
            scalar(as_string(), Expected::String)
        }
        Schema::Bool => scalar(node.boolean().map(Value::from), Expected::Bool),
        Schema::Int32 => scalar(as_int32(), Expected::Integer),
        Schema::Int64 => scalar(node.integer().map(Value::from), Expected::Integer),
        Schema::IntOrString => {
            scalar(as_int32().or_else(as_string), Expected::NumberOr("a string"))
        }
        Schema::Quantity => scalar(quantity(node), Expected::Other("an amount like 500m or 320Mi")),
        Schema::Any | Schema::Number => Ok(yaml::to_value(node)),
    }
}

fn quantity(node: &Node<'_>) -> Option<Value> {
    let text = match node.number() {
        Some(number) => number.to_string(),
        None => node.text()?.trim().to_owned(),
    };
    parse_quantity(&text)?;
    Some(text.into())
}

/// As for the API server, the letter case of a field's name counts.
fn schema_of_member<'a>(
    member: &Member<'_>,
    fields: &'a Struct,
    path: &str,
) -> Result<&'a Schema, Fault> {
    let key = &*member.key;
    if let Some(field) = fields.fields.iter().find(|field| field.name == key) {
        return Ok(&field.schema);
    }
    let names = || fields.fields.iter().map(|field| field.name);
    let advice = if path.is_empty() && ENCLOSING_FIELDS.contains(&key) {
        "give only what is under spec.config".into()
    } else if fields.may_have_newer_field(key) {
        "it is newer than this release".into()
    } else if let Some(name) = closest(key, names()) {
        format!("did you mean {name}?")
    } else {
        format!("the fields here are {}", names().collect::<Vec<_>>().join(", "))
    };
    Err(Fault {
        at: member.at,
        message: format!("{} is not a known field; {advice}", join(path, key)),
    })
}

/// A field that is in the value that was `read`, but not in the file, is one that is required.
fn check_required_fields(node: &Node<'_>, read: &Value, path: &str) -> Result<(), Fault> {
    if let Value::Array(values) = read {
        for (index, (item, value)) in node.items().iter().zip(values).enumerate() {
            check_required_fields(item, value, &format!("{path}[{index}]"))?;
        }
    }
    if let Value::Object(members) = read {
        for (key, value) in members {
            match node.get(key) {
                Some(child) if !child.is_null() => {
                    check_required_fields(child, value, &join(path, key))?;
                }
                _ if value.is_null() => {}
                _ => return Err(Fault { at: node.at, message: format!("{path} needs {key}") }),
            }
        }
    }
    Ok(())
}

fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}
