//! Searches for the change with the least harm, and then for the simplest that is nearly as good.
//!
//! Every mitigation gets one trial. Only those that lead get more seeds, are tuned, and have
//! others added to them.

use super::change::{Change, Ownership};
use super::trials::{BASELINE, Class, Trials, Tried};
use crate::study::mitigations::{self, Mitigation};

/// A change is near the best if the harm that it leaves on top of the best's is under this share of
/// what the best removes, and under this much.
const NEAR_SHARE: f64 = 0.05;
const NEAR_HARM: f64 = 0.015;
/// More capacity is not advised where another change ends the trouble, and removes this share of
/// the harm that capacity would.
const ENOUGH: f64 = 0.6;
const MOST_PARTS: usize = 3;
/// The best so many unlike changes of a round are tuned. Those of the first are then paired with
/// each of the best so many.
const LEADERS: usize = 4;
const PAIRED: usize = 10;
/// The seeds on which values are compared.
const FEW_SEEDS: usize = 2;
/// Tuning moves on only for this share of the harm removed.
const WORTH_A_STEP: f64 = 0.01;
/// No further part is added to a change after so many trials.
pub(in crate::study) const USUAL_TRIALS: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tuning {
    Tuned,
    UsualValues,
}

#[derive(Clone, Debug)]
pub struct Pick {
    pub change: Change,
    pub ranges: Vec<WorkingRange>,
    /// The share of the harm that it removed in the search.
    pub(super) promise: f64,
}

/// The least and the most of the values tried that are near the best.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkingRange {
    /// Only its last key, where several settings take the value.
    pub path: String,
    pub low: String,
    pub high: String,
}

pub(in crate::study) struct Search<'a, 'r> {
    pub trials: Trials<'a, 'r>,
    pub ownership: &'a Ownership,
    pub tuning: Tuning,
}

impl Search<'_, '_> {
    /// More capacity cures nearly anything, and is paid for every day. So it is a last resort.
    pub fn recommend(&mut self) -> Option<Pick> {
        let ownership = self.ownership;
        let pool = self.explore(&|it| ownership.allows(it) && !it.adds_capacity);
        let free = self.simplest(&pool).filter(|one| self.trials.ends_trouble(*one));
        let gain = free.map_or(0.0, |one| self.trials.gain(one, one));
        if gain < ENOUGH * self.trials.harm(BASELINE) {
            let wider = [self.explore(&|it| ownership.allows(it)), pool.clone()].concat();
            if self
                .simplest(&wider)
                .is_some_and(|paid| gain < ENOUGH * self.trials.gain(paid, paid))
            {
                return self.pick(&wider);
            }
        }
        self.pick(&pool)
    }

    /// The same for the server alone, as it is.
    pub fn recommend_for_server(&mut self) -> Option<Pick> {
        let ownership = self.ownership;
        let pool = self.explore(&|it| ownership.allows(it) && is_on_the_server(it));
        self.pick(&pool)
    }

    fn pick(&mut self, pool: &[Tried]) -> Option<Pick> {
        let mut choice = self.simplest(pool)?;
        let (best, mut ranges) = (self.trials.ranked(pool)[0].1, Vec::new());
        for part in 0..self.trials.change(choice).0.len() {
            ranges.extend(self.place_within_range(&mut choice, part, best));
        }
        let promise = self.trials.gain(choice, choice) / self.trials.harm(BASELINE);
        Some(Pick { change: self.trials.change(choice).clone(), ranges, promise })
    }

    /// The best single change to the server with which every seed recovers, or else the advice.
    pub fn cure(&mut self) -> Option<Change> {
        let offers = self.offers(BASELINE).into_iter().filter(is_on_the_server);
        let mut pool = self.trials.add(offers.map(|it| Change(vec![it])), 1);
        pool.retain(|one| self.trials.recovers(*one));
        let single = self.simplest(&pool).filter(|one| self.trials.recovers(*one));
        single.map(|one| self.trials.change(one).clone()).or_else(|| Some(self.recommend()?.change))
    }

