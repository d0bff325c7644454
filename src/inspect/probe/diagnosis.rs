//! From the signals to which layer spoke, and which state it is in.

use serde::Serialize;

use super::body::{HAPROXY, NGINX};
use super::burst::{Burst, BurstEffect};
use super::signals::{RetryAfterForm, Signals};
use crate::policy::reply::ErrorCode;

/// A wait longer than this is for a period's quota or for planned work, not for the next token.
const LONG_WAIT_S: f64 = 120.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EndpointState {
    NotRefused,
    RateLimit,
    Quota,
    ConcurrencyLimit,
    SpendLimit,
    Overload,
    Maintenance,
    NoBackend,
    /// nginx's own 503, with nothing to tell its two causes apart.
    LimiterOrMaintenance,
    BadGateway,
    GatewayTimeout,
    ApplicationFailure,
    NoReply,
    Redirect,
    RequestRejected,
}

impl EndpointState {
    pub fn words(self) -> &'static str {
        match self {
            Self::NotRefused => "not refusing",
            Self::RateLimit => "a rate limit",
            Self::Quota => "the quota for this period is used",
            Self::ConcurrencyLimit => "a cap on concurrency is reached",
            Self::SpendLimit => "a spend limit",
            Self::Overload => "overload: it is shedding load",
            Self::Maintenance => "planned maintenance",
            Self::NoBackend => "no healthy backend",
            Self::LimiterOrMaintenance => {
                "a limiter or a `return 503`; for a dead upstream nginx sends 502"
            }
            Self::BadGateway => "a gateway got no usable reply, or has no backend left",
            Self::GatewayTimeout => "a gateway ran out of time",
            Self::ApplicationFailure => "the application failed",
            Self::NoReply => "no reply",
            Self::Redirect => "a redirect, which is not followed",
            Self::RequestRejected => "the request itself is rejected",
        }
    }

    fn of_code(code: ErrorCode) -> Self {
        match code {
            ErrorCode::RateLimited => Self::RateLimit,
            ErrorCode::QuotaExceeded => Self::Quota,
            ErrorCode::ConcurrencyLimited => Self::ConcurrencyLimit,
            ErrorCode::SpendLimit => Self::SpendLimit,
            ErrorCode::TooLarge => Self::RequestRejected,
            ErrorCode::Overloaded => Self::Overload,
            ErrorCode::Maintenance => Self::Maintenance,
            ErrorCode::NoHealthyBackend => Self::NoBackend,
            ErrorCode::BadGateway => Self::BadGateway,
            ErrorCode::GatewayTimeout => Self::GatewayTimeout,
            ErrorCode::Internal | ErrorCode::Injected => Self::ApplicationFailure,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub layer: String,
    pub state: EndpointState,
    /// Whether the state is a reading of indirect signs, rather than what the reply says.
    pub inferred: bool,
}

impl Diagnosis {
    pub fn of(reply: Option<&Signals>, burst: Option<&Burst>) -> Self {
        let pace = burst.map_or(BurstEffect::Unknown, |burst| burst.pace);
        let Some(reply) = reply else {
            let dropped = burst.is_some_and(|burst| burst.failure.as_deref() == Some("reset"));
            let inferred = dropped && pace == BurstEffect::Follows;
            let state = if inferred { EndpointState::RateLimit } else { EndpointState::NoReply };
            return Self { layer: "unknown".into(), state, inferred };
        };
        let (state, inferred) = match stated(reply) {
            Some(state) => (state, false),
            None => (infer(reply, pace), true),
        };
        let reset_s = reply.used_up().and_then(|allowance| allowance.reset_s);
        let is_quota =
            state == EndpointState::RateLimit && reset_s.is_some_and(|reset| reset > LONG_WAIT_S);
        Self {
            layer: layer(reply),
            state: if is_quota { EndpointState::Quota } else { state },
            inferred,
        }
    }
}

fn stated(reply: &Signals) -> Option<EndpointState> {
    Some(match (reply.meaning, reply.status) {
        _ if reply.is_success() => EndpointState::NotRefused,
        (Some(code), _) => EndpointState::of_code(code),
        (_, ..400) => EndpointState::Redirect,
        (_, 402) => EndpointState::SpendLimit,
        (_, 429) => EndpointState::RateLimit,
        (_, 403 | 503) if reply.used_up().is_some() => EndpointState::RateLimit,
        (_, 502) => EndpointState::BadGateway,
        (_, 504) => EndpointState::GatewayTimeout,
        (_, 529) => EndpointState::Overload,
        (_, 500) => EndpointState::ApplicationFailure,
        _ => return None,
    })
}

fn infer(reply: &Signals, pace: BurstEffect) -> EndpointState {
    let ours = matches!(pace, BurstEffect::Follows | BurstEffect::Began);
    let planned = reply.wait_s().is_some_and(|wait| wait > LONG_WAIT_S)
        || reply.retry_after.is_some_and(|hint| hint.form == RetryAfterForm::Date);
    match (reply.status, reply.stock_page) {
        // HAProxy has one page for no server and for a wait in its queue that ran out.
        (503, Some(HAPROXY)) if pace == BurstEffect::Follows => EndpointState::Overload,
        (503, Some(HAPROXY)) => EndpointState::NoBackend,
        (503, Some("Envoy")) => EndpointState::BadGateway,
        (503 | 403, _) | (400..500, Some(NGINX)) if ours => EndpointState::RateLimit,
        (400..500, _) if pace == BurstEffect::Follows => EndpointState::RateLimit,
        (503, _) if planned => EndpointState::Maintenance,
        (503, Some(NGINX)) => EndpointState::LimiterOrMaintenance,
        (503, _) => EndpointState::Overload,
        (403, _) if reply.retry_after.is_some() => EndpointState::RateLimit,
        (..500, _) => EndpointState::RequestRejected,
        _ => EndpointState::ApplicationFailure,
    }
}

/// A stock page names its author. `Server` names only the outermost layer that sets it.
fn layer(reply: &Signals) -> String {
    match (reply.stock_page, &reply.server) {
        (Some(author), Some(server))
            if !server.to_lowercase().contains(&author.to_lowercase())
                && !server.starts_with("openresty") =>
        {
            format!("{author}, by its own error page, behind {server}")
        }
        (Some(author), _) => format!("{author}, by its own error page"),
        (None, Some(server)) => format!("{server}, or what is behind it"),
        (None, None) => "unknown: there is no Server header".into(),
    }
}
