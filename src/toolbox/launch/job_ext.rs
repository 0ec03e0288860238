//! Questions about the status of Jobs and pods.

use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::Pod;

pub trait JobExt {
    /// The condition of this type, if its status is `True`.
    fn true_condition(&self, type_: &str) -> Option<&JobCondition>;

    /// The image that the Job's pod mounts as a volume.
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
        volumes.iter().find_map(|volume| volume.image.as_ref()?.reference.as_deref())
    }
}

pub trait PodExt {
    fn phase(&self) -> &str;

    /// `None` until the pod is scheduled.
    fn node_name(&self) -> Option<&str>;

    /// What the pod's first main container left in its termination log.
    fn termination_message(&self) -> Option<&str>;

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

    fn termination_message(&self) -> Option<&str> {
        let container = self.status.as_ref()?.container_statuses.as_ref()?.first()?;
        container.state.as_ref()?.terminated.as_ref()?.message.as_deref()
    }
}

/// Kubernetes leaves an empty string out, so a missing field means the same.
pub fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}
