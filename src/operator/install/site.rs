//! What a namespace needs before any operator: OLM, the namespace itself and one OperatorGroup.

use std::time::Duration;

use futures_util::StreamExt;
use serde_json::{Value, json};

use super::{InstallOptions, rivals};
use crate::cluster::{Cluster, Kind};
use crate::error::Result;
use crate::json::Fields;
use crate::operator::discovery::Discovery;
use crate::operator::group::{self, InstallMode, Selector, Targets};
use crate::operator::{Problem, csv, marks};

/// One name for all, so that two installs at once cannot make two groups.
const GROUP_NAME: &str = "bundle-unpacker";
/// OLM takes well under a second. Past this, the wait for the operator says what is wrong.
const TIME_TO_RECONCILE: Duration = Duration::from_secs(5);

pub async fn missing_olm(discovery: &mut Discovery<'_>) -> Result<Option<Problem>> {
    let mut missing = Vec::new();
    for kind in [Kind::CSV, Kind::INSTALL_PLAN, Kind::OPERATOR_GROUP, Kind::SUBSCRIPTION] {
        if !discovery.kinds(&kind.group, &kind.version).await?.contains(&kind) {
            missing.push(kind.plural);
        }
    }
    Ok((!missing.is_empty()).then(|| {
        let what = format!("OLM is not installed: the cluster serves no {}", missing.join(", "));
        Problem::new(what, "install OLM first, for example with: operator-sdk olm install")
    }))
}

/// Gives the namespace to create, if any.
pub async fn check_namespace(
    cluster: &Cluster,
    may_create: bool,
    problems: &mut Vec<Problem>,
) -> Result<Option<Value>> {
    let name = &cluster.namespace;
    let (state, help) = match cluster.objects::<Value>(Kind::NAMESPACE).get(name).await? {
        None if may_create => {
            return Ok(Some(marks::object(&Kind::NAMESPACE, "", name, json!({}))));
        }
        None => ("does not exist", "pass --create-namespace"),
        Some(found) if found.is_terminating() => ("is being deleted", "wait until it is gone"),
        Some(_) => return Ok(None),
    };
    problems.push(Problem::new(format!("the namespace {name} {state}"), help));
    Ok(None)
}

/// Gives the group to create, if any.
pub async fn check_group(
    cluster: &Cluster,
    csvs: &[&Value],
    options: &InstallOptions,
    problems: &mut Vec<Problem>,
) -> Result<Option<Value>> {
    let own = cluster.namespace.as_str();
    let asked = match (&options.mode, &options.selector) {
        (Some(mode), _) => Some(mode.spec(own)),
        (None, selector) => selector.as_ref().map(|selector| json!({"selector": selector.0})),
    };
    let groups = cluster.objects::<Value>(Kind::OPERATOR_GROUP).list().await?;
    match groups.as_slice() {
        [] => {}
        [group] => {
            check_existing(cluster, group, asked, csvs, problems).await?;
            return Ok(None);
        }
        _ => {
            problems.push(group::too_many(&groups));
            return Ok(None);
        }
    }
    let Some(spec) = asked.or_else(|| Some(InstallMode::widest(csvs)?.spec(own))) else {
        let supported: Vec<_> = csvs.iter().map(|csv| group::what_it_supports(csv)).collect();
        let what = format!("no install mode can be chosen for you: {}", supported.join("; "));
        problems.push(Problem::new(what, "name the namespaces with --install-mode"));
        return Ok(None);
    };
    for name in spec.texts("/targetNamespaces").into_iter().filter(|name| *name != own) {
        if cluster.objects::<Value>(Kind::NAMESPACE).get(name).await?.is_none() {
            let help = format!("create it with: kubectl create namespace {name}");
            problems
                .push(Problem::new(format!("the target namespace {name} does not exist"), help));
        }
    }
    let (flag, targets) = (options.selector.as_ref(), targets_of(cluster, &spec).await?);
    let flag = flag.map_or("--install-mode".into(), |it| format!("--namespace-selector {it}"));
    problems.extend(misfits(&flag, &targets, csvs, own, "choose a mode that it supports"));
    problems.extend(rivals_for(cluster, csvs, &targets).await?);
    Ok(Some(marks::object(&Kind::OPERATOR_GROUP, own, GROUP_NAME, json!({"spec": spec}))))
}

