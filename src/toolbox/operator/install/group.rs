//! Whether the namespace's OperatorGroup suits the bundles, or which one to create. No I/O.

use kube::core::SelectorExt;
use serde_json::json;

use super::conflicts;
use super::options::Options;
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::k8s::{Kind, Manifest, ObjectExt};
use crate::olm::Csv;
use crate::toolbox::olm::{InstallMode, OperatorGroup, OperatorGroupSpec, Targets};
use crate::toolbox::operator::labels::{self, GROUP_NAME};
use crate::toolbox::operator::problem::Problem;

pub struct GroupCheck<'a> {
    pub snapshot: &'a Snapshot,
    pub options: &'a Options,
    pub csvs: Vec<&'a Csv>,
    pub problems: &'a mut Vec<Problem>,
    pub warnings: &'a mut Vec<Problem>,
    /// What the group selects, once that is known.
    pub watched: &'a mut Option<Targets>,
}

impl GroupCheck<'_> {
    /// Gives the group to create, where the namespace has none.
    pub fn run(mut self) -> Result<Option<Manifest>> {
        match self.snapshot.groups.as_slice() {
            [] => return self.check_new(),
            [group] => self.check_existing(group)?,
            several => self.problems.push(Problem::too_many_groups(several)),
        }
        Ok(None)
    }

    fn check_new(&mut self) -> Result<Option<Manifest>> {
        let Snapshot { namespace: own, namespaces, .. } = self.snapshot;
        let modes: Vec<_> = self.csvs.iter().map(|csv| csv.supported_modes()).collect();
        let widest = InstallMode::widest(&modes).map(|mode| mode.spec(own));
        let Some(spec) = self.options.group(own).or(widest) else {
            let supported: Vec<_> =
                self.csvs.iter().map(|csv| csv.describe_supported_modes()).collect();
            let what = format!("no install mode can be chosen for you: {}", supported.join("; "));
            self.refuse(what, "name the namespaces with --install-mode");
            return Ok(None);
        };
        let exists = |name: &str| name == own || namespaces.iter().any(|it| it.name() == name);
        for name in spec.target_namespaces.iter().filter(|name| !exists(name)) {
            let help = format!("create it with: kubectl create namespace {name}");
            self.refuse(format!("the target namespace {name} does not exist"), &help);
        }
        let flag = match &self.options.selector {
            Some(selector) => {
                format!("--namespace-selector {}", crate::toolbox::olm::compile_selector(selector)?)
            }
            None => "--install-mode".into(),
        };
        self.check_targets(&flag, &self.targets(&spec)?, "choose a mode that it supports");
        Ok(Some(Manifest::new(Kind::OPERATOR_GROUP, Some(own), GROUP_NAME, json!({"spec": spec}))))
    }

    fn check_existing(&mut self, group: &OperatorGroup) -> Result<()> {
        let name = format!("operatorgroup/{}", group.name());
        let targets = self.targets(&group.spec)?;
        let help = match labels::is_our_group(group) {
            true => "uninstall the namespace's operators first, or use another namespace",
            false => "change that group, or use another namespace",
        };
        self.check_targets(&name, &targets, help);
        let asked = self.options.group(&self.snapshot.namespace).map(|spec| self.targets(&spec));
        if let Some(asked) = asked.transpose()?.filter(|asked| *asked != targets) {
            let what = format!("{name} exists and selects {targets}, but you ask for {asked}");
            self.refuse(what, &format!("leave out the flag, {help}"));
        }
        if self.snapshot.lacks_group_account {
            self.problems.push(Problem::group_lacks_account(group));
        } else if !targets.0.is_empty() {
            self.warnings.extend(Problem::unreconciled(group));
        }
        Ok(())
    }

    /// `chooser` is the flag or the group that selects `targets`.
    fn check_targets(&mut self, chooser: &str, targets: &Targets, help: &str) {
        let (own, others) = (&self.snapshot.namespace, &self.snapshot.operators.csvs);
        *self.watched = Some(targets.clone());
        let selects = format!("{chooser} selects {targets}");
        if targets.0.is_empty() {
            self.refuse(selects.clone(), "label the namespaces to watch first");
        }
        for csv in self.csvs.clone().into_iter().filter(|_| !targets.0.is_empty()) {
            let lacking = csv.lacking_modes(targets, own);
            if !lacking.is_empty() {
                let (modes, supported) = (lacking.join(" and "), csv.describe_supported_modes());
                self.refuse(format!("{selects}, which takes {modes}, but {supported}"), help);
            }
        }
        let conflict = |csv| others.iter().find_map(|it| conflicts::across(csv, own, targets, it));
        self.problems.extend(self.csvs.iter().copied().filter_map(conflict));
    }

    /// What OLM makes of a group's `spec`. Its status would not do, as that may be absent or behind.
    fn targets(&self, spec: &OperatorGroupSpec) -> Result<Targets> {
        if !spec.target_namespaces.is_empty() {
            return Ok(Targets::of(spec.target_namespaces.iter().map(String::as_str)));
        }
        let selector =
            crate::toolbox::olm::compile_selector(&spec.selector.clone().unwrap_or_default())?;
        let all = self.snapshot.namespaces.iter();
        let matching = all.filter(|it| selector.matches(&it.metadata.labels)).map(|it| it.name());
        Ok(if selector.selects_all() { Targets::all() } else { Targets::of(matching) })
    }

    fn refuse(&mut self, what: String, help: &str) {
        self.problems.push(Problem::new(what, help));
    }
}
