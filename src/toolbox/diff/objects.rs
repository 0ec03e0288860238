//! Compares the objects that two bundles ship besides their CSVs.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;
use serde_json::{Map, Value, json};

use super::change::{Change, Changes, Code, check_size};
use super::conversion::Servers;
use super::json::differences;
use super::pair::Pair;
use super::secrets::with_printable_paths;
use super::updates::is_immutable;
use super::{crd, shapes, workloads};
use crate::bundle::{Bundle, CRD_KIND, Entry, Object, Secrecy, threads};
use crate::error::Result;
use crate::k8s::{Json, is_custom_group};
use crate::toolbox::bundle::ObjectKey;
use crate::toolbox::json::{merge, remove, set};

/// An object that may have changed.
struct Candidate<'a> {
    key: ObjectKey<'a>,
    entries: Pair<Option<&'a Entry>>,
    /// For a CRD, whether the CSV has a conversion webhook for it.
    has_conversion_webhook: Pair<bool>,
    servers: &'a Servers<'a>,
}

/// Each object is decoded only while it is compared, so few CRDs are in memory at once.
pub fn compare(bundles: Pair<&Bundle>) -> Result<Vec<Change>> {
    let converted_crds: Pair<BTreeSet<&str>> =
        bundles.map(|bundle| bundle.csv.converted_crds().map(String::as_str).collect());
    let servers = &Servers::of(bundles)?;
    let mut candidates = Vec::new();
    for (key, entries) in bundles.map(Bundle::shipped).by_key() {
        let has_conversion_webhook = converted_crds.as_ref().map(|crds| crds.contains(key.name));
        let content = entries.map(|entry| entry.map(|entry| &entry.content));
        let may_be_redirected = key.kind == CRD_KIND && servers.has_redirected_service();
        if content.old != content.new || has_conversion_webhook.is_lost() || may_be_redirected {
            candidates.push(Candidate { key, entries, has_conversion_webhook, servers });
        }
    }

    let text_bytes = AtomicUsize::new(0);
    let changes = threads::try_map(&candidates, Candidate::size, |candidate| {
        let changes = candidate.compare()?;
        let added: usize = changes.iter().map(Change::text_bytes).sum();
        check_size(text_bytes.fetch_add(added, Relaxed) + added).map(|()| changes)
    })?;
    Ok(changes.into_iter().flatten().collect())
}

/// A manifest that OLM overwrites is in force for a moment, while the old pods still run.
pub fn report_overwritten(bundles: Pair<&Bundle>, all: &mut Vec<Change>) {
    let written = bundles.map(Bundle::written);
    for (key, entries) in written.by_key() {
        let Some((_, overwritten)) = entries.new.as_ref().and_then(|new| new.split_last()) else {
            continue;
        };
        let known: BTreeSet<_> = entries.old.iter().flatten().map(|old| &old.content).collect();
        if overwritten.iter().any(|entry| !known.contains(&entry.content)) {
            let is_rbac = key.kind.ends_with("Role") || key.kind.ends_with("RoleBinding");
            let code = if is_rbac { Code::PermissionAdded } else { Code::ObjectChanged };
            let message = "has a new manifest under another apiVersion, which OLM writes first";
            Changes::of(key.kind, key.name, all).add(code, message);
        }
    }
}

