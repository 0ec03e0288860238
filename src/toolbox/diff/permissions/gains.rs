//! Finds what each pod and each holder may do in the new version, and could not in the old one.
//!
//! Names prove nothing, since accounts and Deployments are renamed. So a pod is compared with the
//! one pod that it succeeds, and never with all that the old version could do together.

use std::collections::{BTreeMap, BTreeSet};

use super::grants::Grants;
use super::holder::Holder;
use super::pods::{DEFAULT_ACCOUNT, pair_up};
use super::request::allows;
use crate::error::Result;
use crate::toolbox::diff::coverage::{Coverage, RequestBudget, Target};
use crate::toolbox::diff::pair::Pair;

/// What one holder may newly do to one target.
pub struct Gain<'a> {
    pub holder: Holder<'a>,
    /// The Deployment that gains this by running as the holder, which it did not before.
    pub deployment: Option<&'a str>,
    pub target: Target<'a>,
    pub verbs: Vec<&'a str>,
}

/// With the versions reversed, this finds the losses.
pub fn find<'a>(grants: Pair<&Grants<'a>>) -> Result<Vec<Gain<'a>>> {
    let accounts = grants.map(Grants::accounts);
    let in_use = grants.map(Grants::accounts_of_pods);
    // Other pods in the namespace run as `default` too, so it is nobody's new name.
    let is_new = |name: &str| !accounts.old.contains(name) && name != DEFAULT_ACCOUNT;

    let mut gains = Vec::new();
    let mut budget = RequestBudget::default();
    let mut compared_by_pod = BTreeSet::new();
    let mut switches = BTreeSet::new();
    let renamed_deployments = renamed_deployments(grants);
    for (&deployment, pod) in &grants.new.pods {
        let old_name = renamed_deployments.get(deployment).unwrap_or(&deployment);
        let old_account = grants.old.pods.get(old_name).map(|old| old.account);
        let is_like_its_account = match old_account {
            Some(old_account) => old_account == pod.account,
            None => in_use.old.contains(pod.account) || !accounts.old.contains(pod.account),
        };
        // Deployments that make the same switch gain the same, so the first stands for them all.
        if is_like_its_account || !switches.insert((old_account, pod.account)) {
            continue;
        }
        budget.spend(grants.new.size_of(pod.account))?;
        for gain in of_account(grants, pod.account, old_account) {
            gains.push(Gain { deployment: Some(deployment), ..gain });
        }
        if is_new(pod.account) {
            compared_by_pod.insert(pod.account);
        }
    }

    let renamed_accounts = renamed_accounts(grants, accounts.as_ref(), in_use.as_ref());
    for &holder in grants.new.by_holder.keys() {
        let mut old_holder = holder;
        if holder.is_account() {
            if compared_by_pod.contains(holder.name) {
                continue;
            }
            old_holder.name = renamed_accounts.get(holder.name).unwrap_or(&holder.name);
        }
        gains.extend(of_holder(grants, holder, Some(old_holder)));
    }
    Ok(gains)
}

fn of_holder<'a>(
    grants: Pair<&Grants<'a>>,
    holder: Holder<'a>,
    old_holder: Option<Holder<'a>>,
) -> Vec<Gain<'a>> {
    let Some(coverage) = grants.new.by_holder.get(&holder) else { return Vec::new() };
    let mut baseline: Vec<&Coverage<'_>> = Vec::new();
    for old in old_holder.into_iter().flat_map(Holder::with_groups) {
        baseline.extend(grants.old.by_holder.get(&old));
        // A role may repeat what OLM grants for an owned API. Owning one has its own rule.
        baseline.extend(grants.new.for_owned_apis.get(&old));
    }
    let gained = coverage.except(|request| baseline.iter().any(|old| allows(old, request)));
    let gain = |(target, verbs)| Gain { holder, deployment: None, target, verbs };
    gained.into_iter().map(gain).collect()
}

