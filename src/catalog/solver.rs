//! Searches for bundles that meet every requirement, with one bundle for each package and one
//! provider for each API.
//!
//! OLM uses a SAT solver, but takes the requirements breadth first and gives each its best
//! candidate that leaves the rest solvable. This search finds the same answer by backjumping. At a
//! dead end it jumps back to the latest choice that had a part in the failure, and remembers that
//! those choices do not go together.
//!
//! The search is ours because pubgrub has no place for an API with several providers. A SAT crate
//! would need the same search around it, and could not give the chain of who needs what.

use std::collections::{BTreeSet, HashMap};
use std::ptr;
use std::vec::IntoIter;

use super::candidate::Candidate;
use super::index::CatalogIndex;
use crate::error::Result;
use crate::olm::api_kind::Gvk;
use crate::olm::requirement::Requirement;
use crate::olm::{Operator, Predicate};

/// The steps that one pick counts for. This also bounds the memory of a search.
const STEPS_PER_PICK: usize = 50;

/// Something that the user asked for, and the bundles that would do, best first.
pub struct Goal<'a> {
    pub description: String,
    pub candidates: Vec<Candidate<'a>>,
}

/// The position of a pick in [`Solver::picks`].
pub type PickId = usize;

/// An operator that the search has put in the solution at some time.
#[derive(Clone, Copy)]
pub struct Pick<'a> {
    pub operator: &'a Operator,
    pub need: Need<'a>,
    /// `None` unless the operator comes from a catalog.
    pub candidate: Option<Candidate<'a>>,
}

/// Why an operator is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need<'a> {
    /// The user named it as an image or a folder.
    Given,
    Installed,
    /// It is for the goal at this position.
    Goal(usize),
    Required {
        by: PickId,
        requirement: &'a Requirement,
    },
}

/// A need that could not be met, and why.
#[derive(Clone, Copy)]
pub struct DeadEnd<'a> {
    pub need: Need<'a>,
    pub cause: DeadEndCause<'a>,
}

#[derive(Clone, Copy)]
pub enum DeadEndCause<'a> {
    NoCandidate,
    /// The candidate has the property `olm.deprecated`.
    Deprecated(&'a Operator),
    /// The candidate claims something that another pick holds.
    Conflict {
        candidate: &'a Operator,
        claim: Claim<'a>,
        holder: PickId,
    },
}

/// Something that only one operator of a solution may have.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Claim<'a> {
    Package(&'a str),
    Api(&'a Gvk),
}

pub struct Solver<'a, 'b> {
    index: &'b mut CatalogIndex<'a>,
    goals: &'b [Goal<'a>],
    /// The APIs that need no provider.
    served: &'b BTreeSet<Gvk>,
    /// Every pick that was ever made. Undone picks stay, so that a dead end can still be explained.
    pub picks: Vec<Pick<'a>>,
    /// The picks that are in the solution so far.
    chosen: BTreeSet<PickId>,
    holders: HashMap<Claim<'a>, PickId>,
    /// The queue of needs, in the order in which they are met.
    needs: Vec<Need<'a>>,
    decisions: Vec<Decision<'a>>,
    /// The combinations in which each operator has led to a dead end.
    known_failures: HashMap<*const Operator, Vec<KnownFailure<'a>>>,
}

/// The search for an operator that meets one need.
struct Decision<'a> {
    need: Need<'a>,
    /// The position of the need in the queue.
    position: usize,
    /// The length of the queue before a candidate added its own requirements.
    queue_length: usize,
    untried: IntoIter<Candidate<'a>>,
    /// The pick of the current candidate.
    pick: PickId,
    /// The picks that brought the need about, or that ruled out a candidate.
    culprits: BTreeSet<PickId>,
    /// Why the best candidate failed, if it did.
    dead_end: Option<DeadEnd<'a>>,
}

/// An operator leads to `dead_end` whenever all of `others` are in the solution.
struct KnownFailure<'a> {
    others: Vec<&'a Operator>,
    dead_end: DeadEnd<'a>,
}

/// Why a candidate is ruled out, and the picks that rule it out.
struct Rejection<'a> {
    culprits: Vec<PickId>,
    dead_end: DeadEnd<'a>,
}

