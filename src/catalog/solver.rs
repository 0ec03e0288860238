//! Searches for one bundle of each package and one provider of each API that meet every requirement.
//!
//! OLM takes the requirements breadth first, and gives each its best candidate that leaves the rest
//! solvable. So does this. At a dead end it jumps back to the latest choice that had a part in it,
//! and remembers that those choices do not go together.

use std::collections::{BTreeSet, HashMap};
use std::ptr;
use std::vec::IntoIter;

use super::candidate::Candidate;
use super::explain::{DeadEnd, Link, Need, Obstacle};
use super::index::Index;
use crate::error::Result;
use crate::olm::{Gvk, Operator, Predicate};

/// What taking on a bundle costs in steps. It also bounds the memory of a search.
const STEPS_PER_CHOICE: usize = 50;

/// What the user asked for, and the bundles that would do, best first.
pub struct Ask<'a> {
    pub what: String,
    pub candidates: Vec<Candidate<'a>>,
}

pub struct Solver<'a, 'b> {
    index: &'b mut Index<'a>,
    asks: &'b [Ask<'a>],
    /// APIs that need no provider.
    served: &'b BTreeSet<Gvk>,
    /// All that were ever taken on, so that a dead end can still be told.
    pub links: Vec<Link<'a>>,
    /// The positions of those that are in the solution so far.
    pub chosen: BTreeSet<usize>,
    holders: HashMap<Claim<'a>, usize>,
    needs: Vec<Need<'a>>,
    decisions: Vec<Decision<'a>>,
    /// For an operator, sets of others beside which it has led to a dead end.
    learnt: HashMap<*const Operator, Vec<(Vec<&'a Operator>, DeadEnd<'a>)>>,
}

/// What only one operator may have.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Claim<'a> {
    Package(&'a str),
    Api(&'a Gvk),
}

/// A need, and how far the search has come with it.
struct Decision<'a> {
    position: usize,
    need: Need<'a>,
    untried: IntoIter<Candidate<'a>>,
    /// How many needs there were before it, and the link of the candidate that it has now.
    needs_before: usize,
    link: usize,
    /// The links that have brought the need about, or ruled out a candidate.
    culprits: BTreeSet<usize>,
    /// That of the best candidate.
    dead_end: Option<DeadEnd<'a>>,
}

