//! Server-side limits. Each kind is one [`Limiter`] in one file, and one line of the list here.

pub(crate) mod adaptive;
pub(crate) mod aimd;
pub(crate) mod concurrency;
pub(crate) mod fail_first;
pub(crate) mod fixed_window;
pub(crate) mod gradient;
mod limiter;
pub(crate) mod nginx_conn;
pub(crate) mod nginx_req;
mod nginx_zone;
pub(crate) mod sliding_window;
pub(crate) mod spend;
pub(crate) mod token_bucket;

pub use limiter::LimitKey;
pub(crate) use limiter::{Decision, Ended, Limiter, Permit, Properties, Query, StateKey, Unit};

use super::refusal::RefusalSpec;
use super::reply::Dialect;
use super::spread::Capacity;
use crate::units::Nanos;

/// Declares the enums of all limiters, so that the hot path needs no virtual call.
macro_rules! limiters {
    ($($kind:ident($rule:ty),)*) => {
        /// What a scenario calls each limiter.
        #[derive(Clone, Copy, strum::VariantArray, strum::VariantNames, strum::AsRefStr)]
        #[strum(serialize_all = "snake_case")]
        pub enum LimitKind { $($kind,)* }

        /// A limiter's settings.
        #[derive(Clone, Debug, PartialEq)]
        pub enum LimitRule { $($kind($rule),)* }

        /// A limiter's settings with its state. The methods are those of [`Limiter`].
        #[derive(Debug)]
        pub enum AnyLimiter { $($kind($rule, <$rule as Limiter>::State),)* }

        impl LimitRule {
            pub fn properties(&self, key: LimitKey) -> Properties {
                match self { $(Self::$kind(rule) => rule.properties(key),)* }
            }

            pub fn capacity(&self, latency: Nanos) -> Option<Capacity> {
                match self { $(Self::$kind(rule) => rule.capacity(latency),)* }
            }

            /// A limiter that has seen nothing yet, and is still to be configured.
            pub fn start(&self) -> AnyLimiter {
                match self {
                    $(Self::$kind(rule) => AnyLimiter::$kind(rule.clone(), Default::default()),)*
                }
            }
        }

        impl AnyLimiter {
            /// Takes up new settings of the same kind.
            pub fn configure(&mut self, new: &LimitRule, now: Nanos) {
                $(if let (Self::$kind(rule, state), LimitRule::$kind(new)) = (&mut *self, new) {
                    rule.clone_from(new);
                    rule.configure(state, now);
                })*
            }

            #[inline]
            pub fn admit(&mut self, query: Query) -> Decision {
                match self { $(Self::$kind(rule, state) => rule.admit(state, query),)* }
            }

            #[inline]
            pub fn commit(&mut self, key: StateKey, now: Nanos) -> Nanos {
                match self { $(Self::$kind(rule, state) => rule.commit(state, key, now),)* }
            }

            pub fn on_complete(&mut self, ended: Ended) {
                match self {
                    $(Self::$kind(rule, state) => rule.on_complete(state, ended),)*
                }
            }

            pub fn level(&self) -> Option<f64> {
                match self { $(Self::$kind(rule, state) => rule.level(state),)* }
            }

            pub fn forget(&mut self, key: StateKey) {
                match self { $(Self::$kind(rule, state) => rule.forget(state, key),)* }
            }

            #[inline]
            pub fn prefetch(&self, clients: &[u32]) {
                match self { $(Self::$kind(rule, state) => rule.prefetch(state, clients),)* }
            }
        }
    };
}

limiters! {
    TokenBucket(token_bucket::TokenBucket),
    Quota(fixed_window::FixedWindow),
    SlidingWindow(sliding_window::SlidingWindow),
    Concurrency(concurrency::Concurrency),
    Adaptive(adaptive::Adaptive),
    Spend(spend::Spend),
    NginxReq(nginx_req::NginxReq),
    NginxConn(nginx_conn::NginxConn),
    FailFirst(fail_first::FailFirst),
}

#[derive(Clone, Debug, PartialEq)]
pub struct LimitSpec {
    pub name: String,
    pub rule: LimitRule,
    pub key: LimitKey,
    pub unit: Unit,
    /// The client groups that it applies to, by number; all, if absent.
    pub groups: Option<Vec<u8>>,
    /// The kinds of request that it applies to; all, if absent.
    pub kinds: Option<Vec<u8>>,
    /// Each instance keeps its own state.
    pub per_replica: bool,
    pub shed_by_priority: bool,
    pub dry_run: bool,
    pub headers: Option<Dialect>,
    pub refusal: RefusalSpec,
}

impl LimitSpec {
    #[inline]
    pub fn state_key(&self, group: u8, client: u32, replica: u32) -> StateKey {
        let holder = match self.key {
            LimitKey::Global | LimitKey::Call => 0,
            LimitKey::Group => group.into(),
            LimitKey::Client => client.into(),
        };
        match (self.per_replica, self.key) {
            (false, _) => StateKey { replica: 0, key: holder },
            (true, LimitKey::Global | LimitKey::Call) => StateKey { replica, key: replica.into() },
            (true, LimitKey::Group | LimitKey::Client) => {
                StateKey { replica, key: (u64::from(replica) + 1) << 32 | holder }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(rule: LimitRule, millis: [u64; 6]) -> [bool; 6] {
        let mut limiter = rule.start();
        let query = |at| Query { now: Nanos::from_millis(at), ..Query::default() };
        millis.map(|at| limiter.admit(query(at)).admitted)
    }

    #[test]
    fn a_fixed_window_allows_a_double_burst_at_its_edge_and_a_sliding_one_does_not() {
        let (limit, window, times) = (2, Nanos::SECOND, [998, 999, 999, 1000, 1001, 1998]);
        let fixed = LimitRule::Quota(fixed_window::FixedWindow { limit, window });
        assert_eq!(admitted(fixed, times), [true, true, false, true, true, false]);
        let sliding = LimitRule::SlidingWindow(sliding_window::SlidingWindow { limit, window });
        assert_eq!(admitted(sliding, times), [true, true, false, false, false, true]);
    }
}
