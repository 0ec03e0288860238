//! What to do for a bundle, given what the cluster already holds. No I/O.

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

/// What is stored, beside what the image holds now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Nothing, a part, or not in the form that is asked for.
    Lacking,
    Current,
    TagMoved,
    /// Whole, but the registry cannot be asked from here where the tag points.
    Unverified,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Keep,
    Join,
    /// With the reason, where there was an earlier attempt.
    Start(Option<&'static str>),
}

pub fn next_step(job: JobState, content: Content) -> Step {
    use {Content::*, JobState::*};
    let again = |reason| Step::Start(Some(reason));
    match (job, content) {
        (Running, _) => Step::Join,
        (Failed, _) => again("the last attempt failed"),
        (Different, _) => again("the Job's settings have changed"),
        (Absent | Complete, Current) => Step::Keep,
        (Absent | Complete, TagMoved) => again("the tag has moved"),
        (Absent, Lacking) => Step::Start(None),
        (Complete, Lacking) => again("the ConfigMap is gone or incomplete"),
        // A Job vouches for its tag while it lasts. After that only another Job can tell, and it
        // writes nothing if the tag has stayed.
        (Complete, Unverified) => Step::Keep,
        (Absent, Unverified) => again("only a Job can tell whether the tag has moved"),
    }
}

#[cfg(test)]
mod tests {
    use super::{Content::*, JobState::*, *};

    const CONTENTS: [Content; 4] = [Lacking, Current, TagMoved, Unverified];

    #[test]
    fn a_running_job_is_never_started_twice() {
        assert_eq!(CONTENTS.map(|content| next_step(Running, content)), [Step::Join; 4]);
    }

    #[test]
    fn only_content_that_something_vouches_for_is_kept() {
        let kept: Vec<_> = [Absent, Different, Running, Failed, Complete]
            .into_iter()
            .flat_map(|job| CONTENTS.map(|content| (job, content)))
            .filter(|&(job, content)| next_step(job, content) == Step::Keep)
            .collect();
        assert_eq!(kept, [(Absent, Current), (Complete, Current), (Complete, Unverified)]);
    }
}
