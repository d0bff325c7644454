//! Divides what limits, budgets and the like allow.

use std::cell::Cell;

use crate::model::settings::CallPolicy;
use crate::policy::budget::{BudgetRule, Scope};
use crate::policy::limit::LimitRule;
use crate::units::Size;

/// Random arrivals bunch up by about this many at any rate, so a burst keeps room for them.
const LEAST_BURST: f64 = 10.0;

/// The worst that rounding has done so far.
#[derive(Debug, Default)]
pub struct Rounding(Cell<f64>);

impl Rounding {
    pub fn note(&self, exact: f64, rounded: f64) {
        if exact > 0.0 {
            self.0.set(self.0.get().max((rounded / exact - 1.0).abs()));
        }
    }

    pub fn worst(&self) -> f64 {
        self.0.get()
    }

    /// Divides a count that bounds the load.
    pub fn cap(&self, cap: &mut u32, divisor: f64) {
        let real = std::mem::replace(cap, count(*cap, divisor));
        if real != Size::UNLIMITED.0 {
            self.note(f64::from(real) / divisor, (*cap).into());
        }
    }
}

/// Something stays of what there was any of, and no limit stays none.
pub fn count(real: u32, divisor: f64) -> u32 {
    match real {
        0 | u32::MAX => real,
        _ => (f64::from(real) / divisor).round().clamp(1.0, f64::from(u32::MAX - 1)) as u32,
    }
}

pub fn burst(real: u32, divisor: f64) -> u32 {
    count(real, divisor).max(real.min(LEAST_BURST as u32))
}

/// The divisors of what all of a set of callers share, and of what each has for itself.
#[derive(Clone, Copy, Debug)]
pub struct Divisors {
    pub shared: f64,
    pub each: f64,
}

impl Divisors {
    pub fn of(self, scope: Scope) -> f64 {
        match scope {
            Scope::Group => self.shared,
            Scope::Client => self.each,
        }
    }
}

pub fn shrink_call(call: &mut CallPolicy, divisors: Divisors) {
    if let Some(breaker) = &mut call.breaker {
        let divisor = divisors.of(breaker.scope);
        breaker.min_samples = burst(breaker.min_samples, divisor);
        breaker.probes = count(breaker.probes, divisor);
    }
    if let Some(budget) = &mut call.budget {
        let divisor = divisors.of(budget.scope);
        match &mut budget.rule {
            BudgetRule::Window { floor, .. } => *floor /= divisor,
            BudgetRule::Concurrent { max, .. } => *max = count(*max, divisor),
            BudgetRule::Bucket(bucket) => {
                // Gaps of a few retries between its levels must not close.
                let room = bucket.capacity.saturating_sub(bucket.threshold.unwrap_or(0));
                let retries = room as f64 / bucket.cost.max(1) as f64;
                let divisor = divisor.min((retries / 2.0).max(1.0));
                for tokens in std::iter::once(&mut bucket.capacity).chain(&mut bucket.threshold) {
                    *tokens = (*tokens as f64 / divisor) as u64;
                }
            }
        }
    }
}

/// `slower` is how many times as long a request stays behind the limit in the copy.
pub fn shrink_limit(rule: &mut LimitRule, divisor: f64, slower: f64, rounding: &Rounding) {
    let at_once = divisor / slower;
    match rule {
        LimitRule::TokenBucket(bucket) => {
            bucket.per_second /= divisor;
            bucket.burst = (bucket.burst / divisor).max(bucket.burst.min(LEAST_BURST));
        }
        LimitRule::Quota(quota) => rounding.cap(&mut quota.limit, divisor),
        LimitRule::SlidingWindow(window) => rounding.cap(&mut window.limit, divisor),
        LimitRule::Spend(spend) => rounding.cap(&mut spend.limit, divisor),
        LimitRule::Concurrency(limit) => rounding.cap(&mut limit.max, at_once),
        LimitRule::NginxConn(limit) => rounding.cap(&mut limit.max, at_once),
        LimitRule::Adaptive(limit) => {
            for level in [&mut limit.min, &mut limit.initial, &mut limit.max] {
                *level = count(*level, at_once);
            }
        }
        LimitRule::NginxReq(limit) => {
            limit.rate = ((limit.rate as f64 / divisor).round() as u64).max(1);
            // A burst that waits is a queue, whose length is a time.
            let divided = if limit.delay >= limit.burst { burst } else { count };
            (limit.burst, limit.delay) =
                (divided(limit.burst, divisor), divided(limit.delay, divisor));
        }
        LimitRule::FailFirst(rule) if rule.of_each_call => {}
        LimitRule::FailFirst(rule) => rule.attempts = count(rule.attempts, divisor),
    }
}

/// Divides the keys that a zone of nginx's holds.
pub fn shrink_zone(rule: &mut LimitRule, divisor: f64) {
    let divided = |keys: usize| (keys as f64 / divisor).ceil() as usize;
    if let LimitRule::NginxReq(limit) = rule {
        limit.capacity = divided(limit.capacity);
    } else if let LimitRule::NginxConn(limit) = rule {
        limit.capacity = divided(limit.capacity);
    }
}
