//! One call log from those of the shards.
//!
//! All counts are exact at the end of each tick. Only the order of calls within a tick is not known
//! across shards, so a miss keeps the place that it had, as a share, among its own shard's calls.

use rustc_hash::FxHashMap;

use crate::metrics::call_log::{CallLog, Misses, Tick};
use crate::units::Nanos;

/// The misses of one tick that need the same `within`.
struct MergedTick {
    misses: Misses,
    at: Nanos,
    /// The share of the tick's calls that ended before the first miss, and up to the last.
    from: f64,
    to: f64,
    /// The calls that are known to have come due in the tick after its last miss.
    due_later: u64,
}

#[derive(Default)]
pub struct LogMerger {
    sum: Option<CallLog>,
    ticks: FxHashMap<(u64, Nanos), MergedTick>,
    /// The latest failure that ended any shard's log.
    last_failure: Option<Nanos>,
}

impl LogMerger {
    pub fn add(&mut self, mut log: CallLog) {
        for (needs, tick) in std::mem::take(&mut log.ticks) {
            self.last_failure = self.last_failure.max(log.ends_in_failure.then_some(tick.at));
            let number = tick.at.0 >> log.tick_bits;
            let ((_, before), (due, after)) = (log.before(number), log.before(number + 1));
            let share = |place: u64| {
                place.saturating_sub(before) as f64 / after.saturating_sub(before).max(1) as f64
            };
            let (from, to) = (share(tick.first.saturating_sub(1)), share(tick.last));
            let due_later = due.saturating_sub(tick.due);
            let none = MergedTick { misses: Misses::NONE, at: tick.at, from, to, due_later };
            let sum = self.ticks.entry((number, needs)).or_insert(none);
            if tick.at > sum.at {
                (sum.at, sum.due_later) = (tick.at, due_later);
            }
            (sum.misses, sum.from, sum.to) =
                (sum.misses.and(tick.misses), sum.from.min(from), sum.to.max(to));
        }
        let Some(sum) = &mut self.sum else { return self.sum = Some(log) };
        let add = |a: (u64, u64), b: (u64, u64)| (a.0 + b.0, a.1 + b.1);
        let ticks = 1..=sum.by_tick.len().max(log.by_tick.len()) as u64;
        sum.by_tick = ticks.map(|tick| add(sum.before(tick), log.before(tick))).collect();
        sum.by_tenth = sum.by_tenth.iter().zip(&log.by_tenth).map(|(a, b)| add(*a, *b)).collect();
        (sum.due, sum.ended) = (sum.due + log.due, sum.ended + log.ended);
        sum.harm = sum.harm.zip(log.harm).map(|(sum, more)| sum.and(more));
        sum.last_due = sum.last_due.max(log.last_due);
        for (key, more) in log.open {
            sum.open.entry(key).and_modify(|open| *open = open.and(more)).or_insert(more);
        }
    }

    /// `last_success` is that of all the shards.
    pub fn finish(self, last_success: Option<Nanos>) -> Option<CallLog> {
        let mut log = self.sum?;
        let mut ticks = Vec::from_iter(self.ticks);
        ticks.sort_unstable_by_key(|tick| tick.0);
        for ((number, needs), MergedTick { misses, at, from, to, due_later }) in ticks {
            let ((_, before), (due, after)) = (log.before(number), log.before(number + 1));
            let calls = after.saturating_sub(before) as f64;
            let place = |share: f64| before + (share.min(1.0) * calls).round() as u64;
            let first = place(from) + 1;
            let (last, due) = (place(to).max(first), due.saturating_sub(due_later));
            log.ticks.push((needs, Tick { misses, first, last, at, due }));
        }
        log.ends_in_failure = self.last_failure.is_some() && self.last_failure >= last_success;
        Some(log)
    }
}
