//! Whether to try again, and after how long. Clients, edges and balancers all decide here.

use super::backoff::{Backoff, draw_once};
use super::hint::{HintReader, HintResult};
use super::outcome::{Outcome, OutcomeSet, Pattern, any_matches};
use super::reply::{ErrorCode, Reply};
use crate::units::{Dist, Factor, KeyedRng, Nanos, Purpose, Size};

/// What a server's hint does to the wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum OnHint {
    Exact,
    Ignore,
    Floor,
    Ceiling,
    Base,
}

/// What a hinted wait does to the backoff of later retries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum AfterHint {
    Advance,
    /// Advances, and draws the backoff that the hint replaced, so that the jitter remembers it.
    Draw,
    Hold,
    Restart,
}

/// The retry settings that apply to one outcome.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub max_attempts: Size,
    pub on: Vec<Pattern>,
    /// Those of `on` that are not excepted.
    pub retried: OutcomeSet,
    /// Outcomes that are retried only when they come with a hint.
    pub needs_hint: Vec<Pattern>,
    pub reads_body: bool,
    pub backoff: Backoff,
    pub on_hint: OnHint,
    pub hints: HintReader,
    pub hint_factor: Factor,
    pub hint_jitter: Dist,
    /// The most by which a hint may lengthen the backoff.
    pub max_hint_extra: Nanos,
    pub after_hint: AfterHint,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RetryPolicy {
    pub default: Rule,
    /// Narrowest pattern first.
    pub when: Vec<(Pattern, Rule)>,
    /// Whether a wait counts from the start of the attempt that failed, and not from its end.
    pub from_start: bool,
}

/// What a call remembers between retries.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C, packed)]
pub struct RetryState {
    carry: f32,
    /// Places climbed on the backoff curve.
    step: u16,
}

impl RetryState {
    pub fn with_jitter(rng: KeyedRng) -> Self {
        Self { carry: draw_once(rng), step: 0 }
    }
}

/// Why a call ended without success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GiveUp {
    Attempts,
    Deadline,
    Budget,
    Breaker,
    NotRetryable,
    Payment,
    /// The client would not wait for the hint, or could not read it.
    Hint,
    /// The caller's own throttle, in-flight cap or pool turned the call away.
    Throttled,
    LocalError,
}

/// A retry that the policy wants. A budget or a breaker may still refuse it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    pub wait: Nanos,
    /// Whether the backoff had a say in the wait.
    pub backed_off: bool,
}

impl RetryPolicy {
    #[inline(always)]
    pub fn rule(&self, outcome: Outcome) -> &Rule {
        self.when
            .iter()
            .find(|(pattern, _)| pattern.matches(outcome))
            .map_or(&self.default, |when| &when.1)
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        std::iter::once(&self.default).chain(self.when.iter().map(|when| &when.1))
    }

    /// Whether this outcome is of a kind that the policy retries.
    #[inline]
    pub fn retries(&self, outcome: Outcome) -> bool {
        self.rule(outcome).retried.contains(outcome)
    }

    /// Decides after attempt number `attempt` has failed. `rng` belongs to that attempt, and
    /// `clock` gives the time as the client believes it.
    #[inline(always)]
    pub fn decide(
        &self,
        reply: &Reply,
        attempt: u32,
        state: &mut RetryState,
        rng: KeyedRng,
        clock: impl Fn() -> i64,
    ) -> Result<Retry, GiveUp> {
        let rule = self.rule(reply.outcome);
        if rule.reads_body && reply.code == Some(ErrorCode::SpendLimit) {
            return Err(GiveUp::Payment);
        }
        let is_hopeless = rule.reads_body && reply.code == Some(ErrorCode::TooLarge);
        if is_hopeless || !rule.retried.contains(reply.outcome) {
            return Err(GiveUp::NotRetryable);
        }
        let reading = rule.hints.read(reply.outcome, &reply.hints, clock);
        if reading == HintResult::Absent && any_matches(&rule.needs_hint, reply.outcome) {
            return Err(GiveUp::NotRetryable);
        }
        if attempt >= rule.max_attempts.0 {
            return Err(GiveUp::Attempts);
        }
        match reading {
            _ if rule.on_hint == OnHint::Ignore => Ok(rule.unhinted(state, rng)),
            HintResult::Absent | HintResult::Unused => Ok(rule.unhinted(state, rng)),
            HintResult::Wait(hint) => Ok(rule.hinted(hint, state, rng)),
            HintResult::GiveUp => Err(GiveUp::Hint),
        }
    }
}

impl Rule {
    #[inline]
    fn back_off(&self, base: Nanos, state: &mut RetryState, rng: KeyedRng) -> Nanos {
        let mut carry = state.carry;
        let wait = self.backoff.wait(base, u32::from(state.step) + 1, &mut carry, rng);
        state.carry = carry;
        wait
    }

    #[inline]
    fn unhinted(&self, state: &mut RetryState, rng: KeyedRng) -> Retry {
        let wait = self.back_off(self.backoff.base, state, rng);
        state.step = state.step.saturating_add(1);
        Retry { wait, backed_off: true }
    }

    #[inline(always)]
    fn hinted(&self, mut hint: Nanos, state: &mut RetryState, rng: KeyedRng) -> Retry {
        if self.hint_factor != Factor::ONE {
            hint = hint.scaled(self.hint_factor.sample(rng.on(Purpose::HintFactor)));
        }
        let wait = match self.on_hint {
            OnHint::Exact | OnHint::Ignore => {
                if self.after_hint == AfterHint::Draw {
                    self.back_off(self.backoff.base, state, rng);
                }
                hint
            }
            OnHint::Floor => {
                let backoff = self.back_off(self.backoff.base, state, rng);
                hint.clamp(backoff, backoff + self.max_hint_extra)
            }
            OnHint::Ceiling => self.back_off(self.backoff.base, state, rng).min(hint),
            // A base of zero would never grow.
            OnHint::Base if hint.is_zero() => self.back_off(self.backoff.base, state, rng),
            OnHint::Base => self.back_off(hint, state, rng),
        };
        match self.after_hint {
            AfterHint::Advance | AfterHint::Draw => state.step = state.step.saturating_add(1),
            AfterHint::Hold => {}
            AfterHint::Restart => *state = RetryState::default(),
        }
        Retry {
            wait: wait + self.hint_jitter.sample(rng.on(Purpose::HintJitter)),
            backed_off: self.on_hint != OnHint::Exact,
        }
    }
}
