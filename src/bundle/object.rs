//! Finds a document's kind and name, and checks what needs no other document.

use super::code::Code;
use super::declarations::{DEPENDENCIES, PROPERTIES};
use super::documents::Unreadable;
use super::entry::{CRD_KIND, CSV_KIND, Object, SUPPORTED_KINDS};
use super::finding::Finding;
use super::location::{Location, Locator};
use super::{NOT_SHOWN, Secrecy};
use crate::k8s::is_plain_name;
use crate::text::closest;
use crate::yaml::{Node, Parsed};

pub fn kind<'n>(root: &'n Node<'_>) -> Option<&'n str> {
    non_empty_text(root.get("kind"))
}

/// Fails for valid YAML that OLM cannot decode as a Kubernetes object, and so skips.
pub fn check_decodable(locator: &Locator<'_>, parsed: &Parsed<'_>) -> Result<(), Unreadable> {
    let fail = |at, message: &str| {
        Err(Unreadable { location: locator.location(at), message: message.into() })
    };
    if let Some(at) = parsed.not_finite {
        return fail(at, "YAML takes this for a number that JSON cannot hold; quote it");
    }
    let Some(api_version) = parsed.root.get("apiVersion") else {
        return Ok(());
    };
    // A document without metadata may be some tool's settings, which get only a warning.
    if kind(&parsed.root).is_none() && parsed.root.get("metadata").is_some() {
        return fail(api_version.at, "the object has no `kind`, in small letters");
    }
    if api_version.text().is_some_and(|text| text.matches('/').count() > 1) {
        return fail(api_version.at, "apiVersion is not GROUP/VERSION");
    }
    Ok(())
}

/// Returns `None` for a document without a kind. `location` is that of the kind, if there is one.
pub fn identify(
    locator: &Locator<'_>,
    root: &Node<'_>,
    location: &Location,
    findings: &mut Vec<Finding>,
) -> Option<Object> {
    let Some(kind) = kind(root) else {
        findings.push(missing_kind(root, location));
        return None;
    };
    let kind = printable_name(locator, kind);
    // OLM decodes a CSV into a struct, where any letter case matches, and other objects into maps.
    let find = |path| if kind == CSV_KIND { root.field(path) } else { root.find(path) };

    let api_version = non_empty_text(find(&["apiVersion"])).unwrap_or_default();
    let api_version = printable_name(locator, api_version);
    if api_version.is_empty() {
        let code = if kind == CSV_KIND { Code::InvalidCsv } else { Code::MissingApiVersion };
        let message = format!("the {kind:.60} has no apiVersion");
        findings.push(Finding::new(code, location.clone(), message));
    }
    // These two do not keep the bundle from being stored. They become errors if it is to be installed.
    if kind == CRD_KIND && api_version == "apiextensions.k8s.io/v1beta1" {
        let at = root.get("apiVersion").unwrap_or(root).at;
        let message = "Kubernetes 1.22 and later do not serve v1beta1 CRDs";
        findings.push(locator.finding(Code::V1beta1Crd, at, message).into_warning());
    }
    if !SUPPORTED_KINDS.contains(&kind) {
        findings.push(unsupported_kind(kind, location).into_warning());
    }

    let name_node = find(&["metadata", "name"]);
    let name = non_empty_text(name_node).or(non_empty_text(find(&["metadata", "generateName"])));
    if name.is_none() {
        findings.push(match name_node {
            Some(node) if node.as_written() != Some("") => name_not_a_string(locator, kind, node),
            _ => missing_name(root, kind, location),
        });
    }
    let name = printable_name(locator, name.unwrap_or_default());

    Some(Object { api_version: api_version.into(), kind: kind.into(), name: name.into() })
}

fn non_empty_text<'n>(node: Option<&'n Node<'_>>) -> Option<&'n str> {
    node?.text().filter(|text| !text.is_empty())
}

fn missing_kind(root: &Node<'_>, location: &Location) -> Finding {
    if root.get(DEPENDENCIES).is_some() || root.get(PROPERTIES).is_some() {
        let message = "among the manifests, nothing reads this list";
        return Finding::new(Code::MisplacedMetadata, location.clone(), message);
    }
    let message = "the document has no kind, so OLM will not install it";
    Finding::new(Code::MissingKind, location.clone(), message)
}

fn unsupported_kind(kind: &str, location: &Location) -> Finding {
    let mut message = format!("OLM does not install objects of the kind {kind:.60}");
    if let Some(suggestion) = closest(kind, SUPPORTED_KINDS) {
        message += &format!("; did you mean {suggestion}?");
    }
    Finding::new(Code::UnsupportedKind, location.clone(), message)
}

fn name_not_a_string(locator: &Locator<'_>, kind: &str, name: &Node<'_>) -> Finding {
    let message = |found: &str| format!("the {kind:.60}'s name is {found}, not a string");
    locator
        .finding(Code::UnnamedObject, name.at, message(&name.describe()))
        .with_redacted_message(message(name.type_name()))
}

fn missing_name(root: &Node<'_>, kind: &str, location: &Location) -> Finding {
    let finding = |message: String| {
        Finding::new(Code::UnnamedObject, location.clone(), &message).with_redacted_message(message)
    };
    if root.get("items").is_some() {
        return finding(format!("OLM takes a {kind:.60} for one object, which has no name"))
            .with_remedy("give each of its items a file of its own");
    }
    finding(format!("the {kind:.60} has no name"))
}

/// An object's kind and name are printed everywhere, and a wrong indent can join a Secret's value
/// to either. Such a name is invalid anyway, so replacing it changes nothing that can be installed.
fn printable_name<'a>(locator: &Locator<'_>, name: &'a str) -> &'a str {
    // The names of roles may have colons.
    let is_plain = name.split(':').all(is_plain_name);
    if !is_plain && Secrecy::of(&locator.document) == Secrecy::Confidential {
        return NOT_SHOWN;
    }
    name
}
