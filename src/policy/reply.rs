//! A reply as the model sees it: exactly what HTTP can carry, and no more.

use super::outcome::Outcome;
use crate::units::{Nanos, ServiceId};

/// The end of an attempt, with whatever the server said about it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reply {
    pub outcome: Outcome,
    /// The code in the JSON body.
    pub code: Option<ErrorCode>,
    /// The layer named in `Server`.
    pub layer: Layer,
    pub hints: Hints,
    pub quota: Option<Quota>,
    /// Whether it stands for a real server's answer, which the engine holds.
    pub relayed: bool,
}

impl Reply {
    #[inline]
    pub fn new(outcome: Outcome) -> Self {
        let (layer, hints) = (Layer::Backend, Hints::default());
        Self { outcome, code: None, layer, hints, quota: None, relayed: false }
    }

    #[inline]
    pub fn error(status: u16, code: ErrorCode, layer: Layer) -> Self {
        match Outcome::of_status(status) {
            Outcome::Reset => Self::new(Outcome::Reset),
            outcome => Self { code: Some(code), layer, ..Self::new(outcome) },
        }
    }

    /// Whether the server turned the request away, as opposed to failing at it.
    #[inline]
    pub fn is_refusal(&self) -> bool {
        matches!(self.outcome, Outcome::Status(429 | 503 | 529))
            || self.code.is_some_and(ErrorCode::is_refusal)
    }

    /// Whether the refusal is about the caller's own pace.
    #[inline]
    pub fn is_throttle(&self) -> bool {
        use ErrorCode::{QuotaExceeded, RateLimited, SpendLimit, TooLarge};
        match self.code {
            Some(SpendLimit | TooLarge) => false,
            Some(RateLimited | QuotaExceeded) => true,
            _ => self.outcome == Outcome::Status(429),
        }
    }
}

/// The part of the system that answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    /// A hop or a dependency.
    Service(ServiceId),
    /// Maintenance and the limits in front of the fleet.
    Origin,
    Balancer,
    Backend,
}

/// How a client can tell where a refusal came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ErrorSource {
    pub code: ErrorCode,
    pub layer: Layer,
}

/// Why a request failed, as the JSON body states it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorCode {
    RateLimited,
    QuotaExceeded,
    ConcurrencyLimited,
    SpendLimit,
    Overloaded,
    Maintenance,
    NoHealthyBackend,
    BadGateway,
    GatewayTimeout,
    Internal,
    Injected,
    /// It costs more than a limit's whole allowance.
    TooLarge,
}

impl ErrorCode {
    /// Each code, with its name in a body and a sentence for people.
    pub const ALL: [(Self, &str, &str); 12] = [
        (Self::RateLimited, "rate_limit_exceeded", "Too many requests. Slow down."),
        (Self::QuotaExceeded, "quota_exceeded", "The quota for this period is used."),
        (Self::ConcurrencyLimited, "concurrency_limit_exceeded", "Too many requests at once."),
        (Self::SpendLimit, "spend_limit_reached", "Payment is needed. Retrying will not help."),
        (Self::Overloaded, "overloaded", "The service is shedding load."),
        (Self::Maintenance, "maintenance", "The service is down for planned maintenance."),
        (Self::NoHealthyBackend, "no_healthy_backend", "No backend is healthy."),
        (Self::BadGateway, "bad_gateway", "The upstream gave no usable reply."),
        (Self::GatewayTimeout, "gateway_timeout", "The upstream took too long."),
        (Self::Internal, "internal_error", "The application failed."),
        (Self::Injected, "injected_failure", "This attempt was failed on purpose."),
        (Self::TooLarge, "cost_exceeds_limit", "This request costs more than the limit allows."),
    ];

