//! Reads a Subscription, and the pods in which OLM unpacks its bundles. No I/O.
//!
//! OLM puts one condition on all the Subscriptions of a namespace, whichever bundle it is about, and
//! nothing on an unpack pod names a Subscription.

use super::assessment::{Assessment, patience};
use super::snapshot::{JobPods, Snapshot};
use crate::cli::termination::TerminationMessage;
use crate::cluster::{Trouble, TroubleKind};
use crate::error::ErrorKind;
use crate::k8s::{ObjectExt, Pod};
use crate::olm::Condition;
use crate::toolbox::olm::Subscription;
use crate::toolbox::operator::problem::{Problem, describe, describe_pod};

/// An unpack pod that does not get on.
struct Failure<'a> {
    pod: &'a Pod,
    image: &'a str,
    /// As its termination message or its image's name tells.
    package: Option<String>,
    problem: Problem,
    is_final: bool,
}

/// `has_csv` says that the CSV which it names exists.
pub fn assess(
    it: &mut Assessment,
    snapshot: &Snapshot,
    subscription: &Subscription,
    has_csv: bool,
    has_plan: bool,
) {
    let (name, state) = (subscription.name(), subscription.status.state.as_str());
    let holding = |r#type| subscription.status.conditions.if_true(r#type);
    let is_settled = state == "AtLatestKnown" && has_csv;
    let catalog_trouble = holding("ResolutionFailed").or(holding("CatalogSourcesUnhealthy"));
    if let Some(condition) = holding("BundleUnpackFailed").or(holding("BundleUnpacking")) {
        assess_unpacking(it, snapshot, subscription, condition, is_settled);
    } else if is_settled {
        it.healthy("Subscription", name, state);
        it.report.warnings.extend(catalog_trouble.map(|it| problem(subscription, it).what));
    } else {
        it.unhealthy("Subscription", name, state, subscription.status.current_csv.as_str());
        if let Some(condition) = catalog_trouble.filter(|_| !has_plan) {
            // Any other reason may be a catalog that is still starting.
            let is_final = condition.reason == "ConstraintsNotSatisfiable";
            it.blame(problem(subscription, condition), patience::LONG.filter(|_| is_final));
        }
    }
}

