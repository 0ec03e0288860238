//! What a dry run does not tell of a CRD: whether it will be served, and suits what exists. No I/O.

use super::release::Release;
use super::schema::Validator;
use super::snapshot::Snapshot;
use super::wanted::Wanted;
use crate::error::Result;
use crate::k8s::{Crd, Kind, Object, view};
use crate::olm::Csv;
use crate::text::count;
use crate::toolbox::operator::operators::User;
use crate::toolbox::operator::problem::Problem;

/// Enough to show the pattern.
const NAMED_RESOURCES: usize = 3;

/// The API server stores a CRD whose kind or short name is taken, and never serves it.
pub fn taken_names(snapshot: &Snapshot, releases: &[Release]) -> Vec<Problem> {
    let (mut in_use, mut all) = (snapshot.names.clone(), Vec::new());
    let brought = || releases.iter().flat_map(|it| &it.crd_names);
    for (group, names) in brought() {
        in_use.entry(group.clone()).or_default().retain(|it| it.plural != names.plural);
    }
    for (group, names) in brought() {
        let (plural, in_use) = (&names.plural, in_use.entry(group.clone()).or_default());
        let mut others = in_use.iter().filter(|it| it.plural != *plural);
        let clash = others.find_map(|it| Some((&it.plural, names.in_common_with(it)?)));
        all.extend(clash.map(|(other, name)| {
            let what =
                format!("the CRD {plural}.{group} has the name {name}, like {other}.{group}");
            Problem::new(what, "change its spec.names, or the API server will not serve it")
        }));
        in_use.push(names.clone());
    }
    all
}

/// It holds for a CRD that is only borrowed too.
pub fn being_deleted(object: &Wanted) -> Option<Problem> {
    let (live, _) = object.found.as_ref()?;
    let what = format!("the CRD {} is being deleted", live.object.name());
    let is_going = live.kind == Kind::CRD && live.object.is_terminating();
    is_going.then(|| Problem::new(what, "wait until it is gone"))
}

/// For a CRD that exists, as OLM judges it. `name` is that of the CSV which brings it, and
/// `others` are the operators that stay.
pub fn problems(object: &Wanted, name: &str, others: &[&Csv]) -> Result<Vec<Problem>> {
    let Some((_, found)) = object.found.as_ref().filter(|(it, _)| it.kind == Kind::CRD) else {
        return Ok(Vec::new());
    };
    let (old, new): (Crd, Crd) = (view(found)?, view(&object.manifest.json)?);
    let (crd, mut all) = (old.name(), Vec::new());
    for version in old.status.stored_versions.iter().filter(|it| new.schema(it).is_none()) {
        all.push(Problem::new(
            format!("{name} drops {version} from the CRD {crd}, which is a stored version: there is a risk of data loss"),
            "keep that version in the CRD, or migrate its resources and take it out of status.storedVersions",
        ));
    }
    for other in others {
        let is_lost = |version: &str| old.serves(version) && !new.serves(version);
        for used in other.crds().filter(|it| it.name == crd && is_lost(&it.version)) {
            let (version, user) = (&used.version, User::operator(other));
            let what =
                format!("{name} no longer serves {version} of the CRD {crd}, which {user} needs");
            all.push(Problem::new(
                what,
                "keep that version served, or upgrade that operator first",
            ));
        }
    }
    // OLM trusts a conversion webhook to set them right.
    let mut validator = Validator::default();
    for (version, resources) in object.resources.iter().filter(|_| !new.converts_by_webhook()) {
        if !new.serves(version) {
            continue;
        }
        let Some(schema) = new.schema(version) else { continue };
        let invalid: Vec<_> =
            resources.iter().filter_map(|it| Some((it, validator.fault(schema, it)?))).collect();
        let mut named = Vec::new();
        for (resource, fault) in invalid.iter().take(NAMED_RESOURCES) {
            let object: Object = view(resource)?;
            let path = format!("{}/{}", object.namespace_name(), object.name());
            named.push(format!("{}: {fault}", path.trim_start_matches('/')));
        }
        if !named.is_empty() {
            let (number, named) = (count(invalid.len(), "existing resource"), named.join("; "));
            let what = format!(
                "{name} has a schema for {version} of {crd} that refuses {number}: {named}"
            );
            all.push(Problem::new(what, "change or delete those first, or loosen the schema"));
        }
    }
    Ok(all)
}