    /// What OpenAI and Anthropic call a spend limit, if `text` holds one of their codes.
    pub fn spend_code_in(text: &str) -> Option<&'static str> {
        const CODES: [&str; 6] = [
            "insufficient_quota",
            "credit_balance_exhausted",
            "project_spend_limit_exceeded",
            "spend_limit_exceeded",
            "enforced_spend_limit_reached",
            "billing_error",
        ];
        CODES.into_iter().find(|code| text.contains(code))
    }

    /// The code in the start of an error's JSON body: one of these, or a provider's spend limit.
    pub fn in_body(body: &[u8]) -> Option<Self> {
        let text = body.utf8_chunks().next()?.valid();
        let known = |word| Self::ALL.iter().find(|known| known.1 == word).map(|known| known.0);
        let spend = Self::spend_code_in(text).and(Some(Self::SpendLimit));
        spend.or_else(|| text.split('"').find_map(known))
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    fn is_refusal(self) -> bool {
        !matches!(self, Self::BadGateway | Self::GatewayTimeout | Self::Internal | Self::Injected)
    }
}

/// A header that can say when to come back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HintHeader {
    RetryAfter,
    RetryAfterMs,
    AmzRetryAfter,
    GrpcPushback,
    /// When the limit resets, usually in seconds.
    RateLimitReset,
    /// When the limit resets, usually as a Unix time. Providers' own spellings count as this.
    XRateLimitReset,
    /// The IETF field's `t` parameter, or its `reset` in draft 7.
    RateLimit,
}

impl HintHeader {
    pub const ALL: [(&str, Self); 7] = [
        ("retry-after", Self::RetryAfter),
        ("retry-after-ms", Self::RetryAfterMs),
        ("x-amz-retry-after", Self::AmzRetryAfter),
        ("grpc-retry-pushback-ms", Self::GrpcPushback),
        ("ratelimit-reset", Self::RateLimitReset),
        ("x-ratelimit-reset", Self::XRateLimitReset),
        ("ratelimit", Self::RateLimit),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }
}

/// How a hint was written. Clients differ in which forms they understand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HintForm {
    #[default]
    Whole,
    Fraction,
    Negative,
    Date,
    Unreadable,
}

/// One hint header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hint {
    pub header: HintHeader,
    pub form: HintForm,
    /// The wait or, for a date, the time since the start of the run; negative if before it.
    pub nanos: i64,
}

impl Hint {
    pub fn new(header: HintHeader, form: HintForm, value: Nanos) -> Self {
        Self { header, form, nanos: i64::try_from(value.0).unwrap_or(i64::MAX) }
    }
}

/// A reply's hints, at most one for each header, in the order of [`HintHeader::ALL`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hints {
    /// A bit for each header.
    present: u8,
    forms: [HintForm; HintHeader::ALL.len()],
    nanos: [i64; HintHeader::ALL.len()],
}

impl Hints {
    /// `Retry-After` and its kin come before this place, and reset times from it on.
    const RESETS: usize = HintHeader::RateLimitReset as usize;

    #[inline]
    pub fn insert(&mut self, hint: Hint) {
        let place = hint.header as usize;
        (self.forms[place], self.nanos[place]) = (hint.form, hint.nanos);
        self.present |= 1 << place;
    }

    #[inline]
    pub fn get(&self, header: HintHeader) -> Option<Hint> {
        let place = header as usize;
        let hint = || Hint { header, form: self.forms[place], nanos: self.nanos[place] };
        (self.present & 1 << place != 0).then(hint)
    }

    pub fn iter(&self) -> impl Iterator<Item = Hint> {
        HintHeader::ALL.iter().filter_map(|known| self.get(known.1))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.present == 0
    }

    /// Whether there is a `Retry-After`, in seconds or in milliseconds.
    #[inline]
    pub fn has_retry_after(&self) -> bool {
        self.present.trailing_zeros() < Self::RESETS as u32
    }

    pub fn strip_retry_after(&mut self) {
        (0..Self::RESETS).for_each(|place| self.strip(place));
    }

    pub fn strip_reset(&mut self) {
        (Self::RESETS..HintHeader::ALL.len()).for_each(|place| self.strip(place));
    }

    fn strip(&mut self, place: usize) {
        (self.forms[place], self.nanos[place]) = Default::default();
        self.present &= !(1 << place);
    }
}

/// The family of rate-limit headers that a limit sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    XRateLimit,
    Ietf,
}

/// What rate-limit headers say, but for the reset time, which is among the hints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    pub dialect: Dialect,
    /// The limit's number in the server's list, for its name.
    pub limit_id: u16,
    pub limit: u32,
    pub remaining: u32,
    /// Zero for a limit that has no window.
    pub window_secs: u32,
}
