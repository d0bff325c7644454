//! A fault rather than a limit: the first so many attempts fail, and all later ones pass.

use super::limiter::{Decision, LimitKey, Limiter, Properties, Query, StateKey};
use crate::policy::keyed::Keyed;
use crate::policy::refusal::{RefusalSpec, RetryAfter};
use crate::policy::reply::ErrorCode;
use crate::policy::spread::Capacity;
use crate::units::Nanos;

#[derive(Clone, Debug, PartialEq)]
pub struct FailFirst {
    pub attempts: u32,
    /// A call's attempts come numbered, so they need no count here.
    pub of_each_call: bool,
}

impl Limiter for FailFirst {
    /// The attempts that each key has had failed.
    type State = Keyed<u32>;

    fn properties(&self, _: LimitKey) -> Properties {
        Properties {
            code: ErrorCode::Injected,
            refusal: RefusalSpec { retry_after: RetryAfter::None, ..RefusalSpec::BUSY },
            ..Properties::of_rate(0, Nanos::ZERO)
        }
    }

    fn capacity(&self, _: Nanos) -> Option<Capacity> {
        None
    }

    fn admit(&self, failed: &mut Self::State, query: Query) -> Decision {
        let fails = match self.of_each_call {
            true => u32::from(query.attempt) <= self.attempts,
            false => {
                Decision::count_up(failed.at(query.key.key), 1, self.attempts, Nanos::ZERO).admitted
            }
        };
        Decision { admitted: !fails, ..Decision::default() }
    }

    fn forget(&self, failed: &mut Self::State, key: StateKey) {
        failed.forget(key.key);
    }
}
