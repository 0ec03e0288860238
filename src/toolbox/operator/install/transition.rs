//! Decides how to get from what is installed to the bundle in hand. No I/O.

use crate::k8s::ObjectExt;
use crate::olm::{Csv, InstallPlan};
use crate::toolbox::olm::OperatorCondition;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::problem::Problem;

#[derive(Clone, Debug)]
pub enum Transition<'a> {
    /// OLM has this very bundle, and has installed it or is at it.
    Keep,
    /// A new plan for the CSV that is there. What had begun to replace it is withdrawn.
    Restore { csv: &'a Csv, unfinished: Vec<&'a Csv> },
    /// A new CSV beside the one that runs, which OLM retires once the new one has succeeded. What
    /// had begun to replace it is withdrawn.
    Replace { csv: &'a Csv, unfinished: Vec<&'a Csv> },
    /// OLM never updates a CSV, and replaces only one that has succeeded. So what is there goes
    /// first, which also takes away whatever the bundle no longer holds.
    Reinstall,
}

impl Transition<'_> {
    pub fn replaces(&self) -> &str {
        match self {
            Self::Restore { csv, .. } => csv.replaces(),
            Self::Replace { csv, .. } => csv.name(),
            Self::Keep | Self::Reinstall => "",
        }
    }
}

/// What the namespace has of a package.
pub struct Situation<'a, 'b> {
    pub installed: &'b [&'a Csv],
    pub plans: &'b [&'a InstallPlan],
    pub conditions: &'b [OperatorCondition],
    /// Whether a plan for another version has been at work since the last one was seen to run.
    pub is_unsettled: bool,
    /// Whether one of its objects is missing.
    pub is_incomplete: bool,
    pub allow_downgrade: bool,
}

impl<'a> Situation<'a, '_> {
    /// `wanted` is the bundle's CSV.
    pub fn choose(&self, wanted: &Csv, fingerprint: &str) -> Result<Transition<'a>, Problem> {
        let Self { installed, plans, .. } = *self;
        let phase = match plans {
            [] if !self.is_unsettled => None,
            [it] if it.annotation(labels::FINGERPRINT) == fingerprint => Some(&*it.status.phase),
            // Another bundle's plan may have done any part of its work.
            _ => Some("Failed"),
        };
        let is_at_work = phase == Some("Installing");
        let namesake = installed.iter().copied().find(|it| it.name() == wanted.name());
        let in_service = Vec::from_iter(installed.iter().copied().filter(|it| it.is_in_service()));
        let same = namesake.filter(|it| is_usable(it, fingerprint));
        let running = in_service.iter().copied().find(|it| !it.is_replaced(&in_service));
        // One that has outlasted its predecessor may only be between two pods.
        let running = running.or(same.filter(|it| it.competing_version(installed).is_some()));

        let is_last = |it: &&Csv| {
            !it.is_being_replaced()
                && !it.is_replaced(installed)
                && it.competing_version(installed).is_none()
        };
        if let Some(csv) = same.filter(is_last) {
            let is_whole = match phase {
                _ if self.is_incomplete => false,
                Some("Complete") => csv.status.reason != "RequirementsNotMet",
                None => csv.has_succeeded(),
                Some(_) => is_at_work,
            };
            return Ok(if is_whole {
                Transition::Keep
            } else {
                Transition::Restore { csv, unfinished: Vec::new() }
            });
        }
        self.check_downgrade(wanted, running, namesake.is_some())?;
        let is_in_the_way = |it: &&Csv| {
            let is_running = running.is_some_and(|running| running.name() == it.name());
            let is_retiring = it.is_in_service() || it.status.phase == "Deleting";
            !is_running && (!is_retiring || it.name() == wanted.name())
        };
        let unfinished: Vec<_> = installed.iter().copied().filter(is_in_the_way).collect();
        let (transition, going) = match running {
            _ if is_at_work && namesake.is_none() && unfinished.is_empty() => {
                return Ok(Transition::Keep);
            }
            Some(csv) if csv.name() != wanted.name() => {
                (Transition::Replace { csv, unfinished: unfinished.clone() }, &*unfinished)
            }
            Some(csv) if same.is_some() => {
                (Transition::Restore { csv, unfinished: unfinished.clone() }, &*unfinished)
            }
            _ => {
                installed.iter().try_for_each(|csv| self.check_not_held(csv.name()))?;
                (Transition::Reinstall, installed)
            }
        };
        let foreign = going.iter().find(|it| !labels::is_our_csv(it, installed));
        foreign.map_or(Ok(transition), |foreign| Err(Problem::not_ours(foreign)))
    }

    /// OLM heeds `Upgradeable=False` in an upgrade, and knows nothing of our reinstalling.
    fn check_not_held(&self, name: &str) -> Result<(), Problem> {
        let condition = self.conditions.iter().find(|it| it.name() == name);
        let Some(reason) = condition.and_then(OperatorCondition::upgrade_blocker) else {
            return Ok(());
        };
        let what =
            format!("{name} would have to be removed first, and says Upgradeable=False: {reason}");
        Err(Problem::new(what, format!("wait, or set spec.overrides in operatorcondition/{name}")))
    }

    /// To go back on an upgrade that never finished is no downgrade.
    fn check_downgrade(
        &self,
        wanted: &Csv,
        running: Option<&Csv>,
        has_namesake: bool,
    ) -> Result<(), Problem> {
        let counts = |csv: &Csv| match running {
            Some(running) => running.name() == csv.name(),
            // Two releases of one version may have the same name.
            None => !has_namesake || csv.name() == wanted.name(),
        };
        let is_newer = |csv: &Csv| wanted.is_older_than(csv);
        let name = |csv: &Csv| match (csv.name(), &csv.spec.version, csv.release()) {
            (name, version, release) if !release.is_empty() => {
                format!("{name} (version {version}, release {release})")
            }
            (name, version, _) if name.ends_with(version) => name.to_owned(),
            (name, version, _) => format!("{name} (version {version})"),
        };
        match self.installed.iter().find(|it| counts(it) && is_newer(it) && !self.allow_downgrade) {
            None => Ok(()),
            Some(newer) => Err(Problem::new(
                format!("{} is older than {}, which is installed", name(wanted), name(newer)),
                "pass --allow-downgrade, if the older version can cope with what the newer has done",
            )),
        }
    }
}

