//! Token buckets that share one rate.
//!
//! All keys are measured against one meter of the tokens issued so far, so a key's state is one
//! number and a change of rate touches no key.

use super::keyed::Keyed;
use crate::units::Nanos;

#[derive(Debug, Default)]
pub struct TokenBuckets {
    per_nano: f64,
    since: Nanos,
    issued_before: f64,
    /// The meter reading at which each key's bucket is full.
    full_at: Keyed<f64>,
}

/// The answer to one request for a token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Taken {
    pub granted: bool,
    pub left: f64,
}

impl TokenBuckets {
    pub fn set_rate(&mut self, per_second: f64, now: Nanos) {
        self.issued_before = self.issued(now);
        self.since = now;
        self.per_nano = per_second / 1e9;
    }

    #[inline]
    pub fn take(&mut self, key: u64, burst: f64, now: Nanos) -> Taken {
        let issued = self.issued(now);
        // Times are rounded to a nanosecond, so a token that close counts as there.
        let slack = self.per_nano + issued * f64::EPSILON * 4.0;
        let full_at = self.full_at.at(key);
        // An event may have made the bucket smaller than what it lacks.
        let missing = (*full_at - issued).clamp(0.0, burst + slack);
        let granted = missing + 1.0 <= burst + slack;
        let missing = missing + f64::from(u8::from(granted));
        *full_at = issued + missing;
        Taken { granted, left: burst - missing }
    }

    /// How long `tokens` take to come; never, at a rate of zero.
    #[inline]
    pub fn time_for(&self, tokens: f64) -> Nanos {
        Nanos((tokens / self.per_nano + 0.001) as u64)
    }

    #[inline]
    pub fn prefetch(&self, client: u32) {
        self.full_at.prefetch(client);
    }

    pub fn forget(&mut self, key: u64) {
        self.full_at.forget(key);
    }

    #[inline]
    fn issued(&self, now: Nanos) -> f64 {
        self.issued_before + (now - self.since).0 as i64 as f64 * self.per_nano
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bucket(per_second: f64) -> TokenBuckets {
        let mut bucket = TokenBuckets::default();
        bucket.set_rate(per_second, Nanos::ZERO);
        bucket
    }

    #[test]
    fn starts_full_and_earns_nothing_beyond_its_burst() {
        let mut bucket = bucket(10.0);
        for now in [Nanos::ZERO, Nanos::from_secs(3600)] {
            assert_eq!((0..20).filter(|_| bucket.take(0, 5.0, now).granted).count(), 5);
        }
    }

    #[test]
    fn traffic_at_exactly_the_rate_is_never_refused() {
        let mut bucket = bucket(3.0);
        for n in 0..300_000 {
            assert!(
                bucket.take(0, 1.0, Nanos::from_secs_f64(f64::from(n) / 3.0)).granted,
                "request {n}"
            );
        }
    }

    #[test]
    fn a_new_rate_applies_only_from_when_it_is_set() {
        let mut bucket = bucket(1.0);
        while bucket.take(0, 100.0, Nanos::ZERO).granted {}
        bucket.set_rate(10.0, Nanos::from_secs(2));
        let now = Nanos::from_secs(3);
        assert_eq!((0..100).filter(|_| bucket.take(0, 100.0, now).granted).count(), 12);
    }
}
