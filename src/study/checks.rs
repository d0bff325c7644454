//! Further seeds for a run of one, so that its verdict does not rest on chance.

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use super::comparison::Comparison;
use super::ranking::Ranking;
use crate::engine::parallel;
use crate::engine::sim::{self, Watch};
use crate::metrics::{Run, Trial, VariantRun};
use crate::scenario::Variant;

/// With the run's own seed, twelve; and where those leave the ranking open, up to 48.
const USUAL_CHECKS: u64 = 11;
const MOST_CHECKS: u64 = 47;
/// Fewer give an interval too wide to show anything.
const FEWEST_CHECKS: u64 = 2;
/// The work that the checks may take, in attempts: about a quarter of a second on one core, and
/// three seconds while the ranking is open.
const USUAL_BUDGET: u64 = 1_900_000;
const BUDGET: u64 = 20_000_000;
/// Roughly what a bin costs, in attempts.
const BIN_COST: u64 = 10;

/// Simulates further seeds while they are cheap or needed, and keeps them as the variants' checks.
pub fn add_to(run: &mut Run, variants: &[Variant], stop: &AtomicBool) {
    let is_whole = |it: &VariantRun| matches!(&it.trials[..], [only] if only.complete);
    if !run.variants.iter().all(is_whole) {
        return;
    }
    let round: u64 = run.variants.iter().map(cost).sum();
    let most = (BUDGET / round).min(MOST_CHECKS);
    let (mut done, mut wanted) = (0, (USUAL_BUDGET / round).min(USUAL_CHECKS));
    // Only a whole run is ranked, and each of its trials is whole.
    run.info.complete = true;
    loop {
        if wanted >= FEWEST_CHECKS {
            // Checks that some variants lack would not be paired.
            let Some(trials) = simulate(variants, done..wanted, stop) else { return };
            for (trial, number) in trials.into_iter().zip((0..variants.len()).cycle()) {
                run.variants[number].checks.push(trial);
            }
            done = wanted;
        }
        wanted = (2 * done + 1).max(FEWEST_CHECKS).min(most);
        let comparison = Comparison::of(run);
        if wanted <= done.max(FEWEST_CHECKS - 1)
            || !Ranking::of(run, &comparison).is_unsure(&comparison)
        {
            return;
        }
    }
}

/// Round by round, each with a trial of every variant.
fn simulate(variants: &[Variant], rounds: Range<u64>, stop: &AtomicBool) -> Option<Vec<Trial>> {
    let count = variants.len() * (rounds.end - rounds.start) as usize;
    let (watch, mut trials) = (Watch::new(stop, count), Vec::new());
    let simulate = |index: usize| {
        let (variant, round) = (&variants[index % variants.len()], index / variants.len());
        let seed = variant.seed.wrapping_add(1 + rounds.start + round as u64);
        let mut record = sim::run(variant, seed, None, &watch).ok()?;
        record.measure(&variant.plan);
        record.trial.clients.most_throttled.clear();
        Some(record.trial).filter(|trial| trial.complete)
    };
    let keep = |_, trial: Option<Trial>| trial.map(|trial| trials.push(trial)).ok_or(());
    parallel::in_order(count, simulate, keep, || ()).ok().map(|()| trials)
}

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
