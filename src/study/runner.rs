//! Simulates variants over seeds on all cores, for any study.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::engine::parallel;
use crate::engine::sim::{self, Refusal, Watch};
use crate::metrics::{Record, VariantRun};
use crate::scenario::Variant;

/// A variant under one seed, which is counted from its own.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub variant: &'a Variant,
    pub round: u64,
}

impl<'a> Job<'a> {
    pub fn each(variant: &'a Variant, rounds: Range<u64>) -> impl Iterator<Item = Self> {
        rounds.map(move |round| Self { variant, round })
    }
}

pub struct StudyRunner<'a> {
    pub seeds: u32,
    /// For each trial.
    pub(super) most_attempts: u64,
    stop: &'a AtomicBool,
    /// Called with what share of the study is done.
    progress: Box<dyn FnMut(f64) + 'a>,
    /// Variants simulated, and how many the study expects in all.
    done: usize,
    planned: usize,
}

impl<'a> StudyRunner<'a> {
    pub fn new(seeds: u32, stop: &'a AtomicBool, progress: impl FnMut(f64) + 'a) -> Self {
        Self {
            seeds,
            most_attempts: u64::MAX,
            stop,
            progress: Box::new(progress),
            done: 0,
            planned: 0,
        }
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
        mut take: impl FnMut(usize, VariantRun),
    ) -> Result<(), Refusal> {
        let (seeds, stop, mut open) = (self.seeds as usize, self.stop, None);
        let trials = variants.iter().flat_map(|it| Job::each(it, 0..seeds as u64));
        self.run(&Vec::from_iter(trials), variants.len(), |index, record| {
            let record = record.inspect_err(|_| stop.store(true, Relaxed))?;
            open.get_or_insert_with(|| variants[index / seeds].empty_run()).add(record);
            if let Some(whole) = open.take_if(|run| run.trials.len() == seeds) {
                take(index / seeds, whole);
            }
            Ok(())
        })
    }

    /// Hands over each trial, judged and in order, up to the first that a stop cuts short.
    /// Together they count as `planned` variants of the plan.
    pub(super) fn run<E>(
        &mut self,
        jobs: &[Job],
        planned: usize,
        mut take: impl FnMut(usize, Result<Record, Refusal>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (stop, mut cut_short) = (self.stop, false);
        let watch = Watch { most_attempts: self.most_attempts, ..Watch::new(stop, jobs.len()) };
        let millis: f64 = jobs.iter().map(|job| job.variant.plan.duration.millis()).sum();
        let simulate = |Job { variant, round }: Job| {
            let mut record = sim::run(variant, variant.seed.wrapping_add(round), None, &watch)?;
            record.trial.judge(&variant.plan);
            Ok(record)
        };
        let is_cut = |it: &Record| !it.trial.complete && it.trial.halted.is_none();
        let simulated = parallel::in_order(
            jobs.len(),
            |index| (!stop.load(Relaxed)).then(|| simulate(jobs[index])),
            |index, record: Option<Result<Record, Refusal>>| {
                cut_short |= record.as_ref().is_none_or(|it| it.as_ref().is_ok_and(is_cut));
                record.filter(|_| !cut_short).map_or(Ok(()), |record| take(index, record))
            },
            || {
                let part = watch.progress.load(Relaxed) as f64 / millis;
                let done = self.done as f64 + part * planned as f64;
                (self.progress)((done / self.planned as f64).min(1.0));
            },
        );
        self.done += planned;
        simulated
    }
}
