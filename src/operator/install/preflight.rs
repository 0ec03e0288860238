//! Every check that comes before the first write. No I/O.

use serde_json::json;

use super::group::GroupCheck;
use super::options::Options;
use super::probe::Probe;
use super::release::Release;
use super::sharing::{self, Standing};
use super::snapshot::Snapshot;
use super::task::Task;
use super::transition::{Situation, Transition};
use super::verdicts::{self, Outcome};
use super::{apis, conflicts, crds, olm_version, properties, pull_secrets};
use crate::cluster::Quotas;
use crate::error::Result;
use crate::k8s::{Kind, Manifest};
use crate::olm::{Api, Csv, Property, Targets};
use crate::operator::identity::Identity;
use crate::operator::problem::Problem;
use crate::operator::{flaws, labels};

#[derive(Default)]
pub struct Preflight<'a> {
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// The namespace and the OperatorGroup, if they are missing.
    pub to_create: Vec<Manifest>,
    /// Copies of the pull Secrets of other namespaces.
    pub secrets: Vec<Manifest>,
    pub watched: Option<Targets>,
    /// In the order in which to install them.
    pub tasks: Vec<Task<'a>>,
}

impl<'a> Preflight<'a> {
    /// The checks that need no dry run.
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
        // A CRD that a bundle brings will serve only what the bundle says.
        let stays = |kind: &&Kind| {
            !releases
                .iter()
                .any(|it| it.has(&Kind::CRD, &format!("{}.{}", kind.plural, kind.group)))
        };
        let available: Vec<_> = snapshot.served.iter().filter(stays).map(Api::served_as).collect();
        let available = [available, provided.clone()].concat();
        for Release { csv, apis, .. } in releases {
            it.problems.extend(apis.problems(csv.name(), &available));
            it.problems.extend(apis::too_old(csv, &snapshot.version));
            it.problems.extend(flaws::of(csv, &snapshot.namespace));
        }
        if !snapshot.missing_kinds.is_empty() {
            return Ok(it);
        }
        it.problems.extend(olm_version::too_old(snapshot, releases));
        let csvs = releases.iter().map(|it| &it.csv).collect();
        let Self { problems, warnings, watched, .. } = &mut it;
        let group = GroupCheck { snapshot, options, csvs, problems, warnings, watched }.run()?;
        it.to_create.extend(group);

