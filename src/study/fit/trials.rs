//! Simulates sets of values, on the real system or on a smaller copy.

use super::Question;
use super::curve::{Curve, Target};
use crate::metrics::Record;
use crate::scenario::Variant;
use crate::study::StudyRunner;
use crate::study::smaller::Scale;
use crate::units::Nanos;

/// Counted from the scenario's seed. A search does not use those of a plain run, so an incident
/// that herdsim itself made is not matched by its own noise.
const FIRST_SEED: u64 = 1000;

/// Each unknown's place in its range, from 0 to 1.
pub type Position = Vec<f64>;

/// The least and the greatest position of one setting.
pub type Bounds = (f64, f64);

pub fn is_within(position: &[f64], bounds: &[Bounds]) -> bool {
    position.iter().zip(bounds).all(|(at, (low, high))| (low..=high).contains(&at))
}

#[derive(Clone, Debug)]
pub struct Trial {
    pub position: Position,
    pub curve: Curve,
    pub distance: f64,
}

pub struct Trials<'a, 'r> {
    pub question: &'a Question<'a>,
    pub target: &'a Target<'a>,
    pub runner: &'a mut StudyRunner<'r>,
    pub scale: Scale,
    /// How many have been begun.
    pub count: usize,
}

impl<'a, 'r> Trials<'a, 'r> {
    pub fn new(
        question: &'a Question<'a>,
        target: &'a Target<'a>,
        runner: &'a mut StudyRunner<'r>,
    ) -> Self {
        Self { question, target, runner, scale: Scale::FULL, count: 0 }
    }

    /// `None` once it has been stopped.
    pub fn go_on(&self) -> Option<()> {
        (!self.runner.is_stopped()).then_some(())
    }

    /// Each on a seed of its own. One whose values cannot go together, or be run to the end, is left out.
    pub fn run(&mut self, positions: &[Position]) -> Vec<Trial> {
        let seeds = FIRST_SEED + self.count as u64..;
        self.simulate(positions.iter().zip(seeds).collect())
    }

    /// On the seeds of a plain run, so that finalists meet the same luck.
    pub fn repeat(&mut self, position: &Position, seeds: u64) -> Vec<Trial> {
        self.simulate((0..seeds).map(|seed| (position, seed)).collect())
    }

    /// The run that `sim` would make with these values.
    pub fn at_full_size(&mut self, position: &Position) -> Option<(Trial, Record)> {
        let variant = self.question.variant_at(position)?;
        let (bin, weight) = (variant.plan.bin, self.scale.0.into());
        let record = self.runner.measure(&[Some(variant)], weight, |_, record| record).pop()??;
        self.count += 1;
        Some((self.trial(position, self.target.curve_of(&record.series, bin, Scale::FULL)), record))
    }

    fn simulate(&mut self, seeded: Vec<(&Position, u64)>) -> Vec<Trial> {
        let (target, scale) = (self.target, self.scale);
        let variant = |(position, seed): &(&Position, u64)| {
            self.go_on()?;
            let variant = with_coarsest_bins(scale.copy(&self.question.variant_at(position)?));
            Some(Variant { seed: variant.seed.wrapping_add(*seed), ..variant })
        };
        let variants: Vec<_> = seeded.iter().map(variant).collect();
        let read =
            |it: &Variant, record: Record| target.curve_of(&record.series, it.plan.bin, scale);
        let curves = self.runner.measure(&variants, 1.0, read);
        self.count += seeded.len();
        seeded.iter().zip(curves).filter_map(|(it, curve)| Some(self.trial(it.0, curve?))).collect()
    }

    fn trial(&self, position: &Position, curve: Curve) -> Trial {
        Trial { position: position.clone(), distance: self.target.distance(&curve), curve }
    }
}

/// Only a level needs bins finer than the points, and fewer bins are quicker.
fn with_coarsest_bins(mut variant: Variant) -> Variant {
    if variant.observed.iter().all(|series| !series.column.is_level()) {
        let points = variant.observed.iter().flat_map(|series| &series.points);
        let edges = points.flat_map(|point| [point.from.0, point.to.0]);
        let common = Nanos(edges.fold(variant.plan.duration.0, num_integer::gcd));
        variant.plan.bin = variant.plan.bin.max(common);
    }
    variant
}
