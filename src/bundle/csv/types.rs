//! Checks each value of a CSV against its Go type, by the rules of Go's JSON decoder: null suits
//! every type, unknown fields are ignored, and field names match in any letter case.

use std::fmt::{self, Display};
use std::ptr;

use k8s_openapi::jiff::Timestamp;
use semver::Prerelease;

use super::CSV_SCHEMA;
use crate::k8s::{Schema, Struct, StructKind, parse_quantity};
use crate::olm::parse_version;
use crate::text::closest;
use crate::yaml::{Expected, Member, Node};

/// The limit on list entries within Kubernetes' own types. A decoded volume takes 3 KB, however
/// short its text is. Published CSVs have a few hundred entries.
pub const MAX_KUBERNETES_ITEMS: usize = 10_000;
/// More than a page of faults in one object helps nobody, and finding their paths takes time.
const MAX_FAULTS: usize = 25;

#[derive(Default)]
pub struct TypeReport {
    pub errors: Vec<TypeError>,
    /// Errors that stop an install. Released versions store such a bundle, so we do too.
    pub tolerated_errors: Vec<TypeError>,
    pub unknown_fields: Vec<UnknownField>,
    /// The number of list entries within Kubernetes' own types.
    pub kubernetes_items: usize,
}

pub struct TypeError {
    /// The offset of the value in the document.
    pub at: usize,
    pub message: String,
}

pub struct UnknownField {
    /// The offset of the key in the document.
    pub at: usize,
    key: String,
    /// The field that the author probably meant.
    pub suggestion: Option<&'static str>,
}

pub fn check_types(csv: &Node<'_>) -> TypeReport {
    check_against(csv, &CSV_SCHEMA)
}

/// The same check for any other Go type.
pub fn check_against(root: &Node<'_>, schema: &Schema) -> TypeReport {
    let mut checker = Checker { root, report: TypeReport::default() };
    checker.check(root, schema, Scope::default());
    checker.report
}

struct Checker<'a> {
    root: &'a Node<'a>,
    report: TypeReport,
}

/// What a value inherits from the structs around it.
#[derive(Clone, Copy, Default)]
struct Scope {
    in_kubernetes_type: bool,
    tolerates_errors: bool,
}

impl Checker<'_> {
    fn check(&mut self, node: &Node<'_>, schema: &Schema, scope: Scope) {
        if let Some(expected) = expected_instead(node, schema) {
            self.add_error(node, expected, scope);
            return;
        }
        match schema {
            Schema::Shared(schema) => self.check(node, schema, scope),
            Schema::Struct(fields) => self.check_struct(node, fields, scope),
            Schema::List(item_schema) => self.check_list(node, item_schema, scope),
            Schema::Map(value_schema) => {
                for member in node.members() {
                    self.check(&member.node, value_schema, scope);
                }
            }
            _ => {}
        }
    }

    fn check_list(&mut self, list: &Node<'_>, item_schema: &Schema, scope: Scope) {
        if scope.in_kubernetes_type {
            self.report.kubernetes_items += list.items().len();
            if self.report.kubernetes_items > MAX_KUBERNETES_ITEMS {
                return;
            }
        }
        for item in list.items() {
            self.check(item, item_schema, scope);
        }
    }

    fn check_struct(&mut self, map: &Node<'_>, fields: &Struct, scope: Scope) {
        let in_kubernetes_type = fields.kind == StructKind::Kubernetes;
        for member in map.members() {
            let Some(field) = fields.field(&member.key) else {
                self.add_unknown_field(member, fields);
                continue;
            };
            // These are the places in which released versions let a wrong type pass.
            let is_tolerated = in_kubernetes_type
                && (field.name != member.key || matches!(field.name, "sizeLimit" | "divisor"));
            let tolerates_errors = scope.tolerates_errors || is_tolerated;
            self.check(&member.node, &field.schema, Scope { in_kubernetes_type, tolerates_errors });
        }
    }

    fn add_error(&mut self, node: &Node<'_>, expected: Expected<'_>, scope: Scope) {
        let errors = if scope.tolerates_errors {
            &mut self.report.tolerated_errors
        } else {
            &mut self.report.errors
        };
        if errors.len() < MAX_FAULTS {
            let path = path_to(self.root, node).unwrap_or_default();
            let path = path.trim_start_matches('.');
            let message = format!("{path} is {}", node.instead_of(expected));
            errors.push(TypeError { at: node.at, message });
        }
    }

    fn add_unknown_field(&mut self, member: &Member<'_>, fields: &Struct) {
        let unknown_fields = &mut self.report.unknown_fields;
        if unknown_fields.len() >= MAX_FAULTS || fields.may_have_newer_field(&member.key) {
            return;
        }
        let suggestion = closest(&member.key, fields.fields.iter().map(|field| field.name));
        if suggestion.is_some() || fields.kind != StructKind::OlmWithExtras {
            let key = format!("{:.60}", member.key);
            unknown_fields.push(UnknownField { at: member.at, key, suggestion });
        }
    }
}

