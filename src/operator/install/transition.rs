//! Decides how to get from what is installed to the bundle in hand. No I/O.

use semver::Version;

use crate::olm::{Csv, InstallPlan, parse_version};
use crate::operator::labels;
use crate::operator::problem::Problem;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Transition {
    /// OLM has this very bundle, and has installed it or is at it.
    Keep,
    /// A new plan, beside what is there. OLM retires the CSV that it `replaces`, if that is not empty.
    Plan { replaces: String },
    /// OLM never updates a CSV, and replaces only one that has succeeded. So what is there goes
    /// first, which also takes away whatever the bundle no longer holds.
    Reinstall,
}

impl Transition {
    pub fn replaces(&self) -> &str {
        if let Self::Plan { replaces } = self { replaces } else { "" }
    }
}

/// `wanted` is the bundle's CSV. `installed` and `plans` are the package's.
pub fn choose(
    wanted: &Csv,
    fingerprint: &str,
    installed: &[&Csv],
    plans: &[&InstallPlan],
) -> Result<Transition, Problem> {
    let phase = match plans {
        [] => None,
        [it] if it.annotation(labels::FINGERPRINT) == fingerprint => Some(&*it.status.phase),
        // Another bundle's plan may have done any part of its work.
        _ => Some("Failed"),
    };
    let is_at_work = phase == Some("Installing");
    let namesake = installed.iter().find(|it| it.name() == wanted.name());
    let latest: Vec<_> = installed.iter().filter(|it| !it.is_replaced(installed)).collect();

    // With a namesake, this goes back on an upgrade that never finished, which is no downgrade.
    let is_newer = |it: &&&Csv| version(wanted).is_some() && version(it) > version(wanted);
    if let Some(newer) = installed.iter().find(is_newer).filter(|_| namesake.is_none()) {
        let what = format!("{} is older than {}, which is installed", wanted.name(), newer.name());
        let help =
            "OLM does not downgrade: run uninstall first, which keeps the CRDs and their resources";
        return Err(Problem::new(what, help));
    }
    match (latest.as_slice(), namesake) {
        ([same], Some(_)) if is_usable(same, fingerprint) => {
            let is_whole = match phase {
                Some("Complete") => same.status.reason != "RequirementsNotMet",
                None => same.has_succeeded(),
                Some(_) => is_at_work,
            };
            let replaces = same.replaces().to_owned();
            Ok(if is_whole { Transition::Keep } else { Transition::Plan { replaces } })
        }
        ([], None) if is_at_work => Ok(Transition::Keep),
        ([older], None) if older.has_succeeded() && is_at_work => Ok(Transition::Keep),
        ([old], None) if old.has_succeeded() => {
            Ok(Transition::Plan { replaces: old.name().into() })
        }
        _ => match installed.iter().find(|it| !labels::is_our_csv(it, installed)) {
            Some(foreign) => Err(Problem::not_ours(foreign)),
            None => Ok(Transition::Reinstall),
        },
    }
}

/// Whether `csv` came from the bundle in hand, and OLM has not finished with it for good.
fn is_usable(csv: &Csv, fingerprint: &str) -> bool {
    labels::fingerprint(csv).as_deref() == Some(fingerprint)
        && !csv.is_terminating()
        && !matches!(csv.status.phase.as_str(), "Replacing" | "Deleting")
        && csv.status.reason != "InstallComponentFailedNoRetry"
}

/// Without build metadata, which has no order.
fn version(csv: &Csv) -> Option<Version> {
    let version = parse_version(&csv.spec.version)?;
    Some(Version { build: semver::BuildMetadata::EMPTY, ..version })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Transition::*;
    use super::*;
    use crate::k8s::view;

    fn csv(major: u32, fingerprint: &str, phase: &str) -> Csv {
        let ours = json!({"type": labels::FINGERPRINT_PROPERTY, "value": fingerprint});
        let properties = json!({"properties": (!fingerprint.is_empty()).then_some([ours])});
        let annotations = json!({"operatorframework.io/properties": properties.to_string()});
        view(&json!({
            "metadata": {"name": format!("v{major}"), "annotations": annotations},
            "spec": {"version": format!("{major}.0.0"), "replaces": format!("v{}", major - 1)},
            "status": {"phase": phase},
        }))
        .unwrap()
    }

    fn plan(fingerprint: &str, phase: &str) -> InstallPlan {
        view(&json!({"metadata": {"annotations": {labels::FINGERPRINT: fingerprint}}, "status": {"phase": phase}})).unwrap()
    }

    /// The transition to version 9 with the fingerprint `new`.
    fn transition(installed: &[Csv], plan: Option<&str>) -> Result<Transition, String> {
        let plan = plan.map(|phase| self::plan("new", phase));
        let installed: Vec<_> = installed.iter().collect();
        choose(&csv(9, "", ""), "new", &installed, &Vec::from_iter(&plan))
            .map_err(|problem| problem.what)
    }

    fn plan_from_v8() -> Result<Transition, String> {
        Ok(Plan { replaces: "v8".into() })
    }

    #[test]
    fn the_same_bundle_stays_even_after_olm_has_deleted_its_plan() {
        for plan in [None, Some("Complete"), Some("Installing")] {
            assert_eq!(transition(&[csv(9, "new", "Succeeded")], plan), Ok(Keep));
        }
        assert_eq!(transition(&[], Some("Installing")), Ok(Keep));
    }

    #[test]
    fn a_plan_that_failed_or_never_got_steps_is_made_again() {
        for plan in [Some("Failed"), Some(""), None] {
            assert_eq!(transition(&[csv(9, "new", "Pending")], plan), plan_from_v8());
            assert_eq!(transition(&[], plan), Ok(Reinstall));
        }
        assert_eq!(transition(&[], Some("Complete")), Ok(Reinstall));
    }

    #[test]
    fn the_installed_bundle_is_applied_again_over_another_ones_plan() {
        let (installed, other) = (csv(9, "new", "Succeeded"), plan("newer", "Installing"));
        assert_eq!(choose(&installed, "new", &[&installed], &[&other]).ok(), plan_from_v8().ok());
    }

    #[test]
    fn a_changed_bundle_of_the_same_version_starts_over() {
        assert_eq!(transition(&[csv(9, "old", "Succeeded")], None), Ok(Reinstall));
    }

    #[test]
    fn only_an_operator_that_has_succeeded_is_upgraded() {
        assert_eq!(transition(&[csv(8, "old", "Succeeded")], None), plan_from_v8());
        let upgraded_before = [csv(7, "a", "Replacing"), csv(8, "b", "Succeeded")];
        assert_eq!(transition(&upgraded_before, None), plan_from_v8());
        assert_eq!(transition(&[csv(8, "old", "Installing")], None), Ok(Reinstall));
    }

    #[test]
    fn a_downgrade_is_refused_unless_it_undoes_an_unfinished_upgrade() {
        let refusal = transition(&[csv(10, "b", "Succeeded")], None).unwrap_err();
        assert!(refusal.contains("older than v10"));
        let unfinished = [csv(9, "new", "Replacing"), csv(10, "b", "Installing")];
        assert_eq!(transition(&unfinished, None), Ok(Reinstall));
    }

    #[test]
    fn another_tools_csv_is_upgraded_but_never_deleted() {
        assert_eq!(transition(&[csv(8, "", "Succeeded")], None), plan_from_v8());
        assert!(transition(&[csv(9, "", "Succeeded")], None).unwrap_err().contains("other means"));
    }
}
