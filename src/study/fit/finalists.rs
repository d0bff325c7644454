//! Picks the best values. The nearest simulation owes its place partly to luck, so a few sets of
//! values get several seeds each.

use super::curve::Target;
use super::misses::{Stretch, missed};
use super::trials::{Bounds, Position, Trial, Trials, is_within};

const SEEDS: u64 = 8;
/// The nearest simulations whose values are finalists too.
const NEAREST: usize = 2;
/// Values from the ranges' middle are kept unless others are nearer by this share.
const CLEARLY: f64 = 0.15;
/// The scenario's own values are kept if they lie in the ranges and are this near.
const AS_GOOD: f64 = 1.02;
/// A seed this many times as far as the nearest took another course, as when one run collapses and
/// the next does not. A graph that follows each in turn is like neither.
const OTHER_COURSE: f64 = 2.0;
/// So did one that is further by this distance. With few calls, chance alone makes the nearest far.
const FAR_APART: f64 = 0.3;

/// Under the best values, only some seeds take the course that was observed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Luck {
    pub alike: usize,
    pub seeds: usize,
    /// The first that does, counted from the scenario's seed.
    pub first: u64,
}

#[derive(Clone, Debug)]
pub struct Finalist {
    pub position: Position,
    pub trials: Vec<Trial>,
    /// The mean over its seeds.
    pub distance: f64,
    /// What of the data all its seeds miss.
    pub missed: Vec<Stretch>,
}

impl Finalist {
    /// `earlier` may have a simulation of the same values.
    fn run(position: Position, earlier: &[&Trial], trials: &mut Trials) -> Option<Self> {
        let mut own = trials.repeat(&position, SEEDS);
        if own.len() as u64 != SEEDS {
            return None;
        }
        let distance = own.iter().map(|it| it.distance).sum::<f64>() / SEEDS as f64;
        own.extend(earlier.iter().filter(|it| it.position == position).map(|it| (*it).clone()));
        let missed = missed_by(trials.target, own.iter());
        Some(Self { position, trials: own, distance, missed })
    }

    /// Absent if the first seed and most others take the data's course.
    pub fn luck(&self) -> Option<Luck> {
        let distances = || self.trials.iter().take(SEEDS as usize).map(|it| it.distance);
        let least = distances().fold(f64::INFINITY, f64::min);
        let is_alike = |distance: &f64| *distance <= least + FAR_APART;
        let alike = distances().filter(is_alike).count();
        let first = distances().position(|it| is_alike(&it))? as u64;
        (2 * alike <= SEEDS as usize || first > 0).then_some(Luck {
            alike,
            seeds: SEEDS as usize,
            first,
        })
    }

    /// `other` takes its place if only that one fits, or it is within `ratio` of this one's distance.
    fn or(self, other: Self, ratio: f64) -> Self {
        match (self.missed.is_empty(), other.missed.is_empty()) {
            (false, true) => other,
            (true, false) => self,
            _ if other.distance < ratio * self.distance => other,
            _ => self,
        }
    }
}

/// What of the data is missed by all these simulations of one set of values.
pub fn missed_by<'a>(
    target: &Target,
    seeds: impl Iterator<Item = &'a Trial> + Clone,
) -> Vec<Stretch> {
    let least = seeds.clone().map(|it| it.distance).fold(f64::INFINITY, f64::min);
    let alike = seeds.filter(|it| it.distance <= (OTHER_COURSE * least).min(least + FAR_APART));
    missed(target, &target.curve, &Vec::from_iter(alike.map(|it| &it.curve)))
}

#[derive(Debug)]
pub struct Choice {
    pub best: Finalist,
    /// The scenario's own values, if they could be run.
    pub start: Option<Finalist>,
}

impl Choice {
    pub const TRIALS: usize = (3 + NEAREST) * SEEDS as usize;

    /// `None` if none could be simulated, or it was stopped.
    pub fn among(
        middle: Position,
        nearest: &[&Trial],
        ranges: &[Bounds],
        trials: &mut Trials,
    ) -> Option<Self> {
        let mean =
            |at| nearest.iter().map(|it| it.position[at]).sum::<f64>() / nearest.len() as f64;
        let centre: Position = (0..middle.len()).map(mean).collect();
        let others = nearest.iter().map(|it| it.position.clone()).take(NEAREST);
        let start = trials.question.start().and_then(|it| Finalist::run(it, &[], trials));
        let finalists = [middle, centre].into_iter().chain(others);
        let finalists = finalists.filter_map(|it| Finalist::run(it, nearest, trials));
        let found = finalists.reduce(|best, other| best.or(other, 1.0 - CLEARLY));
        let best = found.into_iter().chain(start.clone()).reduce(|best, own| {
            // Where nothing fits, the ranges mean little.
            let is_possible = is_within(&own.position, ranges) || !best.missed.is_empty();
            best.or(own, if is_possible { AS_GOOD } else { 1.0 - CLEARLY })
        })?;
        trials.go_on()?;
        Some(Self { best, start })
    }
}
