//! Simulates variants over seeds on all cores, for any study.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::engine::parallel;
use crate::engine::sim::{self, Refusal, Watch};
use crate::metrics::{Metric, Plan, Record, Trial, VariantRun, Visibility};
use crate::scenario::Variant;

/// The seeds of a variant that a question needs.
#[derive(Clone, Copy, Debug)]
pub(super) enum Seeds {
    All,
    /// Up to the first that does not recover, which settles that the variant is no cure.
    WhileRecovering,
}

impl Seeds {
    fn end_with(self, plan: &Plan, trial: &Trial) -> bool {
        let recovered =
            Metric::Recovered.read(Visibility { calls: true, server: true }, plan, trial);
        match self {
            Self::All => false,
            Self::WhileRecovering => trial.complete && recovered.number() == Some(0.0),
        }
    }
}

pub struct StudyRunner<'a> {
    pub seeds: u32,
    stop: &'a AtomicBool,
    /// Called with what share of the study is done.
    progress: Box<dyn FnMut(f64) + 'a>,
    /// Variants simulated, and how many the study expects in all.
    done: usize,
    planned: usize,
}

impl<'a> StudyRunner<'a> {
    pub fn new(seeds: u32, stop: &'a AtomicBool, progress: impl FnMut(f64) + 'a) -> Self {
        Self { seeds, stop, progress: Box::new(progress), done: 0, planned: 0 }
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.load(Relaxed)
    }

    /// Says about how many more variants the study will simulate.
    pub(super) fn plan(&mut self, variants: usize) {
        self.planned = self.done + variants;
    }

    /// What `read` makes of one trial of each variant, under its own seed. One that is absent, cannot
    /// be run to its end or is stopped has nothing. Each counts as `weight` variants of the plan.
    pub(super) fn measure<T: Send>(
        &mut self,
        variants: &[Option<Variant>],
        weight: f64,
        read: impl Fn(&Variant, Record) -> T + Sync,
    ) -> Vec<Option<T>> {
        let (stop, watch) = (self.stop, Watch::new(self.stop, variants.len()));
        let millis: f64 = variants.iter().flatten().map(|it| it.plan.duration.millis()).sum();
        let (mut all, work) = (Vec::new(), weight * variants.len() as f64);
        let measured = parallel::in_order(
            variants.len(),
            |index| {
                let variant = variants[index].as_ref().filter(|_| !stop.load(Relaxed))?;
                let record = sim::run(variant, variant.seed, None, &watch).ok()?;
                record.trial.complete.then(|| read(variant, record))
            },
            |_, measured| {
                all.push(measured);
                Ok::<_, Infallible>(())
            },
            || {
                let part = watch.progress.load(Relaxed) as f64 / millis.max(1.0);
                let done = self.done as f64 + part * work;
                (self.progress)((done / self.planned.max(1) as f64).min(1.0));
            },
        );
        let Ok(()) = measured;
        self.done += work as usize;
        all
    }

    /// Hands over each variant with all its seeds, in order. A stop leaves the rest out.
    pub(super) fn simulate(
        &mut self,
        variants: &[Variant],
        take: impl FnMut(usize, VariantRun),
    ) -> Result<(), Refusal> {
        self.simulate_over(Seeds::All, variants, take)
    }

    /// The same, with only the seeds that the question needs.
    pub(super) fn simulate_over(
        &mut self,
        needed: Seeds,
        variants: &[Variant],
        mut take: impl FnMut(usize, VariantRun),
    ) -> Result<(), Refusal> {
        let (seeds, stop) = (self.seeds as usize, self.stop);
        let watch = Watch::new(stop, variants.len() * seeds);
        let millis: f64 = variants.iter().map(|variant| variant.plan.duration.millis()).sum();
        let (mut open, mut cut_short) = (None, false);
        // Any earlier trial has ended when one is taken, so timing cannot change what is kept.
        let last_seeds: Vec<_> = variants.iter().map(|_| AtomicUsize::new(seeds - 1)).collect();
        let last_seed = |index: usize| last_seeds[index / seeds].load(Relaxed);
        let simulated = parallel::in_order(
            variants.len() * seeds,
            |index| {
                let (variant, round) = (&variants[index / seeds], index % seeds);
                if stop.load(Relaxed) || round > last_seed(index) {
                    watch.progress.fetch_add(variant.plan.duration.millis() as u64, Relaxed);
                    return Ok(None);
                }
                let seed = variant.seed.wrapping_add(round as u64);
                let mut record = sim::run(variant, seed, None, &watch)?;
                record.trial.judge(&variant.plan);
                if needed.end_with(&variant.plan, &record.trial) {
                    last_seeds[index / seeds].fetch_min(round, Relaxed);
                }
                Ok(Some(record))
            },
            |index, record: Result<_, Refusal>| {
                if index % seeds > last_seed(index) {
                    return Ok(());
                }
                let record = record.inspect_err(|_| stop.store(true, Relaxed))?;
                let record = record.filter(|it| it.trial.complete || it.trial.halted.is_some());
                cut_short |= record.is_none();
                if let Some(record) = record.filter(|_| !cut_short) {
                    open.get_or_insert_with(|| variants[index / seeds].empty_run()).add(record);
                }
                if let Some(whole) = open.take_if(|run| run.trials.len() > last_seed(index)) {
                    take(index / seeds, whole);
                }
                Ok(())
            },
            || {
                let part = watch.progress.load(Relaxed) as f64 / (millis * seeds as f64);
                let done = self.done as f64 + part * variants.len() as f64;
                (self.progress)((done / self.planned as f64).min(1.0));
            },
        );
        self.done += variants.len();
        simulated
    }
}
