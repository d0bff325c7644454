//! nginx's `limit_conn`: a cap on requests in progress, in a zone that holds only so many keys.

use super::limiter::{Decision, Ended, LimitKey, Limiter, Permit, Properties, Query};
use crate::policy::keyed::Keyed;
use crate::policy::refusal::RefusalSpec;
use crate::policy::reply::ErrorCode;
use crate::policy::spread::Capacity;
use crate::units::Nanos;

#[derive(Clone, Debug, PartialEq)]
pub struct NginxConn {
    pub max: u32,
    /// Keys that the zone holds.
    pub capacity: usize,
    /// A what-if: a full zone lets new keys through unlimited.
    pub fail_open: bool,
}

#[derive(Debug, Default)]
pub struct Zones {
    /// By replica.
    keys_held: Keyed<usize>,
    /// A key's requests, and whether it has an entry. One that a full zone let through has none.
    in_progress: Keyed<(u32, bool)>,
}

impl Limiter for NginxConn {
    type State = Zones;

    fn properties(&self, _: LimitKey) -> Properties {
        Properties {
            code: ErrorCode::ConcurrencyLimited,
            refusal: RefusalSpec::NGINX,
            permit: Permit::UntilCallerLeaves,
            skips_empty_key: true,
            allowance: (self.max, Nanos::ZERO),
        }
    }

    fn capacity(&self, latency: Nanos) -> Option<Capacity> {
        Capacity::of(self.max, latency)
    }

    fn admit(&self, zones: &mut Zones, Query { key, .. }: Query) -> Decision {
        let keys = zones.keys_held.at(key.replica.into());
        let (count, entered) = zones.in_progress.at(key.key);
        if !*entered && *keys >= self.capacity {
            let max = if self.fail_open { u32::MAX } else { 0 };
            return Decision { evictions: 1, ..Decision::count_up(count, 1, max, Nanos::ZERO) };
        }
        *keys += usize::from(!std::mem::replace(entered, true));
        Decision::count_up(count, 1, self.max, Nanos::ZERO)
    }

    fn on_complete(&self, zones: &mut Zones, Ended { key, .. }: Ended) {
        let (count, entered) = zones.in_progress.at(key.key);
        *count -= 1;
        if *count == 0 && std::mem::take(entered) {
            *zones.keys_held.at(key.replica.into()) -= 1;
        }
    }

    fn prefetch(&self, zones: &Zones, clients: &[u32]) {
        zones.in_progress.prefetch(clients);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::limit::limiter::StateKey;
    use crate::policy::outcome::Outcome;

    fn ended(key: StateKey) -> Ended {
        let (latency, now, priority) = Default::default();
        Ended { key, priority, latency, outcome: Outcome::OK, now }
    }

    #[test]
    fn a_full_zone_refuses_new_keys_until_one_leaves() {
        let rule = NginxConn { max: 5, capacity: 2, fail_open: false };
        let mut zones = Zones::default();
        let query = |key| Query { key: StateKey { replica: 0, key }, ..Query::default() };
        let seen = [0, 1, 2, 1].map(|key| rule.admit(&mut zones, query(key)).admitted);
        assert_eq!(seen, [true, true, false, true]);
        rule.on_complete(&mut zones, ended(query(0).key));
        assert!(rule.admit(&mut zones, query(2)).admitted);
    }
}
