//! An edge of the graph: how one service calls another.

use crate::model::caller::CallPolicy;
use crate::policy::outcome::Pattern;
use crate::units::{Dist, Nanos, ServiceId, Size};

#[derive(Clone, Debug, PartialEq)]
pub struct EdgeSpec {
    pub name: String,
    pub to: ServiceId,
    pub on: Trigger,
    /// The kinds of request that need it; all, if absent.
    pub kinds: Option<Vec<u8>>,
    /// The share of those that do.
    pub share: f64,
    /// Repeats, one after another.
    pub times: u32,
    /// Copies at once in each repeat.
    pub fanout: u32,
    /// Whether it starts together with the edge before it.
    pub parallel: bool,
    /// Connections for each calling instance.
    pub pool: Size,
    pub pool_timeout: Nanos,
    /// One way.
    pub latency: Dist,
    pub call: CallPolicy,
    pub on_failure: OnFailure,
    pub strip: Vec<Strip>,
    /// Narrowest pattern first.
    pub map_status: Vec<(Pattern, u16)>,
}

/// What makes a service call along an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    Request,
    CacheMiss,
    /// An instance starts, and sends a request of this kind, or of none.
    Startup(Option<u8>),
}

/// What a service does when a call along an edge has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    Status(u16),
    /// Relays the status and the hints.
    Pass,
    Ignore,
}

/// A part of a reply that an edge can drop as it relays it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Strip {
    RetryAfter,
    RateLimit,
    ErrorCode,
    Server,
}

impl EdgeSpec {
    /// A proxy's edge: every request goes along it once, and every reply is relayed.
    pub fn proxy(to: ServiceId, call: CallPolicy) -> Self {
        Self {
            name: "upstream".into(),
            to,
            on: Trigger::Request,
            kinds: None,
            share: 1.0,
            times: 1,
            fanout: 1,
            parallel: false,
            pool: Size::UNLIMITED,
            pool_timeout: Nanos::NEVER,
            latency: Dist::ZERO,
            call,
            on_failure: OnFailure::Pass,
            strip: Vec::new(),
            map_status: Vec::new(),
        }
    }

    #[inline]
    pub fn carries(&self, kind: u8) -> bool {
        self.kinds.as_ref().is_none_or(|kinds| kinds.contains(&kind))
    }

    /// The calls that one use of it makes.
    pub fn copies(&self) -> u64 {
        u64::from(self.times) * u64::from(self.fanout)
    }

    /// The most attempts that one use of it makes.
    pub fn most_attempts(&self) -> u64 {
        self.copies().saturating_mul(self.call.max_attempts().into())
    }
}
