//! The share of a cache's latest lookups that missed. Capacity is reckoned from it.

use super::tally::ServerTally;
use crate::units::{Nanos, Share};

/// A measurement ends at whichever of these comes first.
const MISSES: u64 = 100;
const LOOKUPS: u64 = 2000;
const LONGEST: Nanos = Nanos::from_secs(5);

#[derive(Debug, Default)]
pub struct MissShare {
    /// Absent until the first measurement has ended.
    pub latest: Option<f64>,
    /// When the one under way began, and the counts then.
    began: Nanos,
    before: ServerTally,
}

impl MissShare {
    /// True if the share has changed.
    pub fn measure(&mut self, tally: &ServerTally, now: Nanos) -> bool {
        let new = *tally - self.before;
        let lookups = new.cache_hits + new.cache_misses + new.cache_coalesced + new.cache_stale;
        let is_enough =
            new.cache_misses >= MISSES || lookups >= LOOKUPS || now - self.began >= LONGEST;
        if lookups == 0 || !is_enough {
            return false;
        }
        let latest = Some(new.cache_misses as f64 / lookups as f64);
        std::mem::replace(self, Self { latest, began: now, before: *tally }).latest != latest
    }

    /// Takes in a flush at once, since earlier lookups say nothing about the entries that it took.
    pub fn flush(&mut self, lost: Share, tally: &ServerTally, now: Nanos) {
        let latest = Some(lost.0 + (1.0 - lost.0) * self.latest.unwrap_or(0.0));
        *self = Self { latest, began: now, before: *tally };
    }
}
