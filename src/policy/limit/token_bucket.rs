//! Token buckets that share one rate.
//!
//! All keys are measured against one running total of the tokens issued so far, so a key's state
//! is one number and a change of rate touches no key.

use super::limiter::{Decision, LimitKey, Limiter, Properties, Query, StateKey};
use crate::policy::keyed::Keyed;
use crate::policy::spread::Capacity;
use crate::units::Nanos;

#[derive(Clone, Debug, PartialEq)]
pub struct TokenBucket {
    pub per_second: f64,
    pub burst: f64,
}

#[derive(Debug, Default)]
pub struct Buckets {
    per_nano: f64,
    since: Nanos,
    issued_before: f64,
    /// The total issued at which each key's bucket is full.
    full_at: Keyed<f64>,
}

impl Buckets {
    #[inline]
    fn issued(&self, now: Nanos) -> f64 {
        self.issued_before + (now - self.since).0 as i64 as f64 * self.per_nano
    }
}

impl Limiter for TokenBucket {
    type State = Buckets;

    fn properties(&self, _: LimitKey) -> Properties {
        Properties::of_rate(self.burst as u32, Nanos::from_secs_f64(self.burst / self.per_second))
    }

    fn capacity(&self, _: Nanos) -> Option<Capacity> {
        Some(Capacity { per_second: self.per_second, burst: self.burst })
    }

    fn configure(&self, buckets: &mut Buckets, now: Nanos) {
        buckets.issued_before = buckets.issued(now);
        (buckets.since, buckets.per_nano) = (now, self.per_second / 1e9);
    }

    #[inline]
    fn admit(&self, buckets: &mut Buckets, query: Query) -> Decision {
        let issued = buckets.issued(query.now);
        // Times are rounded to a nanosecond, so a token that close counts as there.
        let room = self.burst + (buckets.per_nano + issued * f64::EPSILON * 4.0);
        let full_at = buckets.full_at.at(query.key.key);
        // An event may have made the bucket smaller than what it lacks.
        let missing = (*full_at - issued).clamp(0.0, room);
        let amount = f64::from(query.amount());
        let admitted = missing + amount <= room;
        let missing = missing + if admitted { amount } else { 0.0 };
        *full_at = issued + missing;
        if !(if admitted { query.detail_if_admitted } else { query.detail_if_refused }) {
            return Decision { admitted, ..Decision::default() };
        }
        let left = self.burst - missing;
        let remaining = (left + 1e-6) as u32;
        let wanted = if admitted { f64::from(remaining) + 1.0 } else { amount };
        // At a rate of zero this saturates to never.
        let wait = ((wanted - left) / buckets.per_nano + 0.001) as u64;
        Decision { admitted, remaining, reset_after: Nanos(wait), evictions: 0 }
    }

    fn forget(&self, buckets: &mut Buckets, key: StateKey) {
        buckets.full_at.forget(key.key);
    }

    fn prefetch(&self, buckets: &Buckets, clients: &[u32]) {
        buckets.full_at.prefetch(clients);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bucket(per_second: f64, burst: f64) -> (TokenBucket, Buckets) {
        let (rule, mut buckets) = (TokenBucket { per_second, burst }, Buckets::default());
        rule.configure(&mut buckets, Nanos::ZERO);
        (rule, buckets)
    }

    fn admitted((rule, buckets): &mut (TokenBucket, Buckets), asked: u32, now: Nanos) -> usize {
        let query = Query { now, ..Query::default() };
        (0..asked).filter(|_| rule.admit(buckets, query).admitted).count()
    }

    #[test]
    fn starts_full_and_earns_nothing_beyond_its_burst() {
        let mut bucket = bucket(10.0, 5.0);
        for now in [Nanos::ZERO, Nanos::from_secs(3600)] {
            assert_eq!(admitted(&mut bucket, 20, now), 5);
        }
    }

    #[test]
    fn traffic_at_exactly_the_rate_is_never_refused() {
        let mut bucket = bucket(3.0, 1.0);
        for n in 0..300_000 {
            assert_eq!(
                admitted(&mut bucket, 1, Nanos::from_secs_f64(f64::from(n) / 3.0)),
                1,
                "{n}"
            );
        }
    }

    #[test]
    fn a_new_rate_applies_only_from_when_it_is_set() {
        let mut bucket = bucket(1.0, 100.0);
        admitted(&mut bucket, 100, Nanos::ZERO);
        bucket.0.per_second = 10.0;
        bucket.0.configure(&mut bucket.1, Nanos::from_secs(2));
        assert_eq!(admitted(&mut bucket, 100, Nanos::from_secs(3)), 12);
    }
}
