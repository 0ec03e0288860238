//! Decides how to get from what is installed to the new bundle. No I/O.

use std::collections::BTreeSet;

use crate::k8s::ObjectExt;
use crate::olm::{Csv, InstallPlan};
use crate::reason::Reason;
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::OperatorCondition;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::problem::Problem;

/// `unfinished` holds the CSVs of an upgrade that has not finished. They are deleted first.
#[derive(Clone, Debug)]
pub enum Transition<'a> {
    /// OLM has this very bundle, and has installed it or is installing it.
    Keep,
    /// Run a new plan for the CSV that exists.
    Restore { csv: &'a Csv, unfinished: Vec<&'a Csv> },
    /// Run a plan for the other objects, and then update the CSV that has the same name.
    Update { csv: &'a Csv, unfinished: Vec<&'a Csv> },
    /// Create a new CSV beside the running one, which OLM deletes once the new one has succeeded.
    Replace { csv: &'a Csv, unfinished: Vec<&'a Csv> },
    /// Delete what is installed, if anything, and then install. This is for an operator that does
    /// not run, and for a change that Kubernetes does not allow in place.
    Reinstall,
}

impl<'a> Transition<'a> {
    /// The value for the new CSV's `spec.replaces`.
    pub fn replaces(&self) -> &str {
        match self {
            Self::Restore { csv, .. } | Self::Update { csv, .. } => csv.replaces(),
            Self::Replace { csv, .. } => csv.name(),
            Self::Keep | Self::Reinstall => "",
        }
    }

    /// The CSV that gives way to another bundle's while its pods keep running.
    pub fn changed_csv(&self) -> Option<&'a Csv> {
        match self {
            Self::Update { csv, .. } | Self::Replace { csv, .. } => Some(csv),
            Self::Keep | Self::Restore { .. } | Self::Reinstall => None,
        }
    }

    pub fn unfinished(&self) -> &[&'a Csv] {
        match self {
            Self::Restore { unfinished, .. }
            | Self::Update { unfinished, .. }
            | Self::Replace { unfinished, .. } => unfinished,
            Self::Keep | Self::Reinstall => &[],
        }
    }
}

/// What the namespace has of one package.
pub struct PackageState<'a, 'b> {
    pub csvs: &'b [&'a Csv],
    pub plans: &'b [&'a InstallPlan],
    pub conditions: &'b [OperatorCondition],
    /// The names of the CSVs that have a ready pod.
    pub serving: &'b BTreeSet<String>,
    /// Whether a plan for another version has started since an install last saw the operator run.
    pub has_unconfirmed_upgrade: bool,
    /// Whether a plan has lost its ConfigMaps, or the one that the user has named lacks the steps.
    pub needs_new_steps: bool,
    pub lacks_an_object: bool,
    /// Whether the CSV is to be written even if it came from the same bundle.
    pub overwrites_csv: bool,
    pub allow_downgrade: bool,
}

/// The state of the plan for the new bundle.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PlanState {
    /// There is no plan, and no sign that another bundle's plan has run.
    Absent,
    Installing,
    Complete,
    /// The plan has failed or has no steps, or another bundle's plan may have done part of its
    /// work.
    Unusable,
}

