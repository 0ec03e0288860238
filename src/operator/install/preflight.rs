//! Every check that comes before the first write. No I/O.

use kube::core::SelectorExt;
use serde_json::json;

use super::options::InstallOptions;
use super::release::Release;
use super::snapshot::Snapshot;
use super::transition::{self, Transition};
use super::{apis, conflicts, pull_secrets};
use crate::error::Result;
use crate::k8s::{Kind, Manifest};
use crate::olm::{Api, Csv, InstallMode, OperatorGroup, OperatorGroupSpec, Targets};
use crate::operator::labels::{self, GROUP_NAME};
use crate::operator::problem::{Problem, what_it_supports};

#[derive(Default)]
pub struct Preflight<'a> {
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// The namespace and the OperatorGroup, if they are missing.
    pub to_create: Vec<Manifest>,
    /// Copies of the pull Secrets of other namespaces.
    pub secrets: Vec<Manifest>,
    /// In the order in which to install them.
    pub tasks: Vec<Task<'a>>,
}

pub struct Task<'a> {
    pub release: &'a Release,
    pub transition: Transition,
    /// The package's CSVs.
    pub installed: Vec<&'a Csv>,
}

impl<'a> Preflight<'a> {
    pub fn run(
        cluster: &'a Snapshot,
        releases: &'a [Release],
        options: &InstallOptions,
    ) -> Result<Self> {
        let mut it = Self::default();
        if !cluster.missing_kinds.is_empty() {
            let missing: Vec<_> = cluster.missing_kinds.iter().map(|kind| &*kind.plural).collect();
            let what =
                format!("OLM is not installed: the cluster serves no {}", missing.join(", "));
            it.refuse(what, "install OLM first, for example with: operator-sdk olm install");
        }
        it.check_namespace(cluster, options.create_namespace);
        for secret in &cluster.pull_secrets {
            match pull_secrets::copy(secret, &cluster.namespace) {
                Ok(copy) => it.secrets.extend(copy),
                Err(problem) => it.problems.push(problem),
            }
        }
        let provided: Vec<_> = releases.iter().flat_map(|it| it.apis.provided.clone()).collect();
        let available =
            [cluster.served.iter().map(Api::served_as).collect(), provided.clone()].concat();
        for Release { csv, apis, .. } in releases {
            it.problems.extend(apis.problems(csv.name(), &available));
            it.problems.extend(apis::too_old(csv, &cluster.version));
        }
        if !cluster.missing_kinds.is_empty() {
            return Ok(it);
        }
        it.check_group(cluster, &Vec::from_iter(releases.iter().map(|it| &it.csv)), options)?;

        // A CSV waits for its APIs as long as it takes, but a step for an object does not.
        let mut in_order = Vec::from_iter(releases);
        in_order.sort_by_key(|Release { apis, .. }| {
            apis.held.iter().any(|api| api.is_among(&provided) && !api.is_among(&apis.provided))
        });
        for release in in_order {
            it.check_packages(cluster, release, releases);
            it.check_installed(cluster, release);
        }
        Ok(it)
    }

    fn refuse(&mut self, what: String, help: &str) {
        self.problems.push(Problem::new(what, help));
    }

    fn check_namespace(&mut self, cluster: &Snapshot, may_create: bool) {
        let name = &cluster.namespace;
        let (state, help) = match cluster.namespaces.iter().find(|it| it.name() == name) {
            None if may_create => {
                return self.to_create.push(Manifest::new(Kind::NAMESPACE, None, name, json!({})));
            }
            None => ("does not exist", "pass --create-namespace"),
            Some(found) if found.is_terminating() => ("is being deleted", "wait until it is gone"),
            Some(_) => return,
        };
        self.refuse(format!("the namespace {name} {state}"), help);
    }

    fn check_group(
        &mut self,
        cluster: &Snapshot,
        csvs: &[&Csv],
        options: &InstallOptions,
    ) -> Result<()> {
        let (own, asked) = (cluster.namespace.as_str(), options.group(&cluster.namespace));
        let modes: Vec<_> = csvs.iter().map(|csv| csv.supported_modes()).collect();
        match (
            cluster.groups.as_slice(),
            asked.clone().or(InstallMode::widest(&modes).map(|it| it.spec(own))),
        ) {
            ([group], _) => return self.check_existing_group(cluster, group, asked, csvs),
            ([_, _, ..], _) => self.problems.push(Problem::too_many_groups(&cluster.groups)),
            ([], None) => {
                let supported: Vec<_> = csvs.iter().map(|csv| what_it_supports(csv)).collect();
                let what =
                    format!("no install mode can be chosen for you: {}", supported.join("; "));
                self.refuse(what, "name the namespaces with --install-mode");
            }
            ([], Some(spec)) => {
                let exists = |name: &str| {
                    name == own || cluster.namespaces.iter().any(|it| it.name() == name)
                };
                for name in spec.target_namespaces.iter().filter(|name| !exists(name)) {
                    let help = format!("create it with: kubectl create namespace {name}");
                    self.refuse(format!("the target namespace {name} does not exist"), &help);
                }
                let flag = match &options.selector {
                    Some(selector) => format!("--namespace-selector {}", selector.compile()?),
                    None => "--install-mode".into(),
                };
                let targets = targets_of(cluster, &spec)?;
                self.check_targets(
                    cluster,
                    (&flag, &targets),
                    csvs,
                    "choose a mode that it supports",
                );
                let body = json!({"spec": spec});
                self.to_create.push(Manifest::new(
                    Kind::OPERATOR_GROUP,
                    Some(own),
                    GROUP_NAME,
                    body,
                ));
            }
        }
        Ok(())
    }

