//! A call with retries, as clients, edges and balancers all make it: whether an attempt may go
//! out, and what follows its end. They keep their own timers and carry their own requests.

use super::tally::ClientTally;
use crate::policy::breaker::{Breaker, BreakerSpec};
use crate::policy::budget::{Budget, BudgetSpec, Scope, Withdrawal};
use crate::policy::keyed::Keyed;
use crate::policy::outcome::{CallResult, Outcome};
use crate::policy::reply::Reply;
use crate::policy::retry::{GiveUp, RetryPolicy, RetryState};
use crate::units::{KeyedRng, Nanos};

/// Clients looked at for a per-client budget's level or breaker's state.
const SAMPLE: u32 = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct CallPolicy {
    /// For one attempt.
    pub timeout: Nanos,
    /// For all attempts of a call, and the waits between them.
    pub deadline: Nanos,
    pub retry: Option<RetryPolicy>,
    pub budget: Option<BudgetSpec>,
    pub breaker: Option<BreakerSpec>,
}

impl CallPolicy {
    pub const ONE_TRY: Self = Self {
        timeout: Nanos::NEVER,
        deadline: Nanos::NEVER,
        retry: None,
        budget: None,
        breaker: None,
    };

    /// The most attempts that one call can make.
    pub fn max_attempts(&self) -> u32 {
        let rules = self.retry.iter().flat_map(RetryPolicy::rules);
        rules.map(|rule| rule.max_attempts.0).max().unwrap_or(1)
    }
}

/// What a call remembers between its attempts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    backoff: RetryState,
    withdrawal: Withdrawal,
}

impl Progress {
    /// For a call whose one draw of the jitter is the first of this generator.
    pub fn with_jitter(rng: KeyedRng) -> Self {
        Self { backoff: RetryState::with_jitter(rng), ..Self::default() }
    }
}

/// An attempt that has failed.
#[derive(Clone, Copy, Debug)]
pub struct Failure<'a> {
    pub reply: &'a Reply,
    /// Its number in the call, from 1.
    pub attempt: u32,
    pub rng: KeyedRng,
    pub sent: Nanos,
    /// The call's.
    pub deadline: Nanos,
}

/// What the calls under one policy share. A `client` is one of a group, or a calling instance.
#[derive(Debug, Default)]
pub struct Caller {
    pub tally: ClientTally,
    /// Attempts.
    pub in_flight: u64,
    budget: Budget,
    breakers: Keyed<Breaker>,
}

impl Caller {
    /// Whether an attempt may go out now. If so, [`Self::start_attempt`] must follow.
    #[inline(always)]
    pub fn admit(
        &mut self,
        policy: &CallPolicy,
        client: u32,
        attempts: u32,
        deadline: Nanos,
        now: Nanos,
    ) -> Result<(), GiveUp> {
        if now >= deadline {
            return Err(GiveUp::Deadline);
        }
        match &policy.breaker {
            Some(spec) if !self.breaker(spec, client).admit(spec, attempts == 0, now) => {
                Err(GiveUp::Breaker)
            }
            _ => Ok(()),
        }
    }

    /// Whether the breaker would stop an attempt now. Unlike [`Self::admit`], it uses no probe.
    pub fn is_blocked(
        &mut self,
        policy: &CallPolicy,
        client: u32,
        attempts: u32,
        now: Nanos,
    ) -> bool {
        policy.breaker.as_ref().is_some_and(|spec| {
            (spec.blocks_calls || attempts > 0) && self.breaker(spec, client).is_open(spec, now)
        })
    }

    #[inline(always)]
    pub fn start_attempt(
        &mut self,
        policy: &CallPolicy,
        client: u32,
        attempts: &mut u32,
        now: Nanos,
    ) {
        let first_try = *attempts == 0;
        if let Some(budget) = policy.budget.as_ref().filter(|_| first_try) {
            self.budget.first_try(budget, client, now);
        }
        *attempts = attempts.saturating_add(1);
        self.tally.attempts += 1;
        self.tally.retries += u64::from(!first_try);
        self.in_flight += 1;
    }

    /// If the attempt has failed, [`Self::retry_time`] must follow.
    #[inline(always)]
    pub fn end_attempt(
        &mut self,
        policy: &CallPolicy,
        client: u32,
        reply: &Reply,
        sent: Nanos,
        now: Nanos,
    ) {
        self.in_flight -= 1;
        if let Some(spec) = &policy.breaker {
            self.breaker(spec, client).record(spec, is_distress(reply), sent, now);
        }
    }

