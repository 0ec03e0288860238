//! Runs each comparison, and puts the worst changes first.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::change::{Change, Changes, Code};
use super::grants::{Rbac, is_rbac};
use super::paths::{differences, paired, without};
use super::secrets::with_printable_paths;
use super::{crd, csv, deployments, permissions, pod_security, webhooks};
use crate::bundle::{Bundle, CRD_KIND, Entry, Secrecy, threads};
use crate::error::Result;
use crate::k8s::{Json, Kind, merge};
use crate::toolbox::bundle::ObjectKey;

pub fn diff(old: &Bundle, new: &Bundle) -> Result<Vec<Change>> {
    let bundles = [old, new];
    let (of_operator, of_objects) =
        threads::with_bounded_pool(|| rayon::join(|| operator(bundles), || objects(bundles)));
    let mut all = [of_operator?, of_objects?].concat();
    all.sort_by_key(|it| it.code);
    Ok(all)
}

fn operator(bundles @ [old, new]: [&Bundle; 2]) -> Result<Vec<Change>> {
    let (mut all, jsons) = (Vec::new(), [&old.decoded_csv()?, &new.decoded_csv()?]);
    csv::compare(bundles, &mut all)?;
    deployments::compare(jsons, &mut all);
    pod_security::compare(jsons, &mut all);
    webhooks::compare(jsons, &mut all)?;
    let (before, after) = (rbac_objects(old)?, rbac_objects(new)?);
    let rbac = [Rbac { csv: jsons[0], objects: &before }, Rbac { csv: jsons[1], objects: &after }];
    permissions::compare(bundles.map(|it| &it.csv), rbac, &mut all)?;
    Ok(all)
}

fn rbac_objects(bundle: &Bundle) -> Result<BTreeMap<(&str, &str), Value>> {
    let objects = bundle.shipped().into_iter().filter(|(key, _)| is_rbac(key.kind));
    objects
        .map(|(ObjectKey { kind, name, .. }, entry)| Ok(((kind, name), entry.decoded()?)))
        .collect()
}

type Pair<'a> = (Option<&'a Entry>, Option<&'a Entry>);

/// Pair by pair, so that no more than a few CRDs are in memory at once.
fn objects(bundles @ [old, new]: [&Bundle; 2]) -> Result<Vec<Change>> {
    let converted = bundles.map(|it| {
        BTreeSet::from_iter(
            it.csv.spec.webhooks.iter().flat_map(|it| &it.conversion_crds).map(String::as_str),
        )
    });
    let have_webhooks =
        |ObjectKey { name, .. }: ObjectKey<'_>| converted.each_ref().map(|it| it.contains(name));
    let mut pairs = Vec::from_iter(paired(old.shipped(), new.shipped()));
    pairs.retain(|(identity, (old, new))| {
        old.map(|it| &it.content) != new.map(|it| &it.content)
            || have_webhooks(*identity) == [true, false]
    });
    let each = threads::try_map(
        &pairs,
        |(_, (old, new))| old.or(*new).map_or(0, |it| it.content.len()),
        |&(identity, pair)| object(identity, pair, have_webhooks(identity)),
    );
    Ok(each?.concat())
}

fn object(
    ObjectKey { kind, name, .. }: ObjectKey<'_>,
    pair: Pair<'_>,
    have_webhooks: [bool; 2],
) -> Result<Vec<Change>> {
    let mut all = Vec::new();
    let mut changes = Changes::of(kind, name, &mut all);
    // OLM installs none that a bundle brings, but `render` passes it on.
    let is_webhook = kind.ends_with("WebhookConfiguration");
    match (pair, kind == CRD_KIND) {
        ((_, None), true) => changes.add(Code::CrdRemoved, "is removed"),
        ((_, None), false) => changes.add(Code::ObjectRemoved, "is removed"),
        ((None, Some(new)), true) => {
            changes.add(Code::ApiAdded, format!("is new, with {}", crd::describe(&new.decoded()?)))
        }
        ((None, _), false) if is_webhook => changes.add(Code::WebhookAdded, "is new"),
        ((None, _), false) => changes.add(Code::ObjectAdded, "is new"),
        ((Some(old), Some(new)), true) => {
            let (old, new) = rayon::join(|| old.decoded(), || new.decoded());
            crd::compare([&old?, &new?], have_webhooks, &mut changes);
        }
        ((Some(old), Some(new)), false) => {
            let secrecy = old.secrecy().max(new.secrecy());
            let (mut old, mut new) = (meaning(old.decoded()?), meaning(new.decoded()?));
            if secrecy == Secrecy::Confidential {
                (old, new) = (with_printable_paths(old), with_printable_paths(new));
            }
            for difference in differences(&old, &new) {
                let what = difference.discreet();
                if is_immutable(kind, &difference.path, [&old, &new]) {
                    let message = format!("{what}, which the existing {kind} does not allow");
                    changes.add(Code::ImmutableFieldChanged, message);
                } else if is_webhook {
                    changes.add(Code::WebhookWidened, format!("may be wider, as {what}"));
                } else {
                    changes.add(Code::ObjectChanged, what);
                }
            }
        }
    }
    Ok(all)
}

fn is_immutable(kind: &str, path: &str, [old, new]: [&Value; 2]) -> bool {
    match (kind, path) {
        ("RoleBinding" | "ClusterRoleBinding", "roleRef.kind" | "roleRef.name")
        | ("Secret", "type")
        | ("PriorityClass", "value") => true,
        // Without one, a Service keeps the address that it has.
        ("Service", "spec.clusterIP") => !new.text("spec/clusterIP").is_empty(),
        ("ConfigMap" | "Secret", _) => old.is_true("immutable") && !path.starts_with("metadata"),
        _ => false,
    }
}

/// Without the rules, which count as permissions, and with a Secret's values in one form.
fn meaning(mut json: Value) -> Value {
    if json.text("kind") == Kind::SECRET.name {
        let encoded =
            json.members("stringData").map(|(key, it)| (key, BASE64_STANDARD.encode(it.text(""))));
        let r#type = json.at("type").as_str().filter(|it| !it.is_empty()).unwrap_or("Opaque");
        let data = json!({"data": Value::from_iter(encoded), "stringData": null, "type": r#type});
        merge(&mut json, data);
    }
    if is_rbac(json.text("kind")) { without(json, &["rules"]) } else { json }
}