impl Candidate<'_> {
    fn size(&self) -> usize {
        self.entries.old.or(self.entries.new).map_or(0, |entry| entry.content.len())
    }

    fn compare(&self) -> Result<Vec<Change>> {
        let mut all = Vec::new();
        let changes = &mut Changes::of(self.key.kind, self.key.name, &mut all);
        if self.key.kind == CRD_KIND {
            self.compare_crd(changes)?;
            return Ok(all);
        }
        match self.entries {
            Pair { old: Some(old), new: Some(new) } => {
                self.compare_fields(Pair { old, new }, changes)?;
            }
            Pair { new: None, .. } => changes.add(Code::ObjectRemoved, "is removed"),
            _ if self.is_webhook_configuration() => changes.add(Code::WebhookAdded, "is new"),
            _ if workloads::runs_pods(self.key.kind) => {
                changes.add(Code::PodPrivilegeAdded, "is new, and runs pods of its own");
            }
            _ => changes.add(Code::ObjectAdded, "is new"),
        }
        Ok(all)
    }

    /// OLM does not install one that a bundle ships, but `render` passes it on.
    fn is_webhook_configuration(&self) -> bool {
        self.key.kind.ends_with("WebhookConfiguration")
    }

    fn compare_crd(&self, changes: &mut Changes<'_>) -> Result<()> {
        match self.entries {
            Pair { old: Some(old), new: Some(new) } => {
                let (old, new) =
                    rayon::join(|| decoded_with_owners(old), || decoded_with_owners(new));
                let crds = Pair { old: &old?, new: &new? };
                crd::compare(crds, self.has_conversion_webhook, changes);
                // While the CSV had a webhook, OLM overwrote the old CRD's conversion.
                let in_force =
                    if self.has_conversion_webhook.is_lost() { None } else { Some(crds.old) };
                self.servers.compare_conversion(in_force, crds.new, changes);
            }
            Pair { old: None, new: Some(new) } => {
                let new = new.decoded()?;
                changes.add(Code::ApiAdded, format!("is new, with {}", crd::describe(&new)));
                self.servers.compare_conversion(None, &new, changes);
            }
            Pair { new: None, .. } => changes.add(Code::CrdRemoved, "is removed"),
        }
        Ok(())
    }

    fn compare_fields(&self, entries: Pair<&Entry>, changes: &mut Changes<'_>) -> Result<()> {
        let kind = self.key.kind;
        let mut objects = entries.try_map(comparable)?;
        if entries.old.secrecy().max(entries.new.secrecy()) == Secrecy::Confidential {
            objects = objects.map(with_printable_paths);
        }

        for difference in differences(objects.as_ref()) {
            let change = difference.without_values();
            let changes_pods = workloads::changes_pods(kind, &difference.path);
            if changes_pods {
                changes.add(Code::PodPrivilegeAdded, format!("its pods may do more, as {change}"));
            }
            if is_immutable(kind, &difference.path, objects.as_ref()) {
                let message = format!("{change}, which the existing {kind} does not allow");
                changes.add(Code::ImmutableFieldChanged, message);
            } else if self.is_webhook_configuration() {
                changes.add(Code::WebhookWidened, format!("may be wider, as {change}"));
            } else if kind == "ClusterRole"
                && difference.path == "aggregationRule"
                && difference.values.new.is_null()
                && !entries.new.decoded()?.items("rules").is_empty()
            {
                // The controller that aggregates roles still owns the field.
                let message = "has plain rules in place of its aggregationRule, so a server-side \
                               apply needs --force-conflicts";
                changes.add(Code::AggregationRemoved, message);
            } else if !changes_pods {
                changes.add(Code::ObjectChanged, change);
            }
        }
        Ok(())
    }
}

/// Decoding drops an object's owners. But OLM passes them on, and they decide when it is deleted.
fn decoded_with_owners(entry: &Entry) -> Result<Value> {
    const OWNERS: &str = "metadata/ownerReferences";
    let mut object = entry.decoded()?;
    let metadata = shapes::OBJECT_METADATA.normalized(object.at("metadata").clone());
    set(&mut object, "metadata", metadata);
    // The search spares a large CRD from being parsed again.
    if memmem::find(&entry.content, b"ownerReferences").is_some() {
        set(&mut object, OWNERS, entry.value()?.at(OWNERS).clone());
    }
    Ok(object)
}

fn comparable(entry: &Entry) -> Result<Value> {
    let mut object = decoded_with_owners(entry)?;
    // OLM takes a custom resource such as a `Role` for the built-in kind, and drops its own fields.
    // But `render` goes by the group, and passes them on.
    if let Some(Object { api_version, .. }) = &entry.object
        && is_custom_group(api_version)
        && object.text("apiVersion") != api_version
    {
        let mut written = entry.value()?;
        set(&mut written, "metadata", object.at("metadata").clone());
        remove(&mut written, "status");
        object = written;
    }
    let shape = shapes::of_object(object.text("apiVersion"), object.text("kind"));
    match object.text("kind") {
        "Role" | "ClusterRole" if is_custom_group(object.text("apiVersion")) => {}
        "Secret" => object = as_stored_secret(object),
        // Rules are compared as permissions.
        "Role" | "ClusterRole" => remove(&mut object, "rules"),
        _ => {}
    }
    Ok(shape.normalized(object))
}

/// The API server moves `stringData` into `data`, and fills in the default type.
fn as_stored_secret(mut secret: Value) -> Value {
    let mut encoded = Map::new();
    for (key, value) in secret.members("stringData") {
        encoded.insert(key.clone(), BASE64_STANDARD.encode(value.text("")).into());
    }
    let secret_type = match secret.text("type") {
        "" => "Opaque",
        secret_type => secret_type,
    };
    let stored = json!({"data": encoded, "stringData": null, "type": secret_type});
    merge(&mut secret, stored);
    secret
}
