//! The changes that a search has tried, each under as many seeds as it has earned.
//!
//! The seeds are the search's own, and are taken in the order of the baseline's harm, worst first.
//! So one trial of a change already meets a collapse that only some seeds have.

use std::collections::HashMap;
use std::convert::Infallible;

use super::change::Change;
use super::stand_in::{CHEAP, StandIn};
use crate::metrics::{Harm, Metric, Scope, Trial, Visibility};
use crate::scenario::Variant;
use crate::study::StudyRunner;
use crate::study::runner::Job;

/// Far from the seeds of any run that a user makes.
const FIRST_ROUND: u64 = 1 << 32;
/// Variants that are held resolved at once.
const BATCH: usize = 64;
/// A change that multiplies the work by this has sent its clients spinning, and is dropped.
const SPINNING: u64 = 10;
/// A closed loop must do this share of the baseline's work, and this of the most that any does.
const WORK_KEPT: f64 = 0.96;
const WORK_REACHED: f64 = 0.9;

/// Of a run's calls.
const NEARLY_ALL: f64 = 0.999;

/// A change, by its place among those tried.
pub(super) type Tried = usize;
pub(super) const BASELINE: Tried = 0;

#[derive(Clone, Copy)]
struct Score {
    harm: f64,
    /// What closed loops got done: their successes, or where calls differ in cost, the cost let in.
    work: f64,
    recovered: bool,
    is_troubled: bool,
    loses_calls: bool,
    meets_expectations: bool,
}

#[derive(Default)]
struct Entry {
    change: Change,
    scores: Vec<Score>,
    worst: Option<Trial>,
    cannot_run: bool,
}

/// Best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::study) enum Class {
    Helps,
    MissesExpectations,
    NoHelp,
    DoesLessWork,
}

pub(in crate::study) struct Trials<'a, 'r> {
    pub stand_in: StandIn<'a>,
    pub runner: &'a mut StudyRunner<'r>,
    rounds: Vec<u64>,
    entries: Vec<Entry>,
    by_settings: HashMap<Vec<String>, Tried>,
}

impl<'a, 'r> Trials<'a, 'r> {
    /// Runs the baseline.
    pub fn new(stand_in: StandIn<'a>, seeds: u64, runner: &'a mut StudyRunner<'r>) -> Self {
        let rounds = (FIRST_ROUND..FIRST_ROUND + seeds).collect();
        let mut all =
            Self { stand_in, runner, rounds, entries: vec![], by_settings: HashMap::new() };
        all.add([Change::default()], all.seeds());
        let mut pairs: Vec<_> = all.entries[BASELINE].scores.drain(..).zip(all.rounds).collect();
        pairs.sort_by(|a, b| b.0.harm.total_cmp(&a.0.harm));
        pairs.iter_mut().for_each(|it| it.0.harm = it.0.harm.min(all.stand_in.most_harm()));
        (all.entries[BASELINE].scores, all.rounds) = pairs.into_iter().unzip();
        all
    }

    pub fn seeds(&self) -> usize {
        self.rounds.len()
    }

    pub fn is_troubled(&self) -> bool {
        self.entries[BASELINE].scores.iter().any(|it| it.is_troubled || !it.meets_expectations)
    }

    /// The trials so far.
    pub fn count(&self) -> usize {
        self.entries.iter().map(|entry| entry.scores.len()).sum()
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.entries.iter().filter(|it| !it.scores.is_empty()).map(|it| &it.change)
    }

    /// Runs those that are new, or that have had fewer seeds.
    pub fn add(&mut self, changes: impl IntoIterator<Item = Change>, seeds: usize) -> Vec<Tried> {
        let place = |change: Change| {
            let settings = change.settings().into_iter().map(|it| it.to_string());
            *self.by_settings.entry(settings.chain([change.name()]).collect()).or_insert_with(
                || {
                    self.entries.push(Entry { change, ..Entry::default() });
                    self.entries.len() - 1
                },
            )
        };
        let all: Vec<Tried> = changes.into_iter().map(place).collect();
        self.run(&all, seeds);
        all
    }

    /// Gives each at least so many seeds, and says whether any had to run.
    pub fn run(&mut self, all: &[Tried], seeds: usize) -> bool {
        let seeds = seeds.min(self.seeds());
        let is_short = |one: &Tried| !self.entries[*one].cannot_run && self.seeds_of(*one) < seeds;
        let mut short: Vec<Tried> = all.iter().copied().filter(is_short).collect();
        short.sort_unstable();
        short.dedup();
        for batch in short.chunks(BATCH) {
            let resolve = |one: &Tried| self.stand_in.with(&self.entries[*one].change);
            let variants: Vec<Option<Variant>> = batch.iter().map(resolve).collect();
            let (mut owners, mut jobs) = (Vec::new(), Vec::new());
            for (&one, variant) in batch.iter().zip(&variants) {
                self.entries[one].cannot_run = variant.is_none();
                for &round in &self.rounds[self.seeds_of(one)..seeds] {
                    owners.extend(variant.iter().map(|_| one));
                    jobs.extend(variant.iter().map(|variant| Job { variant, round }));
                }
            }
            self.runner.most_attempts = SPINNING * self.stand_in.work().max(CHEAP);
            let Ok(()) = self.runner.run(&jobs, jobs.len(), |index, record| {
                let entry = &mut self.entries[owners[index]];
                match record.ok().map(|it| it.trial).filter(|trial| trial.complete) {
                    Some(trial) => entry.take(&self.stand_in, jobs[index].variant, trial),
                    None => entry.cannot_run = true,
                }
                Ok::<_, Infallible>(())
            });
            self.runner.most_attempts = u64::MAX;
        }
        !short.is_empty() && !self.runner.is_stopped()
    }

