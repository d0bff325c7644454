//! Clients and server run together, so that a test can see every call, service and edge.

use std::sync::Arc;

use herdsim::model::clients::{Call, Clients, Command, Observer};
use herdsim::model::server::{EdgeState, Output, Server, ServiceState};
use herdsim::model::slab::Handle;
use herdsim::policy::outcome::{CallResult, Outcome};
use herdsim::scenario::Variant;
use herdsim::units::Nanos;

use crate::support::variant;

/// A call or an attempt that has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ended {
    pub kind: u8,
    pub client: u32,
    pub began: Nanos,
    pub ended: Nanos,
    pub succeeded: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Seen {
    /// The kind of each call, in order of arrival.
    pub arrivals: Vec<u8>,
    pub calls: Vec<Ended>,
    pub attempts: Vec<(Ended, Outcome)>,
}

impl Observer for Seen {
    fn call_arrived(&mut self, call: &Call) {
        self.arrivals.push(call.kind);
    }

    fn attempt_ended(&mut self, call: &Call, began: Nanos, ended: Nanos, outcome: Outcome) {
        let (kind, client, succeeded) = (call.kind, call.client, outcome.is_success());
        self.attempts.push((Ended { kind, client, began, ended, succeeded }, outcome));
    }

    fn call_ended(&mut self, call: &Call, ended: Nanos, result: CallResult) {
        let succeeded = result.is_success();
        let (kind, client) = (call.kind, call.client);
        self.calls.push(Ended { kind, client, began: call.due, ended, succeeded });
    }

    fn retry_scheduled(&mut self, _: Nanos) {}
}

pub struct Whole {
    pub clients: Clients,
    pub server: Server,
    pub seen: Seen,
    pub now: Nanos,
    jobs: Vec<Handle>,
}

impl Whole {
    pub fn start(variant: &Variant, seed: u64) -> Self {
        Self {
            clients: Clients::new(Arc::clone(&variant.timeline), seed),
            server: Server::new(Arc::clone(&variant.timeline), seed),
            seen: Seen::default(),
            now: Nanos::ZERO,
            jobs: Vec::new(),
        }
    }

    pub fn run(variant: &Variant, seed: u64) -> Self {
        let mut whole = Self::start(variant, seed);
        whole.advance(variant.plan.duration);
        whole
    }

    pub fn of(text: &str) -> Self {
        Self::run(&variant(text, &[]), 1)
    }

    /// Does all that is due before `end`.
    pub fn advance(&mut self, end: Nanos) {
        while let now = self.clients.next_wake().min(self.server.next_wake())
            && now < end
        {
            if self.server.next_wake() == now {
                self.server.step(now);
            } else {
                match self.clients.step(now, &mut self.seen) {
                    Some(Command::Send { flight, request }) => {
                        self.jobs.resize(self.jobs.len().max(flight.slot() + 1), Handle::default());
                        self.jobs[flight.slot()] = self.server.accept(now, request, flight);
                    }
                    Some(Command::Abandon { flight }) => {
                        self.server.abandon(now, self.jobs[flight.slot()])
                    }
                    Some(Command::Close) | None => {}
                }
            }
            self.server.drain_outputs(|output| match output {
                Output::Reply { ticket, reply } | Output::Connected { ticket, reply, .. } => {
                    self.clients.reply(now, *ticket, reply, &mut self.seen)
                }
                Output::Disconnected { client, .. } => {
                    self.clients.connection_lost(now, *client, &mut self.seen)
                }
                Output::ConnectionsDropped(share) => self.clients.connections_dropped(now, *share),
            });
        }
        self.now = end;
    }

    pub fn service(&mut self, name: &str) -> ServiceState {
        service(&mut self.server, name, self.now)
    }

    pub fn kind(&self, name: &str) -> u8 {
        self.server.settings().kinds.iter().position(|kind| kind.name == name).unwrap() as u8
    }

    /// The share of calls that succeeded: of one kind, or of all.
    pub fn success(&self, kind: Option<&str>) -> f64 {
        let counts = |other: u8| kind.is_none_or(|name| self.kind(name) == other);
        let succeeded = self.seen.calls.iter().filter(|call| call.succeeded && counts(call.kind));
        succeeded.count() as f64
            / self.seen.arrivals.iter().filter(|it| counts(**it)).count() as f64
    }

    /// Of the calls that succeeded, in milliseconds, from the least.
    pub fn latencies(&self, kind: Option<&str>) -> Vec<f64> {
        let kind = kind.map(|name| self.kind(name));
        let calls =
            self.seen.calls.iter().filter(|it| it.succeeded && kind.is_none_or(|k| k == it.kind));
        let mut all: Vec<f64> = calls.map(|call| (call.ended - call.began).millis()).collect();
        all.sort_by(f64::total_cmp);
        all
    }
}

pub fn service(server: &mut Server, name: &str, now: Nanos) -> ServiceState {
    let (id, _) = server.settings().services().find(|it| it.1.name == name).unwrap();
    server.service_state(id, now)
}

/// The first edge with this name.
pub fn edge(server: &mut Server, name: &str, now: Nanos) -> EdgeState {
    let index = server.settings().edges().position(|(_, edge)| edge.name == name).unwrap();
    server.edge_states(now)[index]
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
