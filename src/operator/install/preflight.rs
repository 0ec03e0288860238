//! Every check that comes before the first write. No I/O.

use serde_json::json;

use super::group::GroupCheck;
use super::options::Options;
use super::release::Release;
use super::snapshot::Snapshot;
use super::transition::{self, Transition};
use super::{apis, conflicts, pull_secrets};
use crate::error::Result;
use crate::k8s::{Kind, Manifest};
use crate::olm::{Api, Csv, InstallPlan};
use crate::operator::labels;
use crate::operator::problem::Problem;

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
    /// The package's CSVs, and then its plans.
    pub installed: Vec<&'a Csv>,
    pub plans: Vec<&'a InstallPlan>,
}

impl<'a> Preflight<'a> {
    pub fn run(snapshot: &'a Snapshot, releases: &'a [Release], options: &Options) -> Result<Self> {
        let mut it = Self::default();
        if !snapshot.missing_kinds.is_empty() {
            let missing = Vec::from_iter(snapshot.missing_kinds.iter().map(|kind| &*kind.plural));
            let lack = format!("the cluster serves no {}", missing.join(", "));
            let help = "install OLM first, for example with: operator-sdk olm install";
            it.problems.push(Problem::new(format!("OLM is not installed: {lack}"), help));
        }
        it.check_namespace(snapshot, options.create_namespace);
        for secret in &snapshot.pull_secrets {
            match pull_secrets::copy(secret, &snapshot.namespace) {
                Ok(copy) => it.secrets.extend(copy),
                Err(problem) => it.problems.push(problem),
            }
        }
        let provided: Vec<_> = releases.iter().flat_map(|it| it.apis.provided.clone()).collect();
        let available: Vec<_> = snapshot.served.iter().map(Api::served_as).collect();
        let available = [available, provided.clone()].concat();
        for Release { csv, apis, .. } in releases {
            it.problems.extend(apis.problems(csv.name(), &available));
            it.problems.extend(apis::too_old(csv, &snapshot.version));
        }
        if !snapshot.missing_kinds.is_empty() {
            return Ok(it);
        }
        let csvs = releases.iter().map(|it| &it.csv).collect();
        let (problems, warnings) = (&mut it.problems, &mut it.warnings);
        it.to_create.extend(GroupCheck { snapshot, options, csvs, problems, warnings }.run()?);

        // A CSV waits for its APIs as long as it takes, but a step for an object does not.
        let mut in_order = Vec::from_iter(releases);
        in_order.sort_by_key(|Release { apis, .. }| {
            apis.held.iter().any(|api| api.is_among(&provided) && !api.is_among(&apis.provided))
        });
        for release in in_order {
            it.check_packages(snapshot, release, releases);
            it.check_installed(snapshot, release);
        }
        Ok(it)
    }

    fn check_namespace(&mut self, snapshot: &Snapshot, may_create: bool) {
        let name = &snapshot.namespace;
        let (state, help) = match snapshot.namespaces.iter().find(|it| it.name() == name) {
            None if may_create => {
                return self.to_create.push(Manifest::new(Kind::NAMESPACE, None, name, json!({})));
            }
            None => ("does not exist", "pass --create-namespace"),
            Some(found) if found.is_terminating() => ("is being deleted", "wait until it is gone"),
            Some(_) => return,
        };
        self.problems.push(Problem::new(format!("the namespace {name} {state}"), help));
    }

    /// No error, since what a package stands for may have been installed without OLM.
    fn check_packages(&mut self, snapshot: &Snapshot, release: &Release, all: &[Release]) {
        for package in &release.apis.required_packages {
            if !snapshot.packages.contains(package) && all.iter().all(|it| it.package != *package) {
                let what = format!("the package {package} is needed, and OLM has not installed it");
                let help = "install it first, or add its bundle as a source";
                self.warnings.push(Problem::new(what, help));
            }
        }
    }

    fn check_installed(&mut self, snapshot: &'a Snapshot, release: &'a Release) {
        let Release { package, csv: wanted, fingerprint, .. } = release;
        let here = snapshot.csvs.iter().filter(|it| it.namespace() == snapshot.namespace);
        let (installed, neighbours): (Vec<_>, Vec<_>) = here.partition(|it| {
            it.package().map_or(it.name() == wanted.replaces(), |its| its == *package)
                || it.name() == wanted.name()
        });
        self.problems.extend(neighbours.iter().filter_map(|it| conflicts::beside(wanted, it)));
        let plans = labels::plans_of(package, &snapshot.plans);
        let choose = || transition::choose(wanted, fingerprint, &installed, &plans);
        let objection = Problem::subscribed(&snapshot.subscriptions, package, &installed);
        match objection.map_or_else(choose, Err) {
            Ok(transition) => self.tasks.push(Task { release, transition, installed, plans }),
            Err(problem) => self.problems.push(problem),
        }
    }
}