    pub fn change(&self, one: Tried) -> &Change {
        &self.entries[one].change
    }

    pub fn seeds_of(&self, one: Tried) -> usize {
        self.entries[one].scores.len()
    }

    pub fn worst_trial(&self, one: Tried) -> Option<&Trial> {
        self.entries[one].worst.as_ref()
    }

    pub fn recovers(&self, one: Tried) -> bool {
        self.entries[one].scores.iter().all(|score| score.recovered)
    }

    /// Whether it recovers, or at least loses no calls.
    pub fn ends_trouble(&self, one: Tried) -> bool {
        self.recovers(one) || self.entries[one].scores.iter().all(|score| !score.loses_calls)
    }

    pub fn harm(&self, one: Tried) -> f64 {
        self.mean(one, one, |score| score.harm)
    }

    /// The harm that it removes, under the seeds that `other` has had too.
    pub fn gain(&self, one: Tried, other: Tried) -> f64 {
        let fewer = if self.seeds_of(one) < self.seeds_of(other) { one } else { other };
        self.mean(BASELINE, fewer, |it| it.harm) - self.mean(one, fewer, |it| it.harm)
    }

    /// Those that ran, best first.
    pub fn ranked(&self, pool: &[Tried]) -> Vec<(Class, Tried)> {
        let ran = |one: &&Tried| !self.entries[**one].cannot_run && self.seeds_of(**one) > 0;
        let work = |one: Tried| self.mean(one, one, |score| score.work);
        let helps = |one: Tried| {
            let (ours, before) = (self.harm(one), self.mean(BASELINE, one, |it| it.harm));
            let [recovers, recovered] =
                [one, BASELINE].map(|it| self.mean(it, one, |it| it.recovered.into()));
            // Nobody ships a change that turns a passing outage into a lasting one.
            ours < before && Harm::gap_matters(ours, before) && recovers > recovered - 0.5
        };
        let most = pool.iter().filter(ran).filter(|it| helps(**it)).map(|it| work(*it));
        let least = (WORK_REACHED * most.fold(0.0, f64::max)).max(WORK_KEPT * work(BASELINE));
        let class =
            |one: Tried| match self.entries[one].scores.iter().all(|it| it.meets_expectations) {
                _ if work(one) < least => Class::DoesLessWork,
                _ if !helps(one) => Class::NoHelp,
                false => Class::MissesExpectations,
                true => Class::Helps,
            };
        let mut all: Vec<_> = pool.iter().filter(ran).map(|one| (class(*one), *one)).collect();
        let harms = |a: Tried, b: Tried| self.harm(a).total_cmp(&self.harm(b)).then(a.cmp(&b));
        all.sort_by(|a, b| a.0.cmp(&b.0).then(harms(a.1, b.1)));
        all.dedup();
        all
    }

    /// Under as many seeds as `like` has had.
    fn mean(&self, one: Tried, like: Tried, read: fn(&Score) -> f64) -> f64 {
        let scores = self.entries[one].scores.iter().take(self.seeds_of(like));
        scores.clone().map(read).sum::<f64>() / scores.len() as f64
    }
}

impl Entry {
    fn take(&mut self, stand_in: &StandIn, variant: &Variant, trial: Trial) {
        let plan = &variant.plan;
        let read = |metric: Metric| metric.read(Visibility::FULL, plan, &trial).number();
        let falls_short = |metric: Metric| {
            let share = metric.read_in(&Scope::Judged, Visibility::FULL, plan, &trial).number();
            share.is_some_and(|share| share < NEARLY_ALL)
        };
        let loops = plan.objectives.iter().zip(&trial.clients.groups);
        let loops = loops.filter(|(objective, _)| objective.judged && objective.closed_loop);
        let successes: u64 = loops.map(|(_, stats)| stats.tally.succeeded).sum();
        let limits = trial.server.iter().flat_map(|server| &server.limits);
        let admitted = limits.filter_map(|limit| Some(limit.cost?.admitted)).min();
        let score = Score {
            harm: stand_in.whole_harm(read(Metric::Harm), read(Metric::LastTenthHarm)),
            work: if successes > 0 { admitted.unwrap_or(successes) as f64 } else { 0.0 },
            recovered: read(Metric::Recovered) != Some(0.0),
            is_troubled: falls_short(Metric::OnTime) || read(Metric::DuplicateEffects) > Some(0.0),
            loses_calls: falls_short(Metric::Success),
            meets_expectations: (variant.expect.iter())
                .all(|it| it.miss(Visibility::FULL, plan, &trial).is_none()),
        };
        if self.scores.iter().all(|earlier| earlier.harm < score.harm) {
            self.worst = Some(trial);
        }
        self.scores.push(score);
    }
}