    /// Tries each mitigation, and then each on top of the leader for as long as that pays.
    fn explore(&mut self, allowed: &dyn Fn(&Mitigation) -> bool) -> Vec<Tried> {
        let (mut pool, mut leader, mut pairs) = (Vec::new(), BASELINE, Vec::new());
        let budget = self.trials.count() + USUAL_TRIALS;
        for _ in 0..MOST_PARTS {
            let base = self.trials.change(leader).clone();
            let offers = self.offers(leader).into_iter().filter(allowed);
            let mut round = self.trials.add(offers.filter_map(|it| base.and(&it)).chain(pairs), 1);
            let leaders = self.settle(&round, LEADERS, FEW_SEEDS);
            round.extend(leaders.iter().flat_map(|one| self.tune(*one)));
            self.settle(&round, LEADERS, FEW_SEEDS);
            let best = self.settle(&round, PAIRED, 1).into_iter();
            let best = Vec::from_iter(best.map(|one| self.trials.change(one).clone()));
            let leaders = &best[..best.len().min(LEADERS)];
            let with_later = |(at, first): (usize, &Change)| {
                Vec::from_iter(best[at + 1..].iter().filter_map(|it| first.and(&it.0[0])))
            };
            let singles = leaders.iter().enumerate().filter(|_| leader == BASELINE);
            pairs = singles.flat_map(with_later).collect();
            // A later part may have made an earlier one needless.
            let lesser =
                leaders.iter().flat_map(|it| (0..base.0.len()).map(|part| it.without(part)));
            pool.extend(round.into_iter().chain(self.trials.add(lesser, 1)));

            self.settle(&pool, 1, 2 * FEW_SEEDS);
            let Some(&(class, next)) = self.trials.ranked(&pool).first() else { break };
            let has_paid = next != leader && (leader == BASELINE || !self.is_near(leader, next));
            let is_done = class == Class::Helps && self.leaves_little(next);
            if !has_paid
                || is_done
                || class > Class::MissesExpectations
                || self.trials.count() > budget
            {
                break;
            }
            leader = next;
        }
        pool
    }

    /// The mitigations for the trouble that a change leaves.
    fn offers(&self, one: Tried) -> Vec<Mitigation> {
        let stand_in = &self.trials.stand_in;
        let changed = stand_in.full.with(&self.trials.change(one).settings()).ok();
        let seen = changed.zip(self.trials.worst_trial(one));
        seen.map(|(it, trial)| mitigations::for_variant(&it.variant, trial, stand_in.scale))
            .unwrap_or_default()
    }

    /// The best few unlike changes of a pool, once they have kept their places over so many seeds.
    fn settle(&mut self, pool: &[Tried], count: usize, seeds: usize) -> Vec<Tried> {
        loop {
            let mut leaders: Vec<Tried> = Vec::new();
            for (_, one) in self.trials.ranked(pool) {
                let is_like = |it: &Tried| self.trials.change(*it).is_like(self.trials.change(one));
                leaders
                    .extend((leaders.len() < count && !leaders.iter().any(is_like)).then_some(one));
            }
            if !self.double_seeds(&leaders, seeds) {
                return leaders;
            }
        }
    }

    /// Whether any still had to run. A change that loses its lead is spared the rest of its seeds.
    fn double_seeds(&mut self, all: &[Tried], most: usize) -> bool {
        let fewest = all.iter().map(|one| self.trials.seeds_of(*one)).min().unwrap_or(most);
        self.trials.run(all, most.min(2 * fewest))
    }

    /// Moves each number by long steps and then by short ones, and gives all that it tried.
    fn tune(&mut self, mut best: Tried) -> Vec<Tried> {
        let mut all = vec![best];
        let parts = if self.tuning == Tuning::Tuned { self.trials.change(best).0.len() } else { 0 };
        for (part, step) in (0..parts).rev().flat_map(|part| [(part, 4), (part, 1)]) {
            while self
                .trials
                .ranked(&[best])
                .first()
                .is_some_and(|it| it.0 != Class::Helps || !self.leaves_little(best))
            {
                let around = [-step, step].map(|steps| self.trials.change(best).moved(part, steps));
                let mut tried = self.trials.add(around, FEW_SEEDS);
                tried.push(best);
                all.extend(&tried);
                let ranked = self.trials.ranked(&tried);
                let (class, next) = ranked[0];
                let saves = self.trials.harm(best) - self.trials.harm(next);
                if ranked.contains(&(class, best))
                    && saves <= WORTH_A_STEP * self.trials.gain(best, best).abs()
                {
                    break;
                }
                best = next;
            }
        }
        all
    }

