//! A quota: so many requests, or so much cost, in each window, with the windows fixed from time zero.

use super::limiter::{Decision, LimitKey, Limiter, Properties, Query, StateKey};
use crate::policy::keyed::Keyed;
use crate::policy::refusal::{HintFormat, RefusalSpec};
use crate::policy::reply::ErrorCode;
use crate::policy::spread::Capacity;
use crate::units::Nanos;

#[derive(Clone, Debug, PartialEq)]
pub struct FixedWindow {
    pub limit: u32,
    pub window: Nanos,
}

impl Limiter for FixedWindow {
    /// When each key's window ends, and its count in it.
    type State = Keyed<(Nanos, u32)>;

    fn properties(&self, _: LimitKey) -> Properties {
        Properties {
            code: ErrorCode::QuotaExceeded,
            refusal: RefusalSpec { format: HintFormat::Date, ..RefusalSpec::THROTTLED },
            ..Properties::of_rate(self.limit, self.window)
        }
    }

    fn capacity(&self, _: Nanos) -> Option<Capacity> {
        Capacity::of(self.limit, self.window)
    }

    #[inline]
    fn admit(&self, windows: &mut Self::State, query: Query) -> Decision {
        let Query { key, now, .. } = query;
        let (ends, used) = windows.at(key.key);
        if *ends <= now {
            (*ends, *used) = (now.next_multiple(self.window), 0);
        }
        Decision::count_up(used, query.amount(), self.limit, *ends - now)
    }

    fn forget(&self, windows: &mut Self::State, key: StateKey) {
        windows.forget(key.key);
    }

    fn prefetch(&self, windows: &Self::State, clients: &[u32]) {
        windows.prefetch(clients);
    }
}
