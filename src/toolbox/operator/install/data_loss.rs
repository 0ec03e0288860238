//! The values that existing custom resources would lose if their CRD were replaced. No I/O.
//!
//! The API server prunes a resource by the schema of the version that it is stored in, of the version
//! that is asked for, and on a write of the storage version. It does not tell which version a resource
//! is stored in. Without a conversion webhook, a value must therefore fit every version that is in use.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::defaults::is_default;
use super::pruning::{FieldPath, Pruner};
use super::wanted::Wanted;
use crate::bundle::Code;
use crate::error::Result;
use crate::k8s::{Crd, Kind, Object, ObjectExt, view};
use crate::olm::Csv;
use crate::text::{count, some_joined_by, some_of};
use crate::toolbox::operator::problem::Problem;

struct CrdChange<'a> {
    old: Crd,
    new: Crd,
    will_convert: bool,
    /// The existing resources, in each version that could be listed.
    listed: &'a [(String, Vec<Value>)],
}

/// Nothing unless `object` is a CRD that exists. `csv` is the one that brings it.
pub fn problems(object: &Wanted, csv: &Csv) -> Result<Vec<Problem>> {
    let Some((_, found)) = object.found.as_ref().filter(|(live, _)| live.kind == Kind::CRD) else {
        return Ok(Vec::new());
    };
    let (old, new): (Crd, Crd) = (view(found)?, view(&object.manifest.json)?);
    let will_convert = new.converts_by_webhook() || csv.converts(old.name());
    let change = CrdChange { old, new, will_convert, listed: &object.resources };
    let changes = format!("{} changes the CRD {}", csv.name(), change.old.name());
    let or_accept = format!("--allow {} accepts the loss", Code::DataLoss.name());

    let mut problems = Vec::new();
    let losses = change.lost_values()?;
    if !losses.is_empty() {
        let named = losses.iter().map(|(name, fields)| format!("{name}: {}", some_of(fields)));
        let what = format!(
            "{changes} so that {} would lose values: {}",
            count(losses.len(), "existing resource"),
            some_joined_by("; ", named)
        );
        let remedy = if change.stops_converting() {
            "keep the conversion webhook, and those fields"
        } else {
            "keep those fields in each version of the CRD, or remove them from the resources first"
        };
        problems.push(Problem::new(what, format!("{remedy}; {or_accept}")));
    }
    for (version, risk) in change.unchecked_risks() {
        let what =
            format!("{changes} so that {risk}, and its resources cannot be read as {version}");
        let remedy = if !change.old.serves(version) {
            "keep that version as it is, or serve it first so that it can be checked"
        } else if change.old.converts_by_webhook() {
            "get the conversion webhook running first, and check that you may list the resources"
        } else {
            "check that you may list the resources in all namespaces"
        };
        problems.push(Problem::new(what, format!("{remedy}; {or_accept}")));
    }
    Ok(problems)
}

