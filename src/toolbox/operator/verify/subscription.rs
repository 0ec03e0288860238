//! Assesses a Subscription, and the pods in which OLM unpacks its bundles. No I/O.
//!
//! OLM puts the same condition on all Subscriptions of a namespace, whichever bundle it is about.
//! And nothing on an unpack pod names a Subscription. So we have to infer whose bundle a pod
//! unpacks.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;

use super::assessment::Assessment;
use super::cause::{Depth, Timeout};
use super::group;
use super::lookup::OperatorObjects;
use super::snapshot::{JobPods, Snapshot};
use crate::cli::termination::TerminationMessage;
use crate::error::ErrorKind;
use crate::k8s::ObjectExt;
use crate::olm::Condition;
use crate::reason::Reason;
use crate::toolbox::cluster::{Diagnosis, DiagnosisKind};
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::Subscription;
use crate::toolbox::operator::pods;
use crate::toolbox::operator::problem::{Problem, describe_hint};

const UNPACK_FAILED: &str = "BundleUnpackFailed";
/// Between two upgrades, a Subscription claims for a moment to be at the latest version.
const GAP_BETWEEN_UPGRADES: Duration = Duration::from_secs(5);
/// OLM looks at an unpack Job every five seconds, and then still has to write the plan.
const GAP_AFTER_UNPACKING: Duration = Duration::from_secs(15);

/// An unpack pod that has failed or is stuck.
struct UnpackFailure<'a> {
    pod: &'a Pod,
    image: &'a str,
    /// Taken from the pod's termination message, or else from the name of its image.
    package: Option<String>,
    problem: Problem,
    is_permanent: bool,
}

/// `assessment` holds what was found in the plan and below it.
pub fn assess(
    assessment: &mut Assessment,
    snapshot: &Snapshot,
    subscription: &Subscription,
    objects: &OperatorObjects<'_>,
) {
    let name = subscription.name();
    let status = &subscription.status;
    let is_up_to_date = status.state == "AtLatestKnown" && objects.latest_csv().is_some();
    assessment.required_uptime = assessment.required_uptime.max(GAP_BETWEEN_UPGRADES);

    // The conditions are about the work that comes before a plan. OLM clears them only when it next
    // resolves the namespace, which it cannot do during an upgrade.
    if !assessment.is_healthy() {
        if is_up_to_date {
            assessment.add_healthy("Subscription", name, &status.state);
        } else {
            assessment.add_unhealthy("Subscription", name, &status.state, &status.current_csv);
        }
        return;
    }
    assess_conditions(assessment, snapshot, subscription, objects, is_up_to_date);
    // Without exactly one group, OLM writes nothing at all to a Subscription.
    if !is_up_to_date {
        group::diagnose(assessment, Depth::Subscription, &snapshot.groups);
    }
}

fn assess_conditions(
    assessment: &mut Assessment,
    snapshot: &Snapshot,
    subscription: &Subscription,
    objects: &OperatorObjects<'_>,
    is_up_to_date: bool,
) {
    let name = subscription.name();
    let status = &subscription.status;
    let conditions = &status.conditions;
    let mut unpacking = conditions.if_true("BundleUnpacking");
    if unpacking.is_some() && has_stopped_unpacking(snapshot, subscription) {
        unpacking = None;
        assessment.required_uptime = assessment.required_uptime.max(GAP_AFTER_UNPACKING);
    }
    if let Some(condition) = conditions.if_true(UNPACK_FAILED).or(unpacking) {
        assess_unpacking(assessment, snapshot, subscription, condition, is_up_to_date);
        return;
    }

    let catalog_failure =
        conditions.if_true("ResolutionFailed").or(conditions.if_true("CatalogSourcesUnhealthy"));
    if is_up_to_date {
        assessment.add_healthy("Subscription", name, &status.state);
        if let Some(condition) = catalog_failure {
            assessment.report.warnings.push(condition_problem(subscription, condition).message);
        }
        return;
    }

    assessment.add_unhealthy("Subscription", name, &status.state, &status.current_csv);
    if let Some(condition) = catalog_failure
        && objects.plan.is_none()
    {
        // Any other reason may mean a catalog that is still starting.
        let is_permanent = condition.reason == "ConstraintsNotSatisfiable";
        let timeout = if is_permanent { Timeout::Long } else { Timeout::Never };
        let reason =
            if is_permanent { Reason::RequirementsNotMet } else { Reason::OperatorNotRunning };
        assessment.add_cause(
            Depth::Subscription,
            condition_problem(subscription, condition).reason(reason),
            timeout,
        );
    }
}

