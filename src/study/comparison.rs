//! Whether one variant is clearly better than another in some figure.

use super::ladder::Comparison;
use crate::metrics::{Column, Difference, Figures, Harm, Metric, mean};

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
    pub fn harm(&self, variant: usize) -> Option<f64> {
        self.get(variant, &Metric::Harm.into())
    }

    /// With one seed there is no interval, and any gap that matters is taken as it is.
    pub fn lead_of(&self, ours: usize, theirs: usize, Column { scope, metric }: &Column) -> Lead {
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

    pub fn leads(&self, ours: usize, theirs: usize, column: &Column) -> bool {
        self.lead_of(ours, theirs, column) == Lead::Clear
    }
}

/// Chance aside. Lost calls matter as harm does.
fn is_better(metric: Metric, ours: f64, theirs: f64) -> bool {
    match metric {
        Metric::Success => ours > theirs && Harm::gap_matters(1.0 - ours, 1.0 - theirs),
        _ => metric.gain(ours, theirs).is_some_and(|(gain, least)| gain > least),
    }
}