/// What `node` should be, if Go cannot decode it as `schema`. Values within it are not looked at.
pub fn expected_instead(node: &Node<'_>, schema: &Schema) -> Option<Expected<'static>> {
    let text = node.text();
    let is_int32 = || node.integer().is_some_and(|integer| i32::try_from(integer).is_ok());
    let (is_valid, expected) = match schema {
        // OLM's version has a decoder of its own, which refuses null.
        Schema::Version => (
            text.and_then(parse_version).is_some(),
            Expected::Other("a semantic version in a string, such as \"1.2.0\""),
        ),
        _ if node.is_null() => return None,
        Schema::Any | Schema::Shared(_) => return None,
        Schema::String | Schema::Bytes => (text.is_some(), Expected::String),
        Schema::Bool => (node.boolean().is_some(), Expected::Bool),
        Schema::Int32 => (is_int32(), Expected::Integer),
        Schema::Int64 => (node.integer().is_some(), Expected::Integer),
        Schema::Number => (node.number().is_some(), Expected::Number),
        Schema::IntOrString => {
            (is_int32() || text.is_some(), Expected::Other("a whole number or a string"))
        }
        Schema::Quantity => (
            node.number().is_some() || text.and_then(parse_quantity).is_some(),
            Expected::Other("a quantity such as 100m or 64Mi"),
        ),
        Schema::Time => (
            text.is_some_and(|text| text.parse::<Timestamp>().is_ok()),
            Expected::Other("a time such as 2024-01-02T03:04:05Z"),
        ),
        Schema::Release => (
            text.is_some_and(|text| text.is_empty() || Prerelease::new(text).is_ok()),
            Expected::Other("a string of identifiers between dots, such as \"2.rc1\""),
        ),
        Schema::List(_) => (node.as_list().is_some(), Expected::List),
        Schema::Map(_) | Schema::Struct(_) => (node.is_map(), Expected::Map),
    };
    if is_valid { None } else { Some(expected) }
}

/// Searches `from` for the node `to`, and gives its path, such as `.spec.icon[0]`.
fn path_to(from: &Node<'_>, to: &Node<'_>) -> Option<String> {
    if ptr::addr_eq(from, to) {
        return Some(String::new());
    }
    for (index, item) in from.items().iter().enumerate() {
        if let Some(rest) = path_to(item, to) {
            return Some(format!("[{index}]{rest}"));
        }
    }
    for member in from.members() {
        if let Some(rest) = path_to(&member.node, to) {
            return Some(format!(".{:.60}{rest}", member.key));
        }
    }
    None
}

impl Display for UnknownField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OLM knows no field `{}` here, and drops it", self.key)?;
        if let Some(suggestion) = self.suggestion {
            write!(f, "; did you mean `{suggestion}`?")?;
        } else if let Some(place) = proper_place(&self.key) {
            write!(f, "; it belongs {place}")?;
        }
        Ok(())
    }
}

/// Knows the fields that authors often put in the wrong place.
fn proper_place(key: &str) -> Option<&'static str> {
    match key {
        "skipRange" => Some("in the annotation olm.skipRange"),
        "permissions" | "clusterPermissions" | "deployments" => Some("under spec.install.spec"),
        "webhookdefinitions" => Some("under spec"),
        _ => None,
    }
}