enum Backjump<'a> {
    /// The search goes on with the next candidate of this earlier decision.
    Retry(Decision<'a>),
    Unsolvable(DeadEnd<'a>),
}

impl<'a, 'b> Solver<'a, 'b> {
    pub fn new(
        index: &'b mut CatalogIndex<'a>,
        goals: &'b [Goal<'a>],
        served: &'b BTreeSet<Gvk>,
    ) -> Self {
        Self {
            index,
            goals,
            served,
            picks: Vec::new(),
            chosen: BTreeSet::new(),
            holders: HashMap::new(),
            needs: (0..goals.len()).map(Need::Goal).collect(),
            decisions: Vec::new(),
            known_failures: HashMap::new(),
        }
    }

    /// Puts an operator in the solution. A pick that is added before [`Self::solve`] is never
    /// undone.
    pub fn add_pick(&mut self, pick: Pick<'a>) -> PickId {
        let id = self.picks.len();
        self.picks.push(pick);
        self.chosen.insert(id);
        for claim in claims(pick.operator) {
            self.holders.entry(claim).or_insert(id);
        }
        for requirement in &pick.operator.requires {
            self.needs.push(Need::Required { by: id, requirement });
        }
        id
    }

    /// If there is no solution, gives the dead end that the best candidates led to.
    pub fn solve(&mut self) -> Result<Option<DeadEnd<'a>>> {
        let mut position = 0;
        while let Some(&need) = self.needs.get(position) {
            if let Some(candidates) = self.candidates_unless_met(need)? {
                let mut decision = Decision {
                    need,
                    position,
                    queue_length: self.needs.len(),
                    untried: candidates.into_iter(),
                    pick: 0,
                    culprits: BTreeSet::new(),
                    dead_end: None,
                };
                if let Need::Required { by, .. } = need {
                    decision.culprits.insert(by);
                }
                while !self.pick_next_candidate(&mut decision)? {
                    match self.jump_back(decision)? {
                        Backjump::Retry(earlier) => decision = earlier,
                        Backjump::Unsolvable(dead_end) => return Ok(Some(dead_end)),
                    }
                }
                position = decision.position;
                self.decisions.push(decision);
            }
            position += 1;
        }
        Ok(None)
    }

    pub fn solution(&self) -> impl Iterator<Item = (PickId, &Pick<'a>)> {
        self.chosen.iter().filter_map(|&id| Some((id, self.picks.get(id)?)))
    }

    /// For each goal that did not get its best candidate, gives the operator that it got instead,
    /// and why the best candidate failed.
    pub fn second_choices(&self) -> Vec<(&'a Operator, DeadEnd<'a>)> {
        let mut found = Vec::new();
        for decision in &self.decisions {
            if let Need::Goal(_) = decision.need
                && let Some(dead_end) = decision.dead_end
                && let Some(pick) = self.picks.get(decision.pick)
            {
                found.push((pick.operator, dead_end));
            }
        }
        found
    }

    /// Finds the pick in the solution that meets `predicate`.
    pub fn provider(&self, predicate: &Predicate) -> Option<PickId> {
        let meets_predicate = |id: &PickId| {
            self.picks.get(*id).is_some_and(|pick| predicate.admits(&pick.operator.provides))
        };
        match predicate {
            Predicate::Package(name, _) => {
                self.holders.get(&Claim::Package(name)).copied().filter(meets_predicate)
            }
            Predicate::Api(api) => self.holders.get(&Claim::Api(api)).copied(),
            _ => self.chosen.iter().copied().find(meets_predicate),
        }
    }

    /// Gives `None` if the solution meets the need already.
    fn candidates_unless_met(&mut self, need: Need<'a>) -> Result<Option<Vec<Candidate<'a>>>> {
        match need {
            Need::Given | Need::Installed => Ok(None),
            Need::Goal(goal) => {
                let Some(Goal { candidates, .. }) = self.goals.get(goal) else { return Ok(None) };
                self.index.spend(candidates.len())?;
                let is_met = candidates
                    .iter()
                    .any(|candidate| self.pick_of(&candidate.bundle.operator).is_some());
                Ok(if is_met { None } else { Some(candidates.clone()) })
            }
            Need::Required { by, requirement } => {
                let predicate = &requirement.predicate;
                let steps = match predicate {
                    Predicate::Api(api) if self.served.contains(api) => return Ok(None),
                    Predicate::Package(..) | Predicate::Api(_) => 1,
                    compound => self.chosen.len() * (1 + compound.leaves().len()),
                };
                self.index.spend(steps)?;
                if self.provider(predicate).is_some() {
                    return Ok(None);
                }
                let requirer = self.picks.get(by).and_then(|pick| pick.candidate);
                let requirers_catalog = requirer.map(|candidate| candidate.found_in.catalog);
                self.index.candidates(predicate, requirers_catalog).map(Some)
            }
        }
    }

    /// Picks the next candidate that nothing rules out. Returns whether there was one.
    fn pick_next_candidate(&mut self, decision: &mut Decision<'a>) -> Result<bool> {
        let need = decision.need;
        for candidate in decision.untried.by_ref() {
            let operator = &candidate.bundle.operator;
            self.index.spend(1 + operator.provides.apis.len())?;
            if let Some(rejection) = self.rejection(need, operator)? {
                decision.culprits.extend(rejection.culprits);
                decision.dead_end.get_or_insert(rejection.dead_end);
                continue;
            }
            self.index.spend(STEPS_PER_PICK + operator.requires.len())?;
            decision.pick = self.add_pick(Pick { operator, need, candidate: Some(candidate) });
            return Ok(true);
        }
        Ok(false)
    }

    fn rejection(
        &mut self,
        need: Need<'a>,
        candidate: &'a Operator,
    ) -> Result<Option<Rejection<'a>>> {
        if candidate.is_deprecated {
            let dead_end = DeadEnd { need, cause: DeadEndCause::Deprecated(candidate) };
            return Ok(Some(Rejection { culprits: Vec::new(), dead_end }));
        }
        for claim in claims(candidate) {
            if let Some(&holder) = self.holders.get(&claim) {
                let cause = DeadEndCause::Conflict { candidate, claim, holder };
                let dead_end = DeadEnd { need, cause };
                return Ok(Some(Rejection { culprits: vec![holder], dead_end }));
            }
        }
        let Some(failures) = self.known_failures.get(&ptr::from_ref(candidate)) else {
            return Ok(None);
        };
        for failure in failures {
            self.index.spend(1 + failure.others.len())?;
            let picks_if_all_are_chosen: Option<Vec<PickId>> =
                failure.others.iter().map(|other| self.pick_of(other)).collect();
            if let Some(culprits) = picks_if_all_are_chosen {
                return Ok(Some(Rejection { culprits, dead_end: failure.dead_end }));
            }
        }
        Ok(None)
    }

    /// Undoes decisions back to the latest culprit of `failed`.
    fn jump_back(&mut self, failed: Decision<'a>) -> Result<Backjump<'a>> {
        let no_candidate = DeadEnd { need: failed.need, cause: DeadEndCause::NoCandidate };
        let dead_end = failed.dead_end.unwrap_or(no_candidate);
        let mut culprits = failed.culprits;
        while let Some(mut decision) = self.decisions.pop() {
            let Some(&Pick { operator, .. }) = self.picks.get(decision.pick) else { break };
            self.chosen.remove(&decision.pick);
            for claim in claims(operator) {
                self.holders.remove(&claim);
            }
            if !culprits.remove(&decision.pick) {
                continue;
            }
            self.index.spend(culprits.len())?;
            self.needs.truncate(decision.queue_length);
            self.remember_failure(operator, &culprits, dead_end);
            decision.culprits.append(&mut culprits);
            decision.dead_end.get_or_insert(dead_end);
            return Ok(Backjump::Retry(decision));
        }
        Ok(Backjump::Unsolvable(dead_end))
    }

    fn remember_failure(
        &mut self,
        operator: &'a Operator,
        other_culprits: &BTreeSet<PickId>,
        dead_end: DeadEnd<'a>,
    ) {
        // An operator that is not from a catalog is in every solution, so it need not be listed.
        let others = other_culprits
            .iter()
            .filter_map(|id| self.picks.get(*id))
            .filter(|pick| pick.candidate.is_some())
            .map(|pick| pick.operator)
            .collect();
        self.known_failures.entry(operator).or_default().push(KnownFailure { others, dead_end });
    }

    /// Gives the pick of a catalog's operator, if that operator is in the solution.
    fn pick_of(&self, operator: &Operator) -> Option<PickId> {
        let id = *self.holders.get(&Claim::Package(&operator.provides.package))?;
        ptr::eq(self.picks.get(id)?.operator, operator).then_some(id)
    }
}

fn claims(operator: &Operator) -> impl Iterator<Item = Claim<'_>> {
    let package = Claim::Package(&operator.provides.package);
    std::iter::once(package).chain(operator.provides.apis.iter().map(Claim::Api))
}
