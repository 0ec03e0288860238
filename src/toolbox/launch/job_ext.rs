//! Questions about the status of Jobs and pods.

use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::{ContainerStateTerminated, Pod};

use super::pod::{BUNDLE_VOLUME, UNPACK_CONTAINER};
use crate::toolbox::cluster::text;

pub trait JobExt {
    /// The condition of this type, if its status is `True`.
    fn true_condition(&self, type_: &str) -> Option<&JobCondition>;

    /// The bundle's image, if the Job's pod mounts it as a volume.
    fn mounted_image(&self) -> Option<&str>;

    fn is_finished(&self) -> bool {
        self.true_condition("Complete").is_some() || self.true_condition("Failed").is_some()
    }

    fn exceeded_deadline(&self) -> bool {
        let failed = self.true_condition("Failed");
        failed.is_some_and(|condition| text(&condition.reason) == "DeadlineExceeded")
    }
}

impl JobExt for Job {
    fn true_condition(&self, type_: &str) -> Option<&JobCondition> {
        let conditions = self.status.as_ref()?.conditions.as_ref()?;
        conditions.iter().find(|condition| condition.type_ == type_ && condition.status == "True")
    }

    fn mounted_image(&self) -> Option<&str> {
        let volumes = self.spec.as_ref()?.template.spec.as_ref()?.volumes.as_ref()?;
        let volume = volumes.iter().find(|volume| volume.name == BUNDLE_VOLUME)?;
        volume.image.as_ref()?.reference.as_deref()
    }
}

pub trait PodExt {
    fn phase(&self) -> &str;

    /// `None` until the pod is scheduled.
    fn node_name(&self) -> Option<&str>;

    /// How our `unpack` container has ended, if it has.
    fn end_of_unpack(&self) -> Option<&ContainerStateTerminated>;

    /// Whether a container was injected beside ours. Unlike a native sidecar, which is among the
    /// init containers, it is not stopped when ours ends.
    fn has_plain_sidecar(&self) -> bool;

    fn has_unpacked(&self) -> bool {
        self.end_of_unpack().is_some_and(|end| end.exit_code == 0)
    }

    fn is_finished(&self) -> bool {
        matches!(self.phase(), "Succeeded" | "Failed")
    }
}

impl PodExt for Pod {
    fn phase(&self) -> &str {
        self.status.as_ref().map_or("", |status| text(&status.phase))
    }

    fn node_name(&self) -> Option<&str> {
        self.spec.as_ref()?.node_name.as_deref()
    }

    fn end_of_unpack(&self) -> Option<&ContainerStateTerminated> {
        let containers = self.status.as_ref()?.container_statuses.as_ref()?;
        let unpack = containers.iter().find(|container| container.name == UNPACK_CONTAINER)?;
        unpack.state.as_ref()?.terminated.as_ref()
    }

    fn has_plain_sidecar(&self) -> bool {
        let containers = self.status.as_ref().and_then(|status| status.container_statuses.as_ref());
        containers.into_iter().flatten().any(|container| container.name != UNPACK_CONTAINER)
    }
}