impl<'a> PackageState<'a, '_> {
    /// `new` and `fingerprint` are those of the new bundle.
    pub fn choose_transition(
        &self,
        new: &Csv,
        fingerprint: &str,
    ) -> Result<Transition<'a>, Problem> {
        let plan_state = self.plan_state(fingerprint);
        let same_name = self.csvs.iter().copied().find(|csv| csv.name() == new.name());
        let same_bundle =
            same_name.filter(|csv| is_usable(csv, fingerprint) && !self.overwrites_csv);
        if let Some(csv) = same_bundle
            && self.is_latest(csv)
        {
            if self.is_fully_installed(csv, plan_state) {
                return Ok(Transition::Keep);
            }
            return Ok(Transition::Restore { csv, unfinished: Vec::new() });
        }

        let running = self.running_csv(same_bundle);
        if !self.allow_downgrade {
            self.check_no_downgrade(new, running, same_name)?;
        }
        let unfinished = self.unfinished_csvs(new, running);
        // The plan has started, and OLM has yet to create its CSV.
        if plan_state == PlanState::Installing && same_name.is_none() && unfinished.is_empty() {
            return Ok(Transition::Keep);
        }

        if let Some(csv) = running {
            if csv.name() != new.name() {
                return Ok(Transition::Replace { csv, unfinished });
            }
            if same_bundle.is_some() {
                return Ok(Transition::Restore { csv, unfinished });
            }
        }
        // Whether it runs or not, a CSV of the same name is worth keeping.
        let Some(csv) = same_name.filter(|csv| can_be_updated(csv)) else {
            return self.reinstall();
        };
        // It is no upgrade to adopt a CSV, to finish changing one, or to mend one that has failed.
        if csv.has_succeeded() && labels::is_from_a_bundle_of_ours(csv) {
            self.check_upgradeable()?;
        }
        Ok(Transition::Update { csv, unfinished: self.unfinished_csvs(new, Some(csv)) })
    }

    pub fn reinstall(&self) -> Result<Transition<'a>, Problem> {
        self.check_upgradeable()?;
        Ok(Transition::Reinstall)
    }

    /// Whether removing the package would stop a pod.
    pub fn is_running(&self) -> bool {
        self.running_csv(None).is_some()
    }

    /// Whether the plan of the bundle that `csv` came from was the last to run, and has finished.
    pub fn has_applied_bundle_of(&self, csv: &Csv) -> bool {
        match labels::fingerprint(csv) {
            Some(fingerprint) if labels::is_from_a_bundle_of_ours(csv) => {
                matches!(self.state_of_plans(&fingerprint), PlanState::Absent | PlanState::Complete)
            }
            _ => labels::is_foreign(csv) && self.plans.is_empty(),
        }
    }

    fn plan_state(&self, fingerprint: &str) -> PlanState {
        if self.needs_new_steps { PlanState::Unusable } else { self.state_of_plans(fingerprint) }
    }

    fn state_of_plans(&self, fingerprint: &str) -> PlanState {
        match self.plans {
            [] if !self.has_unconfirmed_upgrade => PlanState::Absent,
            [plan] if plan.annotation(labels::FINGERPRINT) == fingerprint => {
                match plan.status.phase.as_str() {
                    "Installing" => PlanState::Installing,
                    "Complete" => PlanState::Complete,
                    _ => PlanState::Unusable,
                }
            }
            _ => PlanState::Unusable,
        }
    }

    fn is_latest(&self, csv: &Csv) -> bool {
        !csv.is_being_replaced()
            && !csv.is_replaced(self.csvs)
            && csv.competing_version(self.csvs).is_none()
    }

    fn is_fully_installed(&self, csv: &Csv, plan_state: PlanState) -> bool {
        if self.lacks_an_object {
            return false;
        }
        match plan_state {
            PlanState::Absent => csv.has_succeeded(),
            PlanState::Installing => true,
            PlanState::Complete => csv.status.reason != "RequirementsNotMet",
            PlanState::Unusable => false,
        }
    }

    /// The CSV whose pods run.
    fn running_csv(&self, same_bundle: Option<&'a Csv>) -> Option<&'a Csv> {
        let in_service: Vec<&Csv> =
            self.csvs.iter().copied().filter(|csv| csv.is_in_service()).collect();
        if let Some(csv) = in_service.iter().find(|csv| !csv.is_replaced(&in_service)) {
            return Some(csv);
        }
        // A CSV that has won a race and outlasted its predecessor may only be between two pods.
        if let Some(csv) = same_bundle.filter(|csv| csv.competing_version(self.csvs).is_some()) {
            return Some(csv);
        }
        // After a change that has failed, the pods from before it still run.
        let mut csvs = self.csvs.iter().copied();
        csvs.find(|csv| self.serving.contains(csv.name()) && can_be_updated(csv))
    }

    /// The CSVs that block the new one. An older CSV that OLM is about to delete does not.
    fn unfinished_csvs(&self, new: &Csv, running: Option<&Csv>) -> Vec<&'a Csv> {
        let mut unfinished = Vec::new();
        for csv in self.csvs {
            let is_running = running.is_some_and(|running| running.name() == csv.name());
            let is_left_to_olm = csv.is_in_service() || csv.status.phase == "Deleting";
            if !is_running && (!is_left_to_olm || csv.name() == new.name()) {
                unfinished.push(*csv);
            }
        }
        unfinished
    }

    /// OLM honours `Upgradeable=False` in an upgrade, but knows nothing of our other changes.
    fn check_upgradeable(&self) -> Result<(), Problem> {
        for csv in self.csvs {
            let name = csv.name();
            if let Some(condition) =
                self.conditions.iter().find(|condition| condition.name() == name)
                && let Some(reason) = condition.upgrade_blocker()
            {
                return Err(Problem::new(
                    format!("{name} is not changed while it says Upgradeable=False: {reason}"),
                    format!("wait, or set spec.overrides in operatorcondition/{name}"),
                )
                .reason(Reason::NotUpgradeable));
            }
        }
        Ok(())
    }

    /// Going back from an upgrade that never finished is no downgrade.
    fn check_no_downgrade(
        &self,
        new: &Csv,
        running: Option<&Csv>,
        same_name: Option<&Csv>,
    ) -> Result<(), Problem> {
        // Two releases of one version may have the same name.
        let current = match running.or(same_name) {
            Some(csv) => vec![csv],
            None => self.csvs.to_vec(),
        };
        match current.into_iter().find(|csv| new.is_older_than(csv)) {
            None => Ok(()),
            Some(newer) => Err(Problem::new(
                format!(
                    "{} is older than {}, which is installed",
                    name_with_version(new),
                    name_with_version(newer)
                ),
                "pass --allow-downgrade, if the older version can cope with what the newer has done",
            ).reason(Reason::DowngradeRefused)),
        }
    }
}

