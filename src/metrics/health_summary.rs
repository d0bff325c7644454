//! What is kept of a client group's health once [`super::health`] has judged it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::harm::Harm;
use crate::units::Nanos;

/// How a group stands at the end, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// Its calls are on time again.
    Serving,
    /// Its calls have stopped coming, and enough of them succeeded.
    Drained,
    /// There are no breaches of late, but the calls do not show that it works.
    Unproven,
    /// Its trouble has kept coming back after lulls as long as the last.
    Recurring,
    /// There was a breach in the last tenth of the run.
    Breaching,
    /// Too many calls are open and overdue.
    Stuck,
    /// Too many connected clients are offline, and most of them have given up.
    Stranded,
}

/// Why some calls have no health.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Undecided {
    /// The run ended before they had had their time, so it cannot be said to have recovered.
    CutOff,
    /// They are too few to tell, and are left out of the run's health.
    TooFew,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    pub ending: Ending,
    /// Absent unless it recovered.
    pub recovery_time: Option<Nanos>,
    /// The longest after any one fault. Absent unless it recovered.
    pub slowest_recovery: Option<Nanos>,
    /// How many times its trouble came, if the run ends before another time would be due.
    pub recurrences: Option<u64>,
    pub falling_behind: bool,
    pub unhealthy_seconds: u64,
    pub first_breach: Option<Nanos>,
    pub last_breach: Option<Nanos>,
}

/// One part's calls under one `within`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub(super) within: Nanos,
    pub(super) cut_off: u64,
    pub(super) on_time: u64,
    pub(super) health: Result<Health, Undecided>,
    /// In whole seconds.
    pub(super) unhealthy: Vec<Range<u64>>,
    /// These two are absent in shards that were saved in format 2.
    pub(super) harm: Option<Harm>,
    pub(super) last_tenth: Option<Harm>,
}

impl Health {
    pub fn recovered(&self) -> bool {
        self.ending <= Ending::Drained
    }

    /// The ranges are of whole seconds, and do not overlap.
    pub(super) fn unhealthy_in(self, ranges: &[Range<u64>]) -> Self {
        Self { unhealthy_seconds: ranges.iter().map(|it| it.end - it.start).sum(), ..self }
    }

    /// The worse of two, but for the unhealthy seconds, which may overlap.
    pub(super) fn worse(self, other: Self) -> Self {
        Self {
            ending: self.ending.max(other.ending),
            recovery_time: self.recovery_time.zip(other.recovery_time).map(|(a, b)| a.max(b)),
            slowest_recovery: self
                .slowest_recovery
                .zip(other.slowest_recovery)
                .map(|(a, b)| a.max(b)),
            recurrences: self.recurrences.max(other.recurrences),
            falling_behind: self.falling_behind || other.falling_behind,
            first_breach: self.first_breach.into_iter().chain(other.first_breach).min(),
            last_breach: self.last_breach.max(other.last_breach),
            ..self
        }
    }
}

/// The fewest ranges that cover the same numbers, in order.
pub(super) fn covered(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    ranges
}
