//! What every kind of limit has in common.

use std::fmt::Debug;

use crate::policy::outcome::Outcome;
use crate::policy::priority::Priority;
use crate::policy::refusal::RefusalSpec;
use crate::policy::reply::ErrorCode;
use crate::policy::spread::Capacity;
use crate::units::Nanos;

/// One kind of limit. The type holds its settings, which an event may replace; its state stays.
pub trait Limiter {
    type State: Debug + Default;

    fn properties(&self, key: LimitKey) -> Properties;

    /// How fast one key can be admitted, when a request lasts `latency`. `None` if unbounded.
    fn capacity(&self, latency: Nanos) -> Option<Capacity>;

    /// Takes up new settings.
    fn configure(&self, _: &mut Self::State, _now: Nanos) {}

    /// Decides on a request, and charges it unless the limiter has a [`Self::commit`].
    fn admit(&self, state: &mut Self::State, query: Query) -> Decision;

    /// Charges a request that the limits judged with this one have all admitted. Gives its delay.
    fn commit(&self, _: &mut Self::State, _: StateKey, _now: Nanos) -> Nanos {
        Nanos::ZERO
    }

    /// Hears of the end of an admitted request, unless its permit is [`Permit::None`].
    fn on_complete(&self, _: &mut Self::State, _: Ended) {}

    /// Where a limit that moves stands now, as a mean over its keys.
    fn level(&self, _: &Self::State) -> Option<f64> {
        None
    }

    /// Wipes a key, so that its number can go to another client. Permits drain by themselves.
    fn forget(&self, _: &mut Self::State, _: StateKey) {}

    fn prefetch(&self, _: &Self::State, _clients: &[u32]) {}
}

/// What a limit's settings alone decide.
#[derive(Clone, Copy, Debug)]
pub struct Properties {
    pub code: ErrorCode,
    /// What `"auto"` means for its refusals.
    pub refusal: RefusalSpec,
    pub permit: Permit,
    /// Whether a client with an empty key passes unlimited.
    pub skips_empty_key: bool,
    /// The allowance and its window, as rate-limit headers state them.
    pub allowance: (u32, Nanos),
}

impl Properties {
    /// Of a limit that counts arrivals, and answers 429 with the time of its reset.
    pub fn of_rate(limit: u32, window: Nanos) -> Self {
        Self {
            code: ErrorCode::RateLimited,
            refusal: RefusalSpec::THROTTLED,
            permit: Permit::None,
            skips_empty_key: false,
            allowance: (limit, window),
        }
    }
}

/// How long an admitted request counts against a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permit {
    None,
    UntilWorkEnds,
    UntilCallerLeaves,
}

/// Who shares one allowance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum LimitKey {
    Global,
    Group,
    Client,
    /// Only for `fail_first`.
    Call,
}

/// What a limit or a throttle counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Unit {
    Requests,
    Cost,
}

/// Whose allowance a request draws on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StateKey {
    /// The instance that keeps the state; 0 for a shared limit.
    pub replica: u32,
    pub key: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Query {
    pub key: StateKey,
    pub now: Nanos,
    /// The same for all requests, unless the limit sheds by priority.
    pub priority: Priority,
    /// Absent where the limit counts requests.
    pub cost: Option<u32>,
    /// The request's place in its call.
    pub attempt: u8,
    /// Whether anyone reads `remaining` and `reset_after`, of an admission and of a refusal.
    pub detail_if_admitted: bool,
    pub detail_if_refused: bool,
}

impl Query {
    /// What it takes of an allowance.
    #[inline]
    pub fn amount(&self) -> u32 {
        self.cost.unwrap_or(1)
    }
}

/// An admitted request that no longer counts.
#[derive(Clone, Copy, Debug)]
pub struct Ended {
    pub key: StateKey,
    pub priority: Priority,
    pub latency: Nanos,
    pub outcome: Outcome,
    pub now: Nanos,
}

/// A limiter's answer to one request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    pub admitted: bool,
    pub remaining: u32,
    /// How long until more is allowed, or until a refused request fits. `Nanos::NEVER` if waiting
    /// does not help.
    pub reset_after: Nanos,
    /// Keys that a full table forgot, turned away or let through because of this request.
    pub evictions: u32,
}

impl Decision {
    /// Of a cap that has this much room left after a request, or had none for it.
    #[inline]
    pub fn of_room(room: Option<u32>) -> Self {
        Self { admitted: room.is_some(), remaining: room.unwrap_or(0), ..Self::default() }
    }

    /// Admits a request and adds its `amount` to `count`, if that stays within `limit`.
    #[inline]
    pub fn count_up(count: &mut u32, amount: u32, limit: u32, reset_after: Nanos) -> Self {
        let admitted = amount <= limit.saturating_sub(*count);
        *count += amount * u32::from(admitted);
        Self { admitted, remaining: limit.saturating_sub(*count), reset_after, evictions: 0 }
    }
}