/// Whether `csv` came from the bundle in hand, and OLM has not finished with it for good.
fn is_usable(csv: &Csv, fingerprint: &str) -> bool {
    labels::fingerprint(csv).as_deref() == Some(fingerprint)
        && !csv.is_terminating()
        && csv.label(labels::DETACHED).is_empty()
        && csv.status.phase != "Deleting"
        && csv.status.reason != "InstallComponentFailedNoRetry"
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::{joined_names, view};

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

    fn replacing(older: &str, mut csv: Csv) -> Csv {
        csv.spec.replaces = older.into();
        csv
    }

    fn plan(fingerprint: &str, phase: &str) -> InstallPlan {
        view(&json!({"metadata": {"annotations": {labels::FINGERPRINT: fingerprint}}, "status": {"phase": phase}})).unwrap()
    }

    /// The transition to version 9 with the fingerprint `new`, in words.
    fn choose(installed: &[Csv], plan: Option<InstallPlan>, allow_downgrade: bool) -> String {
        let (installed, plans) = (&Vec::from_iter(installed), &Vec::from_iter(&plan));
        let situation = Situation {
            installed,
            plans,
            conditions: &[],
            is_unsettled: false,
            is_incomplete: false,
            allow_downgrade,
        };
        let words = |verb, csv: &Csv, going: Vec<&Csv>| {
            format!("{verb} {} [{}]", csv.name(), joined_names(going))
        };
        match situation.choose(&csv(9, "", ""), "new") {
            Ok(Transition::Restore { csv, unfinished }) => words("restore", csv, unfinished),
            Ok(Transition::Replace { csv, unfinished }) => words("replace", csv, unfinished),
            Ok(other) => format!("{other:?}").to_lowercase(),
            Err(problem) => problem.what,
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
    fn a_changed_bundle_of_the_same_version_starts_over() {
        assert_eq!(transition(&[csv(9, "old", "Succeeded")], None), "reinstall");
    }

    #[test]
    fn only_an_operator_that_has_succeeded_is_upgraded() {
        assert_eq!(transition(&[csv(8, "old", "Succeeded")], None), "replace v8 []");
        let upgraded_before = [csv(7, "a", "Replacing"), csv(8, "b", "Succeeded")];
        assert_eq!(transition(&upgraded_before, None), "replace v8 []");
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

    #[test]
    fn another_tools_csv_is_upgraded_but_never_deleted() {
        assert_eq!(transition(&[csv(8, "", "Succeeded")], None), "replace v8 []");
        assert!(transition(&[csv(9, "", "Succeeded")], None).contains("other means"));
    }
}
