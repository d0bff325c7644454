//! So many requests, or so much cost, in all. Waiting never helps.

use super::limiter::{Decision, LimitKey, Limiter, Properties, Query, StateKey};
use crate::policy::keyed::Keyed;
use crate::policy::refusal::{RefusalSpec, RetryAfter};
use crate::policy::reply::ErrorCode;
use crate::policy::spread::Capacity;
use crate::units::Nanos;

#[derive(Clone, Debug, PartialEq)]
pub struct Spend {
    pub limit: u32,
}

impl Limiter for Spend {
    type State = Keyed<u32>;

    fn properties(&self, _: LimitKey) -> Properties {
        Properties {
            code: ErrorCode::SpendLimit,
            refusal: RefusalSpec { retry_after: RetryAfter::None, ..RefusalSpec::THROTTLED },
            ..Properties::of_rate(self.limit, Nanos::ZERO)
        }
    }

    fn capacity(&self, _: Nanos) -> Option<Capacity> {
        None
    }

    #[inline]
    fn admit(&self, spent: &mut Self::State, query: Query) -> Decision {
        Decision::count_up(spent.at(query.key.key), query.amount(), self.limit, Nanos::NEVER)
    }

    fn forget(&self, spent: &mut Self::State, key: StateKey) {
        spent.forget(key.key);
    }

    fn prefetch(&self, spent: &Self::State, clients: &[u32]) {
        spent.prefetch(clients);
    }
}
