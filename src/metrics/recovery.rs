//! Whether and when a run recovered. It is judged on whole seconds, whatever the bin.

use serde::{Deserialize, Serialize};
use statrs::distribution::{Binomial, DiscreteCDF};

use crate::model::clients::GroupState;
use crate::units::Nanos;

/// Fewer calls than this are no backlog.
const LEAST_BACKLOG: u64 = 20;
/// How often a steady error rate alone may make a run seem to have an unhealthy second.
const FALSE_ALARMS: f64 = 0.01;
/// The two halves of a steady run fail within this factor as often as each other.
const STEADY: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecoveryRule {
    /// The least share of a stretch's attempts that must succeed.
    pub success: f64,
    /// Under this share of all calls so far may be waiting to retry at its end.
    pub waiting: f64,
}

/// Why a stretch of time is not healthy.
#[derive(Clone, Copy, Debug)]
enum Trouble {
    /// Attempts pile up with no success, or too many calls wait.
    Stuck,
    Failing(Stretch),
}

/// The attempts that ended in a stretch of time. One that the client's own breaker, throttle or
/// cap turned away has failed as surely as one that the server did.
#[derive(Clone, Copy, Debug)]
struct Stretch {
    ended: u64,
    failed: u64,
}

impl Stretch {
    fn between(from: &GroupState, to: &GroupState) -> Self {
        let tally = to.tally - from.tally;
        let failed = tally.failed() + tally.gave_up_breaker + tally.gave_up_throttle;
        Self { ended: tally.succeeded + failed, failed }
    }

    fn failed_share(self) -> f64 {
        self.failed as f64 / self.ended as f64
    }
}

/// Calls in flight, or queued in the client for a place or a turn.
fn backlog(state: &GroupState) -> u64 {
    state.tally.calls - state.tally.succeeded - state.tally.gave_up - state.waiting
}

impl RecoveryRule {
    fn trouble(&self, from: &GroupState, to: &GroupState) -> Option<Trouble> {
        let stretch = Stretch::between(from, to);
        let Stretch { ended, failed } = stretch;
        if self.is_many(to.waiting, to) || (ended == failed && backlog(to) > ended) {
            return Some(Trouble::Stuck);
        }
        let failing = ((ended - failed) as f64) < self.success * ended as f64 - 1e-9;
        failing.then_some(Trouble::Failing(stretch))
    }

    fn is_many(&self, calls: u64, state: &GroupState) -> bool {
        calls > 0 && calls as f64 >= self.waiting * state.tally.calls as f64
    }

