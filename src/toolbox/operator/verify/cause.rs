//! What may keep an operator from running, and which of several such things is the root cause.
//!
//! OLM passes a failure outwards late or not at all, and leaves old conditions in place. So each
//! object is looked at whatever the others say, and only [`root_cause`] chooses among them.

use std::time::Duration;

use crate::toolbox::operator::problem::Problem;

/// How long a cause must last before the wait ends with a failure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timeout {
    /// For what OLM has given up on. The watches of different kinds are a moment apart.
    Brief,
    /// For what only a person can fix, but a script's next command might.
    Short,
    /// For what OLM checks again only now and then.
    Long,
    /// For what may go away by itself, as when a node is added.
    #[default]
    Never,
}

impl Timeout {
    pub fn duration(self) -> Option<Duration> {
        match self {
            Self::Brief => Some(Duration::from_secs(2)),
            Self::Short => Some(Duration::from_secs(10)),
            Self::Long => Some(Duration::from_secs(30)),
            Self::Never => None,
        }
    }
}

/// The object that a cause was found in, from the outermost to the deepest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Subscription,
    Plan,
    Csv,
    Workload,
    Crd,
}

/// How much a cause explains, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    /// OLM has yet to act, and may mend it by doing so.
    Premature,
    /// It says that the object has failed, but not why.
    Vague,
    MayPass,
    Lasting,
}

#[derive(Debug)]
pub struct Cause {
    pub problem: Problem,
    pub timeout: Timeout,
    pub crashed: Option<CrashedContainer>,
    depth: Depth,
    weight: Weight,
}

#[derive(Debug)]
pub struct CrashedContainer {
    pub pod: String,
    pub container: String,
}

impl Cause {
    pub fn new(depth: Depth, problem: Problem, timeout: Timeout) -> Self {
        let weight = if timeout == Timeout::Never { Weight::MayPass } else { Weight::Lasting };
        Self { problem, timeout, crashed: None, depth, weight }
    }

    /// A cause that counts only if there is no better one.
    pub fn vague(depth: Depth, problem: Problem, timeout: Timeout) -> Self {
        Self { weight: Weight::Vague, ..Self::new(depth, problem, timeout) }
    }

    /// Such a cause never ends the wait, and gives way to any other.
    pub fn make_premature(&mut self) {
        self.weight = Weight::Premature;
        self.timeout = Timeout::Never;
    }
}

/// The weightiest cause, of those the deepest, and of those the first.
pub fn root_cause(causes: Vec<Cause>) -> Option<Cause> {
    // Of equal items, `max_by_key` takes the last.
    causes.into_iter().rev().max_by_key(|cause| (cause.weight, cause.depth))
}
