//! Works out who may do what, once OLM has installed one version.

use std::collections::{BTreeMap, BTreeSet};

use super::holder::Holder;
use super::pods::{self, DEFAULT_ACCOUNT, Pod};
use super::rbac::{Rbac, Reach, RoleKey};
use super::request::{
    ANY_NAME, CLUSTER, CLUSTER_IF_WATCHED, CLUSTER_ROLE, KUBE_SYSTEM, OWN_NAMESPACE, OWN_OBJECT,
    SERVICE_ACCOUNT, UNKNOWN_GROUP, WATCHED_NAMESPACES, allows, requests_of, unknown,
};
use crate::error::Result;
use crate::olm::Csv;
use crate::toolbox::diff::coverage::{Coverage, Request, RequestBudget, Rule, Target};
use crate::toolbox::diff::pair::Pair;
use crate::toolbox::olm::generated::{READ_VERBS, USER_ROLES};

const ALL_NAMESPACES: &str = "AllNamespaces";
const AUTH_DELEGATOR: RoleKey<'_> = RoleKey { kind: CLUSTER_ROLE, name: "system:auth-delegator" };

/// What one version grants.
pub struct Grants<'a> {
    pub by_holder: BTreeMap<Holder<'a>, Coverage<'a>>,
    /// What OLM adds to `admin`, `edit` and `view` for the APIs that the version owns.
    pub for_owned_apis: BTreeMap<Holder<'a>, Coverage<'a>>,
    pub pods: BTreeMap<&'a str, Pod<'a>>,
}

/// An upgrade keeps its OperatorGroup, so only the install modes that both versions have count.
/// If they have none in common, the operator is installed anew, in any of its modes.
pub fn of_both<'a>(rbac: Pair<&'a Rbac<'a>>) -> Result<Pair<Grants<'a>>> {
    let mut modes =
        rbac.map(|rbac| rbac.csv.supported_modes().into_iter().collect::<BTreeSet<_>>());
    let shared = &modes.old & &modes.new;
    if !shared.is_empty() {
        modes = Pair { old: shared.clone(), new: shared };
    }

    let both = BothVersions::of(rbac)?;
    let build = |rbac, modes| {
        let budget = RequestBudget::default();
        Builder { rbac, modes, budget, by_holder: BTreeMap::new() }.build(&both)
    };
    Ok(Pair { old: build(rbac.old, modes.old)?, new: build(rbac.new, modes.new)? })
}

/// What must be the same for both versions, so that their grants can be compared.
struct BothVersions<'a> {
    /// Somebody may have been bound to a role that the bundle has no use for. That takes time, so
    /// it counts only if both versions have the role.
    standalone_roles: BTreeSet<RoleKey<'a>>,
    /// The accounts that either version creates.
    created_accounts: BTreeSet<&'a str>,
    /// The accounts that a pod of either version runs as.
    accounts_in_use: BTreeSet<&'a str>,
}

impl<'a> BothVersions<'a> {
    fn of(rbac: Pair<&'a Rbac<'a>>) -> Result<Self> {
        let unused = rbac.try_map(Rbac::unused_roles)?;
        let mut standalone_roles = &unused.old | &unused.new;
        standalone_roles.retain(|key| rbac.map(|rbac| rbac.roles.contains_key(key)).both());

        let pods = rbac.map(|rbac| pods::by_deployment(rbac.csv).into_values());
        Ok(Self {
            standalone_roles,
            created_accounts: &rbac.old.accounts | &rbac.new.accounts,
            accounts_in_use: pods.old.chain(pods.new).map(|pod| pod.account).collect(),
        })
    }
}

struct Builder<'a> {
    rbac: &'a Rbac<'a>,
    /// The install modes that count.
    modes: BTreeSet<&'a str>,
    budget: RequestBudget,
    by_holder: BTreeMap<Holder<'a>, Coverage<'a>>,
}

