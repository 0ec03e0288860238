//! Tracks one operator over time, and decides when a state has lasted long enough to be the
//! outcome. No I/O.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::assessment::Assessment;
use super::lookup::{Lookup, OperatorQuery};
use super::operator;
use super::snapshot::Snapshot;
use crate::reason::Reason;
use crate::text::printable;
use crate::toolbox::operator::problem::Problem;

/// A healthy install passes through several causes, each of which is gone before anybody could act
/// on it. So a cause is shown only after this long.
const SHOW_CAUSE_AFTER: Duration = Duration::from_secs(3);

pub struct Tracker {
    pub lookup: Lookup,
    pub latest: Assessment,
    pub is_done: bool,
    /// When `latest` becomes the outcome, if nothing changes.
    final_at: Option<Instant>,
    show_cause_at: Option<Instant>,
}

impl Tracker {
    pub fn new(query: OperatorQuery) -> Self {
        Self {
            lookup: Lookup::new(query),
            latest: Assessment::default(),
            is_done: false,
            final_at: None,
            show_cause_at: None,
        }
    }

    /// Ends the wait for an operator of which there is nothing to follow.
    pub fn fail(&mut self, problem: Problem) {
        self.latest.fail(problem);
        self.is_done = true;
    }

    /// When to update again even if the snapshot does not change.
    pub fn next_update(&self) -> Option<Instant> {
        match (self.final_at, self.show_cause_at) {
            (Some(first), Some(second)) => Some(first.min(second)),
            (first, second) => first.or(second),
        }
    }

    /// Returns the lines of progress that are not in `shown` yet, and adds them to it.
    pub fn update(
        &mut self,
        snapshot: &Snapshot,
        now: Instant,
        shown: &mut BTreeSet<String>,
    ) -> Vec<String> {
        let new = operator::assess(snapshot, self.lookup.find(snapshot));
        let mut lines = self.progress_lines(&new, now);
        lines.retain(|line| shown.insert(line.clone()));

        self.final_at = self.when_final(&new, now);
        self.is_done = self.final_at.is_some_and(|final_at| final_at <= now);
        self.latest = new;
        lines
    }

    fn progress_lines(&mut self, new: &Assessment, now: Instant) -> Vec<String> {
        let mut lines = Vec::new();
        for state in &new.report.states {
            lines.push(if state.healthy { state.to_string() } else { format!("waiting: {state}") });
        }
        if new.report.cause != self.latest.report.cause {
            self.show_cause_at = new.report.cause.as_ref().map(|_| now + SHOW_CAUSE_AFTER);
        }
        if let Some(cause) = &new.report.cause
            && self.show_cause_at.is_some_and(|show_at| show_at <= now)
        {
            lines.push(format!("waiting: {}", printable(cause)));
            self.show_cause_at = None;
        }
        lines
    }

    fn when_final(&self, new: &Assessment, now: Instant) -> Option<Instant> {
        let due = now + new.time_until_final()?;
        let old = &self.latest;
        let is_same_state = old.report.running == new.report.running
            && old.last_start == new.last_start
            && new.time_until_final() <= old.time_until_final();
        match self.final_at {
            Some(earlier) if is_same_state => Some(earlier.min(due)),
            _ => Some(due),
        }
    }

    /// Returns the last assessment. If the time ran out, an unstable operator does not count as
    /// running.
    pub fn finish(self) -> Assessment {
        let mut assessment = self.latest;
        if !self.is_done
            && assessment.report.running
            && let Some(problem) = assessment.instability.take()
        {
            assessment.fail(problem);
        }
        if !assessment.report.running {
            assessment.report.reason.get_or_insert(Reason::OperatorNotRunning);
        }
        assessment.report.name = self.lookup.name;
        assessment.report.package = self.lookup.package;
        assessment
    }
}