fn problem(subscription: &Subscription, condition: &Condition) -> Problem {
    Problem::new(format!("{}: {}", condition.r#type, condition.message), describe(subscription))
}

fn assess_unpacking(
    it: &mut Assessment,
    snapshot: &Snapshot,
    own: &Subscription,
    condition: &Condition,
    is_settled: bool,
) {
    let (name, has_failed) = (own.name(), condition.r#type == "BundleUnpackFailed");
    let neighbours = Vec::from_iter(snapshot.subscriptions.iter().filter(|it| it.name() != name));
    let failure = likeliest_failure(snapshot, own, condition);
    let package = failure.as_ref().and_then(|it| it.package.as_deref());
    let neighbour = match package {
        Some(package) => neighbours.iter().find(|it| it.spec.package == package),
        // A Subscription that has nothing yet is likelier to be at it than an upgrade.
        None => neighbours.iter().find(|it| is_settled && it.status.installed_csv.is_empty()),
    };
    let is_own = package == Some(&own.spec.package) || neighbours.is_empty();
    let is_stuck = has_failed || failure.is_some();
    if is_settled && !is_own && (is_stuck || neighbour.is_some()) {
        let whose = neighbour.map_or("a Subscription in the namespace".into(), |it| {
            format!("subscription/{}", it.name())
        });
        let warning = format!("upgrades wait, as OLM cannot unpack a bundle of {whose}");
        it.report.warnings.extend(is_stuck.then_some(warning));
        return it.healthy("Subscription", name, &own.status.state);
    }
    let blocker =
        neighbour.map(|it| format!("OLM waits for the bundle of subscription/{}", it.name()));
    let state = if has_failed { "stuck" } else { "unpacking a bundle" };
    it.unhealthy("Subscription", name, state, &blocker.unwrap_or_default());
    match failure {
        Some(Failure { pod, image, package, problem, is_final }) => {
            let what = format!("it unpacks {image} in {}", pod.namespace_name());
            it.unhealthy("Pod", pod.name(), &pod.status.phase, &what);
            // Otherwise it may be the pod of a Subscription in another namespace.
            let is_certain =
                has_failed || package.is_some() || condition.message.contains(pod.name());
            let patience = if is_certain { patience::SHORT } else { patience::LONG };
            it.blame(problem, patience.filter(|_| is_final || has_failed));
        }
        None if has_failed => it.blame(problem(own, condition), patience::SHORT),
        None => {}
    }
}

/// The Subscription's own before a neighbour's, and the newest first.
fn likeliest_failure<'a>(
    snapshot: &'a Snapshot,
    own: &Subscription,
    condition: &Condition,
) -> Option<Failure<'a>> {
    let packages = Vec::from_iter(snapshot.subscriptions.iter().map(|it| it.spec.package.as_str()));
    let names_pods = condition.message.contains("Unpack pod(");
    let failures = snapshot
        .unpacking
        .values()
        .flat_map(|all| all.pods.iter().filter_map(|pod| Failure::of(pod, all, &packages)));
    let failures = failures.filter(|Failure { pod, package, .. }| match package {
        Some(package) if packages.contains(&&**package) => true,
        // It may be a dependency's, but is likelier to be for another namespace.
        Some(_) => condition.r#type == "BundleUnpackFailed",
        None => !names_pods || condition.message.contains(pod.name()),
    });
    failures.max_by_key(|Failure { pod, package, .. }| {
        let is_known = package.as_deref().is_some_and(|it| packages.contains(&it));
        (package.as_ref() == Some(&own.spec.package), is_known, &pod.metadata.creation_timestamp)
    })
}

impl<'a> Failure<'a> {
    /// `packages` are those that the namespace is subscribed to.
    fn of(pod: &'a Pod, all: &JobPods, packages: &[&str]) -> Option<Self> {
        let image = bundle_image(pod)?;
        // A later image of the same repository is the catalog's correction.
        let supersedes = |it: &Pod| match bundle_image(it) == Some(image) {
            true => it.status.phase == "Succeeded",
            false => {
                bundle_image(it).map(repository) == Some(repository(image))
                    && it.metadata.creation_timestamp > pod.metadata.creation_timestamp
            }
        };
        if all.pods.iter().any(supersedes) {
            return None;
        }
        let trouble = Trouble::of(pod, &all.events)?;
        let mut said = TerminationMessage::parse(&trouble.message);
        let name = repository(image).rsplit('/').next().unwrap_or_default();
        let named = packages.iter().filter(|it| name.contains(**it)).max_by_key(|it| it.len());
        let package = said.take_package().or(named.map(|it| (*it).to_owned()));
        let logs = format!(
            "kubectl logs {} -n {} -c {}",
            pod.name(),
            pod.namespace_name(),
            trouble.container
        );
        let (problem, is_final) = match trouble.kind {
            TroubleKind::Exited(code) => {
                let error = said.into_error(ErrorKind::NotRunning);
                let what =
                    format!("it exited with code {code}: {}", error.message.replace('\n', "; "));
                let help = error.help.unwrap_or_else(|| format!("read the whole log with: {logs}"));
                let kind = ErrorKind::from_exit_code(code);
                (
                    Problem::new(what, help),
                    kind.is_some_and(|it| {
                        ![ErrorKind::Temporary, ErrorKind::Unforeseen].contains(&it)
                    }),
                )
            }
            TroubleKind::ImagePull(_) => {
                let help = "correct the image in the catalog; for a private one, add spec.secrets to the CatalogSource";
                (Problem::new(trouble.to_string(), help), trouble.is_final())
            }
            _ => (Problem::new(trouble.to_string(), describe_pod(pod)), trouble.is_final()),
        };
        Some(Self { pod, image, package, problem, is_final })
    }
}

/// `None` for a pod that is not one of OLM's unpack pods.
fn bundle_image(pod: &Pod) -> Option<&str> {
    Some(&pod.spec.init_containers.iter().find(|it| it.name == "pull")?.image)
}

fn repository(image: &str) -> &str {
    let name = image.split('@').next().unwrap_or(image);
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(name, _)| name)
}
