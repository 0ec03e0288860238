//! Finds the bundles that are stored for the user's plan, and reads them where they stand.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{Api, ListParams, PartialObjectMeta};
use tokio::task::spawn_blocking;

use super::lookups;
use crate::bundle::{Bundle, Files, Folder};
use crate::cluster::{Cluster, list_all};
use crate::error::{ErrorKind, Result};
use crate::k8s::ObjectExt;
use crate::olm::InstallPlan;
use crate::pack::ConfigMapExt;
use crate::pack::labels::{SOURCE_DIGEST, SOURCE_IMAGE};
use crate::reason::Reason;
use crate::source::Source;
use crate::store::StoredBundle;
use crate::text::printable;
use crate::toolbox::operator::shares::Share;

/// The bundles that the plan owns, or that its steps point at. Equal copies count once.
pub async fn sources_of_plan(cluster: &Cluster, plan: &InstallPlan) -> Result<Vec<Source>> {
    let mut in_steps = BTreeSet::new();
    for share in Share::all_in(plan) {
        in_steps.extend(share.as_plan(plan).configmaps());
    }

    let mut first_parts = Vec::new();
    let api: Api<PartialObjectMeta<ConfigMap>> = cluster.api();
    for listed in list_all(&api, ListParams::default()).await? {
        let mut owners = listed.owner_references().iter();
        let is_owned = owners.any(|owner| plan.metadata.uid.as_ref() == Some(&owner.uid));
        if (is_owned || in_steps.contains(listed.name()))
            && let Some(configmap) = cluster.api::<ConfigMap>().get_opt(listed.name()).await?
            && configmap.holds_a_bundle()
            && !configmap.is_later_part()
        {
            first_parts.push(configmap);
        }
    }

    // Of equal copies, the one that is in use comes first, then one that the plan looks up, and
    // then one with a signature's record.
    first_parts.sort_by_key(|first| {
        (
            !in_steps.contains(first.name()),
            !is_looked_up(first, plan),
            first.verification().is_none(),
        )
    });
    let mut hashes = BTreeSet::new();
    let mut sources = Vec::new();
    for first in &first_parts {
        if first.content_hash().is_none_or(|hash| hashes.insert(hash)) {
            sources.push(format!("configmap:{}", first.name()).parse()?);
        }
    }

    if sources.is_empty() {
        return Err(ErrorKind::Refused
            .because(format!("installplan/{} owns no bundle", plan.name()))
            .reason(Reason::SourceNotFound)
            .help("name the sources, or first store them for the plan with launch or unpack"));
    }
    Ok(sources)
}

fn is_looked_up(first: &ConfigMap, plan: &InstallPlan) -> bool {
    let (image, digest) = (first.annotation_opt(SOURCE_IMAGE), first.annotation_opt(SOURCE_DIGEST));
    plan.status.bundle_lookups.iter().any(|lookup| lookups::is_for_image(lookup, image, digest))
}

/// The parts of the `bundle`, if its `source` is a ConfigMap in the plan's namespace.
pub async fn read_reusable(
    cluster: &Cluster,
    source: &Source,
    bundle: &Bundle,
) -> Result<Option<Vec<ConfigMap>>> {
    let Some(name) = source.configmap_in(&cluster.namespace) else { return Ok(None) };
    let stored = StoredBundle::read(cluster, &cluster.namespace, name).await?;
    let Some(stored) = stored.filter(|stored| !stored.first.is_terminating()) else {
        return Err(ErrorKind::Unavailable
            .because(format!("configmap/{name} is being deleted"))
            .reason(Reason::SourceNotFound)
            .help("wait until it is gone, and store the bundle again"));
    };
    let (files, stored) = spawn_blocking(move || (stored.files(), stored)).await?;

    if let Some(key) = first_differing_key(&files?, bundle) {
        let namespace = &cluster.namespace;
        return Err(ErrorKind::Refused
            .because(format!(
                "configmap/{name} cannot be used where it stands: OLM would not read {} as it was checked",
                printable(&key)
            ))
            .help(format!(
                "store a repaired copy, and name that as the source: \
                 bundle-unpacker unpack configmap:{name} -n {namespace} --configmap NEW"
            )));
    }
    Ok(Some([vec![stored.first], stored.later].concat()))
}

/// OLM reads the stored files, and our checks have read repaired ones. They differ if opm has
/// stored a faulty file, or if the ConfigMap has changed since the checks.
fn first_differing_key(stored: &Files, checked: &Bundle) -> Option<String> {
    let mut stored_files = BTreeSet::new();
    for file in &stored.manifests {
        stored_files.insert((file.name(), &file.content));
    }
    let mut checked_files = BTreeSet::new();
    for entry in checked.entries.iter().filter(|entry| entry.folder == Folder::Manifests) {
        checked_files.insert((entry.key.as_str(), &entry.content));
    }
    let (key, _) = stored_files
        .difference(&checked_files)
        .chain(checked_files.difference(&stored_files))
        .next()?;
    Some((*key).to_owned())
}