/// Whether `BundleUnpacking` is only left over, because OLM has failed to resolve ever since.
fn has_stopped_unpacking(snapshot: &Snapshot, subscription: &Subscription) -> bool {
    if subscription.status.conditions.if_true("ResolutionFailed").is_none()
        || !snapshot.catalog_namespaces.contains_key(&subscription.spec.source_namespace)
    {
        return false;
    }
    for job_pods in snapshot.catalog_namespaces.values() {
        for pod in &job_pods.pods {
            if let Some(image) = bundle_image(pod)
                && !job_pods.pods.iter().any(|other| supersedes(other, pod, image))
            {
                return false;
            }
        }
    }
    true
}

fn condition_problem(subscription: &Subscription, condition: &Condition) -> Problem {
    Problem::new(
        format!("{}: {}", condition.r#type, condition.message),
        describe_hint(subscription),
    )
}

fn assess_unpacking(
    assessment: &mut Assessment,
    snapshot: &Snapshot,
    own: &Subscription,
    condition: &Condition,
    is_up_to_date: bool,
) {
    let has_failed = condition.r#type == UNPACK_FAILED;
    let failure = most_relevant_failure(snapshot, own, condition);
    let package = failure.as_ref().and_then(|failure| failure.package.as_deref());

    let others: Vec<&Subscription> =
        snapshot.subscriptions.iter().filter(|other| other.name() != own.name()).collect();
    let other_owner = match package {
        Some(package) => others.iter().find(|other| other.spec.package == package),
        // The bundle is more likely that of a first install than that of an upgrade.
        None if is_up_to_date => others.iter().find(|other| other.status.installed_csv.is_empty()),
        None => None,
    };
    let is_own_bundle = package == Some(&own.spec.package) || others.is_empty();
    let is_stuck = has_failed || failure.is_some();

    if is_up_to_date && !is_own_bundle && (is_stuck || other_owner.is_some()) {
        if is_stuck {
            let owner = match other_owner {
                Some(other) => format!("subscription/{}", other.name()),
                None => "a Subscription in the namespace".into(),
            };
            let warning = format!("upgrades wait, as OLM cannot unpack a bundle of {owner}");
            assessment.report.warnings.push(warning);
        }
        assessment.add_healthy("Subscription", own.name(), &own.status.state);
        return;
    }

    let state = if has_failed { "stuck" } else { "unpacking a bundle" };
    let message = match other_owner {
        Some(other) => format!("OLM waits for the bundle of subscription/{}", other.name()),
        None => String::new(),
    };
    assessment.add_unhealthy("Subscription", own.name(), state, &message);

    if let Some(failure) = failure {
        let pod = failure.pod;
        let message = format!("it unpacks {} in {}", failure.image, pod.namespace_name());
        assessment.add_unhealthy("Pod", pod.name(), pods::phase(pod), &message);
        let timeout = if has_failed {
            Timeout::Short
        } else if !failure.is_permanent {
            Timeout::Never
        } else if failure.package.is_some() || condition.message.contains(pod.name()) {
            Timeout::Short
        } else {
            // The pod may belong to a Subscription in another namespace.
            Timeout::Long
        };
        assessment.add_cause(Depth::Subscription, failure.problem, timeout);
    } else if has_failed {
        assessment.add_cause(
            Depth::Subscription,
            condition_problem(own, condition),
            Timeout::Short,
        );
    }
}

/// Prefers the Subscription's own package, then another in its namespace, and then the newest pod.
fn most_relevant_failure<'a>(
    snapshot: &'a Snapshot,
    own: &Subscription,
    condition: &Condition,
) -> Option<UnpackFailure<'a>> {
    let subscribed: Vec<&str> = snapshot
        .subscriptions
        .iter()
        .map(|subscription| subscription.spec.package.as_str())
        .collect();
    let condition_names_pods = condition.message.contains("Unpack pod(");

    let mut failures = Vec::new();
    for job_pods in snapshot.catalog_namespaces.values() {
        for pod in &job_pods.pods {
            let Some(failure) = UnpackFailure::of(pod, job_pods, &subscribed) else { continue };
            let is_relevant = match failure.package.as_deref() {
                Some(package) if subscribed.contains(&package) => true,
                // The bundle may be a dependency, but is more likely for another namespace.
                Some(_) => condition.r#type == UNPACK_FAILED,
                None => !condition_names_pods || condition.message.contains(pod.name()),
            };
            if is_relevant {
                failures.push(failure);
            }
        }
    }
    failures.into_iter().max_by_key(|failure| {
        let package = failure.package.as_deref();
        let is_own = package == Some(&own.spec.package);
        let is_subscribed = package.is_some_and(|package| subscribed.contains(&package));
        (is_own, is_subscribed, &failure.pod.metadata.creation_timestamp)
    })
}

