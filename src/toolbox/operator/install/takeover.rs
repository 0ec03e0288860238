//! Takes an operator over from a Subscription, or from whoever else has installed it.
//!
//! OLM applies a Subscription's `spec.config` only while the Subscription exists. So the settings
//! are written into the CSVs first, and the pods do not notice when the Subscription goes.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::edits::DroppedEdits;
use super::transition::Transition;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Json, Kind, ObjectExt};
use crate::olm::{Csv, InstallPlan, Step};
use crate::reason::Reason;
use crate::toolbox::json::merge;
use crate::toolbox::object_ext::{MetadataExt, joined_names};
use crate::toolbox::olm::{Subscription, generated};
use crate::toolbox::operator::labels;
use crate::toolbox::operator::problem::Problem;
use crate::toolbox::operator::steps::deployments_of;
use crate::toolbox::settings::Settings;

pub struct Takeover<'a> {
    pub subscriptions: Vec<&'a Subscription>,
    /// All of the package's CSVs.
    pub csvs: Vec<&'a Csv>,
}

impl<'a> Takeover<'a> {
    /// `None` if the package is ours alone, or is not installed.
    pub fn of(subscriptions: Vec<&'a Subscription>, csvs: &[&'a Csv]) -> Option<Self> {
        if subscriptions.is_empty() && csvs.iter().all(|csv| labels::is_our_csv(csv, csvs)) {
            return None;
        }
        Some(Self { subscriptions, csvs: csvs.to_vec() })
    }

    /// The objects that came with the CSVs, as far as the CSVs and their `plans` tell.
    pub fn objects(&self, namespace: &str, plans: &[InstallPlan]) -> Result<Vec<Step>> {
        let mut objects = Vec::new();
        for csv in &self.csvs {
            objects.extend(generated::permissions(csv, namespace)?.iter().map(Step::of));
            objects.extend(deployments_of(csv));
            for plan in plans {
                if plan.namespace_name() == namespace && plan.status.phase == "Complete" {
                    objects.extend(plan.objects_for(csv.name()));
                }
            }
        }
        Ok(objects)
    }

    /// Says all that `--take-ownership` would do. `transition` is `None` if there can be none.
    pub fn refusal(
        &self,
        new: &Csv,
        transition: Option<&Transition<'_>>,
        edits: &[DroppedEdits],
    ) -> Problem {
        let mut steps = Vec::new();
        for subscription in &self.subscriptions {
            let mut step = format!("delete subscription/{}", subscription.name());
            if subscription.spec.config.is_some() {
                step += ", and keep its spec.config unless you give --config";
            }
            steps.push(step);
        }
        steps.extend(edits.iter().map(|edits| format!("drop {}", edits.describe())));
        if let Some(transition) = transition {
            steps.extend(self.describe_transition(new.name(), transition));
        } else {
            steps.push("adopt the operator".into());
        }
        if !self.csvs.is_empty() {
            steps.push("write the bundle's objects, and delete those that it has dropped".into());
        }
        let help = format!("pass --take-ownership, which will: {}", numbered(&steps));

        match self.subscriptions.first() {
            Some(subscription) => Problem { help, ..Problem::managed_by(subscription) },
            None => {
                let names = joined_names(self.csvs.iter().copied());
                let message = format!("{names} was installed by other means, so it is left alone");
                Problem::new(message, help).reason(Reason::InstalledByOtherMeans)
            }
        }
    }

    fn describe_transition(&self, new: &str, transition: &Transition<'_>) -> Vec<String> {
        let mut steps = Vec::new();
        let unfinished = transition.unfinished();
        if !unfinished.is_empty() {
            let names = joined_names(unfinished.iter().copied());
            steps.push(format!("withdraw the unfinished upgrade to {names}"));
        }
        steps.push(match transition {
            Transition::Replace { csv, .. } => {
                format!("adopt {}, which runs until {new} has replaced it", csv.name())
            }
            Transition::Update { .. } | Transition::Restore { .. } => {
                format!("adopt {new}, and bring it in line with the bundle while it runs")
            }
            Transition::Reinstall if !self.csvs.is_empty() => {
                let names = joined_names(self.csvs.iter().copied());
                format!("remove {names}, which does not run, and install {new}")
            }
            Transition::Reinstall | Transition::Keep => format!("install {new}"),
        });
        steps
    }
}

/// A plan that other Subscriptions share outlives this one, and would install the catalog's version
/// over ours once it is approved. It loses only the steps for that version.
pub async fn withdraw_pending_steps(cluster: &Cluster, subscription: &Subscription) -> Result<()> {
    let Some(name) = subscription.install_plan_name() else { return Ok(()) };
    let withdraw = |plan: &mut InstallPlan| {
        if plan.awaits_approval() && plan.owner_references().len() > 1 {
            plan.status.steps.retain(|step| step.resolving != subscription.status.current_csv);
        }
        Ok(())
    };
    cluster.edit_status(&cluster.api(), name, withdraw).await
}

fn numbered(steps: &[String]) -> String {
    let steps = (1..).zip(steps).map(|(number, step): (u32, _)| format!("({number}) {step}"));
    steps.collect::<Vec<_>>().join("; ")
}

/// Marks the CSV as ours, and writes the `settings` into it. The images are relocated only later.
pub async fn adopt(cluster: &Cluster, csv_name: &str, settings: Option<&Settings>) -> Result<()> {
    let adopted = |live: &Value| {
        let mut csv = live.clone();
        let label = live.at("metadata/labels").get(labels::FINGERPRINT);
        if label.and_then(Value::as_str) != Some(labels::ADOPTED) {
            let record = match settings {
                Some(settings) if !settings.is_empty() => {
                    settings.config.apply_to_csv(&mut csv)?;
                    serde_json::to_string(settings)?
                }
                _ => String::new(),
            };
            // This also replaces a record that the CSV has brought from elsewhere.
            merge(&mut csv, json!({"spec": {"annotations": {labels::SETTINGS: record}}}));
        }
        merge(&mut csv, json!({"metadata": {"labels": {labels::FINGERPRINT: labels::ADOPTED}}}));
        Ok(csv)
    };
    cluster.edit_json(&Kind::CSV, csv_name, adopted).await
}