async fn check_existing(
    cluster: &Cluster,
    group: &Value,
    asked: Option<Value>,
    csvs: &[&Value],
    problems: &mut Vec<Problem>,
) -> Result<()> {
    let name = format!("operatorgroup/{}", group.name());
    let targets = targets_of(cluster, group.get("spec").unwrap_or(&Value::Null)).await?;
    let help = match marks::is_ours(group) {
        true => "uninstall the namespace's operators first, or use another namespace",
        false => "change that group, or use another namespace",
    };
    problems.extend(misfits(&name, &targets, csvs, &cluster.namespace, help));
    problems.extend(rivals_for(cluster, csvs, &targets).await?);
    if let Some(spec) = asked {
        let asked = targets_of(cluster, &spec).await?;
        if asked != targets {
            let what = format!("{name} exists and selects {targets}, but you ask for {asked}");
            problems.push(Problem::new(what, format!("leave out the flag, {help}")));
        }
    }
    let (account, accounts) =
        (group.text("/spec/serviceAccountName"), cluster.objects::<Value>(Kind::SERVICE_ACCOUNT));
    if !account.is_empty() && accounts.get(account).await?.is_none() {
        problems.push(group::lacks_account(group));
    } else if let Some(problem) = group::unreconciled(group).filter(|_| !targets.0.is_empty()) {
        tracing::warn!(help = problem.help, "{}", problem.what);
    }
    Ok(())
}

async fn rivals_for(cluster: &Cluster, csvs: &[&Value], targets: &Targets) -> Result<Vec<Problem>> {
    let others = csv::originals(cluster, None).list().await?;
    let rival_of = |wanted: &&Value| {
        others.iter().find_map(|it| rivals::elsewhere(wanted, &cluster.namespace, targets, it))
    };
    Ok(csvs.iter().filter_map(rival_of).collect())
}

/// What OLM makes of a group's `spec`. Its status would not do, as that may be absent or behind.
async fn targets_of(cluster: &Cluster, spec: &Value) -> Result<Targets> {
    let named = spec.texts("/targetNamespaces");
    let selector = Selector(spec.get("selector").cloned().unwrap_or_default()).to_string();
    if !named.is_empty() {
        return Ok(Targets::of(named));
    }
    if selector.is_empty() {
        return Ok(Targets::all());
    }
    let matching = cluster.objects::<Value>(Kind::NAMESPACE).labelled(selector).list().await?;
    Ok(Targets::of(matching.iter().map(Fields::name)))
}

fn misfits(
    source: &str,
    targets: &Targets,
    csvs: &[&Value],
    own: &str,
    help: &str,
) -> Vec<Problem> {
    let selects = format!("{source} selects {targets}");
    if targets.0.is_empty() {
        return vec![Problem::new(selects, "label the namespaces to watch first")];
    }
    let misfit = |csv: &&Value| {
        let (needed, supported) = (targets.unsupported_by(csv, own), group::what_it_supports(csv));
        let what = format!("{selects}, which takes {}, but {supported}", needed.join(" and "));
        (!needed.is_empty()).then(|| Problem::new(what, help))
    };
    csvs.iter().filter_map(misfit).collect()
}

/// A plan that comes before its group is reconciled gets an error, and waits for OLM's next round.
pub async fn let_group_settle(cluster: &Cluster) {
    let groups = cluster.objects::<Value>(Kind::OPERATOR_GROUP).watch();
    let unsettled = groups.take_while(|groups| {
        std::future::ready(groups.iter().flatten().any(|it| group::unreconciled(it).is_some()))
    });
    let _ = tokio::time::timeout(TIME_TO_RECONCILE, unsettled.count()).await;
}
