//! The checks that come before the first write and need no dry run. No I/O.

use serde_json::json;

use super::group::GroupCheck;
use super::options::Options;
use super::release::Release;
use super::snapshot::Snapshot;
use super::task::{self, Task};
use super::{apis, conflicts, crds, olm_version, packages, pull_secrets, sharing};
use crate::error::Result;
use crate::k8s::{Kind, Manifest, ObjectExt};
use crate::olm::{ApiKind, Csv};
use crate::toolbox::olm::Targets;
use crate::toolbox::operator::problem::Problem;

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
        let available: Vec<_> =
            snapshot.served.iter().filter(stays).map(ApiKind::served_as).collect();
        let available = [available, provided.clone()].concat();
        for Release { csv, apis, .. } in releases {
            it.problems.extend(apis.problems(csv.name(), &available));
            it.problems.extend(apis::too_old(csv, &snapshot.version));
            it.problems.extend(Problem::all_of(csv, &snapshot.namespace));
        }
        if !snapshot.missing_kinds.is_empty() {
            return Ok(it);
        }
        it.problems.extend(crds::taken_names(snapshot, releases));
        it.problems.extend(olm_version::too_old(snapshot, releases));
        it.warnings.extend(packages::unmet(snapshot, releases));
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
            it.check_accounts(snapshot, &release.csv);
            let neighbours = task::neighbours(snapshot, release, releases);
            it.problems
                .extend(neighbours.iter().flat_map(|it| conflicts::beside(&release.csv, it)));
            match Task::new(snapshot, release, releases, options) {
                Ok(task) => it.tasks.push(task),
                Err(problem) => it.problems.push(problem),
            }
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

    /// With several Deployments, one may make the account of another.
    fn check_accounts(&mut self, snapshot: &Snapshot, csv: &Csv) {
        let all = &csv.strategy().deployments;
        let accounts = all.iter().map(|it| (&it.name, it.service_account()));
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
}
