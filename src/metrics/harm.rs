//! Harm: one number for how users fared.
//!
//! A call that fails, or is open and overdue at the end, counts 1. One that succeeds after waiting
//! w counts w / (w + patience). So a late success is better than a failure, and later is worse.
//! A connected client counts as one call, which waited for as long as it was ever offline.

use std::ops::Add;

use serde::{Deserialize, Serialize};

use super::difference::{Difference, SeedValue, mean};
use crate::model::clients::{Presence, Status};
use crate::model::settings::Priority;
use crate::policy::outcome::CallResult;
use crate::units::Nanos;

pub const DEFAULT_PATIENCE: Nanos = Nanos::from_secs(30);
/// A gap matters above this share of the larger value, and a gap in harm also above this much.
const RELATIVE_GAP: f64 = 0.1;
const LEAST_GAP: f64 = 0.001;
/// Harm is summed in whole parts of a call, so that shards add up to exactly the same.
const PARTS: f64 = (1 << 28) as f64;

/// What some calls came to, in calls. Both may be weighed by priority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Harm {
    pub lost: f64,
    pub calls: f64,
}

impl Harm {
    pub fn of_wait(wait: Nanos, patience: Nanos) -> f64 {
        let wait = wait.0 as f64;
        wait / (wait + patience.0 as f64)
    }

    pub(super) fn of_failures(calls: u64) -> Self {
        Self { lost: calls as f64, calls: calls as f64 }
    }

    /// Work that is done many times over cannot cost more than all the calls.
    pub fn share(self) -> Option<f64> {
        (self.calls > 0.0).then(|| (self.lost / self.calls).min(1.0))
    }

    pub(super) fn weighed(self, weight: f64) -> Self {
        Self { lost: self.lost * weight, calls: self.calls * weight }
    }

    /// What one call of this priority weighs in the harm of a whole run.
    pub fn weight(priority: Priority) -> f64 {
        match priority {
            Priority::Critical => 10.0,
            Priority::Normal => 1.0,
            Priority::Sheddable => 0.1,
        }
    }

    /// Whether two harms are far enough apart to matter, chance aside.
    pub fn gap_matters(a: f64, b: f64) -> bool {
        (a - b).abs() > LEAST_GAP.max(RELATIVE_GAP * a.max(b))
    }

    /// Whether the first harm is the lower by a gap that matters and is no chance.
    pub fn is_clearly_lower(ours: &[SeedValue], theirs: &[SeedValue]) -> bool {
        let matters = |(ours, theirs)| ours < theirs && Self::gap_matters(ours, theirs);
        mean(ours).zip(mean(theirs)).is_some_and(matters)
            && Difference::between(ours, theirs).and_then(|gap| gap.is_clear()) == Some(true)
    }
}

impl Add for Harm {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { lost: self.lost + other.lost, calls: self.calls + other.calls }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Sum {
    parts: u64,
    calls: u64,
}

impl Sum {
    #[inline]
    fn one(harm: f64) -> Self {
        Self { parts: u64::from((harm * PARTS) as u32), calls: 1 }
    }

    fn harm(self) -> Harm {
        Harm { lost: self.parts as f64 / PARTS, calls: self.calls as f64 }
    }

    #[inline]
    fn add(&mut self, more: Self) {
        self.parts = self.parts.saturating_add(more.parts);
        self.calls += more.calls;
    }
}

/// The harm of the calls that have ended: those outside the run's last tenth, and those in it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct HarmLog {
    patience: Nanos,
    /// It ends `within` early, or calls that fail slowly would be missing from it.
    pub last_tenth_begins: Nanos,
    last_tenth_ends: Nanos,
    sums: [Sum; 2],
    /// For handshakes: of the clients that have no call open at the end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    by_client: Option<Sum>,
}

impl HarmLog {
    pub fn new(patience: Nanos, within: Nanos, duration: Nanos) -> Self {
        Self {
            patience,
            last_tenth_begins: duration.scaled(0.9) - within,
            last_tenth_ends: duration - within,
            sums: Default::default(),
            by_client: None,
        }
    }

    #[inline]
    pub fn ended(&mut self, due: Nanos, now: Nanos, result: CallResult) {
        let harm = if result.is_success() { Harm::of_wait(now - due, self.patience) } else { 1.0 };
        let is_last = (self.last_tenth_begins..=self.last_tenth_ends).contains(&due);
        self.sums[usize::from(is_last)].add(Sum::one(harm));
    }

    pub fn count_by_client(&mut self, presence: &Presence) {
        let sum = self.by_client.insert(Sum::default());
        for (status, offline) in presence.clients() {
            match status {
                Status::Connected => sum.add(Sum::one(Harm::of_wait(offline, self.patience))),
                Status::Stranded => sum.add(Sum::one(1.0)),
                Status::Reconnecting => {}
            }
        }
    }

    pub fn and(mut self, other: Self) -> Self {
        self.sums.iter_mut().zip(other.sums).for_each(|(sum, more)| sum.add(more));
        self.by_client.iter_mut().zip(other.by_client).for_each(|(sum, more)| sum.add(more));
        self
    }

    pub fn of_waits(&self, calls: u64, wait: Nanos) -> Harm {
        Harm { lost: calls as f64 * Harm::of_wait(wait, self.patience), calls: calls as f64 }
    }

    pub fn of_all(&self) -> Harm {
        self.by_client.map_or(self.sums[0].harm() + self.sums[1].harm(), Sum::harm)
    }

    pub fn of_last_tenth(&self) -> Harm {
        Sum { calls: self.by_client.unwrap_or(self.sums[1]).calls, ..self.sums[1] }.harm()
    }
}
