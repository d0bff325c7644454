//! The search on a system of one size: it narrows each setting's range, and then picks the best values.

use super::Question;
use super::curve::{Curve, Target};
use super::features::Features;
use super::finalists::Choice;
use super::forest::{Examples, Posterior, below};
use super::trials::{Bounds, Position, Trial, Trials, is_within};
use crate::units::KeyedRng;

/// Rounds of narrowing. The last has twice the simulations, since the ranges come from it.
const ROUNDS: usize = 5;
const TREES: usize = 150;
/// The share of the posterior that is cut from each end, and the share of the rest that is then
/// added there: for the next round, and for the answer.
const NEXT_ROUND: Trim = Trim { tail: 0.01, margin: 0.2 };
const ANSWER: Trim = Trim { tail: 0.02, margin: 0.06 };
/// The nearest simulations, which the search closes in on.
const NEAREST: usize = 16;
const CLOSING_ROUNDS: usize = 2;

#[derive(Clone, Copy)]
struct Trim {
    tail: f64,
    margin: f64,
}

impl Trim {
    fn of(self, posterior: &Posterior) -> Bounds {
        let (low, high) = (posterior.quantile(self.tail), posterior.quantile(1.0 - self.tail));
        let margin = self.margin * (high - low);
        ((low - margin).max(0.0), (high + margin).min(1.0))
    }
}

#[derive(Debug)]
pub struct Found {
    pub ranges: Vec<Bounds>,
    pub choice: Choice,
}

pub struct Search<'a> {
    question: &'a Question<'a>,
    target: &'a Target<'a>,
    observed: Features,
    /// Those that were spread evenly over some bounds, with their features.
    examples: Vec<(Trial, Features)>,
    /// Those that were aimed at the data.
    aimed: Vec<Trial>,
    /// Simulations in a round.
    round: usize,
    rng: KeyedRng,
}

impl<'a> Search<'a> {
    pub fn new(question: &'a Question<'a>, target: &'a Target<'a>, round: usize) -> Self {
        let rng = KeyedRng::new(question.variants[0].seed).named("fit");
        let observed = Features::of(&target.curve);
        Self { question, target, observed, examples: Vec::new(), aimed: Vec::new(), round, rng }
    }

    pub fn planned(&self) -> usize {
        (ROUNDS + 1) * self.round + CLOSING_ROUNDS * (self.round / 4) + Choice::TRIALS
    }

    pub fn everywhere(&self) -> Vec<Bounds> {
        vec![(0.0, 1.0); self.question.unknowns.len()]
    }

    pub fn all(&self) -> impl Iterator<Item = &Trial> {
        self.examples.iter().map(|example| &example.0).chain(&self.aimed)
    }

    pub fn nearest(&self) -> Vec<&Trial> {
        let mut all: Vec<&Trial> = self.all().collect();
        all.sort_by(|a, b| a.distance.total_cmp(&b.distance));
        all.truncate(NEAREST);
        all
    }

    /// `None` if nothing could be simulated, or it was stopped.
    pub fn run(&mut self, mut bounds: Vec<Bounds>, trials: &mut Trials) -> Option<Found> {
        let mut posteriors = Vec::new();
        for round in 1..=ROUNDS {
            let times = if round == ROUNDS { 2 } else { 1 };
            let positions = self.spread(times * self.round, &bounds);
            for trial in trials.run(&positions) {
                let rng = self.rng.with(self.examples.len() as u64);
                let features = Features::of(&self.target.blurred(&trial.curve, rng));
                self.examples.push((trial, features));
            }
            posteriors = self.posteriors(&self.observed, &bounds, times * times * TREES)?;
            bounds = posteriors.iter().map(|it| NEXT_ROUND.of(&it.sharpened())).collect();
            trials.go_on()?;
        }
        self.close_in(CLOSING_ROUNDS, trials);
        let middle = posteriors.iter().map(|it| it.quantile(0.5)).collect();
        let ranges: Vec<Bounds> = posteriors.iter().map(|it| ANSWER.of(it)).collect();
        let choice = Choice::among(middle, &self.nearest(), &ranges, trials)?;
        Some(Found { ranges, choice })
    }

    /// A Latin hypercube: each setting has one position in each of `count` equal stretches.
    fn spread(&mut self, count: usize, bounds: &[Bounds]) -> Vec<Position> {
        let mut positions = vec![Position::new(); count];
        for (low, high) in bounds {
            let mut free: Vec<usize> = (0..count).collect();
            for position in &mut positions {
                let stretch = free.swap_remove(below(free.len(), &mut self.rng));
                position
                    .push(low + (high - low) * (stretch as f64 + self.rng.unit()) / count as f64);
            }
        }
        positions
    }

    /// Of each setting, from the examples within these bounds.
    fn posteriors(
        &self,
        given: &Features,
        bounds: &[Bounds],
        trees: usize,
    ) -> Option<Vec<Posterior>> {
        let inside: Vec<_> =
            self.examples.iter().filter(|it| is_within(&it.0.position, bounds)).collect();
        inside.first()?;
        let examples = Examples::of(&Vec::from_iter(inside.iter().map(|it| &it.1)));
        let of = |setting: usize| {
            let positions: Vec<f64> = inside.iter().map(|it| it.0.position[setting]).collect();
            examples.posterior(given, &positions, trees, self.rng.with(setting as u64))
        };
        Some((0..bounds.len()).map(of).collect())
    }

    /// The values that this search would take a graph to have come from.
    pub fn reading(&self, graph: &Curve) -> Position {
        let posteriors = self.posteriors(&Features::of(graph), &self.everywhere(), TREES);
        posteriors.iter().flatten().map(|it| it.quantile(0.5)).collect()
    }

    /// Differential evolution among the nearest. Settings that make up for each other form a ridge,
    /// which it follows and the ranges' middle may miss.
    pub fn close_in(&mut self, rounds: usize, trials: &mut Trials) {
        for _ in 0..rounds {
            let near: Vec<Position> = self.nearest().iter().map(|it| it.position.clone()).collect();
            let mutant = |_| {
                let among = [near.len().div_ceil(4), near.len(), near.len()];
                let [good, a, b] = among.map(|among| &near[below(among, &mut self.rng)]);
                let weight = 0.3 + self.rng.unit();
                let moved = |at: usize| (good[at] + weight * (a[at] - b[at])).clamp(0.0, 1.0);
                (0..good.len()).map(moved).collect()
            };
            let positions: Vec<Position> = (0..self.round / 4).map(mutant).collect();
            self.aimed.extend(trials.run(&positions));
        }
    }

    /// Bounds around the nearest simulations, three times as wide as they lie.
    pub fn around_nearest(&self) -> Vec<Bounds> {
        let nearest = self.nearest();
        let of = |setting: usize| {
            let all = || nearest.iter().map(|it| it.position[setting]);
            let (low, high) = (all().fold(1.0, f64::min), all().fold(0.0, f64::max));
            let margin = (high - low).max(0.02);
            ((low - margin).max(0.0), (high + margin).min(1.0))
        };
        (0..self.question.unknowns.len()).map(of).collect()
    }
}