    /// Whether it is near the best, whatever that may turn out to be.
    fn leaves_little(&self, one: Tried) -> bool {
        let gain = self.trials.gain(one, one);
        gain >= nearly(gain + self.trials.harm(one))
    }

    fn is_near(&self, one: Tried, best: Tried) -> bool {
        let ranked = self.trials.ranked(&[one, best]);
        let is_level = ranked.iter().any(|it| it.1 == one && it.0 == ranked[0].0);
        is_level && self.trials.gain(one, best) >= nearly(self.trials.gain(best, one))
    }

    /// Among those near the best, once both have had every seed. Nothing if none helps.
    fn simplest(&mut self, pool: &[Tried]) -> Option<Tried> {
        loop {
            let ranked = self.trials.ranked(pool);
            let (class, best) = *ranked.first().filter(|it| it.0 < Class::NoHelp)?;
            let near = ranked.iter().filter(|it| it.0 == class && self.is_near(it.1, best));
            let choice = near.map(|it| it.1).min_by_key(|one| {
                let change = self.trials.change(*one);
                let size = (change.settings().len(), change.needs_clients());
                (change.adds_capacity(), !self.trials.recovers(*one), size)
            })?;
            if !self.double_seeds(&[best, choice], self.trials.seeds()) {
                return Some(choice);
            }
        }
    }

    /// Finds the values of one part that work, and moves the choice away from any that do not.
    /// Of capacity it takes the least.
    fn place_within_range(
        &mut self,
        choice: &mut Tried,
        part: usize,
        best: Tried,
    ) -> Option<WorkingRange> {
        let change = self.trials.change(*choice).clone();
        let tunable = change.0[part].tunable.as_ref().filter(|_| self.tuning == Tuning::Tuned)?;
        let (at, count) = (tunable.at as isize, tunable.values.len() as isize);
        let (must_recover, all_seeds) = (self.trials.recovers(*choice), self.trials.seeds());
        let mut works = |place: isize, seeds: usize| {
            let one = self.trials.add([change.moved(part, place - at)], 1)[0];
            loop {
                if !self.is_near(one, best) || (must_recover && !self.trials.recovers(one)) {
                    return None;
                } else if !self.double_seeds(&[one], seeds) {
                    return Some(one);
                }
            }
        };
        let [low, high] = [-1, count].map(|mut bad| {
            let mut good = at;
            while (good - bad).abs() > 1 {
                let middle = (good + bad).div_euclid(2);
                *(if works(middle, FEW_SEEDS).is_some() { &mut good } else { &mut bad }) = middle;
            }
            // The edge is quoted, so it must hold under every seed.
            while good != at && works(good, all_seeds).is_none() {
                good += (at - good).signum();
            }
            good
        });
        let margin = |is_edge: bool| if is_edge { ((high - low) / 3).min(3) } else { 0 };
        let place = match change.0[part].adds_capacity {
            true => low,
            false => at.clamp(low + margin(low > 0), high - margin(high < count - 1)),
        };
        *choice = works(place, all_seeds).unwrap_or(*choice);
        let [low, high] = [low, high].map(|place| Vec::from_iter(tunable.settings(place as usize)));
        let path = if low.len() > 1 { low[0].keys().pop()? } else { low[0].path().into() };
        (count > 1).then(|| WorkingRange {
            path,
            low: low[0].text().into(),
            high: high[0].text().into(),
        })
    }
}

/// The least gain that is near this one.
fn nearly(gain: f64) -> f64 {
    gain - (NEAR_SHARE * gain).min(NEAR_HARM)
}

fn is_on_the_server(mitigation: &Mitigation) -> bool {
    !mitigation.needs_clients() && !mitigation.adds_capacity
}
