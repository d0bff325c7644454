//! Further seeds for a run of one, so that its verdict does not rest on chance.

use std::sync::atomic::AtomicBool;

use crate::engine::parallel;
use crate::engine::sim::{self, Watch};
use crate::metrics::{Run, VariantRun};
use crate::scenario::Variant;

/// With the run's own seed, twelve.
const MOST_CHECKS: u64 = 11;
/// Fewer give an interval too wide to show anything.
const FEWEST_CHECKS: u64 = 2;
/// The work that all checks may take, in attempts: about a quarter of a second on one core.
const BUDGET: u64 = 1_900_000;
/// Roughly what a bin costs, in attempts.
const BIN_COST: u64 = 10;

/// Simulates as many further seeds as are cheap, and keeps their totals as the variants' checks.
pub fn add_to(run: &mut Run, variants: &[Variant], stop: &AtomicBool) {
    let is_whole = |it: &VariantRun| matches!(&it.trials[..], [only] if only.complete);
    if !run.variants.iter().all(is_whole) {
        return;
    }
    let rounds = (BUDGET / run.variants.iter().map(cost).sum::<u64>()).min(MOST_CHECKS);
    if rounds < FEWEST_CHECKS {
        return;
    }
    let trials = variants.len() * rounds as usize;
    let watch = Watch::new(stop, trials);
    let simulate = |index: usize| {
        let (variant, round) = (&variants[index % variants.len()], index / variants.len());
        let seed = variant.seed.wrapping_add(1 + round as u64);
        let mut record = sim::run(variant, seed, None, &watch).ok()?;
        record.measure(&variant.plan);
        record.trial.clients.most_throttled.clear();
        Some(record.trial).filter(|trial| trial.complete)
    };
    let keep = |index: usize, trial: Option<_>| {
        trial.map(|trial| run.variants[index % variants.len()].checks.push(trial)).ok_or(())
    };
    // Checks that some variants lack would not be paired.
    if parallel::in_order(trials, simulate, keep, || ()).is_err() {
        run.variants.iter_mut().for_each(|variant| variant.checks.clear());
    }
}

/// The work of its first trial, in attempts.
pub(super) fn cost(variant: &VariantRun) -> u64 {
    let (trial, plan) = (&variant.trials[0], &variant.plan);
    let layers = trial.server.iter().flat_map(|server| &server.layers);
    let attempts = layers.map(|layer| layer.attempts).fold(trial.clients.all.tally.calls, u64::max);
    let inner = trial.server.iter().flat_map(|server| &server.edges).map(|it| it.tally.attempts);
    attempts
        + inner.sum::<u64>()
        + trial.clients.all.clients / 4
        + BIN_COST * plan.rows() * (plan.parts().len() + plan.graph.edges.len()) as u64
}
