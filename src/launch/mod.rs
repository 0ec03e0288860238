//! Runs `unpack` as Kubernetes Jobs that an InstallPlan owns, and tells how each ended.
//!
//! `template` builds the objects, `decide` chooses the next step and `verdict` explains a Job, all
//! without I/O. `launcher` puts them to work for each bundle.

mod decide;
mod follow;
mod launcher;
pub mod pod;
mod stored;
mod supplies;
mod template;
mod verdict;

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

pub use self::launcher::{Launcher, Patience, confirm_plan};
pub use self::stored::Tags;
pub use self::supplies::Supplies;
pub use self::template::{Form, JobOptions, Owner, Template};
use self::verdict::Job;
use crate::cluster::{Cluster, InstallPlan, Kind};
use crate::error::{ErrorKind, Result};
use crate::names;
use crate::retry::{Deadline, STALL_TIMEOUT};
use crate::source::Source;
use crate::text::count;

/// The API server's limit on an Event's message.
const EVENT_MESSAGE_BYTES: usize = 1024;
/// An Event is worth a moment past the deadline, and no long wait.
const EVENT_TIMEOUT: Duration = Duration::from_millis(1500);

/// The images that OLM has listed for a plan.
pub fn images_of(plan: &InstallPlan, object: &Value) -> Result<Vec<Source>> {
    let lookups = object.pointer("/status/bundleLookups").and_then(Value::as_array);
    let paths = lookups.into_iter().flatten().filter_map(|lookup| lookup.get("path")?.as_str());
    let images: Vec<Source> =
        paths.map(|path| Source::parse(&format!("docker://{path}"))).collect::<Result<_>>()?;
    if images.is_empty() {
        return Err(ErrorKind::Usage
            .because(format!("installplan/{} has no status.bundleLookups", plan.name))
            .help("name the bundle images on the command line"));
    }
    Ok(images)
}

/// Fits the init container's pod to the cluster, and gives the form to try first. With `may_mount`,
/// that is an image volume if the API server takes one for `image`.
pub async fn adapt(
    template: &mut Template,
    cluster: &Cluster,
    image: &Source,
    may_mount: bool,
) -> Result<Form> {
    if template.options.form != Form::InitContainer {
        return Ok(template.options.form);
    }
    // Every user may discover this API, which only OpenShift has.
    template.cluster_assigns_users =
        cluster.read_path("/apis/security.openshift.io").await?.is_some();
    let can_mount = may_mount && takes_image_volumes(cluster, template, image).await;
    Ok(if can_mount { Form::ImageVolume } else { Form::InitContainer })
}

/// An API server without image volumes drops the field, or refuses what is then left of the volume.
async fn takes_image_volumes(cluster: &Cluster, template: &Template, image: &Source) -> bool {
    let mut job = template.job(image, Form::ImageVolume, None);
    template::merge(&mut job, json!({"metadata": {"name": null, "generateName": "probe-"}}));
    let answer = cluster.objects(Kind::JOB).dry_run(true).create(&job).await;
    let job = answer.ok().and_then(|job| serde_json::from_value::<Job>(job).ok());
    job.is_some_and(|job| job.mounted_image().is_some())
}

/// Leaves a summary where `kubectl describe installplan` shows it. A refusal is only a warning.
pub async fn record(
    cluster: &Cluster,
    plan: &InstallPlan,
    patience: Patience,
    endings: &[Result<()>],
) {
    let bundles = count(endings.len(), "bundle");
    let failures = endings.iter().filter_map(|ending| ending.as_ref().err());
    let causes: Vec<_> = failures.map(|error| error.message.replace('\n', "; ")).collect();
    let (kind, reason, mut message) = match (causes.len(), patience) {
        (0, Patience::NoWait) => ("Normal", "UnpackLaunched", format!("Launched {bundles}")),
        (0, _) => ("Normal", "Unpacked", format!("Unpacked {bundles}")),
        (failed, _) => (
            "Warning",
            "UnpackFailed",
            format!("{failed} of {bundles} failed: {}", causes.join("; ")),
        ),
    };
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    message.truncate(message.floor_char_boundary(EVENT_MESSAGE_BYTES));
    let event = json!({
        "metadata": {"generateName": names::generated(&plan.name, &plan.uid) + "-"},
        "involvedObject": {
            "apiVersion": Kind::INSTALL_PLAN.api_version(),
            "kind": Kind::INSTALL_PLAN.name,
            "namespace": cluster.namespace,
            "name": plan.name,
            "uid": plan.uid,
        },
        "type": kind,
        "reason": reason,
        "message": message,
        "source": {"component": "bundle-unpacker"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    let mut cluster = cluster.clone();
    cluster.deadline =
        Deadline::after(EVENT_TIMEOUT.max(cluster.deadline.remaining().min(STALL_TIMEOUT)));
    if let Err(error) = cluster.objects(Kind::EVENT).create(&event).await {
        tracing::warn!(help = error.help.as_deref(), "{}", error.message);
    }
}