    /// Drops an attempt whose result nobody wants any more.
    pub fn cancel_attempt(&mut self, policy: &CallPolicy, client: u32, sent: Nanos) {
        self.in_flight -= 1;
        if let Some(spec) = &policy.breaker {
            self.breaker(spec, client).cancel(sent);
        }
    }

    /// Counts a failure, and says when its call tries again or why it does not. `clock` is the time
    /// as the client believes it.
    #[inline(always)]
    pub fn retry_time(
        &mut self,
        policy: &CallPolicy,
        client: u32,
        Failure { reply, attempt, rng, sent, deadline }: Failure,
        progress: &mut Progress,
        clock: impl Fn() -> i64,
        now: Nanos,
    ) -> Result<Nanos, GiveUp> {
        self.tally.count_failure(reply);
        if reply.outcome == Outcome::LocalError {
            return Err(GiveUp::LocalError);
        }
        if now >= deadline {
            return Err(GiveUp::Deadline);
        }
        let rules = policy.retry.as_ref().ok_or(GiveUp::Attempts)?;
        if let Some(budget) = policy.budget.as_ref().filter(|_| rules.retries(reply.outcome)) {
            self.budget.failure(budget, client, reply.outcome);
        }
        let mut retry = rules.decide(reply, attempt, &mut progress.backoff, rng, clock)?;
        if rules.from_start {
            retry.wait = retry.wait - (now - sent);
        }
        if now + retry.wait >= deadline && deadline != Nanos::NEVER {
            return Err(GiveUp::Deadline);
        }
        // A breaker on retries alone is asked now; one on all calls, when the wait is over.
        if let Some(spec) = policy.breaker.as_ref().filter(|spec| !spec.blocks_calls)
            && self.breaker(spec, client).is_open(spec, now)
        {
            return Err(GiveUp::Breaker);
        }
        if let Some(budget) = &policy.budget
            && !self.budget.grant(budget, client, reply.outcome, &mut progress.withdrawal, now)
        {
            return Err(GiveUp::Budget);
        }
        self.tally.backoffs += u64::from(retry.backed_off);
        Ok(now + retry.wait)
    }

    /// Settles a call's account with the budget, however the call ended.
    #[inline(always)]
    pub fn end_call(
        &mut self,
        policy: &CallPolicy,
        client: u32,
        attempts: u32,
        progress: &Progress,
        result: CallResult,
        now: Nanos,
    ) {
        if let Some(budget) = policy.budget.as_ref().filter(|_| attempts > 0) {
            self.budget.call_ended(budget, client, result, progress.withdrawal, now);
        }
    }

    /// Wipes a client's own budget and breaker, as the end of its process does.
    pub fn forget(&mut self, policy: &CallPolicy, client: u32) {
        if policy.budget.as_ref().is_some_and(|spec| spec.scope == Scope::Client) {
            self.budget.forget(client);
        }
        if policy.breaker.as_ref().is_some_and(|spec| spec.scope == Scope::Client) {
            self.breakers.forget(client.into());
        }
    }

    pub fn prefetch(&self, clients: &[u32]) {
        self.budget.prefetch(clients);
        self.breakers.prefetch_with(clients, Breaker::prefetch);
    }

    /// The share of the budget that is left, as a mean over a sample of the clients.
    pub fn budget_level(&mut self, policy: &CallPolicy, clients: u32, now: Nanos) -> Option<f64> {
        let spec = policy.budget.as_ref()?;
        Some(sample_mean(spec.scope, clients, |client| self.budget.level(spec, client, now)))
    }

    /// The share of breakers that are open, over the same sample.
    pub fn breakers_open(&mut self, policy: &CallPolicy, clients: u32, now: Nanos) -> Option<f64> {
        let spec = policy.breaker.as_ref()?;
        let is_open = |client| self.breaker(spec, client).is_open(spec, now).into();
        Some(sample_mean(spec.scope, clients, is_open))
    }

    #[inline]
    fn breaker(&mut self, spec: &BreakerSpec, client: u32) -> &mut Breaker {
        self.breakers.at(spec.scope.key(client))
    }
}

fn sample_mean(scope: Scope, clients: u32, value: impl FnMut(u32) -> f64) -> f64 {
    let sample = if scope == Scope::Client { clients.clamp(1, SAMPLE) } else { 1 };
    (0..sample).map(value).sum::<f64>() / f64::from(sample)
}

/// Whether a reply suggests that the server is in trouble, as a 404 does not.
pub fn is_distress(reply: &Reply) -> bool {
    reply.is_refusal()
        || !matches!(reply.outcome, Outcome::Status(..=407 | 409..=499) | Outcome::LocalError)
}
