//! Retry budgets: rules that refuse a retry because too many have been made.

use super::keyed::Keyed;
use super::outcome::{Outcome, Pattern};
use super::window::Window;
use crate::policy::outcome::CallResult;
use crate::units::Nanos;

/// Tokens are counted in millionths, so that ten refills of 0.1 make exactly one.
pub type Tokens = u64;
pub const TOKEN: Tokens = 1_000_000;

/// Who shares a budget, a breaker or a throttle. The clients of an edge are the calling instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Group,
    Client,
}

impl Scope {
    #[inline]
    pub fn key(self, client: u32) -> u64 {
        if self == Self::Client { client.into() } else { 0 }
    }
}

/// What earns retries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Earn {
    Call,
    Success,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BucketRule {
    pub capacity: Tokens,
    pub cost: Tokens,
    /// Other costs by outcome, narrowest pattern first.
    pub costs: Vec<(Pattern, Tokens)>,
    pub refill: Tokens,
    pub refill_on: Earn,
    /// A success after retries returns the last retry's cost in place of the refill.
    pub refund: bool,
    /// A retry needs more than this many tokens.
    pub threshold: Option<Tokens>,
    /// Every retryable failure pays, retried or not, as in gRPC.
    pub charge_failures: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum BudgetRule {
    /// Retries in the window stay within `ratio` of what earns them, plus `floor`.
    Window {
        window: Nanos,
        ratio: f64,
        earn: Earn,
        floor: f64,
    },
    Bucket(BucketRule),
    /// Calls that are retrying stay within `max`, or `ratio` of the calls under way if larger.
    Concurrent {
        max: u32,
        ratio: f64,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct BudgetSpec {
    pub scope: Scope,
    pub rule: BudgetRule,
}

/// What a call has had from the budget: nothing, or a retry at one of its prices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Withdrawal(u8);

#[derive(Debug, Default)]
struct Windows {
    earned: Window,
    granted: Window,
}

#[derive(Debug, Default)]
struct InProgress {
    calls: u32,
    retrying: u32,
}

/// The state of one budget. The rule is passed in, since an event may change it.
#[derive(Debug, Default)]
pub struct Budget {
    windows: Keyed<Windows>,
    /// Tokens missing from a full bucket.
    spent: Keyed<Tokens>,
    in_progress: Keyed<InProgress>,
}

impl Budget {
    #[inline]
    pub fn first_try(&mut self, spec: &BudgetSpec, client: u32, now: Nanos) {
        let key = spec.scope.key(client);
        match spec.rule {
            BudgetRule::Concurrent { .. } => self.in_progress.at(key).calls += 1,
            _ => self.earn(spec, key, Earn::Call, Withdrawal::default(), now),
        }
    }

    /// Notes a failure of a kind that the policy retries.
    #[inline]
    pub fn failure(&mut self, spec: &BudgetSpec, client: u32, outcome: Outcome) {
        if let BudgetRule::Bucket(bucket) = &spec.rule
            && bucket.charge_failures
        {
            let spent = self.spent.at(spec.scope.key(client));
            *spent = (*spent + bucket.price(bucket.withdrawal(outcome))).min(bucket.capacity);
        }
    }

    /// Grants a retry after `outcome` and updates the call's withdrawal, or refuses.
    #[inline]
    pub fn grant(
        &mut self,
        spec: &BudgetSpec,
        client: u32,
        outcome: Outcome,
        withdrawal: &mut Withdrawal,
        now: Nanos,
    ) -> bool {
        let key = spec.scope.key(client);
        match &spec.rule {
            BudgetRule::Window { window, ratio, floor, .. } => {
                let state = self.windows.at(key);
                let allowed = state.earned.count(now, *window) as f64 * ratio + floor;
                let granted = (state.granted.count(now, *window) + 1) as f64 <= allowed + 1e-6;
                if granted {
                    state.granted.add(now, *window);
                }
                granted
            }
            BudgetRule::Bucket(bucket) => {
                let spent = self.spent.at(key);
                let level = bucket.capacity.saturating_sub(*spent);
                let cost = if bucket.charge_failures {
                    0
                } else {
                    bucket.price(bucket.withdrawal(outcome))
                };
                let threshold = bucket.threshold.or(bucket.charge_failures.then_some(0));
                let granted = level >= cost && threshold.is_none_or(|threshold| level > threshold);
                if granted {
                    *spent += cost;
                    *withdrawal = bucket.withdrawal(outcome);
                }
                granted
            }
            BudgetRule::Concurrent { max, ratio } => {
                let state = self.in_progress.at(key);
                let allowed = (*max).max((f64::from(state.calls) * ratio + 1e-6) as u32);
                if *withdrawal == Withdrawal::default() && state.retrying < allowed {
                    state.retrying += 1;
                    *withdrawal = Withdrawal(1);
                }
                *withdrawal != Withdrawal::default()
            }
        }
    }

    /// Closes a call that made a first try.
    #[inline]
    pub fn call_ended(
        &mut self,
        spec: &BudgetSpec,
        client: u32,
        result: CallResult,
        withdrawal: Withdrawal,
        now: Nanos,
    ) {
        let key = spec.scope.key(client);
        if let BudgetRule::Concurrent { .. } = spec.rule {
            // Saturating, because an event may bring the budget in while calls are under way.
            let state = self.in_progress.at(key);
            state.calls = state.calls.saturating_sub(1);
            state.retrying =
                state.retrying.saturating_sub((withdrawal != Withdrawal::default()).into());
        } else if result.is_success() {
            self.earn(spec, key, Earn::Success, withdrawal, now);
        }
    }

    #[inline]
    fn earn(
        &mut self,
        spec: &BudgetSpec,
        key: u64,
        event: Earn,
        withdrawal: Withdrawal,
        now: Nanos,
    ) {
        match &spec.rule {
            BudgetRule::Window { window, ratio, earn, .. } if *earn == event && *ratio > 0.0 => {
                self.windows.at(key).earned.add(now, *window);
            }
            BudgetRule::Bucket(bucket) => {
                let tokens = match () {
                    () if bucket.refund && withdrawal != Withdrawal::default() => {
                        bucket.price(withdrawal)
                    }
                    () if bucket.refill_on == event => bucket.refill,
                    () => return,
                };
                let spent = self.spent.at(key);
                *spent = (*spent).min(bucket.capacity).saturating_sub(tokens);
            }
            _ => {}
        }
    }

    /// Wipes what one client has earned and spent.
    pub fn forget(&mut self, client: u32) {
        self.windows.forget(client.into());
        self.spent.forget(client.into());
    }

    pub fn prefetch(&self, clients: &[u32]) {
        self.windows.prefetch_with(clients, |it| {
            it.earned.prefetch();
            it.granted.prefetch();
        });
        self.spent.prefetch(clients);
        self.in_progress.prefetch(clients);
    }

    /// The share of the budget that is left, for one client.
    pub fn level(&mut self, spec: &BudgetSpec, client: u32, now: Nanos) -> f64 {
        let key = spec.scope.key(client);
        let (used, allowed) = match &spec.rule {
            BudgetRule::Window { window, ratio, floor, .. } => {
                let state = self.windows.at(key);
                let allowed = state.earned.count(now, *window) as f64 * ratio + floor;
                (state.granted.count(now, *window) as f64, allowed)
            }
            BudgetRule::Bucket(bucket) => (*self.spent.at(key) as f64, bucket.capacity as f64),
            BudgetRule::Concurrent { max, ratio } => {
                let state = self.in_progress.at(key);
                (state.retrying.into(), f64::from(*max).max(f64::from(state.calls) * ratio))
            }
        };
        if allowed > 0.0 { (1.0 - used / allowed).max(0.0) } else { 0.0 }
    }
}

impl BucketRule {
    fn withdrawal(&self, outcome: Outcome) -> Withdrawal {
        let special = self.costs.iter().position(|(pattern, _)| pattern.matches(outcome));
        Withdrawal(special.map_or(1, |index| (index as u8).saturating_add(2)))
    }

    fn price(&self, withdrawal: Withdrawal) -> Tokens {
        let special =
            usize::from(withdrawal.0).checked_sub(2).and_then(|index| self.costs.get(index));
        special.map_or(self.cost, |priced| priced.1)
    }
}