    /// Whether a queue is still growing at the end. With no timeout, nothing in it ever fails.
    fn is_falling_behind(&self, tenths: &[GroupState]) -> bool {
        // By Little's law, the time that an attempt takes, in tenths of the run.
        let wait = |tenth: usize| {
            let ended = Stretch::between(&tenths[tenth - 1], &tenths[tenth]).ended;
            backlog(&tenths[tenth]) as f64 / ended.max(1) as f64
        };
        let end = &tenths[10];
        // A burst that has only just come is not a trend.
        let trend = wait(10) > wait(9) && wait(9) >= wait(10) / 3.0 && wait(10) >= 1.5 * wait(5);
        trend && backlog(end) >= LEAST_BACKLOG && self.is_many(backlog(end), end)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recovery {
    /// Whether the run's last tenth was healthy, with no backlog still growing.
    pub recovered: bool,
    pub falling_behind: bool,
    pub unhealthy_seconds: u64,
    pub last_unhealthy_second_end: Option<Nanos>,
    pub first_failure: Option<Nanos>,
    /// Whether failures only came and went at one rate all through the run.
    pub steady: bool,
}

impl Recovery {
    /// From the end of the last fault, or else the first failure, to the last unhealthy second.
    /// A steady run with no fault has nothing to recover from.
    pub fn time(&self, fault_end: Option<Nanos>) -> Option<Nanos> {
        let from =
            fault_end.or(self.first_failure.filter(|_| !self.steady)).unwrap_or(Nanos::NEVER);
        self.recovered.then(|| self.last_unhealthy_second_end.unwrap_or_default() - from)
    }
}

#[derive(Debug)]
pub struct RecoveryWatch {
    rule: RecoveryRule,
    end: Nanos,
    /// The clients at the start, and at the end of each tenth of the run so far.
    tenths: Vec<GroupState>,
    at_last_second: GroupState,
    /// The end of each unhealthy second.
    unhealthy: Vec<(Nanos, Trouble)>,
}

impl RecoveryWatch {
    pub fn new(rule: RecoveryRule, duration: Nanos) -> Self {
        let start = GroupState::default();
        Self {
            rule,
            end: duration,
            tenths: vec![start],
            at_last_second: start,
            unhealthy: Vec::new(),
        }
    }

    fn next_tenth(&self) -> Nanos {
        Nanos((self.end.0 * self.tenths.len() as u64).div_ceil(10))
    }

    /// The first time after `now` at which it must see the clients.
    pub fn next_look(&self, now: Nanos) -> Nanos {
        now.next_multiple(Nanos::SECOND).min(self.next_tenth())
    }

    pub fn look(&mut self, now: Nanos, state: &GroupState) {
        while self.next_tenth() <= now {
            self.tenths.push(*state);
        }
        if now == self.end || now.0.is_multiple_of(Nanos::SECOND.0) {
            self.unhealthy
                .extend(self.rule.trouble(&self.at_last_second, state).map(|why| (now, why)));
            self.at_last_second = *state;
        }
    }

    /// `None` until the run has reached its end.
    pub fn verdict(&self, first_failure: Option<Nanos>) -> Option<Recovery> {
        let (from, to) = (self.tenths.get(9)?, self.tenths.get(10)?);
        let falling_behind = self.rule.is_falling_behind(&self.tenths);
        let recovered = self.rule.trouble(from, to).is_none() && !falling_behind;
        let is_real = |second: &&(Nanos, Trouble)| {
            !recovered || !self.is_chance(second.1, Stretch::between(from, to))
        };
        let (unhealthy_seconds, last_unhealthy_second_end) = self
            .unhealthy
            .iter()
            .filter(is_real)
            .fold((0, None), |(count, _), second| (count + 1, Some(second.0)));
        Some(Recovery {
            recovered,
            falling_behind,
            unhealthy_seconds,
            last_unhealthy_second_end,
            first_failure,
            steady: self.is_steady(),
        })
    }

    /// A full queue loses attempts in bursts, which chance alone does not explain.
    fn is_steady(&self) -> bool {
        let share = |from: usize, to: usize| {
            Stretch::between(&self.tenths[from], &self.tenths[to]).failed_share()
        };
        let never_stuck =
            self.unhealthy.iter().all(|second| matches!(second.1, Trouble::Failing(_)));
        let all_through = (0..10).all(|tenth| share(tenth, tenth + 1) > 0.0);
        never_stuck && all_through && (1.0 / STEADY..STEADY).contains(&(share(0, 5) / share(5, 10)))
    }

    /// Whether the error rate that the run settles at explains a bad second. Of twenty attempts
    /// with 5% errors, three fail every quarter of a minute.
    fn is_chance(&self, trouble: Trouble, settled: Stretch) -> bool {
        let Trouble::Failing(Stretch { failed, ended }) = trouble else { return false };
        // One standard error up, since the last tenth is itself a sample.
        let rate = (settled.failed as f64 + (settled.failed as f64).sqrt()) / settled.ended as f64;
        let is_likely =
            |errors: Binomial| errors.sf(failed - 1) > FALSE_ALARMS / self.end.secs().max(1.0);
        settled.failed > 0 && Binomial::new(rate.min(1.0), ended).is_ok_and(is_likely)
    }
}
