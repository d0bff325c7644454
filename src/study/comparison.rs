//! A run's variants side by side, and whether one is clearly better than another in some figure.

use super::contenders::{Mismatch, Tasks};
use crate::metrics::{
    Column, Difference, Engine, FEW_CALLS, Figures, Harm, Metric, Run, Scope, VariantId, mean,
};
use crate::units::Id;

#[derive(Clone, Debug)]
pub struct Comparison {
    pub figures: Vec<Figures>,
    /// The most variants that met the same work and faults. Empty unless the run is whole and valid.
    pub contenders: Vec<VariantId>,
}

/// How a variant stands against another in one figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lead {
    /// It is better by a gap that matters and is no chance.
    Clear,
    /// It seems to be, but the seeds so far cannot tell.
    Unsure,
    None,
}

impl Comparison {
    pub fn of(run: &Run) -> Self {
        let mut comparison = Self::of_alike(run);
        if !comparison.contenders.is_empty() {
            comparison.contenders = Tasks::of(run, &comparison.figures).largest_set();
        }
        comparison
    }

    /// Of variants that the caller knows to have been given the same task.
    pub fn of_alike(run: &Run) -> Self {
        let visibility = run.visibility();
        // A live run's checks were only simulated.
        let figures = match run.info.engine {
            Engine::Sim => Figures::with_checks,
            Engine::Live | Engine::Serve => Figures::of,
        };
        let is_sound = visibility.calls && run.info.complete && run.is_valid();
        Self {
            figures: run.variants.iter().map(|variant| figures(visibility, variant)).collect(),
            contenders: VariantId::all(run.variants.len()).filter(|_| is_sound).collect(),
        }
    }

    pub fn mismatch(&self, run: &Run, a: VariantId, b: VariantId) -> Option<Mismatch> {
        Tasks::of(run, &self.figures).mismatch(a, b)
    }

    /// Whether every contender has seeds enough to tell a difference from chance.
    pub fn is_tested(&self) -> bool {
        self.contenders.iter().all(|one| self.figures[*one].evidence(Metric::CallCount).len() > 1)
    }

    pub fn get(&self, variant: VariantId, column: &Column) -> Option<f64> {
        self.figures[variant].at(&column.scope).get(column.metric)
    }

    /// Whether some calls are enough to tell anything by. Connected clients count though they make none.
    pub(super) fn has_enough(&self, variant: VariantId, scope: &Scope) -> bool {
        let figures = self.figures[variant].at(scope);
        figures.get(Metric::CallCount) >= Some(FEW_CALLS as f64)
            || figures.get(Metric::ConnectedShare).is_some()
    }

    pub fn harm(&self, variant: VariantId) -> Option<f64> {
        self.get(variant, &Metric::Harm.into())
    }

    /// With one seed there is no interval, and any gap that matters is taken as it is.
    pub fn lead_of(
        &self,
        ours: VariantId,
        theirs: VariantId,
        Column { scope, metric }: &Column,
    ) -> Lead {
        let [ours, theirs] = [ours, theirs].map(|one| self.figures[one].at(scope));
        let matters = |read: fn(&Figures, Metric) -> Option<f64>| {
            let both = read(ours, *metric).zip(read(theirs, *metric));
            both.is_some_and(|(ours, theirs)| is_better(*metric, ours, theirs))
        };
        let gap = Difference::between(ours.evidence(*metric), theirs.evidence(*metric));
        // A live run's own figures must show what the simulated checks do.
        match matters(|it, metric| mean(it.evidence(metric))) && matters(Figures::get) {
            false => Lead::None,
            true if gap.and_then(|gap| gap.is_clear()).unwrap_or(!self.is_tested()) => Lead::Clear,
            true => Lead::Unsure,
        }
    }

    pub fn leads(&self, ours: VariantId, theirs: VariantId, column: &Column) -> bool {
        self.lead_of(ours, theirs, column) == Lead::Clear
    }
}

/// Chance aside. Lost calls matter as harm does, and from two points however many there were.
fn is_better(metric: Metric, ours: f64, theirs: f64) -> bool {
    match metric {
        Metric::Success => {
            ours > theirs && (ours - theirs > 0.02 || Harm::gap_matters(1.0 - ours, 1.0 - theirs))
        }
        _ => metric.gain(ours, theirs).is_some_and(|(gain, least)| gain > least),
    }
}
