//! A variant's metrics over its seeds, for the whole run and for each part of it.

use super::{Difference, Metric, Percentiles, Scope, SeedValue, VariantRun, Visibility, mean};

#[derive(Clone, Debug, Default)]
pub struct Figures {
    /// By metric, without the seeds that had nothing to measure.
    samples: Vec<SeedValues>,
    merged: Option<Percentiles>,
    parts: Vec<(Scope, Figures)>,
}

#[derive(Clone, Debug, Default)]
struct SeedValues {
    /// The run's own seeds, and then its checks.
    all: Vec<SeedValue>,
    own: usize,
}

static NOTHING: Figures = Figures { samples: Vec::new(), merged: None, parts: Vec::new() };

impl Figures {
    /// The checks count only as evidence.
    pub fn of(visibility: Visibility, variant: &VariantRun) -> Self {
        Self::showing(variant.trials.len(), visibility, variant)
    }

    /// The checks count like the run's own seeds, as in a simulation they may.
    pub fn with_checks(visibility: Visibility, variant: &VariantRun) -> Self {
        Self::showing(variant.trials.len() + variant.checks.len(), visibility, variant)
    }

    fn showing(seeds: usize, visibility: Visibility, variant: &VariantRun) -> Self {
        let plan = &variant.plan;
        let collect = |scope: &Scope| {
            let trials = variant.trials.iter().chain(&variant.checks);
            let mut samples = vec![SeedValues::default(); Metric::ALL.len()];
            for (number, trial) in trials.enumerate() {
                let calls = scope.calls(plan, trial).filter(|_| *scope != Scope::Run);
                for (metric, samples) in Metric::ALL.iter().zip(&mut samples) {
                    let cell = match calls {
                        Some(_) => metric.read_of(calls, visibility, trial),
                        None => metric.read_in(scope, visibility, plan, trial),
                    };
                    let Some(value) = cell.number() else { continue };
                    samples.all.push((trial.seed, value));
                    samples.own += usize::from(number < seeds);
                }
            }
            Self { samples, ..Self::default() }
        };
        let mut all = Self {
            merged: variant.latency.calls.percentiles().filter(|_| seeds == variant.trials.len()),
            parts: plan.scopes().map(|scope| (scope.clone(), collect(&scope))).collect(),
            ..collect(&Scope::Run)
        };
        // The same calls have the same percentiles under either name.
        let covers_all = |scope: &Scope| match scope {
            Scope::Judged => plan.judged_scope() == Scope::Run,
            Scope::Group(_) => plan.groups.len() == 1,
            Scope::Request(_) => plan.kinds.len() == 1,
            Scope::Run | Scope::Segment { .. } | Scope::Service(_) => false,
        };
        all.parts
            .iter_mut()
            .filter(|part| covers_all(&part.0))
            .for_each(|part| part.1.merged = all.merged);
        all
    }

    pub fn at(&self, scope: &Scope) -> &Self {
        let part = || self.parts.iter().find(|part| part.0 == *scope).map(|part| &part.1);
        if *scope == Scope::Run { self } else { part().unwrap_or(&NOTHING) }
    }

    /// Under the run's own seeds.
    pub fn by_seed(&self, metric: Metric) -> &[SeedValue] {
        self.samples.get(metric as usize).map_or(&[], |it| &it.all[..it.own])
    }

    /// Under the run's own seeds and its checks.
    pub fn evidence(&self, metric: Metric) -> &[SeedValue] {
        self.samples.get(metric as usize).map_or(&[], |it| &it.all)
    }

    /// The mean over the run's own seeds; but its percentiles come from the merged histogram.
    pub fn get(&self, metric: Metric) -> Option<f64> {
        match (metric, self.merged) {
            (Metric::CallP50, Some(ms)) => Some(ms.p50),
            (Metric::CallP90, Some(ms)) => Some(ms.p90),
            (Metric::CallP99, Some(ms)) => Some(ms.p99),
            (Metric::CallMax, Some(ms)) => Some(ms.max),
            _ => mean(self.by_seed(metric)),
        }
    }

    /// Whether it recovered under every seed, the checks included.
    pub fn always_recovers(&self) -> bool {
        mean(self.evidence(Metric::Recovered)) == Some(1.0)
    }

    pub fn always_falls_behind(&self) -> bool {
        mean(self.evidence(Metric::FallingBehind)) == Some(1.0)
    }

    pub fn never_recovers(&self) -> bool {
        mean(self.evidence(Metric::Recovered)) == Some(0.0)
    }

    /// This variant less another, over the run's own seeds.
    pub fn less(&self, other: &Self, metric: Metric) -> Option<Difference> {
        Difference::between(self.by_seed(metric), other.by_seed(metric))
    }
}