impl<'a> UnpackFailure<'a> {
    /// `subscribed` holds the packages that the namespace is subscribed to.
    fn of(pod: &'a Pod, job_pods: &JobPods, subscribed: &[&str]) -> Option<Self> {
        let image = bundle_image(pod)?;
        if job_pods.pods.iter().any(|other| supersedes(other, pod, image)) {
            return None;
        }
        let diagnosis = Diagnosis::of(pod, &job_pods.events)?;
        let mut termination = TerminationMessage::parse(&diagnosis.message);
        let package = termination.take_package().or_else(|| guess_package(image, subscribed));

        let mut is_permanent = diagnosis.is_final();
        let problem = match diagnosis.kind {
            DiagnosisKind::Exited(code) => {
                is_permanent = is_permanent_exit_code(code);
                let error = termination.into_error(ErrorKind::NotRunning);
                Problem::new(
                    format!("it exited with code {code}: {}", error.message.replace('\n', "; ")),
                    error.help.unwrap_or_else(|| pods::logs_hint(pod, &diagnosis.container)),
                )
            }
            DiagnosisKind::ImagePull(_) => Problem::new(
                diagnosis.to_string(),
                "correct the image in the catalog; for a private one, add spec.secrets to the \
                 CatalogSource",
            ),
            _ => Problem::new(diagnosis.to_string(), describe_hint(pod)),
        };
        Some(Self { pod, image, package, problem, is_permanent })
    }
}

/// Whether the failure of `pod`, which unpacks `image`, no longer matters because of `other`.
fn supersedes(other: &Pod, pod: &Pod, image: &str) -> bool {
    let Some(other_image) = bundle_image(other) else { return false };
    if other_image == image {
        return pods::phase(other) == "Succeeded";
    }
    // A later image from the same repository means that the catalog has been corrected.
    repository(other_image) == repository(image)
        && other.metadata.creation_timestamp > pod.metadata.creation_timestamp
}

/// The longest of the `packages` that the name of the image contains.
fn guess_package(image: &str, packages: &[&str]) -> Option<String> {
    let name = repository(image).rsplit('/').next()?;
    let contained = packages.iter().copied().filter(|package| name.contains(package));
    contained.max_by_key(|package| package.len()).map(str::to_owned)
}

fn is_permanent_exit_code(code: i32) -> bool {
    !matches!(
        ErrorKind::from_exit_code(code),
        None | Some(ErrorKind::Temporary | ErrorKind::Unforeseen)
    )
}

/// Returns `None` for a pod that is not one of OLM's unpack pods.
fn bundle_image(pod: &Pod) -> Option<&str> {
    let init_containers = pod.spec.as_ref()?.init_containers.as_ref()?;
    init_containers.iter().find(|container| container.name == "pull")?.image.as_deref()
}

/// The image without its tag and its digest.
fn repository(image: &str) -> &str {
    let name = image.split_once('@').map_or(image, |(name, _)| name);
    match name.rsplit_once(':') {
        // A colon before a slash starts the registry's port.
        Some((repository, tag)) if !tag.contains('/') => repository,
        _ => name,
    }
}
