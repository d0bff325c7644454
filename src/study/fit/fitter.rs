//! The stages of a fit: a rough search on one seed, a fine one on several, and then the ranges.

use std::ops::Range;

use super::chance::Chance;
use super::distance::{Curve, Target, distance};
use super::search::{Candidate, Position, Proposer, TRIES_AT_AN_EDGE, extremes};
use super::{Question, Search};
use crate::scenario::Variant;
use crate::study::StudyRunner;
use crate::units::Nanos;

/// Seeds, counted from the scenario's. They are not those of a plain run, so an incident that
/// herdsim itself made is not matched by its own noise.
const ONE_SEED: Range<u64> = 1000..1001;
const SEEDS: Range<u64> = 1000..1004;
const FIRST_STAND_IN_SEED: u64 = 2000;
/// The candidates that stand-ins are made from, and the seeds of each.
const TRUTHS: usize = 8;
const STAND_INS_EACH: u64 = 10;

/// How much of each stage is done.
#[derive(Clone, Copy, Debug)]
struct Effort {
    spread: usize,
    population: usize,
    rough_generations: usize,
    fine_generations: usize,
    edge_rounds: usize,
}

impl Effort {
    fn new(unknowns: usize, times: f64) -> Self {
        let scaled = |usual: usize| (usual as f64 * times).ceil() as usize;
        let population = 9 + 5 * unknowns;
        Self {
            spread: scaled(30 + 30 * unknowns).max(population),
            population,
            rough_generations: scaled(3 + 4 * unknowns),
            fine_generations: scaled(2 + 2 * unknowns),
            edge_rounds: scaled(8).max(8),
        }
    }

    fn trials(self, unknowns: usize) -> usize {
        let edges = self.edge_rounds * 2 * unknowns * TRIES_AT_AN_EDGE;
        let fine = self.population * (1 + self.fine_generations) + edges;
        let rough = self.spread + self.population * self.rough_generations;
        rough + fine * SEEDS.count() + (TRUTHS + 2 * unknowns) * STAND_INS_EACH as usize
    }
}

pub struct Fitter<'a, 'r> {
    question: &'a Question<'a>,
    target: Target<'a>,
    runner: &'a mut StudyRunner<'r>,
    proposer: Proposer,
    /// All that were tried on several seeds.
    candidates: Vec<Candidate>,
    /// The nearest on one seed, in case it is stopped early.
    roughly_best: Option<Candidate>,
    trials: usize,
}

impl<'a, 'r> Fitter<'a, 'r> {
    pub fn new(question: &'a Question<'a>, runner: &'a mut StudyRunner<'r>) -> Self {
        let baseline = &question.variants[0];
        Self {
            target: Target::new(&baseline.observed, question.tolerance),
            proposer: Proposer::new(baseline.seed, question.unknowns.len()),
            question,
            runner,
            candidates: Vec::new(),
            roughly_best: None,
            trials: 0,
        }
    }

    /// `None` if nothing could be simulated, or it was stopped at once.
    pub fn run(mut self) -> Option<Search> {
        let unknowns = self.question.unknowns.len();
        let effort = Effort::new(unknowns, self.question.effort);
        self.runner.plan(effort.trials(unknowns));
        let mut chance = self.find_best(effort);
        // Before it blames the model, it looks again, and harder.
        if !self.missed(&chance).is_empty() {
            let effort = Effort::new(unknowns, 2.0 * self.question.effort);
            self.runner.plan(effort.trials(unknowns));
            chance = self.find_best(effort);
        }
        let mut best = self.best()?.clone();
        let (missed, mut limit) = (self.missed(&chance), None);
        if missed.is_empty() && !self.runner.is_stopped() {
            for round in 0..effort.edge_rounds {
                let limit = chance.limit(&self.candidates);
                let positions = self.proposer.beyond(&within(&self.candidates, limit));
                self.evaluate(positions, SEEDS);
                // Chance may play a larger part at the edges than near the best, as by a cliff.
                if round == effort.edge_rounds / 3 {
                    let fits = within(&self.candidates, limit);
                    let edges = (0..unknowns).flat_map(|at| extremes(&fits, at)).cloned().collect();
                    self.add_stand_ins(&mut chance, edges, 2 * FIRST_STAND_IN_SEED);
                }
            }
            let within = *limit.insert(chance.limit(&self.candidates));
            let mut choices = self.centre(within).into_iter().chain(self.nearest());
            let passing = choices.find(|it| chance.missed(&self.target, it).is_empty());
            best = passing.filter(|it| it.distance <= within).or_else(|| self.best().cloned())?;
        }
        let finished = !self.runner.is_stopped();
        Some(Search {
            best,
            missed: if finished { missed } else { Vec::new() },
            limit: limit.filter(|_| finished),
            candidates: self.candidates,
            trials: self.trials,
        })
    }

    fn best(&self) -> Option<&Candidate> {
        let best = self.candidates.iter().min_by(|a, b| a.distance.total_cmp(&b.distance));
        best.or(self.roughly_best.as_ref()).filter(|best| best.distance.is_finite())
    }

    fn find_best(&mut self, effort: Effort) -> Chance {
        let spread = self.proposer.spread(effort.spread);
        let mut population = sorted(self.evaluate(spread, ONE_SEED));
        population.truncate(effort.population);
        let population = self.evolve(population, effort.rough_generations, ONE_SEED);
        self.roughly_best = population.first().cloned();
        let positions = population.into_iter().map(|it| it.position).collect();
        let population = sorted(self.evaluate(positions, SEEDS));
        self.evolve(population, effort.fine_generations, SEEDS);

        let mut chance = Chance::default();
        self.add_stand_ins(&mut chance, self.nearest(), FIRST_STAND_IN_SEED);
        chance
    }

