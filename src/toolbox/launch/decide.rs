//! Decides what to do for a bundle, given what the cluster already holds. No I/O.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;

use super::status::{JobStatus, Snapshot};
use super::template::SPEC_HASH;
use crate::k8s::{ExtraMetadata, ObjectExt};
use crate::pack::{ConfigMapExt, Encoding, PackOptions, labels};
use crate::store::StoredBundle;

/// The state of the bundle's existing Job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobState {
    /// There never was one, or its TTL removed it.
    Absent,
    /// It was made from other flags, or for an earlier plan of the same name.
    Outdated,
    Running,
    /// It failed, or its pod can never start.
    Failed,
    Complete,
}

impl JobState {
    pub fn of(existing: Option<&Snapshot>, spec_hash: &str) -> Self {
        let Some(existing) = existing else { return Self::Absent };
        if existing.job.annotation(SPEC_HASH) != spec_hash {
            return Self::Outdated;
        }
        match existing.status() {
            JobStatus::Progressing(_) | JobStatus::Blocked(_) => Self::Running,
            JobStatus::Unpacked => Self::Complete,
            JobStatus::Failed(_) | JobStatus::NoImageVolumes(_) => Self::Failed,
        }
    }
}

/// How the stored bundle compares with the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// The bundle is absent, incomplete, not verified, or not in the form that the flags ask for.
    Missing,
    Current,
    TagMoved,
    /// The bundle is complete, but we cannot ask the registry where the tag points.
    TagUnknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    KeepConfigMap,
    WaitForJob,
    StartJob,
    /// The same as starting one, but the user is told this reason.
    RestartJob(&'static str),
}

pub fn decide(job: JobState, content: Content, refresh: bool) -> Action {
    match job {
        JobState::Running => Action::WaitForJob,
        JobState::Failed => Action::RestartJob("the last attempt failed"),
        JobState::Outdated => Action::RestartJob("the Job's settings have changed"),
        JobState::Absent | JobState::Complete => match content {
            Content::Current if refresh => Action::StartJob,
            Content::Current => Action::KeepConfigMap,
            Content::Missing if job == JobState::Absent => Action::StartJob,
            Content::Missing => {
                Action::RestartJob("the ConfigMap is gone, incomplete or not as this run requires")
            }
            Content::TagMoved => Action::RestartJob("the tag has moved"),
            // That Job writes nothing if the tag has not moved.
            Content::TagUnknown => {
                Action::RestartJob("only a Job can tell whether the tag has moved")
            }
        },
    }
}

/// Whether a stored bundle is complete, owned by the plan, and in a form that the flags allow.
pub fn is_usable(stored: &StoredBundle, plan_uid: &str, options: PackOptions) -> bool {
    // A writer that was interrupted may have left extra parts, or parts under temporary names.
    stored.first.annotation_opt(labels::WRITER).is_none()
        && is_usable_part(&stored.first, plan_uid, options)
        && stored.later.iter().all(|part| is_usable_part(part, plan_uid, options))
        && stored.files().is_ok()
}

fn is_usable_part(part: &ConfigMap, plan_uid: &str, options: PackOptions) -> bool {
    let is_owned = part.owner_references().iter().any(|owner| owner.uid == plan_uid);
    let is_plain = part.annotation_opt(labels::CONTENT_ENCODING).is_none();
    let text_bytes: usize = part.text_values().values().map(String::len).sum();
    let binary_bytes: usize = part.binary_values().values().map(|value| value.0.len()).sum();

    is_owned
        && is_plain == (options.encoding == Some(Encoding::Plain))
        && (options.split || part.position().count == 1)
        && text_bytes + binary_bytes <= options.max_size
}

/// Whether each part has the labels and annotations that the user asks for.
pub fn has_extra_metadata(stored: &StoredBundle, extra: &ExtraMetadata) -> bool {
    std::iter::once(&stored.first).chain(&stored.later).all(|part| {
        let mut wanted = part.metadata.clone();
        extra.add_to(&mut wanted);
        wanted == part.metadata
    })
}

#[cfg(test)]
mod tests {
    use super::{Content::*, JobState::*, *};

    const CONTENTS: [Content; 4] = [Missing, Current, TagMoved, TagUnknown];

    #[test]
    fn a_running_job_is_never_started_twice() {
        assert_eq!(CONTENTS.map(|content| decide(Running, content, true)), [Action::WaitForJob; 4]);
    }

    #[test]
    fn only_content_that_is_known_to_be_current_is_kept() {
        let kept: Vec<_> = [Absent, Outdated, Running, Failed, Complete]
            .into_iter()
            .flat_map(|job| CONTENTS.map(|content| (job, content)))
            .filter(|&(job, content)| decide(job, content, false) == Action::KeepConfigMap)
            .collect();
        assert!(kept.iter().all(|&(job, content)| decide(job, content, true) == Action::StartJob));
        assert_eq!(kept, [(Absent, Current), (Complete, Current)]);
    }
}
