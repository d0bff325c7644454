//! What a client group is promised: a service-level objective.

use serde::{Deserialize, Serialize};

use super::harm::DEFAULT_PATIENCE;
use crate::units::Nanos;

/// Fewer calls than this prove nothing, good or bad.
pub const FEW_CALLS: u64 = 10;
/// The default `within` is this many times an idle system's p99 latency.
const TIMES_IDLE: u64 = 5;
/// And it is never less than this.
pub(super) const LEAST_WITHIN: Nanos = Nanos::SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Objective {
    /// A call is on time if it succeeds this soon after it was due. Against a real target the
    /// default is known only once the baseline has run.
    pub within: Option<Nanos>,
    /// The share of calls that must be on time.
    pub success: f64,
    /// The share of the affected calls that may be open and overdue at the end.
    pub waiting: f64,
    /// Whether the group counts toward the run's health and the ranking.
    pub judged: bool,
    /// Whether each client waits for one call before it makes the next.
    pub closed_loop: bool,
    /// The wait at which a success does half the harm of a failure.
    #[serde(default = "default_patience")]
    pub patience: Nanos,
    /// Whether work that is done twice counts as a lost call.
    #[serde(default)]
    pub counts_duplicates: bool,
    /// Whether the calls are those by which connected clients come back. They are judged by client.
    #[serde(default)]
    pub handshakes: bool,
}

fn default_patience() -> Nanos {
    DEFAULT_PATIENCE
}

impl Objective {
    /// Whether health and harm mean the same under both.
    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        let asked = |it: &Self| (it.within, it.success, it.waiting, it.patience);
        asked(self) == asked(other)
    }
}

/// The default `within` for a system with this p99 latency when idle.
pub fn default_within(idle_p99: Nanos) -> Nanos {
    two_digits_up(idle_p99.times(TIMES_IDLE)).max(LEAST_WITHIN)
}

/// Every default `within` has two digits, so a latency rounded this way is judged exactly.
pub(super) fn two_digits_up(time: Nanos) -> Nanos {
    time.ceil_to(Nanos(10u64.pow(time.0.max(10).ilog10() - 1)))
}

/// The round values above a `within`, up to about ten times it, by which a saved run is judged too.
pub(super) fn longer_withins(within: Nanos) -> impl Iterator<Item = Nanos> {
    const ROUND: [u64; 6] = [10, 15, 20, 30, 50, 70];
    let unit = 10u64.pow(within.0.max(10).ilog10() - 1);
    let round = [unit, unit * 10].into_iter().flat_map(|unit| ROUND.map(|it| Nanos(it * unit)));
    round.filter(move |longer| *longer > within).take(ROUND.len())
}

/// The least `within` by which runs that were saved with these can all be judged.
pub(super) fn common_within(own: &[Nanos]) -> Option<Nanos> {
    let longest = *own.iter().max()?;
    let suits = |common: &Nanos| {
        own.iter().all(|own| own == common || longer_withins(*own).any(|it| it == *common))
    };
    [longest].into_iter().chain(longer_withins(longest)).find(suits)
}
