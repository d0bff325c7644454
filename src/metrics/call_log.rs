//! What is kept of one group's calls, so that its health can be judged when the run is over.
//!
//! A call that is on time only moves a counter. The others are summed over short ticks, whose
//! length depends on the duration alone. So memory is bounded, and `bin` has no effect on health.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::harm::HarmLog;
use super::objective::{LEAST_WITHIN, Objective, longer_withins, two_digits_up};
use crate::policy::outcome::CallResult;
use crate::units::Nanos;

/// A run has at most 2 to this power ticks.
const TICKS_BITS: u32 = 15;
/// A tick is at least 2 to this power nanoseconds, which is 8 ms.
const SHORTEST_TICK_BITS: u32 = 23;

/// Some calls that failed, were late or are still open.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Misses {
    pub calls: u64,
    /// Seconds that the slow ones among them took in all.
    pub waited: f64,
    pub first_due: Nanos,
}

/// The misses that ended in one tick.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "SavedTick", into = "SavedTick")]
pub(super) struct Tick {
    pub misses: Misses,
    /// Their places among all calls that ended, from 1: the first's and the last's.
    pub first: u64,
    pub last: u64,
    /// When the last one ended, and how many calls had come due by then.
    pub at: Nanos,
    pub due: u64,
}

/// A shard saves tens of thousands, so their fields go without names.
type SavedTick = (u64, f64, Nanos, u64, u64, Nanos, u64);

impl From<SavedTick> for Tick {
    fn from((calls, waited, first_due, first, last, at, due): SavedTick) -> Self {
        Self { misses: Misses { calls, waited, first_due }, first, last, at, due }
    }
}

impl From<Tick> for SavedTick {
    fn from(Tick { misses, first, last, at, due }: Tick) -> Self {
        (misses.calls, misses.waited, misses.first_due, first, last, at, due)
    }
}

type OpenCalls = FxHashMap<(Nanos, u64), Misses>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallLog {
    /// `within`, or while that is unknown the least that it can be.
    limit: Nanos,
    limit_is_final: bool,
    pub(super) tick_bits: u32,
    pub(super) due: u64,
    pub(super) last_due: Nanos,
    pub(super) ended: u64,
    /// Whether the latest call to end failed.
    pub(super) ends_in_failure: bool,
    /// How many calls had come due, and how many had ended, after each tenth of the run.
    pub(super) by_tenth: Vec<(u64, u64)>,
    /// On a shard, the same after each tick, by which a merge places the other shards' misses.
    pub(super) by_tick: Vec<(u64, u64)>,
    /// Each with the `within` that its calls need to be on time.
    pub(super) ticks: Vec<(Nanos, Tick)>,
    /// The calls open at the end, by the `within` that they need and the tick they were due in.
    #[serde(serialize_with = "save_open", deserialize_with = "read_open")]
    pub(super) open: OpenCalls,
    /// Absent in a shard that was saved in format 2.
    #[serde(default)]
    pub(super) harm: Option<HarmLog>,
    /// The longer values of a final `within` by which the calls may be judged.
    #[serde(skip)]
    longer: [Nanos; 6],
}

fn save_open<S: serde::Serializer>(open: &OpenCalls, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(open)
}

fn read_open<'de, D: serde::Deserializer<'de>>(from: D) -> Result<OpenCalls, D::Error> {
    Vec::deserialize(from).map(OpenCalls::from_iter)
}

/// The length of a tick in a run of this duration.
pub(super) fn tick_length(duration: Nanos) -> Nanos {
    let duration_bits = duration.0.max(1).ilog2() + 1;
    Nanos(1 << duration_bits.saturating_sub(TICKS_BITS).max(SHORTEST_TICK_BITS))
}

impl Misses {
    pub const NONE: Self = Self { calls: 0, waited: 0.0, first_due: Nanos::NEVER };

    pub fn and(self, other: Self) -> Self {
        Self {
            calls: self.calls + other.calls,
            waited: self.waited + other.waited,
            first_due: self.first_due.min(other.first_due),
        }
    }
}

impl Tick {
    fn and(self, other: Self) -> Self {
        Self {
            misses: self.misses.and(other.misses),
            first: self.first.min(other.first),
            last: self.last.max(other.last),
            at: self.at.max(other.at),
            due: self.due.max(other.due),
        }
    }
}