impl<'a> Builder<'a> {
    fn build(mut self, both: &BothVersions<'a>) -> Result<Grants<'a>> {
        for account in &self.rbac.accounts {
            self.by_holder.insert(Holder::account(account), Coverage::default());
        }
        self.add_bindings()?;
        self.add_roles(&both.standalone_roles)?;
        self.add_csv_permissions()?;
        self.add_operator_condition(&both.accounts_in_use)?;

        let pods = pods::by_deployment(self.rbac.csv);
        for pod in pods.values() {
            let coverage = self.coverage(Holder::account(pod.account));
            if pod.account != DEFAULT_ACCOUNT && !both.created_accounts.contains(pod.account) {
                coverage.requests.insert(unknown(CLUSTER, SERVICE_ACCOUNT, pod.account));
            }
            if pod.is_server {
                self.add_server(Holder::account(pod.account))?;
            }
        }
        let for_owned_apis = for_owned_apis(self.rbac.csv, &mut self.budget)?;
        Ok(Grants { by_holder: self.by_holder, for_owned_apis, pods })
    }

    fn coverage(&mut self, holder: Holder<'a>) -> &mut Coverage<'a> {
        self.by_holder.entry(holder).or_default()
    }

    fn add(&mut self, holder: Holder<'a>, rule: &Rule<'a>) -> Result<()> {
        self.by_holder.entry(holder).or_default().add(rule, &mut self.budget)
    }

    /// How far the CSV's `permissions` reach.
    fn watched_scope(&self) -> &'static str {
        match (self.modes.len(), self.modes.first()) {
            (1, Some(&ALL_NAMESPACES)) => CLUSTER,
            (1, Some(&"OwnNamespace")) => OWN_NAMESPACE,
            _ => WATCHED_NAMESPACES,
        }
    }

    fn add_bindings(&mut self) -> Result<()> {
        for binding in &self.rbac.bindings {
            let scope = match binding.reach {
                Reach::Cluster => CLUSTER,
                Reach::WatchedNamespaces => self.watched_scope(),
                Reach::OwnNamespace => OWN_NAMESPACE,
            };
            for subject in &binding.subjects {
                self.add_role(Holder::of(subject), scope, binding.role())?;
            }
        }
        Ok(())
    }

    /// Adds the roles to which somebody outside the bundle may be bound.
    fn add_roles(&mut self, standalone: &BTreeSet<RoleKey<'a>>) -> Result<()> {
        for (key, aggregators) in self.rbac.aggregation()? {
            for name in aggregators {
                self.add_role(Holder::new(CLUSTER_ROLE, name), CLUSTER, key)?;
            }
        }
        for &key in self.rbac.roles.keys() {
            let may_be_bound = key.is_built_in() || standalone.contains(&key);
            if may_be_bound && self.rbac.rules_of(key).is_some() {
                let scope = if key.is_cluster_role() { CLUSTER } else { OWN_NAMESPACE };
                self.add_role(Holder::new(key.kind, key.name), scope, key)?;
            }
        }
        Ok(())
    }

    fn add_role(
        &mut self,
        holder: Holder<'a>,
        scope: &'static str,
        key: RoleKey<'a>,
    ) -> Result<()> {
        if let Some(rules) = self.rbac.rules_of(key) {
            let requests = requests_of(rules, scope, &mut self.budget)?;
            self.coverage(holder).add_all(&requests);
        } else if key == AUTH_DELEGATOR {
            // Many operators ask for these two by themselves, and then gain nothing by the role.
            for (group, resource) in [
                ("authentication.k8s.io", "tokenreviews"),
                ("authorization.k8s.io", "subjectaccessreviews"),
            ] {
                self.add(holder, &rule(scope, &["create"], group, resource, ANY_NAME))?;
            }
        } else {
            self.add(holder, &rule(scope, &[""], UNKNOWN_GROUP, key.kind, key.name))?;
        }
        Ok(())
    }

    fn add_csv_permissions(&mut self) -> Result<()> {
        for (account, rules) in &self.rbac.cluster_permissions {
            let requests = requests_of(rules, CLUSTER, &mut self.budget)?;
            self.coverage(Holder::account(account)).add_all(&requests);
        }

        let scope = self.watched_scope();
        let mut needs_cluster_roles = false;
        for (account, rules) in &self.rbac.permissions {
            let holder = Holder::account(account);
            let requests = requests_of(rules, scope, &mut self.budget)?;
            needs_cluster_roles |= !self.has_everywhere(holder, &requests);
            self.coverage(holder).add_all(&requests);
        }

        // For all namespaces, OLM turns each Role into a ClusterRole that can also read namespaces.
        if needs_cluster_roles && self.modes.contains(ALL_NAMESPACES) {
            let scope = if scope == CLUSTER { CLUSTER } else { CLUSTER_IF_WATCHED };
            for account in self.rbac.permissions.keys() {
                let rule = rule(scope, READ_VERBS, "", "namespaces", ANY_NAME);
                self.add(Holder::account(account), &rule)?;
            }
        }
        Ok(())
    }

    fn has_everywhere(&self, holder: Holder<'a>, wanted: &Coverage<'_>) -> bool {
        let holders = holder.with_groups();
        let held: Vec<_> = holders.iter().filter_map(|holder| self.by_holder.get(holder)).collect();
        wanted.requests.iter().all(|&Request { target, verb }| {
            let request = Request { target: Target { scope: CLUSTER, ..target }, verb };
            held.iter().any(|coverage| allows(coverage, &request))
        })
    }

    /// OLM lets each of the CSV's accounts, or else `default`, write the OperatorCondition.
    fn add_operator_condition(&mut self, in_use: &BTreeSet<&str>) -> Result<()> {
        let mut accounts = self.rbac.accounts_in_csv();
        if accounts.is_empty() {
            accounts.insert(DEFAULT_ACCOUNT);
        }
        let (group, verbs) = ("operators.coreos.com", &["get", "update", "patch"]);
        let rule = rule(OWN_NAMESPACE, verbs, group, "operatorconditions", OWN_OBJECT);
        // Only the operator has a use for it, so it is no news about any other account.
        for account in accounts.into_iter().filter(|account| in_use.contains(account)) {
            self.add(Holder::account(account), &rule)?;
        }
        Ok(())
    }

    /// Adds what OLM grants to the pod that serves a webhook or an API.
    fn add_server(&mut self, account: Holder<'a>) -> Result<()> {
        self.add_role(account, CLUSTER, AUTH_DELEGATOR)?;
        let settings = "extension-apiserver-authentication";
        self.add(account, &rule(KUBE_SYSTEM, READ_VERBS, "", "configmaps", settings))?;
        self.add(account, &rule(OWN_NAMESPACE, &["get"], "", "secrets", OWN_OBJECT))
    }
}

fn for_owned_apis<'a>(
    csv: &'a Csv,
    budget: &mut RequestBudget,
) -> Result<BTreeMap<Holder<'a>, Coverage<'a>>> {
    let crds = csv.spec.crds.owned.iter().filter_map(|crd| crd.name.split_once('.'));
    let services = csv.spec.api_services.owned.iter().map(|api| (&*api.name, &*api.group));

    let mut by_role: BTreeMap<_, Coverage<'_>> = BTreeMap::new();
    for (plural, group) in crds.chain(services) {
        for (role, verbs) in USER_ROLES {
            let coverage = by_role.entry(Holder::new(CLUSTER_ROLE, role)).or_default();
            coverage.add(&rule(CLUSTER, verbs, group, plural, ANY_NAME), budget)?;
        }
    }
    Ok(by_role)
}

fn rule<'a>(
    scope: &'a str,
    verbs: &[&'a str],
    group: &'a str,
    resource: &'a str,
    name: &'a str,
) -> Rule<'a> {
    Rule {
        scopes: vec![scope],
        groups: vec![group],
        resources: vec![resource],
        qualifiers: vec![name],
        verbs: verbs.to_vec(),
    }
}