    fn nearest(&self) -> Vec<Candidate> {
        let mut nearest = within(&self.candidates, f64::MAX);
        nearest.sort_by(|a, b| a.distance.total_cmp(&b.distance));
        nearest.into_iter().take(TRUTHS).cloned().collect()
    }

    /// The series that the best candidate misses, unless one of the nearest misses none.
    fn missed(&self, chance: &Chance) -> Vec<usize> {
        let each = self.nearest().into_iter().map(|it| chance.missed(&self.target, &it));
        each.reduce(|best, other| if other.is_empty() { other } else { best }).unwrap_or_default()
    }

    fn add_stand_ins(&mut self, chance: &mut Chance, truths: Vec<Candidate>, first_seed: u64) {
        let mut made = Vec::new();
        for (truth, first) in truths.iter().zip((first_seed..).step_by(STAND_INS_EACH as usize)) {
            let positions = std::slice::from_ref(&truth.position);
            let curves = self.simulate(positions, first..first + STAND_INS_EACH).concat();
            made.extend(curves.into_iter().map(|curve| (curve, truth)));
        }
        chance.add(&self.target, made.into_iter());
    }

    fn evolve(
        &mut self,
        mut population: Vec<Candidate>,
        generations: usize,
        seeds: Range<u64>,
    ) -> Vec<Candidate> {
        for _ in 0..generations {
            let rivals = self.proposer.rivals(&population);
            for (parent, rival) in population.iter_mut().zip(self.evaluate(rivals, seeds.clone())) {
                if rival.distance <= parent.distance {
                    *parent = rival;
                }
            }
            population = sorted(population);
        }
        population
    }

    /// The middle of those that fit, if it fits too. The very nearest owes its place partly to luck.
    fn centre(&mut self, limit: f64) -> Option<Candidate> {
        let (fits, least) = (within(&self.candidates, limit), self.best()?.distance);
        let weight = |it: &Candidate| (-2.0 * (it.distance - least) / (limit - least)).exp();
        let total: f64 = fits.iter().map(|it| weight(it)).sum();
        let mean = |at| fits.iter().map(|it| weight(it) * it.position[at]).sum::<f64>() / total;
        let position = (0..self.question.unknowns.len()).map(mean).collect();
        self.evaluate(vec![position], SEEDS).pop().filter(|centre| centre.distance <= limit)
    }

    /// A stop leaves the later ones out.
    fn evaluate(&mut self, positions: Vec<Position>, seeds: Range<u64>) -> Vec<Candidate> {
        let curves = self.simulate(&positions, seeds.clone());
        let candidate = |(position, curves): (Position, Vec<Curve>)| Candidate {
            distance: distance(&self.target.curve, &curves),
            position,
            curves,
        };
        let candidates: Vec<_> = positions.into_iter().zip(curves).map(candidate).collect();
        if seeds == SEEDS {
            self.candidates.extend(candidates.iter().cloned());
        }
        candidates
    }

    /// Each position's curves. It has none if its settings cannot go together, or be run to the end.
    fn simulate(&mut self, positions: &[Position], seeds: Range<u64>) -> Vec<Vec<Curve>> {
        if self.runner.is_stopped() {
            return Vec::new();
        }
        let (question, target) = (self.question, &self.target);
        let variant = |position: &Position| {
            let scenario = question.scenario_at(position).ok()?;
            let variant = scenario.variant(&question.variants[0].name, question.input.overrides);
            Some(with_coarsest_bins(variant.ok()?.judged_by(question.input.idle)))
        };
        let variants: Vec<_> = positions.iter().map(variant).collect();
        let seeded = |variant: &Option<Variant>| {
            let with =
                |seed| variant.clone().map(|it| Variant { seed: it.seed.wrapping_add(seed), ..it });
            seeds.clone().map(with).collect::<Vec<_>>()
        };
        let trials: Vec<_> = variants.iter().flat_map(seeded).collect();
        let curves = self
            .runner
            .measure(&trials, 1.0, |it, record| target.curve_of(&record.series, it.plan.bin));
        let whole = |seeds: &[Option<Curve>]| seeds.iter().cloned().collect::<Option<Vec<_>>>();
        let mut curves: Vec<_> =
            curves.chunks(seeds.clone().count()).map(|it| whole(it).unwrap_or_default()).collect();
        if self.runner.is_stopped() {
            curves.truncate(curves.iter().position(Vec::is_empty).unwrap_or(curves.len()));
        }
        self.trials += curves.iter().map(Vec::len).sum::<usize>();
        curves
    }
}

pub fn within(candidates: &[Candidate], limit: f64) -> Vec<&Candidate> {
    candidates.iter().filter(|it| it.distance <= limit).collect()
}

fn sorted(mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    candidates.sort_by(|a, b| a.distance.total_cmp(&b.distance));
    candidates
}

/// Only a level needs bins finer than the points, and fewer bins are quicker.
fn with_coarsest_bins(mut variant: Variant) -> Variant {
    fn divisor(a: u64, b: u64) -> u64 {
        if b == 0 { a } else { divisor(b, a % b) }
    }
    if variant.observed.iter().all(|series| !series.column.is_level()) {
        let points = variant.observed.iter().flat_map(|series| &series.points);
        let edges = points.flat_map(|point| [point.from.0, point.to.0]);
        let common = Nanos(edges.fold(variant.plan.duration.0, divisor));
        variant.plan.bin = variant.plan.bin.max(common);
    }
    variant
}
