//! Tells which object a document is, and checks what can be said of it alone.

use super::code::Code;
use super::documents::Unreadable;
use super::entry::{CRD_KIND, CSV_KIND, Object};
use super::finding::{Finding, Location, Locator};
use crate::text::closest;
use crate::yaml::{Node, Parsed};

/// The kinds that OLM's catalog operator will create.
pub const SUPPORTED_KINDS: [&str; 21] = [
    CSV_KIND,
    CRD_KIND,
    "ClusterRole",
    "ClusterRoleBinding",
    "ConfigMap",
    "ConsoleCLIDownload",
    "ConsoleLink",
    "ConsolePlugin",
    "ConsoleQuickStart",
    "ConsoleYAMLSample",
    "NetworkPolicy",
    "PodDisruptionBudget",
    "PriorityClass",
    "PrometheusRule",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "ServiceAccount",
    "ServiceMonitor",
    "VerticalPodAutoscaler",
];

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
    // OLM decodes a CSV into a struct, and every other object into a map.
    let find = |path| if kind == CSV_KIND { root.field(path) } else { root.find(path) };
    let api_version = filled(find(&["apiVersion"])).unwrap_or_default();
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
    match find(&["metadata", "name"]).filter(|name| name.typed() != Some("")) {
        _ if name.is_some() => {}
        Some(name) => {
            let message = format!("the {kind:.60}'s name is {}, not a string", name.describe());
            report(Code::UnnamedObject, name.at, message);
        }
        None if root.get("items").is_some() => {
            let message = format!("OLM takes a {kind:.60} for one object, which has no name");
            let finding = Finding::new(Code::UnnamedObject, location.clone(), message);
            findings.push(finding.with_remedy("give each of its items a file of its own"));
        }
        None => report(Code::UnnamedObject, at(&["kind"]), format!("the {kind:.60} has no name")),
    }
    let name = name.unwrap_or_default().into();
    (location, Some(Object { api_version: api_version.into(), kind: kind.into(), name }))
}

/// Whether an object with this finding would end its InstallPlan.
pub fn fails_a_plan(finding: &Finding) -> bool {
    finding.is_error() || matches!(finding.code, Code::UnsupportedKind | Code::MissingApiVersion)
}
