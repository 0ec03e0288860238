//! What to do for a bundle, given what the cluster already holds. No I/O.

use k8s_openapi::api::core::v1::ConfigMap;

use super::status::{Snapshot, Verdict};
use super::template::SPEC_HASH;
use crate::k8s::ObjectExt;
use crate::pack::{ConfigMapExt, Encoding, PackOptions, labels};
use crate::store::StoredBundle;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobState {
    /// There never was one, or its TTL removed it.
    Absent,
    /// It was made from other flags, or for an earlier plan of the same name.
    Different,
    Running,
    /// It failed, or its pod can never start.
    Failed,
    Complete,
}

impl JobState {
    pub fn of(earlier: Option<&Snapshot>, spec_hash: &str) -> Self {
        let Some(earlier) = earlier else { return Self::Absent };
        match earlier.verdict() {
            _ if earlier.job.annotation(SPEC_HASH) != spec_hash => Self::Different,
            Verdict::Working(_) | Verdict::Held(_) => Self::Running,
            Verdict::Unpacked(_) => Self::Complete,
            Verdict::Failed(_) | Verdict::NoImageVolumes(_) => Self::Failed,
        }
    }
}

/// What is stored, beside what the image holds now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Nothing, a part, not verified, or not in the form that is asked for.
    Lacking,
    Current,
    TagMoved,
    /// Whole, but the registry cannot be asked from here where the tag points.
    TagUnknown,
}

/// Whether a bundle is whole, owned by the plan with this UID, and in a form that the flags allow.
pub fn is_usable(stored: &StoredBundle, plan: &str, options: PackOptions) -> bool {
    let suits = |part: &ConfigMap| {
        let sizes = part
            .text_values()
            .values()
            .map(String::len)
            .chain(part.binary_values().values().map(|it| it.0.len()));
        let is_plain = part.annotation_opt(labels::CONTENT_ENCODING).is_none();
        part.metadata.owner_references.iter().flatten().any(|owner| owner.uid == plan)
            && is_plain == (options.encoding == Some(Encoding::Plain))
            && (options.split || part.position().count == 1)
            && sizes.sum::<usize>() <= options.max_size
    };
    // A writer that was interrupted may have left parts over, or under other names than their own.
    stored.first.annotation_opt(labels::WRITER).is_none()
        && suits(&stored.first)
        && stored.later.iter().all(suits)
        && stored.files().is_ok()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Keep,
    Join,
    /// With the reason, where there was an earlier attempt.
    Start(Option<&'static str>),
}

pub fn decide(job: JobState, content: Content, refresh: bool) -> Action {
    use {Content::*, JobState::*};
    let again = |reason| Action::Start(Some(reason));
    match (job, content) {
        (Running, _) => Action::Join,
        (Failed, _) => again("the last attempt failed"),
        (Different, _) => again("the Job's settings have changed"),
        (Absent | Complete, Current) if refresh => Action::Start(None),
        (Absent | Complete, Current) => Action::Keep,
        (Absent | Complete, TagMoved) => again("the tag has moved"),
        (Absent, Lacking) => Action::Start(None),
        (Complete, Lacking) => {
            again("the ConfigMap is gone, incomplete or not as this run requires")
        }
        // That Job writes nothing if the tag has stayed.
        (Absent | Complete, TagUnknown) => again("only a Job can tell whether the tag has moved"),
    }
}

#[cfg(test)]
mod tests {
    use super::{Content::*, JobState::*, *};

    const CONTENTS: [Content; 4] = [Lacking, Current, TagMoved, TagUnknown];

    #[test]
    fn a_running_job_is_never_started_twice() {
        assert_eq!(CONTENTS.map(|content| decide(Running, content, true)), [Action::Join; 4]);
    }

    #[test]
    fn only_content_that_is_known_to_be_current_is_kept() {
        let kept: Vec<_> = [Absent, Different, Running, Failed, Complete]
            .into_iter()
            .flat_map(|job| CONTENTS.map(|content| (job, content)))
            .filter(|&(job, content)| decide(job, content, false) == Action::Keep)
            .collect();
        assert!(kept.iter().all(|&(job, it)| decide(job, it, true) == Action::Start(None)));
        assert_eq!(kept, [(Absent, Current), (Complete, Current)]);
    }
}
