//! Records an operator's settings, and finds them again for its next install. No I/O.
//!
//! The settings decide what runs with the operator's permissions, so they are kept only in objects
//! that administrators write. One is the CSV, under `spec.annotations`, which OLM does not pass on
//! to the pods. The other is our plan, which bridges the time in which there is no CSV.

use serde::Deserialize;
use serde_json::{Value, json};

use super::snapshot::Snapshot;
use crate::bundle::Bundle;
use crate::error::{ErrorKind, Result};
use crate::k8s::ObjectExt;
use crate::olm::Csv;
use crate::text::printable;
use crate::toolbox::bundle::drop_nulls;
use crate::toolbox::diff::{Pair, differences};
use crate::toolbox::olm::Subscription;
use crate::toolbox::operator::labels;
use crate::toolbox::settings::{Settings, SettingsChange};
use crate::toolbox::subscription_config::SubscriptionConfig;

/// Writes the settings into the bundle's CSV. A CSV that was copied from a cluster may bring
/// records of ours, which do not count.
pub fn record(bundle: &mut Bundle, settings: &Settings) -> Result<()> {
    let has_record = bundle.csv.spec.annotations.contains_key(labels::SETTINGS);
    let has_label = bundle.csv.label_opt(labels::FINGERPRINT).is_some();
    if settings.is_empty() && !has_record && !has_label {
        return Ok(());
    }
    let record = if settings.is_empty() { String::new() } else { serde_json::to_string(settings)? };
    bundle.edit_csv(|entry| {
        if has_label {
            entry.set(&["metadata", "labels"], labels::FINGERPRINT, "".into())?;
        }
        entry.set(&["spec"], "annotations", json!({labels::SETTINGS: record}))
    })
}

/// The settings for the bundle: those in `change`, or else its Subscription's, or else those of its
/// last install.
pub fn in_force(snapshot: &Snapshot, bundle: &Bundle, change: &SettingsChange) -> Result<Settings> {
    let mut settings = Settings::default();
    if change.config.is_none() || change.relocations.is_none() {
        settings = last_settings(snapshot, bundle)?;
    }
    if change.config.is_none()
        && let Some(config) = config_of(&snapshot.subscriptions_of(bundle))?
    {
        settings.config = config;
    }
    Ok(change.over(settings))
}

fn last_settings(snapshot: &Snapshot, bundle: &Bundle) -> Result<Settings> {
    let all = snapshot.csvs_of(bundle);
    let ours = || all.iter().filter(|csv| labels::fingerprint(csv).is_some());
    // To go back from an unfinished upgrade is to go back to the settings from before it.
    if let Some(csv) = ours().find(|csv| csv.name() == bundle.name() && csv.is_replaced(&all)) {
        return recorded_in(csv);
    }
    let own_plans =
        snapshot.plans_of(bundle.package()).into_iter().filter(|plan| labels::is_our_plan(plan));
    if let Some(plan) = own_plans.max_by_key(|plan| &plan.metadata.creation_timestamp) {
        return parse(plan.annotation(labels::SETTINGS), plan.name());
    }
    match ours().find(|csv| !csv.is_replaced(&all)) {
        Some(csv) => recorded_in(csv),
        None => Ok(Settings::default()),
    }
}

fn recorded_in(csv: &Csv) -> Result<Settings> {
    let record = csv.spec.annotations.get(labels::SETTINGS);
    parse(record.map_or("", String::as_str), csv.name())
}

fn parse(record: &str, holder: &str) -> Result<Settings> {
    if record.is_empty() {
        return Ok(Settings::default());
    }
    // serde's message may quote a value.
    serde_json::from_str(record).map_err(|_| {
        ErrorKind::Refused
            .because(printable(&format!("the settings that {holder} records are damaged")))
            .help("give both --config and --relocate again")
    })
}

/// The `spec.config` of the first Subscription that has one.
fn config_of(subscriptions: &[&Subscription]) -> Result<Option<SubscriptionConfig>> {
    for subscription in subscriptions {
        let Some(json) = &subscription.spec.config else { continue };
        let refusal = |what: &str| {
            let name = subscription.name();
            ErrorKind::Refused
                .because(printable(&format!("cannot keep {what} of subscription/{name}")))
                .help("give the settings with --config")
        };
        let config = SubscriptionConfig::deserialize(json).map_err(|_| refusal("spec.config"))?;
        if let Some(field) = first_lost_field(json, &config)? {
            return Err(refusal(&format!("spec.config.{field}")));
        }
        return Ok(Some(config));
    }
    Ok(None)
}

/// A newer OLM or Kubernetes may have fields that our types lack.
fn first_lost_field(original: &Value, config: &SubscriptionConfig) -> Result<Option<String>> {
    let mut kept = serde_json::to_value(config)?;
    drop_nulls(&mut kept);
    let mut all = differences(Pair { old: original, new: &kept }).into_iter();
    Ok(all.find(|difference| difference.values.new.is_null()).map(|lost| lost.path))
}
