//! Decides how to get from what is installed to the bundle in hand. No I/O.

use semver::Version;
use serde_json::Value;

use crate::bundle::parse_version;
use crate::json::Fields;
use crate::operator::{Problem, csv, marks};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Course {
    /// OLM has this very bundle, and has installed it or is at it.
    Stay,
    /// A new plan, beside what is there. OLM retires the CSV that it `replaces`, if that is not empty.
    Plan { replaces: String },
    /// OLM never updates a CSV, and replaces only one that has succeeded. So what is there goes
    /// first, which also takes away whatever the bundle no longer holds.
    StartOver,
}

/// `wanted` is the bundle's CSV. `installed` and `plans` are the package's.
pub fn choose(
    wanted: &Value,
    fingerprint: &str,
    installed: &[&Value],
    plans: &[&Value],
) -> Result<Course, Problem> {
    let phase = match plans {
        [] => None,
        [plan] if plan.annotation(marks::FINGERPRINT) == fingerprint => Some(plan.phase()),
        // Another bundle's plan may have done any part of its work.
        _ => Some("Failed"),
    };
    let is_at_work = phase == Some("Installing");
    let namesake = installed.iter().find(|it| it.name() == wanted.name());
    let latest: Vec<_> = installed.iter().filter(|it| !csv::is_replaced(it, installed)).collect();

    // With a namesake, this goes back on an upgrade that never finished, which is no downgrade.
    let is_newer = |it: &&&Value| version(wanted).is_some() && version(it) > version(wanted);
    if let Some(newer) = installed.iter().find(is_newer).filter(|_| namesake.is_none()) {
        return Err(Problem::new(
            format!("{} is older than {}, which is installed", wanted.name(), newer.name()),
            "OLM does not downgrade: run uninstall first, which keeps the CRDs and their resources",
        ));
    }
    match (latest.as_slice(), namesake) {
        ([same], Some(_)) if is_usable(same, fingerprint) => {
            let is_whole = match phase {
                Some("Complete") => same.text("/status/reason") != "RequirementsNotMet",
                None => csv::has_succeeded(same),
                Some(_) => is_at_work,
            };
            let replaces = csv::replaces(same).to_owned();
            Ok(if is_whole { Course::Stay } else { Course::Plan { replaces } })
        }
        ([], None) if is_at_work => Ok(Course::Stay),
        ([older], None) if csv::has_succeeded(older) && is_at_work => Ok(Course::Stay),
        ([older], None) if csv::has_succeeded(older) => {
            Ok(Course::Plan { replaces: older.name().to_owned() })
        }
        _ => match installed.iter().find(|it| !csv::is_ours(it, installed)) {
            Some(foreign) => Err(csv::not_ours(foreign)),
            None => Ok(Course::StartOver),
        },
    }
}

/// Whether `csv` came from the bundle in hand, and OLM has not finished with it for good.
fn is_usable(csv: &Value, fingerprint: &str) -> bool {
    csv::fingerprint(csv).as_deref() == Some(fingerprint)
        && !csv.is_terminating()
        && !matches!(csv.phase(), "Replacing" | "Deleting")
        && csv.text("/status/reason") != "InstallComponentFailedNoRetry"
}

/// Without build metadata, which has no order.
fn version(csv: &Value) -> Option<Version> {
    let version = parse_version(csv.text("/spec/version"))?;
    Some(Version { build: semver::BuildMetadata::EMPTY, ..version })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Course::*;
    use super::*;

    fn csv(major: u32, fingerprint: &str, phase: &str) -> Value {
        let ours = json!({"type": csv::FINGERPRINT_PROPERTY, "value": fingerprint});
        let properties =
            json!({"properties": Vec::from_iter((!fingerprint.is_empty()).then_some(ours))});
        let annotations = json!({"operatorframework.io/properties": properties.to_string()});
        json!({
            "metadata": {"name": format!("v{major}"), "annotations": annotations},
            "spec": {"version": format!("{major}.0.0"), "replaces": format!("v{}", major - 1)},
            "status": {"phase": phase},
        })
    }

    fn plan(fingerprint: &str, phase: &str) -> Value {
        json!({"metadata": {"annotations": {marks::FINGERPRINT: fingerprint}}, "status": {"phase": phase}})
    }

    /// The course to version 9 with the fingerprint `new`.
    fn course(installed: &[Value], plan: Option<&str>) -> Result<Course, String> {
        let plan = plan.map(|phase| self::plan("new", phase));
        let installed: Vec<_> = installed.iter().collect();
        choose(&csv(9, "", ""), "new", &installed, &Vec::from_iter(&plan))
            .map_err(|problem| problem.what)
    }

    fn plan_from_v8() -> Result<Course, String> {
        Ok(Plan { replaces: "v8".into() })
    }

    #[test]
    fn the_same_bundle_stays_even_after_olm_has_deleted_its_plan() {
        for plan in [None, Some("Complete"), Some("Installing")] {
            assert_eq!(course(&[csv(9, "new", "Succeeded")], plan), Ok(Stay));
        }
        assert_eq!(course(&[], Some("Installing")), Ok(Stay));
    }

    #[test]
    fn a_plan_that_failed_or_never_got_steps_is_made_again() {
        for plan in [Some("Failed"), Some(""), None] {
            assert_eq!(course(&[csv(9, "new", "Pending")], plan), plan_from_v8());
            assert_eq!(course(&[], plan), Ok(StartOver));
        }
        assert_eq!(course(&[], Some("Complete")), Ok(StartOver));
    }

    #[test]
    fn the_installed_bundle_is_applied_again_over_another_ones_plan() {
        let (installed, other) = (csv(9, "new", "Succeeded"), plan("newer", "Installing"));
        assert_eq!(choose(&installed, "new", &[&installed], &[&other]).ok(), plan_from_v8().ok());
    }

    #[test]
    fn a_changed_bundle_of_the_same_version_starts_over() {
        assert_eq!(course(&[csv(9, "old", "Succeeded")], None), Ok(StartOver));
    }

    #[test]
    fn only_an_operator_that_has_succeeded_is_upgraded() {
        assert_eq!(course(&[csv(8, "old", "Succeeded")], None), plan_from_v8());
        assert_eq!(
            course(&[csv(7, "a", "Replacing"), csv(8, "b", "Succeeded")], None),
            plan_from_v8()
        );
        assert_eq!(course(&[csv(8, "old", "Installing")], None), Ok(StartOver));
    }

    #[test]
    fn a_downgrade_is_refused_unless_it_undoes_an_unfinished_upgrade() {
        assert!(course(&[csv(10, "b", "Succeeded")], None).unwrap_err().contains("older than v10"));
        let unfinished = [csv(9, "new", "Replacing"), csv(10, "b", "Installing")];
        assert_eq!(course(&unfinished, None), Ok(StartOver));
    }

    #[test]
    fn another_tools_csv_is_upgraded_but_never_deleted() {
        assert_eq!(course(&[csv(8, "", "Succeeded")], None), plan_from_v8());
        assert!(course(&[csv(9, "", "Succeeded")], None).unwrap_err().contains("other means"));
    }
}
