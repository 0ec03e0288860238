//! Runs the generators, and puts their objects in an order that applies.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use serde_json::{Value, json};

use super::install::Install;
use super::options::Options;
use super::{deployments, rbac, serving, shipped};
use crate::bundle::threads;
use crate::bundle::{Bundle, CRD_KIND, MAX_BUNDLE_BYTES};
use crate::error::{ErrorKind, Result};
use crate::k8s::{Json, Kind, Manifest, ObjectExt};
use crate::text::{in_mib, printable};

const GENERATORS: [fn(&Install<'_>) -> Vec<Manifest>; 7] = [
    rbac::accounts,
    rbac::permissions,
    rbac::user_roles,
    rbac::delegation,
    serving::services,
    serving::admission_webhooks,
    serving::api_services,
];

/// Each finds what it names. Webhooks come last, or they would block the rest until their pods run.
const ORDER: [&str; 20] = [
    "Namespace",
    CRD_KIND,
    "PriorityClass",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "ClusterRole",
    "Role",
    "ClusterRoleBinding",
    "RoleBinding",
    "NetworkPolicy",
    "Service",
    "Issuer",
    "Certificate",
    "Deployment",
    "PodDisruptionBudget",
    ANY_OTHER,
    "APIService",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];
const ANY_OTHER: &str = "";

/// One object. It is kept as text, which takes a tenth of the memory of its values.
#[derive(Debug)]
pub struct Rendered {
    pub kind: String,
    pub group: String,
    pub name: String,
    /// Empty if it has none.
    pub namespace: String,
    /// Each package that has it, in the order of the sources.
    pub packages: Vec<String>,
    pub text: String,
}

pub fn render(
    bundles: &[Bundle],
    options: &Options,
    encode: &(dyn Fn(&Value) -> String + Sync),
) -> Result<Vec<Rendered>> {
    let (targets, mut packages) = (options.targets(bundles)?, BTreeSet::new());
    let (mut brought, mut made) = (Vec::new(), Vec::new());
    for bundle in bundles {
        if !packages.insert(bundle.package()) {
            let what = format!("two sources hold the package {}", printable(bundle.package()));
            return Err(ErrorKind::Usage.because(what).help("render one version at a time"));
        }
        check_size(bundle)?;
        let install = Install::new(bundle, options, &targets)?;
        let mut generated = Vec::from_iter(GENERATORS.iter().flat_map(|it| it(&install)));
        generated.extend(deployments::deployments(&install)?);
        let namespace = || Manifest::bare(Kind::NAMESPACE, "", &options.namespace, json!({}));
        generated.extend(options.create_namespace.then(namespace));
        let rendered = |json: &Value| Rendered::new(json, bundle.package(), encode(json));

        let entries = shipped::entries(bundle);
        let object = |entry| shipped::object(&install, entry, &generated).map(|it| rendered(&it));
        brought.extend(threads::try_map(&entries, |it| it.content.len(), |it| object(it))?);
        made.extend(generated.iter().map(|it| rendered(&it.json)));
    }
    in_order(brought, made)
}

/// Each pod gets all of the CSV's annotations.
fn check_size(Bundle { csv, .. }: &Bundle) -> Result<()> {
    let bytes: usize = csv.annotations().iter().map(|(key, it)| key.len() + it.len() + 1).sum();
    if bytes.saturating_mul(csv.strategy().deployments.len()) <= MAX_BUNDLE_BYTES as usize {
        return Ok(());
    }
    let (name, limit) = (printable(csv.name()), in_mib(MAX_BUNDLE_BYTES));
    let what = format!(
        "with its annotations on each, the Deployments of {name} are past the limit of {limit}"
    );
    Err(ErrorKind::TooLarge.because(what))
}

/// Each object comes once.
fn in_order(brought: Vec<Rendered>, made: Vec<Rendered>) -> Result<Vec<Rendered>> {
    let mut all = BTreeMap::new();
    let objects =
        brought.into_iter().map(|it| (it, false)).chain(made.into_iter().map(|it| (it, true)));
    for (object, is_made) in objects {
        let Rendered { kind, name, namespace, group, packages, text } = &object;
        let place = |kind: &str| ORDER.iter().position(|it| *it == kind);
        let key =
            (place(kind).or(place(ANY_OTHER)), [kind, name, namespace, group].map(Clone::clone));
        let Some(first): Option<&mut Rendered> = all.get_mut(&key) else {
            all.insert(key, object);
            continue;
        };
        let package = packages.first().cloned().unwrap_or_default();
        let first_package = first.packages.first().cloned().unwrap_or_default();
        // The bundle's own account says more than ours, and its Service has taken ours in.
        let gives_way = *kind == Kind::SERVICE_ACCOUNT.name
            || (*kind == Kind::SERVICE.name && package == first_package);
        if first.text != *text && !(is_made && gives_way) {
            let what = format!("the {kind} {name} would have two different contents");
            let (kind, what, help) = match first_package == package {
                true => {
                    (ErrorKind::Invalid, format!("in {package}, {what}"), "rename one of the two")
                }
                false => (
                    ErrorKind::Usage,
                    format!("{what}, from {first_package} and from {package}"),
                    "render the packages one by one, and choose which to keep",
                ),
            };
            return Err(kind.because(printable(&what)).help(help));
        }
        if !first.packages.contains(&package) {
            first.packages.push(package);
        }
    }
    Ok(all.into_values().collect())
}

impl Rendered {
    fn new(json: &Value, package: &str, text: String) -> Self {
        let [kind, name, namespace] =
            ["kind", "metadata/name", "metadata/namespace"].map(|path| json.text(path).to_owned());
        let group = json.text("apiVersion").split_once('/').unwrap_or_default().0.to_owned();
        Self { kind, group, name, namespace, packages: vec![package.into()], text }
    }
}