        // A CSV waits for its APIs as long as it takes, but a step for an object does not.
        let mut in_order = Vec::from_iter(releases);
        in_order.sort_by_key(|Release { apis, .. }| {
            apis.held.iter().any(|api| api.is_among(&provided) && !api.is_among(&apis.provided))
        });
        for (index, release) in in_order.iter().enumerate() {
            for earlier in in_order.iter().take(index) {
                it.problems.extend(conflicts::beside(&release.csv, &earlier.csv));
                it.problems.extend(sharing::between(release, earlier));
            }
            it.check_packages(snapshot, release, releases);
            it.check_accounts(snapshot, &release.csv);
            it.check_installed(snapshot, release, releases, options);
        }
        Ok(it)
    }

    /// The rest of the checks. `probes` has a list for each task.
    pub fn judge(
        &mut self,
        snapshot: &Snapshot,
        probes: &[Vec<Probe>],
        quotas: &Quotas,
        options: &Options,
    ) -> Result<()> {
        let packages: Vec<_> = self.tasks.iter().map(|it| it.release.package.clone()).collect();
        for (task, probes) in self.tasks.iter_mut().zip(probes) {
            let is_replaced = |it: &&Csv| {
                it.namespace() == snapshot.namespace
                    && it.package().is_some_and(|it| packages.contains(&it))
            };
            let others: Vec<_> =
                snapshot.claims.other_operators(&task.own).filter(|it| !is_replaced(it)).collect();
            let mut refused = Vec::new();
            for probe in probes {
                match sharing::standing(probe, task, &snapshot.claims, options.take_ownership) {
                    Standing::Planned => {}
                    Standing::Taken(warning) => self.warnings.push(warning),
                    Standing::Borrowed => {
                        task.borrowed.push(probe.step());
                        continue;
                    }
                    Standing::Conflict(problem) => {
                        self.problems.push(problem);
                        continue;
                    }
                }
                let of_crd = crds::problems(probe, task.release.csv.name(), &others)?;
                // One mistake makes one problem.
                let is_told = !of_crd.is_empty()
                    || (probe.manifest.kind == Kind::POD
                        && refused.contains(&&probe.manifest.name));
                self.problems.extend(of_crd);
                match verdicts::judge(probe, task, snapshot.has_namespace()).filter(|_| !is_told) {
                    Some(Outcome::Refused(problem)) => {
                        refused.extend(
                            (probe.manifest.kind == Kind::DEPLOYMENT)
                                .then_some(&probe.manifest.name),
                        );
                        self.problems.push(problem);
                    }
                    Some(Outcome::Unknown(warning)) => self.warnings.push(warning),
                    None => {}
                }
            }
        }
        self.problems.extend(verdicts::quota_problems(quotas, &self.tasks, probes));
        Ok(())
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
                let help = "install it first, or add its bundle as a source; a later Subscription in the namespace may not resolve without it";
                self.warnings.push(Problem::new(what, help));
            }
        }
    }

    /// With several Deployments, one may make the account of another.
    fn check_accounts(&mut self, snapshot: &Snapshot, csv: &Csv) {
        let all = &csv.strategy().deployments;
        let accounts = all.iter().map(|it| (&it.name, it.spec.template.spec.account()));
        let lacking: Vec<_> = accounts
            .filter(|(_, it)| snapshot.missing_accounts.iter().any(|name| name == it))
            .collect();
        let list = if lacking.len() == all.len() { &mut self.problems } else { &mut self.warnings };
        list.extend(lacking.iter().map(|(name, account)| {
            let what = format!(
                "{} runs deployment/{name} as serviceaccount/{account}, which nothing creates",
                csv.name()
            );
            Problem::new(
                what,
                "give that account permissions in the CSV, or correct serviceAccountName",
            )
        }));
    }

    fn check_installed(
        &mut self,
        snapshot: &'a Snapshot,
        release: &'a Release,
        all: &[Release],
        options: &Options,
    ) {
        let Release { package, csv: wanted, fingerprint, .. } = release;
        let (installed, neighbours): (Vec<_>, Vec<_>) = snapshot.csvs_here().partition(|it| {
            let is_named = [wanted.name(), wanted.replaces()].contains(&it.name());
            it.package().map_or(is_named, |its| its == *package)
        });
        // One that is a source too may be about to give up what it has.
        let is_source = |it: &Csv| all.iter().any(|release| it.is_of_package(&release.package));
        let stays = |it: &&&Csv| !is_source(it) || it.name() == wanted.name();
        self.problems
            .extend(neighbours.iter().filter(stays).flat_map(|it| conflicts::beside(wanted, it)));

        let inventory = snapshot.inventories.iter().find(|it| it.package == *package);
        let mut own = Identity::new(inventory.cloned().unwrap_or_default());
        installed.iter().chain([&wanted]).for_each(|csv| own.adopt(csv.name()));
        own.learn(&snapshot.claims.csvs, &snapshot.claims.plans);
        let plans = own.plans(&snapshot.claims.plans);
        let situation = Situation {
            installed: &installed,
            plans: &plans,
            is_unsettled: own.inventory.names_of(&Kind::CSV).len() > 1,
            allow_downgrade: options.allow_downgrade,
        };
        let objection = Problem::subscribed(&snapshot.subscriptions, package, &installed);
        let transition = match objection.map_or_else(|| situation.choose(wanted, fingerprint), Err)
        {
            Ok(transition) => transition,
            Err(problem) => return self.problems.push(problem),
        };
        if let Transition::Reinstall = transition {
            self.problems.extend(installed.iter().find_map(|csv| held(snapshot, csv)));
        }
        let of_neighbours =
            neighbours.iter().filter(|it| !is_source(it)).flat_map(|it| it.properties().properties);
        let at_hand: Vec<_> =
            of_neighbours.chain(all.iter().flat_map(Release::provisions)).collect();
        let mut properties = release.provisions();
        let value = fingerprint.as_str().into();
        properties.push(Property { r#type: labels::FINGERPRINT_PROPERTY.into(), value });
        let has_subscriptions = !snapshot.subscriptions.is_empty();
        properties.extend(properties::others(
            wanted,
            &release.declared,
            &at_hand,
            has_subscriptions,
        ));
        self.tasks.push(Task {
            release,
            transition,
            own,
            installed,
            plans,
            properties,
            borrowed: Vec::new(),
        });
    }
}

/// OLM heeds `Upgradeable=False` in an upgrade, and knows nothing of our reinstalling.
fn held(snapshot: &Snapshot, csv: &Csv) -> Option<Problem> {
    let name = csv.name();
    let reason = snapshot.conditions.iter().find(|it| it.name() == name)?.hold()?;
    let what =
        format!("{name} would have to be removed first, and says Upgradeable=False: {reason}");
    Some(Problem::new(what, format!("wait, or set spec.overrides in operatorcondition/{name}")))
}