fn name_with_version(csv: &Csv) -> String {
    let name = csv.name();
    let version = &csv.spec.version;
    let release = csv.release();
    if !release.is_empty() {
        format!("{name} (version {version}, release {release})")
    } else if name.ends_with(version) {
        name.to_owned()
    } else {
        format!("{name} (version {version})")
    }
}

/// Whether `csv` came from the bundle with this fingerprint, and OLM can still run it.
fn is_usable(csv: &Csv, fingerprint: &str) -> bool {
    labels::fingerprint(csv).as_deref() == Some(fingerprint)
        && can_be_updated(csv)
        && csv.status.reason != "InstallComponentFailedNoRetry"
}

/// Nothing can save a CSV whose deletion has begun.
fn can_be_updated(csv: &Csv) -> bool {
    !csv.is_terminating()
        && csv.label(labels::DETACHED).is_empty()
        && csv.status.phase != "Deleting"
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::view;
    use crate::toolbox::object_ext::joined_names;

    const HAS_READY_POD: &str = "has a ready pod";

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

    fn with_ready_pod(mut csv: Csv) -> Csv {
        csv.status.message = HAS_READY_POD.into();
        csv
    }

    fn replacing(older: &str, mut csv: Csv) -> Csv {
        csv.spec.replaces = older.into();
        csv
    }

    fn plan(fingerprint: &str, phase: &str) -> InstallPlan {
        view(&json!({"metadata": {"annotations": {labels::FINGERPRINT: fingerprint}}, "status": {"phase": phase}})).unwrap()
    }

    /// The transition to version 9 with the fingerprint `new`, in words.
    fn choose(installed: &[Csv], plan: Option<InstallPlan>, allow_downgrade: bool) -> String {
        let (installed, plans) =
            (&installed.iter().collect::<Vec<_>>(), &plan.iter().collect::<Vec<_>>());
        let serving = installed.iter().filter(|csv| csv.status.message == HAS_READY_POD);
        let serving = serving.map(|csv| csv.name().to_owned()).collect();
        let state = PackageState {
            csvs: installed,
            plans,
            conditions: &[],
            serving: &serving,
            has_unconfirmed_upgrade: false,
            needs_new_steps: false,
            lacks_an_object: false,
            overwrites_csv: false,
            allow_downgrade,
        };
        let words = |verb, csv: &Csv, going: Vec<&Csv>| {
            format!("{verb} {} [{}]", csv.name(), joined_names(going))
        };
        match state.choose_transition(&csv(9, "", ""), "new") {
            Ok(Transition::Restore { csv, unfinished }) => words("restore", csv, unfinished),
            Ok(Transition::Update { csv, unfinished }) => words("update", csv, unfinished),
            Ok(Transition::Replace { csv, unfinished }) => words("replace", csv, unfinished),
            Ok(other) => format!("{other:?}").to_lowercase(),
            Err(problem) => problem.message,
        }
    }

    fn transition(installed: &[Csv], plan: Option<&str>) -> String {
        choose(installed, plan.map(|phase| self::plan("new", phase)), false)
    }

    #[test]
    fn the_same_bundle_stays_even_after_olm_has_deleted_its_plan() {
        for plan in [None, Some("Complete"), Some("Installing")] {
            assert_eq!(transition(&[csv(9, "new", "Succeeded")], plan), "keep");
        }
        assert_eq!(transition(&[], Some("Installing")), "keep");
        assert_eq!(transition(&[csv(8, "old", "Succeeded")], Some("Installing")), "keep");
    }

    #[test]
    fn a_plan_that_failed_or_never_got_steps_is_made_again() {
        for plan in [Some("Failed"), Some(""), None] {
            assert_eq!(transition(&[csv(9, "new", "Pending")], plan), "restore v9 []");
            assert_eq!(transition(&[], plan), "reinstall");
        }
        assert_eq!(transition(&[], Some("Complete")), "reinstall");
    }

    #[test]
    fn the_installed_bundle_is_applied_again_over_another_ones_plan() {
        let other = Some(plan("newer", "Installing"));
        assert_eq!(choose(&[csv(9, "new", "Succeeded")], other, false), "restore v9 []");
    }

    #[test]
    fn a_changed_bundle_of_the_same_name_is_updated_in_whatever_state_it_is() {
        for fingerprint in ["old", "", labels::CHANGING] {
            for phase in ["Succeeded", "Installing", "Failed", "Replacing"] {
                assert_eq!(transition(&[csv(9, fingerprint, phase)], None), "update v9 []");
            }
        }
        let upgrade_failed = [csv(9, "old", "Replacing"), csv(10, "b", "Installing")];
        assert_eq!(transition(&upgrade_failed, None), "update v9 [v10]");
        assert_eq!(transition(&[csv(9, "old", "Deleting")], None), "reinstall");
    }

    #[test]
    fn only_an_operator_that_runs_is_upgraded() {
        assert_eq!(transition(&[csv(8, "old", "Succeeded")], None), "replace v8 []");
        let upgraded_before = [csv(7, "a", "Replacing"), csv(8, "b", "Succeeded")];
        assert_eq!(transition(&upgraded_before, None), "replace v8 []");
        let change_failed = with_ready_pod(csv(8, "old", "Installing"));
        assert_eq!(transition(&[change_failed], None), "replace v8 []");
        assert_eq!(transition(&[csv(8, "old", "Installing")], None), "reinstall");
    }

    #[test]
    fn an_unfinished_upgrade_gives_way_and_the_version_before_it_stays() {
        for phase in ["Replacing", "Succeeded"] {
            let overtaken = [csv(7, "a", phase), csv(8, "b", "Pending")];
            assert_eq!(transition(&overtaken, None), "replace v7 [v8]");
            let rebuilt = [csv(8, "a", phase), csv(9, "old", "Installing")];
            assert_eq!(transition(&rebuilt, None), "replace v8 [v9]");
            let undone = [csv(9, "new", phase), csv(10, "b", "Failed")];
            assert_eq!(transition(&undone, None), "restore v9 [v10]");
        }
        assert_eq!(transition(&[csv(9, "new", "Replacing")], None), "restore v9 []");
    }

    #[test]
    fn of_two_upgrades_that_raced_the_one_that_is_run_again_wins() {
        let (old, rival) = (csv(7, "a", "Replacing"), csv(8, "b", "Failed"));
        let raced = [old, rival.clone(), replacing("v7", csv(9, "new", "Pending"))];
        assert_eq!(transition(&raced, Some("Complete")), "replace v7 [v8, v9]");
        for phase in ["Succeeded", "Installing"] {
            let won = [rival.clone(), replacing("v7", csv(9, "new", phase))];
            assert_eq!(transition(&won, Some("Complete")), "restore v9 [v8]");
        }
        let both = [csv(8, "b", "Succeeded"), replacing("v7", csv(9, "new", "Succeeded"))];
        assert_eq!(transition(&both, Some("Complete")), "keep");
    }

    #[test]
    fn a_downgrade_takes_the_flag() {
        let newer = [csv(10, "b", "Succeeded")];
        assert!(transition(&newer, None).contains("older than v10"));
        let mut rebuilt = csv(9, "b", "Installing");
        rebuilt.spec.release = "3".into();
        assert!(transition(&[rebuilt], None).contains("older than v9 (version 9.0.0, release 3)"));
        assert_eq!(choose(&newer, None, true), "replace v10 []");
        let just_upgraded = [csv(9, "new", "Replacing"), csv(10, "b", "Succeeded")];
        assert!(transition(&just_upgraded, None).contains("older than v10"));
        assert_eq!(choose(&just_upgraded, None, true), "replace v10 [v9]");
    }
}
