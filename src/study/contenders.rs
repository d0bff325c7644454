//! Which variants can be ranked against each other: those that met the same work and faults.

use serde::Serialize;

use crate::metrics::{Figures, Metric, Run, VariantId};
use crate::scenario::Workload;
use crate::units::Id;

/// Variants whose calls differ by under this share were given the same work.
const SAME_CALLS: f64 = 0.005;
/// So were those with the same arrivals whose calls are within this many standard deviations.
const CHANCE: f64 = 6.0;

/// Why two variants are not ranked against each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mismatch {
    /// One was saved in format 1, when success and recovery meant something else.
    Rules,
    /// One only repeated what another had sent to a real target.
    Repeat,
    /// They count other calls, or give a wait another weight.
    Objective,
    Faults,
    Work,
}

pub(super) struct Tasks<'a> {
    run: &'a Run,
    workloads: Vec<Workload>,
    calls: Vec<f64>,
    /// Those that had any users. Connected ones may have needed no call.
    active: Vec<VariantId>,
}

impl<'a> Tasks<'a> {
    pub fn of(run: &'a Run, figures: &[Figures]) -> Self {
        let calls = figures.iter().map(|it| it.get(Metric::CallCount).unwrap_or(0.0)).collect();
        let is_active = |one: &VariantId| {
            [Metric::CallCount, Metric::ConnectedShare]
                .iter()
                .any(|it| figures[*one].get(*it) > Some(0.0))
        };
        let active = VariantId::all(figures.len()).filter(is_active).collect();
        Self { active, run, workloads: run.variants.iter().map(Workload::of).collect(), calls }
    }

    pub fn mismatch(&self, a: VariantId, b: VariantId) -> Option<Mismatch> {
        let (ours, theirs) = (&self.run.variants[a], &self.run.variants[b]);
        let (work, other) = (&self.workloads[a], &self.workloads[b]);
        let (gap, most) = ((self.calls[a] - self.calls[b]).abs(), self.calls[a].max(self.calls[b]));
        let explained = gap <= CHANCE * most.sqrt() || work.depends_on_the_server();
        let same_calls = gap <= SAME_CALLS * most || (explained && work.has_same_arrivals(other));
        match () {
            () if a == b => None,
            () if ours.plan.rules != theirs.plan.rules => Some(Mismatch::Rules),
            () if ours.same_as.is_some() || theirs.same_as.is_some() => Some(Mismatch::Repeat),
            () if !work.has_same_faults(other) => Some(Mismatch::Faults),
            () if !ours.plan.measures_harm_like(&theirs.plan) => Some(Mismatch::Objective),
            () if ours.plan.duration != theirs.plan.duration => Some(Mismatch::Work),
            () => (!same_calls || work.has_other_mix(other)).then_some(Mismatch::Work),
        }
    }

    /// The most variants that are alike, and of two such sets the earlier.
    pub fn largest_set(&self) -> Vec<VariantId> {
        let all = || self.active.iter().copied();
        let alike = |one| all().filter(|other| self.mismatch(one, *other).is_none()).collect();
        all().map(alike).rev().max_by_key(Vec::len).unwrap_or_default()
    }
}
