//! A refusal: its status, and the hint as the wire can carry it.

use super::reply::{ErrorSource, Hint, HintForm, HintHeader, Reply};
use crate::units::{KeyedRng, Nanos, Purpose};

/// When a refusal tells the client to come back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryAfter {
    None,
    /// When the cause ends: the next token, the reset, the end of maintenance.
    AtReset,
    /// Equal ends make a fixed hint.
    Between(Nanos, Nanos),
    /// A different time for each client, paced at what the server can take.
    Spread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum HintFormat {
    Seconds,
    Date,
    #[strum(serialize = "ms")]
    Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RefusalSpec {
    pub status: u16,
    pub retry_after: RetryAfter,
    pub format: HintFormat,
}

impl RefusalSpec {
    /// The caller is over its rate.
    pub const THROTTLED: Self =
        Self { status: 429, retry_after: RetryAfter::AtReset, format: HintFormat::Seconds };
    /// A full queue, the balancer or a concurrency cap.
    pub const BUSY: Self = Self {
        status: 503,
        retry_after: RetryAfter::Between(Nanos::SECOND, Nanos::SECOND),
        format: HintFormat::Seconds,
    };
    pub const NGINX: Self = Self { retry_after: RetryAfter::None, ..Self::BUSY };

    /// Builds the reply. `reset_after` is how long its cause lasts; `spread` reserves a time.
    #[inline(always)]
    pub fn reply(
        &self,
        ErrorSource { code, layer }: ErrorSource,
        now: Nanos,
        reset_after: Nanos,
        rng: KeyedRng,
        spread: impl FnOnce() -> Nanos,
    ) -> Reply {
        let mut reply = Reply::error(self.status, code, layer);
        let wait = match self.retry_after {
            RetryAfter::None => Nanos::NEVER,
            RetryAfter::AtReset => reset_after.max(Nanos(1)),
            RetryAfter::Between(low, high) => self.choose(low, high, rng),
            RetryAfter::Spread => spread(),
        };
        if wait == Nanos::NEVER || reply.code.is_none() {
            return reply;
        }
        let seconds =
            Hint::new(HintHeader::RetryAfter, HintForm::Whole, wait.ceil_to(Nanos::SECOND));
        reply.hints.insert(match self.format {
            HintFormat::Seconds | HintFormat::Millis => seconds,
            HintFormat::Date => Hint::new(
                HintHeader::RetryAfter,
                HintForm::Date,
                (now + wait).ceil_to(Nanos::SECOND),
            ),
        });
        if self.format == HintFormat::Millis {
            reply.hints.insert(Hint::new(
                HintHeader::RetryAfterMs,
                HintForm::Whole,
                wait.ceil_to(Nanos::MILLISECOND),
            ));
        }
        reply
    }

    /// A uniform choice among the values in a range that the format can carry.
    #[inline]
    fn choose(&self, low: Nanos, high: Nanos, rng: KeyedRng) -> Nanos {
        if low == high {
            return low;
        }
        let (first, last, step) = match self.format {
            HintFormat::Millis => {
                (low.0.div_ceil(1_000_000), high.0 / 1_000_000, Nanos::MILLISECOND)
            }
            _ => (low.ceil_secs(), high.0 / Nanos::SECOND.0, Nanos::SECOND),
        };
        step.times(first + rng.on(Purpose::Hint).below(last.saturating_sub(first) + 1))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::policy::reply::{ErrorCode, Layer};

    fn hints(retry_after: RetryAfter, format: HintFormat, header: HintHeader) -> Vec<i64> {
        let spec = RefusalSpec { status: 429, retry_after, format };
        let (now, reset_after) = (Nanos::from_millis(1250), Nanos::from_millis(4));
        let source = ErrorSource { code: ErrorCode::RateLimited, layer: Layer::Origin };
        let hint = |n| {
            spec.reply(source, now, reset_after, KeyedRng::new(n), || Nanos::NEVER)
                .hints
                .get(header)
        };
        (0..500)
            .filter_map(hint)
            .map(|hint| hint.nanos / 1_000_000)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    #[test]
    fn a_range_returns_as_one_spike_for_each_whole_second() {
        let range = RetryAfter::Between(Nanos::from_secs(5), Nanos::from_secs(11));
        assert_eq!(
            hints(range, HintFormat::Seconds, HintHeader::RetryAfter),
            [5000, 6000, 7000, 8000, 9000, 10000, 11000]
        );
    }

    #[test]
    fn every_format_rounds_up() {
        assert_eq!(hints(RetryAfter::AtReset, HintFormat::Seconds, HintHeader::RetryAfter), [1000]);
        assert_eq!(hints(RetryAfter::AtReset, HintFormat::Date, HintHeader::RetryAfter), [2000]);
        assert_eq!(hints(RetryAfter::AtReset, HintFormat::Millis, HintHeader::RetryAfterMs), [4]);
    }
}
