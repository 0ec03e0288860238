//! Turns what Kubernetes says of a pod into an error with a reason and advice. No I/O.

use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod};

use super::job_ext::{JobExt, PodExt};
use super::pod::{COPY_CONTAINER, OUR_CONTAINERS};
use crate::cli::termination::TerminationMessage;
use crate::error::{Error, ErrorKind};
use crate::reason::Reason;
use crate::text::printable;
use crate::toolbox::cluster::{
    Diagnosis, DiagnosisKind, may_pass, pull_cause, reason_of_pull, text,
};

/// Why our containers do not run, or have failed. An injected container counts only if it is an
/// init container that ours still wait for.
pub fn diagnose(pod: &Pod, events: &[Event]) -> Option<Diagnosis> {
    let is_ours = |container: &ContainerStatus| OUR_CONTAINERS.contains(&container.name.as_str());
    let mut relevant = pod.clone();
    let status = relevant.status.as_mut()?;
    status.container_statuses.get_or_insert_default().retain(is_ours);
    let init_containers = status.init_container_statuses.clone();
    status.init_container_statuses.get_or_insert_default().retain(is_ours);

    // Our containers have no probes.
    let mut events_of_ours = events.to_vec();
    events_of_ours.retain(|event| text(&event.reason) != "Unhealthy");
    let diagnosis = Diagnosis::of(&relevant, &events_of_ours);
    if diagnosis.is_some() || pod.phase() == "Running" || pod.end_of_unpack().is_some() {
        return diagnosis;
    }
    relevant.status.as_mut()?.init_container_statuses = init_containers;
    Diagnosis::of(&relevant, events)
}

pub fn is_of_injected_container(diagnosis: &Diagnosis) -> bool {
    !diagnosis.container.is_empty() && !OUR_CONTAINERS.contains(&diagnosis.container.as_str())
}

pub fn explain(job: &Job, diagnosis: &Diagnosis) -> Error {
    let error = |kind: ErrorKind, reason| kind.because(diagnosis.to_string()).reason(reason);
    let not_started = |help| error(ErrorKind::Refused, Reason::PodNotStarted).help(help);
    match &diagnosis.kind {
        _ if is_of_injected_container(diagnosis) => {
            let container = printable(&diagnosis.container);
            not_started(
                "exempt the pod from the webhook that injects it, with --label or --annotation",
            )
            .context(format!("the injected container {container} keeps ours from starting"))
        }
        DiagnosisKind::Exited(code) => explain_exit(diagnosis, *code),
        DiagnosisKind::ImagePull(image) => explain_pull(job, diagnosis, image),
        DiagnosisKind::Unschedulable => error(ErrorKind::Refused, Reason::PodUnschedulable)
            .help("check --node-selector, --toleration and --config, or raise --pending-timeout"),
        // These are `FailedMount` and the other events about the pod's setup.
        DiagnosisKind::CannotStart if diagnosis.reason.starts_with("Failed") => {
            not_started("check the node and any volumes in --config, or raise --pending-timeout")
        }
        DiagnosisKind::CannotStart if diagnosis.container == COPY_CONTAINER => {
            not_started("the bundle's image cannot be run as a container: try another --pull-by")
        }
        DiagnosisKind::CannotStart => not_started(
            "check that --unpacker-image names an image of bundle-unpacker, and that all that \
             --config refers to exists",
        ),
        DiagnosisKind::OutOfMemory => error(ErrorKind::TooLarge, Reason::OutOfMemory)
            .help("raise resources.limits.memory with --config"),
        DiagnosisKind::Stopped | DiagnosisKind::ProbeFailing => {
            error(ErrorKind::Temporary, Reason::PodStopped)
        }
    }
}

/// For a Job that has failed, and has no pod left to say why.
pub fn explain_condition(job: &Job, failed: &JobCondition) -> Error {
    let message = format!("{}: {}", text(&failed.reason), text(&failed.message));
    if job.exceeded_deadline() {
        ErrorKind::Temporary
            .because(printable(&message))
            .reason(Reason::DeadlineExceeded)
            .help("launch again, or raise --job-timeout")
    } else {
        ErrorKind::Unforeseen.because(printable(&message))
    }
}

/// If `unpack` has failed, this is its own error.
fn explain_exit(diagnosis: &Diagnosis, exit_code: i32) -> Error {
    match ErrorKind::from_exit_code(exit_code) {
        // The pod knows only of its own --timeout, which the user of launch cannot set.
        Some(ErrorKind::Temporary) if !diagnosis.message.is_empty() => {
            let error =
                TerminationMessage::parse(&diagnosis.message).into_error(ErrorKind::Temporary);
            let longer_job =
                "each attempt has a fifth of --job-timeout, so raise that to wait longer";
            match error.help.clone() {
                Some(help) => error.help(format!("{help}; {longer_job}")),
                None => error.help(longer_job),
            }
        }
        Some(kind) if !diagnosis.message.is_empty() => {
            TerminationMessage::parse(&diagnosis.message).into_error(kind)
        }
        Some(kind) => kind.because(diagnosis.to_string()),
        None => ErrorKind::Unforeseen.because(diagnosis.to_string()),
    }
}

fn explain_pull(job: &Job, diagnosis: &Diagnosis, container_image: &str) -> Error {
    // An image volume has no status of its own, so its failure shows in the container's.
    let bundle_image = match job.mounted_image() {
        Some(mounted) if diagnosis.message.contains(mounted) => Some(mounted),
        _ if diagnosis.container == COPY_CONTAINER => Some(container_image),
        _ => None,
    };
    let image = bundle_image.unwrap_or(container_image);
    let cause = pull_cause(image, &diagnosis.message);
    let exact_reason = reason_of_pull(&diagnosis.reason, image, &diagnosis.message);
    let (final_kind, reason, role, advice) = match bundle_image {
        Some(_) => (ErrorKind::Unavailable, exact_reason, "bundle", "check the reference"),
        None => {
            let reason = Reason::UnpackerImageUnavailable;
            (ErrorKind::Refused, reason, "unpacker", "check --unpacker-image")
        }
    };
    let help = match exact_reason {
        Reason::SignatureMissing | Reason::SignatureInvalid | Reason::RejectedByPolicy => {
            "sign the image as the node's signature policy requires".into()
        }
        _ => format!("{advice}, and pass --pull-secret if its registry needs credentials"),
    };

    let kind = if may_pass(exact_reason) { ErrorKind::Temporary } else { final_kind };
    kind.because(printable(&format!("the node cannot pull the {role} image {image}: {cause}")))
        .reason(reason)
        .help(help)
}
