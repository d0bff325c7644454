//! The clients' model and its records, which the driver and the attempts share under one lock.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use tokio::task::AbortHandle;

use super::cookies::Jar;
use super::pool::Pool;
use super::values::Captured;
use crate::engine::live::http::Failure;
use crate::metrics::{ClientRecorder, Generator, Latency, Plan};
use crate::model::clients::{Clients, Command};
use crate::model::request::Request;
use crate::model::slab::Handle;
use crate::policy::keyed::Keyed;
use crate::policy::outcome::Outcome;
use crate::policy::reply::Reply;
use crate::units::{Nanos, Secret};

/// While attempts are in flight the driver wakes this often, so that a longer silence is a stall.
const HEARTBEAT: Nanos = Nanos::from_millis(10);

/// An attempt that is due and has not left yet.
#[derive(Clone, Copy, Debug)]
pub struct DueAttempt {
    pub flight: Handle,
    pub request: Request,
    pub due: Nanos,
}

/// An attempt under way.
#[derive(Default)]
pub struct InFlight {
    pub task: Option<AbortHandle>,
    due: Nanos,
    left: Option<Nanos>,
}

pub struct ClientState {
    pub clients: Clients,
    pub recorder: ClientRecorder,
    /// The run covers the time before this.
    pub end: Nanos,
    pub outbox: VecDeque<DueAttempt>,
    /// By the slot of each one's handle.
    pub flights: Keyed<InFlight>,
    in_flight: u64,
    pub pool: Pool,
    /// The task that holds each connected client's connection.
    pub held: FxHashMap<u32, AbortHandle>,
    /// Clients that have lost theirs, of which the model has not heard yet.
    pub disconnected: Vec<u32>,
    /// By client, and only for those that have captured something.
    captured: Keyed<Option<Captured>>,
    /// The same for those that have been given a cookie.
    pub jars: Keyed<Option<Arc<Mutex<Jar>>>>,
    pub lateness: Latency,
    pub connect_time: Latency,
    pub slowest_success: Nanos,
    /// The facts that are counted as they happen. The driver adds the rest to a copy.
    pub generator: Generator,
    /// When the driver will wake by itself.
    pub driver_wakes: Nanos,
    last_advance: Nanos,
}

impl ClientState {
    pub fn new(clients: Clients, recorder: ClientRecorder, plan: &Plan) -> Self {
        let mut generator = Generator::default();
        let judged = plan.judged_parts().map(|part| part.1);
        generator.stalls.within = judged.filter_map(|objective| objective.within).min();
        Self {
            clients,
            recorder,
            end: plan.duration,
            outbox: VecDeque::new(),
            flights: Keyed::default(),
            in_flight: 0,
            pool: Pool::default(),
            held: FxHashMap::default(),
            disconnected: Vec::new(),
            captured: Keyed::default(),
            jars: Keyed::default(),
            lateness: Latency::default(),
            connect_time: Latency::default(),
            slowest_success: Nanos::ZERO,
            generator,
            driver_wakes: Nanos::ZERO,
            last_advance: Nanos::ZERO,
        }
    }

    /// When the driver must next wake, at the latest.
    pub fn next_wake(&self, now: Nanos) -> Nanos {
        let heartbeat =
            if self.in_flight > 0 { now.next_multiple(HEARTBEAT) } else { Nanos::NEVER };
        self.clients.next_wake().min(heartbeat).min(self.end)
    }