/// A binding may name the operator's own namespace, so each namespace is compared with itself.
fn of_account<'a>(
    grants: Pair<&Grants<'a>>,
    account: &'a str,
    old_account: Option<&'a str>,
) -> Vec<Gain<'a>> {
    let mut gains = Vec::new();
    for (&holder, _) in grants.new.in_any_namespace(account) {
        gains.extend(of_holder(grants, holder, old_account.map(|name| Holder { name, ..holder })));
    }
    gains
}

/// The old name of each Deployment that seems to have a new one.
fn renamed_deployments<'a>(grants: Pair<&Grants<'a>>) -> BTreeMap<&'a str, &'a str> {
    let names = grants.map(|grants| grants.pods.keys().copied().collect::<BTreeSet<_>>());
    let [added, removed]: [Vec<&str>; 2] =
        [&names.new - &names.old, &names.old - &names.new].map(|names| names.into_iter().collect());

    let mut budget = RequestBudget::default();
    pair_up(&added, &removed, |new, old| {
        let is_named_apart = are_named_apart(old, new);
        let (new, old) = (grants.new.pods.get(new)?, grants.old.pods.get(old)?);
        budget.spend(new.programs.len()).ok()?;
        let accounts = Pair { old: old.account, new: new.account };
        Some((
            new.programs != old.programs,
            is_named_apart,
            distance(grants, accounts, &mut budget)?,
        ))
    })
}

/// The same for the accounts that no Deployment runs as, such as those for the operator's operands.
fn renamed_accounts<'a>(
    grants: Pair<&Grants<'a>>,
    accounts: Pair<&BTreeSet<&'a str>>,
    in_use: Pair<&BTreeSet<&'a str>>,
) -> BTreeMap<&'a str, &'a str> {
    let only_in_new = |accounts: Pair<&BTreeSet<&'a str>>, in_use: &BTreeSet<&str>| {
        let mut names: Vec<&str> = accounts.new.difference(accounts.old).copied().collect();
        names.retain(|name| !in_use.contains(name) && *name != DEFAULT_ACCOUNT);
        names
    };
    let added = only_in_new(accounts, in_use.new);
    let removed = only_in_new(accounts.reversed(), in_use.old);

    let mut budget = RequestBudget::default();
    pair_up(&added, &removed, |new, old| {
        Some((are_named_apart(old, new), distance(grants, Pair { old, new }, &mut budget)?))
    })
}

/// Most renamings change a prefix that all names share, and keep the last word.
fn are_named_apart(old: &str, new: &str) -> bool {
    old.rsplit('-').next() != new.rsplit('-').next()
}

/// How much the new account gains, and how much it loses. `None` if the budget is spent.
fn distance<'a>(
    grants: Pair<&Grants<'a>>,
    Pair { old, new }: Pair<&'a str>,
    budget: &mut RequestBudget,
) -> Option<(usize, usize)> {
    budget.spend(1 + grants.old.size_of(old) + grants.new.size_of(new)).ok()?;
    let gains = of_account(grants, new, Some(old));
    let losses = of_account(grants.reversed(), old, Some(new));
    Some((gains.len(), losses.len()))
}

impl<'a> Grants<'a> {
    /// The names of the operator's own accounts.
    fn accounts(&self) -> BTreeSet<&'a str> {
        let own = self.by_holder.keys().filter(|holder| **holder == Holder::account(holder.name));
        own.map(|holder| holder.name).collect()
    }

    fn accounts_of_pods(&self) -> BTreeSet<&'a str> {
        self.pods.values().map(|pod| pod.account).collect()
    }

    fn in_any_namespace(
        &self,
        account: &'a str,
    ) -> impl Iterator<Item = (&Holder<'a>, &Coverage<'a>)> {
        let from_here = self.by_holder.range(Holder::account(account)..);
        from_here.take_while(move |(holder, _)| holder.is_account() && holder.name == account)
    }

    fn size_of(&self, account: &'a str) -> usize {
        self.in_any_namespace(account).map(|(_, coverage)| 1 + coverage.requests.len()).sum()
    }
}
