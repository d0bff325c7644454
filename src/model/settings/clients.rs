//! Groups of clients, and the kinds of request that they make.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::shard::GroupShare;
use crate::model::caller::CallPolicy;
use crate::policy::budget::Scope;
use crate::policy::outcome::Pattern;
use crate::policy::priority::Priority;
use crate::policy::throttle::ThrottleSpec;
use crate::units::{Cost, Dist, KeyedRng, Nanos, Offset, Purpose, Secret};

/// A kind of request.
#[derive(Clone, Debug, PartialEq)]
pub struct KindSpec {
    pub name: String,
    pub priority: Priority,
    pub cost: Cost,
    /// The kind of call that a client makes as soon as one of this kind has succeeded.
    pub then: Option<u8>,
}

/// The one kind of a scenario that names none.
impl Default for KindSpec {
    fn default() -> Self {
        Self { name: "default".into(), priority: Priority::Normal, cost: Cost::ONE, then: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct GroupSpec {
    pub name: String,
    /// Over all shards.
    pub count: u32,
    pub share: GroupShare,
    pub start: Nanos,
    pub until: Nanos,
    pub arrival: Arrival,
    /// The kinds of its calls, each with its share. The shares add up to 1.
    pub mix: Vec<(u8, f64)>,
    /// The kind of a client's calls until a chain of them has succeeded.
    pub first_kind: Option<u8>,
    /// The outcomes that send a client back to it.
    pub login_again_on: Vec<Pattern>,
    /// Whether each live client keeps its own.
    pub cookies: bool,
    pub call: CallPolicy,
    pub connection: Connection,
    /// How soon a client comes back after the server drops its connection. A connected group has one.
    pub reconnect: Option<Dist>,
    /// The kind of that call, if it is not drawn from the mix.
    pub reconnect_kind: Option<u8>,
    pub throttle: Option<ThrottleSpec>,
    pub in_flight: Option<InFlightCap>,
    pub idempotency_key: bool,
    pub clock_skew: Offset,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Arrival {
    Once {
        within: Nanos,
    },
    Periodic {
        within: Nanos,
        every: Nanos,
    },
    Poisson {
        per_second: f64,
    },
    Constant {
        per_second: f64,
    },
    Loop {
        within: Nanos,
        think: Dist,
    },
    Trace(Arc<Trace>),
    /// Each client holds a connection, and a call comes due when it is lost.
    Connected,
}

/// Recorded arrivals, in order of time.
#[derive(Debug, Default, PartialEq)]
pub struct Trace {
    /// The time of each call, and its client.
    pub calls: Vec<(Nanos, u32)>,
    /// The keys of the first clients.
    pub keys: Vec<Secret>,
    /// The rows with no key. Nothing says that any two are one client, so each is a further one.
    pub keyless: u32,
    /// The different requests that its rows name, if they name any.
    pub requests: Vec<TraceRequest>,
    /// Each call's place among them.
    pub request_of: Vec<u32>,
    /// Rows that were left out for their method.
    pub left_out: u64,
}

/// What a trace's row says of its request.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct TraceRequest {
    pub kind: Option<u8>,
    /// Its method, and its path and query.
    pub line: Option<(String, Secret)>,
}

impl Trace {
    pub fn clients(&self) -> u32 {
        self.keys.len() as u32 + self.keyless
    }

    pub fn request(&self, row: usize) -> Option<&TraceRequest> {
        self.request_of.get(row).map(|place| &self.requests[*place as usize])
    }

    /// The kinds that its rows name, each with its share, in order of declaration.
    pub fn mix(&self) -> Vec<(u8, f64)> {
        let mut counts = BTreeMap::new();
        for kind in self.request_of.iter().filter_map(|it| self.requests[*it as usize].kind) {
            *counts.entry(kind).or_insert(0.0) += 1.0;
        }
        counts.into_iter().map(|(kind, count)| (kind, count / self.calls.len() as f64)).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Connection {
    Pooled,
    PerClient,
    PerAttempt,
}

#[derive(Clone, Debug, PartialEq)]
pub struct InFlightCap {
    pub scope: Scope,
    pub max: u32,
    /// Whether a call over the cap waits its turn, rather than fail at once.
    pub wait: bool,
}

impl GroupSpec {
    /// The clients that this process keeps.
    pub fn slots(&self) -> u32 {
        self.share.slots(self.count)
    }

    /// The kind of a connected group's handshakes. Its other calls follow them by `then`.
    #[inline]
    pub fn handshake_kind(&self) -> Option<u8> {
        matches!(self.arrival, Arrival::Connected).then(|| self.mix[0].0)
    }

    /// The kind of the call that has this randomness.
    #[inline]
    pub fn draw_kind(&self, call: KeyedRng) -> u8 {
        if let [(only, _)] = self.mix[..] {
            return only;
        }
        let mut left = call.on(Purpose::Kind).unit();
        let drawn = self.mix.iter().find(|(_, share)| {
            left -= share;
            left < 0.0
        });
        // Rounding may leave the shares a little short of 1.
        drawn.or(self.mix.last()).map_or(0, |(kind, _)| *kind)
    }
}