    /// Does all that is due by `now`, each thing at the time it was due. False once the run is over.
    pub fn advance(&mut self, now: Nanos) -> bool {
        let last = std::mem::replace(&mut self.last_advance, now);
        // Since when something has waited for us. A pause in which nothing did changes nothing.
        let mut needed = if self.in_flight > 0 { last + HEARTBEAT } else { now };
        loop {
            let (wake, mark) = (self.clients.next_wake(), self.recorder.next_mark());
            if mark <= wake && mark <= now.min(self.end) {
                self.recorder.mark(&mut self.clients);
                continue;
            }
            if wake > now || wake >= self.end {
                self.end_if_done(now);
                self.generator.stalls.record(now.min(self.end) - needed);
                return now < self.end;
            }
            match self.clients.step(wake, &mut self.recorder) {
                Some(Command::Send { flight, request }) => {
                    needed = needed.min(wake.max(last));
                    self.in_flight += 1;
                    *self.flight(flight) = InFlight { task: None, due: wake, left: None };
                    self.outbox.push_back(DueAttempt { flight, request, due: wake })
                }
                Some(Command::Abandon { flight }) => {
                    // If we are late here, the reply may have been waiting for us.
                    self.lateness.record(now - wake);
                    self.in_flight -= 1;
                    let InFlight { task, due, left } = std::mem::take(self.flight(flight));
                    task.inspect(AbortHandle::abort);
                    let lost = (left.unwrap_or(wake) - due) + (wake - needed);
                    self.generator.stalls.count_timeout(lost, wake - due);
                }
                Some(Command::Close) => {
                    let closed = self.clients.take_closed();
                    closed
                        .iter()
                        .filter_map(|it| self.held.remove(it))
                        .for_each(|task| task.abort());
                }
                None => {}
            }
        }
    }

    /// A run of so many calls ends with the last of them.
    #[inline]
    fn end_if_done(&mut self, now: Nanos) {
        if self.clients.has_no_calls_left() {
            self.end = self.end.min(now + Nanos(1));
        }
    }

    /// Tells the model of the connections that have been lost, once it has advanced to `now`.
    pub fn lose_connections(&mut self, now: Nanos) {
        for client in self.disconnected.drain(..) {
            self.clients.connection_lost(now, client, &mut self.recorder);
        }
    }

    pub fn flight(&mut self, flight: Handle) -> &mut InFlight {
        self.flights.at(flight.slot() as u64)
    }

    pub fn leaving(&mut self, send: &DueAttempt, now: Nanos) {
        self.lateness.record(now - send.due);
        self.flight(send.flight).left = Some(now);
    }

    pub fn captured(&self, client: u32) -> Option<Captured> {
        self.captured.dense().get(client as usize)?.clone()
    }

    /// Keeps a client's values, each under its number among so many `names`.
    pub fn keep(&mut self, client: u32, names: usize, values: Vec<(usize, Secret)>) {
        let kept = self.captured.at(client.into()).get_or_insert_with(|| vec![None; names].into());
        values.into_iter().for_each(|(name, value)| Arc::make_mut(kept)[name] = Some(value));
    }

    /// Ends an attempt. True if the driver must wake sooner than it meant to.
    pub fn reply(
        &mut self,
        now: Nanos,
        flight: Handle,
        reply: &Reply,
        failure: Option<&Failure>,
    ) -> bool {
        if self.advance(now) && self.clients.is_in_flight(flight) {
            self.in_flight -= 1;
            let InFlight { due, left, .. } = std::mem::take(self.flight(flight));
            match reply.outcome.is_success() {
                true => self.slowest_success = self.slowest_success.max(now - due),
                false => self.generator.stalls.count_failure(left.unwrap_or(now) - due),
            }
            match failure {
                Some(Failure { outcome: Outcome::LocalError, why, .. }) => {
                    self.generator.local_error.get_or_insert_with(|| why.to_string());
                }
                Some(failure) => self.generator.count_cause(Some(failure.outcome), &failure.why),
                None => {}
            }
            self.clients.reply(now, flight, reply, &mut self.recorder);
            self.end_if_done(now);
        }
        let needed =
            if self.outbox.is_empty() { self.clients.next_wake().min(self.end) } else { now };
        let sooner = needed < self.driver_wakes;
        if sooner {
            self.driver_wakes = Nanos::ZERO;
        }
        sooner
    }
}
