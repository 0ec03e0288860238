//! Renders bundles: the objects that each one ships, and those that are generated from its CSV.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::operator::{Operator, named};
use super::options::RenderOptions;
use super::{deployments, labels, order, rbac, repeatable, serving, shipped};
use crate::bundle::{Bundle, MAX_BUNDLE_BYTES, threads};
use crate::error::{ErrorKind, Result};
use crate::k8s::{Json, ObjectExt};
use crate::olm::Csv;
use crate::text::{in_mib, printable};

/// One object. It is kept as text, which takes a tenth of the memory of a `Value`.
#[derive(Debug)]
pub struct Rendered {
    pub kind: String,
    pub group: String,
    pub name: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// The packages that have this object, in the order of the sources.
    pub packages: Vec<String>,
    pub text: String,
}

impl Rendered {
    fn new(object: &Value, package: &str, text: String) -> Self {
        let (group, _version) = object.text("apiVersion").split_once('/').unwrap_or_default();
        Self {
            kind: object.text("kind").into(),
            group: group.into(),
            name: object.text("metadata/name").into(),
            namespace: object.text("metadata/namespace").into(),
            packages: vec![package.into()],
            text,
        }
    }
}

/// Returns the objects in an order in which they can be applied. `encode` writes one as text.
pub fn render(
    bundles: &[Bundle],
    options: &RenderOptions,
    encode: &(dyn Fn(&Value) -> String + Sync),
) -> Result<Vec<Rendered>> {
    let targets = options.targets(bundles)?;
    let mut packages = BTreeSet::new();
    let mut all_shipped = Vec::new();
    let mut all_generated = Vec::new();

    for bundle in bundles {
        let package = bundle.package();
        if !packages.insert(package) {
            let message = format!("two sources hold the package {}", printable(package));
            return Err(ErrorKind::Usage.because(message).help("render one version at a time"));
        }
        check_size(&bundle.csv)?;

        let operator = Operator::new(bundle, options, &targets)?;
        let generated = generate(&operator, options)?;
        let to_rendered = |mut object: Value| {
            repeatable::prepare(&mut object);
            labels::add(&mut object, package, &options.namespace);
            Rendered::new(&object, package, encode(&object))
        };
        let services = shipped::service_names(bundle);
        all_shipped.extend(threads::try_map(
            &shipped::entries(bundle),
            |entry| entry.content.len(),
            |entry| shipped::object(&operator, entry, &generated, &services).map(to_rendered),
        )?);
        all_generated.extend(generated.into_iter().map(to_rendered));
    }
    order::sort_and_deduplicate(all_shipped, all_generated)
}

fn generate(operator: &Operator<'_>, options: &RenderOptions) -> Result<Vec<Value>> {
    let mut objects = rbac::service_accounts(operator);
    objects.extend(rbac::permissions(operator));
    objects.extend(rbac::user_roles(operator));
    objects.extend(rbac::auth_delegation(operator));
    objects.extend(serving::services(operator));
    objects.extend(serving::admission_webhooks(operator));
    objects.extend(serving::api_services(operator));
    objects.extend(deployments::deployments(operator)?);
    if options.create_namespace {
        let namespace = Namespace { metadata: named(&options.namespace), ..Namespace::default() };
        objects.push(json!(namespace));
    }
    Ok(objects)
}

/// Each Deployment gets a copy of the CSV's annotations, so a small bundle could render very large.
fn check_size(csv: &Csv) -> Result<()> {
    let bytes_each: usize =
        csv.annotations().iter().map(|(key, value)| key.len() + value.len() + 1).sum();
    if bytes_each.saturating_mul(csv.strategy().deployments.len()) <= MAX_BUNDLE_BYTES as usize {
        return Ok(());
    }
    Err(ErrorKind::TooLarge.because(format!(
        "with its annotations on each, the Deployments of {} are past the limit of {}",
        printable(csv.name()),
        in_mib(MAX_BUNDLE_BYTES),
    )))
}
