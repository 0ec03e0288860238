//! Tells which object a document is, and checks what can be said of it alone.

use super::code::Code;
use super::documents::Unreadable;
use super::entry::{CRD_KIND, CSV_KIND, Object, SUPPORTED_KINDS};
use super::finding::{Finding, Location, Locator};
use super::secrecy::{NOT_SHOWN, Secrecy};
use crate::k8s::is_plain_name;
use crate::text::closest;
use crate::yaml::{Node, Parsed};

pub fn kind<'n>(root: &'n Node<'_>) -> Option<&'n str> {
    filled(root.get("kind"))
}

fn filled<'n>(node: Option<&'n Node<'_>>) -> Option<&'n str> {
    node?.text().filter(|text| !text.is_empty())
}

/// What parses as YAML, and still fails on its way to being a Kubernetes object.
pub fn skipped_by_olm(locator: &Locator<'_>, parsed: &Parsed<'_>) -> Option<Unreadable> {
    let unreadable =
        |at, why: &str| Unreadable { location: locator.location(at), message: why.into() };
    if let Some(at) = parsed.not_finite {
        let message = "YAML takes this for a number that JSON cannot hold; quote it";
        return Some(unreadable(at, message));
    }
    let api_version = parsed.root.get("apiVersion")?;
    // Without metadata it may be some tool's settings, which only draw a warning.
    if kind(&parsed.root).is_none() && parsed.root.get("metadata").is_some() {
        return Some(unreadable(api_version.at, "the object has no `kind`, in small letters"));
    }
    (api_version.text()?.matches('/').count() > 1)
        .then(|| unreadable(api_version.at, "apiVersion is not GROUP/VERSION"))
}

pub fn identify(
    locator: &Locator<'_>,
    root: &Node<'_>,
    findings: &mut Vec<Finding>,
) -> (Location, Option<Object>) {
    let at = |path: &[&str]| root.find(path).map_or(root.at, |node| node.at);
    let location = locator.location(at(&["kind"]));
    let Some(kind) = kind(root) else {
        let (code, message) = match ["dependencies", "properties"]
            .iter()
            .any(|it| root.get(it).is_some())
        {
            true => (Code::MisplacedMetadata, "among the manifests, nothing reads this list"),
            false => (Code::MissingKind, "the document has no kind, so OLM will not install it"),
        };
        findings.push(Finding::new(code, location.clone(), message));
        return (location, None);
    };
    let kind = printable_name(locator, kind);
    // OLM decodes a CSV into a struct, and every other object into a map.
    let find = |path| if kind == CSV_KIND { root.field(path) } else { root.find(path) };
    let api_version = printable_name(locator, filled(find(&["apiVersion"])).unwrap_or_default());
    let name =
        filled(find(&["metadata", "name"])).or_else(|| filled(find(&["metadata", "generateName"])));
    let mut report = |code, at, message: String| findings.push(locator.finding(code, at, message));

    if api_version.is_empty() {
        let code = if kind == CSV_KIND { Code::InvalidCsv } else { Code::MissingApiVersion };
        report(code, at(&["kind"]), format!("the {kind:.60} has no apiVersion"));
    }
    if kind == CRD_KIND && api_version == "apiextensions.k8s.io/v1beta1" {
        let message = "Kubernetes 1.22 and later do not serve v1beta1 CRDs";
        report(Code::V1beta1Crd, at(&["apiVersion"]), message.into());
    }
    if !SUPPORTED_KINDS.contains(&kind) {
        let meant = closest(kind, SUPPORTED_KINDS).map(|it| format!("; did you mean {it}?"));
        let message = format!(
            "OLM does not install objects of the kind {kind:.60}{}",
            meant.unwrap_or_default()
        );
        report(Code::UnsupportedKind, at(&["kind"]), message);
    }
    match find(&["metadata", "name"]).filter(|name| name.as_written() != Some("")) {
        _ if name.is_some() => {}
        Some(name) => {
            let message = |what: &str| format!("the {kind:.60}'s name is {what}, not a string");
            let finding = locator.finding(Code::UnnamedObject, name.at, message(&name.describe()));
            findings.push(finding.or_without_values(message(name.type_name())));
        }
        None if root.get("items").is_some() => {
            let message = format!("OLM takes a {kind:.60} for one object, which has no name");
            let finding = Finding::new(Code::UnnamedObject, location.clone(), &message);
            let finding = finding.or_without_values(message);
            findings.push(finding.with_remedy("give each of its items a file of its own"));
        }
        None => {
            let message = format!("the {kind:.60} has no name");
            let finding = Finding::new(Code::UnnamedObject, location.clone(), &message);
            findings.push(finding.or_without_values(message));
        }
    }
    let name = printable_name(locator, name.unwrap_or_default()).into();
    (location, Some(Object { api_version: api_version.into(), kind: kind.into(), name }))
}

/// An object's kind and name are printed everywhere, and a wrong indent can join a Secret's value to
/// either. No Secret has such a name, so the stand-in changes nothing that could be installed.
fn printable_name<'a>(locator: &Locator<'_>, name: &'a str) -> &'a str {
    // The names of roles have colons.
    if name.split(':').all(is_plain_name) || Secrecy::of(&locator.document) != Secrecy::Confidential
    {
        return name;
    }
    NOT_SHOWN
}

/// Whether an object with this finding would end its InstallPlan.
pub fn fails_a_plan(finding: &Finding) -> bool {
    finding.is_error() || matches!(finding.code, Code::UnsupportedKind | Code::MissingApiVersion)
}
