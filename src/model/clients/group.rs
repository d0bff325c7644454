//! The state of one group of clients.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::arrivals::Source;
use super::call::Call;
use super::logins::Logins;
use super::presence::Presence;
use super::records::Records;
use super::tally::GroupState;
use crate::model::caller::Caller;
use crate::model::settings::{Arrival, GroupSpec};
use crate::policy::keyed::Keyed;
use crate::policy::throttle::Throttle;
use crate::units::Nanos;

/// The calls under an in-flight cap, and those queued behind it.
#[derive(Debug, Default)]
pub struct CapQueue {
    pub active: u32,
    pub waiting: VecDeque<Call>,
}

#[derive(Debug)]
pub struct Group {
    pub source: Source,
    /// The number, among all groups' clients, of this group's first.
    pub first_client: u32,
    /// The first client of a trace that has no key.
    pub first_keyless: u32,
    pub caller: Caller,
    pub waiting: u64,
    pub records: Records,
    pub throttle: Throttle,
    pub cap_queues: Keyed<CapQueue>,
    /// Calls under way for each client, kept only where clients reconnect.
    pub open_calls: Keyed<u32>,
    /// Only a connected group has these two.
    pub presence: Option<Presence>,
    pub losses: Keyed<u32>,
    /// Kept-alive connections that are free: the group's, or each client's.
    pub idle_connections: Keyed<u32>,
    /// Whether each client is past its `first_request`, kept only where there is one.
    pub past_first: Keyed<bool>,
    pub logins: Logins,
    /// By a call's number, the row of the trace that gives its path. Only for calls under way.
    pub rows: FxHashMap<u32, u32>,
}

impl Group {
    pub fn new(spec: &GroupSpec, source: Source, first_client: u32) -> Self {
        Self {
            source,
            first_client,
            first_keyless: match &spec.arrival {
                Arrival::Trace(trace) => trace.keys.len() as u32,
                _ => u32::MAX,
            },
            caller: Caller::default(),
            waiting: 0,
            records: Records::new(spec.slots()),
            throttle: Throttle::default(),
            cap_queues: Keyed::default(),
            open_calls: Keyed::default(),
            presence: spec.handshake_kind().map(|_| Presence::new(spec.slots())),
            losses: Keyed::default(),
            idle_connections: Keyed::default(),
            past_first: Keyed::default(),
            logins: Logins::default(),
            rows: FxHashMap::default(),
        }
    }

    /// The kind of a client's next call, if it is still to get past its `first_request`.
    #[inline]
    pub fn first_kind(&mut self, spec: &GroupSpec, client: u32) -> Option<u8> {
        spec.first_kind.filter(|_| !*self.past_first.at(client.into()))
    }

    /// Gives a kind to a call that arrives by itself. Returns its row, if a trace gives it a path.
    #[inline(always)]
    pub fn choose_kind(&mut self, spec: &GroupSpec, call: &mut Call) -> Option<u32> {
        let (first, row) = (self.first_kind(spec, call.client), call.number.checked_sub(1));
        let traced = match (&spec.arrival, row, first) {
            (Arrival::Trace(trace), Some(row), None) => trace.request(row as usize),
            _ => None,
        };
        let given = first.or(traced.and_then(|request| request.kind));
        call.kind = given.unwrap_or_else(|| spec.draw_kind(call.rng));
        row.filter(|_| traced.is_some_and(|request| request.line.is_some()))
    }

    pub fn prefetch(&self, clients: &[u32]) {
        self.caller.prefetch(clients);
        self.throttle.prefetch(clients);
        self.cap_queues.prefetch(clients);
        self.open_calls.prefetch(clients);
        self.idle_connections.prefetch(clients);
    }

    pub fn counts(&self) -> GroupState {
        let (tally, in_flight, waiting) = (self.caller.tally, self.caller.in_flight, self.waiting);
        let connections = self.presence.as_ref().map(|presence| presence.tally(Nanos::ZERO));
        GroupState { tally, in_flight, waiting, connections, ..GroupState::default() }
    }

    pub fn state(&mut self, spec: &GroupSpec, now: Nanos) -> GroupState {
        GroupState {
            budget_level: self.caller.budget_level(&spec.call, spec.slots(), now),
            breakers_open: self.caller.breakers_open(&spec.call, spec.slots(), now),
            connections: self.presence.as_ref().map(|presence| presence.tally(now)),
            ..self.counts()
        }
    }
}
