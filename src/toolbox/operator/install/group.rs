//! Checks that the namespace's OperatorGroup suits the bundles, or chooses one to create. No I/O.

use kube::ResourceExt;
use kube::core::SelectorExt;

use super::conflicts;
use super::options::InstallOptions;
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::k8s::ObjectExt;
use crate::olm::Csv;
use crate::reason::Reason;
use crate::toolbox::olm::{
    InstallMode, OperatorGroup, OperatorGroupSpec, Targets, compile_selector,
};
use crate::toolbox::operator::labels::{self, GROUP_NAME};
use crate::toolbox::operator::problem::{Problem, Problems};

pub struct GroupCheck<'a> {
    pub snapshot: &'a Snapshot,
    pub options: &'a InstallOptions,
    pub csvs: Vec<&'a Csv>,
}

#[derive(Default)]
pub struct GroupChoice {
    /// Set if the namespace has no group yet.
    pub new_group: Option<OperatorGroup>,
    /// The namespaces that the operators will watch. `None` if there is no single group.
    pub targets: Option<Targets>,
}

impl GroupCheck<'_> {
    pub fn run(&self, problems: &mut Problems) -> Result<GroupChoice> {
        match self.snapshot.groups.as_slice() {
            [] => self.choose_new(problems),
            [group] => self.check_existing(group, problems),
            several => {
                problems.errors.push(Problem::too_many_groups(several));
                Ok(GroupChoice::default())
            }
        }
    }

    fn choose_new(&self, problems: &mut Problems) -> Result<GroupChoice> {
        let namespace = &self.snapshot.namespace;
        let Some(spec) = self.options.group_spec(namespace).or_else(|| self.default_spec()) else {
            let supported: Vec<_> =
                self.csvs.iter().map(|csv| csv.describe_supported_modes()).collect();
            problems.error(
                Reason::OperatorGroupUnsuitable,
                format!("no install mode can be chosen for you: {}", supported.join("; ")),
                "name the namespaces with --install-mode",
            );
            return Ok(GroupChoice::default());
        };

        for target in &spec.target_namespaces {
            if target != namespace && self.snapshot.find_namespace(target).is_none() {
                problems.error(
                    Reason::NamespaceNotFound,
                    format!("the target namespace {target} does not exist"),
                    format!("create it with: kubectl create namespace {target}"),
                );
            }
        }
        let flag = match &self.options.selector {
            Some(selector) => format!("--namespace-selector {}", compile_selector(selector)?),
            None => "--install-mode".into(),
        };
        let targets = self.resolve_targets(&spec)?;
        self.check_targets(&flag, &targets, "choose a mode that it supports", problems);

        let metadata =
            labels::our_metadata(Some(namespace), GROUP_NAME, &self.options.extra_metadata);
        let group = OperatorGroup { metadata, spec, ..OperatorGroup::default() };
        Ok(GroupChoice { new_group: Some(group), targets: Some(targets) })
    }

    /// If a group was deleted, its operators must not come to watch more than they did.
    fn default_spec(&self) -> Option<OperatorGroupSpec> {
        if let Some(targets) = self.snapshot.csvs_in_namespace().find_map(Csv::targets) {
            return Some(InstallMode::Named(targets).spec(&self.snapshot.namespace));
        }
        let modes: Vec<_> = self.csvs.iter().map(|csv| csv.supported_modes()).collect();
        Some(InstallMode::widest(&modes)?.spec(&self.snapshot.namespace))
    }

    fn check_existing(
        &self,
        group: &OperatorGroup,
        problems: &mut Problems,
    ) -> Result<GroupChoice> {
        let name = format!("operatorgroup/{}", group.name());
        let targets = self.resolve_targets(&group.spec)?;
        let help = if labels::is_our_group(group) {
            "uninstall the namespace's operators first, or use another namespace"
        } else {
            "change that group, or use another namespace"
        };
        self.check_targets(&name, &targets, help, problems);

        if let Some(spec) = self.options.group_spec(&self.snapshot.namespace) {
            let requested = self.resolve_targets(&spec)?;
            if requested != targets {
                problems.error(
                    Reason::OperatorGroupUnsuitable,
                    format!("{name} exists and selects {targets}, but you ask for {requested}"),
                    format!("leave out the flag, {help}"),
                );
            }
        }
        if self.snapshot.lacks_group_account {
            problems.errors.push(Problem::group_lacks_account(group));
        } else if !targets.is_empty() && !group.is_reconciled() {
            problems.warnings.push(Problem::group_not_reconciled(group));
        }
        Ok(GroupChoice { new_group: None, targets: Some(targets) })
    }

    /// `source` names the flag or the group that selects `targets`.
    fn check_targets(&self, source: &str, targets: &Targets, help: &str, problems: &mut Problems) {
        let namespace = &self.snapshot.namespace;
        let selects = format!("{source} selects {targets}");
        if targets.is_empty() {
            problems.error(
                Reason::OperatorGroupUnsuitable,
                selects,
                "label the namespaces to watch first",
            );
        } else {
            for csv in &self.csvs {
                let lacking = csv.lacking_modes(targets, namespace);
                if !lacking.is_empty() {
                    let modes = lacking.join(" and ");
                    let supported = csv.describe_supported_modes();
                    problems.error(
                        Reason::OperatorGroupUnsuitable,
                        format!("{selects}, which takes {modes}, but {supported}"),
                        help,
                    );
                }
            }
        }

        for csv in &self.csvs {
            for other in &self.snapshot.operators.csvs {
                if let Some(conflict) = conflicts::across_namespaces(csv, namespace, targets, other)
                {
                    problems.errors.push(conflict);
                    break;
                }
            }
        }
    }

    /// Resolves a spec as OLM does. The group's status cannot be used, as it may be missing or
    /// stale.
    fn resolve_targets(&self, spec: &OperatorGroupSpec) -> Result<Targets> {
        if !spec.target_namespaces.is_empty() {
            return Ok(Targets::of(spec.target_namespaces.iter().map(String::as_str)));
        }
        let Some(selector) = spec.narrowing_selector()? else { return Ok(Targets::all()) };
        let namespaces = self.snapshot.namespaces.iter();
        let matching = namespaces.filter(|namespace| selector.matches(namespace.labels()));
        Ok(Targets::of(matching.map(ObjectExt::name)))
    }
}
