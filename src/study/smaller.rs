//! A smaller copy of a large system, on which a search is quick, and the check that it behaves
//! like the real one.
//!
//! Settings are always given at full size, and the copy is made from the resolved variant. So a
//! search on it finds values in the user's own units.

use std::sync::Arc;

use super::StudyRunner;
use crate::metrics::{Graph, Plan, Series, SeriesColumn};
use crate::model::settings::Arrival;
use crate::scenario::Variant;
use crate::units::Nanos;

/// A copy keeps this many calls a second, and this many in all, so that it is not all chance.
const LEAST_RATE: f64 = 40.0;
const LEAST_CALLS: f64 = 20_000.0;
/// A smaller gain is not worth the risk and the check.
const LEAST_DIVISOR: u32 = 4;
/// The share by which rounding may change a cap, a pool or the like.
const MOST_ROUNDING: f64 = 0.25;
/// The stretches over which two runs are compared, and the share by which they may differ.
const STRETCHES: u64 = 24;
const ALIKE: f64 = 0.1;
/// One of these seeds must take the real run's course, since that may be partly luck.
const SEEDS: u64 = 3;

/// A system's size as a fraction of the real one's: one over this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale(pub u32);

impl Scale {
    pub const FULL: Self = Self(1);
    pub const SMALLEST: Self = Self(1000);

    /// The copies worth trying, the smallest first. Each has at least twice the calls of the last.
    pub fn ladder(variant: &Variant, smallest: Self) -> Vec<Self> {
        let calls = nominal_calls(variant);
        let by_rate = calls / variant.plan.duration.secs() / LEAST_RATE;
        let mut most = by_rate.min(calls / LEAST_CALLS).min(smallest.0.into()) as u32;
        let mut ladder = Vec::new();
        while most >= LEAST_DIVISOR {
            let near = (most * 2 / 3).max(LEAST_DIVISOR)..=most;
            let near = near.rev().step_by(most.div_ceil(64) as usize);
            let rounded = near.map(|divisor| (divisor, variant.timeline.shrunk(divisor).rounding));
            let best = rounded.min_by(|a, b| a.1.total_cmp(&b.1));
            ladder.extend(best.filter(|it| it.1 <= MOST_ROUNDING).map(|it| Self(it.0)));
            most = ladder.last().map_or(most, |last: &Self| last.0.min(most)) / 2;
        }
        ladder
    }

    /// The smallest copy that behaves like `real`, a series of this variant at full size. It is
    /// [`Self::FULL`] if none does, or the system is small already.
    pub fn checked(
        variant: &Variant,
        smallest: Self,
        real: &Series,
        runner: &mut StudyRunner,
    ) -> Self {
        let real = course(real, &variant.plan, Self::FULL);
        let is_alike = |scale: &Self| {
            let copy = scale.copy(variant);
            let seeded =
                |seed| Some(Variant { seed: copy.seed.wrapping_add(seed), ..copy.clone() });
            let trials: Vec<_> = (0..SEEDS).map(seeded).collect();
            let courses =
                runner.measure(&trials, 0.0, |it, record| course(&record.series, &it.plan, *scale));
            courses.iter().flatten().any(|copy| real.iter().zip(copy).all(|it| agree(it.0, it.1)))
        };
        Self::ladder(variant, smallest).into_iter().find(is_alike).unwrap_or(Self::FULL)
    }

    /// Its counts are the real ones divided by the scale, and its shares and times about the same.
    /// It has no expectations, which may be of counts.
    pub fn copy(self, variant: &Variant) -> Variant {
        if self == Self::FULL {
            return variant.clone();
        }
        let timeline = Arc::new(variant.timeline.shrunk(self.0).timeline);
        let plan = Plan { graph: Graph::of(&timeline), ..variant.plan.clone() };
        Variant { plan, timeline, expect: Vec::new(), ..variant.clone() }
    }

    /// Whether a copy's series tells the real one. Instances and worker time are not in proportion.
    pub fn shows(column: SeriesColumn) -> bool {
        let of_instances = ["backends_", "crashes", "restarts", "ejections", "_work_s"];
        !of_instances.iter().any(|part| column.name().contains(part))
    }

    /// Whether rounding leaves the copy's caps and pools near their due. Where it does not, the copy
    /// says little about those settings.
    pub fn suits(self, variant: &Variant) -> bool {
        self == Self::FULL || variant.timeline.shrunk(self.0).rounding <= MOST_ROUNDING
    }
}

/// A closed loop's calls depend on the replies, and count as one a second here.
fn nominal_calls(variant: &Variant) -> f64 {
    let (phases, duration) = (&variant.timeline.phases, variant.plan.duration);
    let ends = phases.iter().skip(1).map(|phase| phase.at).chain([duration]);
    let mut calls = 0.0;
    for (phase, end) in phases.iter().zip(ends) {
        for group in &phase.settings.groups {
            let seconds = (end.min(duration).min(group.until) - phase.at.max(group.start)).secs();
            let (clients, part) = (f64::from(group.count), seconds / duration.secs());
            calls += match &group.arrival {
                Arrival::Poisson { per_second } | Arrival::Constant { per_second } => {
                    per_second * seconds
                }
                Arrival::Periodic { every, .. } => clients * seconds / every.secs(),
                Arrival::Loop { think, .. } => clients * seconds / think.mean().secs().max(1.0),
                Arrival::Trace(trace) => trace.calls.len() as f64 * part,
                _ => clients * part,
            };
        }
    }
    calls
}

/// The attempts and the successes in each stretch of a run, at full size.
fn course(series: &Series, plan: &Plan, scale: Scale) -> [Vec<f64>; 2] {
    let edge = |number: u64| Nanos(plan.duration.0 / STRETCHES * number);
    ["attempts", "succeeded"].map(|name| {
        let column = SeriesColumn::named(name).expect("it is a column");
        let means = column.means(series, plan.bin, (0..STRETCHES).map(|it| edge(it)..edge(it + 1)));
        means.into_iter().map(|mean| mean.unwrap_or(0.0) * f64::from(scale.0)).collect()
    })
}

fn agree(real: &[f64], copy: &[f64]) -> bool {
    let apart: f64 = real.iter().zip(copy).map(|(real, copy)| (real - copy).abs()).sum();
    apart <= ALIKE * real.iter().sum::<f64>()
}