impl<'a, 'b> Solver<'a, 'b> {
    pub fn new(index: &'b mut Index<'a>, asks: &'b [Ask<'a>], served: &'b BTreeSet<Gvk>) -> Self {
        let (links, chosen, holders, decisions, learnt) = Default::default();
        let needs = (0..asks.len()).map(Need::Asked).collect();
        Self { index, asks, served, links, chosen, holders, needs, decisions, learnt }
    }

    /// Puts an operator in the solution. Before [`Self::solve`], it is there to stay.
    pub fn take_on(&mut self, link: Link<'a>) -> usize {
        let position = self.links.len();
        self.links.push(link);
        self.chosen.insert(position);
        for claim in claims(link.operator) {
            self.holders.entry(claim).or_insert(position);
        }
        self.needs.extend(link.operator.requires.iter().map(|it| Need::Required(position, it)));
        position
    }

    /// The dead end that the best candidates led to, if there is no solution.
    pub fn solve(&mut self) -> Result<Option<DeadEnd<'a>>> {
        let mut position = 0;
        while let Some(&need) = self.needs.get(position) {
            if let Some(candidates) = self.candidates_unless_met(need)? {
                let requirer = if let Need::Required(by, _) = need { Some(by) } else { None };
                let mut decision = Decision {
                    position,
                    need,
                    untried: candidates.into_iter(),
                    needs_before: self.needs.len(),
                    link: 0,
                    culprits: requirer.into_iter().collect(),
                    dead_end: None,
                };
                while !self.try_next(&mut decision)? {
                    match self.jump_back(decision)? {
                        Ok(earlier) => decision = earlier,
                        Err(dead_end) => return Ok(Some(dead_end)),
                    }
                }
                position = decision.position;
                self.decisions.push(decision);
            }
            position += 1;
        }
        Ok(None)
    }

    /// Why each ask that did not get its best candidate did not.
    pub fn compromises(&self) -> impl Iterator<Item = (usize, DeadEnd<'a>)> {
        let asked = self.decisions.iter().filter(|it| matches!(it.need, Need::Asked(_)));
        asked.filter_map(|it| Some((it.link, it.dead_end?)))
    }

    /// The link in the solution that meets `predicate`.
    pub fn provider(&self, predicate: &Predicate) -> Option<usize> {
        let meets = |link: &usize| {
            self.links.get(*link).is_some_and(|it| predicate.admits(&it.operator.provides))
        };
        match predicate {
            Predicate::Package(name, _) => {
                self.holders.get(&Claim::Package(name)).copied().filter(meets)
            }
            Predicate::Api(api) => self.holders.get(&Claim::Api(api)).copied(),
            _ => self.chosen.iter().copied().find(meets),
        }
    }

    fn candidates_unless_met(&mut self, need: Need<'a>) -> Result<Option<Vec<Candidate<'a>>>> {
        match need {
            Need::Asked(ask) => {
                let all = self.asks.get(ask).map(|it| it.candidates.clone()).unwrap_or_default();
                self.index.spend(all.len())?;
                Ok(all.iter().all(|it| self.link_of(&it.bundle.operator).is_none()).then_some(all))
            }
            Need::Required(by, requirement) => {
                let predicate = &requirement.predicate;
                self.index.spend(match predicate {
                    Predicate::Api(api) if self.served.contains(api) => return Ok(None),
                    Predicate::Package(..) | Predicate::Api(_) => 1,
                    compound => self.chosen.len() * (1 + compound.leaves().len()),
                })?;
                let own = self.links.get(by).and_then(|it| Some(it.candidate?.home.catalog));
                self.provider(predicate)
                    .is_none()
                    .then(|| self.index.candidates(predicate, own))
                    .transpose()
            }
            Need::Given | Need::Installed => Ok(None),
        }
    }

    /// Takes on the next candidate that nothing rules out, if there is one.
    fn try_next(&mut self, decision: &mut Decision<'a>) -> Result<bool> {
        let need = decision.need;
        for candidate in decision.untried.by_ref() {
            let operator = &candidate.bundle.operator;
            self.index.spend(1 + operator.provides.apis.len())?;
            let Some((culprits, dead_end)) = self.objection(need, operator)? else {
                self.index.spend(STEPS_PER_CHOICE + operator.requires.len())?;
                decision.link = self.take_on(Link { operator, need, candidate: Some(candidate) });
                return Ok(true);
            };
            decision.culprits.extend(culprits);
            decision.dead_end.get_or_insert(dead_end);
        }
        Ok(false)
    }

    fn objection(
        &mut self,
        need: Need<'a>,
        operator: &'a Operator,
    ) -> Result<Option<(Vec<usize>, DeadEnd<'a>)>> {
        if operator.is_withdrawn {
            return Ok(Some((
                Vec::new(),
                DeadEnd { need, obstacle: Obstacle::Withdrawn(operator) },
            )));
        }
        if let Some((claim, &holder)) =
            claims(operator).find_map(|it| Some((it, self.holders.get(&it)?)))
        {
            let api = if let Claim::Api(api) = claim { Some(api) } else { None };
            return Ok(Some((
                vec![holder],
                DeadEnd { need, obstacle: Obstacle::Clash(operator, api, holder) },
            )));
        }
        for (others, dead_end) in self.learnt.get(&ptr::from_ref(operator)).into_iter().flatten() {
            self.index.spend(1 + others.len())?;
            if let Some(links) = others.iter().map(|it| self.link_of(it)).collect() {
                return Ok(Some((links, *dead_end)));
            }
        }
        Ok(None)
    }

    /// Undoes the decisions back to the latest culprit of `failed`, and gives that one to go on with.
    fn jump_back(&mut self, failed: Decision<'a>) -> Result<Result<Decision<'a>, DeadEnd<'a>>> {
        let Decision { need, mut culprits, dead_end, .. } = failed;
        let dead_end = dead_end.unwrap_or(DeadEnd { need, obstacle: Obstacle::NoCandidate });
        while let Some(mut decision) = self.decisions.pop() {
            let Some(Link { operator, .. }) = self.links.get(decision.link).copied() else { break };
            self.chosen.remove(&decision.link);
            claims(operator).for_each(|claim| _ = self.holders.remove(&claim));
            if culprits.remove(&decision.link) {
                self.index.spend(culprits.len())?;
                self.needs.truncate(decision.needs_before);
                let others = culprits.iter().filter_map(|it| self.links.get(*it));
                let others = others.filter(|it| it.candidate.is_some()).map(|it| it.operator);
                self.learnt.entry(operator).or_default().push((others.collect(), dead_end));
                decision.culprits.append(&mut culprits);
                decision.dead_end.get_or_insert(dead_end);
                return Ok(Ok(decision));
            }
        }
        Ok(Err(dead_end))
    }

    /// Of a catalog's operator, if it is in the solution.
    fn link_of(&self, operator: &Operator) -> Option<usize> {
        let link = *self.holders.get(&Claim::Package(&operator.provides.package))?;
        ptr::eq(self.links.get(link)?.operator, operator).then_some(link)
    }
}

fn claims(operator: &Operator) -> impl Iterator<Item = Claim<'_>> {
    let provides = &operator.provides;
    [Claim::Package(&provides.package)].into_iter().chain(provides.apis.iter().map(Claim::Api))
}