impl CallLog {
    pub fn new(&Objective { within, patience, .. }: &Objective, duration: Nanos) -> Self {
        let mut longer = within.into_iter().flat_map(longer_withins);
        Self {
            harm: Some(HarmLog::new(patience, within.unwrap_or(LEAST_WITHIN), duration)),
            longer: std::array::from_fn(|_| longer.next().unwrap_or_default()),
            limit: within.unwrap_or(LEAST_WITHIN),
            limit_is_final: within.is_some(),
            tick_bits: tick_length(duration).0.ilog2(),
            due: 0,
            last_due: Nanos::ZERO,
            ended: 0,
            ends_in_failure: false,
            by_tenth: Vec::new(),
            by_tick: Vec::new(),
            ticks: Vec::new(),
            open: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn arrived(&mut self, due: Nanos) {
        (self.due, self.last_due) = (self.due + 1, due);
    }

    #[inline]
    pub fn ended(&mut self, due: Nanos, now: Nanos, result: CallResult) {
        self.ended += 1;
        self.ends_in_failure = !result.is_success();
        if let Some(harm) = &mut self.harm {
            harm.ended(due, now, result);
        }
        if !result.is_success() {
            self.miss(Nanos::NEVER, due, now);
        } else if now - due > self.limit {
            self.miss(self.needed_for(now - due), due, now);
        }
    }

    pub fn end_tenth(&mut self) {
        self.by_tenth.push((self.due, self.ended));
    }

    pub fn end_tick(&mut self) {
        self.by_tick.push((self.due, self.ended));
    }

    /// On a shard, how many calls had come due and how many had ended when a tick began.
    pub(super) fn before(&self, tick: u64) -> (u64, u64) {
        let Some(earlier) = tick.checked_sub(1) else { return (0, 0) };
        self.by_tick.get(earlier as usize).copied().unwrap_or((self.due, self.ended))
    }

    /// Whether a run of this duration could have made it.
    pub(super) fn is_sound(&self, duration: Nanos) -> bool {
        let missed = self.ticks.iter().map(|it| it.1.misses.calls).fold(0, u64::saturating_add);
        self.tick_bits == tick_length(duration).0.ilog2()
            && missed <= self.ended
            && self.ended <= self.due
            && self.by_tick.iter().all(|(due, ended)| ended <= due && *due <= self.due)
            && self.by_tenth.iter().all(|(due, ended)| ended <= due)
            && self.by_tenth.is_sorted_by_key(|tenth| tenth.1)
    }

    /// Notes a call that is still open when the run stops.
    pub fn left_open(&mut self, due: Nanos, now: Nanos) {
        let key = (self.needed_for(now - due + Nanos(1)), due.0 >> self.tick_bits);
        let one = self.one(due, now);
        self.open.entry(key).and_modify(|open| *open = open.and(one)).or_insert(one);
    }

    /// The ticks in which a call failed or was later than `within`, in order.
    pub(super) fn ticks(&self, within: Nanos) -> impl Iterator<Item = Tick> {
        let bits = self.tick_bits;
        self.ticks.chunk_by(move |a, b| a.1.at.0 >> bits == b.1.at.0 >> bits).filter_map(
            move |tick| tick.iter().filter(|it| it.0 > within).map(|it| it.1).reduce(Tick::and),
        )
    }

    /// The open calls that were due from about `from` on: those overdue, and how many are not yet.
    pub(super) fn open_since(&self, from: Nanos, within: Nanos) -> (Misses, u64) {
        let since = self.open.iter().filter(|open| open.1.first_due >= from);
        since.fold((Misses::NONE, 0), |(overdue, young), (key, open)| match key.0 > within {
            true => (overdue.and(*open), young),
            false => (overdue, young + open.calls),
        })
    }

    /// The open calls that are not overdue yet, by the tick in which they came due.
    pub(super) fn young(&self, within: Nanos) -> impl Iterator<Item = &Misses> {
        self.open.iter().filter(move |open| open.0.0 <= within).map(|open| open.1)
    }

    /// The least `within` that a call of this age meets, as finely as that can still matter.
    fn needed_for(&self, age: Nanos) -> Nanos {
        match (age <= self.limit, self.limit_is_final) {
            (true, _) => Nanos::ZERO,
            (false, true) => self.longer.into_iter().find(|it| *it >= age).unwrap_or(Nanos::NEVER),
            (false, false) => two_digits_up(age),
        }
    }

    #[inline]
    fn one(&self, due: Nanos, now: Nanos) -> Misses {
        let waited = if now - due >= self.limit { (now - due).secs() } else { 0.0 };
        Misses { calls: 1, waited, first_due: due }
    }

    fn miss(&mut self, needs: Nanos, due: Nanos, now: Nanos) {
        let (misses, place, bits) = (self.one(due, now), self.ended, self.tick_bits);
        let one = Tick { misses, first: place, last: place, at: now, due: self.due };
        let mut current =
            self.ticks.iter_mut().rev().take_while(|it| it.1.at.0 >> bits >= now.0 >> bits);
        match current.find(|it| it.0 == needs) {
            Some((_, tick)) => *tick = tick.and(one),
            None => self.ticks.push((needs, one)),
        }
    }
}
