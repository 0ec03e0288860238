//! Two versions of one CustomResourceDefinition, each of which may be v1 or v1beta1.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::change::{Changes, Code};
use super::paths::{differences, paired, some_of, without};
use super::schema;
use crate::k8s::{Json, merge};

/// One API version of a CRD.
#[derive(Clone, Copy)]
struct Version<'a> {
    spec: &'a Value,
    /// Its entry in the list, which v1beta1 may do without.
    entry: &'a Value,
}

impl<'a> Version<'a> {
    fn all(crd: &'a Value) -> BTreeMap<&'a str, Self> {
        let spec = crd.at("spec");
        let only = [(spec.text("version"), &Value::Null)].into_iter().filter(|it| !it.0.is_empty());
        let listed = spec.items("versions").iter().map(|it| (it.text("name"), it));
        only.chain(listed).map(|(name, entry)| (name, Self { spec, entry })).collect()
    }

    /// `flag` is `served` or `storage`.
    fn is(self, flag: &str) -> bool {
        self.entry.is_null() || self.entry.is_true(flag)
    }

    /// v1beta1 may give it once for all versions, as `shared`.
    fn field(self, own: &str, shared: &str) -> &'a Value {
        Some(self.entry.at(own)).filter(|it| !it.is_null()).unwrap_or(self.spec.at(shared))
    }

    fn schema(self) -> &'a Value {
        self.field("schema/openAPIV3Schema", "validation/openAPIV3Schema")
    }

    fn subresources(self) -> &'a Value {
        self.field("subresources", "subresources")
    }
}

/// `Greeting in v1, v2`.
pub fn describe(crd: &Value) -> String {
    let served = Version::all(crd).into_iter().filter(|(_, it)| it.is("served")).map(|it| it.0);
    format!("{} in {}", crd.text("spec/names/kind"), some_of(served))
}

/// `have_webhooks` says of each whether its CSV has a conversion webhook for it.
pub fn compare(crds: [&Value; 2], have_webhooks: [bool; 2], changes: &mut Changes<'_>) {
    let scope = |crd: &Value| crd.at("spec/scope").as_str().unwrap_or("Namespaced").to_owned();
    let kind = |crd: &Value| crd.text("spec/names/kind").to_owned();
    for (code, what, [old, new]) in [
        (Code::ScopeChanged, "scope", crds.map(scope)),
        (Code::KindChanged, "kind", crds.map(kind)),
    ] {
        if old != new {
            changes.add(code, format!("the {what} changes from {old} to {new}"));
        }
    }
    let [old, new] = crds.map(Version::all);
    for (name, pair) in paired(old.clone(), new.clone()) {
        match [pair.0, pair.1].map(|it| it.filter(|it| it.is("served"))) {
            [Some(old), Some(new)] => compare_version(name, [old, new], changes),
            [Some(_), None] => {
                changes.add(Code::VersionRemoved, format!("{name} is no longer served"))
            }
            [None, Some(_)] => changes.add(Code::ApiAdded, format!("{name} is now served")),
            [None, None] if pair.1.is_none() && pair.0.is_some_and(|it| it.is("storage")) => {
                changes
                    .add(Code::VersionRemoved, format!("{name}, the stored version, is removed"));
            }
            [None, None] if pair.1.is_none() => {
                changes.add(Code::CrdChanged, format!("{name}, which was not served, is removed"))
            }
            [None, None] => {}
        }
    }
    let converts =
        |crd: &Value, has_webhook| has_webhook || crd.text("spec/conversion/strategy") == "Webhook";
    let converted = [converts(crds[0], have_webhooks[0]), converts(crds[1], have_webhooks[1])];
    let served = Vec::from_iter(new.iter().filter(|(_, it)| it.is("served")).map(|it| it.0));
    if [converted, have_webhooks].contains(&[true, false]) && served.len() > 1 {
        let message = format!("no webhook converts between {} any more", some_of(served));
        changes.add(Code::ConversionRemoved, message);
    }
    let stored = [&old, &new].map(|all| all.iter().find(|(_, it)| it.is("storage")));
    if let [Some((from, before)), Some((to, after))] = stored
        && from != to
    {
        changes.add(Code::CrdChanged, format!("is stored as {to} in place of {from}"));
        // With no conversion, what is written in the old version is pruned by the new one's schema.
        if !converted[1] && new.contains_key(from) {
            schema::compare_stored(
                &format!("{from}, stored as {to}"),
                [before.schema(), after.schema()],
                changes,
            );
        }
    }
    match crds.map(keeps_unknown_fields) {
        [true, false] => {
            changes.add(Code::PruningEnabled, "fields that its schema lacks are now dropped")
        }
        [false, true] => {
            changes.add(Code::SchemaWidened, "fields that its schema lacks are now kept")
        }
        _ => {}
    }
    // A change of the kind or of the CSV's webhooks is told once, and not again by what follows from it.
    let (kind, has_webhook) = (kind(crds[1]), have_webhooks.contains(&true));
    let [old, new] = crds.map(|it| {
        let mut names = json!({"singular": kind.to_lowercase(), "listKind": format!("{kind}List")});
        merge(&mut names, it.at("spec/names").clone());
        let names = without(names, &["kind"]);
        let spec = json!({"names": names, "conversion": converts(it, has_webhook)});
        json!({"metadata": it.at("metadata"), "spec": spec})
    });
    differences(&old, &new).iter().for_each(|it| changes.add(Code::CrdChanged, it.telling()));
}

fn compare_version(name: &str, versions: [Version<'_>; 2], changes: &mut Changes<'_>) {
    schema::compare(name, versions.map(Version::schema), changes);
    let [old, new] = versions.map(Version::subresources);
    for (subresource, _) in old.members("").filter(|(key, _)| new.get(key).is_none()) {
        changes.add(
            Code::SubresourceRemoved,
            format!("{name}: the subresource {subresource} is removed"),
        );
    }
    let [old, new] = versions.map(|it| {
        let columns =
            it.field("additionalPrinterColumns", "additionalPrinterColumns").items("").iter();
        // v1beta1 spells the path's key otherwise.
        let columns =
            columns.map(|it| json!([it.at("name"), it.get("jsonPath").or(it.get("JSONPath"))]));
        let subresources = it.subresources().members("").filter(|(key, _)| new.get(key).is_some());
        json!({
            "additionalPrinterColumns": Value::from_iter(columns),
            "deprecated": it.entry.at("deprecated"),
            "selectableFields": it.entry.at("selectableFields"),
            "subresources": Value::from_iter(subresources.map(|(key, it)| (key, it.clone()))),
        })
    });
    for difference in differences(&old, &new) {
        changes.add(Code::CrdChanged, format!("{name}: {}", difference.telling()));
    }
}

fn keeps_unknown_fields(crd: &Value) -> bool {
    crd.at("spec/preserveUnknownFields")
        .as_bool()
        .unwrap_or(crd.text("apiVersion").ends_with("v1beta1"))
}