    fn check_existing_group(
        &mut self,
        cluster: &Snapshot,
        group: &OperatorGroup,
        asked: Option<OperatorGroupSpec>,
        csvs: &[&Csv],
    ) -> Result<()> {
        let (name, targets) =
            (format!("operatorgroup/{}", group.name()), targets_of(cluster, &group.spec)?);
        let help = match labels::is_our_group(group) {
            true => "uninstall the namespace's operators first, or use another namespace",
            false => "change that group, or use another namespace",
        };
        self.check_targets(cluster, (&name, &targets), csvs, help);
        let asked = asked.map(|spec| targets_of(cluster, &spec)).transpose()?;
        if let Some(asked) = asked.filter(|asked| *asked != targets) {
            let what = format!("{name} exists and selects {targets}, but you ask for {asked}");
            self.refuse(what, &format!("leave out the flag, {help}"));
        }
        if cluster.lacks_group_account {
            self.problems.push(Problem::group_lacks_account(group));
        } else if !targets.0.is_empty() {
            self.warnings.extend(Problem::unreconciled(group));
        }
        Ok(())
    }

    /// `chooser` is the flag or the group that selects `targets`.
    fn check_targets(
        &mut self,
        cluster: &Snapshot,
        (chooser, targets): (&str, &Targets),
        csvs: &[&Csv],
        help: &str,
    ) {
        let (own, selects) = (&cluster.namespace, format!("{chooser} selects {targets}"));
        if targets.0.is_empty() {
            self.refuse(selects.clone(), "label the namespaces to watch first");
        }
        for csv in csvs.iter().filter(|_| !targets.0.is_empty()) {
            let mut lacking = targets.modes(own);
            lacking.retain(|mode| !csv.supported_modes().contains(mode));
            if !lacking.is_empty() {
                let (modes, supported) = (lacking.join(" and "), what_it_supports(csv));
                self.refuse(format!("{selects}, which takes {modes}, but {supported}"), help);
            }
        }
        let conflict = |csv: &&Csv| {
            cluster.csvs.iter().find_map(|it| conflicts::elsewhere(csv, own, targets, it))
        };
        self.problems.extend(csvs.iter().filter_map(conflict));
    }

    /// No error, since what a package stands for may have been installed without OLM.
    fn check_packages(&mut self, cluster: &Snapshot, release: &Release, all: &[Release]) {
        for package in &release.apis.required_packages {
            if !cluster.packages.contains(package) && all.iter().all(|it| it.package != *package) {
                let what = format!("the package {package} is needed, and OLM has not installed it");
                self.warnings
                    .push(Problem::new(what, "install it first, or add its bundle as a source"));
            }
        }
    }

    fn check_installed(&mut self, cluster: &'a Snapshot, release: &'a Release) {
        let Release { package, csv: wanted, fingerprint, .. } = release;
        let here = cluster.csvs.iter().filter(|it| it.namespace() == cluster.namespace);
        let (installed, neighbours): (Vec<_>, Vec<_>) = here.partition(|it| {
            it.package().map_or(it.name() == wanted.replaces(), |its| its == *package)
                || it.name() == wanted.name()
        });
        self.problems.extend(neighbours.iter().filter_map(|it| conflicts::beside(wanted, it)));
        let plans = cluster.plans.iter().filter(|it| it.annotation(labels::PACKAGE) == package);
        let choose = || transition::choose(wanted, fingerprint, &installed, &Vec::from_iter(plans));
        match Problem::subscribed(&cluster.subscriptions, package, &installed)
            .map_or_else(choose, Err)
        {
            Ok(transition) => self.tasks.push(Task { release, transition, installed }),
            Err(problem) => self.problems.push(problem),
        }
    }
}

/// What OLM makes of a group's `spec`. Its status would not do, as that may be absent or behind.
fn targets_of(cluster: &Snapshot, spec: &OperatorGroupSpec) -> Result<Targets> {
    if !spec.target_namespaces.is_empty() {
        return Ok(Targets::of(spec.target_namespaces.iter().map(String::as_str)));
    }
    let selector = spec.selector.clone().unwrap_or_default().compile()?;
    let matching = cluster.namespaces.iter().filter(|it| selector.matches(&it.metadata.labels));
    Ok(if selector.selects_all() {
        Targets::all()
    } else {
        Targets::of(matching.map(|it| it.name()))
    })
}
