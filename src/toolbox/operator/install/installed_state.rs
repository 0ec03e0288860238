//! Reads what has become of one package since it was installed.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::edits::{self, EditedCsv};
use super::options::InstallOptions;
use super::release::{Release, shipped_objects};
use super::snapshot::Snapshot;
use super::untouched;
use crate::bundle::Bundle;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::{Csv, InstallPlan, Step};
use crate::toolbox::cluster::{Discovery, unless_forbidden};
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::operator::inventory::{Digests, Inventory};
use crate::toolbox::operator::labels;
use crate::toolbox::operator::live::{LiveObject, served_kind};
use crate::toolbox::operator::stored_bundle::read_stored_bundle;

const CONCURRENT_READS: usize = 8;

#[derive(Default)]
pub struct InstalledState {
    pub inventory: Inventory,
    /// The release's objects that do not exist. This is read only if its CSV does.
    pub missing: Vec<Step>,
    /// Whether a plan's steps point at a ConfigMap that is gone.
    pub lacks_configmap: bool,
    /// Those of the bundle that the CSV with the release's name came from, if it is another one.
    pub previous_digests: Digests,
    /// By the CSV's name.
    pub edited_csvs: BTreeMap<String, EditedCsv>,
}

impl InstalledState {
    pub async fn read(
        cluster: &Cluster,
        snapshot: &Snapshot,
        release: &Release,
        options: &InstallOptions,
    ) -> Result<Self> {
        let plans = snapshot.plans_of(&release.package);
        let mut state = Self {
            inventory: Inventory::read(cluster, &release.package).await?,
            lacks_configmap: lacks_configmap(cluster, &plans, options).await?,
            ..Self::default()
        };
        for csv in snapshot.csvs_of(&release.bundle) {
            let has_same_name = csv.name() == release.csv.name();
            if has_same_name {
                state.missing = missing_objects(cluster, release, &plans).await?;
            }
            let is_updated =
                has_same_name && labels::fingerprint(csv).as_ref() != Some(&release.fingerprint);
            // The edits to a CSV that is being replaced were settled when that began.
            let is_superseded = csv.is_being_replaced() || csv.status.phase == "Deleting";
            let may_have_edits = edits::may_have_edits(csv) && !is_superseded;
            if !is_updated && !may_have_edits {
                continue;
            }

            let bundle = bundle_of(cluster, snapshot, csv).await?;
            if is_updated && let Some(bundle) = &bundle {
                state.previous_digests = untouched::digests(&shipped_objects(bundle)?);
            }
            if may_have_edits && let Some(live) = cluster.get_json(&Kind::CSV, csv.name()).await? {
                let installed = bundle.map(|bundle| bundle.decoded_csv()).transpose()?;
                state.edited_csvs.insert(csv.name().into(), EditedCsv { live, installed });
            }
        }
        Ok(state)
    }
}

/// A plan of the user's counts only if they have named it.
async fn lacks_configmap(
    cluster: &Cluster,
    plans: &[&InstallPlan],
    options: &InstallOptions,
) -> Result<bool> {
    let named = options.named_plan.as_ref().map(ObjectExt::name);
    for plan in plans {
        if !labels::is_our_plan(plan) && named != Some(plan.name()) {
            continue;
        }
        for name in plan.configmaps() {
            if LiveObject::get(cluster, Kind::CONFIG_MAP, &name).await?.is_none() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// An object that a plan is about to create is not missing.
async fn missing_objects(
    cluster: &Cluster,
    release: &Release,
    plans: &[&InstallPlan],
) -> Result<Vec<Step>> {
    let mut discovery = Discovery::new(cluster);
    let mut objects = Vec::new();
    for step in &release.steps {
        let is_coming =
            plans.iter().any(|plan| plan.is_installing() && plan.step_for(step).is_some());
        if !is_coming && let Some(kind) = served_kind(&mut discovery, step).await? {
            objects.push((step, kind));
        }
    }

    let if_missing = async |(step, kind): (&Step, Kind)| -> Result<Option<Step>> {
        let object = LiveObject::get(cluster, kind, &step.name).await?;
        Ok(object.is_none().then(|| step.clone()))
    };
    let results = stream::iter(objects).map(if_missing).buffered(CONCURRENT_READS);
    let results: Vec<Option<Step>> = results.try_collect().await?;
    Ok(results.into_iter().flatten().collect())
}

/// The bundle that `csv` came from, for as long as its plan exists. A Subscription's is stored in
/// the namespace of its catalog, which the user may not be allowed to read.
async fn bundle_of(cluster: &Cluster, snapshot: &Snapshot, csv: &Csv) -> Result<Option<Bundle>> {
    let fingerprint = if labels::is_foreign(csv) { None } else { labels::fingerprint(csv) };
    for plan in &snapshot.operators.plans {
        if plan.namespace_name() == csv.namespace_name()
            && plan.annotation_opt(labels::FINGERPRINT) == fingerprint.as_deref()
            && let Some(reference) = plan.bundle_reference(csv.name())
        {
            let bundle = read_stored_bundle(cluster, &reference.namespace, &reference.name).await;
            return Ok(unless_forbidden(bundle)?.flatten());
        }
    }
    Ok(None)
}
