//! Checks who could read the variables among an operator's settings. No I/O.
//!
//! The settings become part of the CSV, and OLM copies that into each namespace that the operator
//! watches. Anybody who may view one of those can read it.

use url::Url;

use super::task::Task;
use crate::k8s::ObjectExt;
use crate::reason::Reason;
use crate::text::some_of;
use crate::toolbox::olm::Targets;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::problem::Problems;

const USE_A_SECRET: &str =
    "put a password into a Secret, and give --config with valueFrom or envFrom";

/// Refuses a value that certainly has a password, and warns of the others when they are new.
pub fn check(task: &Task<'_>, targets: &Targets, problems: &mut Problems) {
    let release = task.release;
    if *targets == Targets::of([release.namespace.as_str()]) {
        return;
    }
    let (mut with_value, mut with_password) = (Vec::new(), Vec::new());
    for variable in release.settings.config.env.iter().flatten() {
        let Some(value) = &variable.value else { continue };
        with_value.push(&variable.name);
        if Url::parse(value).is_ok_and(|url| url.password().is_some()) {
            with_password.push(&variable.name);
        }
    }

    let copied = format!("OLM copies {} with its settings into {targets}", release.csv.name());
    let record = release.csv.spec.annotations.get(labels::SETTINGS);
    let is_new = task.csvs.iter().all(|csv| csv.spec.annotations.get(labels::SETTINGS) != record);
    if !with_password.is_empty() {
        let names = some_of(with_password);
        let message = format!("{copied}, where others could read the password in {names}");
        problems.error(Reason::ClusterRefused, message, USE_A_SECRET);
    } else if is_new && !with_value.is_empty() {
        let names = some_of(with_value);
        problems.warning(format!("{copied}, where others can read {names}"), USE_A_SECRET);
    }
}
