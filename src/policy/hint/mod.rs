//! What one kind of client makes of a hint: a header, such as `Retry-After`, that says when to retry.

mod headers;

pub(crate) use self::headers::{HintHeaders, is_rate_limit};
pub use self::headers::{parse, read_headers};
use super::outcome::{Outcome, Pattern, any_matches};
use super::reply::{Hint, HintForm, HintHeader, Hints};
use crate::units::Nanos;

/// What a client does with a hint that it cannot simply wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Fallback {
    /// Retries at once.
    Now,
    /// Acts as if the header were absent.
    Backoff,
    GiveUp,
}

/// What a client does with a hint above its largest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum AboveMax {
    Clamp,
    Backoff,
    GiveUp,
}

/// What a client makes of `Retry-After: 1.5`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Fractions {
    Read,
    Truncate,
    Unreadable,
}

/// What a client takes from a reply's hints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HintResult {
    Absent,
    /// A header is there, but the client falls back on its backoff.
    Unused,
    Wait(Nanos),
    GiveUp,
}

/// Which hints one kind of client understands.
#[derive(Clone, Debug, PartialEq)]
pub struct HintReader {
    /// In order of preference.
    pub headers: Vec<HintHeader>,
    /// The outcomes on which hints are read; all, if absent.
    pub on: Option<Vec<Pattern>>,
    pub dates: bool,
    pub fractions: Fractions,
    pub max: Nanos,
    pub above_max: AboveMax,
    pub zero: Fallback,
    pub past: Fallback,
    pub negative: Fallback,
    pub unreadable: Fallback,
}

impl HintReader {
    /// `clock` gives the client's own idea of the time; only dates need it.
    #[inline(always)]
    pub fn read(&self, outcome: Outcome, hints: &Hints, clock: impl Fn() -> i64) -> HintResult {
        let mut reading = HintResult::Absent;
        if hints.is_empty() || self.on.as_ref().is_some_and(|on| !any_matches(on, outcome)) {
            return reading;
        }
        for hint in self.headers.iter().filter_map(|header| hints.get(*header)) {
            reading = self.read_one(hint, &clock);
            if reading != HintResult::Unused {
                break;
            }
        }
        reading
    }

    #[inline]
    fn read_one(&self, hint: Hint, clock: impl Fn() -> i64) -> HintResult {
        let fall_back = |rule| match rule {
            Fallback::Now => HintResult::Wait(Nanos::ZERO),
            Fallback::Backoff => HintResult::Unused,
            Fallback::GiveUp => HintResult::GiveUp,
        };
        let nanos = match (hint.form, self.fractions) {
            (HintForm::Whole, _) | (HintForm::Fraction, Fractions::Read) => hint.nanos,
            (HintForm::Fraction, Fractions::Truncate) => hint.nanos - hint.nanos % 1_000_000_000,
            (HintForm::Negative, _) => return fall_back(self.negative),
            (HintForm::Date, _) if self.dates || hint.header != HintHeader::RetryAfter => {
                match hint.nanos.saturating_sub(clock()) {
                    ..=0 => return fall_back(self.past),
                    ahead => ahead,
                }
            }
            _ => return fall_back(self.unreadable),
        };
        match (Nanos(nanos.unsigned_abs()), self.above_max) {
            (Nanos::ZERO, _) => fall_back(self.zero),
            (wait, _) if wait <= self.max => HintResult::Wait(wait),
            (_, AboveMax::Clamp) => HintResult::Wait(self.max),
            (_, AboveMax::Backoff) => HintResult::Unused,
            (_, AboveMax::GiveUp) => HintResult::GiveUp,
        }
    }
}