impl CrdChange<'_> {
    /// By the resource's `NAMESPACE/NAME`.
    fn lost_values(&self) -> Result<BTreeMap<String, BTreeSet<FieldPath>>> {
        let mut losses = BTreeMap::<String, BTreeSet<FieldPath>>::new();
        let mut first_forms = BTreeMap::new();
        for (version, resources) in self.listed {
            for resource in resources {
                let metadata = view::<Object>(resource)?.metadata;
                let name = format!("{}/{}", metadata.namespace, metadata.name);
                let name = name.trim_start_matches('/').to_owned();
                let mut lost = self.lost(version, &|pruner| pruner.dropped_values(resource));
                if self.stops_converting() && self.stays_in_use(version) {
                    let first = *first_forms.entry(name.clone()).or_insert(resource);
                    lost.extend(converted_values(first, resource));
                }
                lost.retain(|path| !self.is_old_default(version, resource, path));
                if !lost.is_empty() {
                    losses.entry(name).or_default().extend(lost);
                }
            }
        }
        Ok(losses)
    }

    /// For each version whose resources could not be read, what the schemas alone put at risk.
    fn unchecked_risks(&self) -> Vec<(&str, String)> {
        let mut risks = Vec::new();
        if self.listed.iter().any(|(_, resources)| resources.is_empty()) {
            return risks;
        }
        for version in self.old.versions_in_use(&self.old) {
            let is_listed = self.listed.iter().any(|(listed, _)| listed == version);
            // With no conversion, the served versions show all that anyone can read of this one.
            let shows_in_others = !self.old.converts_by_webhook()
                && !self.old.serves(version)
                && !self.listed.is_empty();
            let Some(old) = Pruner::of_version(&self.old, version) else { continue };
            if is_listed || shows_in_others {
                continue;
            }
            let fields = self.lost(version, &|pruner| pruner.dropped_fields(old));
            if !fields.is_empty() {
                risks.push((version, format!("it drops {}", some_of(fields))));
            } else if self.stops_converting() && self.stays_in_use(version) {
                risks.push((version, "it no longer converts between its versions".into()));
            }
        }
        risks
    }

    /// What goes of a resource that is read as `version` today. `dropped_by` says what one schema drops.
    fn lost(
        &self,
        version: &str,
        dropped_by: &dyn Fn(Pruner<'_>) -> Vec<FieldPath>,
    ) -> BTreeSet<FieldPath> {
        let dropped = |crd: &Crd, version: &str| -> BTreeSet<FieldPath> {
            Pruner::of_version(crd, version).into_iter().flat_map(dropped_by).collect()
        };
        let converts_now = self.old.converts_by_webhook();
        let mut lost = BTreeSet::new();
        // The webhook has put this version's values into the others.
        if converts_now && !self.stays_in_use(version) {
            return lost;
        }
        for other in self.new.versions_in_use(&self.old) {
            // A webhook gives each version its own form, and only what is stored already bypasses it.
            let is_stored_as_it_is = !converts_now && self.old.is_stored_as(other);
            if self.will_convert && other != version && !is_stored_as_it_is {
                continue;
            }
            let mut paths = dropped(&self.new, other);
            if !converts_now && (self.will_convert || !self.gains_a_use(other)) {
                let dropped_already = dropped(&self.old, other);
                paths.retain(|path| !path.is_within(&dropped_already));
            }
            lost.extend(paths);
        }
        // What only this version shows is out of reach once it is not served, and the next write drops it.
        if !converts_now && !self.will_convert && !self.new.serves(version) {
            let by_each: Vec<_> =
                self.new.served_versions().map(|served| dropped(&self.new, served)).collect();
            for path in by_each.iter().flatten() {
                if by_each.iter().all(|paths| path.is_within(paths)) {
                    lost.insert(path.clone());
                }
            }
        }
        lost
    }

    fn stays_in_use(&self, version: &str) -> bool {
        self.new.versions_in_use(&self.old).contains(&version)
    }

    /// Whether it is newly served, or newly the storage version.
    fn gains_a_use(&self, version: &str) -> bool {
        let stores = |crd: &Crd| crd.storage_version() == Some(version);
        (self.new.serves(version) && !self.old.serves(version))
            || (stores(&self.new) && !stores(&self.old))
    }

    fn stops_converting(&self) -> bool {
        self.old.converts_by_webhook()
            && !self.will_convert
            && self.new.versions_in_use(&self.old).len() > 1
    }

    /// A resource gets the defaults of the version that it is stored in, whichever is asked for.
    fn is_old_default(&self, version: &str, resource: &Value, path: &FieldPath) -> bool {
        let mut sources = self.old.spec.versions.iter().map(|source| source.name.as_str());
        sources.any(|source| {
            (source == version || self.old.is_stored_as(source))
                && self.old.schema(source).is_some_and(|schema| is_default(schema, resource, path))
        })
    }
}

/// The values in which two forms of one resource differ, which only the webhook can give.
fn converted_values(first: &Value, second: &Value) -> Vec<FieldPath> {
    let mut converted = Vec::new();
    let mut pending = vec![(FieldPath::default(), first, second)];
    while let Some((path, first, second)) = pending.pop() {
        match (first, second) {
            (Value::Object(first), Value::Object(second)) => {
                for key in first.keys().chain(second.keys()).collect::<BTreeSet<_>>() {
                    if !path.0.is_empty() || !matches!(key.as_str(), "apiVersion" | "metadata") {
                        let [first, second] =
                            [first, second].map(|form| form.get(key).unwrap_or(&Value::Null));
                        pending.push((path.key(key), first, second));
                    }
                }
            }
            _ if first != second => converted.push(path),
            _ => {}
        }
    }
    converted
}
