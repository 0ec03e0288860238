//! Shows how one operator changes, and decides when a state has lasted long enough to be the outcome.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::assessment::Assessment;
use super::lineage::{Lineage, Sought};
use super::olm;
use super::report::State;
use super::snapshot::Snapshot;
use crate::text::printable;

/// A sound install passes through several causes, each gone before anybody could act on it.
const WORTH_SHOWING: Duration = Duration::from_secs(3);

pub struct Follower {
    pub lineage: Lineage,
    pub latest: Assessment,
    pub is_done: bool,
    /// When `latest` becomes the outcome, if nothing changes.
    outcome_at: Option<Instant>,
    show_cause_at: Option<Instant>,
}

impl Follower {
    pub fn new(sought: Sought) -> Self {
        let (lineage, latest) = (Lineage::new(sought), Assessment::default());
        Self { lineage, latest, is_done: false, outcome_at: None, show_cause_at: None }
    }

    /// When to look again even if the snapshot stays as it is.
    pub fn alarm(&self) -> Option<Instant> {
        self.outcome_at.into_iter().chain(self.show_cause_at).min()
    }

    /// Gives the lines to show, of which none is in `shown`.
    pub fn look(
        &mut self,
        snapshot: &Snapshot,
        now: Instant,
        shown: &mut BTreeSet<String>,
    ) -> Vec<String> {
        let (old, new) = (&self.latest, olm::assess(snapshot, self.lineage.objects(snapshot)));
        let line = |it: &State| if it.healthy { it.to_string() } else { format!("waiting: {it}") };
        let mut lines: Vec<_> = new.report.states.iter().map(line).collect();
        if new.report.cause != old.report.cause {
            self.show_cause_at = new.report.cause.as_ref().map(|_| now + WORTH_SHOWING);
        }
        if self.show_cause_at.take_if(|at| *at <= now).is_some() {
            lines.extend(new.report.cause.iter().map(|it| format!("waiting: {}", printable(it))));
        }
        lines.retain(|line| shown.insert(line.clone()));

        let goes_on = old.report.running == new.report.running
            && old.last_start == new.last_start
            && new.holds_after() <= old.holds_after();
        let earlier = self.outcome_at.filter(|_| goes_on);
        let due = new.holds_after().map(|wait| now + wait);
        self.outcome_at = due.map(|due| earlier.map_or(due, |at| at.min(due)));
        self.is_done = self.outcome_at.is_some_and(|at| at <= now);
        self.latest = new;
        lines
    }

    /// Gives the last assessment. Where time ran out, an operator in doubt does not pass.
    pub fn finish(self) -> Assessment {
        let Self { lineage, mut latest, is_done, .. } = self;
        if let Some(doubt) = latest.doubt.take().filter(|_| latest.report.running && !is_done) {
            latest.report.running = false;
            latest.blame(doubt, None);
        }
        (latest.report.name, latest.report.package) = (lineage.asked, lineage.package);
        latest
    }
}
