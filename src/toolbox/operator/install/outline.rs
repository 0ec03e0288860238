//! Tells the user of a dry run what the install would do, apart from the objects that it creates.

use super::actions::{Action, AfterUpgrade, Schedule};
use super::in_place;
use super::plan_limit::{self, NamespacePlans};
use super::preflight::Preflight;
use super::task::Task;
use super::transition::Transition;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Json, ObjectExt};
use crate::text::printable;
use crate::toolbox::bundle::drop_nulls;
use crate::toolbox::operator::live::LiveObject;
use crate::toolbox::operator::remover::Remover;
use crate::toolbox::settings::Settings;

pub async fn log_outline(
    cluster: &Cluster,
    preflight: &Preflight<'_>,
    schedule: &Schedule<'_>,
) -> Result<()> {
    let remover = Remover::new(cluster, true, &|_| Ok(()));
    log_actions(&remover, &schedule.actions).await?;
    for (task, after_upgrade) in preflight.tasks.iter().zip(&schedule.after_upgrades) {
        log_later_removals(&remover, task, after_upgrade).await?;
        let name = task.release.csv.name();
        if let Some(targets) = &preflight.targets {
            log(&format!("{name} would watch {targets}"));
        }
        for setting in describe(&task.release.settings)? {
            log(&format!("{name} would have {setting}"));
        }
    }
    Ok(())
}

async fn log_actions(remover: &Remover<'_>, actions: &[Action<'_>]) -> Result<()> {
    let cluster = remover.cluster;
    let mut plans = NamespacePlans::read(cluster).await?;
    for action in actions {
        match action {
            Action::Log(line) => log(line),
            Action::UpdateCrd { crd, .. } => {
                log(&format!("{crd} would be updated before the plan"));
            }
            Action::DeleteSubscriptions(subscriptions) => {
                log_removals(&LiveObject::of_each(subscriptions), "first");
            }
            Action::DeleteCsvsKeepingObjects { csvs, .. } => log_removals(csvs, "first"),
            Action::DeleteOperator { installed, csvs } if !csvs.is_empty() => {
                let mut objects = remover.plan_full_cleanup(installed).await?.to_delete;
                objects.retain(|object| !object.is_outside(&cluster.namespace));
                log_removals(csvs, "first");
                log_removals(&objects, "first");
            }
            Action::RemovePlans(removed) => plans.assume_removed(removed),
            Action::StartPlan(task) => {
                for finished in plans.make_room() {
                    log_removals(&[LiveObject::of(&finished)], plan_limit::WHY_REMOVED);
                }
                plans.assume_completed(task.release.plan(&task.options.extra_metadata));
            }
            _ => {}
        }
    }
    Ok(())
}

async fn log_later_removals(
    remover: &Remover<'_>,
    task: &Task<'_>,
    AfterUpgrade { stale, .. }: &AfterUpgrade,
) -> Result<()> {
    let name = task.release.csv.name();
    let mut objects = Vec::new();
    if let Transition::Replace { csv, .. } = task.transition {
        objects.push(LiveObject::of(csv));
    }
    objects.extend(remover.plan_listed_cleanup(stale).await?.to_delete);
    let copies = in_place::copies_of_stale_roles(remover.cluster, name, &stale.inventory).await?;
    objects.extend(copies.into_iter().filter(|copy| !copy.is_outside(stale.namespace())));
    log_removals(&objects, &format!("once {name} runs"));
    Ok(())
}

/// One line for each setting. The value of a variable is left out, since it may be a password.
fn describe(settings: &Settings) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    let mut config = serde_json::to_value(&settings.config)?;
    drop_nulls(&mut config);
    for (field, value) in config.members("") {
        if field == "env" {
            let names: Vec<&str> = value.items("").iter().map(|item| item.text("name")).collect();
            lines.push(format!("--config env: {}", names.join(", ")));
        } else {
            lines.push(format!("--config {field}: {value}"));
        }
    }
    for relocation in &settings.relocations {
        lines.push(format!("--relocate {relocation}"));
    }
    Ok(lines)
}

fn log(line: &str) {
    tracing::info!("{}", printable(line));
}

fn log_removals(objects: &[LiveObject], when: &str) {
    for object in objects {
        log(&format!("{object} would be removed {when}"));
    }
}
